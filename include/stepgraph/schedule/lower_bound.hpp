// A price that no plan of a model can beat.
#pragma once

#include <span>

#include "stepgraph/core/compiler.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/schedule/partition.hpp"
#include "stepgraph/schedule/records.hpp"
#include "stepgraph/solve/place/lower_bound.hpp"

namespace stepgraph::detail {

/// In the unit of `objective`, for a model that can be placed. With control flow, it leaves out
/// copies and capacities, which depend on the graphs around and within. `slots` are a
/// schedule's, and tell which inputs and outputs are resident: it leaves out their copies too.
STEPGRAPH_COLD constexpr u64 lower_bound(const GraphData& data, const CostTable& costs,
                                         Objective objective, Goal goal,
                                         std::span<const SlotRecord> slots = {}) {
  const bool is_flat = data.graphs.size() == 1;
  Vector<u64> bounds(data.graphs.size());
  for (u32 graph = count(data.graphs); graph-- > 0;) {
    const JaggedArray nodes = nodes_of(data, data.graphs[graph]);
    if (nodes.size() == 0) continue;
    PlacementProblem problem = make_placement_problem(data, costs, objective, graph, nodes);
    if (is_flat) Weights(data, costs).describe(nodes, problem);
    if (!is_flat) problem.copy_cost = Vector<u64>(problem.copy_cost.size());
    for (const SlotRecord& slot : slots.first(is_flat ? slots.size() : 0)) {
      const bool is_argument =
          slot.kind == LocationKind::model_input || slot.kind == LocationKind::model_output;
      if (!is_argument || slot.is_on_host()) continue;
      for (u32 device = 0; device < count(problem.devices); ++device)
        problem.copy_cost[(slot.operand * problem.devices.size()) + device] = 0;
    }
    bool runs = true;
    for (u32 node = 0; node < nodes.size(); ++node) {
      u64* const row = problem.node_cost.data() + (node * problem.devices.size());
      if (nodes[node].size() == 1 && is_interpretable(data, nodes[node][0])) {
        const OperationRecord& control = data.operations[nodes[node][0]];
        // The library's own work is on no device's queue.
        const u64 test = goal == Goal::period ? 0 : control_cost.in(objective);
        row[costs.device_count()] =
            interpreted_cost(control, bounds[control.first], bounds[control.second], test);
      }
      bool able = false;
      for (u32 device = 0; device < count(problem.devices); ++device)
        able = able || row[device] != impossible;
      runs = runs && able;
    }
    const placing::Graph relations(problem);
    placing::LowerBounds least(relations);
    bounds[graph] = !runs                                ? impossible
                    : goal == Goal::latency              ? least.latency()
                    : goal == Goal::period && graph == 0 ? least.period()
                                                         : least.sum();
  }
  return bounds[0];
}

}  // namespace stepgraph::detail
