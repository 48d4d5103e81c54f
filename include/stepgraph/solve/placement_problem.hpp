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
    /// If it shares its own memory: the device whose queue makes the copies, which may be itself.
    u32 memory = none;
    /// An arena holds only a step's inputs and outputs, all at once.
    bool takes_whole_steps = false;
  };
  struct Value {
    u32 producer = none;  ///< A node. A value without one starts on the host, unless...
    u32 follows = none;   ///< ...it is carried over: then it starts where this value is made.
    bool ends_on_host = false;
    bool lasts = false;  ///< It is alive for the whole run in each memory that it comes to.
  };
  struct Constant {
    u64 bytes = 0;
    u64 held_by = 0;  ///< A bit for each device that has it already, outside its capacity.
  };
  /// A memory with a limit on the values that are alive in it together. A value is alive from when
  /// it is made or copied there until it is last read or copied from there. A step's copies come
  /// all at once, just before it, and those of the outputs come last. A carried value is always
  /// alive where it starts, twice, and the value that it follows is made in that room.
  struct Arena {
    u32 memory = none;  ///< The device that makes its copies, or `none` for the host.
    u64 capacity = unlimited;
    Vector<u64> value_bytes{};   ///< All bytes of an arena add up to less than 2 to the 55.
    Vector<u64> nested_bytes{};  ///< If not empty, what each node holds while a barrier runs it.
  };
  /// What a node takes of its device's arena besides its values, and what it saves. A barrier
  /// has none. A whole step saves nothing, and has the scratch of all its nodes.
  struct Footprint {
    u64 scratch = 0;
    u32 source = none;  ///< A value that it reads, and whose bytes...
    u32 result = none;  ///< ...this one, which it makes, may use. Neither is smaller than `shared`.
    u64 shared = 0;     ///< Saved while it runs, if the source and its views die there.
    bool is_view = false;  ///< Then the result uses the source's bytes for as long as it lives.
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

  Vector<Arena> arenas;
  Vector<Footprint> footprints;  ///< [node * devices + device], if there are arenas.
  bool keeps_order = false;      ///< The nodes of a step ascend, even if there are arenas.
};

struct PlacementSolution {
  JaggedArray steps;  ///< In running order, each with its nodes in theirs.
  Vector<u32> step_device;
  u64 cost = 0;  ///< The price that was minimised.
};

}  // namespace stepgraph::detail
