// The validator's first pass: that a schedule's records refer to things that exist, so that the
// other passes can follow them.
#pragma once

#include <bit>
#include <span>
#include <vector>

#include "stepgraph/core/result.hpp"
#include "stepgraph/model/graph_data.hpp"
#include "stepgraph/schedule/cost_table.hpp"
#include "stepgraph/schedule/records.hpp"

namespace stepgraph::detail::validation {

template <class... Parts>
constexpr Error fault(const Parts&... parts) {
  return Error(ErrorCode::invalid_argument, "the schedule is invalid: ", parts...);
}

/// What every pass looks at.
struct Subject {
  const GraphData& data;
  const CostTable& costs;
  const ScheduleSpans& all;

  constexpr std::span<const Use> reads(const CallRecord& call) const {
    return call.reads.of(all.uses);
  }
  constexpr std::span<const Use> writes(const CallRecord& call) const {
    return call.writes.of(all.uses);
  }
  constexpr std::span<const u32> operations(const StepRecord& step) const {
    return step.operations.of(all.ids);
  }
  constexpr const TensorType& type(u32 operand) const { return data.operands[operand].type; }

  /// The slot that owns the bytes.
  constexpr u32 root(u32 slot) const {
    return all.slots[slot].alias == none ? slot : all.slots[slot].alias;
  }

  /// The memory that a device works in.
  constexpr SpaceId space(u32 device) const {
    return device == none ? host_space : costs.space_of(device);
  }

  /// The slot in which a run finds an input or leaves an output, counting the inputs first. It is
  /// the first slots, unless one that is resident follows the states.
  constexpr std::vector<u32> argument_slots() const {
    const u32 inputs = count(data.graphs[0].inputs);
    std::vector<u32> slots(inputs + data.graphs[0].outputs.size());
    for (u32 index = 0; index < count(all.slots); ++index) {
      const SlotRecord& slot = all.slots[index];
      if (index < slots.size()) slots[index] = index;
      if (slot.kind == LocationKind::model_input) slots[slot.position] = index;
      if (slot.kind == LocationKind::model_output) slots[inputs + slot.position] = index;
    }
    return slots;
  }

