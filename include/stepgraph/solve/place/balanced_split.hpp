// Cuts an order of the nodes into one stretch for each queue, so that the busiest has least to do.
#pragma once

#include <span>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/place/assigner.hpp"
#include "stepgraph/solve/place/graph.hpp"

namespace stepgraph::detail::placing {

/// Bisects on the period. Each device in turn takes the longest stretch that it can run within it,
/// with the copies at both ends. Groups and support are ignored: the answer is only a hint.
class BalancedSplit {
 public:
  constexpr BalancedSplit(const Graph& graph, std::span<const u32> order, const Assigner& assigner)
      : graph_(graph), order_(order), assigner_(assigner), position_(graph.nodes) {
    for (u32 position = 0; position < graph.nodes; ++position)
      position_[order[position]] = position;
    u64 queues = 0;
    for (u32 device = 0; device < graph.devices; ++device) {
      const bool taken = (queues & bit(graph.queue[device])) != 0;
      if (taken || graph.problem.devices[device].is_barrier || !is_usable(device)) continue;
      queues |= bit(graph.queue[device]);
      devices_.push_back(device);
      crossings_.push_back(graph.crossings(position_, device));
    }
  }

  /// Returns false if no period up to `most` will do.
  constexpr bool cut(u64 most, Vector<u32>& node_device) const {
    if (!fill(most, node_device)) return false;
    for (u64 least = 0; most - least > 1 + (most >> 12U);) {
      const u64 middle = least + ((most - least) / 2);
      (fill(middle, node_device) ? most : least) = middle;
    }
    return fill(most, node_device);
  }

 private:
  constexpr bool is_usable(u32 device) const {
    for (u32 node = 0; node < graph_.nodes; ++node) {
      if ((assigner_.devices_left(node) & bit(device)) != 0) return true;
    }
    return false;
  }

  constexpr bool fill(u64 period, Vector<u32>& node_device) const {
    u32 start = 0;
    for (u32 index = 0; index < count(devices_); ++index) {
      const u32 device = devices_[index];
      const Vector<u64>& crossing = crossings_[index];
      u64 load = add(graph_.problem.devices[device].launch, crossing[start]);
      u64 weight = 0;
      u32 end = start;
      for (u32 position = start; position < graph_.nodes && load <= period; ++position) {
        const u32 node = order_[position];
        if ((assigner_.devices_left(node) & bit(device)) != 0) {
          load = add(load, graph_.node_cost(node, device));
          weight = add(weight, graph_.weight[node]);
        }
        if (weight > graph_.problem.devices[device].weight_capacity) break;
        if (add(load, crossing[position + 1]) <= period) end = position + 1;
      }
      for (; start < end; ++start) node_device[order_[start]] = device;
    }
    return start == graph_.nodes;
  }

  const Graph& graph_;
  std::span<const u32> order_;
  const Assigner& assigner_;
  Vector<u32> position_;
  Vector<u32> devices_;
  Vector<Vector<u64>> crossings_;  // For each of `devices_`.
};

}  // namespace stepgraph::detail::placing
