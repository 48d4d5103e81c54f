// A packing under construction, and what follows from the choices made so far.
//
// Each item has a floor, which its offset cannot be below. The one kind of choice is to place an
// item on its floor, beneath all of its unplaced neighbours, whose floors rise to its top. A dead
// end is a set of floors under which the capacity cannot be met. Tracing those floors back finds
// the latest choice that matters, and the neighbours that it mattered to. One of these must lie
// beneath the item instead, so the item is blocked until one of them is placed.
//
// An item that may overlap its input raises that one's floor by its lead only. Of any two
// neighbours one still lies beneath the other, and no item beneath itself, since overlaps form no
// cycle.
//
// A pinned item starts with its pin as its floor, and any rise of that floor is a dead end.
//
// Every step is a deduction about all packings, so a dead end that no choice matters to is a proof.
#pragma once

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/pack/budget.hpp"
#include "stepgraph/solve/pack/timeline.hpp"
#include "stepgraph/solve/pack/unplaced.hpp"

namespace stepgraph::detail::packing {

class PartialPacking {
 public:
  struct Slot {
    u64 floor = 0;
    u64 blamed = 0;    ///< How much of the floor the dead end being traced depends on.
    u64 visit = 0;     ///< The last walk over the blocks that reached it.
    u32 block = none;  ///< What keeps it from being placed.
  };

  constexpr PartialPacking(const Timeline& line, Unplaced& unplaced, Budget& budget)
      : line_(line),
        unplaced_(unplaced),
        budget_(budget),
        overlaps_(!line.shares.empty()),
        slots_(line.items.size()),
        witnesses_(line.sections()) {
    for (u32 s = 0; s < witnesses_.size(); ++s) {
      witnesses_[s] = line.has_gaps ? unplaced.at(s)[0] : line.starts[s];
    }
    for (u32 i = 0; i < slots_.size(); ++i) {
      const u32 pin = line.items[i].pin;
      if (pin != none) {
        slots_[i].floor = line.pins[pin];
      } else if (!line.banks.empty()) {
        slots_[i].floor = line.next_offset(i, 0);
      }
    }
  }

  constexpr const Slot& slot(u32 item) const { return slots_[item]; }
  /// Where the last dead end was, or `none` if it was in no one section.
  constexpr u32 overfull() const { return overfull_; }

  /// An unblocked item that `item` waits for, directly or not. Call it after `propagate()`
  /// succeeds.
  constexpr u32 unblocked_beneath(u32 item) {
    lowest_support(item);
    return item;
  }

  /// Takes every choice back. The capacity is at least the timeline's bound, and below 2^63.
  constexpr void restart(u64 capacity) {
    while (!trail_.empty()) undo(trail_.take_back());
    capacity_ = capacity;
    too_high_ = none;
    unchecked_ = {.first = 0, .end = line_.sections()};
  }

  /// The item is neither placed nor blocked.
  constexpr void place(u32 index) {
    record(Change::place, index, 0);
    unplaced_.set_placed(index, true);
    const u64 floor = slots_[index].floor;
    const u64 top = floor + line_.items[index].size;
    const u32 input = overlaps_ ? line_.details[index].input : none;
    for (const u32 other : unplaced_.around(index)) {
      Slot& slot = slots_[other];
      const u64 height = other == input ? floor + line_.details[index].lead : top;
      if (slot.floor < height) raise(Change::cover, other, height);
      if (slot.block != none && waits_for(blocks_[slot.block], index)) {
        record(Change::unblock, other, slot.block);
        slot.block = none;
      }
    }
  }

  /// Rules out that `upper` lies beneath its neighbour `lower`. Both are unplaced.
  constexpr void stack(u32 lower, u32 upper) {
    supports_.clear();
    supports_.push_back({.item = lower});
    block(upper);
  }

  /// Draws the consequences of the last step. False at a dead end, which `backjump()` then leaves.
  constexpr bool propagate() {
    overfull_ = none;
    lift_blocked();
    if (too_high_ == none) return check_sections();
    const Item& item = line_.items[too_high_];
    blame(too_high_, (item.pin != none ? line_.pins[item.pin] : capacity_ - item.top(0)) + 1);
    too_high_ = none;
    return false;
  }

