// The definitions for report/json.hpp.
#pragma once

#include <nlohmann/json.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "stepgraph/core/compiler.hpp"
#include "stepgraph/report/json.hpp"  // NOLINT(misc-header-include-cycle)
#include "stepgraph/report/measured.hpp"
#include "stepgraph/report/reasons.hpp"

namespace stepgraph {
namespace detail::report {

using Json = nlohmann::ordered_json;

/// Bytes that are not UTF-8 become U+FFFD.
inline std::string dump(const Json& json) {
  return json.dump(-1, ' ', true, Json::error_handler_t::replace);
}

STEPGRAPH_COLD inline Json step_json(const PlanView& plan, const Step& step) {
  Json json{{"kind", kind_name(step.kind())}};
  if (step.device()) json["device"] = plan.device_name(step.device());
  if (const auto copy = step.as<CopyStep>()) {
    json["from"] = plan.device_name(copy->from().device());
    json["to"] = plan.device_name(copy->to().device());
    json["operand"] = operand_name(plan.graph(), copy->from().operand());
    json["bytes"] = copied_bytes(plan.graph(), *copy);
  } else {
    Json& indexes = json["operations"] = Json::array();
    for (const u32 id : step.operations()) {
      indexes.push_back(plan.graph().operation(id).index().value());
    }
  }
  if (const auto branch = step.as<IfStep>()) json["target"] = branch->else_step();
  if (const auto loop = step.as<WhileStep>()) json["target"] = loop->exit_step();
  if (const auto jump = step.as<GotoStep>()) json["target"] = jump->target();
  json["source_model"] = step.source_model().value();
  json["estimated_us"] = step.cost().time().microseconds();
  json["start_us"] = step.estimated_start().microseconds();
  json["queue"] = plan.device_name(step.queue());
  json["expected_runs"] = step.expected_runs();
  json["after"] = std::vector(step.dependencies().begin(), step.dependencies().end());
  return json;
}

STEPGRAPH_COLD inline Json operations_json(Graph graph) {
  Json all = Json::array();
  for (u32 id = 0; id < graph.operation_count(); ++id) {
    const Operation operation = graph.operation(id);
    all.push_back({{"type", operation.label()},
                   {"name", operation.name()},
                   {"source_model", operation.source().model.value()},
                   {"index", operation.index().value()}});
  }
  return all;
}

/// Adds the keys for the host's arena, or for the one in a device's own memory.
inline void add_arena(Json& json, ScheduleView schedule, std::optional<u32> device) {
  json["arena_bytes"] = schedule.arena_bytes(device);
  json["arena_lower_bound_bytes"] = schedule.arena_lower_bound(device);
  if (schedule.arena_capacity(device) != unlimited)
    json["arena_capacity_bytes"] = schedule.arena_capacity(device);
  for (u32 bank = 0; bank < schedule.bank_count(device); ++bank)
    json["bank_bytes"].push_back(schedule.bank_bytes(bank, device));
}

STEPGRAPH_COLD inline Json device_json(const PlanView& plan, u32 device, const DeviceUsage& used) {
  Json json{{"name", plan.device_name(device)},
            {"version", plan.costs().device(device).version.view()},
            {"queue", plan.device_name(plan.costs().queue(device))},
            {"operations", used.operations},
            {"steps", used.steps},
            {"copies", used.copies},
            {"work", used.work},
            {"copying", used.copying},
            {"weight_bytes", used.weight_bytes}};
  add_arena(json, plan.schedule(), device);
  return json;
}

STEPGRAPH_COLD inline Json bottleneck_json(const PlanView& plan, const Usage& usage) {
  const std::optional<Bottleneck> found = bottleneck_of(plan, usage);
  if (!found) return {};
  return {{"device", plan.device_name(found->device)},
          {"link", found->is_link},
          {"cost", found->price}};
}

STEPGRAPH_COLD inline Json reason_json(const PlanView& plan, const Usage& usage,
                                       const Reason& reason) {
  Json others = Json::array();
  for (u32 device = 0; device < count(reason.verdicts); ++device) {
    if (device == reason.device) continue;
    const Verdict& verdict = reason.verdicts[device];
    Json& other = others.emplace_back(Json{{"device", plan.device_name(device)},
                                           {"cause", cause_name(verdict.cause)},
                                           {"text", verdict_words(plan, usage, reason, device)}});
    if (verdict.cause == Cause::unsupported || verdict.cause == Cause::pinned) continue;
    other["cost"] = verdict.there;
    other["overhead"] = verdict.overhead;
    if (!verdict.shortage) continue;
    other["enough_bytes"] = verdict.shortage->enough;
    for (const Shortage::Operand& each : verdict.shortage->peak)
      other["peak"].push_back({{"operand", each.name}, {"bytes", each.bytes}});
  }
  return {{"device", reason.device == none ? Json() : Json(plan.device_name(reason.device))},
          {"labels", label_words(plan.graph(), reason.operations, 200)},
          {"ids", reason.operations},
          {"cost", reason.price},
          {"others", std::move(others)}};
}

STEPGRAPH_COLD inline Json missing_json(const PlanView& plan, const MissingOperations& missing) {
  return {{"device", plan.device_name(missing.device)},
          {"labels", missing.labels},
          {"operations", missing.operation_count},
          {"steps", missing.step_count},
          {"estimated_us", missing.estimate.time().microseconds()},
          {"text", missing_words(plan, missing)}};
}

}  // namespace detail::report

STEPGRAPH_COLD STEPGRAPH_DECL nlohmann::ordered_json plan_json(const PlanView& plan,
                                                               const Ranking& missing) {
  namespace report = detail::report;
  const ScheduleView schedule = plan.schedule();
  const report::Usage usage(plan);
  report::Json json{
      {"steps", report::Json::array()},
      {"estimated_us", schedule.estimate().time().microseconds()},
      {"latency_us", schedule.latency().microseconds()},
      {"period_us", schedule.period().microseconds()},
      {"estimated_uj", static_cast<double>(schedule.estimate().picojoules()) / 1e6},
      {"dynamic_temporaries", report::dynamic_temporaries(schedule).size()},
      {"placement", report::placement_name(plan.placement())},
      {"cost_unit", plan.objective() == Objective::energy ? "uJ" : "us"},
      {"objective", report::goal_name(plan)},
      {"lower_bound", report::lower_bound_of(plan)},
      {"bottleneck", report::bottleneck_json(plan, usage)},
      {"devices", report::Json::array()},
      {"reasons", report::Json::array()},
      {"missing", report::Json::array()},
      {"operations", report::operations_json(plan.graph())},
  };
  report::add_arena(json, schedule, std::nullopt);
  if (schedule.most_in_flight()) json["most_in_flight"] = *schedule.most_in_flight();
  for (std::uint32_t index = 0; index < schedule.step_count(); ++index) {
    json["steps"].push_back(report::step_json(plan, schedule.step(index)));
  }
  for (std::uint32_t device = 0; device < usage.devices.size(); ++device) {
    json["devices"].push_back(report::device_json(plan, device, usage.devices[device]));
  }
  for (const report::Reason& reason : report::reasons_of(plan, usage)) {
    json["reasons"].push_back(report::reason_json(plan, usage, reason));
  }
  for (const report::MissingOperations& entry : missing.entries) {
    json["missing"].push_back(report::missing_json(plan, entry));
  }
  return json;
}

STEPGRAPH_COLD STEPGRAPH_DECL std::string chrome_trace(const PlanView& plan,
                                                       std::span<const Timing> timings) {
  namespace report = detail::report;
  using report::Json;
  const auto row_of = [](std::optional<std::uint32_t> device) { return device ? *device + 1 : 0; };
  Json events = Json::array();
  const auto add_row = [&](std::optional<std::uint32_t> device) {
    events.push_back({{"ph", "M"},
                      {"name", "thread_name"},
                      {"pid", 0},
                      {"tid", row_of(device)},
                      {"args", {{"name", plan.device_name(device)}}}});
  };
  add_row(std::nullopt);
  for (std::uint32_t device = 0; device < plan.costs().device_count(); ++device) add_row(device);
  for (const Timing& timing : timings) {
    const Step step = plan.schedule().step(timing.step);
    const std::vector<std::uint32_t> ids = report::operations_of(plan, timing);
    const std::string name = ids.empty() && !timing.is_kernel
                                 ? report::step_words(plan, step)
                                 : report::kernel_words(plan, timing.kernel, ids);
    Json args{{"step", timing.step},
              {"step_estimated_us", step.cost().time().microseconds()},
              {"on_device_us", timing.on_device.microseconds()}};
    if (!ids.empty()) {
      args["operations"] = ids;
      args["result"] = report::result_words(plan, ids);
      args["estimated_us"] = report::estimate_of(plan, timing.step, ids);
    }
    events.push_back({{"ph", "X"},
                      {"name", name},
                      {"cat", timing.is_kernel ? "kernel" : report::kind_name(step.kind())},
                      {"pid", 0},
                      {"tid", row_of(step.device())},
                      {"ts", timing.start.microseconds()},
                      {"dur", timing.duration.microseconds()},
                      {"args", std::move(args)}});
  }
  return report::dump({{"traceEvents", std::move(events)}});
}

}  // namespace stepgraph
