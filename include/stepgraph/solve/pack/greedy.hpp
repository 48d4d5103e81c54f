// Puts items into gaps one at a time. The rule that most runtimes ship is largest first, and then
// earliest, into the tightest gap.
#pragma once

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/pack/budget.hpp"
#include "stepgraph/solve/pack/occupancy.hpp"
#include "stepgraph/solve/pack/placer.hpp"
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
/// memory is so fragmented that the work is quadratic. It uses no gap and no overlap.
constexpr Vector<u64> pack_greedily(const Timeline& line, Budget& budget) {
  constexpr u64 least_work_per_item = 400;
  constexpr u64 most_work_per_item = 10'000;
  constexpr u64 reserve = 200'000;  // A small effort is better spent on the search.
  if (!line.banks.empty()) return {};
  if (budget.left() < reserve + (least_work_per_item * line.items.size())) return {};
  Vector<u64> keys(line.items.size());
  for (u32 i = 0; i < keys.size(); ++i) keys[i] = ~line.items[i].top(0);
  Placer placer(line, budget);
  u64 allowed = budget.spent() + (1000 * most_work_per_item);
  for (const u32 i : sorted_indexes(keys)) {
    allowed += most_work_per_item;
    if (budget.exhausted() || budget.spent() > allowed) return {};
    if (!placer.placed(i)) placer.put(i, tightest_gap(line.items[i], placer.in_use(i)));
  }
  return placer.take_offsets();
}

}  // namespace stepgraph::detail::packing
