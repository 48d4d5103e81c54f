// Checks a placement against its problem by running it on paper. Shares no code with the solver.
#pragma once

#include <cstddef>
#include <span>

#include "stepgraph/core/result.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/placement_problem.hpp"

namespace stepgraph::detail {

class PlacementValidator {
 public:
  constexpr PlacementValidator(const PlacementProblem& problem, const PlacementSolution& solution)
      : problem_(problem),
        solution_(solution),
        step_of_(problem.reads.size(), none),
        turn_(step_of_) {}

  constexpr Status check() {
    STEPGRAPH_TRY(check_steps());
    STEPGRAPH_TRY(check_nodes());
    STEPGRAPH_TRY(check_groups());
    for (const PlacementProblem::Arena& arena : problem_.arenas) {
      const u64 peak = peak_of(arena);
      if (peak <= arena.capacity) continue;
      return Error(wrong, peak, " bytes are alive in an arena of ", arena.capacity);
    }
    const u64 actual = cost();
    if (actual == solution_.cost) return {};
    return Error(wrong, "the placement costs ", actual, ", not ", solution_.cost);
  }

 private:
  static constexpr ErrorCode wrong = ErrorCode::invalid_argument;

  constexpr u32 device_of(u32 node) const { return solution_.step_device[step_of_[node]]; }
  constexpr std::size_t cell(u32 row, u32 device) const {
    return (row * problem_.devices.size()) + device;
  }

  constexpr Status check_steps() {
    if (solution_.steps.size() != solution_.step_device.size()) {
      return Error(wrong, "the steps and their devices differ in number");
    }
    for (u32 step = 0, turns = 0; step < solution_.steps.size(); ++step) {
      if (solution_.steps[step].empty()) return Error(wrong, "step ", step, " is empty");
      if (solution_.step_device[step] >= problem_.devices.size()) {
        return Error(wrong, "step ", step, " is on an unknown device");
      }
      u32 least = 0;
      for (const u32 node : solution_.steps[step]) {
        if (node < least || node >= step_of_.size() || step_of_[node] != none) {
          return Error(wrong, "node ", node, " is unknown, repeated or out of order");
        }
        step_of_[node] = step;
        turn_[node] = turns++;
        if (problem_.arenas.empty() || problem_.keeps_order) least = node;
      }
    }
    return {};
  }

  constexpr Status check_nodes() const {
    Vector<u64> load(problem_.devices.size(), 0);
    Vector<u64> holders;
    for (const PlacementProblem::Constant& each : problem_.constants)
      holders.push_back(each.held_by);
    for (u32 node = 0; node < step_of_.size(); ++node) {
      if (step_of_[node] == none) return Error(wrong, "node ", node, " is in no step");
      const u32 device = device_of(node);
      if (problem_.node_cost[cell(node, device)] == impossible) {
        return Error(wrong, "node ", node, " is on a device that cannot run it");
      }
      load[device] = add(load[device], problem_.node_weight[node]);
      for (u32 i = 0; !holders.empty() && i < count(problem_.constants_of[node]); ++i) {
        const u32 constant = problem_.constants_of[node][i];
        if ((holders[constant] >> device & 1U) != 0) continue;
        holders[constant] |= u64{1} << device;
        load[device] = add(load[device], problem_.constants[constant].bytes);
      }
      if (load[device] > problem_.devices[device].weight_capacity) {
        return Error(wrong, "node ", node, " is on a device with no room for it");
      }
      for (const u32 value : problem_.reads[node]) {
        const u32 producer = problem_.values[value].producer;
        if (producer != none && (producer >= node || turn_[producer] > turn_[node])) {
          return Error(wrong, "node ", node, " reads a value before it is made");
        }
      }
    }
    return {};
  }

  constexpr Status check_groups() const {
    Vector<u32> taken(step_of_.size(), none);  // For each node, its group on its own device.
    Vector<u32> split;
    for (u32 group = 0; group < problem_.groups.size(); ++group) {
      const std::span<const u32> members = problem_.groups[group];
      u32 on_device = 0;
      bool one_step = true;
      for (const u32 node : members) {
        if (device_of(node) != problem_.group_device[group]) continue;
        ++on_device;
        taken[node] = group;
        one_step = one_step && step_of_[node] == step_of_[members[0]];
      }
      if (on_device != 0 && on_device != members.size()) {
        return Error(wrong, "group ", group, " is only partly on its device");
      }
      if (!one_step) split.push_back(group);
    }
    Vector<u32> seen(split.empty() ? 0 : 2 * step_of_.size(), none);
    for (const u32 group : split) {
      if (!on_cycle(group, taken, seen)) {
        return Error(wrong, "group ", group, " is split between steps without need");
      }
    }
    return {};
  }

