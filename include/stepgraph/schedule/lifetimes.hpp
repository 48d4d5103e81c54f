// When each slot is alive, and which steps wait for which.
#pragma once

#include <cstddef>
#include <span>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/model/graph_data.hpp"
#include "stepgraph/schedule/queues.hpp"
#include "stepgraph/schedule/records.hpp"

namespace stepgraph::detail {

constexpr void extend(Range& life, Range over) {
  if (over.begin < life.begin) life.begin = over.begin;
  if (over.end > life.end) life.end = over.end;
}

template <class Visit>
constexpr void for_each_slot(const ScheduleData& schedule, const CallRecord& call,
                             const Visit& visit) {
  for (u32 i = call.reads.begin; i < call.writes.end; ++i) {
    if (schedule.uses[i].slot != none) visit(schedule.uses[i].slot);
  }
  if (call.scratch != none) visit(call.scratch);
}

/// Branches lie one after the other, so they share bytes as any two stretches of time do.
constexpr void find_lifetimes(ScheduleData& schedule) {
  Vector<SlotRecord>& slots = schedule.slots;
  for (u32 tick = 0; tick < count(schedule.calls); ++tick) {
    const CallRecord& call = schedule.calls[tick];
    for_each_slot(schedule, call, [&](u32 slot) { extend(slots[slot].life, {tick, tick + 1}); });
    if (call.kind != CallKind::jump || call.target > tick) continue;
    // What a loop gets from outside, and what it stacks, lasts through every trip.
    const Range loop{call.target, tick + 1};
    for (u32 inside = loop.begin; inside < loop.end; ++inside) {
      const CallRecord& user = schedule.calls[inside];
      for_each_slot(schedule, user, [&](u32 slot) {
        const bool is_argument =
            slots[slot].position != none && slots[slot].kind == LocationKind::static_temporary;
        if (is_argument || slots[slot].life.begin < loop.begin) extend(slots[slot].life, loop);
      });
      if (user.kind != CallKind::loop || user.target != loop.end) continue;
      for (u32 i = user.writes.begin; i < user.writes.end; ++i) {
        extend(slots[schedule.uses[i].slot].life, loop);
      }
    }
  }
  for (SlotRecord& slot : slots) {
    if (slot.life.begin == none) slot.life = {};
    if (slot.kept) slot.life.end = count(schedule.calls);
  }
}

constexpr bool has_side_effects(const GraphData& data, std::span<const u32> operations) {
  for (const u32 id : operations) {
    if (data.operations[id].traits.side_effects) return true;
  }
  return false;
}

/// No side effect can have begun when a call before this one fails.
constexpr u32 first_side_effect(const GraphData& data, const ScheduleData& schedule) {
  u32 first = none;
  for (u32 tick = 0; tick < count(schedule.calls); ++tick) {
    const CallRecord& call = schedule.calls[tick];
    if (first != none && call.kind == CallKind::jump && call.target < first) first = call.target;
    if (first != none || (call.kind != CallKind::operation && call.kind != CallKind::step))
      continue;
    const std::span<const u32> operations =
        call.kind == CallKind::step ? schedule.steps[call.step].operations.of<u32>(schedule.ids)
                                    : std::span<const u32>(&call.operation, 1);
    if (has_side_effects(data, operations)) first = schedule.overlap ? 0 : tick;
  }
  return first;
}

constexpr void find_dependencies(const GraphData& data, ScheduleData& schedule) {
  Vector<u32> writer(schedule.slots.size(), none);
  Vector<u32> listed_by(schedule.steps.size(), none);
  u32 last_effect = none;
  for (u32 index = 0; index < count(schedule.steps); ++index) {
    StepRecord& step = schedule.steps[index];
    const auto depend_on = [&](u32 other) {
      if (other == none || other == index || listed_by[other] == index) return;
      listed_by[other] = index;
      schedule.ids.push_back(other);
    };
    step.dependencies.begin = count(schedule.ids);
    if (has_side_effects(data, step.operations.of<u32>(schedule.ids))) {
      depend_on(last_effect);
      last_effect = index;
    }
    for (u32 tick = step.calls.begin; tick < step.calls.end; ++tick) {
      const CallRecord& call = schedule.calls[tick];
      for (u32 i = call.reads.begin; i < call.writes.end; ++i) {
        const u32 slot = schedule.uses[i].slot;
        if (slot != none && i < call.reads.end) depend_on(writer[slot]);
        if (slot != none && i >= call.reads.end) writer[slot] = index;
      }
    }
    step.dependencies.end = count(schedule.ids);
  }
}

/// For each step of a stretch between barriers, the last one that may run beside it, or itself.
constexpr void find_horizons(const ScheduleData& schedule, u32 devices, Range stretch,
                             Vector<u32>& horizon) {
  const std::size_t lanes = devices + 1;
  // For each step and lane: one more than the last step of that lane that it comes after, or is.
  Vector<u32> clocks(stretch.size() * lanes);
  Vector<u32> latest(lanes, none);
  const auto clock = [&](u32 step) { return clocks.data() + ((step - stretch.begin) * lanes); };
  // For each lane: the last step that had seen it only up to here.
  Vector<u32> last_behind((stretch.size() + 1) * lanes);
  for (u32 index = stretch.begin; index < stretch.end; ++index) {
    const StepRecord& step = schedule.steps[index];
    const u32 own = lane_of(step, devices);
    const auto follow = [&](u32 other) {
      if (other == none || other < stretch.begin) return;
      for (u32 lane = 0; lane < lanes; ++lane) {
        if (clock(other)[lane] > clock(index)[lane]) clock(index)[lane] = clock(other)[lane];
      }
    };
    follow(latest[own]);
    for (const u32 other : step.dependencies.of<u32>(schedule.ids)) follow(other);
    clock(index)[own] = index - stretch.begin + 1;
    latest[own] = index;
    for (u32 lane = 0; lane < lanes; ++lane)
      last_behind[(clock(index)[lane] * lanes) + lane] = index;
  }
  Vector<u32> furthest(lanes);
  for (u32 index = stretch.begin; index < stretch.end; ++index) {
    for (u32 lane = 0; lane < lanes; ++lane) {
      const u32 behind = last_behind[((index - stretch.begin) * lanes) + lane];
      if (behind > furthest[lane]) furthest[lane] = behind;
    }
    const u32 beside = furthest[lane_of(schedule.steps[index], devices)];
    horizon[index] = beside > index ? beside : index;
  }
}

/// The steps that use such a space run in order, even under overlap.
constexpr bool is_used_by_one_queue(const ScheduleData& schedule, SpaceId space) {
  if (space == host_space) return false;
  u64 queues = 0;
  for (const StepRecord& step : schedule.steps) {
    if (step.device != none && (schedule.spaces[space.value()].members >> step.device & 1U) != 0)
      queues |= u64{1} << step.queue;
  }
  return bits_set(queues) <= 1;
}

/// Keeps each slot alive until every step that could run beside one of its users is over. Slots
/// that then share bytes are ordered by the steps' dependencies.
constexpr void extend_for_overlap(ScheduleData& schedule, u32 devices) {
  Vector<u32> horizon(schedule.steps.size());
  for (Range stretch; stretch.end < count(schedule.steps); stretch.begin = stretch.end) {
    ++stretch.end;
    while (stretch.end < count(schedule.steps) && !schedule.steps[stretch.end].barrier)
      ++stretch.end;
    find_horizons(schedule, devices, stretch, horizon);
  }
  Vector<u8> in_order;
  for (u32 space = 0; space < count(schedule.spaces); ++space)
    in_order.push_back(is_used_by_one_queue(schedule, SpaceId(space)) ? 1 : 0);
  for (const CallRecord& call : schedule.calls) {
    if (horizon[call.step] == call.step) continue;
    const u32 end = schedule.steps[horizon[call.step]].calls.end;
    for_each_slot(schedule, call, [&](u32 index) {
      SlotRecord& slot = schedule.slots[index];
      if (in_order[slot.space.value()] == 0) extend(slot.life, {none, end});
    });
  }
}

/// Either twin may be in either place, whenever one of them is alive.
constexpr void join_twins(ScheduleData& schedule) {
  for (SlotRecord& slot : schedule.slots) {
    if (slot.twin == none) continue;
    const SlotRecord& twin = schedule.slots[slot.twin];
    extend(slot.life, twin.life);
    slot.preference = slot.preference | twin.preference;
  }
}

}  // namespace stepgraph::detail
