// Deciding which device runs what.
#pragma once

#include <cstddef>
#include <span>

#include "stepgraph/core/compiler.hpp"
#include "stepgraph/core/limits.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/schedule/arena_room.hpp"
#include "stepgraph/schedule/make_placement_problem.hpp"
#include "stepgraph/schedule/options.hpp"
#include "stepgraph/schedule/parts.hpp"
#include "stepgraph/schedule/pins.hpp"
#include "stepgraph/schedule/step_orderer.hpp"
#include "stepgraph/schedule/weights.hpp"
#include "stepgraph/solve/place.hpp"

namespace stepgraph::detail {

/// Of an `If` or a `While` whose graphs cost `first` and `second`.
constexpr u64 interpreted_cost(const OperationRecord& operation, u64 first, u64 second, u64 test) {
  const u64 both = add(first, second);
  return operation.kind == OperationKind::if_then_else
             ? add(both / 2, test)
             : add(multiply(add(both, test), operation.expected_trips), first);
}

/// On one queue, the three prices are the same.
constexpr Goal goal_of(const CostTable& costs, const ScheduleOptions& options) {
  bool several = false;
  for (u32 device = 0; device < costs.device_count(); ++device)
    several = several || costs.queue(device) != 0;
  if (!several || !options.overlaps()) return Goal::sum;
  return options.objective == Objective::throughput ? Goal::period : Goal::latency;
}

/// Places nested graphs first. What they cost is then the price of interpreting the operation
/// around them, which competes with any device that would take it whole.
class Partitioner {
 public:
  /// `arguments` is from `argument_spaces()`. `search` gives the goal and the effort. `arenas` is
  /// null if no space is limited.
  constexpr Partitioner(const GraphData& data, const CostTable& costs,
                        const ScheduleOptions& options, std::span<const SpaceId> arguments,
                        const PlaceOptions& search, ArenaRoom* arenas)
      : data_(data),
        costs_(costs),
        options_(options),
        arguments_(arguments),
        search_(search),
        arenas_(arenas),
        placed_(data.graphs.size()),
        weights_(data, costs),
        orderer_(data) {}

  constexpr Result<Partition> run() {
    if (weights_.are_limited() && data_.graphs.size() > 1) reserve_room();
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
    u32 first_device = none;  // The most preferred one that it uses.
    u64 spaces = 0;           // A bit for each that its steps are in.
    u64 handover = 0;         // The part of its cost that takes its arguments from and to the host.
    Text failure;
  };

  /// Weights that have only one place to go get it before any graph can fill it with others.
  constexpr void reserve_room() {
    Vector<u64> takers(data_.graphs.size());  // The devices that could take each graph whole.
    for (u32 graph = 0; graph < count(data_.graphs); ++graph) {
      for (const u32& id : data_.graphs[graph].order) {
        u64 able = takers[graph];
        for (u32 device = 0; device < costs_.device_count(); ++device) {
          if (costs_.supports(id, device)) able |= placing::bit(device);
        }
        const OperationRecord& operation = data_.operations[id];
        if (operation.kind != OperationKind::ordinary) {
          takers[operation.first] = takers[operation.second] = able;
        } else if (bits_set(able) == 1) {
          const u32 device = lowest_bit(able);
          if (weights_.extra({&id, 1}, device) <= weights_.room(device))
            weights_.hold({&id, 1}, device);
        }
      }
    }
  }

  STEPGRAPH_COLD constexpr void place_graph(u32 graph) {
    Placed& placed = placed_[graph];
    const JaggedArray nodes = nodes_of(data_, data_.graphs[graph]);
    if (nodes.size() == 0) return;
    Vector<SpaceId> interpreters;
    for (u32 node = 0; node < nodes.size(); ++node) {
      const SpaceId space = space_of_control(nodes[node][0]);
      if (space != host_space && place_of(interpreters, space) == none &&
          costs_.device_count() + interpreters.size() < limits::devices) {
        interpreters.push_back(space);
      }
    }
    PlacementProblem problem =
        make_placement_problem(data_, costs_, options_.objective, graph, nodes, interpreters);
    weights_.describe(nodes, problem);
    for (u32 node = 0; node < nodes.size(); ++node) {
      if (nodes[node].size() == 1) offer_to_interpret(problem, interpreters, node, nodes[node][0]);
    }
    if (graph == 0) price_residents(data_.graphs[0], costs_, arguments_, problem);
    if (arenas_ != nullptr) arenas_->describe(graph, nodes, problem);
    const PlaceOutcome outcome = place(problem, place_options(graph));
    if (outcome.stuck_node != none) {
      placed.failure = explain_failure(nodes[outcome.stuck_node]);
    } else {
      keep(placed, nodes, outcome.solution);
      if (graph != 0) placed.handover = handover_of(graph, problem, placed);
      if (arenas_ != nullptr) arenas_->note(graph, outcome.peaks);
    }
  }

