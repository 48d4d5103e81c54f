// Simulated annealing for the prices that do not depend on the order of steps: the period and the
// sum.
#pragma once

#include <span>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/place/annealing.hpp"
#include "stepgraph/solve/place/loads.hpp"

namespace stepgraph::detail::placing {

enum class Aim : u8 {
  sum,
  period,
  fit,  ///< Any placement whose weights fit.
};

struct LoadGoal {
  Aim aim = Aim::sum;
  Turns turns = Turns::earliest;
  u64 reference = 0;  ///< About what the answer costs.
  u64 most_period = unlimited;
  u64 step_price = 0;   ///< Added to the sum for each step.
  u64 temperature = 0;  ///< At the start.
};

/// A move takes neighbouring nodes from one device to another, one by one, and keeps the best
/// number of them. If that is no gain, a second move may make up for it. Weights may exceed a
/// capacity on the way, at a price that rises while they do.
class LoadSearch {
 public:
  /// `start` keeps support and groups, but need not fit. `order` is runnable.
  constexpr LoadSearch(const Graph& graph, const Assigner& assigner, std::span<const u32> order,
                       std::span<const u32> start, const LoadGoal& goal, Random& random)
      : graph_(graph),
        assigner_(assigner),
        order_(order),
        goal_(goal),
        random_(random),
        loads_(graph, start, goal.reference, goal.step_price, goal.turns),
        most_period_(goal.most_period == unlimited ? unlimited : loads_.scaled(goal.most_period)),
        reach_(bit_length(graph.nodes / graph.devices)) {
    for (u32 device = 0; device < graph.devices; ++device) {
      const PlacementProblem::Device& each = graph.problem.devices[device];
      if (each.is_barrier) barrier_ = graph.queue[device];
      if (!each.is_barrier && graph.queue[device] == device) queues_.push_back(device);
      if (each.weight_capacity >= graph.total_weight) continue;
      limited_.push_back(device);
      const u32 bits = bit_length(each.weight_capacity);
      if (bits > weight_bits_) weight_bits_ = bits;
    }
    if (reach_ > 6) reach_ = 6;
  }

  /// The best placement that fits. Empty if there was none.
  constexpr Vector<u32> run(u64 effort) {
    keep_if_best();
    u64 temperature = loads_.scaled(goal_.temperature);
    for (u32 stage = 1; stage <= annealing_stages; ++stage) {
      if (goal_.aim == Aim::fit) temperature = u64{1024} >> (stage % 8);
      // The floor rises from about 1/8 below the best period to about 1/64.
      const u64 price = best_.empty() ? period() : best_price_;
      width_bits_ = bit_length(price >> (3 + (3 * stage / annealing_stages)));
      floor_ = price > bit(width_bits_) ? price - bit(width_bits_) : 0;
      while (work_ + loads_.work() < effort / annealing_stages * stage) {
        if (goal_.aim == Aim::fit && !best_.empty()) return best_;
        try_moves(temperature);
      }
      temperature -= temperature / 16;
    }
    return best_;
  }

 private:
  struct Change {
    u32 node = 0;
    u32 from = 0;
  };
  struct Neighbour {
    u32 node = 0;
    u64 copy_cost = 0;
  };

  constexpr u32 device_of(u32 node) const { return loads_.devices()[node]; }
  constexpr u64 barrier_load() const { return barrier_ == none ? 0 : loads_.load(barrier_); }

  constexpr u64 period() const {
    u64 most = 0;
    for (const u32 queue : queues_) most = loads_.load(queue) > most ? loads_.load(queue) : most;
    return most + barrier_load();
  }

  /// The largest capacity is about 2 to the 16. Any excess at all counts as a little more.
  constexpr u64 overweight() const {
    u64 total = 0;
    for (const u32 device : limited_) {
      const u64 capacity = graph_.problem.devices[device].weight_capacity;
      if (loads_.weight(device) <= capacity) continue;
      const u64 over = loads_.weight(device) - capacity;
      total = add(total, weight_bits_ > 16 ? over >> (weight_bits_ - 16)
                                           : multiply(over, bit(16 - weight_bits_)));
      total = add(total, 256);
    }
    return total < bit(28) ? total : bit(28);
  }

