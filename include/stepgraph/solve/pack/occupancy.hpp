// Which addresses are in use during an item's life.
#pragma once

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/compiler.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/pack/budget.hpp"
#include "stepgraph/solve/pack/timeline.hpp"

namespace stepgraph::detail::packing {

/// Ascending, with a gap between each and the next.
using Extents = Vector<Extent>;

/// Adds `more`, which is not empty and is in order of beginnings, to `set`. `spare` is overwritten.
STEPGRAPH_NOINLINE constexpr void unite(Extents& set, const Extents& more, Extents& spare) {
  spare.clear();
  const Extent* a = more.begin();
  const Extent* b = set.begin();
  const Extent* const a_end = more.end();
  const Extent* const b_end = set.end();
  Extent run = b == b_end || a->begin < b->begin ? *a : *b;
  while (a != a_end || b != b_end) {
    const Extent next = b == b_end || (a != a_end && a->begin < b->begin) ? *a++ : *b++;
    if (next.begin > run.end) {
      spare.push_back(run);
      run = next;
    } else if (next.end > run.end) {
      run.end = next.end;
    }
  }
  spare.push_back(run);
  set.swap(spare);
}

/// The addresses in use, under a tree over the sections. Touching extents are joined, so a query
/// costs about as much as there are gaps, however many items are stacked between them.
class Occupancy {
 public:
  constexpr Occupancy(u32 sections, Budget& budget)
      : leaves_(sections), throughout_(2 * sections), sometime_(2 * sections), budget_(budget) {}

  /// The addresses in use in any of the sections `[first, end)`.
  constexpr const Extents& during(u32 first, u32 end) {
    found_.clear();
    u32 from = leaves_ + first;
    u32 to = leaves_ + end;
    for (u32 a = from, b = to; a < b; a /= 2, b /= 2) {
      if (a % 2 == 1) collect(sometime_[a++]);
      if (b % 2 == 1) collect(sometime_[--b]);
    }
    for (--to; to != 0; from /= 2, to /= 2) {
      collect(throughout_[from]);
      if (to != from) collect(throughout_[to]);
    }
    return found_;
  }

  constexpr void occupy(u32 first, u32 end, Extent extent) {
    for (u32 a = leaves_ + first, b = leaves_ + end; a < b; a /= 2, b /= 2) {
      if (a % 2 == 1) cover(a++, extent);
      if (b % 2 == 1) cover(--b, extent);
    }
  }

 private:
  constexpr void cover(u32 node, Extent extent) {
    if (node < leaves_) insert(throughout_[node], extent);
    while (node != 0 && insert(sometime_[node], extent)) node /= 2;
  }

  /// Whether that added an address.
  constexpr bool insert(Extents& set, Extent extent) {
    const u32 length = count(set);
    u32 at = 0;
    for (u32 limit = length; at < limit;) {
      const u32 middle = (at + limit) / 2;
      if (set[middle].end < extent.begin) {
        at = middle + 1;
      } else {
        limit = middle;
      }
    }
    budget_.spend(30);
    if (at < length && set[at].begin <= extent.begin && extent.end <= set[at].end) return false;
    u32 after = at;
    for (; after < length && set[after].begin <= extent.end; ++after) {
      if (set[after].begin < extent.begin) extent.begin = set[after].begin;
      if (set[after].end > extent.end) extent.end = set[after].end;
    }
    if (after == at) {
      set.push_back({});
      for (u32 i = length; i > at; --i) set[i] = set[i - 1];
    } else if (after > at + 1) {
      for (u32 i = after; i < length; ++i) set[i - after + at + 1] = set[i];
      set.truncate(length - after + at + 1);
    }
    budget_.spend((length - at) / 2);
    set[at] = extent;
    return true;
  }

  constexpr void collect(const Extents& set) {
    budget_.spend(4);
    if (set.empty()) return;
    budget_.spend(2 * (u64{set.size()} + found_.size()));
    unite(found_, set, merged_);
  }

  u32 leaves_;
  Vector<Extents> throughout_;  ///< For each node, in use in all of its sections.
  Vector<Extents> sometime_;    ///< For each node, in use by an item at or below it.
  Extents found_;
  Extents merged_;
  Budget& budget_;
};

}  // namespace stepgraph::detail::packing
