// The relations that a placement problem implies, and the part of its cost that needs no steps.
#pragma once

#include <bit>
#include <span>

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/jagged_array.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/placement_problem.hpp"

namespace stepgraph::detail::placing {

/// A set of devices is a mask.
constexpr u64 bit(u32 index) { return u64{1} << index; }

constexpr u32 bit_length(u64 value) { return static_cast<u32>(std::bit_width(value)); }

/// SplitMix64's output function.
constexpr u64 mix(u64 x) {
  x += 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 30U)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27U)) * 0x94d049bb133111eb;
  return x ^ (x >> 31U);
}

struct Graph {
  constexpr explicit Graph(const PlacementProblem& source)
      : problem(source),
        nodes(source.reads.size()),
        devices(count(source.devices)),
        values(count(source.values)),
        arenas(count(source.arenas)),
        groups_of(source.groups.inverted(nodes)) {
    for (u32 node = 0; node < nodes; ++node) {
      for (const u32 value : problem.reads[node]) {
        const u32 producer = problem.values[value].producer;
        if (producer != none) before.push(producer);
      }
      before.close();
    }
    after = before.inverted(nodes);
    const JaggedArray readers = problem.reads.inverted(values);
    for (u32 value = 0; value < values; ++value) {
      if (const u32 first = origin(value); first != none) users.push(first);
      users.add(readers[value]);
      size += readers[value].size();
    }
    for (u32 device = 0; device < devices; ++device) {
      if (problem.devices[device].own_memory) own_memory |= bit(device);
      const u32 shared = problem.devices[device].queue;
      queue.push_back(shared == none ? device : shared);
      const u32 copier = problem.devices[device].memory;
      memory.push_back(copier == none ? device : copier);
      if (memory[device] != device) shared_memory |= bit(copier);
    }
    weigh();
    if (arenas != 0) find_arenas();
  }

  constexpr u64 node_cost(u32 node, u32 device) const {
    return problem.node_cost[(std::size_t{node} * devices) + device];
  }
  constexpr u64 copy_cost(u32 value, u32 device) const {
    return problem.copy_cost[(std::size_t{value} * devices) + device];
  }

  constexpr u64 capacity(u32 arena) const { return problem.arenas[arena].capacity; }
  constexpr u64 bytes(u32 arena, u32 value) const {
    return problem.arenas[arena].value_bytes[value];
  }
  constexpr const PlacementProblem::Footprint& footprint(u32 node, u32 device) const {
    return problem.footprints[(std::size_t{node} * devices) + device];
  }
  /// For a value that has a producer.
  constexpr bool is_unread(u32 value) const { return users[value].size() == 1; }

  /// The node in whose memory the value starts, or `none` for the host.
  constexpr u32 origin(u32 value) const {
    const PlacementProblem::Value& given = problem.values[value];
    if (given.producer != none || given.follows == none) return given.producer;
    return problem.values[given.follows].producer;
  }
  constexpr bool visits_host(u32 value) const {
    return problem.values[value].ends_on_host || origin(value) == none;
  }

  /// A value that is needed in several memories crosses the link of each of them exactly once,
  /// whichever of them it starts in.
  constexpr u64 copies(u32 value, const u32* node_device) const {
    bool on_host = visits_host(value);
    u64 memories = 0;
    for (const u32 node : users[value]) {
      if ((own_memory & bit(node_device[node])) != 0) {
        memories |= bit(memory[node_device[node]]);
      } else {
        on_host = true;
      }
    }
    if (!on_host && (memories & (memories - 1)) == 0) return 0;
    u64 total = 0;
    for (; memories != 0; memories &= memories - 1) {
      total = add(total, copy_cost(value, lowest_bit(memories)));
    }
    return total;
  }

  constexpr u64 cost_without_launches(const u32* node_device) const {
    u64 total = 0;
    for (u32 node = 0; node < nodes; ++node) total = add(total, node_cost(node, node_device[node]));
    for (u32 value = 0; value < values; ++value) total = add(total, copies(value, node_device));
    return total;
  }

