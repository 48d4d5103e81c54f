// Deciding which device runs what.
#pragma once

#include <cstddef>
#include <span>

#include "stepgraph/core/limits.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/schedule/make_placement_problem.hpp"
#include "stepgraph/schedule/options.hpp"
#include "stepgraph/schedule/parts.hpp"
#include "stepgraph/schedule/pins.hpp"
#include "stepgraph/schedule/refine.hpp"
#include "stepgraph/solve/place.hpp"

namespace stepgraph {
namespace detail {

/// The library's own work for one test of a condition.
inline constexpr Cost control_cost = Duration::from_picoseconds(20'000);

/// Places nested graphs first. What they cost is then the price of interpreting the operation
/// around them, which competes with any device that would take it whole.
class Partitioner {
 public:
  constexpr Partitioner(const GraphData& data, const CostTable& costs,
                        const ScheduleOptions& options)
      : data_(data),
        costs_(costs),
        options_(options),
        placed_(data.graphs.size()),
        weight_(data.operations.size()),
        orderer_(data) {
    for (u32 device = 0; device < costs.device_count(); ++device) {
      room_.push_back(costs.device(device).weight_capacity);
    }
  }

  constexpr Result<Partition> run() {
    for (u32 graph = count(data_.graphs); graph-- > 0;) place_graph(graph);
    if (!placed_[0].failure.empty()) return Error(ErrorCode::unsupported, placed_[0].failure);
    Partition result;
    Vector<u8> runs(data_.graphs.size());
    runs[0] = 1;
    for (u32 graph = 0; graph < count(data_.graphs); ++graph) {
      const Partition& parts = placed_[graph].parts;
      for (u32 part = 0; runs[graph] != 0 && part < parts.size(); ++part) {
        result.add(parts.device(part), parts.operations(part));
        if (parts.device(part) != interpreted) continue;
        const OperationRecord& control = data_.operations[parts.operations(part)[0]];
        runs[control.first] = runs[control.second] = 1;
      }
    }
    return result;
  }

 private:
  struct Placed {
    Partition parts;
    u64 cost = 0;
    u64 weight = 0;
    u32 first_device = none;  // The most preferred one that it uses.
    Text failure;
  };

  [[gnu::cold]] constexpr void place_graph(u32 graph) {
    Placed& placed = placed_[graph];
    for (const u32 id : data_.graphs[graph].order) {
      weight_[id] = weigh(id);
      placed.weight = add(placed.weight, weight_[id]);
    }
    const JaggedArray nodes = nodes_of(data_, data_.graphs[graph]);
    if (nodes.size() == 0) return;
    PlacementProblem problem =
        make_placement_problem(data_, costs_, options_.objective, graph, nodes, room_, weight_);
    for (u32 node = 0; node < nodes.size(); ++node) {
      if (nodes[node].size() == 1) offer_to_interpret(problem, node, nodes[node][0]);
    }
    const PlaceOutcome outcome = place(problem, place_options(graph));
    if (outcome.stuck_node != none) {
      placed.failure = explain_failure(problem, outcome.stuck_node, nodes[outcome.stuck_node]);
    } else if (options_.overlap && options_.objective != Objective::throughput) {
      keep(placed, nodes, OverlapSplitter(problem, outcome.solution).split());
    } else {
      keep(placed, nodes, outcome.solution);
    }
  }

  constexpr u64 weigh(u32 id) const {
    const OperationRecord& operation = data_.operations[id];
    if (operation.kind != OperationKind::ordinary) {
      return add(placed_[operation.first].weight, placed_[operation.second].weight);
    }
    u64 total = operation.traits.weight_bytes;
    for (const u32 input : data_.reads[id]) {
      const u32 constant = input == none ? none : data_.operands[input].constant;
      if (constant != none) total = add(total, data_.constants[constant].length);
    }
    return total;
  }

  constexpr PlaceOptions place_options(u32 graph) const {
    PlaceOptions result{.seed = options_.seed + graph, .effort = options_.placement_effort};
    if (options_.placement == Placement::priority) result.rule = PlacementRule::priority;
    if (options_.placement == Placement::random) result.rule = PlacementRule::random;
    if (options_.objective == Objective::throughput) result.goal = Goal::period;
    // The nested graphs share one effort between them.
    if (graph != 0 && result.effort != 0) result.effort = 1 + (result.effort / placed_.size());
    return result;
  }

  constexpr void offer_to_interpret(PlacementProblem& problem, u32 node, u32 id) const {
    if (!is_interpretable(data_, id)) return;
    const OperationRecord& operation = data_.operations[id];
    const Placed& first = placed_[operation.first];
    const Placed& second = placed_[operation.second];
    if (!first.failure.empty() || !second.failure.empty()) return;
    for (const OperationOnDevice& pin : options_.pinned) {
      if (id_of(data_, pin.operation) == id) return;
    }
    const u64 test = control_cost.in(options_.objective);
    const u64 both = add(first.cost, second.cost);
    const u64 cost = operation.kind == OperationKind::if_then_else
                         ? add(both / 2, test)
                         : add(multiply(add(both, test), operation.expected_trips), first.cost);
    u64* const row = problem.node_cost.data() + (node * problem.devices.size());
    row[costs_.device_count()] = cost == impossible ? impossible - 1 : cost;
    for (u32 device = 0; device < costs_.device_count(); ++device) {
      // By priority, no device takes work away from a more preferred one by taking it whole.
      const bool outranked = first.first_device < device || second.first_device < device;
      if (options_.placement == Placement::random ||
          (options_.placement == Placement::priority && outranked)) {
        row[device] = impossible;
      }
    }
  }

  constexpr void keep(Placed& placed, const JaggedArray& nodes, const PlacementSolution& solution) {
    placed.cost = solution.cost;
    const auto uses = [&](u32 device) {
      if (device < placed.first_device) placed.first_device = device;
    };
    Vector<u32> members;
    for (u32 step = 0; step < solution.steps.size(); ++step) {
      const u32 device = solution.step_device[step];
      members.clear();
      for (const u32 node : solution.steps[step]) {
        for (const u32 id : nodes[node]) members.push_back(id);
      }
      if (device == costs_.device_count()) {
        for (const u32& id : members) {
          placed.parts.add(interpreted, std::span(&id, 1));
          uses(placed_[data_.operations[id].first].first_device);
          uses(placed_[data_.operations[id].second].first_device);
        }
        continue;
      }
      if (options_.reorder && !costs_.device(device).takes_whole_steps) orderer_.reorder(members);
      placed.parts.add(device, members);
      uses(device);
      if (room_[device] == unlimited) continue;
      for (const u32 id : members) room_[device] -= weight_[id];
    }
  }

  constexpr Text explain_failure(const PlacementProblem& problem, u32 node,
                                 std::span<const u32> members) const {
    const OperationRecord& operation = data_.operations[members[0]];
    if (members.size() == 1 && is_interpretable(data_, members[0])) {
      for (const u32 graph : {operation.first, operation.second}) {
        if (!placed_[graph].failure.empty()) return placed_[graph].failure;
      }
    }
    Text text = concat("no device can run ", data_.describe_operation(members[0]));
    if (members.size() > 1) {
      text.append(concat(" with the ", members.size() - 1, " more that objects tie to it"));
    }
    for (u32 device = 0; device < costs_.device_count(); ++device) {
      text.append(concat("\n  ", costs_.device(device).name, ": ",
                         reason_of(members, device, problem.node_weight[node])));
    }
    return text;
  }

  constexpr Text reason_of(std::span<const u32> members, u32 device, u64 weight) const {
    for (const u32 id : members) {
      if (costs_.supports(id, device)) continue;
      if (members.size() == 1) return Text(costs_.reason(id, device));
      return concat(data_.describe_operation(id), ": ", costs_.reason(id, device));
    }
    if (costs_.device(device).weight_capacity == unlimited) {
      return Text("it takes this only in a group, of which a member cannot go there");
    }
    return concat("no room for its ", weight,
                  " bytes of weights beside the others, or for its "
                  "group; the capacity is ",
                  costs_.device(device).weight_capacity);
  }

  const GraphData& data_;
  const CostTable& costs_;
  const ScheduleOptions& options_;
  Vector<Placed> placed_;
  Vector<u64> weight_;
  Vector<u64> room_;
  StepOrderer orderer_;
};

}  // namespace detail

/// Places every operation and forms the steps. Pure and deterministic. When nothing is feasible,
/// the error names an operation and every device's reason.
constexpr Result<Partition> partition(Graph graph, const CostTable& costs,
                                      const ScheduleOptions& options = {}) {
  if (costs.device_count() == 0 || costs.device_count() > limits::devices) {
    return Error(ErrorCode::invalid_argument, "a plan needs from 1 to ", limits::devices,
                 " devices, but has ", costs.device_count());
  }
  if (costs.operation_count() != graph.operation_count()) {
    return Error(ErrorCode::invalid_argument, "the costs are those of another model");
  }
  const bool has_pins = !options.pinned.empty() || !options.forbidden.empty();
  CostTable pinned;
  if (has_pins) {
    pinned = costs;
    STEPGRAPH_TRY(detail::apply_pins(graph.data(), options, pinned));
  }
  return detail::Partitioner(graph.data(), has_pins ? pinned : costs, options).run();
}

}  // namespace stepgraph