  constexpr PlaceOptions place_options(u32 graph) const {
    PlaceOptions result = search_;
    result.seed = options_.seed + graph;
    if (options_.placement == Placement::priority) result.rule = PlacementRule::priority;
    if (options_.placement == Placement::random) result.rule = PlacementRule::random;
    result.devices_by_sum = options_.objective == Objective::energy;
    // The nested graphs share one effort between them.
    if (graph != 0 && result.effort != 0) result.effort = 1 + (result.effort / placed_.size());
    return result;
  }

  static constexpr u32 place_of(std::span<const SpaceId> spaces, SpaceId space) {
    for (u32 index = 0; index < count(spaces); ++index) {
      if (spaces[index] == space) return index;
    }
    return none;
  }

  /// Where an `If` or a `While` takes its arguments and leaves its results: in the space of its
  /// graphs, if they have just one and stack nothing. Otherwise, and for other operations, the
  /// host.
  constexpr SpaceId space_of_control(u32 id) const {
    const OperationRecord& operation = data_.operations[id];
    if (operation.kind == OperationKind::ordinary) return host_space;
    const u64 spaces = placed_[operation.first].spaces | placed_[operation.second].spaces;
    const bool stacks =
        operation.kind == OperationKind::while_loop && data_.writes[id].size() > operation.carried;
    return stacks || bits_set(spaces) != 1 ? host_space : SpaceId(lowest_bit(spaces));
  }

  /// For a nested graph in one space. A loop's test still goes to the host.
  constexpr u64 handover_of(u32 index, const PlacementProblem& problem,
                            const Placed& placed) const {
    const GraphRecord& graph = data_.graphs[index];
    const u32 device = costs_.space(SpaceId(lowest_bit(placed.spaces))).device.value_or(none);
    const bool is_branch = data_.operations[graph.parent].kind == OperationKind::if_then_else;
    u64 total = 0;
    for (u32 value = 0; value < graph.operand_count && device != none; ++value) {
      const u32 operand = graph.first_operand + value;
      const PlacementProblem::Value& given = problem.values[value];
      const bool comes = given.follows == none && data_.operands[operand].constant == none &&
                         !data_.readers[operand].empty();
      if (given.producer == none ? comes : is_branch && given.ends_on_host)
        total = add(total, problem.copy_cost[(value * problem.devices.size()) + device]);
    }
    return total < placed.cost ? total : placed.cost;
  }

  constexpr void offer_to_interpret(PlacementProblem& problem,
                                    std::span<const SpaceId> interpreters, u32 node, u32 id) const {
    if (!is_interpretable(data_, id)) return;
    const OperationRecord& operation = data_.operations[id];
    const Placed& first = placed_[operation.first];
    const Placed& second = placed_[operation.second];
    if (!first.failure.empty() || !second.failure.empty()) return;
    for (const OperationOnDevice& pin : options_.pinned) {
      if (id_of(data_, pin.operation) == id) return;
    }
    const u32 place = place_of(interpreters, space_of_control(id));
    const auto own = [&](const Placed& of) { return of.cost - (place == none ? 0 : of.handover); };
    const u64 cost =
        interpreted_cost(operation, own(first), own(second), control_cost.in(options_.objective));
    const u32 interpreter = costs_.device_count() + (place == none ? 0 : 1 + place);
    u64* const row = problem.node_cost.data() + (node * problem.devices.size());
    row[interpreter] = cost == impossible ? impossible - 1 : cost;
    if (place != none && operation.kind == OperationKind::if_then_else) {
      // The condition is read on the host, not there.
      const u32 value = data_.reads[id][0] - data_.graphs[operation.graph].first_operand;
      problem.copy_cost[(value * problem.devices.size()) + problem.devices[interpreter].memory] = 0;
    }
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
      if (device >= costs_.device_count()) {
        for (const u32& id : members) {
          placed.spaces |=
              placing::bit(device == costs_.device_count() ? 0 : space_of_control(id).value());
          placed.parts.add(interpreted, std::span(&id, 1));
          uses(placed_[data_.operations[id].first].first_device);
          uses(placed_[data_.operations[id].second].first_device);
        }
        continue;
      }
      // With arenas, placement has counted on its own order.
      if (options_.reorder && arenas_ == nullptr && !costs_.device(device).takes_whole_steps)
        orderer_.reorder(members);
      placed.parts.add(device, members);
      placed.spaces |= placing::bit(costs_.space_of(device).value());
      uses(device);
      if (weights_.room(device) != unlimited) weights_.hold(members, device);
    }
  }

  constexpr Text explain_failure(std::span<const u32> members) {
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
                         reason_of(members, device, weights_.extra(members, none))));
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
  std::span<const SpaceId> arguments_;
  PlaceOptions search_;
  ArenaRoom* arenas_;
  Vector<Placed> placed_;
  Weights weights_;
  StepOrderer orderer_;
};

}  // namespace stepgraph::detail
