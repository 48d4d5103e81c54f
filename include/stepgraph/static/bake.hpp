// Plans on a workstation, and writes the plan as a C++ header of constant tables for `BakedPlan`.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "stepgraph/core/config.hpp"
#include "stepgraph/device/ask.hpp"
#include "stepgraph/schedule/options.hpp"

namespace stepgraph {

struct BakeOptions {
  /// Of the type that holds the tables: a C++ identifier.
  std::string name = "BakedModel";
  ScheduleOptions schedule{};
};

/// How a generated header spells the operations.
template <class Op>
struct OperationSyntax {
  std::string type{};                   ///< With its namespace.
  std::vector<std::string> includes{};  ///< The headers that define it.
  /// A constant expression, or a braced list, that initialises an `Op` to this value.
  std::string (*initializer)(const Op&) = nullptr;
};

struct BakedHeader {
  std::string text;
  std::uint64_t arena_bytes = 0;
  std::uint64_t arena_lower_bound_bytes = 0;
  std::vector<std::uint64_t> bank_bytes;
  std::uint64_t constant_bytes = 0;
};

namespace detail {

struct SpeltOperations {
  std::string type;
  std::vector<std::string> includes;
  std::vector<std::string> initializers{};
};

STEPGRAPH_DECL Result<BakedHeader> bake_graph(const GraphData& data, CostTable costs,
                                              const SpeltOperations& operations,
                                              const BakeOptions& options);

}  // namespace detail

/// The same input gives the same text. The devices are asked and never run, so their `run` need
/// only be declared here.
template <class Op, class... Held>
Result<BakedHeader> bake(const Model<Op>& model, const DeviceSet<Held...>& devices,
                         const OperationSyntax<Op>& syntax, const BakeOptions& options = {}) {
  static_assert((OperationDevice<detail::DeviceOf<Held>, Op> && ...) &&
                    !(detail::HasLink<detail::DeviceOf<Held>> || ...),
                "stepgraph: a static plan's devices need run(const Op&, Request&), and no link()");
  if (syntax.type.empty() || syntax.initializer == nullptr)
    return Error(ErrorCode::invalid_argument, "the syntax needs a type and an initializer");
  return detail::guarded(ErrorCode::device_failed, [&] {
    detail::SpeltOperations operations{syntax.type, syntax.includes};
    for (const Op& op : model.ops()) operations.initializers.push_back(syntax.initializer(op));
    return detail::bake_graph(model.data(), ask(model, devices), operations, options);
  });
}

}  // namespace stepgraph

#ifndef STEPGRAPH_SEPARATE_COMPILATION
#include "stepgraph/static/impl/bake.hpp"  // NOLINT(misc-header-include-cycle)
#endif