  /// Takes back choices up to the latest that caused the dead end, and rules that one out. False if
  /// none did, which proves that the capacity cannot be met.
  constexpr bool backjump() {
    supports_.clear();
    while (!trail_.empty()) {
      const Entry entry = trail_.take_back();
      undo(entry);
      if (entry.change == Change::place && !supports_.empty()) {
        for (const Fact& support : supports_) {
          blame_beneath(entry.item, support.floor, line_.distance(entry.item, support.item));
        }
        block(entry.item);
        return true;
      }
      Slot& slot = slots_[entry.item];
      if (entry.change != Change::cover && entry.change != Change::lift) continue;
      if (slot.blamed <= entry.old) continue;
      const u64 cause = least_cause(entry.item, slot.blamed);
      slot.blamed = 0;
      if (entry.change == Change::lift) {
        blame_supports(entry.item, cause);
      } else {
        supports_.push_back({.floor = cause, .item = entry.item});
      }
    }
    return false;
  }

  /// The entries that it holds to take choices back, which the search limits.
  constexpr u64 footprint() const { return u64{trail_.size()} + facts_.size(); }

 private:
  enum class Change : u8 { place, cover, lift, block, unblock };

  struct Entry {
    u64 old = 0;
    u32 item = 0;
    Change change = Change::place;
  };

  struct Fact {
    u64 floor = 0;
    u32 item = 0;
  };

  /// Given the floors `facts_[first, supports)`, one of the items `facts_[supports, end)` lies
  /// beneath `item`.
  struct Block {
    u32 item = 0;
    u32 first = 0;
    u32 supports = 0;
    u32 end = 0;
  };

  /// How far above this support's floor any blocked item that lies above it starts, at least.
  constexpr u64 clearance(u32 item) const {
    const u32 input = overlaps_ ? line_.details[item].input : none;
    return input != none && slots_[input].block != none ? line_.details[item].lead
                                                        : line_.items[item].size;
  }
  constexpr u64 top(u32 item) const { return slots_[item].floor + clearance(item); }

