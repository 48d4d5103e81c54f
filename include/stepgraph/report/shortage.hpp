// What a memory space's capacity keeps out of it: the plan is made again without that capacity.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "stepgraph/core/compiler.hpp"
#include "stepgraph/report/words.hpp"
#include "stepgraph/schedule/fit.hpp"

namespace stepgraph::detail::report {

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

/// Null unless the space has a capacity that the plan would otherwise pass.
STEPGRAPH_COLD inline std::shared_ptr<const Shortage> shortage_of(const PlanView& plan,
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

inline std::string shortage_words(const Shortage& shortage) {
  std::vector<std::string> alive;
  for (const Shortage::Operand& each : shortage.peak) {
    if (alive.size() == 4) break;
    alive.push_back(words(ending(each.name), " (", size_words(each.bytes), ")"));
  }
  if (alive.size() < shortage.peak.size())
    alive.push_back(words(shortage.peak.size() - alive.size(), " more"));
  return words("no room in its ", shortage.capacity, " bytes for operands; ", shortage.enough,
               " would be enough. Alive at the peak: ", list_words(alive, " and "));
}

}  // namespace stepgraph::detail::report
