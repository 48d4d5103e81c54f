// Finds placements that respect support, groups and capacities, whatever they cost.
#pragma once

#include <span>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/place/graph.hpp"
#include "stepgraph/solve/place/holdings.hpp"

namespace stepgraph::detail::placing {

/// Which of the devices left to a node is tried first. `hinted` follows a given placement, but
/// gives up a device once it is full, so as not to scatter small nodes over its last room.
enum class Rule : u8 { preferred, fastest, random, most_room, hinted };

/// Keeps the set of devices left to each node, draws the consequences of each choice through the
/// groups, and backtracks when a node has none left.
class Assigner {
 public:
  constexpr explicit Assigner(const Graph& graph)
      : graph_(graph), left_(graph.nodes, ~u64{0}), holdings_(graph) {
    u64 total_room = 0;
    for (u32 device = 0; device < graph.devices; ++device)
      total_room = add(total_room, room(device));
    u64 total_weight = 0;
    for (const u64 weight : graph.weight) total_weight = add(total_weight, weight);
    overweight_ = total_weight > total_room;
    for (u32 node = 0; node < graph.nodes && stuck_ == none; ++node) {
      u64 able = 0;
      for (u32 device = 0; device < graph.devices; ++device) {
        if (graph.node_cost(node, device) != impossible && fits(node, device)) able |= bit(device);
      }
      if (!narrow(node, able) || !propagate()) stuck_ = failed_;
    }
    // A node with nowhere else to go stays, so that the answer can tell how much room is missing.
    for (u32 node = 0; node < count(graph.too_small) && stuck_ == none; ++node) {
      const std::size_t length = trail_.size();
      if (!narrow(node, ~graph.too_small[node]) || !propagate()) undo(length);
    }
    trail_.clear();
    spread_ = 0;
  }

  /// After construction, a node that proves the problem infeasible, or `none`. After `complete()`
  /// has failed, the first node that was left without a device.
  constexpr u32 stuck_node() const { return stuck_; }

  /// The devices that a node may have in some placement.
  constexpr u64 devices_left(u32 node) const { return left_[node]; }

  /// A device's capacity, less the nodes that can go nowhere else.
  constexpr u64 room(u32 device) const {
    return graph_.problem.devices[device].weight_capacity - holdings_.bytes(device);
  }

  /// Whether all the weights exceed all the room.
  constexpr bool is_overweight() const { return overweight_; }

  /// The changes undone so far.
  constexpr u64 work() const { return work_; }

  /// Decides the nodes in `order`, or in their own order if that is empty. Backtracks only so far.
  /// `node_device` gets the answer, and is left alone on failure. With `hinted`, a node takes one
  /// of its `avoided` devices only if it must.
  constexpr bool complete(Rule rule, u64 seed, std::span<const u32> order, Vector<u32>& node_device,
                          std::span<const u64> avoided = {}) {
    const auto node_at = [&](u32 position) { return order.empty() ? position : order[position]; };
    Vector<u32> choices;  // Three numbers each: position, device and length of the trail.
    u64 patience = overweight_ ? 0 : 20'000;
    bool alive = true;
    full_ = 0;
    for (u32 position = 0; alive && position < graph_.nodes;) {
      const u32 node = node_at(position);
      if (single(left_[node])) {
        ++position;
        continue;
      }
      const u32 device = rule == Rule::hinted
                             ? follow(node, node_device[node], avoided.empty() ? 0 : avoided[node])
                             : choose(node, rule, seed);
      choices.push_back(position);
      choices.push_back(device);
      choices.push_back(count(trail_));
      alive = narrow(node, bit(device)) && propagate();
      // The latest choice is taken back for free, so that running out of room is no setback.
      for (bool latest = true; !alive && !choices.empty() && (latest || patience != 0);
           latest = false) {
        const u64 start = work_;
        undo(choices.take_back());
        if (!latest) patience -= work_ - start < patience ? work_ - start : patience;
        const u64 others = ~bit(choices.take_back());
        position = choices.take_back();
        alive = narrow(node_at(position), others) && propagate();
        if (!alive && stuck_ == none) stuck_ = failed_;
      }
    }
    if (alive) read(node_device);
    undo(0);
    return alive;
  }

