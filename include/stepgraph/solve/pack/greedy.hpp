// Puts items into gaps one at a time. The rule that most runtimes ship is largest first, and then
// earliest, into the tightest gap.
#pragma once

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/pack/budget.hpp"
#include "stepgraph/solve/pack/occupancy.hpp"
#include "stepgraph/solve/pack/timeline.hpp"
#include "stepgraph/solve/sorted_indexes.hpp"

namespace stepgraph::detail::packing {

constexpr u64 tightest_gap(const Item& item, const Extents& used) {
  u64 free_from = 0;
  u64 best = unlimited;
  u64 best_room = unlimited;
  for (const Extent& extent : used) {
    const u64 room = extent.begin - free_from;
    if (room < best_room && item.aligned(free_from) + item.size <= extent.begin) {
      best = free_from;
      best_room = room;
    }
    free_from = extent.end;
  }
  return item.aligned(best == unlimited ? free_from : best);
}

/// An offset for each item, or nothing if the budget does not cover it. It also gives up where
/// memory is so fragmented that the work is quadratic.
constexpr Vector<u64> pack_greedily(const Timeline& line, Budget& budget) {
  constexpr u64 least_work_per_item = 400;
  constexpr u64 most_work_per_item = 10'000;
  constexpr u64 reserve = 200'000;  // A small effort is better spent on the search.
  if (budget.left() < reserve + (least_work_per_item * line.items.size())) return {};
  Vector<u64> keys(line.items.size());
  for (u32 i = 0; i < keys.size(); ++i) keys[i] = ~line.items[i].top(0);
  Occupancy occupancy(line.sections(), budget);
  occupancy.occupy_pins(line);
  Vector<u64> offsets(line.items.size());
  u64 allowed = budget.spent() + (1000 * most_work_per_item);
  for (const u32 i : sorted_indexes(keys)) {
    allowed += most_work_per_item;
    if (budget.exhausted() || budget.spent() > allowed) return {};
    const Item& item = line.items[i];
    if (item.pin != none) {
      offsets[i] = line.pins[item.pin];
      continue;
    }
    const u64 offset = tightest_gap(item, occupancy.during(item));
    occupancy.occupy(item, {.begin = offset, .end = offset + item.size});
    offsets[i] = offset;
  }
  return offsets;
}

constexpr u64 lowest_gap(const Item& item, const Extents& used) {
  u64 offset = 0;
  for (const Extent& extent : used) {
    if (offset + item.size <= extent.begin) break;
    offset = item.aligned(extent.end);
  }
  return offset;
}

/// Makes a packing that ignored the pins into one that keeps them: from its bottom up, each other
/// item takes the lowest place that is free.
constexpr void fit_around_pins(const Timeline& line, Vector<u64>& offsets, Budget& budget) {
  Occupancy occupancy(line.sections(), budget);
  occupancy.occupy_pins(line);
  for (const u32 i : sorted_indexes(offsets)) {
    const Item& item = line.items[i];
    if (item.pin != none) {
      offsets[i] = line.pins[item.pin];
      continue;
    }
    offsets[i] = lowest_gap(item, occupancy.during(item));
    occupancy.occupy(item, {.begin = offsets[i], .end = offsets[i] + item.size});
  }
}

}  // namespace stepgraph::detail::packing
