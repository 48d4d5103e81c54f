// From the plan with the least sum to one with the least period or the least latency.
#pragma once

#include <utility>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/form_steps.hpp"
#include "stepgraph/solve/place/arena_steps.hpp"
#include "stepgraph/solve/place/balanced_split.hpp"
#include "stepgraph/solve/place/list_scheduler.hpp"
#include "stepgraph/solve/place/listing_search.hpp"
#include "stepgraph/solve/place/load_search.hpp"
#include "stepgraph/solve/place/lower_bound.hpp"
#include "stepgraph/solve/place/simulator.hpp"
#include "stepgraph/solve/place/visit_order.hpp"

namespace stepgraph::detail::placing {

/// The searches only propose: an answer is kept by its exact prices, and only if it is no further
/// over the arenas' capacities than the start.
class ConcurrentSearch {
 public:
  constexpr ConcurrentSearch(const Graph& graph, Assigner& assigner, u64 effort)
      : graph_(graph),
        assigner_(assigner),
        order_(first_order(graph)),
        arenas_(graph, assigner),
        simulator_(graph),
        effort_(annealing_effort(graph, effort)) {}

  /// Of plans with about the same period, takes one with few steps and a low sum.
  constexpr PlacementSolution least_period(const PlacementSolution& start) {
    Priced simple = start_from(start);
    Vector<u32> split(graph_.nodes);
    if (BalancedSplit(graph_, order_, assigner_).cut(simple.prices.sum, split) &&
        assigner_.complete(Rule::hinted, 0, order_, split)) {
      Priced other = in_fewest_steps(split);
      if (other.prices.period < simple.prices.period) simple = std::move(other);
    }
    const u64 needed = simple.prices.period - margin(simple.prices.period);
    const u64 bound = LowerBounds(graph_).period();
    Priced best = simple;
    Turns turns = Turns::earliest;
    if (graph_.arenas != 0) effort_ /= 2;
    for (u32 round = 0; round < annealing_rounds && bound < needed && effort_ > graph_.size;
         ++round) {
      const u64 period = best.prices.period;
      const LoadGoal goal{.aim = Aim::period,
                          .turns = round + 1 == annealing_rounds ? turns : Turns(round),
                          .reference = period,
                          .temperature = starting_temperature(graph_, period / 64, effort_)};
      Priced other =
          anneal(round + 1 == annealing_rounds ? best : simple, goal, effort_ / annealing_rounds);
      if (other.prices.period >= period) continue;
      best = std::move(other);
      turns = goal.turns;
    }
    // Loads know nothing of arenas, so what had to move out of one has left the queues uneven.
    if (graph_.arenas != 0 && bound < needed && effort_ > graph_.size) {
      const GroupSteps groups(graph_, best.listing);
      const u64 temperature = starting_temperature(graph_, best.prices.period / 128, effort_);
      keep_better(best,
                  ListingSearch(graph_, assigner_, best.listing, Goal::period, groups,
                                groups.any_cut(), random_)
                      .run(graph_.nodes, temperature, effort_),
                  Goal::period, groups);
    }
    if (best.prices.period >= needed) return solution(simple, Goal::period);
    tidy(best, turns);
    return solution(best, Goal::period);
  }

  /// With `keep_devices`, only the steps and their order change.
  constexpr PlacementSolution least_latency(const PlacementSolution& start, bool keep_devices) {
    const Priced simple = start_from(start);
    const GroupSteps groups(graph_, simple.listing);
    // A group is cut only for a cycle, which another placement might not have.
    keep_devices = keep_devices || groups.any_cut();
    Priced best = simple;
    const auto consider = [&](Listing listing) {
      arenas_.cut(listing);
      keep_better(best, std::move(listing), Goal::latency, groups);
    };
    const u64 bound = LowerBounds(graph_).latency();
    ListScheduler scheduler(graph_, assigner_, simple.listing.device);
    consider(scheduler.schedule(true));
    if (!keep_devices) {
      Vector<u32> hint = scheduler.schedule(false).device;
      if (assigner_.complete(Rule::hinted, 0, order_, hint)) {
        consider(ListScheduler(graph_, assigner_, hint).schedule(true));
      }
    }
    // Windows try more changes in the same time, and the whole graph then sees what they cannot.
    for (const bool first : {true, false}) {
      const u64 latency = best.prices.latency;
      if (effort_ <= graph_.size || latency - (latency / 1024) <= bound) break;
      const u32 window = first || graph_.nodes > 512 ? 96 : graph_.nodes;
      const u64 temperature = latency / graph_.nodes / (first ? 1 : 3);
      ListingSearch search(graph_, assigner_, cut_where_free(best.listing), Goal::latency, groups,
                           keep_devices, random_);
      consider(search.run(window, starting_temperature(graph_, temperature, effort_), effort_ / 2));
    }
    return solution(best, Goal::latency);
  }

