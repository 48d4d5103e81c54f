// Where a plan puts each operation, and how much it asks of each device.
#pragma once

#include <vector>

#include "stepgraph/report/words.hpp"
#include "stepgraph/schedule/weights.hpp"

namespace stepgraph::detail::report {

/// Prices are those of `PlanView::price()`, for one run of the plan.
struct DeviceUsage {
  u32 operations = 0;
  u32 steps = 0;
  u32 copies = 0;
  double work = 0;  // With the launches.
  double copying = 0;
  u64 weight_bytes = 0;
};

struct Usage {
  explicit Usage(const PlanView& plan)
      : step_of(plan.graph().operation_count(), none),
        device_of(step_of),
        weights(plan.graph().data(), plan.costs()),
        devices(plan.costs().device_count()),
        queue_loads(devices.size()) {
    for (u32 index = 0; index < plan.schedule().step_count(); ++index) {
      const Step step = plan.schedule().step(index);
      for (const u32 id : step.operations()) step_of[id] = index;
      operations += count(step.operations());
      const double price = plan.price(step.cost()) * step.expected_runs();
      if (step.queue()) queue_loads[*step.queue()] += price;
      if (step.device()) charge(step, price);
    }
  }

  // For each operation. One inside control flow that a device takes whole has no step, and control
  // flow that the library interprets has no device.
  std::vector<u32> step_of;
  std::vector<u32> device_of;

  mutable Weights weights;  // Asking it uses its scratch.

  std::vector<DeviceUsage> devices;
  std::vector<double> queue_loads;  // For the first device of each queue.
  u32 operations = 0;               // Those that have a step.

 private:
  void charge(const Step& step, double price) {
    DeviceUsage& device = devices[*step.device()];
    const bool copies = step.kind() == StepKind::copy;
    ++(copies ? device.copies : device.steps);
    (copies ? device.copying : device.work) += price;
    for (const u32 id : step.operations()) {
      device_of[id] = *step.device();
      ++device.operations;
    }
    weights.hold(step.operations(), *step.device());
    device.weight_bytes = weights.held(*step.device());
  }
};

}  // namespace stepgraph::detail::report
