// That steps which may run at the same time do not race.
#pragma once

#include <algorithm>
#include <bit>
#include <vector>

#include "stepgraph/schedule/validate_form.hpp"

namespace stepgraph::detail::validation {

/// The order that dependencies, lanes and barriers put on the steps.
class StepOrder {
 public:
  constexpr explicit StepOrder(const Subject& subject)
      : steps_(subject.all.steps),
        lanes_(subject.costs.device_count() + 1),
        seen_(steps_.size() * lanes_) {
    std::vector<u32> previous(lanes_, none);
    u32 barrier = 0;
    for (u32 step = 0; step < count(steps_); ++step) {
      if (steps_[step].barrier) barrier = step;
      for (u32 lane = 0; lane < lanes_; ++lane) seen_[at(step, lane)] = barrier;
      if (previous[lane(step)] != none) learn(step, previous[lane(step)]);
      for (const u32 earlier : steps_[step].dependencies.of(subject.all.ids)) learn(step, earlier);
      previous[lane(step)] = step;
      seen_[at(step, lane(step))] = step + 1;
    }
    seen_onward_ = seen_;
    for (std::size_t i = seen_.size(); i-- > lanes_;) {
      seen_onward_[i - lanes_] = (std::min)(seen_onward_[i - lanes_], seen_onward_[i]);
    }
  }

  /// Whether `later` is `earlier`, or starts only once it is over.
  constexpr bool follows(u32 later, u32 earlier) const {
    return seen_[at(later, lane(earlier))] > earlier;
  }

  /// Whether that holds of every step from `first` on.
  constexpr bool all_follow(u32 first, u32 earlier) const {
    return seen_onward_[at(first, lane(earlier))] > earlier;
  }

 private:
  constexpr u32 lane(u32 step) const { return (std::min)(steps_[step].queue, lanes_ - 1); }
  constexpr std::size_t at(u32 step, u32 lane) const { return (std::size_t{step} * lanes_) + lane; }

  constexpr void learn(u32 step, u32 from) {
    for (u32 lane = 0; lane < lanes_; ++lane) {
      seen_[at(step, lane)] = (std::max)(seen_[at(step, lane)], seen_[at(from, lane)]);
    }
  }

  std::span<const StepRecord> steps_;
  u32 lanes_;
  std::vector<u32> seen_;  // For each step and lane: the steps below this one are over.
  std::vector<u32> seen_onward_;
};

class RaceFinder {
 public:
  constexpr explicit RaceFinder(const Subject& subject)
      : subject_(subject),
        order_(subject),
        histories_(subject.all.slots.size()),
        queues_(subject.all.spaces.size()) {
    for (const CallRecord& call : subject.all.calls) {
      const u64 queue = u64{1} << (std::min)(subject.all.steps[call.step].queue, 63U);
      for (u32 i = call.reads.begin; i <= call.writes.end && call.kind != CallKind::jump; ++i) {
        const u32 slot = i < call.writes.end ? subject.all.uses[i].slot : call.scratch;
        if (slot != none) queues_[subject.all.slots[slot].space.value()] |= queue;
      }
    }
  }

  constexpr Status run() {
    for (const CallRecord& call : subject_.all.calls) {
      for (const Use use : subject_.reads(call)) STEPGRAPH_TRY(touch(use.slot, call.step, false));
      for (const Use use : subject_.writes(call)) {
        STEPGRAPH_TRY(touch(use.slot, call.step, call.kind != CallKind::view));
        if (use.slot != none)
          STEPGRAPH_TRY(touch(subject_.all.slots[use.slot].overlaps, call.step, true));
      }
      STEPGRAPH_TRY(touch(call.scratch, call.step, true));
    }
    u32 last_effect = none;
    for (u32 step = 0; step < count(subject_.all.steps); ++step) {
      for (const u32 id : subject_.operations(subject_.all.steps[step])) {
        if (!subject_.data.operations[id].traits.side_effects) continue;
        if (last_effect != none && !order_.follows(step, last_effect)) {
          return fault("the side effects of steps ", last_effect, " and ", step, " race");
        }
        last_effect = step;
      }
    }
    return {};
  }

 private:
  struct History {
    u32 writer = none;
    std::vector<u32> readers{};  // Since then.
  };

  constexpr Status touch(u32 slot, u32 step, bool writes) {
    if (slot == none) return {};
    History& history = histories_[subject_.root(slot)];
    STEPGRAPH_TRY(check_after(history.writer, step, slot));
    if (writes) {
      for (const u32 reader : history.readers) STEPGRAPH_TRY(check_after(reader, step, slot));
      history = {.writer = step};
    } else {
      history.readers.push_back(step);
    }

    // Once its lifetime ends, any later step that works in its space may take the bytes.
    const SlotRecord& root = subject_.all.slots[subject_.root(slot)];
    const bool is_reused =
        root.kind == LocationKind::static_temporary || root.kind == LocationKind::dynamic_temporary;
    if (!is_reused || std::popcount(queues_[root.space.value()]) <= 1 ||
        root.life.end == subject_.all.calls.size() ||
        order_.all_follow(subject_.all.calls[root.life.end].step, step)) {
      return {};
    }
    return fault(subject_.name(slot), " may be reused while step ", step, " still has it");
  }

  constexpr Status check_after(u32 earlier, u32 step, u32 slot) const {
    if (earlier == none || order_.follows(step, earlier)) return {};
    return fault("steps ", earlier, " and ", step, " race for ", subject_.name(slot));
  }

  const Subject& subject_;
  StepOrder order_;
  std::vector<History> histories_;
  std::vector<u64> queues_;  // For each space: a bit for each queue that works in it.
};

}  // namespace stepgraph::detail::validation