  /// The least value that alignment and the ends of banks round up to `floor` or beyond.
  constexpr u64 least_cause(u32 item, u64 floor) const {
    if (line_.banks.empty()) return floor - ((floor - 1) % line_.items[item].alignment);
    u64 high = floor;
    for (u64 low = 0; low < high;) {
      const u64 middle = low + ((high - low) / 2);
      if (line_.next_offset(item, middle) < floor) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    budget_.spend(100);
    return high;
  }

  constexpr void record(Change change, u32 item, u64 old) {
    trail_.push_back({.old = old, .item = item, .change = change});
    budget_.spend(3);
  }

  constexpr void raise(Change change, u32 index, u64 floor) {
    const Item& item = line_.items[index];
    record(change, index, slots_[index].floor);
    slots_[index].floor = line_.next_offset(index, floor);
    unchecked_.add(item.first, item.end);
    if (item.pin != none || item.top(slots_[index].floor) > capacity_) too_high_ = index;
  }

  constexpr void undo(const Entry& entry) {
    Slot& slot = slots_[entry.item];
    if (entry.change == Change::place) {
      unplaced_.set_placed(entry.item, false);
    } else if (entry.change == Change::block) {
      slot.block = none;
      facts_.truncate(blocks_.take_back().first);
    } else if (entry.change == Change::unblock) {
      slot.block = static_cast<u32>(entry.old);
    } else {
      slot.floor = entry.old;
    }
  }

  constexpr bool waits_for(const Block& block, u32 item) const {
    for (u32 k = block.supports; k < block.end; ++k) {
      if (facts_[k].item == item) return true;
    }
    return false;
  }

  /// Blocks the item on `supports_`, because of the floors now blamed.
  constexpr void block(u32 item) {
    const u32 first = count(facts_);
    for (const u32 other : blamed_) {
      u64& blamed = slots_[other].blamed;
      if (blamed != 0) facts_.push_back({.floor = blamed, .item = other});
      blamed = 0;
    }
    budget_.spend(blamed_.size());
    blamed_.clear();
    const u32 supports = count(facts_);
    for (const Fact& support : supports_) facts_.push_back(support);
    slots_[item].block = count(blocks_);
    blocks_.push_back({.item = item, .first = first, .supports = supports, .end = count(facts_)});
    record(Change::block, item, 0);
  }

  /// The dead end depends on the item's floor being at least `floor`.
  constexpr void blame(u32 item, u64 floor) {
    u64& blamed = slots_[item].blamed;
    if (floor <= blamed) return;
    if (blamed == 0) blamed_.push_back(item);
    blamed = floor;
  }

  constexpr void blame_beneath(u32 item, u64 height, u64 distance) {
    if (height > distance) blame(item, height - distance);
  }

  constexpr void begin_walk(u32 item) {
    slots_[item].visit = ++walks_;
    frontier_.clear();
  }

  /// Adds the supports of a blocked item to the frontier, unless this walk has seen them.
  constexpr void walk_from(u32 item) {
    const Block& block = blocks_[slots_[item].block];
    for (u32 k = block.supports; k < block.end; ++k) {
      Slot& slot = slots_[facts_[k].item];
      if (slot.visit != walks_) frontier_.push_back(facts_[k].item);
      slot.visit = walks_;
    }
    budget_.spend(block.end - block.supports + frontier_.size());
  }

  /// A floor for a blocked item. The lowest of a group of blocked items has a support outside the
  /// group, so the walk goes on through blocked supports, and a cycle costs no more than a chain.
  /// It leaves `item` at the unblocked one that ended the walk.
  constexpr u64 lowest_support(u32& item) {
    begin_walk(item);
    u64 floor = 0;
    while (slots_[item].block != none) {
      walk_from(item);
      if (frontier_.empty()) return capacity_;
      u32* lowest = frontier_.begin();
      for (u32& other : frontier_) {
        if (top(other) < top(*lowest)) lowest = &other;
      }
      item = *lowest;
      *lowest = frontier_.back();
      frontier_.pop_back();
      if (top(item) > floor) floor = top(item);
    }
    return floor;
  }

  /// Blames whatever made `lowest_support(item)` at least `floor`.
  constexpr void blame_supports(u32 item, u64 floor) {
    begin_walk(item);
    for (bool more = true; more;) {
      const Block& block = blocks_[slots_[item].block];
      for (u32 k = block.first; k < block.supports; ++k) blame(facts_[k].item, facts_[k].floor);
      budget_.spend(block.supports - block.first);
      walk_from(item);
      for (more = false; !more && !frontier_.empty();) {
        item = frontier_.take_back();
        more = top(item) < floor;
        if (!more) blame_beneath(item, floor, clearance(item));
      }
    }
  }

  constexpr void lift_blocked() {
    for (bool lifted = true; lifted;) {
      lifted = false;
      budget_.spend(blocks_.size());
      for (u32 k = 0; k < blocks_.size() && too_high_ == none; ++k) {
        const u32 item = blocks_[k].item;
        if (slots_[item].block != k) continue;
        u32 beneath = item;
        const u64 floor = lowest_support(beneath);
        if (floor <= slots_[item].floor) continue;
        raise(Change::lift, item, floor);
        lifted = true;
      }
    }
  }

  /// In each section, the unplaced items must fit above the lowest of their floors.
  constexpr bool check_sections() {
    const SectionRange range = unchecked_;
    unchecked_ = {};
    for (u32 s = range.first; s < range.end; ++s) {
      const Unplaced::Section& section = unplaced_.section(s);
      budget_.spend(1);
      if (section.bytes == 0) continue;
      const u64 limit = capacity_ + section.padding;
      u32& witness = witnesses_[s];
      if (unplaced_.contains(witness) && slots_[witness].floor + section.bytes <= limit) continue;
      u64 lowest = unlimited;
      const Vector<u32>& items = unplaced_.at(s);
      for (const u32 item : items) {
        if (slots_[item].floor >= lowest) continue;
        lowest = slots_[item].floor;
        witness = item;
      }
      if (lowest + section.bytes <= limit) continue;
      if (section.bytes <= limit) {
        for (const u32 item : items) blame(item, limit - section.bytes + 1);
      }
      overfull_ = s;
      return false;
    }
    return true;
  }

  const Timeline& line_;
  Unplaced& unplaced_;
  Budget& budget_;
  bool overlaps_;
  Vector<Slot> slots_;
  /// For each section, an item that was last seen low enough for the rest to fit above it.
  Vector<u32> witnesses_;
  u64 capacity_ = 0;
  SectionRange unchecked_;
  u32 overfull_ = none;
  u32 too_high_ = none;  ///< An item whose floor leaves it no room, or is above its pin.

  Vector<Entry> trail_;
  Vector<Block> blocks_;
  Vector<Fact> facts_;

  u64 walks_ = 0;
  Vector<u32> blamed_;
  Vector<Fact> supports_;  ///< Each with the floor that it was blamed for.
  Vector<u32> frontier_;
};

}  // namespace stepgraph::detail::packing
