// The small plans that a fallback runs.
#pragma once

#include <memory>
#include <mutex>
#include <span>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/run/plan_data.hpp"
#include "stepgraph/schedule/pins.hpp"

namespace stepgraph::detail {

/// The operands that a call's excerpt takes or gives, each once and with no constant.
inline Vector<Use> rescue_uses(const PlanData& plan, Range uses) {
  Vector<Use> result;
  for (const Use use : uses.of<Use>(plan.records().uses)) {
    bool wanted = use.slot != none && plan.data().operands[use.operand].constant == none;
    for (const Use earlier : result) wanted = wanted && earlier.operand != use.operand;
    if (wanted) result.push_back(use);
  }
  return result;
}

/// Whether the caller has kept any of these operations, or of the model's if there are none, from
/// the fallback device.
inline bool is_forbidden(const PlanData& plan, std::span<const u32> operations) {
  const GraphData& data = plan.data();
  for (const OperationOnDevice& rule : plan.job.options.schedule.forbidden) {
    if (rule.device != plan.job.fallback_device()) continue;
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

inline std::shared_ptr<const ErasedModel> rescue_source(const PlanData& plan, u32 tick) {
  if (tick == plan.records().calls.size())
    return is_forbidden(plan, {}) ? nullptr : plan.job.source;
  const CallRecord& call = plan.records().calls[tick];
  if (is_forbidden(plan, plan.operations_of(call))) return nullptr;
  Vector<u32> inputs;
  Vector<u32> outputs;
  for (const Use use : rescue_uses(plan, call.reads)) inputs.push_back(use.operand);
  for (const Use use : rescue_uses(plan, call.writes)) outputs.push_back(use.operand);
  return plan.job.source->excerpt({plan.operations_of(call), inputs, outputs});
}

/// For one call, or for the whole model if `tick` is the count of calls. Executions share it.
inline Result<std::shared_ptr<const PlanData>> rescue_plan(const PlanData& plan, u32 tick) {
  const std::scoped_lock lock(plan.rescue_mutex);
  plan.rescues.resize(plan.records().calls.size() + 1);
  if (plan.rescues[tick]) return plan.rescues[tick];
  CompileInput job{rescue_source(plan, tick),
                   ErasedDevices(1, plan.job.drivers[plan.job.fallback_device()]),
                   {}};
  if (!job.source) return Error(ErrorCode::unsupported, "the fallback device may not run it");
  job.is_excerpt = true;
  job.options.fallback = false;
  const ScheduleOptions& asked = plan.job.options.schedule;
  job.options.schedule = {.objective = asked.objective,
                          .views = asked.views,
                          .in_place = asked.in_place,
                          .reorder = asked.reorder,
                          .placement_effort = asked.placement_effort,
                          .packing_effort = asked.packing_effort};
  Result<std::shared_ptr<const PlanData>> made = plan.compile_rescue(job);
  if (made) plan.rescues[tick] = *made;
  return made;
}

}  // namespace stepgraph::detail
