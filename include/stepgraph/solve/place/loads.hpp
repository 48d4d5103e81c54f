// A placement with each queue's work and each device's weights, kept up to date as nodes move.
#pragma once

#include <span>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/place/graph.hpp"
#include "stepgraph/solve/place/holdings.hpp"

namespace stepgraph::detail::placing {

/// To count steps, the devices take turns, round after round. A node runs in the earliest turn that
/// it can, or in the latest. Each way counts too many for some placements.
enum class Turns : u8 { earliest, latest, earliest_in_reverse };

/// Costs are scaled, so that their squares fit. The count of steps is an estimate.
class Loads {
 public:
  /// `reference` becomes a number of 24 bits. Each step costs `step_price` more than its launch.
  constexpr Loads(const Graph& graph, std::span<const u32> node_device, u64 reference,
                  u64 step_price, Turns turns)
      : graph_(graph),
        turns_(turns),
        bits_(bit_length(reference)),
        values_of_(graph.users.inverted(graph.nodes)),
        device_(node_device),
        holdings_(graph),
        load_(graph.devices),
        steps_(graph.devices),
        users_(std::size_t{graph.values} * graph.devices),
        values_(graph.values),
        level_(graph.nodes),
        rounds_(std::size_t{graph.nodes} + 1),
        step_price_(scaled(step_price)) {
    for (const u64 cost : graph.problem.node_cost) node_cost_.push_back(scaled(cost));
    for (const u64 cost : graph.problem.copy_cost) copy_cost_.push_back(scaled(cost));
    for (const PlacementProblem::Device& device : graph.problem.devices) {
      launch_.push_back(scaled(device.launch));
      if (launch_.back() + step_price_ > dearest_step_)
        dearest_step_ = launch_.back() + step_price_;
    }
    for (u32 value = 0; value < graph.values; ++value) {
      values_[value].visits_host = graph.visits_host(value);
    }
    for (u32 node = 0; node < graph.nodes; ++node) {
      const u32 device = device_[node];
      holdings_.put(node, device);
      charge(device, node_cost_[at(node, device)]);
      for (const u32 value : values_of_[node]) {
        const u32 memory = graph.memory[device];
        if (users_[at(value, memory)]++ == 0) set_users(value, values_[value].users | bit(memory));
      }
    }
    count_steps();
  }

  constexpr u64 scaled(u64 cost) const {
    if (bit_length(cost) > bits_ + 6) return bit(30);
    return bits_ > 24 ? cost >> (bits_ - 24) : cost << (24 - bits_);
  }

  constexpr const Vector<u32>& devices() const { return device_; }
  constexpr std::span<const u32> values_of(u32 node) const { return values_of_[node]; }
  constexpr u64 load(u32 queue) const { return load_[queue]; }
  constexpr u64 sum() const { return sum_; }
  constexpr u64 weight(u32 device) const { return holdings_.bytes(device); }
  /// Over all values, how many devices use each.
  constexpr u64 spread() const { return spread_; }
  constexpr u64 dearest_step() const { return dearest_step_; }
  constexpr u64 work() const { return work_; }

  /// Leaves the steps as they were counted.
  constexpr void move(u32 node, u32 to) {
    const u32 from = device_[node];
    device_[node] = to;
    holdings_.take(node, from);
    holdings_.put(node, to);
    charge(from, 0 - node_cost_[at(node, from)]);
    charge(to, node_cost_[at(node, to)]);
    const std::span<const u32> values = values_of_[node];
    const u32 source = graph_.memory[from];
    const u32 target = graph_.memory[to];
    for (const u32 value : values) {
      u64 users = values_[value].users | bit(target);
      ++users_[at(value, target)];
      if (--users_[at(value, source)] == 0) users &= ~bit(source);
      set_users(value, users);
    }
    work_ += 2 + values.size();
  }

  constexpr void count_steps() {
    former_steps_ = steps_;
    if (dearest_step_ == 0) return;
    u32 last_round = 0;
    const bool forward = turns_ != Turns::latest;
    const JaggedArray& earlier = forward ? graph_.before : graph_.after;
    const u32 flip = turns_ == Turns::earliest_in_reverse ? 63 : 0;
    for (u32 i = 0; i < graph_.nodes; ++i) {
      const u32 node = forward ? i : graph_.nodes - 1 - i;
      u64 least = 0;
      for (const u32 other : earlier[node]) least = level_[other] > least ? level_[other] : least;
      const u32 turn = device_[node] ^ flip;
      const auto round = static_cast<u32>((least + 63 - turn) / 64);
      level_[node] = (u64{round} * 64) + turn;
      rounds_[round] |= bit(device_[node]);
      last_round = round > last_round ? round : last_round;
    }
    for (u32 device = 0; device < graph_.devices; ++device) set_steps(device, 0);
    for (u32 round = 0; round <= last_round; ++round) {
      for (u64& turns = rounds_[round]; turns != 0; turns &= turns - 1) {
        set_steps(lowest_bit(turns), steps_[lowest_bit(turns)] + 1);
      }
    }
    work_ += graph_.size / 6;
  }

  /// Takes back the last `count_steps()`.
  constexpr void restore_steps() {
    for (u32 device = 0; device < graph_.devices; ++device)
      set_steps(device, former_steps_[device]);
  }

 private:
  struct Value {
    u64 users = 0;  // Devices. One stands for all that share its own memory.
    u64 links = 0;  // Those that copy it.
    bool visits_host = false;
  };

  constexpr std::size_t at(u32 item, u32 device) const {
    return (std::size_t{item} * graph_.devices) + device;
  }

  /// `change` may wrap.
  constexpr void charge(u32 device, u64 change) {
    load_[graph_.queue[device]] += change;
    sum_ += change;
  }

  constexpr void set_steps(u32 device, u64 steps) {
    charge(device, (steps - steps_[device]) * launch_[device]);
    sum_ += (steps - steps_[device]) * step_price_;
    steps_[device] = steps;
  }

  constexpr void set_users(u32 index, u64 users) {
    Value& value = values_[index];
    spread_ += u64{(users & ~value.users) != 0} - u64{(value.users & ~users) != 0};
    value.users = users;
    const bool moves = value.visits_host || (users & (users - 1)) != 0;
    const u64 links = moves ? users & graph_.own_memory : 0;
    for (u64 changed = links ^ value.links; changed != 0; changed &= changed - 1) {
      const u32 device = lowest_bit(changed);
      const u64 cost = copy_cost_[at(index, device)];
      charge(device, (links & bit(device)) != 0 ? cost : 0 - cost);
    }
    value.links = links;
  }

  const Graph& graph_;
  Turns turns_;
  u32 bits_;
  JaggedArray values_of_;
  Vector<u32> device_;
  Holdings holdings_;
  Vector<u64> node_cost_;
  Vector<u64> copy_cost_;
  Vector<u64> launch_;
  Vector<u64> load_;
  Vector<u64> steps_;
  Vector<u64> former_steps_;
  Vector<u32> users_;  // [value * devices + device]
  Vector<Value> values_;
  Vector<u64> level_;   // For each node, its round * 64 + its turn.
  Vector<u64> rounds_;  // The devices that have a step in each. Empty between counts.
  u64 step_price_;
  u64 dearest_step_ = 0;
  u64 sum_ = 0;
  u64 spread_ = 0;
  u64 work_ = 0;
};

}  // namespace stepgraph::detail::placing
