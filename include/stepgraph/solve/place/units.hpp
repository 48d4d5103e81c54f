// Finds the sets of nodes that must share a step: taken groups, with whatever lies between
// their nodes on the same device.
#pragma once

#include <span>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/place/graph.hpp"

namespace stepgraph::detail::placing {

/// Links each taken group into a ring. Units are then the strongly connected components, which
/// Tarjan's algorithm finds in a runnable order. A component that spans two devices is a cycle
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
    members_ = {};
    unit_of_ = Vector<u32>(graph_.nodes, none);
    Vector<u32> height(graph_.nodes, none);  // Where a node is in `open`.
    Vector<u32> low(graph_.nodes);
    Vector<u32> edge(graph_.nodes);
    Vector<u32> open;
    Vector<u32> path;
    for (u32 root = 0; root < graph_.nodes; ++root) {
      if (unit_of_[root] == none) path.push_back(root);
      while (!path.empty()) {
        const u32 node = path.back();
        if (height[node] == none) {
          height[node] = low[node] = count(open);
          open.push_back(node);
        }
        const u32 next = neighbour(node, edge[node]);
        if (next == none) {
          path.pop_back();
          if (low[node] == height[node]) close_unit(open, height[node]);
        } else if (height[next] == none) {
          path.push_back(next);
        } else {
          if (unit_of_[next] == none && low[next] < low[node]) low[node] = low[next];
          ++edge[node];
        }
      }
    }
  }

  constexpr u32 neighbour(u32 node, u32 edge) const {
    const std::span<const u32> producers = graph_.before[node];
    if (edge < producers.size()) return producers[edge];
    return edge == producers.size() ? ring_[node] : none;
  }

  constexpr void close_unit(Vector<u32>& open, u32 height) {
    for (; open.size() > height; open.pop_back()) {
      unit_of_[open.back()] = members_.size();
      members_.push(open.back());
    }
    members_.close();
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
