// The weights that each device holds, as nodes come and go.
#pragma once

#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/place/graph.hpp"

namespace stepgraph::detail::placing {

/// A constant counts once on a device. The totals wrap, so that taking away undoes adding.
class Holdings {
 public:
  constexpr explicit Holdings(const Graph& graph)
      : problem_(graph.problem), devices_(graph.devices), bytes_(graph.devices) {
    for (const PlacementProblem::Constant& constant : problem_.constants) {
      for (u32 device = 0; device < devices_; ++device) {
        readers_.push_back((constant.held_by & bit(device)) != 0 ? 1 : 0);
      }
    }
  }

  constexpr u64 bytes(u32 device) const { return bytes_[device]; }

  /// What a node would add to a device.
  constexpr u64 extra(u32 node, u32 device) const {
    u64 total = problem_.node_weight[node];
    if (readers_.empty()) return total;
    for (const u32 constant : problem_.constants_of[node]) {
      if (readers_[at(constant, device)] == 0)
        total = add(total, problem_.constants[constant].bytes);
    }
    return total;
  }

  constexpr void put(u32 node, u32 device) {
    bytes_[device] += extra(node, device);
    if (readers_.empty()) return;
    for (const u32 constant : problem_.constants_of[node]) ++readers_[at(constant, device)];
  }

  constexpr void take(u32 node, u32 device) {
    if (!readers_.empty()) {
      for (const u32 constant : problem_.constants_of[node]) --readers_[at(constant, device)];
    }
    bytes_[device] -= extra(node, device);
  }

 private:
  constexpr std::size_t at(u32 constant, u32 device) const {
    return (std::size_t{constant} * devices_) + device;
  }

  const PlacementProblem& problem_;
  u32 devices_;
  Vector<u64> bytes_;
  Vector<u32> readers_;
};

constexpr bool weights_fit(const Graph& graph, const u32* node_device) {
  Holdings holdings(graph);
  for (u32 node = 0; node < graph.nodes; ++node) {
    const u32 device = node_device[node];
    const u64 capacity = graph.problem.devices[device].weight_capacity;
    if (capacity == unlimited) continue;
    if (holdings.extra(node, device) > capacity - holdings.bytes(device)) return false;
    holdings.put(node, device);
  }
  return true;
}

}  // namespace stepgraph::detail::placing
