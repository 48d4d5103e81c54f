// The problem that `place()` solves, and the form of its answer.
#pragma once

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/jagged_array.hpp"
#include "stepgraph/core/vector.hpp"

namespace stepgraph::detail {

/// The cost of what cannot be done. Costs are saturating, in any one unit.
inline constexpr u64 impossible = unlimited;

/// A step costs its nodes plus a launch, and a copy is a step of its own. A value is copied into a
/// memory at most once, and between two devices through the host.
struct PlacementProblem {
  struct Device {
    u64 launch = 0;
    bool own_memory = false;
    u64 weight_capacity = unlimited;
    u32 queue = none;         ///< The first device of the queue that it shares, if it shares one.
    bool is_barrier = false;  ///< Its steps take the time of every queue.
  };
  struct Value {
    u32 producer = none;  ///< A node. A value without one starts on the host, unless...
    u32 follows = none;   ///< ...it is carried over: then it starts where this value is made.
    bool ends_on_host = false;
  };
  struct Constant {
    u64 bytes = 0;
    u64 held_by = 0;  ///< A bit for each device that has it already, outside its capacity.
  };

  Vector<Device> devices;  ///< The most preferred first.
  Vector<Value> values;
  Vector<u64> copy_cost;  ///< [value * devices + device]: one way, to or from the host.

  // Nodes are in a runnable order.
  JaggedArray reads;        ///< For each node, the values that it reads. One may repeat.
  Vector<u64> node_cost;    ///< [node * devices + device], or `impossible`.
  Vector<u64> node_weight;  ///< What it alone reads.

  /// Weights that count once on a device, however many of its nodes read them.
  Vector<Constant> constants;
  JaggedArray constants_of;  ///< For each node, unless there are no constants. None repeats.

  /// Either every node of a group is on `group_device`, or none is. The groups of one device are
  /// disjoint. A group that is taken stays in one step, unless that would make a cycle.
  JaggedArray groups;
  Vector<u32> group_device;
};

struct PlacementSolution {
  JaggedArray steps;  ///< In running order, each with its nodes ascending.
  Vector<u32> step_device;
  u64 cost = 0;  ///< The price that was minimised.
};

}  // namespace stepgraph::detail
