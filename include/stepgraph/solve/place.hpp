// Decides which device runs each node, and in which steps.
#pragma once

#include <utility>
#include <vector>

#include "stepgraph/solve/form_steps.hpp"
#include "stepgraph/solve/place/assigner.hpp"
#include "stepgraph/solve/place/graph.hpp"
#include "stepgraph/solve/placement_problem.hpp"

namespace stepgraph::detail {

enum class PlacementRule : u8 { cost, priority, random, fastest };

struct PlaceOptions {
  PlacementRule rule = PlacementRule::cost;
  u64 seed = 0;
  u64 effort = 20'000'000;
};

struct PlaceOutcome {
  PlacementSolution solution;
  u32 stuck_node = none;
};

constexpr PlaceOutcome place(const PlacementProblem& problem, const PlaceOptions& options) {
  using placing::Taste;
  const placing::Graph graph(problem);
  placing::Assigner assigner(graph);
  if (assigner.stuck_node() != none) return {{}, assigner.stuck_node()};
  std::vector<u32> node_device;
  const Taste taste = options.rule == PlacementRule::priority ? Taste::preferred
                      : options.rule == PlacementRule::random ? Taste::random
                                                              : Taste::fastest;
  if (!assigner.complete(taste, options.seed, {}, 100'000, node_device)) {
    return {{}, assigner.stuck_node()};
  }
  PlacementSolution best = form_steps(problem, node_device);
  if (options.rule == PlacementRule::cost &&
      assigner.complete(Taste::preferred, 0, {}, 100'000, node_device)) {
    PlacementSolution other = form_steps(problem, node_device);
    if (other.cost <= best.cost) best = std::move(other);
  }
  return {std::move(best), none};
}

}  // namespace stepgraph::detail
