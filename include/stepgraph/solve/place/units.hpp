// Finds the sets of nodes that must share a step: taken groups, with whatever lies between
// their nodes on the same device.
#pragma once

#include <span>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/components.hpp"
#include "stepgraph/solve/place/graph.hpp"

namespace stepgraph::detail::placing {

/// Links each taken group into a ring. Units are then the strongly connected components, in a
/// runnable order. A component that spans two devices is a cycle
/// that no steps could run, so its rings are cut.
class Units {
 public:
  constexpr Units(const Graph& graph, const u32* node_device)
      : graph_(graph), node_device_(node_device), ring_(graph.nodes, none) {
    const PlacementProblem& problem = graph.problem;
    for (u32 group = 0; group < problem.groups.size(); ++group) {
      const std::span<const u32> members = problem.groups[group];
      if (members.empty() || node_device[members[0]] != problem.group_device[group]) continue;
      u32 previous = members.back();
      for (const u32 node : members) {
        ring_[previous] = node;
        previous = node;
      }
    }
    do {
      find_components();
    } while (cut_mixed_rings());
  }

  /// For each unit, the earlier units that it reads from.
  constexpr JaggedArray before() const {
    JaggedArray result;
    for (u32 unit = 0; unit < members_.size(); ++unit) {
      for (const u32 node : members_[unit]) {
        for (const u32 producer : graph_.before[node]) {
          if (unit_of_[producer] != unit) result.push(unit_of_[producer]);
        }
      }
      result.close();
    }
    return result;
  }

  constexpr u32 unit_of(u32 node) const { return unit_of_[node]; }
  constexpr u32 device(u32 unit) const { return node_device_[members_[unit][0]]; }

 private:
  constexpr void find_components() {
    JaggedArray edges;
    for (u32 node = 0; node < graph_.nodes; ++node) {
      for (const u32 producer : graph_.before[node]) edges.push(producer);
      if (ring_[node] != none) edges.push(ring_[node]);
      edges.close();
    }
    unit_of_ = components_of(edges);
    JaggedArray units;
    u32 unit_count = 0;
    for (const u32& unit : unit_of_) {
      units.add({&unit, 1});
      if (unit >= unit_count) unit_count = unit + 1;
    }
    members_ = units.inverted(unit_count);
  }

  constexpr bool cut_mixed_rings() {
    bool cut = false;
    for (u32 unit = 0; unit < members_.size(); ++unit) {
      bool mixed = false;
      for (const u32 node : members_[unit]) mixed = mixed || node_device_[node] != device(unit);
      if (!mixed) continue;
      for (const u32 node : members_[unit]) ring_[node] = none;
      cut = true;
    }
    return cut;
  }

  const Graph& graph_;
  const u32* node_device_;
  Vector<u32> ring_;
  Vector<u32> unit_of_;
  JaggedArray members_;
};

}  // namespace stepgraph::detail::placing
