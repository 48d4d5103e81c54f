// The definitions for run/execution_plan.hpp.
#pragma once

#include "stepgraph/run/execution_plan.hpp"  // NOLINT(misc-header-include-cycle)
#include "stepgraph/run/growing_storage.hpp"

namespace stepgraph {
namespace detail {

inline Result<MemoryPreference> preference_of(const PlanData& plan, const Result<u32>& index) {
  if (!index) return index.error();
  return plan.records().slots[*index].preference;
}

inline Result<std::vector<StepRole>> roles_of(const PlanData& plan, const Result<u32>& index) {
  if (!index) return index.error();
  std::vector<StepRole> found;
  for (const CallRecord& call : plan.records().calls) {
    for (u32 i = call.reads.begin; i < call.writes.end; ++i) {
      const Use use = plan.records().uses[i];
      if (use.slot != *index && use.operand != plan.records().slots[*index].operand) continue;
      const bool writes = i >= call.writes.begin;
      found.push_back({call.step, writes, i - (writes ? call.writes : call.reads).begin});
    }
  }
  return found;
}

/// The device whose memory serves all of these, and which alone reads those that are inputs.
inline const ErasedDevice* common_device(const PlanData& plan, std::span<const u32> slots) {
  const ErasedDevice* common = nullptr;
  for (const u32 index : slots) {
    const ErasedDevice* device = nullptr;
    for (const Route& route : plan.routes) {
      if (route.argument != index) continue;
      device = &plan.device(plan.holder_of(plan.records().slots[route.slot]));
    }
    const bool shared = index < plan.input_count() && plan.argument_reads[index] > 1;
    if (device == nullptr || device->space() == nullptr || shared) return nullptr;
    if (common != nullptr && common != device) return nullptr;
    common = device;
  }
  return common;
}

inline Result<Memory> allocate_for(const PlanData& plan, std::span<const u32> slots,
                                   const std::optional<Shape>& shape) {
  const ErasedDevice* device = common_device(plan, slots);
  MemoryPreference strictest;
  std::uint64_t bytes = 1;
  for (const u32 index : slots) {
    const TensorType& type = plan.data().operands[plan.records().slots[index].operand].type;
    if (shape ? !type.allows(*shape) : !type.max_bytes()) {
      return Error(ErrorCode::invalid_argument, "a memory for ",
                   plan.data().describe_operand(plan.records().slots[index].operand),
                   " needs a shape that fits ", type);
    }
    const ShapeView largest = shape ? ShapeView(*shape) : type.maxima();
    const std::uint64_t needed = device != nullptr
                                     ? device->stored_size(type.element_type(), largest)
                                     : byte_count(type.element_type(), element_count(largest));
    if (needed > bytes) bytes = needed;
    strictest = strictest | plan.records().slots[index].preference;
    for (const Route& route : plan.routes) {
      if (route.argument == index)
        strictest = strictest | plan.records().slots[route.slot].preference;
    }
  }
  return SpaceAllocator{device}.allocate(round_up(bytes, strictest.padding), strictest);
}

}  // namespace detail

STEPGRAPH_DECL Result<MemoryPreference> ExecutionPlan::input_preference(Argument input) const {
  return detail::preference_of(*data_, data_->find_input(input));
}
STEPGRAPH_DECL Result<MemoryPreference> ExecutionPlan::output_preference(Argument output) const {
  return detail::preference_of(*data_, data_->find_output(output));
}
STEPGRAPH_DECL Result<std::vector<StepRole>> ExecutionPlan::input_roles(Argument input) const {
  return detail::roles_of(*data_, data_->find_input(input));
}
STEPGRAPH_DECL Result<std::vector<StepRole>> ExecutionPlan::output_roles(Argument output) const {
  return detail::roles_of(*data_, data_->find_output(output));
}

STEPGRAPH_DECL std::optional<std::uint64_t> ExecutionPlan::stream_bytes(
    StreamOptions options) const {
  std::uint64_t each = 0;
  std::uint64_t results = 0;
  for (const detail::SpaceRecord& space : data_->records().spaces)
    each = detail::add(each, space.bytes);
  for (const detail::SlotRecord& slot : data_->records().slots) {
    if (slot.kind == LocationKind::static_temporary || slot.kind == LocationKind::constant)
      continue;
    if (slot.kind == LocationKind::dynamic_temporary ||
        !data_->data().operands[slot.operand].type.max_bytes())
      return std::nullopt;
    // A state in a device's memory gets its first value through the host.
    const bool twice = slot.kind == LocationKind::state && !slot.is_on_host();
    each = detail::add(each, detail::multiply(slot.bytes, twice ? 2 : 1));
    if (slot.kind == LocationKind::model_output && slot.is_on_host())
      results = detail::add(results, slot.bytes);
  }
  return detail::add(detail::multiply(each, data_->stream_capacity(options.in_flight)), results);
}

STEPGRAPH_DECL Result<Memory> ExecutionPlan::allocate(const MemoryRoles& wanted) const {
  detail::Vector<detail::u32> slots;
  for (const auto* arguments : {&wanted.inputs, &wanted.outputs}) {
    for (const Argument argument : *arguments) {
      const Result<detail::u32> slot =
          arguments == &wanted.inputs ? data_->find_input(argument) : data_->find_output(argument);
      if (!slot) return slot.error();
      slots.push_back(*slot);
    }
  }
  if (slots.empty()) return Error(ErrorCode::invalid_argument, "a memory needs a role");
  return detail::allocate_for(*data_, slots, wanted.shape);
}

}  // namespace stepgraph
