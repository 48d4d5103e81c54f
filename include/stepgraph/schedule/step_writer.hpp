// Appends steps to a schedule, with the copies that their inputs need.
#pragma once

#include <span>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/schedule/needs.hpp"
#include "stepgraph/schedule/parts.hpp"
#include "stepgraph/schedule/slot_table.hpp"

namespace stepgraph::detail {

class StepWriter {
 public:
  constexpr StepWriter(const GraphData& data, const CostTable& costs, ScheduleData& out)
      : data_(data), costs_(costs), out_(out), table_(data, costs, out.slots) {
    for (const SpaceId space : table_.spaces())
      out.spaces.push_back({.device = costs.space(space).device.value_or(none)});
    for (u32 device = 0; device < costs.device_count(); ++device) {
      space_of_.push_back(costs.space_of(device));
      if (space_of_[device] != host_space)
        out.spaces[space_of_[device].value()].members |= u64{1} << device;
    }
  }

  constexpr SlotTable& table() { return table_; }
  constexpr SpaceId space_of(u32 device) const { return space_of_[device]; }
  /// Whether a value can go from one slot to another there, and not through the host.
  constexpr bool copies_within(SpaceId space) const {
    return space == host_space || costs_.device(out_.spaces[space.value()].device).copies_within;
  }
  constexpr u32 next_call() const { return count(out_.calls); }

  /// The steps that follow are of this graph, and run this often.
  constexpr void enter(u32 graph, double runs) {
    graph_ = graph;
    runs_ = runs;
  }
  /// The next step is one that control flow comes to.
  constexpr void mark_barrier() { barrier_ = true; }

  /// The operand's slot in a space, after any copies that it takes to get it there.
  constexpr u32 ensure_in(u32 operand, SpaceId space) {
    if (table_.slot_in(operand, space) != none) return table_.slot_in(operand, space);
    if (data_.operands[operand].constant != none) {
      const u32 slot = table_.make(operand, space);
      out_.slots[slot].kind = LocationKind::constant;
      table_.record(operand, slot);
      return slot;
    }
    const u32 from =
        space == host_space ? table_.any_slot(operand) : ensure_in(operand, host_space);
    const u32 to = table_.slot_to_write(operand, space);
    copy({from, operand}, {to, operand});
    return to;
  }

  /// Makes sure that `slot` has the operand's value.
  constexpr void copy_to(u32 operand, u32 slot) {
    const SpaceId space = out_.slots[slot].space;
    u32 from = table_.slot_in(operand, space);
    if (from == slot) return;
    if (from == none || !copies_within(space)) from = ensure_in(operand, host_space);
    if (from != slot) copy({from, operand}, {slot, out_.slots[slot].operand});
  }

