// Cuts an order of the nodes into one stretch for each device, where little has to be copied.
#pragma once

#include <span>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/place/capacity_prices.hpp"
#include "stepgraph/solve/place/graph.hpp"

namespace stepgraph::detail::placing {

/// Prices on room cannot tell equal devices apart, so a model that is spread over several of them
/// needs this start. The stretches are in the devices' order, and may be empty. Groups are ignored,
/// and so is support: the answer is only a hint.
class ContiguousSplit {
 public:
  constexpr ContiguousSplit(const Graph& graph, std::span<const u32> order,
                            const CapacityPrices& prices)
      : graph_(graph),
        order_(order),
        prices_(prices),
        position_(graph.nodes),
        least_(std::size_t{graph.nodes} + 1, unlimited),
        start_(least_.size() * graph.devices, none) {}

  /// Returns false if the stretches cannot hold all the weights.
  constexpr bool cut(const Assigner& assigner, Vector<u32>& node_device) {
    for (u32 position = 0; position < graph_.nodes; ++position)
      position_[order_[position]] = position;
    least_[0] = 0;
    for (u32 device = 0; device < graph_.devices; ++device)
      add_stretch(device, assigner.room(device));
    u32 end = graph_.nodes;
    for (u32 device = graph_.devices; device-- > 0;) {
      const u32 start = start_[(device * least_.size()) + end];
      while (start != none && end > start) node_device[order_[--end]] = device;
    }
    return end == 0;
  }

 private:
  /// For each position, the change in the cost of copying what is alive there. Sums may wrap.
  constexpr Vector<u64> crossings(u32 device) const {
    Vector<u64> change(least_.size() + 1);
    for (u32 value = 0; (graph_.own_memory & bit(device)) != 0 && value < graph_.values; ++value) {
      u32 first = graph_.nodes;
      u32 last = 0;
      for (const u32 node : graph_.users[value]) {
        if (position_[node] < first) first = position_[node];
        if (position_[node] > last) last = position_[node];
      }
      if (first >= last) continue;
      change[first + 1] += prices_.scaled(graph_.copy_cost(value, device));
      change[last + 1] -= prices_.scaled(graph_.copy_cost(value, device));
    }
    return change;
  }

  /// The best start for each end is the minimum of a sliding window, kept in a monotone queue.
  constexpr void add_stretch(u32 device, u64 room) {
    const Vector<u64> change = crossings(device);
    const u64 launch = prices_.scaled(graph_.problem.devices[device].launch);
    Vector<u64> entry(least_.size());  // For a start: its cost, less `run` there.
    Vector<u32> queue(least_.size());
    u32 head = 0;
    u32 tail = 0;
    u32 earliest = 0;
    u64 crossing = 0;
    u64 run = 0;
    u64 load = 0;
    for (u32 end = 0; end <= graph_.nodes; ++end) {
      crossing += change[end];
      if (least_[end] != unlimited) {
        entry[end] = bit(62) + least_[end] + crossing + launch - run;
        while (head < tail && entry[queue[tail - 1]] > entry[end]) --tail;
        queue[tail++] = end;
      }
      while (head < tail && queue[head] < earliest) ++head;
      if (head < tail && entry[queue[head]] + run + crossing - bit(62) < least_[end]) {
        least_[end] = entry[queue[head]] + run + crossing - bit(62);
        start_[(device * least_.size()) + end] = queue[head];
      }
      if (end == graph_.nodes) break;
      const u32 node = order_[end];
      const u32 runner =
          prices_.allows(node, device) ? device : lowest_bit(prices_.devices_left(node));
      run += prices_.scaled(graph_.node_cost(node, runner));
      if (room == unlimited) continue;
      while (earliest < end && weight(end, device) > room - load)
        load -= weight(earliest++, device);
      if (weight(end, device) > room) {
        earliest = end + 1;
      } else {
        load += weight(end, device);
      }
    }
  }

  constexpr u64 weight(u32 position, u32 device) const {
    return prices_.allows(order_[position], device) ? prices_.weight(order_[position]) : 0;
  }

  const Graph& graph_;
  std::span<const u32> order_;
  const CapacityPrices& prices_;
  Vector<u32> position_;
  Vector<u64> least_;  // For each prefix of the order, with the devices so far.
  Vector<u32> start_;  // [device * (nodes + 1) + end], or `none` for an empty stretch.
};

}  // namespace stepgraph::detail::placing
