// Sizes the slots, and packs the static temporaries of each memory space into its arena.
#pragma once

#include <cstddef>
#include <span>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/model/graph_data.hpp"
#include "stepgraph/schedule/needs.hpp"
#include "stepgraph/schedule/options.hpp"
#include "stepgraph/schedule/records.hpp"
#include "stepgraph/solve/pack.hpp"
#include "stepgraph/solve/validate_packing.hpp"

namespace stepgraph::detail {

constexpr void size_slots(const GraphData& data, const Needs& needs, ScheduleData& schedule) {
  for (SlotRecord& slot : schedule.slots) {
    if (slot.operand != none) {
      const TensorType& type = data.operands[slot.operand].type;
      slot.preference =
          slot.preference | MemoryPreference{.alignment = natural_alignment(type.element_type())};
      const std::optional<u64> most = type.max_bytes();
      const bool own_layout = most && slot.device != none && needs.stored_size != nullptr;
      slot.bytes = own_layout ? needs.stored_size(needs.context, slot.device, type.element_type(),
                                                  type.maxima())
                              : most.value_or(0);
    }
    slot.bytes = round_up(slot.bytes, slot.preference.padding);
  }
}

struct ArenaProblem {
  Vector<u32> slots;
  Vector<Buffer> buffers;
};

constexpr u32 peak_of(std::span<const Buffer> buffers, std::size_t ticks, u64& peak) {
  Vector<u64> change(ticks + 1);  // Wraps around on purpose.
  for (const Buffer& buffer : buffers) {
    change[static_cast<std::size_t>(buffer.lower)] += buffer.size;
    change[static_cast<std::size_t>(buffer.upper)] -= buffer.size;
  }
  u32 when = 0;
  u64 live = 0;
  peak = 0;
  for (u32 tick = 0; tick < ticks; ++tick) {
    live += change[tick];
    if (live <= peak) continue;
    peak = live;
    when = tick;
  }
  return when;
}

constexpr Error over_limit(const GraphData& data, const ScheduleData& schedule,
                           const ArenaProblem& problem, u64 needed, u64 limit) {
  u64 peak = 0;
  const u32 when = peak_of(problem.buffers, schedule.calls.size(), peak);
  Vector<u32> alive;
  for (const u32 slot : problem.slots) {
    const Range life = schedule.slots[slot].life;
    if (life.begin <= when && when < life.end) alive.push_back(slot);
  }
  Text text;
  for (u32 listed = 0; listed < 12 && !alive.empty(); ++listed) {
    u32* largest = alive.data();
    for (u32& slot : alive) {
      if (schedule.slots[slot].bytes > schedule.slots[*largest].bytes) largest = &slot;
    }
    const SlotRecord& slot = schedule.slots[*largest];
    const Text name = slot.operand == none ? Text("scratch") : data.describe_operand(slot.operand);
    text.append(concat("\n  ", name, ": ", slot.bytes, " bytes"));
    *largest = alive.back();
    alive.pop_back();
  }
  if (!alive.empty()) text.append(concat("\n  and ", alive.size(), " smaller ones"));
  return Error(ErrorCode::limit_exceeded, "the arena needs ", needed, " bytes, over the limit of ",
               limit, ". At the peak, in step ", schedule.calls[when].step, ", ", peak,
               " bytes are alive:", text);
}

/// Empty unless the known offsets are a valid packing within the limit.
constexpr Vector<u64> known_packing(const ArenaProblem& problem, std::span<const u64> known,
                                    u64 limit) {
  Vector<u64> offsets;
  u64 stacked = 0;
  for (const Buffer& buffer : problem.buffers) {
    stacked = add(stacked, add(buffer.size, buffer.alignment));
  }
  for (u32 i = 0; i < count(problem.slots); ++i) {
    offsets.push_back(known[problem.slots[i]]);
    const u64 end = add(offsets[i], problem.buffers[i].size);
    if (end > limit || end > stacked) return {};
  }
  if (!validate_packing(problem.buffers, offsets)) offsets.clear();
  return offsets;
}

[[gnu::cold]] constexpr Status pack_arena(const GraphData& data, const Needs& needs,
                                          const ScheduleOptions& options, ScheduleData& schedule,
                                          ArenaRecord& arena) {
  ArenaProblem problem;
  for (u32 index = 0; index < count(schedule.slots); ++index) {
    const SlotRecord& slot = schedule.slots[index];
    if (slot.kind != LocationKind::static_temporary || slot.device != arena.device) continue;
    if (slot.alias != none || slot.bytes == 0) continue;
    problem.slots.push_back(index);
    problem.buffers.push_back(
        {slot.life.begin, slot.life.end, slot.bytes, slot.preference.alignment});
    arena.preference = arena.preference | slot.preference;
  }
  const u64 limit = arena.device == none ? options.arena_limit : unlimited;
  Vector<u64> offsets;
  if (needs.known_offsets.size() == schedule.slots.size()) {
    offsets = known_packing(problem, needs.known_offsets, limit);
  }
  if (offsets.size() != problem.slots.size()) {
    const Result<Packing> packed =
        pack(problem.buffers, {.capacity = limit, .effort = options.packing_effort});
    if (!packed) return packed.error();
    if (packed->size() > limit) return over_limit(data, schedule, problem, packed->size(), limit);
    for (const u64 offset : packed->offsets()) offsets.push_back(offset);
  }
  for (u32 i = 0; i < count(offsets); ++i) {
    schedule.slots[problem.slots[i]].offset = offsets[i];
    const u64 end = add(offsets[i], problem.buffers[i].size);
    if (end > arena.bytes) arena.bytes = end;
  }
  peak_of(problem.buffers, schedule.calls.size(), arena.lower_bound);
  return {};
}

}  // namespace stepgraph::detail
