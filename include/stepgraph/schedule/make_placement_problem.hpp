// One graph and its costs, as a placement problem.
#pragma once

#include <cstddef>
#include <span>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/schedule/cost_table.hpp"
#include "stepgraph/schedule/nodes.hpp"
#include "stepgraph/solve/placement_problem.hpp"

namespace stepgraph::detail {

class PlacementProblemBuilder {
 public:
  constexpr PlacementProblemBuilder(const GraphData& data, const CostTable& costs,
                                    Objective objective, u32 graph, const JaggedArray& nodes)
      : data_(data),
        costs_(costs),
        objective_(objective),
        graph_(data.graphs[graph]),
        index_(graph),
        nodes_(nodes),
        node_of_(graph_.order.size()) {
    for (u32 node = 0; node < nodes_.size(); ++node) {
      for (const u32 id : nodes_[node]) node_of_[id - graph_.first_operation] = node;
    }
  }

  constexpr PlacementProblem build(std::span<const SpaceId> interpreters) const {
    PlacementProblem problem;
    bool has_control = false;
    for (const u32 id : graph_.order) has_control = has_control || is_interpretable(data_, id);
    for (u32 device = 0; device < costs_.device_count(); ++device) {
      const DeviceProfile& profile = costs_.device(device);
      problem.devices.push_back(
          {profile.launch.in(objective_), bool(profile.link), unlimited, costs_.queue(device)});
      if (profile.link) problem.devices.back().memory = space_of(device).device.value_or(none);
    }
    if (has_control) problem.devices.push_back({.is_barrier = true});
    for (const SpaceId space : interpreters.first(has_control ? interpreters.size() : 0)) {
      problem.devices.push_back({.own_memory = true,
                                 .queue = costs_.device_count(),
                                 .is_barrier = true,
                                 .memory = costs_.space(space).device.value_or(none)});
    }
    add_values(problem);
    add_nodes(problem);
    add_copy_costs(problem);
    for (u32 device = 0; device < costs_.device_count(); ++device) add_groups(problem, device);
    return problem;
  }

 private:
  constexpr u32 value_of(u32 operand) const { return operand - graph_.first_operand; }
  constexpr u32 node_of(u32 operation) const {
    return node_of_[operation - graph_.first_operation];
  }

  constexpr SpaceProfile space_of(u32 device) const {
    return costs_.space(costs_.space_of(device));
  }

  constexpr const OperationRecord* loop() const {
    if (graph_.parent == none) return nullptr;
    const OperationRecord& parent = data_.operations[graph_.parent];
    return parent.kind == OperationKind::while_loop ? &parent : nullptr;
  }

  constexpr void add_values(PlacementProblem& problem) const {
    problem.values.resize(graph_.operand_count);
    for (u32 value = 0; value < graph_.operand_count; ++value) {
      const u32 producer = data_.operands[graph_.first_operand + value].producer;
      if (producer != none) problem.values[value].producer = node_of(producer);
    }
    const auto carry = [&](u32 current, u32 next) {
      if (data_.operands[next].producer == none) return;
      problem.values[value_of(current)].follows = value_of(next);
    };
    const u32 carried = loop() != nullptr && loop()->second == index_ ? loop()->carried : 0;
    for (u32 i = 0; i < count(graph_.outputs); ++i) {
      if (i < carried) {
        carry(graph_.inputs[i], graph_.outputs[i]);
      } else {
        problem.values[value_of(graph_.outputs[i])].ends_on_host = true;
      }
    }
    for (u32 i = loop() == nullptr ? none : loop()->carried; i < count(graph_.inputs); ++i)
      problem.values[value_of(graph_.inputs[i])].lasts = true;
    if (index_ != 0) return;
    for (const StateRecord& state : data_.states) carry(state.current, state.next);
  }

  constexpr void add_nodes(PlacementProblem& problem) const {
    const std::size_t devices = problem.devices.size();
    problem.node_cost.resize(nodes_.size() * devices, impossible);
    problem.node_weight.resize(nodes_.size());
    u32 last_effect = none;
    for (u32 node = 0; node < nodes_.size(); ++node) {
      bool effect = false;
      for (const u32 id : nodes_[node]) {
        effect = effect || data_.operations[id].traits.side_effects;
        for (const u32 input : data_.reads[id]) {
          if (input == none || data_.operands[input].constant != none) continue;
          if (problem.values[value_of(input)].producer != node) problem.reads.push(value_of(input));
        }
      }
      if (effect) {
        if (last_effect != none) problem.reads.push(last_effect);
        last_effect = count(problem.values);
        problem.values.push_back({.producer = node});
      }
      problem.reads.close();
      for (u32 device = 0; device < costs_.device_count(); ++device) {
        problem.node_cost[(node * devices) + device] = node_cost(node, device);
      }
    }
  }