 private:
  struct Priced {
    Listing listing;
    Prices prices;
    u32 steps = 0;
  };

  constexpr Priced start_from(const PlacementSolution& start) {
    Listing listing = to_listing(start, graph_.nodes);
    most_excess_ = arenas_.excess(listing);
    return priced(std::move(listing));
  }

  constexpr PlacementSolution solution(const Priced& plan, Goal goal) const {
    return to_solution(to_steps(graph_, plan.listing), plan.prices.of(goal));
  }

  constexpr void keep_better(Priced& best, Listing listing, Goal goal, GroupSteps groups) {
    Priced other = priced(std::move(listing));
    if (std::pair(other.prices.of(goal), other.steps) <
            std::pair(best.prices.of(goal), best.steps) &&
        weights_fit(graph_, other.listing.device.data()) &&
        groups.are_whole(other.listing, 0, graph_.nodes, graph_.nodes)) {
      best = std::move(other);
    }
  }

  /// What a plan must gain over one stretch for each queue. No copy prices a hand-over within the
  /// host's memory, though it costs caches and fused kernels, so there the gain must be clear.
  constexpr u64 margin(u64 period) const { return period / (graph_.own_memory == 0 ? 14 : 512); }

  /// Gives up a little of the period for fewer steps and a lower sum.
  constexpr void tidy(Priced& plan, Turns turns) {
    const u64 period = plan.prices.period;
    const u64 step_price = period / 256;
    const LoadGoal goal{.turns = turns,
                        .reference = period,
                        .most_period = add(period, margin(period) / 2),
                        .step_price = step_price,
                        .temperature = step_price / 2};
    Priced other = anneal(plan, goal, effort_ / 8);
    const auto price = [&](const Priced& of) {
      return add(of.prices.sum, multiply(step_price, of.steps));
    };
    if (other.prices.period <= goal.most_period && price(other) < price(plan))
      plan = std::move(other);
  }

  /// Where a launch is free, more steps can only start others sooner.
  constexpr Listing cut_where_free(const Listing& uncut) {
    Listing listing = uncut;
    for (u32 node = 0; node < graph_.nodes && graph_.problem.group_device.empty(); ++node) {
      if (graph_.problem.devices[listing.device[node]].launch == 0) listing.cut[node] = 1;
    }
    if (arenas_.excess(listing) > most_excess_) return uncut;
    return listing;
  }

  constexpr Priced priced(Listing listing) {
    Prices prices = simulator_.run(listing, graph_.nodes).prices();
    if (arenas_.excess(listing) > most_excess_) prices = {unlimited, unlimited, unlimited};
    return {std::move(listing), prices, simulator_.steps()};
  }

  constexpr Priced in_fewest_steps(const Vector<u32>& node_device) {
    if (graph_.arenas != 0) return priced(arenas_.repair(node_device, order_).listing);
    return priced(to_listing(sequence(graph_, node_device.data())));
  }

  constexpr Priced anneal(const Priced& start, const LoadGoal& goal, u64 effort) {
    const Vector<u32> found =
        LoadSearch(graph_, assigner_, order_, start.listing.device, goal, random_).run(effort);
    if (found.empty() || !weights_fit(graph_, found.data())) return start;
    return in_fewest_steps(found);
  }

  const Graph& graph_;
  Assigner& assigner_;
  Vector<u32> order_;
  ArenaSteps arenas_;
  Simulator simulator_;
  Random random_;
  u64 effort_;
  u64 most_excess_ = 0;
};

}  // namespace stepgraph::detail::placing
