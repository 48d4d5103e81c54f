// The costs as the search sees them: in a range that cannot overflow, with a price on weight.
#pragma once

#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/place/assigner.hpp"
#include "stepgraph/solve/place/graph.hpp"

namespace stepgraph::detail::placing {

class CapacityPrices {
 public:
  /// What a known placement costs once it is scaled, to within a factor of two.
  static constexpr u64 whole = bit(46);

  /// A device that has too little room for all the nodes that could go to it.
  struct Limit {
    u64 room = 0;
    u32 shift = 0;  ///< Weights lose this many bits when they are priced.
    u64 rate = 0;
  };

  constexpr CapacityPrices(const Graph& graph, const Assigner& assigner)
      : limit_of(graph.devices, none), graph_(graph), assigner_(assigner) {
    for (u32 device = 0; device < graph.devices; ++device) {
      const u64 room = assigner.room(device);
      u64 demand = 0;
      for (u32 node = 0; room != unlimited && node < graph.nodes; ++node) {
        if (allows(node, device)) demand = add(demand, weight(node));
      }
      if (demand <= room) continue;
      limit_of[device] = count(limits);
      limits.push_back({.room = room, .shift = bit_length(room) > 28 ? bit_length(room) - 28 : 0});
    }
  }

  /// Keeps the scale, and with it the prices, while it is fine enough for `known_cost`.
  constexpr void fit(u64 known_cost) {
    if (ceiling_ != 0 && known_cost >= ceiling_ / 16) return;
    ceiling_ = add(known_cost, 1);
    up_ = bit_length(ceiling_) < 46 ? 46 - bit_length(ceiling_) : 0;
    down_ = bit_length(ceiling_) > 46 ? bit_length(ceiling_) - 46 : 0;
    for (Limit& limit : limits) limit.rate = 0;
  }

  constexpr u64 scaled(u64 cost) const {
    return (cost < ceiling_ ? cost : ceiling_) << up_ >> down_;
  }

  constexpr u64 devices_left(u32 node) const { return assigner_.devices_left(node); }
  constexpr bool allows(u32 node, u32 device) const {
    return (assigner_.devices_left(node) & bit(device)) != 0;
  }

  /// Nothing for a node that has no choice, since its room is set aside already.
  constexpr u64 weight(u32 node) const {
    const u64 left = assigner_.devices_left(node);
    return (left & (left - 1)) == 0 ? 0 : graph_.weight[node];
  }

  /// The price of putting `amount` of weight on a device, at most its room.
  constexpr u64 price(u32 device, u64 amount) const {
    if (amount == 0 || limit_of[device] == none) return 0;
    const Limit& limit = limits[limit_of[device]];
    return ((amount < limit.room ? amount : limit.room) >> limit.shift) * limit.rate;
  }

  /// The price of all the room that there is.
  constexpr u64 full_price() const {
    u64 total = 0;
    for (const Limit& limit : limits) total += (limit.room >> limit.shift) * limit.rate;
    return total;
  }

  /// The best path that fits need not be near the best at the tuned prices, so try others.
  constexpr void perturb(u32 turn) {
    for (Limit& limit : limits) {
      const u64 change = limit.rate / 16 * (1 + (mix(turn) % 6));
      limit.rate = turn % 2 == 0 ? limit.rate - change : limit.rate + change;
      turn = static_cast<u32>(mix(turn));
    }
  }

  Vector<Limit> limits;
  Vector<u32> limit_of;  ///< For each device.

 private:
  const Graph& graph_;
  const Assigner& assigner_;
  u64 ceiling_ = 0;
  u32 up_ = 0;
  u32 down_ = 0;
};

}  // namespace stepgraph::detail::placing
