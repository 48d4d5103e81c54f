// The weights that operations read, and the room that devices have left for them.
#pragma once

#include <span>

#include "stepgraph/core/jagged_array.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/model/graph_data.hpp"
#include "stepgraph/schedule/cost_table.hpp"
#include "stepgraph/solve/placement_problem.hpp"

namespace stepgraph::detail {

/// A weight is a constant, or what one operation says that it holds itself. It counts once on a
/// device, however many operations, graphs or trips read it.
class Weights {
 public:
  constexpr Weights(const GraphData& data, const CostTable& costs) : data_(data) {
    for (u32 device = 0; device < costs.device_count(); ++device) {
      capacity_.push_back(costs.device(device).weight_capacity);
      limited_ = limited_ || capacity_.back() != unlimited;
    }
    held_.resize(capacity_.size());
  }

  /// Whether any device has a capacity.
  constexpr bool are_limited() const { return limited_; }
  constexpr u64 held(u32 device) const { return held_[device]; }
  constexpr u64 room(u32 device) const {
    if (capacity_[device] == unlimited) return unlimited;
    return held_[device] < capacity_[device] ? capacity_[device] - held_[device] : 0;
  }

  /// What these operations would add to a device, or for `none`, weigh by themselves.
  constexpr u64 extra(std::span<const u32> operations, u32 device) {
    u64 total = 0;
    for (const u32 weight : list(operations)) {
      if (device == none || (holders_[weight] >> device & 1U) == 0)
        total = add(total, bytes(weight));
    }
    return total;
  }

  constexpr void hold(std::span<const u32> operations, u32 device) {
    held_[device] = add(held_[device], extra(operations, device));
    for (const u32 weight : listed_) holders_[weight] |= u64{1} << device;
  }

  /// Sets the capacities and the weights of a problem with these nodes.
  constexpr void describe(const JaggedArray& nodes, PlacementProblem& problem) {
    if (!limited_) return;
    for (u32 device = 0; device < count(capacity_); ++device) {
      problem.devices[device].weight_capacity = room(device);
    }
    JaggedArray weights_of;
    for (u32 node = 0; node < nodes.size(); ++node) weights_of.add(list(nodes[node]));
    for (u32 node = 0; node < nodes.size(); ++node) {
      for (const u32 weight : weights_of[node]) uses_[weight] = {};
    }
    for (u32 node = 0; node < nodes.size(); ++node) {
      for (const u32 weight : weights_of[node]) ++uses_[weight].nodes;
    }
    for (u32 node = 0; node < nodes.size(); ++node) {
      for (const u32 weight : weights_of[node]) {
        Uses& uses = uses_[weight];
        if (uses.nodes == 1 && holders_[weight] == 0) {
          problem.node_weight[node] = add(problem.node_weight[node], bytes(weight));
          continue;
        }
        if (uses.constant == none) {
          uses.constant = count(problem.constants);
          problem.constants.push_back({bytes(weight), holders_[weight]});
        }
        problem.constants_of.push(uses.constant);
      }
      problem.constants_of.close();
    }
  }

 private:
  struct Uses {
    u32 nodes = 0;
    u32 constant = none;  // Of the problem.
  };

  /// The constants come first, and then one for each operation.
  constexpr u64 bytes(u32 weight) const {
    const u32 constants = count(data_.constants);
    return weight < constants ? data_.constants[weight].length
                              : data_.operations[weight - constants].traits.weight_bytes;
  }

  /// Each once, with those of nested graphs. Valid until the next call.
  constexpr std::span<const u32> list(std::span<const u32> operations) {
    const std::size_t weights = data_.constants.size() + data_.operations.size();
    if (holders_.empty()) {
      holders_.resize(weights);
      is_listed_.resize(weights);
      uses_.resize(weights);
    }
    for (const u32 weight : listed_) is_listed_[weight] = 0;
    listed_.clear();
    append(operations);
    return listed_;
  }

  constexpr void append(std::span<const u32> operations) {
    const auto note = [&](u32 weight) {
      if (is_listed_[weight] != 0 || bytes(weight) == 0) return;
      listed_.push_back(weight);
      is_listed_[weight] = 1;
    };
    for (const u32 id : operations) {
      const OperationRecord& operation = data_.operations[id];
      if (operation.kind != OperationKind::ordinary) {
        append(data_.graphs[operation.first].order);
        append(data_.graphs[operation.second].order);
        continue;
      }
      note(count(data_.constants) + id);
      for (const u32 input : data_.reads[id]) {
        if (input != none && data_.operands[input].constant != none)
          note(data_.operands[input].constant);
      }
    }
  }

  const GraphData& data_;
  bool limited_ = false;
  Vector<u64> capacity_;
  Vector<u64> held_;
  Vector<u64> holders_;  // For each weight, a bit for each device.
  Vector<u8> is_listed_;
  Vector<Uses> uses_;
  Vector<u32> listed_;
};

}  // namespace stepgraph::detail