  /// For the period, the squares of the loads above a floor: unlike their maximum, that also
  /// rewards relief for a queue that is nearly the busiest.
  constexpr u64 energy() {
    work_ += 1 + ((queues_.size() + limited_.size()) / 6);
    if (goal_.aim == Aim::fit) return overweight();
    const u64 penalty = overweight() * rate_ / 256;
    if (goal_.aim == Aim::sum) {
      const u64 late =
          most_period_ == unlimited || period() <= most_period_ ? 0 : period() - most_period_;
      return loads_.sum() + penalty + (late * 64);
    }
    u64 squares = 0;
    for (const u32 queue : queues_) {
      const u64 load = loads_.load(queue) + barrier_load();
      const u64 over = load <= floor_ ? 0 : load - floor_ < bit(28) ? load - floor_ : bit(28);
      squares += over * over;
    }
    return (squares >> (width_bits_ + 1)) + (loads_.sum() / 64) + penalty;
  }

  constexpr void keep_if_best() {
    fits_ = overweight() == 0;
    const u64 price = goal_.aim == Aim::period ? period() : loads_.sum();
    if (!fits_ || price >= best_price_ || period() > most_period_) return;
    best_price_ = price;
    best_ = loads_.devices();
    work_ += graph_.nodes / 32;
  }

  constexpr void undo(std::size_t length) {
    while (changes_.size() > length) {
      const Change change = changes_.take_back();
      loads_.move(change.node, change.from);
    }
  }

  /// With its groups. Changes nothing if one of them cannot go there.
  constexpr bool move(u32 node, u32 target) {
    if ((assigner_.devices_left(node) & bit(target)) == 0) return false;
    const std::size_t first = changes_.size();
    const auto take = [&](u32 member) {
      changes_.push_back({member, device_of(member)});
      loads_.move(member, target);
    };
    take(node);
    for (std::size_t i = first; !graph_.problem.group_device.empty() && i < changes_.size(); ++i) {
      const Change change = changes_[i];
      if (move_groups(graph_, assigner_, change.node, change.from, target, loads_.devices(), take))
        continue;
      undo(first);
      return false;
    }
    return true;
  }

  /// The node on `source` that shares the dearest value with those moved so far, or `none`.
  constexpr u32 closest_neighbour(u32 moved, u32 source, u32 target) {
    for (const u32 value : loads_.values_of(moved)) {
      const std::span<const u32> users = graph_.users[value];
      if (users.size() > 16) continue;
      const u64 cost = add(graph_.copy_cost(value, source), graph_.copy_cost(value, target));
      for (const u32 user : users) {
        if (device_of(user) == source) neighbours_.push_back({user, cost});
      }
    }
    work_ += 2 + (neighbours_.size() / 4);
    while (!neighbours_.empty()) {
      Neighbour* best = neighbours_.begin();
      for (Neighbour& each : neighbours_) best = each.copy_cost > best->copy_cost ? &each : best;
      const u32 node = best->node;
      *best = neighbours_.back();
      neighbours_.pop_back();
      if (device_of(node) == source) return node;
    }
    return none;
  }

