// What reports learn by running the planner again. Only the definitions include the planner.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "stepgraph/core/config.hpp"
#include "stepgraph/report/plan_view.hpp"

namespace stepgraph::detail::report {

/// What a space's capacity keeps out of it.
struct Shortage {
  struct Operand {
    std::string name;
    u64 bytes = 0;
  };

  u64 capacity = 0;
  u64 enough = 0;
  std::vector<Operand> peak{};   // The largest first.
  std::vector<u32> device_of{};  // For each operation, in the plan with enough.
};

/// Plans without the space's capacity. Null unless it has one that the plan would then pass.
STEPGRAPH_DECL std::shared_ptr<const Shortage> shortage_of(const PlanView& plan, SpaceId id);

/// The step count and the estimate with other costs, from one narrow pass of the planner.
STEPGRAPH_DECL std::optional<MissingOperations> plan_with(const PlanView& plan,
                                                          const CostTable& costs);

/// A figure like those of `PlanView::price()`. Rounding never takes it past the plan's own.
STEPGRAPH_DECL double lower_bound_of(const PlanView& plan);

}  // namespace stepgraph::detail::report

#ifndef STEPGRAPH_SEPARATE_COMPILATION
#include "stepgraph/report/impl/replan.hpp"  // NOLINT(misc-header-include-cycle)
#endif