  /// The two are in one space, or one of them is on the host.
  constexpr void copy(Use from, Use to, u32 stack_of_loop = none) {
    const SlotRecord& off_host =
        out_.slots[out_.slots[from.slot].is_on_host() ? to.slot : from.slot];
    const u32 device = out_.spaces[off_host.space.value()].device;
    const u64 bytes = data_.operands[from.operand].type.nominal_bytes();
    const Link within_host{.bytes_per_microsecond = 10'000};
    Link link = device == none ? within_host : costs_.device(device).link.value_or(within_host);
    if (out_.slots[from.slot].space == out_.slots[to.slot].space &&
        link.bytes_per_microsecond < within_host.bytes_per_microsecond) {
      link.bytes_per_microsecond = within_host.bytes_per_microsecond;
    }
    begin_step(StepKind::copy, device, {}, link.copy_cost(bytes));
    CallRecord& made = call(stack_of_loop == none ? CallKind::copy : CallKind::append, none,
                            std::span(&from, 1), std::span(&to, 1));
    made.target = stack_of_loop;
    if (device != none) add_preference(costs_.device(device).preference);
  }

  /// Returns the call, whose target is set later.
  constexpr u32 control(StepKind kind, CallKind call_kind, u32 operation, Cost cost,
                        std::span<const Use> reads, std::span<const Use> writes) {
    barrier_ = true;
    begin_step(kind, none, std::span(&operation, kind == StepKind::go_to ? 0 : 1), cost);
    // A loop's test follows its condition's steps, but the `While` is in the graph around them.
    if (kind == StepKind::while_loop) out_.steps.back().graph = data_.operations[operation].graph;
    call(call_kind, operation, reads, writes);
    barrier_ = true;
    return next_call() - 1;
  }

  constexpr void execute(const Partition& parts, u32 part, const Boundaries& boundaries,
                         const StepNeeds& needs) {
    const u32 device = parts.device(part);
    const DeviceProfile& profile = costs_.device(device);
    const auto operations = parts.operations(part);
    for (const u32 operand : boundaries.inputs[part]) ensure_in(operand, space_of(device));
    Cost cost = profile.launch;
    for (const u32 id : operations) cost = cost + costs_.cost(id, device);
    begin_step(StepKind::execute, device, operations, cost);
    out_.steps.back().part = part;
    const MemoryPreference preference = profile.preference | needs.preference;
    if (profile.takes_whole_steps) {
      device_call(CallKind::step, operations[0], boundaries.inputs[part], boundaries.outputs[part],
                  needs.scratch_bytes, preference);
      return;
    }
    for (const u32 id : operations) {
      device_call(CallKind::operation, id, data_.reads[id], data_.writes[id],
                  costs_.scratch_bytes(id, device), preference);
    }
  }

 private:
  constexpr void begin_step(StepKind kind, u32 device, std::span<const u32> operations, Cost cost) {
    const u32 first = count(out_.ids);
    for (const u32 id : operations) out_.ids.push_back(id);
    out_.steps.push_back({.kind = kind,
                          .barrier = barrier_,
                          .device = device,
                          .graph = graph_,
                          .operations = {first, count(out_.ids)},
                          .calls = {next_call(), next_call()},
                          .cost = cost,
                          .runs = runs_});
    barrier_ = false;
  }

  constexpr CallRecord& call(CallKind kind, u32 operation, std::span<const Use> reads,
                             std::span<const Use> writes) {
    const u32 first = count(out_.uses);
    for (const Use use : reads) out_.uses.push_back(use);
    for (const Use use : writes) out_.uses.push_back(use);
    StepRecord& step = out_.steps.back();
    ++step.calls.end;
    out_.calls.push_back({.kind = kind,
                          .step = count(out_.steps) - 1,
                          .device = step.device,
                          .operation = operation,
                          .reads = {first, first + count(reads)},
                          .writes = {first + count(reads), count(out_.uses)}});
    return out_.calls.back();
  }

  constexpr void device_call(CallKind kind, u32 operation, std::span<const u32> inputs,
                             std::span<const u32> outputs, u64 scratch_bytes,
                             MemoryPreference preference) {
    const SpaceId space = space_of(out_.steps.back().device);
    uses_.clear();
    for (const u32 id : inputs) uses_.push_back({id == none ? none : ensure_in(id, space), id});
    for (const u32 id : outputs)
      uses_.push_back({id == none ? none : table_.slot_to_write(id, space), id});
    const std::span<const Use> both = uses_;
    CallRecord& made = call(kind, operation, both.first(inputs.size()), both.last(outputs.size()));
    add_preference(preference);
    if (scratch_bytes == 0) return;
    made.scratch = table_.make(none, space);
    out_.slots[made.scratch].bytes = scratch_bytes;
    out_.slots[made.scratch].preference = preference | MemoryPreference{.alignment = 16};
  }

  /// For all that the last call touches.
  constexpr void add_preference(MemoryPreference preference) {
    for (u32 i = out_.calls.back().reads.begin; i < count(out_.uses); ++i) {
      if (out_.uses[i].slot == none) continue;
      SlotRecord& slot = out_.slots[out_.uses[i].slot];
      slot.preference = slot.preference | preference;
    }
  }

  const GraphData& data_;
  const CostTable& costs_;
  ScheduleData& out_;
  SlotTable table_;
  Vector<SpaceId> space_of_;  // For each device.
  Vector<Use> uses_;
  u32 graph_ = 0;
  double runs_ = 1;
  bool barrier_ = true;
};

}  // namespace stepgraph::detail
