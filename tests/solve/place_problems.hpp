// Placement problems for tests: written out, random, and solved by trying everything.
#pragma once

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <span>
#include <vector>

#include "stepgraph/solve/placement_problem.hpp"

namespace place_problems {

using stepgraph::unlimited;
using stepgraph::detail::count;
using stepgraph::detail::impossible;
using stepgraph::detail::none;
using stepgraph::detail::PlacementProblem;
using stepgraph::detail::PlacementSolution;
using stepgraph::detail::u32;
using stepgraph::detail::u64;

/// A problem written out by hand. `node()` returns the one value that the node makes.
struct Sketch : PlacementProblem {
  constexpr explicit Sketch(std::initializer_list<Device> list) { devices = list; }

  constexpr u32 node(std::initializer_list<u32> inputs, std::initializer_list<u64> costs,
                     u64 copy = 0, u64 weight = 0) {
    reads.add({inputs.begin(), inputs.size()});
    for (const u64 cost : costs) node_cost.push_back(cost);
    node_weight.push_back(weight);
    return value({.producer = reads.size() - 1}, copy);
  }
  constexpr u32 value(Value made, u64 copy) {
    values.push_back(made);
    for (std::size_t device = 0; device < devices.size(); ++device) copy_cost.push_back(copy);
    return count(values) - 1;
  }
  constexpr void group(u32 device, std::initializer_list<u32> nodes) {
    groups.add({nodes.begin(), nodes.size()});
    group_device.push_back(device);
  }
};

constexpr std::vector<u32> devices_of(const PlacementSolution& solution, u32 nodes) {
  std::vector<u32> result(nodes, none);
  for (u32 step = 0; step < solution.steps.size(); ++step) {
    for (const u32 node : solution.steps[step]) result[node] = solution.step_device[step];
  }
  return result;
}

/// The same numbers on every platform and at compile time, which `<random>` does not give.
class Dice {
 public:
  constexpr explicit Dice(u64 seed) : state_(seed * 0x9e3779b97f4a7c15) {}
  constexpr u32 below(u32 limit) {
    state_ = (state_ * 6364136223846793005) + 1442695040888963407;
    return static_cast<u32>(state_ >> 33U) % limit;
  }

 private:
  u64 state_;
};

struct Shape {
  u32 nodes = 7;
  u32 devices = 3;
  u32 reach = 4;  ///< How far back a node reads.
  bool groups = true;
  bool capacities = true;
};

constexpr void add_random_groups(PlacementProblem& problem, Dice& dice) {
  const u32 nodes = problem.reads.size();
  for (u32 device = 0; device < problem.devices.size(); ++device) {
    for (u32 first = dice.below(8); first + 1 < nodes; first += 4 + dice.below(8)) {
      const u32 second = first + 1 + dice.below(2);
      for (const u32 node : {first, second, second + 1 + (dice.below(2) * nodes)}) {
        if (node < nodes) problem.groups.push(node);
      }
      problem.groups.close();
      problem.group_device.push_back(device);
    }
  }
}

/// Values 0 and 1 are an input and a carried value. Node `i` makes value `i + 2`.
constexpr PlacementProblem random_problem(u64 seed, const Shape& shape) {
  Dice dice(seed);
  PlacementProblem problem;
  for (u32 device = 0; device < shape.devices; ++device) {
    const bool limited = shape.capacities && dice.below(2) == 0;
    problem.devices.push_back(
        {.launch = u64{dice.below(4)} * dice.below(20),
         .own_memory = dice.below(4) != 0,
         .weight_capacity = limited ? dice.below(shape.nodes * 5) : unlimited});
  }
  for (u32 value = 0; value < shape.nodes + 2; ++value) {
    problem.values.push_back({.producer = value < 2 ? none : value - 2,
                              .follows = value == 1 ? 2 + dice.below(shape.nodes) : none,
                              .ends_on_host = dice.below(6) == 0});
    for (u32 device = 0; device < shape.devices; ++device)
      problem.copy_cost.push_back(dice.below(25));
  }
  for (u32 node = 0; node < shape.nodes; ++node) {
    for (u32 left = (dice.below(7) + 2) / 3; left > 0; --left) {
      problem.reads.push(node + 1 - dice.below(std::min(shape.reach, node + 2)));
    }
    problem.reads.close();
    problem.node_weight.push_back(dice.below(10));
    const u32 able = dice.below(shape.devices);
    for (u32 device = 0; device < shape.devices; ++device) {
      const bool supported = device == able || dice.below(5) != 0;
      problem.node_cost.push_back(supported ? dice.below(100) : impossible);
    }
  }
  if (shape.groups) add_random_groups(problem, dice);
  return problem;
}

inline bool feasible(const PlacementProblem& problem, const std::vector<u32>& node_device) {
  std::vector<u64> load(problem.devices.size());
  for (std::size_t node = 0; node < node_device.size(); ++node) {
    const u32 device = node_device[node];
    load[device] += problem.node_weight[node];
    if (problem.node_cost[(node * problem.devices.size()) + device] == impossible) return false;
    if (load[device] > problem.devices[device].weight_capacity) return false;
  }
  for (u32 group = 0; group < problem.groups.size(); ++group) {
    std::size_t taken = 0;
    for (const u32 node : problem.groups[group]) {
      if (node_device[node] == problem.group_device[group]) ++taken;
    }
    if (taken != 0 && taken != problem.groups[group].size()) return false;
  }
  return true;
}

/// Counts in base `devices`. Returns false on coming back to zero.
inline bool next_placement(std::vector<u32>& node_device, u32 devices) {
  for (u32& device : node_device) {
    device = (device + 1) % devices;
    if (device != 0) return true;
  }
  return false;
}

/// The least that launches can cost over every order of devices, for a problem without groups.
inline u64 least_launches(const PlacementProblem& problem, const std::vector<u32>& node_device) {
  const u32 nodes = count(node_device);
  std::vector<u64> least(std::size_t{1} << nodes, impossible);  // For each set of nodes done.
  least[0] = 0;
  for (std::size_t done = 0; done < least.size(); ++done) {
    for (u32 device = 0; least[done] != impossible && device < problem.devices.size(); ++device) {
      std::size_t now = done;
      for (u32 node = 0; node < nodes; ++node) {
        const bool ready = std::ranges::all_of(problem.reads[node], [&](u32 value) {
          const u32 producer = problem.values[value].producer;
          return producer == none || ((now >> producer) & 1U) != 0;
        });
        if (ready && node_device[node] == device) now |= std::size_t{1} << node;
      }
      least[now] = std::min(least[now], least[done] + problem.devices[device].launch);
    }
  }
  return least.back();
}

}  // namespace place_problems
