// Checks a schedule against its model. It shares no code with what makes schedules.
#pragma once

#include <vector>

#include "stepgraph/model/graph.hpp"
#include "stepgraph/schedule/schedule_view.hpp"
#include "stepgraph/schedule/validate_groups.hpp"
#include "stepgraph/schedule/validate_memory.hpp"
#include "stepgraph/schedule/validate_overlap.hpp"
#include "stepgraph/schedule/validate_values.hpp"

namespace stepgraph {
namespace detail::validation {

/// For each operation, the step that executes it, or the control flow around it; else `none`.
constexpr std::vector<u32> executing_steps(const Subject& subject) {
  std::vector<u32> step_of(subject.data.operations.size(), none);
  for (u32 step = 0; step < count(subject.all.steps); ++step) {
    if (subject.all.steps[step].kind != StepKind::execute) continue;
    for (const u32 id : subject.operations(subject.all.steps[step])) step_of[id] = step;
  }
  for (const GraphRecord& graph : subject.data.graphs) {
    if (graph.parent == none || step_of[graph.parent] == none) continue;
    for (const u32 id : graph.order) step_of[id] = step_of[graph.parent];
  }
  return step_of;
}

/// That each device supports its operations, and that no object is cut.
constexpr Status check_support(const Subject& subject, std::span<const u32> step_of) {
  const GraphData& data = subject.data;
  for (const StepRecord& step : subject.all.steps) {
    for (const u32 id : subject.operations(step)) {
      if (step.kind == StepKind::execute && !subject.costs.supports(id, step.device)) {
        return fault(subject.costs.device(step.device).name, " does not support ",
                     data.describe_operation(id));
      }
      for (const u32 input : data.reads[id]) {
        if (input == none || subject.type(input).element_type() != ElementType::object) continue;
        const u32 producer = data.operands[input].producer;
        if (producer == none || (step_of[id] != none && step_of[producer] == step_of[id])) continue;
        return fault(data.describe_operand(input), " is an object, but leaves its step");
      }
    }
  }
  return {};
}

/// A constant counts once on each device that reads it.
constexpr Status check_weights(const Subject& subject, std::span<const u32> step_of) {
  const GraphData& data = subject.data;
  std::vector<u64> load(subject.costs.device_count());
  std::vector<u64> holders(data.constants.size());  // A bit for each device.
  for (u32 id = 0; id < count(step_of); ++id) {
    if (step_of[id] == none || data.operations[id].kind != OperationKind::ordinary) continue;
    const u32 device = subject.all.steps[step_of[id]].device;
    load[device] = add(load[device], data.operations[id].traits.weight_bytes);
    for (const u32 input : data.reads[id]) {
      const u32 constant = input == none ? none : data.operands[input].constant;
      if (constant == none || ((holders[constant] >> device) & 1U) != 0) continue;
      holders[constant] |= u64{1} << device;
      load[device] = add(load[device], data.constants[constant].length);
    }
  }
  for (u32 device = 0; device < count(load); ++device) {
    const DeviceProfile& profile = subject.costs.device(device);
    if (load[device] <= profile.weight_capacity) continue;
    return fault(profile.name, " is given ", load[device], " bytes of weights, but holds ",
                 profile.weight_capacity);
  }
  return {};
}

}  // namespace detail::validation

/// Succeeds if running `schedule` computes `graph`, whichever way its branches and loops go:
///
/// - every operation runs once, on a device that supports it, within groups and capacities;
/// - every read finds its value, in memory that the reader can reach, and side effects keep order;
/// - locations are large enough, aligned, padded, inside their banks, and apart while alive,
///   except for views and operations that may overwrite an input;
/// - banks and spaces are within their capacities;
/// - with overlap, steps that share bytes are ordered.
///
/// The error names the first fault. Any records are safe to pass. It takes O(n log n) time, plus a
/// search for each group that takes several steps.
/// What a prepared step asks for beyond `costs`, and sizes in a device's own layout, are trusted.
constexpr Status validate(Graph graph, const CostTable& costs, ScheduleView schedule) {
  namespace checks = detail::validation;
  const checks::Subject subject{graph.data(), costs, schedule.records()};
  STEPGRAPH_TRY(checks::check_form(subject));
  checks::Contents contents(subject);
  STEPGRAPH_TRY(checks::SymbolicRun(subject, contents).run());
  const std::vector<std::uint32_t> step_of = checks::executing_steps(subject);
  STEPGRAPH_TRY(checks::check_support(subject, step_of));
  STEPGRAPH_TRY(checks::GroupChecker(subject, step_of).run());
  STEPGRAPH_TRY(checks::check_weights(subject, step_of));
  STEPGRAPH_TRY(checks::check_memory(subject, contents));
  return schedule.overlaps() ? checks::RaceFinder(subject).run() : Status();
}

}  // namespace stepgraph
