// Packs from the bottom up, in O(n log n): each valley of the skyline takes the item of highest
// priority that lies within it, and a valley that no item lies within is filled in.
#pragma once

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/pack/budget.hpp"
#include "stepgraph/solve/pack/timeline.hpp"

namespace stepgraph::detail::packing {

/// The items not yet placed, under a tree that knows their highest priority and earliest end.
class Waiting {
 public:
  constexpr Waiting(const Timeline& line, const Vector<u64>& priorities, Budget& budget)
      : leaves_(count(line.items)), nodes_(2 * leaves_), budget_(budget) {
    for (u32 i = 0; i < leaves_; ++i) {
      nodes_[leaves_ + i] = {.priority = priorities[i] + 1, .end = line.items[i].end};
    }
    for (u32 node = leaves_; node-- > 1;) update(node);
  }

  /// Removes the best of the items `[from, to)` that end by `end`. Gives `none` if there is none.
  constexpr u32 take(u32 from, u32 to, u32 end) {
    const Node* const node = nodes_.begin();
    for (from += leaves_, to += leaves_; from < to; from = (from + 1) / 2, to /= 2) {
      if (from % 2 == 1 && node[from].end <= end) open_.push_back(from);
      if (to % 2 == 1 && node[to - 1].end <= end) open_.push_back(to - 1);
    }
    u32 best = 0;
    u32 visits = 0;
    while (!open_.empty()) {
      u32 at = open_.take_back();
      if (best != 0 && visits > most_visits) continue;
      for (; at < leaves_ && node[at].priority > node[best].priority; ++visits) {
        at = (2 * at) + (node[(2 * at) + 1].priority > node[2 * at].priority ? 1 : 0);
        if (node[at].end > end) {
          at ^= 1U;
        } else if (node[at ^ 1U].end <= end) {
          open_.push_back(at ^ 1U);
        }
      }
      if (node[at].priority > node[best].priority) best = at;
    }
    budget_.spend(30 + (6 * u64{visits}));
    if (best == 0) return none;
    nodes_[best] = {};
    for (u32 at = best / 2; at != 0 && update(at);) at /= 2;
    return best - leaves_;
  }

 private:
  /// Past this, a query settles for the best that it has seen, which keeps it logarithmic.
  static constexpr u32 most_visits = 400;

  struct Node {
    u64 priority = 0;
    u32 end = none;
  };

  /// Whether the node changed.
  constexpr bool update(u32 at) {
    Node* const node = nodes_.begin();
    const Node& left = node[2 * at];
    const Node& right = node[(2 * at) + 1];
    const u64 priority = left.priority > right.priority ? left.priority : right.priority;
    const u32 end = left.end < right.end ? left.end : right.end;
    if (node[at].priority == priority && node[at].end == end) return false;
    node[at] = {.priority = priority, .end = end};
    return true;
  }

  u32 leaves_;
  Vector<Node> nodes_;
  Vector<u32> open_;
  Budget& budget_;
};

/// A level stretch of the skyline.
struct Segment {
  u32 first = 0;
  u32 end = 0;
  u64 height = unlimited;
};

/// An offset for each item. It spends from the budget, but always finishes.
constexpr Vector<u64> pack_skyline(const Timeline& line, const Vector<u64>& priorities,
                                   Budget& budget) {
  Waiting waiting(line, priorities, budget);
  Vector<u64> offsets(line.items.size());
  // Valleys do not affect each other, so a cursor takes the leftmost. The segments on each side of
  // it are a stack, with a wall at the bottom.
  Vector<Segment> left(1);
  Vector<Segment> right(1);
  Segment here{.first = 0, .end = line.sections(), .height = 0};
  for (u32 remaining = count(offsets); remaining != 0;) {
    if (left.back().height == here.height) here.first = left.take_back().first;
    if (right.back().height == here.height) here.end = right.take_back().end;
    const u64 left_height = left.back().height;
    const u64 right_height = right.back().height;
    if (left_height < here.height) {
      right.push_back(here);
      here = left.take_back();
    } else if (right_height < here.height) {
      left.push_back(here);
      here = right.take_back();
    } else if (const u32 i = waiting.take(line.starts[here.first], line.starts[here.end], here.end);
               i == none) {
      here.height = left_height < right_height ? left_height : right_height;
    } else {
      const Item& item = line.items[i];
      offsets[i] = item.aligned(here.height);
      --remaining;
      if (here.first < item.first) left.push_back({here.first, item.first, here.height});
      if (item.end < here.end) right.push_back({item.end, here.end, here.height});
      here = {.first = item.first, .end = item.end, .height = offsets[i] + item.size};
    }
  }
  return offsets;
}

}  // namespace stepgraph::detail::packing
