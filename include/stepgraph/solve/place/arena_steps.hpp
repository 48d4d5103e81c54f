// Forms steps that keep to the arenas' capacities, and moves the nodes that do not fit.
#pragma once

#include <span>
#include <utility>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/form_steps.hpp"
#include "stepgraph/solve/order.hpp"
#include "stepgraph/solve/place/assigner.hpp"
#include "stepgraph/solve/place/group_steps.hpp"
#include "stepgraph/solve/place/occupancy.hpp"
#include "stepgraph/solve/place/visit_order.hpp"

namespace stepgraph::detail::placing {

/// An order with a low peak, as if all the nodes ran in one memory.
constexpr Vector<u32> low_peak_order(const Graph& graph) {
  OrderProblem problem{graph.problem.reads, graph.made, Vector<u64>(graph.values), {}};
  for (u32 value = 0; value < graph.values; ++value) {
    const PlacementProblem::Value& given = graph.problem.values[value];
    problem.kept.push_back(given.ends_on_host || given.lasts ? 1 : 0);
    for (u32 arena = 0; arena < graph.arenas && !graph.problem.keeps_order; ++arena) {
      if (graph.bytes(arena, value) > problem.value_bytes[value])
        problem.value_bytes[value] = graph.bytes(arena, value);
    }
  }
  return order_for_memory(problem);
}

/// The order that a search follows first.
constexpr Vector<u32> first_order(const Graph& graph) {
  if (graph.arenas != 0) return low_peak_order(graph);
  return depth_first_order(graph);
}

struct MeasuredListing {
  Listing listing;
  u64 excess = 0;
};

class ArenaSteps {
 public:
  constexpr ArenaSteps(const Graph& graph, Assigner& assigner)
      : graph_(graph), assigner_(assigner), occupancy_(graph) {}

  constexpr u64 work() const { return work_; }

  constexpr u64 excess(const Listing& listing) {
    work_ += occupancy_.work();
    return occupancy_.measure(listing);
  }

  /// A step's inputs all arrive before it, so this ends a step where the next node's would not fit
  /// beside the nodes so far. Returns the excess.
  constexpr u64 cut(Listing& listing) {
    const u64 uncut = excess(listing);
    if (uncut == 0) return 0;
    Listing trial = listing;
    cut_everywhere(trial);
    excess(trial);
    u64 peak = 0;
    for (u32 position = 0; position < graph_.nodes; ++position) {
      const u32 node = trial.order[position];
      const u32 arena = graph_.arena_of[trial.device[node]];
      if (arena == none) continue;
      const u64 arriving = occupancy_.arriving(arena, position);
      const bool ends = listing.starts_step(position) ||
                        (arriving != 0 && peak + arriving > graph_.capacity(arena));
      if (!ends || listing.starts_step(position)) trial.cut[node] = listing.cut[node];
      peak = ends ? 0 : peak + arriving;
      const u64 alive = occupancy_.alive(arena, Occupancy::moment_of(position));
      if (alive > peak) peak = alive;
    }
    const u64 now = trial.cut == listing.cut ? uncut : excess(trial);
    if (now < uncut) listing = std::move(trial);
    return now < uncut ? now : uncut;
  }

  /// The better of the fewest launches, with each step in `order`, and of `order` throughout.
  constexpr MeasuredListing arrange(const Vector<u32>& node_device, std::span<const u32> order) {
    Steps fewest = sequence(graph_, node_device.data());
    if (!graph_.problem.keeps_order) fewest.order = Vector<u32>(order);
    MeasuredListing best{to_listing(fewest)};
    GroupSteps groups(graph_, best.listing);
    work_ += graph_.size * 8;
    best.excess = cut(best.listing);
    const auto price = [&](const MeasuredListing& of) {
      return std::pair(of.excess, to_steps(graph_, of.listing).launches);
    };
    if (price(best) == std::pair(u64{0}, fewest.launches)) return best;
    MeasuredListing other{{Vector<u32>(order), node_device, Vector<u8>(graph_.nodes)}};
    if (!groups.are_whole(other.listing, 0, graph_.nodes, graph_.nodes)) return best;
    if (graph_.problem.keeps_order && !other.listing.ascends()) return best;
    other.excess = cut(other.listing);
    if (price(other) < price(best)) return other;
    return best;
  }

  /// Moves nodes to their next devices until the rest fit: a few at first, and in the end all that
  /// can leave an arena that is still over. Returns the least excess that it came to.
  constexpr MeasuredListing repair(Vector<u32> node_device, std::span<const u32> order) {
    MeasuredListing best = arrange(node_device, order);
    avoided_ = Vector<u64>(graph_.nodes);
    MeasuredListing now = best;
    for (u32 round = 0; now.excess != 0 && round < last_round + graph_.devices; ++round) {
      excess(now.listing);
      bool moves = false;
      for (u32 arena = 0; arena < graph_.arenas; ++arena) {
        if (occupancy_.peaks()[arena] <= graph_.capacity(arena)) continue;
        const bool some = round < last_round / 2 && avoid_nodes(now.listing, arena, round);
        moves = some || avoid_values(now.listing, arena, round) || moves;
      }
      if (!moves && round < last_round) round = last_round - 1;
      if (!moves && round >= last_round) break;
      if (!moves) continue;
      if (!assigner_.complete(Rule::hinted, 0, fewest_choices_first(order), node_device, avoided_))
        break;
      now = arrange(node_device, order);
      if (now.excess < best.excess) best = now;
    }
    return best;
  }

