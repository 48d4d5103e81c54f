// From a model and devices to a plan, at once or phase by phase.
#pragma once

#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "stepgraph/compile/phases.hpp"
#include "stepgraph/core/config.hpp"
#include "stepgraph/run/execution_plan.hpp"

namespace stepgraph {

template <class Op>
using Devices = std::vector<AnyDevice<Op>>;

/// The phases of `compile()`, for those who want to step in between: to correct the costs, or to
/// prepare several partitions. Its plans share the model and the devices. Thread-safe.
class Compiler {
 public:
  template <class Op>
  Compiler(Model<Op> model, const std::type_identity_t<Devices<Op>>& devices,
           CompileOptions options = {})
      : input_{
            std::make_shared<detail::ErasedModelOf<Op>>(std::move(model)), {}, std::move(options)} {
    for (const AnyDevice<Op>& device : devices) input_.devices.push_back(device.erased());
  }
  template <class Op, class... Held>
  Compiler(Model<Op> model, DeviceSet<Held...> devices, CompileOptions options = {})
      : Compiler(std::move(model), detail::erase<Op>(std::move(devices)), std::move(options)) {}

  /// For the library.
  explicit Compiler(detail::CompileInput input) : input_(std::move(input)) {}
  const detail::CompileInput& input() const { return input_; }

  Graph graph() const { return Graph(input_.data()); }
  const CompileOptions& options() const { return input_.options; }

  /// What the devices say, with the caller's pins as refusals.
  STEPGRAPH_DECL Result<CostTable> ask() const;

  STEPGRAPH_DECL Result<Partition> partition(const CostTable& costs) const;

  /// Checks `parts`, lets the devices prepare them, and lays out the memory. If a device fails and
  /// fallback is on, this partitions again without it.
  STEPGRAPH_DECL Result<ExecutionPlan> prepare(const CostTable& costs, const Partition& parts,
                                               const PrepareOptions& options = {}) const;

  /// All three phases.
  STEPGRAPH_DECL Result<ExecutionPlan> compile() const;

 private:
  detail::CompileInput input_;
};

template <class Op, class... Held>
Result<ExecutionPlan> compile(Model<Op> model, DeviceSet<Held...> devices,
                              CompileOptions options = {}) {
  return Compiler(std::move(model), std::move(devices), std::move(options)).compile();
}

template <class Op>
Result<ExecutionPlan> compile(Model<Op> model, const std::type_identity_t<Devices<Op>>& devices,
                              CompileOptions options = {}) {
  return Compiler(std::move(model), devices, std::move(options)).compile();
}

}  // namespace stepgraph

#ifndef STEPGRAPH_SEPARATE_COMPILATION
#include "stepgraph/compile/impl/compile.hpp"  // NOLINT(misc-header-include-cycle)
#endif
