// The definitions for report/replan.hpp.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include "stepgraph/core/compiler.hpp"
#include "stepgraph/report/replan.hpp"  // NOLINT(misc-header-include-cycle)
#include "stepgraph/report/words.hpp"
#include "stepgraph/schedule/fit.hpp"
#include "stepgraph/schedule/lower_bound.hpp"

namespace stepgraph::detail::report {

/// Nothing is prepared again: a step is given the scratch that compiling noted for its operations.
inline Needs with_noted_scratch(const PlanView& plan, const Partition& parts, Needs needs) {
  needs.steps.resize(parts.size());
  for (u32 part = 0; part < parts.size(); ++part) {
    if (parts.device(part) == interpreted) continue;
    u64& most = needs.steps[part].scratch_bytes;
    for (const u32 id : parts.operations(part))
      most = (std::max)(most, plan.costs().scratch_bytes(id, parts.device(part)));
  }
  return needs;
}

STEPGRAPH_COLD STEPGRAPH_DECL std::shared_ptr<const Shortage> shortage_of(const PlanView& plan,
                                                                          SpaceId id) {
  const auto spaces = plan.schedule().records().spaces;
  if (spaces[id.value()].capacity == unlimited) return nullptr;
  ScheduleOptions options = plan.options();
  const auto limited = static_cast<u64>(std::ranges::count_if(
      spaces, [](const SpaceRecord& each) { return each.capacity != unlimited; }));
  // With several, each trial takes rounds of its own, and they share one effort.
  if (limited > 1 && options.placement_effort != 0)
    options.placement_effort = 1 + (options.placement_effort / limited / 4);
  const Needs& needs = plan.stored_sizes();
  const Result<Partition> parts =
      Fitter(plan.graph().data(), plan.costs(), options, needs, id.value()).place();
  if (!parts) return nullptr;
  const Needs noted = with_noted_scratch(plan, *parts, needs);
  const LayoutInput input{plan.graph().data(), plan.costs(), *parts, noted, options};
  const Result<Schedule> laid = make_schedule(input, RunsInFlight::enough);
  if (!laid) return nullptr;
  const ScheduleSpans records = laid->view().records();
  const SpaceRecord& space = records.spaces[id.value()];
  if (space.fits || space.needed == unlimited) return nullptr;
  Shortage shortage{space.capacity, enough_for(input, id, space.needed)};
  for (const u32 index : Peak(records, id).slots) {
    const Location location = laid->view().location(index);
    shortage.peak.push_back({operand_name(plan.graph(), location.operand()), location.bytes()});
  }
  std::ranges::stable_sort(shortage.peak, std::greater(), &Shortage::Operand::bytes);
  shortage.device_of.resize(plan.graph().operation_count(), none);
  for (u32 part = 0; part < parts->size(); ++part) {
    for (const u32 operation : parts->operations(part))
      shortage.device_of[operation] = parts->device(part);
  }
  return std::make_shared<Shortage>(std::move(shortage));
}

STEPGRAPH_COLD STEPGRAPH_DECL std::optional<MissingOperations> plan_with(const PlanView& plan,
                                                                         const CostTable& costs) {
  ScheduleOptions options = plan.options();
  options.placement_effort = least_effort;
  // Only the estimate matters, unless the arenas have to fit.
  const bool must_fit = has_capacity(costs, options);
  options.packing_effort = must_fit ? 1'000'000 : 0;
  if (!must_fit) options.views = options.in_place = options.reorder = false;
  const Result<Schedule> made = schedule(plan.graph(), costs, options);
  if (!made) return std::nullopt;
  return MissingOperations{.step_count = made->view().step_count(),
                           .estimate = plan.estimate(made->view())};
}

STEPGRAPH_DECL double lower_bound_of(const PlanView& plan) {
  const u64 bound = lower_bound(plan.graph().data(), plan.costs(), plan.objective(), plan.goal(),
                                plan.schedule().records().slots);
  return (std::min)(static_cast<double>(bound) / 1e6, plan.price(plan.estimate()));
}

}  // namespace stepgraph::detail::report
