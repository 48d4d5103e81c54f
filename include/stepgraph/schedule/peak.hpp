// What is alive in a memory space when the most is.
#pragma once

#include <span>

#include "stepgraph/core/compiler.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/schedule/arena_problem.hpp"

namespace stepgraph::detail {

struct Peak {
  u32 tick = 0;
  u64 bytes = 0;      // In the arena, with each buffer whole.
  Vector<u32> slots;  // Those, and what counts against the capacity outside the arena.

  constexpr Peak(const ScheduleSpans& schedule, SpaceId space) {
    Vector<u64> change(schedule.calls.size() + 1);  // Wraps around on purpose.
    for (const SlotRecord& slot : schedule.slots) {
      if (!is_packed(slot, space)) continue;
      change[slot.life.begin] += slot.bytes;
      change[slot.life.end] -= slot.bytes;
    }
    u64 live = 0;
    for (u32 each = 0; each < count(schedule.calls); ++each) {
      live += change[each];
      if (live <= bytes) continue;
      bytes = live;
      tick = each;
    }
    for (u32 index = 0; index < count(schedule.slots); ++index) {
      const SlotRecord& slot = schedule.slots[index];
      if ((slot.space == space && is_reserved(slot)) ||
          (is_packed(slot, space) && slot.life.begin <= tick && tick < slot.life.end)) {
        slots.push_back(index);
      }
    }
  }

  /// Removes the slot with the most bytes, and returns it. There is one.
  constexpr u32 take_largest(const ScheduleSpans& schedule) {
    u32* largest = slots.data();
    for (u32& slot : slots) {
      if (schedule.slots[slot].bytes > schedule.slots[*largest].bytes) largest = &slot;
    }
    const u32 taken = *largest;
    *largest = slots.back();
    slots.pop_back();
    return taken;
  }
};

/// A sentence on the first operand that no one of several banks can hold, if there is one.
constexpr Text over_every_bank(const GraphData& data, const ScheduleSpans& schedule, SpaceId id) {
  const Range banks = schedule.spaces[id.value()].banks;
  if (banks.size() < 2) return {};
  u64 largest = 0;
  for (u32 bank = banks.begin; bank < banks.end; ++bank)
    largest = (std::max)(largest, schedule.banks[bank].capacity);
  for (const SlotRecord& slot : schedule.slots) {
    if (!is_packed(slot, id) || slot.operand == none || slot.bytes <= largest) continue;
    return concat("No bank holds the ", slot.bytes, " bytes of ",
                  data.describe_operand(slot.operand), ": the largest has ", largest, ". ");
  }
  return {};
}

/// For a space that does not fit, and would with a capacity of `needed`.
STEPGRAPH_COLD constexpr Error over_capacity(const GraphData& data, const CostTable& costs,
                                             const ScheduleSpans& schedule, SpaceId id,
                                             u64 needed) {
  const SpaceRecord& space = schedule.spaces[id.value()];
  // Here and below, GCC 12 could not evaluate a conditional expression of texts.
  Text where;
  if (id != host_space) where = concat(" on ", costs.device(space.device).name);
  Peak peak(schedule, id);
  for (const u32 index : peak.slots) {
    const u32 operand = schedule.slots[index].operand;
    if (operand == none || data.operands[operand].type.max_bytes()) continue;
    return Error(ErrorCode::limit_exceeded, data.describe_operand(operand), " is ",
                 data.operands[operand].type, ", with no bound, so it may not fit the ",
                 space.capacity, " bytes", where);
  }
  Text text = concat("the arena", where, " needs ", needed, " bytes");
  if (needed / 2 >= add(space.bytes, space.reserved))
    text.append(" for the inputs that a stream has in flight");
  text.append(concat(", over the limit of ", space.capacity, ". "));
  text.append(over_every_bank(data, schedule, id));
  text.append("At the peak, ");
  if (!schedule.calls.empty())
    text.append(concat("in step ", schedule.calls[peak.tick].step, ", "));
  text.append(concat(add(peak.bytes, space.reserved), " bytes are alive:"));
  for (u32 listed = 0; listed < 12 && !peak.slots.empty(); ++listed) {
    const SlotRecord& slot = schedule.slots[peak.take_largest(schedule)];
    Text name("scratch");
    if (slot.operand != none) name = data.describe_operand(slot.operand);
    text.append(concat("\n  ", name, ": ", slot.bytes, " bytes"));
  }
  if (!peak.slots.empty()) text.append(concat("\n  and ", peak.slots.size(), " smaller ones"));
  return Error(ErrorCode::limit_exceeded, text);
}

}  // namespace stepgraph::detail