  /// For each place between two nodes of an order, and for its ends, the cost of copying all that
  /// is alive there over a device's link. `position` is for each node.
  constexpr Vector<u64> crossings(std::span<const u32> position, u32 device) const {
    Vector<u64> total(std::size_t{nodes} + 2);
    for (u32 value = 0; (own_memory & bit(device)) != 0 && value < values; ++value) {
      u32 first = origin(value) == none ? 0 : nodes;
      u32 last = problem.values[value].ends_on_host ? nodes : 0;
      for (const u32 node : users[value]) {
        if (position[node] + 1 < first) first = position[node] + 1;
        if (position[node] > last) last = position[node];
      }
      if (first > last || users[value].empty()) continue;
      total[first] += copy_cost(value, device);
      total[last + 1] -= copy_cost(value, device);
    }
    for (u32 place = 1; place <= nodes; ++place) total[place] += total[place - 1];
    return total;
  }

  const PlacementProblem& problem;
  u32 nodes;
  u32 devices;
  u32 values;
  u32 arenas;
  /// Nodes, values and reads: the work of one look at everything.
  u64 size = u64{1} + nodes + values;
  u64 own_memory = 0;
  u64 shared_memory = 0;  ///< The devices that make copies for others too.
  Vector<u32> memory;     ///< For each device: the one that makes its copies, or else itself.
  Vector<u32> queue;      ///< For each device.
  JaggedArray groups_of;  ///< For each node.
  JaggedArray before;     ///< For each node, the producers of what it reads. One may repeat.
  JaggedArray after;
  JaggedArray users;   ///< For each value, its origin and its readers. One may repeat.
  Vector<u64> weight;  ///< For each node, with an equal share of each constant that it reads.
  u64 total_weight = 0;
  bool has_limits = false;  ///< Some device cannot hold all the weights.

  // Only if there are arenas.
  u32 host_arena = none;
  Vector<u32> arena_of;    ///< For each device, or `none`.
  Vector<u64> devices_in;  ///< For each arena.
  JaggedArray made;        ///< For each node, values.
  Vector<u64> too_small;   ///< For each node, the devices whose arenas cannot hold even it alone.

 private:
  constexpr void find_arenas() {
    JaggedArray producers;
    for (const PlacementProblem::Value& value : problem.values) producers.add({&value.producer, 1});
    made = producers.inverted(nodes);
    arena_of.resize(devices, none);
    devices_in.resize(arenas);
    too_small.resize(nodes);
    for (u32 arena = 0; arena < arenas; ++arena) {
      if (problem.arenas[arena].memory == none) host_arena = arena;
      for (u32 device = 0; device < devices; ++device) {
        const bool own = problem.devices[device].own_memory;
        if ((own ? memory[device] : none) != problem.arenas[arena].memory) continue;
        arena_of[device] = arena;
        devices_in[arena] |= bit(device);
      }
      find_too_small(arena);
    }
  }

  /// Values that may be views of one another count once.
  constexpr void find_too_small(u32 arena) {
    Vector<u32> root(values);
    for (u32 value = 0; value < values; ++value) root[value] = value;
    Vector<u32> counted_for(values, none);
    for (u32 node = 0; node < nodes; ++node) {
      for (u64 rest = devices_in[arena]; rest != 0; rest &= rest - 1) {
        const PlacementProblem::Footprint& own = footprint(node, lowest_bit(rest));
        if (own.is_view) root[own.result] = root[own.source];
      }
      u64 need = 0;
      for (const std::span<const u32> side : {problem.reads[node], made[node]}) {
        for (const u32 value : side) {
          if (counted_for[root[value]] != node) need += bytes(arena, value);
          counted_for[root[value]] = node;
        }
      }
      for (u64 rest = devices_in[arena]; rest != 0; rest &= rest - 1) {
        const PlacementProblem::Footprint& own = footprint(node, lowest_bit(rest));
        const u64 held = problem.devices[lowest_bit(rest)].takes_whole_steps ? 0 : need;
        if (held + own.scratch > add(capacity(arena), own.is_view ? 0 : own.shared))
          too_small[node] |= bit(lowest_bit(rest));
      }
    }
  }

  constexpr void weigh() {
    weight = problem.node_weight;
    for (const u64 own : weight) total_weight = add(total_weight, own);
    const JaggedArray readers = problem.constants_of.inverted(count(problem.constants));
    for (u32 constant = 0; constant < readers.size(); ++constant) {
      const u64 bytes = problem.constants[constant].bytes;
      total_weight = add(total_weight, bytes);
      if (problem.constants[constant].held_by != 0) continue;
      for (const u32 node : readers[constant]) {
        weight[node] = add(weight[node], bytes / readers[constant].size());
      }
    }
    for (const PlacementProblem::Device& device : problem.devices) {
      has_limits = has_limits || device.weight_capacity < total_weight;
    }
  }
};

}  // namespace stepgraph::detail::placing