  /// Whether a group depends on itself through another device, with every taken group as one node.
  /// The search visits `2 * node + 1` once it has left the group's device, and `2 * node` before.
  constexpr bool on_cycle(u32 group, const Vector<u32>& taken, Vector<u32>& seen) const {
    Vector<u32> queue;
    const auto visit = [&](u32 node, bool left) {
      const u32 entry = (2 * node) + (left || device_of(node) != problem_.group_device[group]);
      if (seen[entry] != group) queue.push_back(entry);
      seen[entry] = group;
    };
    visit(problem_.groups[group][0], false);
    for (u32 next = 0; next < count(queue); ++next) {
      const u32 node = queue[next] / 2;
      const bool left = queue[next] % 2 == 1;
      if (left && taken[node] == group) return true;
      for (const u32 value : problem_.reads[node]) {
        if (problem_.values[value].producer != none) visit(problem_.values[value].producer, left);
      }
      if (taken[node] == none) continue;
      const std::span<const u32> members = problem_.groups[taken[node]];
      for (const u32 member : members.first(node == members[0] ? members.size() : 1)) {
        visit(member, left);
      }
    }
    return false;
  }

  /// The device that makes the copies for the memory where the node runs, or `none` for the host's.
  constexpr u32 memory_of(u32 node) const {
    if (node == none || !problem_.devices[device_of(node)].own_memory) return none;
    const u32 shared = problem_.devices[device_of(node)].memory;
    return shared == none ? device_of(node) : shared;
  }

  constexpr u32 first_memory(u32 value) const {
    const PlacementProblem::Value& given = problem_.values[value];
    const bool carried = given.producer == none && given.follows != none;
    return memory_of(carried ? problem_.values[given.follows].producer : given.producer);
  }

  /// For each moment, the values that are used in one memory, and the nodes that run.
  struct Moments {
    JaggedArray values;
    JaggedArray nodes;

    constexpr void close() {
      values.close();
      nodes.close();
    }
  };

  constexpr Moments moments_in(u32 memory) const {
    Moments moments;
    const std::size_t memories = problem_.devices.size() + 1;
    Vector<bool> copied(problem_.values.size() * memories, false);
    const auto copy = [&](u32 value, u32 from, u32 to) {
      bool& done = copied[(value * memories) + (to == none ? memories - 1 : to)];
      if (!done && from != to && (from == memory || to == memory)) moments.values.push(value);
      done = true;
    };
    const auto bring = [&](u32 value, u32 to) {
      if (to == first_memory(value)) return;
      copy(value, first_memory(value), none);
      copy(value, none, to);
    };
    JaggedArray producers;
    for (u32 value = 0; value < count(problem_.values); ++value) {
      producers.add({&problem_.values[value].producer, 1});
      if (producers[value][0] == none && first_memory(value) == memory) moments.values.push(value);
    }
    const JaggedArray made = producers.inverted(count(step_of_));
    for (u32 step = 0; step < solution_.steps.size(); ++step) {
      const std::span<const u32> nodes = solution_.steps[step];
      for (const u32 node : nodes) {
        for (const u32 value : problem_.reads[node]) bring(value, memory_of(node));
      }
      moments.close();
      for (const u32 node : nodes) {
        moments.nodes.push(node);
        for (const std::span<const u32> side : {problem_.reads[node], made[node]}) {
          if (memory_of(node) != memory) break;
          for (const u32 value : side) moments.values.push(value);
        }
        if (node == nodes.back() || !problem_.devices[device_of(node)].takes_whole_steps)
          moments.close();
      }
    }
    for (u32 value = 0; value < count(problem_.values); ++value) {
      if (problem_.values[value].ends_on_host) bring(value, none);
    }
    moments.close();
    return moments;
  }

  struct Buffer {
    u32 owner = none;  // The value that it belongs to.
    u32 last = 0;      // Of the owner's uses, and of those of its views.
    bool is_carried = false;
  };

  constexpr Vector<Buffer> buffers_in(u32 memory, const Moments& moments) const {
    Vector<Buffer> buffers;
    for (u32 value = 0; value < count(problem_.values); ++value) buffers.push_back({value});
    for (u32 value = 0; value < count(buffers); ++value) {
      const PlacementProblem::Value& given = problem_.values[value];
      if (given.producer != none || given.follows == none || first_memory(value) != memory)
        continue;
      if (problem_.values[given.follows].producer == none) continue;
      buffers[value].is_carried = true;
      buffers[given.follows].owner = value;
    }
    for (u32 moment = 0; moment < moments.nodes.size(); ++moment) {
      for (const u32 node : moments.nodes[moment]) {
        const PlacementProblem::Footprint& own = problem_.footprints[cell(node, device_of(node))];
        if (memory_of(node) != memory || !own.is_view || !may_share(buffers, own)) continue;
        buffers[own.result].owner = buffers[own.source].owner;
      }
      for (const u32 value : moments.values[moment]) buffers[buffers[value].owner].last = moment;
    }
    return buffers;
  }

