// An order in which to decide the nodes, and what must be remembered at each point of it.
#pragma once

#include <span>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/place/graph.hpp"

namespace stepgraph::detail::placing {

/// Finishes one branch before it starts the next, and makes a constant just before its use, so
/// that few values are alive at once. The deepest branch comes first, unless `short_first`.
constexpr Vector<u32> depth_first_order(const Graph& graph, bool short_first = false) {
  enum Mark : u8 { fresh, expanded, listed };
  Vector<u32> depth(graph.nodes);
  Vector<u32> mark(graph.nodes, fresh);
  Vector<u32> order;
  Vector<u32> stack;
  for (u32 root = 0; root < graph.nodes; ++root) {
    for (const u32 producer : graph.before[root]) {
      if (depth[producer] >= depth[root]) depth[root] = depth[producer] + 1;
    }
    if (graph.after[root].empty()) stack.push_back(root);
    while (!stack.empty()) {
      const u32 node = stack.back();
      if (mark[node] != fresh) {
        if (mark[node] == expanded) order.push_back(node);
        mark[node] = listed;
        stack.pop_back();
        continue;
      }
      mark[node] = expanded;
      u32 deepest = none;
      for (const u32 producer : graph.before[node]) {
        if (mark[producer] != fresh) continue;
        const bool deeper = deepest == none || (short_first ? depth[producer] < depth[deepest]
                                                            : depth[producer] > depth[deepest]);
        if (deepest != none) stack.push_back(deeper ? deepest : producer);
        if (deeper) deepest = producer;
      }
      if (deepest != none) stack.push_back(deepest);
    }
  }
  return order;
}

/// A node's use of a value or of a group.
struct Touch {
  u32 item = 0;     ///< A value, or the number of values plus a group.
  u32 slot = none;  ///< Where states remember the item. `none` if there was no slot left.
  u32 next = none;  ///< The next node in the order that touches it.
  bool first = false;
  bool waits = false;  ///< A read that no other read of the node already orders after its producer.
  bool timed = false;  ///< A later node waits for the value, so its step must be remembered.
};

class VisitOrder {
 public:
  /// `slot_limit` is at most 64.
  constexpr VisitOrder(const Graph& graph, std::span<const u32> order, u32 slot_limit)
      : nodes(order), graph_(graph), slot_limit_(slot_limit) {
    list_touches();
    link_touches();
    give_slots();
    time_values();
    if (graph.arenas != 0) ++slots;
  }

  std::span<const u32> nodes;
  Vector<Touch> touches;  ///< Of each node, those that are not `first` come first.
  Vector<u32> starts;     ///< For each position and the end, an index into `touches`.
  u32 slots = 0;          ///< If there are arenas, the last is for the step that is being filled.
  bool overflowed = false;

 private:
  constexpr u32 items() const { return graph_.values + graph_.problem.groups.size(); }

  constexpr void list_touches() {
    const JaggedArray values_of = graph_.users.inverted(graph_.nodes);
    Vector<u32> toucher(items(), none);
    Vector<u32> opened;
    for (const u32 node : nodes) {
      starts.push_back(count(touches));
      const std::span<const u32> values = values_of[node];
      const std::span<const u32> groups = graph_.groups_of[node];
      for (std::size_t i = 0; i < values.size() + groups.size(); ++i) {
        const u32 item = i < values.size() ? values[i] : graph_.values + groups[i - values.size()];
        if (toucher[item] == none) {
          opened.push_back(item);
        } else if (toucher[item] != node) {
          touches.push_back({.item = item});
        }
        toucher[item] = node;
      }
      while (!opened.empty()) touches.push_back({.item = opened.take_back(), .first = true});
    }
    starts.push_back(count(touches));
  }

  constexpr void link_touches() {
    Vector<u32> next(items(), none);
    last_position_ = Vector<u32>(items());
    for (u32 position = graph_.nodes; position-- > 0;) {
      for (Touch& touch : at(position)) {
        touch.next = next[touch.item];
        if (touch.next == none) last_position_[touch.item] = position;
        next[touch.item] = nodes[position];
      }
    }
  }

  constexpr std::span<Touch> at(u32 position) {
    return {touches.data() + starts[position], touches.data() + starts[position + 1]};
  }

  constexpr u32 producer(u32 item) const {
    return item < graph_.values ? graph_.problem.values[item].producer : none;
  }

  /// The last quarter of the slots is kept for items that give them back soon.
  constexpr u32 free_slot(u64 used, u32 lifetime) {
    const u32 limit = lifetime <= slot_limit_ / 4 ? slot_limit_ : slot_limit_ - (slot_limit_ / 4);
    if (bits_set(used) >= limit) {
      overflowed = true;
      return none;
    }
    const u32 slot = lowest_bit(~used);
    if (slot >= slots) slots = slot + 1;
    return slot;
  }

  constexpr void give_slots() {
    Vector<u32> slot_of(items(), none);
    Vector<u64> ancestors(slot_limit_);  // The slots that a slot's value depends on.
    u64 used = 0;
    for (u32 position = 0; position < graph_.nodes; ++position) {
      const u32 node = nodes[position];
      u64 direct = 0;
      u64 indirect = 0;
      for (const Touch& touch : at(position)) {
        if (slot_of[touch.item] == none || producer(touch.item) == none) continue;
        direct |= bit(slot_of[touch.item]);
        indirect |= ancestors[slot_of[touch.item]];
      }
      u64 all = direct | indirect;
      for (Touch& touch : at(position)) {
        if (touch.first)
          slot_of[touch.item] = free_slot(used, last_position_[touch.item] - position);
        touch.slot = slot_of[touch.item];
        if (touch.slot == none) continue;
        const u64 self = bit(touch.slot);
        touch.waits = !touch.first && (direct & ~indirect & self) != 0;
        used = touch.next == none ? used & ~self : used | self;
        if (!touch.first) continue;
        all &= ~self;
        for (u32 slot = 0; slot < slots; ++slot) ancestors[slot] &= ~self;
        ancestors[touch.slot] = producer(touch.item) == node ? all : 0;
      }
    }
  }

  constexpr void time_values() {
    Vector<u32> awaited(items());
    for (std::size_t index = touches.size(); index-- > 0;) {
      Touch& touch = touches[index];
      touch.timed = awaited[touch.item] != 0;
      if (touch.waits) awaited[touch.item] = 1;
    }
  }

  const Graph& graph_;
  u32 slot_limit_;
  Vector<u32> last_position_;
};

}  // namespace stepgraph::detail::placing