  constexpr u64 node_cost(u32 node, u32 device) const {
    u64 total = 0;
    for (const u32 id : nodes_[node]) {
      if (!costs_.supports(id, device)) return impossible;
      total = add(total, costs_.cost(id, device).in(objective_));
    }
    return total == impossible ? impossible - 1 : total;
  }

  constexpr void add_copy_costs(PlacementProblem& problem) const {
    const std::size_t devices = problem.devices.size();
    problem.copy_cost.resize(problem.values.size() * devices);
    for (u32 device = 0; device < devices; ++device) {
      if (!problem.devices[device].own_memory) continue;
      const Link link = costs_.device(problem.devices[device].memory).link.value_or(Link());
      for (u32 value = 0; value < graph_.operand_count; ++value) {
        const u64 bytes = data_.operands[graph_.first_operand + value].type.nominal_bytes();
        problem.copy_cost[(value * devices) + device] = link.copy_cost(bytes).in(objective_);
      }
      if (loop() == nullptr || loop()->expected_trips == 0) continue;
      // An invariant is copied once, before the loop.
      for (u32 i = loop()->carried; i < count(graph_.inputs); ++i) {
        problem.copy_cost[(value_of(graph_.inputs[i]) * devices) + device] /=
            loop()->expected_trips;
      }
    }
  }

  constexpr void add_groups(PlacementProblem& problem, u32 device) const {
    Vector<u32> leader;
    const auto find = [&](u32 node) {
      if (leader[node] == none) leader[node] = node;
      while (leader[node] != node) node = leader[node] = leader[leader[node]];
      return node;
    };
    for (u32 group = 0; group < costs_.group_count(); ++group) {
      const auto members = costs_.group(group);
      if (costs_.group_device(group) != device || members.empty()) continue;
      if (data_.operations[members[0]].graph != index_) continue;
      leader.resize(nodes_.size(), none);
      const u32 first = find(node_of(members[0]));
      for (const u32 id : members) {
        const u32 other = find(node_of(id));
        leader[other] = first;
      }
    }
    JaggedArray leader_of;
    for (u32 node = 0; node < count(leader); ++node) {
      if (leader[node] != none) leader_of.push(find(node));
      leader_of.close();
    }
    const JaggedArray merged = leader_of.inverted(count(leader));
    for (u32 node = 0; node < merged.size(); ++node) {
      if (merged[node].size() < 2) continue;
      problem.groups.add(merged[node]);
      problem.group_device.push_back(device);
    }
  }

  const GraphData& data_;
  const CostTable& costs_;
  Objective objective_;
  const GraphRecord& graph_;
  u32 index_;
  const JaggedArray& nodes_;
  Vector<u32> node_of_;
};

/// `nodes` are the graph's `nodes_of()`. Values are the graph's operands, counted from its first,
/// then one for each side effect. The device after the real ones is the library, and one
/// more follows for each space of `interpreters`, where it has its operands there. They can run
/// nothing yet. Nor are there weights or arenas yet.
constexpr PlacementProblem make_placement_problem(const GraphData& data, const CostTable& costs,
                                                  Objective objective, u32 graph,
                                                  const JaggedArray& nodes,
                                                  std::span<const SpaceId> interpreters = {}) {
  return PlacementProblemBuilder(data, costs, objective, graph, nodes).build(interpreters);
}

/// A problem has its inputs and outputs on the host. One that is resident in a device's memory is
/// free there instead, and its copy is charged to the nodes that make or read it elsewhere.
constexpr void price_residents(const GraphRecord& main, const CostTable& costs,
                               std::span<const SpaceId> arguments, PlacementProblem& problem) {
  const std::size_t devices = problem.devices.size();
  JaggedArray readers;
  for (u32 i = 0; i < count(arguments); ++i) {
    if (arguments[i] == host_space) continue;
    if (readers.size() == 0) readers = problem.reads.inverted(count(problem.values));
    const bool is_input = i < main.inputs.size();
    const u32 value =
        (is_input ? main.inputs[i] : main.outputs[i - main.inputs.size()]) - main.first_operand;
    const u32& producer = problem.values[value].producer;
    const std::span<const u32> users =
        is_input ? readers[value] : std::span(&producer, producer == none ? 0 : 1);
    const u32 memory = costs.space(arguments[i]).device.value_or(none);
    const u64 copy = problem.copy_cost[(value * devices) + memory];
    for (u32 device = 0; device < devices; ++device) {
      if (problem.devices[device].memory == memory) {
        problem.copy_cost[(value * devices) + device] = 0;
        continue;
      }
      for (const u32 node : users) {
        u64& cost = problem.node_cost[(node * devices) + device];
        if (add(cost, copy) != impossible) cost += copy / users.size();
      }
    }
  }
}

}  // namespace stepgraph::detail
