// Simulated annealing over the devices and the order of the nodes, for any of the three prices.
#pragma once

#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/place/annealing.hpp"
#include "stepgraph/solve/place/group_steps.hpp"
#include "stepgraph/solve/place/holdings.hpp"
#include "stepgraph/solve/place/listing_moves.hpp"
#include "stepgraph/solve/place/occupancy.hpp"
#include "stepgraph/solve/place/simulator.hpp"

namespace stepgraph::detail::placing {

/// Trying a change takes a simulation, so a large graph is improved one window of its order at a
/// time, judged by when a few nodes past the window end. The answer may then be worse, or cut a
/// group. No change is taken that adds to the arenas' excess, and any that lowers it is.
class ListingSearch {
 public:
  constexpr ListingSearch(const Graph& graph, const Assigner& assigner, const Listing& start,
                          Goal goal, const GroupSteps& groups, bool keep_devices, Random& random)
      : graph_(graph),
        goal_(goal),
        keep_devices_(keep_devices),
        random_(random),
        simulator_(graph),
        occupancy_(graph),
        groups_(groups),
        holdings_(graph),
        present_(start),
        trial_(start),
        best_(start),
        moves_(graph, assigner, random, trial_) {
    for (u32 node = 0; node < graph.nodes; ++node) holdings_.put(node, start.device[node]);
  }

  /// `window` is a count of nodes. `temperature` is the one at the start.
  constexpr Listing run(u32 window, u64 temperature, u64 effort) {
    // Arenas are measured over the whole graph, several times for each window.
    if (graph_.arenas != 0 && multiply(graph_.nodes, occupancy_.work()) / 2 > effort)
      return present_;
    excess_ = occupancy_.measure(present_);
    step_price_ = temperature / 256;
    const u32 stride = window - (window / 4);
    const u64 windows = graph_.nodes <= window ? 1 : 2 + ((graph_.nodes - window - 1) / stride);
    for (;; begin_ += stride) {
      end_ = graph_.nodes - begin_ <= window ? graph_.nodes : begin_ + window;
      horizon_ = graph_.nodes - end_ <= window / 4 ? graph_.nodes : end_ + (window / 4);
      moves_.confine(begin_, end_);
      anneal(temperature, effort / windows);
      join_steps();
      if (end_ == graph_.nodes) return present_;
      groups_.are_whole(present_, begin_, end_, horizon_);
      simulator_.settle(present_, begin_ + stride);
    }
  }

 private:
  constexpr void copy_window(const Listing& from, Listing& to) const {
    for (u32 position = begin_; position < end_; ++position) {
      const u32 node = from.order[position];
      to.order[position] = node;
      to.device[node] = from.device[node];
      to.cut[node] = from.cut[node];
    }
  }

  struct Score {
    u64 price = 0;   ///< The goal, and a little for each step.
    u64 energy = 0;  ///< With a part of the sum, which rewards a gain off the critical path too.
  };

  constexpr Score score(const Listing& listing) {
    const Prices prices = simulator_.run(listing, horizon_).prices();
    work_ += (graph_.size * (horizon_ - begin_) / graph_.nodes / 3) + simulator_.steps();
    const u64 price = add(prices.of(goal_), multiply(step_price_, simulator_.steps()));
    if (goal_ == Goal::sum) return {price, price};
    return {add(price, prices.sum / 1024), add(price, prices.sum / 8)};
  }

  constexpr void move_weights(const Listing& from, const Listing& to) {
    for (u32 position = begin_; graph_.has_limits && position < end_; ++position) {
      const u32 node = from.order[position];
      if (from.device[node] == to.device[node]) continue;
      holdings_.take(node, from.device[node]);
      holdings_.put(node, to.device[node]);
    }
  }

  constexpr bool trial_fits() {
    if (!graph_.has_limits) return true;
    move_weights(present_, trial_);
    bool fits = true;
    for (u32 device = 0; device < graph_.devices; ++device) {
      fits = fits && holdings_.bytes(device) <= graph_.problem.devices[device].weight_capacity;
    }
    move_weights(trial_, present_);
    return fits;
  }

  constexpr u64 excess_of(const Listing& listing) {
    if (graph_.arenas == 0) return 0;
    work_ += occupancy_.work();
    return graph_.problem.keeps_order && !listing.ascends() ? unlimited
                                                            : occupancy_.measure(listing);
  }

  constexpr void adopt(const Listing& listing) {
    move_weights(present_, listing);
    copy_window(listing, present_);
  }

  constexpr void anneal(u64 temperature, u64 effort) {
    work_ = 0;
    Score now = score(present_);
    u64 least = now.price;
    for (u32 stage = 1; stage <= annealing_stages; ++stage) {
      while (work_ < effort / annealing_stages * stage) {
        copy_window(present_, trial_);
        work_ += 8 + ((end_ - begin_) / (graph_.problem.group_device.empty() ? 8 : 2));
        if (!moves_.change(keep_devices_) || !trial_fits()) continue;
        if (!groups_.are_whole(trial_, begin_, end_, horizon_)) continue;
        const Score next = score(trial_);
        const bool is_dear = next.energy > add(now.energy, random_.tolerance(temperature));
        if (is_dear && excess_ == 0) continue;
        const u64 excess = excess_of(trial_);
        if (excess > excess_ || (is_dear && excess == excess_)) continue;
        adopt(trial_);
        now = next;
        if (excess == excess_ && now.price >= least) continue;
        excess_ = excess;
        least = now.price;
        copy_window(present_, best_);
      }
      temperature -= temperature / 16;
    }
    adopt(best_);
  }

  /// Takes away each cut that gains nothing. All three listings are the same afterwards.
  constexpr void join_steps() {
    u64 now = score(present_).price;
    for (u32 position = begin_; position < end_; ++position) {
      u8& cut = present_.cut[present_.order[position]];
      if (cut == 0) continue;
      cut = 0;
      const u64 next = present_.starts_step(position) ? now : score(present_).price;
      const u64 excess =
          next > now || present_.starts_step(position) ? excess_ : excess_of(present_);
      cut = next > now || excess > excess_ ? 1 : 0;
      if (cut != 0) continue;
      now = next;
      excess_ = excess;
    }
    copy_window(present_, best_);
    copy_window(present_, trial_);
  }

  const Graph& graph_;
  Goal goal_;
  bool keep_devices_;
  Random& random_;
  Simulator simulator_;
  Occupancy occupancy_;
  GroupSteps groups_;
  Holdings holdings_;  // Of `present_`.
  Listing present_;
  Listing trial_;
  Listing best_;
  ListingMoves moves_;  // On `trial_`.
  u32 begin_ = 0;
  u32 end_ = 0;
  u32 horizon_ = 0;
  u64 excess_ = 0;  // Of `present_`, and of `best_`.
  u64 step_price_ = 0;
  u64 work_ = 0;
};

}  // namespace stepgraph::detail::placing