  constexpr Text name(u32 slot) const {
    const u32 operand = all.slots[slot].operand;
    if (operand == none) return concat("location ", slot, " (scratch)");
    return concat("location ", slot, " (", data.describe_operand(operand), ")");
  }
};

constexpr bool lies_within(Range range, std::size_t size) {
  return range.begin <= range.end && range.end <= size;
}

constexpr bool is_absent_or_below(u32 index, std::size_t size) {
  return index == none || index < size;
}

constexpr bool is_control(CallKind kind) {
  return kind == CallKind::branch || kind == CallKind::loop || kind == CallKind::jump;
}

constexpr bool is_argument(const Subject& subject, const SlotRecord& slot) {
  const GraphRecord& main = subject.data.graphs[0];
  const Vector<u32>& operands = slot.kind == LocationKind::model_input ? main.inputs : main.outputs;
  return (slot.kind == LocationKind::model_input || slot.kind == LocationKind::model_output) &&
         slot.position < operands.size() && operands[slot.position] == slot.operand;
}

/// The slots of the model's inputs, outputs and states come first. Any other input or output is
/// resident.
constexpr bool has_its_place(const Subject& subject, u32 index) {
  const GraphRecord& main = subject.data.graphs[0];
  const SlotRecord& slot = subject.all.slots[index];
  if (index < main.inputs.size() + main.outputs.size()) {
    const bool is_input = index < main.inputs.size();
    const u32 position = is_input ? index : index - count(main.inputs);
    if (slot.position != position || slot.space != host_space ||
        slot.operand != (is_input ? main.inputs : main.outputs)[position]) {
      return false;
    }
    if (slot.kind != LocationKind::static_temporary)
      return slot.kind == (is_input ? LocationKind::model_input : LocationKind::model_output);
    return subject.type(slot.operand).max_bytes() && slot.twin == none &&
           (!is_input || slot.alias == none) && !subject.all.overlap;
  }
  const u32 half = index - count(main.inputs) - count(main.outputs);
  if (half / 2 < subject.data.states.size()) {
    return slot.kind == LocationKind::state &&
           slot.operand == subject.data.states[half / 2].current &&
           slot.twin == (half % 2 == 0 ? index + 1 : index - 1);
  }
  if (is_argument(subject, slot)) return slot.space != host_space;
  if (slot.operand == none) return slot.kind == LocationKind::static_temporary;
  if (slot.kind == LocationKind::constant) {
    return subject.data.operands[slot.operand].constant != none;
  }
  return slot.kind == LocationKind::dynamic_temporary ||
         (slot.kind == LocationKind::static_temporary && subject.type(slot.operand).max_bytes());
}

constexpr bool is_sound_slot(const Subject& subject, u32 index) {
  const auto slots = subject.all.slots;
  const SlotRecord& slot = slots[index];
  if (!is_absent_or_below(slot.operand, subject.data.operands.size()) ||
      slot.space.value() >= subject.all.spaces.size() ||
      slot.bank >= subject.all.spaces[slot.space.value()].banks.size() ||
      !is_absent_or_below(slot.overlaps, slots.size()) ||
      !is_absent_or_below(slot.twin, slots.size()) ||
      !is_absent_or_below(slot.alias, slots.size()) ||
      !lies_within(slot.life, subject.all.calls.size()) ||
      !std::has_single_bit(slot.preference.alignment) ||
      !std::has_single_bit(slot.preference.padding)) {
    return false;
  }
  if (slot.twin != none) {
    const SlotRecord& twin = slots[slot.twin];
    if (twin.twin != index || (slot.twin != index + 1 && slot.twin + 1 != index) ||
        twin.operand != slot.operand || twin.space != slot.space || twin.kind != slot.kind) {
      return false;
    }
  }
  for (const u32 source : {slot.alias, slot.overlaps}) {
    if (source == none) continue;
    if (slots[source].alias != none || slots[source].space != slot.space) return false;
    for (const SlotRecord& each : {slot, slots[source]}) {
      if (each.kind != LocationKind::static_temporary || each.twin != none || each.operand == none)
        return false;
    }
  }
  return has_its_place(subject, index);
}

constexpr bool is_sound_space(const Subject& subject, u32 index) {
  const SpaceRecord& space = subject.all.spaces[index];
  return lies_within(space.banks, subject.all.banks.size()) && space.banks.size() != 0 &&
         is_absent_or_below(space.device, subject.costs.device_count()) &&
         subject.space(space.device) == SpaceId(index);
}

constexpr bool is_sound_use(const Subject& subject, Use use, bool may_be_omitted) {
  if (use.slot == none) return may_be_omitted && use.operand == none;
  if (use.slot >= subject.all.slots.size() || use.operand >= subject.data.operands.size()) {
    return false;
  }
  const u32 own = subject.all.slots[use.slot].operand;
  return own != none &&
         subject.type(own).element_type() == subject.type(use.operand).element_type();
}

/// That a call has what its kind needs, and suits its step.
constexpr bool suits(const Subject& subject, const CallRecord& call, const StepRecord& step) {
  const bool names_operation = call.operation < subject.data.operations.size();
  const bool jumps = names_operation && call.target <= subject.all.calls.size() &&
                     call.device == none && step.barrier;
  const bool one_to_one = call.reads.size() == 1 && call.writes.size() == 1;
  switch (call.kind) {
    case CallKind::operation:
    case CallKind::step:
    case CallKind::view:
      return step.kind == StepKind::execute && names_operation && call.device != none;
    case CallKind::copy:
      return step.kind == StepKind::copy && one_to_one;
    case CallKind::append:
      return step.kind == StepKind::copy && one_to_one && call.device == none;
    case CallKind::branch:
      return step.kind == StepKind::if_then_else && jumps && call.reads.size() == 1;
    case CallKind::loop:
      return step.kind == StepKind::while_loop && jumps && call.reads.size() == 1;
    case CallKind::jump:
      return step.kind == StepKind::go_to && jumps;
  }
  return false;
}

constexpr bool is_sound_call(const Subject& subject, const CallRecord& call, u32 step) {
  const ScheduleSpans& all = subject.all;
  if (call.step != step || call.device != all.steps[step].device ||
      !lies_within(call.reads, all.uses.size()) || !lies_within(call.writes, all.uses.size()) ||
      call.reads.end != call.writes.begin || !is_absent_or_below(call.scratch, all.slots.size()) ||
      (call.scratch != none && all.slots[call.scratch].operand != none)) {
    return false;
  }
  const bool may_omit = call.kind == CallKind::operation || call.kind == CallKind::view;
  for (u32 i = call.reads.begin; i < call.writes.end; ++i) {
    if (!is_sound_use(subject, all.uses[i], may_omit)) return false;
  }
  return suits(subject, call, all.steps[step]);
}

constexpr bool is_sound_step(const Subject& subject, u32 index) {
  const ScheduleSpans& all = subject.all;
  const StepRecord& step = all.steps[index];
  if (step.calls.begin != (index == 0 ? 0 : all.steps[index - 1].calls.end) ||
      !lies_within(step.calls, all.calls.size()) || step.calls.size() == 0 ||
      !lies_within(step.operations, all.ids.size()) ||
      !lies_within(step.dependencies, all.ids.size()) ||
      !is_absent_or_below(step.device, subject.costs.device_count()) ||
      !is_absent_or_below(step.queue, subject.costs.device_count())) {
    return false;
  }
  for (const u32 id : subject.operations(step)) {
    if (id >= subject.data.operations.size()) return false;
  }
  for (const u32 earlier : step.dependencies.of(all.ids)) {
    if (earlier >= index) return false;
  }
  for (u32 tick = step.calls.begin; tick < step.calls.end; ++tick) {
    if (!is_sound_call(subject, all.calls[tick], index)) return false;
  }
  if (step.kind != StepKind::execute) return step.calls.size() == 1;

  const bool whole = subject.costs.device(step.device).takes_whole_steps;
  if (step.operations.size() == 0 || step.calls.size() != (whole ? 1 : step.operations.size())) {
    return false;
  }
  for (u32 i = 0; i < step.calls.size(); ++i) {
    const CallRecord& call = all.calls[step.calls.begin + i];
    if (call.operation != subject.operations(step)[i]) return false;
    if (call.kind != CallKind::view && whole != (call.kind == CallKind::step)) return false;
  }
  return true;
}

constexpr Status check_form(const Subject& subject) {
  const ScheduleSpans& all = subject.all;
  const GraphRecord& main = subject.data.graphs[0];
  if (subject.costs.device_count() > limits::devices ||
      subject.costs.operation_count() != subject.data.operations.size()) {
    return fault("the costs are those of another model");
  }
  if (all.slots.size() <
      main.inputs.size() + main.outputs.size() + (2 * subject.data.states.size())) {
    return fault("it lacks a location for an input, an output or a state");
  }
  if (all.spaces.size() != subject.costs.space_count()) return fault("its spaces are not these");
  for (u32 index = 0; index < count(all.spaces); ++index) {
    if (!is_sound_space(subject, index)) return fault("space ", index, " is malformed");
  }
  for (u32 index = 0; index < count(all.slots); ++index) {
    if (!is_sound_slot(subject, index)) return fault("location ", index, " is malformed");
  }
  for (u32 index = 0; index < count(all.steps); ++index) {
    if (!is_sound_step(subject, index)) return fault("step ", index, " is malformed");
  }
  if (all.calls.size() != (all.steps.empty() ? 0 : all.steps.back().calls.end)) {
    return fault("a call belongs to no step");
  }
  return {};
}

}  // namespace stepgraph::detail::validation
