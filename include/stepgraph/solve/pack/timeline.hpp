// A packing problem with time cut into sections: the moments at which a largest set of buffers is
// alive together. Two buffers conflict exactly when both are alive in some section.
#pragma once

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/vector.hpp"

namespace stepgraph::detail::packing {

/// A buffer that takes memory, alive over the sections `[first, end)` but for its gaps.
struct Item {
  u32 first = 0;
  u32 end = 0;
  u64 size = 0;       ///< Rounded up to the timeline's grain, since no other item can start sooner.
  u64 padding = 0;    ///< What the rounding added. The arena need not hold it.
  u64 alignment = 1;  ///< 1 where the grain makes it hold anyway.
  u32 buffer = 0;
  u32 pin = none;  ///< Its index in the timeline's pins, if it has one.

  constexpr u64 aligned(u64 offset) const {
    return alignment == 1 ? offset : round_up(offset, alignment);
  }
  /// The bytes that the arena needs if the item is at `offset`.
  constexpr u64 top(u64 offset) const { return offset + size - padding; }
};

/// Over the sections `[first, end)`, an item holds its bytes `[from, to)`.
struct Run {
  u32 first = 0;
  u32 end = 0;
  u64 from = 0;
  u64 to = 0;
};

/// Sections in which an item and the input that it may overlap are both alive.
struct Share {
  u32 first = 0;
  u32 end = 0;
  u32 output_run = 0;
  u32 input_run = 0;
};

/// What an item has beyond one unbroken life.
struct Detail {
  u32 first_run = 0;
  u32 end_run = 0;
  u32 first_share = 0;
  u32 end_share = 0;
  u32 input = none;         ///< The item that it may overlap from below.
  u32 first_output = none;  ///< The head of the list of the items whose `input` it is.
  u32 next_output = none;
  u32 bank = none;  ///< The one of the timeline's banks that it must lie in.
  u64 lead = 0;     ///< Rounded up to the grain, and less than the item's size.
  u64 saving = 0;   ///< The most bytes that it can have in common with `input`.
};

/// The smallest range of sections that holds all those added.
struct SectionRange {
  u32 first = none;
  u32 end = 0;

  constexpr void add(u32 other_first, u32 other_end) {
    if (other_first < first) first = other_first;
    if (other_end > end) end = other_end;
  }
};

/// The addresses `[begin, end)`.
struct Extent {
  u64 begin = 0;
  u64 end = 0;
};

struct Timeline {
  Vector<Item> items;  ///< By first section.
  Vector<u32> starts;  ///< For each section and one past them, how many items start before it.
  Vector<u64> load;    ///< For each section, the sum of its items' sizes, less their savings.
  Vector<u64> pins;    ///< The offsets of the pinned items, which do not clash.
  u64 least = 0;       ///< The most live bytes without padding, or the top of the highest pin.
  u64 bound = 0;       ///< No packing is smaller. At least `least`.
  u64 step = 0;        ///< Divides the size of every packing that has no needless gap.
  u64 area = 0;        ///< The sum of the items' lengths in sections.
  u64 pairs = 0;       ///< How many pairs of items conflict, or would without their gaps.
  u64 grain = 0;       ///< Divides every offset.

  // All of these are empty unless there are gaps, overlaps or banks.
  Vector<Detail> details;  ///< For each item.
  Vector<Run> runs;        ///< Each item's, in order.
  Vector<Share> shares;
  Vector<Extent> banks;  ///< If several banks are packed at once, they lie end to end.
  bool has_gaps = false;
  bool has_windows = false;  ///< Whether a run holds only a part of its item.

  constexpr u32 sections() const { return count(load); }

  constexpr u32 run_count(u32 item) const {
    return details.empty() ? 1 : details[item].end_run - details[item].first_run;
  }
  constexpr Run run(u32 item, u32 k) const {
    if (!details.empty()) return runs[details[item].first_run + k];
    return {.first = items[item].first, .end = items[item].end, .to = items[item].size};
  }

  /// The first of the item's `runs` that ends after `section`, or its `end_run`.
  constexpr u32 run_from(u32 item, u32 section) const {
    u32 at = details[item].first_run;
    for (u32 limit = details[item].end_run; at < limit;) {
      const u32 middle = (at + limit) / 2;
      if (runs[middle].end <= section) {
        at = middle + 1;
      } else {
        limit = middle;
      }
    }
    return at;
  }

  /// Whether the item is alive in any of the sections `[first, end)`. There are details.
  constexpr bool alive(u32 item, u32 first, u32 end) const {
    const u32 at = run_from(item, first);
    return at != details[item].end_run && runs[at].first < end;
  }

  /// How far above `lower` its neighbour `upper` starts at least, if it does lie above it.
  constexpr u64 distance(u32 lower, u32 upper) const {
    return !shares.empty() && details[lower].input == upper ? details[lower].lead
                                                            : items[lower].size;
  }

  /// Whether the item has an input, and their section would be over `capacity` if they lay apart.
  constexpr bool must_overlap(u32 item, u64 capacity) const {
    if (item == none || shares.empty() || details[item].input == none) return false;
    return load[shares[details[item].first_share].first] + details[item].saving > capacity;
  }

  /// The lowest offset from `offset` on that is aligned and keeps the item within one bank. If no
  /// bank is left for it, that is past them all.
  constexpr u64 next_offset(u32 index, u64 offset) const {
    const Item& item = items[index];
    if (banks.empty()) return item.aligned(offset);
    const u32 pinned = details[index].bank;
    for (u32 k = pinned == none ? 0 : pinned; k < banks.size() && k <= pinned; ++k) {
      const u64 begin = banks[k].begin;
      const u64 at = begin + item.aligned(offset > begin ? offset - begin : 0);
      if (item.top(at) <= banks[k].end) return at;
    }
    return round_up(offset > banks.back().end ? offset : banks.back().end, grain);
  }

  constexpr u64 height(const Vector<u64>& offsets) const {
    u64 highest = 0;
    const u64* offset = offsets.begin();
    for (const Item& item : items) {
      const u64 top = item.top(*offset++);
      if (top > highest) highest = top;
    }
    return highest;
  }
};

constexpr u64 common_divisor(u64 a, u64 b) {
  while (a != 0) {
    const u64 rest = b % a;
    b = a;
    a = rest;
  }
  return b;
}

}  // namespace stepgraph::detail::packing
