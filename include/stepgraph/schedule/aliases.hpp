// Lets views, and operations that overwrite an input, share their source's bytes.
#pragma once

#include "stepgraph/schedule/lifetimes.hpp"
#include "stepgraph/schedule/sharing.hpp"

namespace stepgraph::detail {

/// Only static temporaries take part, so the caller's buffers are never written. The slot at the
/// root of an alias lives as long as any of them.
class Aliaser {
 public:
  constexpr Aliaser(const GraphData& data, const CostTable& costs, const ScheduleOptions& options,
                    ScheduleData& schedule)
      : costs_(costs),
        sharing_(data, costs, options),
        schedule_(schedule),
        is_argument_copy_(schedule.slots.size()),
        is_overwritten_(schedule.slots.size()),
        first_effect_(first_side_effect(data, schedule)) {
    for (const SlotRecord& each : schedule.slots) is_kept_.push_back(each.kept ? 1 : 0);
    for (const CallRecord& call : schedule.calls) {
      if (call.kind != CallKind::copy || call.device == none) continue;
      const u32 from = schedule.uses[call.reads.begin].slot;
      const u32 to = schedule.uses[call.writes.begin].slot;
      if (slot(from).kind == LocationKind::model_input) is_argument_copy_[to] = 1;
      if (slot(to).kind == LocationKind::model_output) is_argument_copy_[from] = 1;
    }
  }

  /// Two things are spared unless the space `is_short`, in a second call. An operation that may be
  /// redone keeps its input. The copy of a model's input or output takes part in no view, so that
  /// the caller's own memory in that space can stand for it. Returns whether it did anything.
  constexpr bool share(SpaceId space, bool is_short) {
    changed_ = false;
    const bool in_order = !schedule_.overlap || is_used_by_one_queue(schedule_, space);
    for (CallRecord& call : schedule_.calls) {
      if (may_share(call, space)) try_view(call, is_short);
    }
    for (u32 tick = 0; tick < count(schedule_.calls); ++tick) {
      const CallRecord& call = schedule_.calls[tick];
      if (call.kind != CallKind::operation || !may_share(call, space)) continue;
      // It is redone with the whole model, which must repeat no side effect.
      if (!costs_.device(call.device).may_be_redone || (is_short && tick < first_effect_))
        try_overwriting(tick, in_order);
    }
    for (SlotRecord& each : schedule_.slots) {
      if (each.alias != none) each.alias = root_of(each.alias);
      if (each.overlaps != none) each.overlaps = root_of(each.overlaps);
    }
    return changed_;
  }

 private:
  constexpr SlotRecord& slot(u32 index) { return schedule_.slots[index]; }
  constexpr u32 result_of(const CallRecord& call) const {
    return schedule_.uses[call.writes.begin].slot;
  }
  constexpr u32 root_of(u32 index) {
    while (slot(index).alias != none) index = slot(index).alias;
    return index;
  }
  constexpr bool is_plain(u32 index) {
    return index != none && slot(index).kind == LocationKind::static_temporary &&
           !slot(index).swapped;
  }

  /// Whether the call is of one operation, whose one output still has bytes of its own there.
  constexpr bool may_share(const CallRecord& call, SpaceId space) {
    const bool lone =
        call.kind == CallKind::operation ||
        (call.kind == CallKind::step && schedule_.steps[call.step].operations.size() == 1);
    if (!lone || call.overwrites || call.writes.size() != 1 || !is_plain(result_of(call)))
      return false;
    return slot(result_of(call)).space == space && !slot(result_of(call)).shared;
  }

  constexpr void try_view(CallRecord& call, bool is_short) {
    for (const Use input : call.reads.of<Use>(schedule_.uses)) {
      if (!is_plain(input.slot) || !sharing_.is_view(call.operation, call.device, input.operand))
        continue;
      if (!is_short && (is_argument_copy_[input.slot] | is_argument_copy_[result_of(call)]) != 0)
        return;
      // What overwrites either has counted on being the last to need its bytes.
      if ((is_overwritten_[root_of(input.slot)] | is_overwritten_[result_of(call)]) != 0) return;
      join(result_of(call), input.slot);
      call.kind = CallKind::view;
      call.target = input.slot;
      changed_ = true;
      if (call.scratch != none) slot(call.scratch).bytes = 0;
      return;
    }
  }

  constexpr void try_overwriting(u32 tick, bool in_order) {
    CallRecord& call = schedule_.calls[tick];
    for (const Use input : call.reads.of<Use>(schedule_.uses)) {
      if (!is_plain(input.slot) || !is_last_user(tick, root_of(input.slot), in_order)) continue;
      const u32 root = root_of(input.slot);
      if (sharing_.runs_in_place(call.operation, call.device, input.operand) &&
          !is_read_otherwise(call, input, true)) {
        join(result_of(call), input.slot);
      } else if (sharing_.may_overlap(call.operation, call.device, input.operand) &&
                 !is_read_otherwise(call, input, false)) {
        slot(result_of(call)).overlaps = root;
      } else {
        continue;
      }
      call.overwrites = changed_ = true;
      is_overwritten_[root] = 1;
      return;
    }
  }

  /// Whether another input has the same bytes, but not the same right to lose them.
  constexpr bool is_read_otherwise(const CallRecord& call, Use input, bool in_place) {
    for (const Use other : call.reads.of<Use>(schedule_.uses)) {
      if (other.slot == none || other == input || root_of(other.slot) != root_of(input.slot))
        continue;
      if (!in_place || !sharing_.runs_in_place(call.operation, call.device, other.operand))
        return true;
    }
    return false;
  }

  /// Unless the steps are in order, an earlier one that reads the slot may still be running.
  constexpr bool is_last_user(u32 tick, u32 root, bool in_order) {
    const Range life = slot(root).life;
    const Range step = schedule_.steps[schedule_.calls[tick].step].calls;
    return life.end == tick + 1 && is_kept_[root] == 0 && (in_order || life.begin >= step.begin);
  }

  constexpr void join(u32 output, u32 input) {
    SlotRecord& result = slot(output);
    result.alias = root_of(input);
    SlotRecord& root = slot(result.alias);
    extend(root.life, result.life);
    is_kept_[result.alias] |= is_kept_[output];
    root.preference = root.preference | result.preference;
    if (result.bytes > root.bytes) root.bytes = result.bytes;
    root.bytes = round_up(root.bytes, root.preference.padding);
  }

  const CostTable& costs_;
  Sharing sharing_;
  ScheduleData& schedule_;
  Vector<u8> is_argument_copy_;  // For each slot.
  Vector<u8> is_overwritten_;    // For each root.
  Vector<u8> is_kept_;           // Likewise: the caller reads its bytes after the run.
  u32 first_effect_;
  bool changed_ = false;
};

}  // namespace stepgraph::detail
