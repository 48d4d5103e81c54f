// The definitions for compile/compile.hpp.
#pragma once

#include <memory>
#include <utility>

#include "stepgraph/compile/compile.hpp"  // NOLINT(misc-header-include-cycle)
#include "stepgraph/compile/plan_builder.hpp"
#include "stepgraph/schedule/fit.hpp"

namespace stepgraph {
namespace detail {

inline Result<ExecutionPlan> plan_of(Result<std::shared_ptr<const PlanData>> data) {
  if (!data) return std::move(data).error();
  return ExecutionPlan(std::move(*data));
}

}  // namespace detail

STEPGRAPH_DECL Result<CostTable> Compiler::ask() const {
  return detail::guarded(ErrorCode::device_failed, [&] {
    detail::Vector<Fallback> refused;
    return detail::ask_all(input_, refused);
  });
}

STEPGRAPH_DECL Result<Partition> Compiler::partition(const CostTable& costs) const {
  return detail::guarded(ErrorCode::device_failed, [&] {
    return detail::Fitter(input_.data(), costs, input_.options.schedule,
                          costs.device_count() == input_.devices.size()
                              ? detail::declared_needs(input_)
                              : Needs())
        .place();
  });
}

STEPGRAPH_DECL Result<ExecutionPlan> Compiler::prepare(const CostTable& costs,
                                                       const Partition& parts,
                                                       const PrepareOptions& options) const {
  if (costs.device_count() != input_.devices.size()) {
    return Error(ErrorCode::invalid_argument, "the costs are those of other devices");
  }
  return detail::plan_of(detail::guarded(ErrorCode::device_failed, [&] {
    return detail::prepare_plan(input_, costs, &parts, options, {}, true);
  }));
}

STEPGRAPH_DECL Result<ExecutionPlan> Compiler::compile() const {
  return detail::plan_of(detail::compile_plan(input_));
}

}  // namespace stepgraph
