// Decides which device runs each node, and in which steps.
#pragma once

#include "stepgraph/core/effort.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/form_steps.hpp"
#include "stepgraph/solve/place/assigner.hpp"
#include "stepgraph/solve/place/concurrent.hpp"
#include "stepgraph/solve/place/graph.hpp"
#include "stepgraph/solve/place/search.hpp"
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

struct PlaceOptions {
  PlacementRule rule = PlacementRule::cost;
  u64 seed = 0;  ///< For `random`.
  /// For `cost`, in units of work of a few nanoseconds. 0 only compares the simple answers.
  u64 effort = default_placement_effort;
  /// Under any rule but `cost`, and with `devices_by_sum`, it decides only the steps and their
  /// order.
  Goal goal = Goal::sum;
  bool devices_by_sum = false;
};

struct PlaceOutcome {
  PlacementSolution solution;
  u32 stuck_node = none;  ///< If nothing feasible was found, a node that had no device left.
  /// For each arena, the most bytes alive. If nothing was found that fits, some are over, by as
  /// little as was found.
  Vector<u64> peaks{};
};

namespace placing {

/// By the four highest bits of the weight, which is as fine as packing needs.
constexpr Vector<u32> heaviest_first(const Graph& graph) {
  JaggedArray classes;
  for (const u64 weight : graph.weight) {
    const u32 bits = bit_length(weight);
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

/// For when the weights fit in so few ways that no rule finds one.
constexpr void search_for_room(const Graph& graph, const Assigner& assigner, u64 effort,
                               Search& search) {
  PlacementProblem roomy = graph.problem;
  for (PlacementProblem::Device& device : roomy.devices) device.weight_capacity = unlimited;
  for (std::size_t cell = 0; cell < roomy.node_cost.size(); ++cell) {
    const u64 left = assigner.devices_left(static_cast<u32>(cell / graph.devices));
    if ((left >> (cell % graph.devices) & 1U) == 0) roomy.node_cost[cell] = impossible;
  }
  const Graph roomy_graph(roomy);
  Vector<u32> start;
  if (!Assigner(roomy_graph).complete(Rule::random, 0, {}, start)) return;
  Random random;
  const Vector<u32> order = depth_first_order(graph);
  const Vector<u32> found = LoadSearch(graph, assigner, order, start, {.aim = Aim::fit}, random)
                                .run(annealing_effort(graph, effort));
  if (!found.empty()) search.consider(found);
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
  if (!search.found() && graph.has_limits && !assigner.is_overweight()) {
    placing::search_for_room(graph, assigner, options.effort, search);
  }
  if (!search.found()) return {{}, assigner.stuck_node()};
  const bool moves = has_choice && options.effort != 0;
  const bool moves_again = moves && options.goal != Goal::sum && !options.devices_by_sum;
  if (moves) search.improve(options.effort, !moves_again);
  search.reorder(options.effort, true, false);
  search.reorder(options.effort, false, options.rule == PlacementRule::cost && !moves_again);
  PlaceOutcome outcome{search.solution()};
  if (graph.nodes != 0 && (options.goal == Goal::latency || moves_again)) {
    placing::ConcurrentSearch concurrent(graph, assigner, options.effort);
    if (options.goal == Goal::period) {
      outcome.solution = concurrent.least_period(outcome.solution);
    } else {
      outcome.solution = concurrent.least_latency(outcome.solution, !moves_again);
    }
  }
  if (graph.arenas == 0) return outcome;
  placing::Occupancy occupancy(graph);
  occupancy.measure(placing::to_listing(outcome.solution, graph.nodes));
  outcome.peaks = occupancy.peaks();
  return outcome;
}

}  // namespace stepgraph::detail