  static constexpr bool may_share(const Vector<Buffer>& buffers,
                                  const PlacementProblem::Footprint& footprint) {
    return footprint.source != none && !buffers[buffers[footprint.source].owner].is_carried &&
           buffers[footprint.result].owner == footprint.result;
  }

  /// What a whole step makes, reads and keeps to itself.
  constexpr bool is_inner(u32 value, std::span<const u32> uses) const {
    const u32 producer = problem_.values[value].producer;
    return producer != none && problem_.devices[device_of(producer)].takes_whole_steps &&
           uses.size() > 1 && uses.front() == uses.back();
  }

  constexpr u64 peak_of(const PlacementProblem::Arena& arena) const {
    const Moments moments = moments_in(arena.memory);
    const Vector<Buffer> buffers = buffers_in(arena.memory, moments);
    const JaggedArray uses = moments.values.inverted(count(buffers));
    Vector<u64> taken(moments.nodes.size());
    Vector<u64> freed(taken.size());
    for (u32 value = 0; value < count(buffers); ++value) {
      if (buffers[value].owner != value || uses[value].empty()) continue;
      if (first_memory(value) == arena.memory && is_inner(value, uses[value])) continue;
      const u64 bytes = arena.value_bytes[value] * (buffers[value].is_carried ? 2 : 1);
      const bool stays = buffers[value].is_carried || problem_.values[value].lasts;
      taken[stays ? 0 : uses[value][0]] += bytes;
      if (!stays) freed[buffers[value].last] += bytes;
    }
    u64 peak = 0;
    u64 alive = 0;
    for (u32 moment = 0; moment < count(taken); alive -= freed[moment++]) {
      alive += taken[moment];
      u64 extra = 0;
      u64 saved = 0;
      for (const u32 node : moments.nodes[moment]) {
        if (problem_.devices[device_of(node)].is_barrier && !arena.nested_bytes.empty())
          extra = arena.nested_bytes[node];
        const PlacementProblem::Footprint& own = problem_.footprints[cell(node, device_of(node))];
        if (memory_of(node) != arena.memory) continue;
        extra += own.scratch;
        if (own.is_view || !may_share(buffers, own)) continue;
        const u32 owner = buffers[own.source].owner;
        if (buffers[owner].last == moment && !problem_.values[owner].lasts) saved = own.shared;
      }
      if (alive + extra - saved > peak) peak = alive + extra - saved;
    }
    return peak;
  }

  constexpr u64 cost() const {
    const std::size_t memories = problem_.devices.size() + 1;
    Vector<bool> copied(problem_.values.size() * memories, false);
    u64 total = 0;
    const auto copy = [&](u32 value, std::size_t to, u32 link) {
      if (copied[(value * memories) + to]) return;
      copied[(value * memories) + to] = true;
      total = add(total, problem_.copy_cost[cell(value, link)]);
    };
    const auto bring = [&](u32 value, u32 memory) {
      const u32 home = first_memory(value);
      if (memory == home) return;
      if (home != none) copy(value, memories - 1, home);
      if (memory != none) copy(value, memory, memory);
    };
    for (u32 step = 0; step < solution_.steps.size(); ++step) {
      const u32 device = solution_.step_device[step];
      total = add(total, problem_.devices[device].launch);
      for (const u32 node : solution_.steps[step]) {
        total = add(total, problem_.node_cost[cell(node, device)]);
        for (const u32 value : problem_.reads[node]) bring(value, memory_of(node));
      }
    }
    for (u32 value = 0; value < problem_.values.size(); ++value) {
      if (problem_.values[value].ends_on_host) bring(value, none);
    }
    return total;
  }

  const PlacementProblem& problem_;
  const PlacementSolution& solution_;
  Vector<u32> step_of_;
  Vector<u32> turn_;  // For each node, how many run before it.
};

/// Succeeds if the solution can run, keeps every constraint, and costs what it says.
constexpr Status validate_placement(const PlacementProblem& problem,
                                    const PlacementSolution& solution) {
  return PlacementValidator(problem, solution).check();
}

}  // namespace stepgraph::detail
