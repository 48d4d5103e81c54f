// What each slot holds while the validator runs a schedule on symbols, and how long it is needed.
#pragma once

#include <algorithm>
#include <vector>

#include "stepgraph/schedule/validate_form.hpp"

namespace stepgraph::detail::validation {

/// A value is a number, and `none` is garbage. Each call is visited once: what a branch or a body
/// writes is forgotten where it ends, and what a loop reads from outside is frozen until it ends.
class Contents {
 public:
  constexpr explicit Contents(const Subject& subject)
      : subject_(subject), cells_(subject.all.slots.size()), scopes_(1) {}

  /// For what is there before the run starts.
  constexpr void preset(u32 slot, u32 value) { cells_[slot].value = value; }

  constexpr u32 peek(u32 slot) const {
    const Cell& cell = cells_[slot];
    const bool intact = cell.edition == cells_[subject_.root(slot)].latest_edition;
    return intact && scopes_[cell.scope].open ? cell.value : none;
  }

  constexpr u32 read(u32 slot, u32 tick) {
    need(slot, {tick, tick + 1});
    const Cell& root = cells_[subject_.root(slot)];
    for (u32 depth = 0; depth < count(loops_); ++depth) {
      // Two loops may start at one call, so the time of the write does not tell alone.
      const bool from_outside = depth >= root.loop_depth || root.written < loops_[depth].begin;
      if (from_outside) freeze(slot, loops_[depth]);
    }
    return peek(slot);
  }

  /// Spoils every other slot that has the same bytes.
  constexpr Status write(u32 slot, u32 value, u32 tick) {
    const SlotRecord& record = subject_.all.slots[slot];
    const bool is_current_state = record.kind == LocationKind::state && slot < record.twin;
    if (record.kind == LocationKind::model_input || record.kind == LocationKind::constant ||
        is_current_state) {
      return fault(at(tick), " writes ", subject_.name(slot), ", which is read-only");
    }
    for (const u32 spoilt : {subject_.root(slot), record.overlaps}) {
      if (spoilt == none) continue;
      if (tick < cells_[spoilt].frozen_until)
        return fault(at(tick), " overwrites ", subject_.name(spoilt),
                     ", which the next trip reads");
      ++cells_[spoilt].latest_edition;
    }
    Cell& root = cells_[subject_.root(slot)];
    root.written = tick;
    root.loop_depth = count(loops_);
    need(slot, {tick, tick + 1});
    rename(slot, value);
    return {};
  }

  /// The bytes stay as they are, and `slot` stands for `value`.
  constexpr void rename(u32 slot, u32 value) {
    Cell& cell = cells_[slot];
    cell.value = value;
    cell.edition = cells_[subject_.root(slot)].latest_edition;
    cell.scope = scope_;
    scopes_[scope_].written.push_back(slot);
  }

  constexpr void need(u32 slot, Range over) {
    Range& life = cells_[subject_.root(slot)].life;
    life = {(std::min)(life.begin, over.begin), (std::max)(life.end, over.end)};
  }

  /// Nothing may write the slot until the loop ends.
  constexpr void freeze(u32 slot, Range loop) {
    need(slot, loop);
    u32& until = cells_[subject_.root(slot)].frozen_until;
    until = (std::max)(until, loop.end);
  }

  /// The calls over which a slot's own bytes are needed. It begins at `none` if there are none.
  constexpr Range needed(u32 slot) const { return cells_[slot].life; }

  constexpr void enter_loop(Range loop) { loops_.push_back(loop); }
  constexpr void leave_loop() { loops_.pop_back(); }

  /// Starts code that may not run.
  constexpr void open_scope() {
    scopes_.push_back({.outer = scope_});
    scope_ = count(scopes_) - 1;
  }

  struct Held {
    u32 slot;
    u32 value;

    constexpr bool operator<(const Held& other) const { return slot < other.slot; }
  };

  /// Returns what that code left in the slots that it wrote, by slot.
  constexpr std::vector<Held> close_scope() {
    std::vector<Held> left;
    for (const u32 slot : scopes_[scope_].written) left.push_back({slot, peek(slot)});
    std::sort(left.begin(), left.end());
    scopes_[scope_].open = false;
    scope_ = scopes_[scope_].outer;
    return left;
  }

  constexpr Text at(u32 tick) const {
    if (tick >= subject_.all.calls.size()) return Text("the end");
    return concat("step ", subject_.all.calls[tick].step);
  }

 private:
  struct Cell {
    u32 value = none;
    u32 edition = 0;
    u32 scope = 0;
    // Of the bytes, so only in a root:
    u32 latest_edition = 0;
    u32 written = 0;
    u32 loop_depth = 0;
    u32 frozen_until = 0;
    Range life{none, 0};
  };

  struct Scope {
    u32 outer = 0;
    bool open = true;
    std::vector<u32> written{};
  };

  const Subject& subject_;
  std::vector<Cell> cells_;
  std::vector<Scope> scopes_;
  std::vector<Range> loops_;
  u32 scope_ = 0;
};

}  // namespace stepgraph::detail::validation
