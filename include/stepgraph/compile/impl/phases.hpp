// The definitions for compile/phases.hpp.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "stepgraph/compile/fallback_plan.hpp"
#include "stepgraph/compile/phases.hpp"  // NOLINT(misc-header-include-cycle)
#include "stepgraph/compile/plan_builder.hpp"
#include "stepgraph/core/compiler.hpp"
#include "stepgraph/host/cores.hpp"
#include "stepgraph/schedule/fit.hpp"

namespace stepgraph::detail {

STEPGRAPH_DECL void refuse_all(CostTable& costs, u32 device, std::string_view reason) {
  for (std::size_t id = 0; id < costs.operation_count(); ++id) costs.refuse(id, device, reason);
  costs.device(device).is_left_out = true;
}

/// Placement needs this of a table that was just asked for, and preparing of one from anywhere.
inline void mark_redone_devices(const CompileInput& input, CostTable& costs) {
  for (u32 device = 0; device < costs.device_count(); ++device)
    costs.device(device).may_be_redone =
        input.options.fallback && device != input.fallback_device();
}

STEPGRAPH_COLD STEPGRAPH_DECL Result<CostTable> ask_all(const CompileInput& input,
                                                        Vector<Fallback>& fallbacks,
                                                        StepStore* store) {
  if (input.options.fallback_device.value_or(0) >= input.devices.size()) {
    return Error(ErrorCode::invalid_argument, input.devices.empty()
                                                  ? "there is no device"
                                                  : "the fallback device is not in the set");
  }
  Vector<DeviceProfile> profiles;
  for (const auto& device : input.devices) profiles.push_back(device->profile());
  CostTable costs(input.data().operations.size(), profiles);
  costs.share_cores(static_cast<u32>(usable_cores()));
  mark_redone_devices(input, costs);
  for (u32 device = 0; device < costs.device_count(); ++device) {
    const Status asked = guarded(ErrorCode::device_failed, [&] {
      std::vector<std::byte> cached;
      if (store != nullptr) cached = store->load(device, {});
      PrepareContext context(input.options.schedule.objective, store != nullptr, cached);
      input.devices[device]->ask(*input.model, device, costs, context);
      if (store != nullptr && !context.saved().empty()) store->save(device, {}, context.saved());
      return Status();
    });
    if (asked) continue;
    Error error(asked.error().code(), costs.device(device).name,
                " failed when asked what it supports: ", asked.error().cause());
    if (!input.options.fallback || error.code() == ErrorCode::out_of_memory) return error;
    refuse_all(costs, device, error.cause());
    fallbacks.push_back({Fallback::Scope::preparation, device, error});
  }
  STEPGRAPH_TRY(add_refusals(input.data(), input.options.schedule, costs));
  return costs;
}

inline Result<std::shared_ptr<const PlanData>> compile_fallback(const PlanData& plan, u32 tick) {
  const Result<CompileInput> input = fallback_input(plan, tick);
  if (!input) return input.error();
  return compile_plan(*input);
}

/// So that a report can tell what capacity these steps would have needed.
inline void note_scratch(const ScheduleData& prepared, CostTable& costs) {
  for (const CallRecord& call : prepared.calls) {
    if (call.kind != CallKind::step || call.scratch == none) continue;
    for (const u32 id : prepared.steps[call.step].operations.of<u32>(prepared.ids)) {
      const u64 known = costs.scratch_bytes(id, call.device);
      costs.set_scratch_bytes(id, call.device,
                              (std::max)(known, prepared.slots[call.scratch].bytes));
    }
  }
}

STEPGRAPH_COLD STEPGRAPH_DECL Result<std::shared_ptr<const PlanData>> prepare_plan(
    const CompileInput& input, CostTable costs, const Partition* given,
    const PrepareOptions& options, Vector<Fallback> fallbacks, bool keeps_given) {
  if (input.options.schedule.arguments != ArgumentMemory::caller)
    return Error(ErrorCode::unsupported, "only a static plan has its arguments in its arena");
  mark_redone_devices(input, costs);
  std::optional<Fitter> fitter;
  const auto place = [&] {
    return fitter.emplace(input.data(), costs, input.options.schedule, declared_needs(input))
        .place();
  };
  Result<Partition> parts = given != nullptr ? *given : place();
  if (!parts) return std::move(parts).error();
  for (;;) {
    PlanBuilder builder(input, std::move(costs), options);
    Result<std::shared_ptr<PlanData>> plan = builder.build(*parts);
    if (plan) {
      (*plan)->compile_fallback = &compile_fallback;
      (*plan)->fallbacks = std::move(fallbacks);
      return std::move(*plan);
    }
    costs = builder.take_costs();
    Result<Partition> next = plan.error();
    if (const ScheduleData* over = builder.over_capacity()) {
      note_scratch(*over, costs);
      next = fitter ? *parts : place();
      if (next && *next == *parts) {
        fitter->reject(*over);
        next = fitter->place();
        if (next && *next == *parts) return std::move(plan).error();
      } else if (keeps_given) {
        return std::move(plan).error();
      }
    } else if (builder.failed_device() != none && input.options.fallback) {
      refuse_all(costs, builder.failed_device(), plan.error().cause());
      fallbacks.push_back({Fallback::Scope::preparation, builder.failed_device(), plan.error()});
      next = place();
    }
    if (!next) return std::move(plan).error();
    parts = std::move(next);
  }
}

STEPGRAPH_COLD STEPGRAPH_DECL Result<std::shared_ptr<const PlanData>> compile_plan(
    const CompileInput& input) {
  return guarded(ErrorCode::device_failed, [&]() -> Result<std::shared_ptr<const PlanData>> {
    Vector<Fallback> fallbacks;
    Result<CostTable> costs = ask_all(input, fallbacks);
    if (!costs) return std::move(costs).error();
    return prepare_plan(input, std::move(*costs), nullptr, {}, std::move(fallbacks));
  });
}

}  // namespace stepgraph::detail
