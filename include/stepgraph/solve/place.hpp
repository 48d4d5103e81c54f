// Decides which device runs each node, and in which steps.
#pragma once

#include "stepgraph/core/effort.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/form_steps.hpp"
#include "stepgraph/solve/place/assigner.hpp"
#include "stepgraph/solve/place/balanced_split.hpp"
#include "stepgraph/solve/place/graph.hpp"
#include "stepgraph/solve/place/search.hpp"
#include "stepgraph/solve/place/simulator.hpp"
#include "stepgraph/solve/placement_problem.hpp"

namespace stepgraph::detail {

/// Every rule respects support, groups and capacities.
enum class PlacementRule : u8 {
  cost,      ///< Never dearer than one device alone, than `priority` or than `fastest`.
  priority,  ///< The first device that supports a node and has room.
  random,
  fastest,  ///< For each node on its own.
};

/// The least effort that still searches: one narrow pass. Use it in constant evaluation.
inline constexpr u64 least_effort = 1;

/// Which of a timeline's prices is minimised.
enum class Goal : u8 { sum, latency, period };

struct PlaceOptions {
  PlacementRule rule = PlacementRule::cost;
  u64 seed = 0;  ///< For `random`.
  /// For `cost`, in units of work of a few nanoseconds. 0 only compares the simple answers.
  u64 effort = default_placement_effort;
  Goal goal = Goal::sum;
};

struct PlaceOutcome {
  PlacementSolution solution;
  u32 stuck_node = none;  ///< If nothing feasible was found, a node that had no device left.
};

namespace placing {

/// By the four highest bits of the weight, which is as fine as packing needs.
constexpr Vector<u32> heaviest_first(const Graph& graph) {
  JaggedArray classes;
  for (const u64 weight : graph.problem.node_weight) {
    const u32 bits = CapacityPrices::bits(weight);
    const u64 fraction = bits > 4 ? (weight >> (bits - 4)) % 8 : weight % 8;
    classes.push((65 * 8) - 1 - ((bits * 8) + static_cast<u32>(fraction)));
    classes.close();
  }
  const JaggedArray nodes = classes.inverted(65 * 8);
  Vector<u32> order;
  for (u32 weight_class = 0; weight_class < nodes.size(); ++weight_class) {
    for (const u32 node : nodes[weight_class]) order.push_back(node);
  }
  return order;
}

/// If the rule runs out of room, treats the problem as bin packing.
constexpr void follow_rule(const Graph& graph, Assigner& assigner, Rule rule, u64 seed,
                           Search& search) {
  Vector<u32> node_device;
  bool found = assigner.complete(rule, seed, {}, node_device);
  if (!found) {
    const Vector<u32> order = heaviest_first(graph);
    const u32 attempts = 2 + (4096 / (graph.nodes + 128));
    for (u32 attempt = 0; !found && attempt < attempts; ++attempt) {
      const Rule packing = attempt == 0   ? Rule::preferred
                           : attempt == 1 ? Rule::most_room
                                          : Rule::random;
      found = assigner.complete(packing, attempt, order, node_device);
    }
  }
  if (found) search.consider(node_device);
}

}  // namespace placing

/// The problem has at most 64 devices. The same problem and options give the same outcome.
constexpr PlaceOutcome place(const PlacementProblem& problem, const PlaceOptions& options) {
  using placing::Rule;
  const placing::Graph graph(problem);
  placing::Assigner assigner(graph);
  if (assigner.stuck_node() != none) return {{}, assigner.stuck_node()};
  placing::Search search(graph, assigner);
  const Rule rule = options.rule == PlacementRule::random    ? Rule::random
                    : options.rule == PlacementRule::fastest ? Rule::fastest
                                                             : Rule::preferred;
  placing::follow_rule(graph, assigner, rule, options.seed, search);
  const bool has_choice =
      options.rule == PlacementRule::cost && graph.devices > 1 && graph.nodes != 0;
  for (u32 device = 0; has_choice && device < graph.devices; ++device) {
    search.consider(Vector<u32>(graph.nodes, device));
  }
  if (has_choice) placing::follow_rule(graph, assigner, Rule::fastest, 0, search);
  if (!search.found()) return {{}, assigner.stuck_node()};
  if (has_choice && options.effort != 0) search.improve(options.effort);
  if (has_choice && options.goal == Goal::period) {
    const Vector<u32> order = placing::depth_first_order(graph);
    Vector<u32> hint(graph.nodes);
    placing::Simulator simulator(graph);
    const auto period = [&](const PlacementSolution& solution) {
      return simulator.run(placing::to_listing(solution, graph.nodes)).prices().period;
    };
    if (placing::BalancedSplit(graph, order, assigner).cut(search.solution().cost, hint) &&
        assigner.complete(Rule::hinted, 0, order, hint)) {
      const PlacementSolution split = form_steps(problem, hint);
      if (period(split) < period(search.solution())) return {split, none};
    }
  }
  return {search.solution(), none};
}

}  // namespace stepgraph::detail
