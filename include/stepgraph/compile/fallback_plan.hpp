// What the small plans of a fallback are made from.
#pragma once

#include <memory>
#include <span>

#include "stepgraph/core/compiler.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/run/plan_data.hpp"
#include "stepgraph/schedule/pins.hpp"

namespace stepgraph::detail {

/// Whether the user has kept any of these operations, or of the model's if there are none, from
/// the fallback device.
inline bool is_forbidden(const PlanData& plan, std::span<const u32> operations) {
  const GraphData& data = plan.data();
  for (const OperationOnDevice& rule : plan.input.options.schedule.forbidden) {
    if (rule.device != plan.input.fallback_device()) continue;
    if (operations.empty()) return true;
    for (u32 id = id_of(data, rule.operation); id != none;
         id = data.graphs[data.operations[id].graph].parent) {
      for (const u32 member : operations) {
        if (member == id) return true;
      }
    }
  }
  return false;
}

STEPGRAPH_COLD inline std::shared_ptr<const ErasedModel> fallback_model(const PlanData& plan,
                                                                        u32 tick) {
  if (tick == plan.call_count()) return is_forbidden(plan, {}) ? nullptr : plan.input.model;
  const CallRecord& call = plan.records().calls[tick];
  if (is_forbidden(plan, plan.operations_of(call))) return nullptr;
  Vector<u32> inputs;
  Vector<u32> outputs;
  for (const Use use : plan.fallback_arguments(call.reads)) inputs.push_back(use.operand);
  for (const Use use : plan.fallback_arguments(call.writes)) outputs.push_back(use.operand);
  return plan.input.model->excerpt({plan.operations_of(call), inputs, outputs});
}

/// For one call, or for the whole model if `tick` is the count of calls.
inline Result<CompileInput> fallback_input(const PlanData& plan, u32 tick) {
  CompileInput input{fallback_model(plan, tick),
                     ErasedDevices(1, plan.input.devices[plan.input.fallback_device()]),
                     {}};
  if (!input.model) return Error(ErrorCode::unsupported, "the fallback device may not run it");
  input.is_excerpt = true;
  input.options.fallback = false;
  const ScheduleOptions& asked = plan.input.options.schedule;
  input.options.schedule = {.objective = asked.objective,
                            .views = asked.views,
                            .in_place = asked.in_place,
                            .reorder = asked.reorder,
                            .placement_effort = asked.placement_effort,
                            .packing_effort = asked.packing_effort};
  return input;
}

}  // namespace stepgraph::detail
