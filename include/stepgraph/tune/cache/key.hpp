// What a cache's entry depends on.
#pragma once

#include <cstddef>
#include <span>

#include "stepgraph/host/pages.hpp"
#include "stepgraph/run/plan_data.hpp"
#include "stepgraph/tune/cache/hash.hpp"
#include "stepgraph/tune/calibration_options.hpp"

namespace stepgraph::detail::tune {

/// Raise this whenever an entry that an earlier release wrote would mislead this one.
inline constexpr u32 cache_version = 3;

inline void hash_type(Hasher& hasher, const TensorType& type) {
  const Quantization quantization = type.quantization();
  hasher.add(type.element_type(), type.has_rank(), quantization.axis);
  hasher.add_all(type.shape()).add_all(type.maxima());
  hasher.add_all(quantization.scales).add_all(quantization.zero_points);
  for (std::size_t axis = 0; axis < type.rank(); ++axis)
    hasher.add_all(type.dimension(axis).name());
}

/// With names, which a device may have put into what it saves.
inline void hash_graph(Hasher& hasher, const GraphData& data) {
  hasher.add(data.graphs.size(), data.operands.size(), data.operations.size(),
             data.constants.size(), data.states.size());
  for (const GraphRecord& graph : data.graphs) {
    hasher.add(graph.parent).add_all(graph.inputs).add_all(graph.outputs).add_all(graph.order);
    for (const Text& name : graph.output_names) hasher.add_all(name.view());
  }
  for (const OperandRecord& operand : data.operands) {
    hasher.add(operand.role, operand.graph, operand.constant).add_all(operand.name.view());
    hash_type(hasher, operand.type);
  }
  for (u32 id = 0; id < count(data.operations); ++id) {
    const OperationRecord& each = data.operations[id];
    hasher.add(each.kind, each.op, each.first, each.second, each.carried, each.expected_trips,
               each.max_trips);
    hasher.add(each.traits.view_of, each.traits.in_place, each.traits.side_effects,
               each.traits.weight_bytes, each.traits.broadcasts);
    hasher.add_all(each.traits.label.view()).add_all(data.reads[id]).add_all(data.writes[id]);
  }
  for (const StateRecord& state : data.states) hasher.add(state.current, state.next, state.initial);
  for (const ConstantRecord& constant : data.constants) {
    hasher.add_all(
        std::span(static_cast<const std::byte*>(constant.data()), to_size(constant.length)));
    release_pages(constant.memory);
  }
}

/// Without the costs: a device may measure its own launch or link, and never say the same twice.
inline void hash_devices(Hasher& hasher, const CostTable& costs) {
  hasher.add(costs.device_count(), costs.group_count());
  for (u32 device = 0; device < costs.device_count(); ++device) {
    const DeviceProfile& profile = costs.device(device);
    hasher.add_all(profile.name.view()).add_all(profile.version.view());
    hasher.add_all(profile.driver_processor.view()).add_all(profile.cpp_type.view());
    hasher.add(profile.link.has_value(), profile.weight_capacity, profile.takes_whole_steps);
    hasher.add(profile.host_cores, costs.queue(device), costs.space_of(device).value());
    hasher.add(profile.arena_capacity, profile.largest_allocation, profile.allows_views,
               profile.copies_within, profile.allows_offsets);
    hasher.add_all(profile.banks);
    hasher.add(profile.preference.alignment, profile.preference.padding,
               profile.preference.shareable);
    for (u32 id = 0; id < costs.operation_count(); ++id) {
      const InPlace consent = costs.in_place(id, device);
      hasher.add(costs.supports(id, device), consent.is_allowed(), consent.lead(),
                 consent.input().value_or(none));
    }
  }
  for (u32 group = 0; group < costs.group_count(); ++group) {
    hasher.add(costs.group_device(group)).add_all(costs.group(group));
  }
}

/// Pins are among the devices' refusals.
inline void hash_options(Hasher& hasher, const CompileOptions& options) {
  const ScheduleOptions& schedule = options.schedule;
  hasher.add(options.fallback, options.fallback_device.value_or(none));
  hasher.add(schedule.placement, schedule.seed, schedule.objective, schedule.overlaps());
  hasher.add(schedule.views, schedule.in_place, schedule.reorder, schedule.arena_limit);
  hasher.add(schedule.placement_effort, schedule.packing_effort, schedule.pinned.size());
  hasher.add_all(schedule.banks).add(schedule.resident.size());
  for (const Resident& each : schedule.resident) hasher.add_all(each.name).add(each.device);
}

/// The samples' shapes, but not their values.
inline void hash_calibration(Hasher& hasher, Graph graph, const CalibrationOptions& options) {
  const Views<Operand> inputs = graph.inputs();
  hasher.add(options.budget.picoseconds(), options.clock, options.samples.size());
  for (const Sample& sample : options.samples) {
    const Result<u32> position =
        sample.input.find("input", inputs.size(), [&](u32 at) { return inputs[at].name(); });
    hasher.add(position.value_or(none)).add_all(ShapeView(sample.shape));
  }
}

}  // namespace stepgraph::detail::tune
