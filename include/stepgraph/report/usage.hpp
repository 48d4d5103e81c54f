// Where a plan puts each operation, and how much it asks of each device.
#pragma once

#include <vector>

#include "stepgraph/report/words.hpp"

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
        weight_of(step_of.size()),
        devices(plan.costs().device_count()) {
    weigh(plan.graph().data());
    for (u32 index = 0; index < plan.schedule().step_count(); ++index) {
      const Step step = plan.schedule().step(index);
      for (const u32 id : step.operations()) step_of[id] = index;
      operations += count(step.operations());
      if (step.device()) charge(step, plan.price(step.cost()) * step.expected_runs());
    }
  }

  // For each operation. One inside control flow that a device takes whole has no step, and control
  // flow that the library interprets has no device.
  std::vector<u32> step_of;
  std::vector<u32> device_of;
  std::vector<u64> weight_of;

  std::vector<DeviceUsage> devices;
  u32 operations = 0;  // Those that have a step.

 private:
  /// Nested graphs come after their parents, so they are weighed first.
  void weigh(const GraphData& data) {
    for (u32 id = count(data.operations); id-- > 0;) {
      const OperationRecord& operation = data.operations[id];
      weight_of[id] = add(weight_of[id], operation.traits.weight_bytes);
      for (const Operand input : Operation(data, id).inputs()) {
        if (operation.kind != OperationKind::ordinary || !input.is_constant()) continue;
        weight_of[id] = add(weight_of[id], input.values().size());
      }
      const u32 parent = data.graphs[operation.graph].parent;
      if (parent != none) weight_of[parent] = add(weight_of[parent], weight_of[id]);
    }
  }

  void charge(const Step& step, double price) {
    DeviceUsage& device = devices[*step.device()];
    const bool copies = step.kind() == StepKind::copy;
    ++(copies ? device.copies : device.steps);
    (copies ? device.copying : device.work) += price;
    for (const u32 id : step.operations()) {
      device_of[id] = *step.device();
      ++device.operations;
      device.weight_bytes = add(device.weight_bytes, weight_of[id]);
    }
  }
};

}  // namespace stepgraph::detail::report
