// The bytes that each slot takes, and one memory space's slots as a packing problem.
#pragma once

#include <optional>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/model/graph_data.hpp"
#include "stepgraph/schedule/lifetimes.hpp"
#include "stepgraph/schedule/needs.hpp"
#include "stepgraph/solve/pack/make_timeline.hpp"

namespace stepgraph::detail {

constexpr void size_slots(const GraphData& data, const Needs& needs, ScheduleData& schedule) {
  for (SlotRecord& slot : schedule.slots) {
    if (slot.operand != none) {
      const TensorType& type = data.operands[slot.operand].type;
      slot.preference =
          slot.preference | MemoryPreference{.alignment = natural_alignment(type.element_type())};
      const std::optional<u64> most = type.max_bytes();
      const bool own_layout = most && !slot.is_on_host() && needs.stored_size != nullptr;
      slot.bytes =
          own_layout ? needs.stored_size(needs.context, schedule.spaces[slot.space.value()].device,
                                         type.element_type(), type.maxima())
                     : most.value_or(0);
    }
    slot.bytes = round_up(slot.bytes, slot.preference.padding);
  }
}

/// Whether it is outside the arena, and yet counts against its space's capacity. On the host, the
/// capacity is the arena's alone.
constexpr bool is_reserved(const SlotRecord& slot) {
  return !slot.is_on_host() && slot.kind != LocationKind::static_temporary &&
         slot.kind != LocationKind::constant;
}

/// `unlimited` if one of them has no bound.
constexpr u64 reserved_bytes(const GraphData& data, const ScheduleData& schedule, SpaceId space) {
  u64 total = 0;
  for (const SlotRecord& slot : schedule.slots) {
    if (slot.space != space || !is_reserved(slot)) continue;
    total = add(total, data.operands[slot.operand].type.max_bytes() ? slot.bytes : unlimited);
  }
  return total;
}

/// Whether it has bytes of its own in that space's arena.
constexpr bool is_packed(const SlotRecord& slot, SpaceId space) {
  return slot.kind == LocationKind::static_temporary && slot.space == space && slot.alias == none &&
         slot.bytes != 0;
}

/// A buffer for each slot that is packed.
struct ArenaProblem {
  Vector<u32> slots;
  Vector<Buffer> buffers;
  u64 lower_bound = 0;

  /// Unless the space `has_faster_bank`, a buffer's uses are its life: filling equal banks well
  /// makes the fewest.
  constexpr ArenaProblem(const CostTable& costs, const ScheduleData& schedule, SpaceId space,
                         bool has_faster_bank) {
    Vector<u32> buffer_of(schedule.slots.size(), none);
    for (u32 index = 0; index < count(schedule.slots); ++index) {
      const SlotRecord& slot = schedule.slots[index];
      if (!is_packed(slot, space)) continue;
      buffer_of[index] = count(slots);
      slots.push_back(index);
      buffers.push_back({.lower = slot.life.begin,
                         .upper = slot.life.end,
                         .size = slot.bytes,
                         .alignment = slot.preference.alignment,
                         .uses = has_faster_bank ? 0 : slot.life.size()});
    }
    for (const CallRecord& call : schedule.calls) {
      if (has_faster_bank && call.kind != CallKind::view) add_uses(schedule, call, buffer_of);
      const u32 result = call.overwrites ? schedule.uses[call.writes.begin].slot : none;
      const u32 input = result == none ? none : schedule.slots[result].overlaps;
      if (input == none || buffer_of[input] == none || buffer_of[result] == none) continue;
      buffers[buffer_of[result]].overlap =
          Overlap{buffer_of[input], costs.in_place(call.operation, call.device).lead()};
    }
    lower_bound = packing::lower_bound_of(buffers);
  }

 private:
  constexpr void add_uses(const ScheduleData& schedule, const CallRecord& call,
                          const Vector<u32>& buffer_of) {
    // A branch counts by half, and the total stays far from overflow.
    const double runs = schedule.steps[call.step].runs;
    const u64 uses = saturate(runs < 1e4 ? 2 * runs : 2e4);
    for_each_slot(schedule, call, [&](u32 index) {
      const SlotRecord& slot = schedule.slots[index];
      const u32 buffer = buffer_of[slot.alias != none ? slot.alias : index];
      if (buffer == none) return;
      buffers[buffer].uses += uses;
      if (slot.twin != none) buffers[buffer_of[slot.twin]].uses += uses;
    });
  }
};

/// The answer to an `ArenaProblem`.
struct PackedArena {
  Vector<BankRecord> banks{};  // At least one for each stated bank, in their order.
  Vector<u32> bank_of{};       // For each buffer.
  Vector<u64> offsets{};       // Likewise.
  u64 overflow = 0;            // What does not fit is past the end of the last stated bank.
};

}  // namespace stepgraph::detail