  /// Moves `node` to `device` with as few other changes to `node_device` as its groups allow.
  /// It does not check capacities. Appends each node that changed.
  constexpr bool move(u32 node, u32 device, Vector<u32>& node_device, Vector<u32>& changes) {
    bool alive = narrow(node, bit(device)) && propagate();
    for (std::size_t entry = 0; alive && entry < trail_.size(); entry += 2) {
      const auto other = static_cast<u32>(trail_[entry]);
      if ((left_[other] & bit(node_device[other])) != 0) continue;
      const u32 choice =
          (left_[other] & bit(device)) != 0 ? device : choose(other, Rule::fastest, 0);
      changes.push_back(other);
      node_device[other] = choice;
      alive = narrow(other, bit(choice)) && propagate();
    }
    undo(0);
    return alive;
  }

 private:
  static constexpr bool single(u64 mask) { return (mask & (mask - 1)) == 0; }

  constexpr bool fits(u32 node, u32 device) const {
    return !limited(device) || holdings_.extra(node, device) <= room(device);
  }
  constexpr bool limited(u32 device) const {
    return graph_.problem.devices[device].weight_capacity != unlimited;
  }

  constexpr void read(Vector<u32>& node_device) const {
    node_device = Vector<u32>(graph_.nodes);
    for (u32 node = 0; node < graph_.nodes; ++node) node_device[node] = lowest_bit(left_[node]);
  }

  constexpr u32 choose(u32 node, Rule rule, u64 seed) const {
    u32 choice = lowest_bit(left_[node]);
    u64 best = unlimited;
    for (u64 rest = left_[node]; rule != Rule::preferred && rest != 0; rest &= rest - 1) {
      const u32 device = lowest_bit(rest);
      const u64 key = rule == Rule::fastest  ? graph_.node_cost(node, device)
                      : rule == Rule::random ? mix(mix(seed) + (u64{node} * 64) + device)
                                             : unlimited - room(device);
      if (key < best) {
        best = key;
        choice = device;
      }
    }
    return choice;
  }

  constexpr u32 follow(u32 node, u32 hint, u64 avoided) const {
    u64 open = left_[node];
    if ((open & ~avoided) != 0) open &= ~avoided;
    if ((open & ~full_) != 0) open &= ~full_;
    return (open & bit(hint)) != 0 ? hint : lowest_bit(open);
  }

  /// Keeps only the devices in `mask`. A node takes its room when one device is left.
  constexpr bool narrow(u32 node, u64 mask) {
    const u64 old = left_[node];
    const u64 now = old & mask;
    if (now == old) return true;
    if (now == 0 || (single(now) && !fits(node, lowest_bit(now)))) {
      failed_ = node;
      full_ |= now;
      return false;
    }
    if (single(now) && limited(lowest_bit(now))) holdings_.put(node, lowest_bit(now));
    trail_.push_back(node);
    trail_.push_back(old);
    left_[node] = now;
    return true;
  }

  /// A group follows any of its nodes onto its device, or off it.
  constexpr bool propagate() {
    const PlacementProblem& problem = graph_.problem;
    for (; spread_ < trail_.size(); spread_ += 2) {
      const auto node = static_cast<u32>(trail_[spread_]);
      for (const u32 group : graph_.groups_of[node]) {
        const u64 device = bit(problem.group_device[group]);
        const bool taken = left_[node] == device;
        if (!taken && (trail_[spread_ + 1] & ~left_[node] & device) == 0) continue;
        if (!spread(problem.groups[group], node, taken ? device : ~device)) return false;
      }
    }
    return true;
  }

  /// Only the first node of a group tells all the others, which keeps a large group linear.
  constexpr bool spread(std::span<const u32> members, u32 from, u64 mask) {
    if (from != members[0]) return narrow(members[0], mask);
    bool alive = true;
    for (const u32 member : members) alive = alive && narrow(member, mask);
    return alive;
  }

  constexpr void undo(std::size_t length) {
    while (trail_.size() > length) {
      const u64 old = trail_.take_back();
      const auto node = static_cast<u32>(trail_.take_back());
      const u32 device = lowest_bit(left_[node]);
      if (single(left_[node]) && limited(device)) holdings_.take(node, device);
      left_[node] = old;
      ++work_;
    }
    spread_ = length;
  }

  const Graph& graph_;
  Vector<u64> left_;
  Holdings holdings_;
  Vector<u64> trail_;       // Two words for each change: the node, and what it had before.
  std::size_t spread_ = 0;  // How much of the trail has been propagated.
  u64 work_ = 0;
  u64 full_ = 0;             // The devices that have refused a node.
  bool overweight_ = false;  // All the weights exceed all the room, so backtracking is futile.
  u32 failed_ = none;
  u32 stuck_ = none;
};

}  // namespace stepgraph::detail::placing
