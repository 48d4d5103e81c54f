// Placed nodes in running order: as steps, or as one list.
#pragma once

#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/place/graph.hpp"

namespace stepgraph::detail::placing {

/// Steps as one list of nodes. A step ends where the device changes, and before a node that is cut.
struct Listing {
  Vector<u32> order;   ///< Runnable.
  Vector<u32> device;  ///< For each node.
  Vector<u8> cut;      ///< For each node.

  constexpr bool starts_step(u32 position) const {
    return position == 0 || cut[order[position]] != 0 ||
           device[order[position]] != device[order[position - 1]];
  }

  /// Whether the nodes of each step ascend.
  constexpr bool ascends() const {
    for (u32 position = 1; position < count(order); ++position) {
      if (order[position] < order[position - 1] && !starts_step(position)) return false;
    }
    return true;
  }
};

struct Steps {
  Vector<u32> device;  ///< For each step.
  Vector<u32> step_of;
  u64 launches = 0;
  Vector<u32> order{};  ///< Each step takes its nodes in this order, or if it is empty, ascending.
};

constexpr PlacementSolution to_solution(const Steps& steps, u64 cost) {
  const auto node_at = [&](u32 rank) { return steps.order.empty() ? rank : steps.order[rank]; };
  JaggedArray step_of;
  for (u32 rank = 0; rank < count(steps.step_of); ++rank) {
    step_of.push(steps.step_of[node_at(rank)]);
    step_of.close();
  }
  const JaggedArray ranks = step_of.inverted(count(steps.device));
  PlacementSolution solution{{}, steps.device, cost};
  for (u32 step = 0; step < ranks.size(); ++step) {
    for (const u32 rank : ranks[step]) solution.steps.push(node_at(rank));
    solution.steps.close();
  }
  return solution;
}

/// The order within a step is kept only if there are arenas, since nothing else depends on it.
constexpr Steps to_steps(const Graph& graph, const Listing& listing) {
  Steps steps{{}, Vector<u32>(graph.nodes)};
  if (graph.arenas != 0) steps.order = listing.order;
  for (u32 position = 0; position < graph.nodes; ++position) {
    const u32 node = listing.order[position];
    if (listing.starts_step(position)) {
      steps.device.push_back(listing.device[node]);
      steps.launches = add(steps.launches, graph.problem.devices[listing.device[node]].launch);
    }
    steps.step_of[node] = count(steps.device) - 1;
  }
  return steps;
}

constexpr Listing to_listing(const PlacementSolution& solution, u32 nodes) {
  Listing listing{{}, Vector<u32>(nodes), Vector<u8>(nodes)};
  for (u32 step = 0; step < solution.steps.size(); ++step) {
    for (const u32 node : solution.steps[step]) {
      listing.order.push_back(node);
      listing.device[node] = solution.step_device[step];
    }
    if (step != 0 && solution.step_device[step] == solution.step_device[step - 1]) {
      listing.cut[solution.steps[step][0]] = 1;
    }
  }
  return listing;
}

constexpr Listing to_listing(const Steps& steps) {
  return to_listing(to_solution(steps, 0), count(steps.step_of));
}

}  // namespace stepgraph::detail::placing
