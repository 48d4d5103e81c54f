// Which queue takes each step of a schedule, and when it is expected to start.
#pragma once

#include <span>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/schedule/cost_table.hpp"
#include "stepgraph/schedule/records.hpp"
#include "stepgraph/solve/timeline.hpp"

namespace stepgraph::detail {

/// Under overlap, the steps of one queue run in order, in its lane. The library has the last.
constexpr u32 lane_of(const StepRecord& step, u32 devices) {
  return step.queue == none ? devices : step.queue;
}

/// The library's own steps have a queue only beside several others, since one needs no thread.
constexpr void assign_queues(const CostTable& costs, ScheduleData& schedule) {
  u64 used = 0;
  bool library = false;
  for (StepRecord& step : schedule.steps) {
    library = library || step.device == none;
    if (step.device == none) continue;
    step.queue = costs.queue(step.device);
    used |= u64{1} << step.queue;
  }
  const auto queues = bits_set(used);
  schedule.queues = queues + (library && queues != 1 ? 1 : 0);
  if (!library || queues != 1) return;
  for (StepRecord& step : schedule.steps) step.queue = lowest_bit(used);
}

/// Sets the start of each step, which has its queue, and its dependencies in `ids`. The steps
/// between two barriers run equally often, so each is added once, with the time of all its runs.
constexpr Prices estimate_times(Vector<StepRecord>& steps, std::span<const u32> ids, u32 devices) {
  Timeline timeline(devices + 1);
  for (StepRecord& step : steps) {
    if (step.barrier) timeline.add_barrier();
    u64 ready = 0;
    for (u32 i = step.dependencies.begin; i < step.dependencies.end; ++i) {
      const StepRecord& earlier = steps[ids[i]];
      const u64 end = add(earlier.start, earlier.duration());
      if (end > ready) ready = end;
    }
    step.start = timeline.add_step(lane_of(step, devices), ready, step.duration());
  }
  return timeline.prices();
}

}  // namespace stepgraph::detail