  /// Moves some nodes from the device at `position`, to `target` or, for `none`, to any. A move
  /// that `follows_up` another keeps any number, and the first at least half. Returns the energy,
  /// or `unlimited` if nothing moved.
  constexpr u64 move_some(u32 position, u32 target, bool follows_up) {
    const u32 source = device_of(order_[position]);
    const u32 step = random_.one_in(2) ? 1 : none;  // Wraps to go back.
    u32 beyond = position - step;
    if (!random_.one_in(4)) {  // Start at the end of a stretch.
      for (u32 left = 256;
           left != 0 && beyond < graph_.nodes && device_of(order_[beyond]) == source; --left) {
        position = beyond;
        beyond -= step;
      }
    }
    u32 node = order_[position];
    const u64 others = assigner_.devices_left(node) & ~bit(source);
    if (others == 0) return unlimited;
    if (target == none) {
      const bool adjoins = beyond < graph_.nodes && (others & bit(device_of(order_[beyond]))) != 0;
      target = adjoins && !random_.one_in(2) ? device_of(order_[beyond]) : random_.member(others);
    }
    const bool by_copies = random_.one_in(3);
    const u32 most = random_.length(reach_) + (follows_up ? 4 : 0);
    const u32 least = follows_up ? 0 : most / 2;
    u64 best = unlimited;
    std::size_t length = changes_.size();
    neighbours_.clear();
    for (u32 moved = 0; moved < most && node != none && move(node, target); ++moved) {
      const u64 now = energy();
      if (moved <= least || now <= best) {
        best = now;
        length = changes_.size();
      }
      while (position < graph_.nodes && device_of(order_[position]) == target && !by_copies) {
        position += step;
      }
      const bool goes_on = position < graph_.nodes && device_of(order_[position]) == source;
      node = by_copies ? closest_neighbour(node, source, target)
             : goes_on ? order_[position]
                       : none;
    }
    undo(length);
    return best;
  }

  /// Of a node on `device`, or on any other if `on` is false. `none` if a few draws find none.
  constexpr u32 draw_position(u32 device, bool on) {
    for (u32 left = 4 * graph_.devices; left != 0; --left) {
      const u32 position = random_.below(graph_.nodes);
      if ((device_of(order_[position]) == device) == on) return position;
    }
    return none;
  }

  constexpr void try_move(u64 most) {
    work_ += 8;
    changes_.clear();
    const u64 spread = loads_.spread();
    u64 now = move_some(random_.below(graph_.nodes), none, false);
    if (now == unlimited) return;
    const u32 source = changes_[0].from;
    for (u32 left = random_.below(3); left != 0 && now > most; --left) {
      const u32 full = device_of(changes_.back().node);
      const u32 kind = random_.below(3);
      const u32 position = kind == 2 ? draw_position(source, false) : draw_position(full, true);
      if (position == none || (kind == 0 && full == source)) break;
      const u64 next = move_some(position, kind == 1 ? none : source, true);
      if (next != unlimited) now = next;
    }
    // Only a move that gathers some value's users is likely to save a step.
    const u64 hope = loads_.spread() < spread ? 2 * loads_.dearest_step() : 0;
    if (now > most + hope) return undo(0);
    if (goal_.aim != Aim::fit) loads_.count_steps();
    now = energy();
    if (now > most) {
      loads_.restore_steps();
      return undo(0);
    }
    energy_ = now;
    keep_if_best();
  }

  /// Steers the price of overweight, so that the weights fit about a quarter of the time.
  constexpr void try_moves(u64 temperature) {
    u32 fitting = 0;
    energy_ = energy();
    for (u32 trial = 0; trial < 64; ++trial) {
      try_move(energy_ + random_.tolerance(temperature));
      fitting += fits_ ? 1 : 0;
    }
    rate_ = fitting < 16 ? rate_ + (rate_ / 64) + 1 : rate_ - (rate_ / 64);
    if (rate_ > bit(32)) rate_ = bit(32);
  }

  const Graph& graph_;
  const Assigner& assigner_;
  std::span<const u32> order_;
  LoadGoal goal_;
  Random& random_;
  Loads loads_;
  u64 most_period_;
  u32 reach_;  // A move takes up to 2 to this many nodes.
  u32 barrier_ = none;
  Vector<u32> queues_;
  Vector<u32> limited_;
  u32 weight_bits_ = 0;
  u64 rate_ = bit(16);  // The price of overweight.
  u64 floor_ = 0;
  u32 width_bits_ = 0;  // Of the distance from the floor to the best period.
  u64 energy_ = 0;
  bool fits_ = false;
  Vector<Change> changes_;
  Vector<Neighbour> neighbours_;
  Vector<u32> best_;
  u64 best_price_ = unlimited;
  u64 work_ = 0;
};

}  // namespace stepgraph::detail::placing
