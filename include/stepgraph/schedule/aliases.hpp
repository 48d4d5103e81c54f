// Lets views, and operations that run in place, share their source's bytes.
#pragma once

#include <vector>

#include "stepgraph/schedule/cost_table.hpp"
#include "stepgraph/schedule/lifetimes.hpp"
#include "stepgraph/schedule/needs.hpp"

namespace stepgraph::detail {

/// Only fixed-size temporaries on the host take part: a device's own bytes are opaque, and the
/// caller's inputs are never written. The slot at the root of an alias lives as long as any of
/// them.
class Aliaser {
 public:
  constexpr Aliaser(const GraphData& data, ScheduleData& schedule)
      : data_(data), schedule_(schedule) {}

  constexpr void share_views() {
    for (CallRecord& call : schedule_.calls) {
      const OperationTraits* traits = lone_operation(call);
      if (traits == nullptr || traits->view_of >= data_.reads[call.operation].size()) continue;
      const u32 source = data_.reads[call.operation][traits->view_of];
      for (u32 i = call.reads.begin; i < call.reads.end; ++i) {
        if (schedule_.uses[i].operand != source || !can_share(call, schedule_.uses[i])) continue;
        share(call, schedule_.uses[i]);
        call.kind = CallKind::view;
        if (call.scratch != none) schedule_.slots[call.scratch].bytes = 0;
        break;
      }
    }
  }

  constexpr void run_in_place(const CostTable& costs, const Needs& needs) {
    for (u32 tick = 0; tick < count(schedule_.calls); ++tick) {
      const CallRecord& call = schedule_.calls[tick];
      const OperationTraits* traits = lone_operation(call);
      if (traits == nullptr || !traits->in_place || call.kind != CallKind::operation) continue;
      if (!costs.in_place(call.operation, call.device).is_allowed()) continue;
      if (!needs.steps.empty() && needs.steps[schedule_.steps[call.step].part].may_be_redone) {
        continue;
      }
      for (u32 i = call.reads.begin; i < call.reads.end; ++i) {
        const Use input = schedule_.uses[i];
        if (!can_share(call, input) || !is_last_user(tick, root_of(input.slot)) ||
            type_of(input).element_type() != type_of(result_of(call)).element_type()) {
          continue;
        }
        share(call, input);
        break;
      }
    }
  }

  /// Afterwards, every alias names its root.
  constexpr void finish() {
    for (SlotRecord& slot : schedule_.slots) {
      if (slot.alias != none) slot.alias = root_of(slot.alias);
    }
  }

 private:
  /// The traits of the call's operation, if it has just one, with one output and no side effect.
  constexpr const OperationTraits* lone_operation(const CallRecord& call) const {
    const bool lone =
        call.kind == CallKind::operation ||
        (call.kind == CallKind::step && schedule_.steps[call.step].operations.size() == 1);
    if (!lone || call.writes.size() != 1 || data_.writes[call.operation].size() != 1)
      return nullptr;
    const OperationTraits& traits = data_.operations[call.operation].traits;
    return traits.side_effects ? nullptr : &traits;
  }

  /// Under overlap, an earlier step that reads the slot may still be running.
  constexpr bool is_last_user(u32 tick, u32 root) const {
    const Range life = schedule_.slots[root].life;
    const Range step = schedule_.steps[schedule_.calls[tick].step].calls;
    return life.end == tick + 1 && (!schedule_.overlap || life.begin >= step.begin);
  }

  constexpr Use result_of(const CallRecord& call) const {
    return schedule_.uses[call.writes.begin];
  }
  constexpr const TensorType& type_of(Use use) const {
    return data_.operands[schedule_.slots[use.slot].operand].type;
  }

  constexpr bool is_plain(Use use) const {
    if (use.slot == none) return false;
    const SlotRecord& slot = schedule_.slots[use.slot];
    return slot.kind == LocationKind::static_temporary && slot.device == none && !slot.swapped &&
           type_of(use).is_fixed();
  }

  constexpr bool can_share(const CallRecord& call, Use input) const {
    const Use result = result_of(call);
    return is_plain(input) && is_plain(result) && !schedule_.slots[result.slot].shared &&
           type_of(input).max_bytes() == type_of(result).max_bytes();
  }

  constexpr u32 root_of(u32 slot) const {
    while (schedule_.slots[slot].alias != none) slot = schedule_.slots[slot].alias;
    return slot;
  }

  constexpr void share(const CallRecord& call, Use input) {
    SlotRecord& result = schedule_.slots[result_of(call).slot];
    result.alias = root_of(input.slot);
    SlotRecord& root = schedule_.slots[result.alias];
    extend(root.life, result.life);
    root.preference = root.preference | result.preference;
    if (result.bytes > root.bytes) root.bytes = result.bytes;
  }

  const GraphData& data_;
  ScheduleData& schedule_;
};

}  // namespace stepgraph::detail