 private:
  static constexpr u32 last_round = 24;

  /// But for whole steps, and within a group.
  constexpr void cut_everywhere(Listing& listing) const {
    Vector<u32> seen(graph_.problem.groups.size());
    u32 open = 0;
    for (const u32 node : listing.order) {
      const u32 device = listing.device[node];
      if (open == 0 && graph_.arena_of[device] != none &&
          !graph_.problem.devices[device].takes_whole_steps) {
        listing.cut[node] = 1;
      }
      for (const u32 group : graph_.groups_of[node]) {
        if (graph_.problem.group_device[group] != device) continue;
        if (seen[group]++ == 0) ++open;
        if (seen[group] == graph_.problem.groups[group].size()) --open;
      }
    }
  }

  /// So that the others' groups and weights give way to the nodes that had to leave the most.
  constexpr Vector<u32> fewest_choices_first(std::span<const u32> order) const {
    Vector<u64> keys;
    for (const u32 node : order) {
      const u64 open = assigner_.devices_left(node) & ~avoided_[node];
      keys.push_back(avoided_[node] == 0 ? unlimited : bits_set(open));
    }
    Vector<u32> result = sorted_indexes(keys);
    for (u32& entry : result) entry = order[entry];
    return result;
  }

  /// Whether a node is in the arena, and has a device outside it that it has not had to leave.
  constexpr bool can_leave(const Listing& listing, u32 node, u32 arena) const {
    const u64 open = assigner_.devices_left(node) & ~avoided_[node];
    return (open & graph_.devices_in[arena] & bit(listing.device[node])) != 0 &&
           (open & ~graph_.devices_in[arena]) != 0;
  }

  /// With the groups that would bring it back.
  constexpr bool avoid(const Listing& listing, u32 node, u32 arena) {
    if (!can_leave(listing, node, arena)) return false;
    avoided_[node] |= graph_.devices_in[arena];
    for (const u32 group : graph_.groups_of[node]) {
      const u64 owner = bit(graph_.problem.group_device[group]) & graph_.devices_in[arena];
      if (owner == 0) continue;
      for (const u32 member : graph_.problem.groups[group]) avoided_[member] |= owner;
    }
    return true;
  }

  /// The nodes that run while the arena is over. Early rounds take only the first few of a run.
  constexpr bool avoid_nodes(const Listing& listing, u32 arena, u32 round) {
    const u32 most = round < 4 ? 1 : round < 11 ? 1U << (round - 3) : none;
    bool any = false;
    for (u32 position = 0, taken = 0; position < graph_.nodes; ++position) {
      const u32 node = listing.order[position];
      if (occupancy_.alive(arena, Occupancy::moment_of(position)) <= graph_.capacity(arena)) {
        taken = 0;
      } else if (taken < most && !graph_.problem.devices[listing.device[node]].takes_whole_steps &&
                 avoid(listing, node, arena)) {
        any = true;
        ++taken;
      }
    }
    return any;
  }

  /// The users of the largest values that are alive while the arena is over. Later rounds take
  /// smaller ones too, and the last take every node.
  constexpr bool avoid_values(const Listing& listing, u32 arena, u32 round) {
    bool any = false;
    for (u32 node = 0; round >= last_round && node < graph_.nodes; ++node) {
      any = avoid(listing, node, arena) || any;
    }
    Vector<u32> over_before(1);
    for (u32 moment = 0; moment < Occupancy::moment_of(graph_.nodes); ++moment) {
      const bool over = occupancy_.alive(arena, moment) > graph_.capacity(arena);
      over_before.push_back(over_before.back() + (over ? 1 : 0));
    }
    Vector<u32> values;
    u64 largest = 0;
    for (u32 value = 0; value < graph_.values; ++value) {
      const Occupancy::Life& life = occupancy_.life(arena, value);
      if (life.first == none || over_before[life.first] == over_before[life.last + 1]) continue;
      for (const u32 node : graph_.users[value]) {
        if (!can_leave(listing, node, arena)) continue;
        values.push_back(value);
        if (graph_.bytes(arena, value) > largest) largest = graph_.bytes(arena, value);
        break;
      }
    }
    for (const u32 value : values) {
      if (graph_.bytes(arena, value) < largest >> (round < 16 ? 0 : round - 15)) continue;
      for (const u32 node : graph_.users[value]) any = avoid(listing, node, arena) || any;
    }
    return any;
  }

  const Graph& graph_;
  Assigner& assigner_;
  Occupancy occupancy_;
  Vector<u64> avoided_;  // For each node, devices.
  u64 work_ = 0;
};

}  // namespace stepgraph::detail::placing
