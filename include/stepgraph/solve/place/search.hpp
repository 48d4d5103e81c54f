// The `cost` rule: starts from the simple answers, and keeps whatever is exactly cheaper.
#pragma once

#include <span>
#include <utility>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/form_steps.hpp"
#include "stepgraph/solve/place/arena_steps.hpp"
#include "stepgraph/solve/place/assigner.hpp"
#include "stepgraph/solve/place/capacity_prices.hpp"
#include "stepgraph/solve/place/contiguous_split.hpp"
#include "stepgraph/solve/place/graph.hpp"
#include "stepgraph/solve/place/listing_search.hpp"
#include "stepgraph/solve/place/load_search.hpp"
#include "stepgraph/solve/place/paths.hpp"
#include "stepgraph/solve/place/trellis.hpp"
#include "stepgraph/solve/place/visit_order.hpp"

namespace stepgraph::detail::placing {

class Search {
 public:
  constexpr Search(const Graph& graph, Assigner& assigner)
      : graph_(graph), assigner_(assigner), arenas_(graph, assigner) {
    if (graph.arenas != 0) order_ = low_peak_order(graph);
  }

  constexpr bool found() const { return found_; }
  constexpr PlacementSolution solution() const { return to_solution(steps_, cost_); }

  /// Keeps a placement if it is feasible and better than the best: see `keep()`. One that `moves`
  /// first loses the nodes that the arenas have no room for.
  constexpr bool consider(const Vector<u32>& node_device, bool moves = true) {
    work_ += graph_.size;
    const bool is_known = found_ && node_device == best_ && (graph_.arenas == 0 || !moves);
    if (is_known || !feasible(node_device.data())) return false;
    const u64 base = graph_.cost_without_launches(node_device.data());
    if (base > cost_ && excess_ == 0) return false;
    if (graph_.arenas != 0) {
      const u64 start = arenas_.work();
      MeasuredListing found;
      if (moves) found = arenas_.repair(node_device, order_);
      if (!moves) found = arenas_.arrange(node_device, order_);
      work_ += arenas_.work() - start;
      return keep(found);
    }
    work_ += graph_.size * (graph_.devices > 2 ? 8 : 2);
    return keep(node_device, sequence(graph_, node_device.data()), base, 0);
  }

  /// Anneals the order and the ends of steps too, which only arenas need: for the least sum, or
  /// else only if they are over their capacities.
  constexpr void reorder(u64 effort, bool keep_devices, bool for_sum) {
    for (u32 round = 0; round < 2 && graph_.arenas != 0 && graph_.nodes != 0; ++round) {
      const u64 share = annealing_effort(graph_, effort / 4) / 2;
      if (share <= graph_.size || (excess_ == 0 && (!for_sum || is_unbeatable()))) return;
      const Listing start = to_listing(steps_);
      GroupSteps groups(graph_, start);
      const u32 window = round == 0 || graph_.nodes > 512 ? 96 : graph_.nodes;
      const u64 temperature = cost_ / graph_.nodes / (round == 0 ? 1 : 4);
      Random random;
      MeasuredListing found{ListingSearch(graph_, assigner_, start, Goal::sum, groups,
                                          keep_devices || groups.any_cut(), random)
                                .run(window, temperature, share)};
      found.excess = arenas_.excess(found.listing);
      if (groups.are_whole(found.listing, 0, graph_.nodes, graph_.nodes)) keep(found);
    }
  }

  /// Needs a placement to start from. Makes one narrow pass however small `effort` is. Unless
  /// the sum `is_goal`, it leaves most of the effort to the search that follows.
  constexpr void improve(u64 effort, bool is_goal) {
    if (is_unbeatable()) return;
    if (!is_goal && graph_.has_limits) effort /= 8;
    // Small problems stop gaining long before the default effort is spent.
    const u64 enough = multiply(multiply(graph_.nodes + 20, graph_.nodes + 20), 1000);
    effort_ = add(work_, effort < enough ? effort : enough);
    CapacityPrices prices(graph_, assigner_);
    const Vector<u32> order = first_order(graph_);
    low_effort_ = effort / graph_.size < 1000;
    if (!prices.limits.empty()) start_with_limits(order, prices);
    Beam beam{.width = low_effort_ ? 4U : 8U, .in_order = graph_.arenas != 0, .placements = {}};
    widen(order, prices, beam);
    if (work_ < effort_) vary(order, prices, beam);
    if (work_ < effort_) search_locally();
    // Prices on room guide well only for one scarce device, and for weights that add up.
    if (prices.limits.size() > 1 || sharing_matters()) {
      anneal(order, annealing_effort(graph_, effort));
    }
  }

 private:
  static constexpr u32 widest = 512;

  /// The better is the one with less excess in the arenas, then the cheaper, then the one on more
  /// preferred devices, and then the one with fewer steps.
  constexpr bool keep(const Vector<u32>& node_device, Steps steps, u64 base, u64 excess) {
    const u64 cost = add(base, steps.launches);
    u64 rank = 0;
    for (const u32 device : node_device) rank += device;
    const bool is_better = excess != excess_ ? excess < excess_
                           : cost != cost_   ? cost < cost_
                           : rank != rank_   ? rank < rank_
                                             : steps.device.size() < steps_.device.size();
    if (found_ && !is_better) return false;
    best_ = node_device;
    steps_ = std::move(steps);
    excess_ = excess;
    cost_ = cost;
    rank_ = rank;
    found_ = true;
    return true;
  }

  constexpr bool keep(const MeasuredListing& found) {
    const Vector<u32>& node_device = found.listing.device;
    return keep(node_device, to_steps(graph_, found.listing),
                graph_.cost_without_launches(node_device.data()), found.excess);
  }

  constexpr bool feasible(const u32* node_device) const {
    const PlacementProblem& problem = graph_.problem;
    for (u32 node = 0; node < graph_.nodes; ++node) {
      if ((assigner_.devices_left(node) & bit(node_device[node])) == 0) return false;
    }
    if (graph_.has_limits && !weights_fit(graph_, node_device)) return false;
    for (u32 group = 0; group < problem.groups.size(); ++group) {
      const std::span<const u32> members = problem.groups[group];
      const u32 owner = problem.group_device[group];
      for (const u32 node : members) {
        if ((node_device[node] == owner) != (node_device[members[0]] == owner)) return false;
      }
    }
    return true;
  }

  /// Whether the best placement is one step with no copies, each node costs more anywhere else, and
  /// all of them together cost more than its launch would save.
  constexpr bool is_unbeatable() const {
    if (steps_.device.size() != 1 || excess_ != 0) return false;
    const u32 device = steps_.device[0];
    u64 here = steps_.launches;
    u64 elsewhere = 0;
    for (u32 node = 0; node < graph_.nodes; ++node) {
      u64 least = unlimited;
      for (u64 rest = assigner_.devices_left(node) & ~bit(device); rest != 0; rest &= rest - 1) {
        const u64 cost = graph_.node_cost(node, lowest_bit(rest));
        if (cost < least) least = cost;
      }
      if (least <= graph_.node_cost(node, device)) return false;
      here = add(here, graph_.node_cost(node, device));
      elsewhere = add(elsewhere, least);
    }
    return here == cost_ && elsewhere > cost_;
  }

  /// Prices room by the nodes' own costs, so that the first trellis holds paths that nearly fit.
  constexpr void start_with_limits(std::span<const u32> order, CapacityPrices& prices) {
    prices.fit(cost_);
    Vector<u32> node_device(graph_.nodes);
    if (ContiguousSplit(graph_, order, prices).cut(assigner_, node_device))
      repair(order, node_device);
    prices.fit(cost_);
    const Trellis trellis = without_copies(graph_, order, prices);
    Paths paths(trellis, prices);
    paths.tune_prices(prices.limits.size() == 1 ? 12 : 24, node_device);
    work_ += paths.work();
  }

  constexpr void repair(std::span<const u32> order, Vector<u32>& hint) {
    work_ += graph_.size * 4;
    if (assigner_.complete(Rule::hinted, 0, order, hint)) consider(hint);
  }

  /// Makes wider and wider passes. Prices need several narrow ones to settle first.
  constexpr void widen(std::span<const u32> order, CapacityPrices& prices, Beam& beam) {
    const VisitOrder visit_order(graph_, order, slots());
    const u32 patience = prices.limits.empty() ? 1 : 4;
    for (u32 repeats = 0, idle = 0; idle < patience;) {
      const u64 start = work_;
      const u64 former = cost_;
      const u64 price = prices.full_price();
      const bool exhaustive = pass(visit_order, prices, beam);
      const u64 passes_left = work_ < effort_ ? (effort_ - work_) / (work_ - start) : 0;
      if (passes_left == 0 || (exhaustive && prices.limits.empty())) return;
      const bool settled =
          prices.full_price() <= price + (price / 8) && prices.full_price() >= price - (price / 8);
      if (passes_left < 12 || beam.width >= widest) {
        idle += cost_ < former ? 0 : exhaustive ? patience : 1;
        if (cost_ == former) prices.perturb(passes_);
      } else if (settled || exhaustive || ++repeats == 3) {
        beam.width *= 4;
        repeats = 0;
      }
    }
  }

  /// A trellis only estimates how branches share launches, so try other ways of estimating that.
  /// What fits an arena also depends on which branch comes first.
  constexpr void vary(const Vector<u32>& order, CapacityPrices& prices, Beam& beam) {
    Vector<Vector<u32>> orders(2, order);
    for (u32 node = 0; node < graph_.nodes; ++node) orders[1][node] = node;
    if (graph_.arenas != 0) {
      for (const bool short_first : {false, true})
        orders.push_back(depth_first_order(graph_, short_first));
    }
    beam.width = beam.width < 64 ? beam.width : 64;
    beam.long_memory = true;
    for (u32 variant = graph_.arenas != 0 ? 0 : 1; variant < 3; ++variant) {
      beam.in_order = variant == 0;
      beam.late_steps = variant == 2;
      for (const Vector<u32>& each : orders) {
        if (work_ < effort_) pass(VisitOrder(graph_, each, slots()), prices, beam);
      }
    }
  }

  constexpr u32 slots() const { return low_effort_ ? 16 : 64; }

  /// Returns whether the trellis held every placement.
  constexpr bool pass(const VisitOrder& visit_order, CapacityPrices& prices, Beam& beam) {
    prices.fit(cost_);
    if (graph_.arenas != 0) order_ = Vector<u32>(visit_order.nodes);
    remember(beam, 0, best_);
    Trellis trellis;
    TrellisBuilder(graph_, visit_order, prices, beam).build(trellis);
    Paths paths(trellis, prices);
    Vector<u32> node_device(graph_.nodes);
    paths.cheapest(node_device);
    if (prices.limits.empty()) {
      consider(node_device);
    } else {
      // Prices that are tuned on a trellis without the paths of earlier prices would swing.
      remember(beam, 1 + (passes_++ % 6), node_device);
      repair(visit_order.nodes, node_device);
      paths.tune_prices(low_effort_ ? 10 : prices.limits.size() == 1 ? 20 : 48, node_device);
      paths.cheapest(node_device);
      repair(visit_order.nodes, node_device);
      for (u32 left = paths.search(beam.width * (low_effort_ ? 2 : 4), low_effort_, graph_.devices);
           left-- > 0;) {
        paths.read(left, node_device);
        consider(node_device);
      }
    }
    work_ += trellis.work + paths.work();
    return !trellis.pruned && !visit_order.overflowed;
  }

  constexpr void remember(Beam& beam, std::size_t index, const Vector<u32>& node_device) const {
    std::size_t at = index * graph_.nodes;
    for (const u32 device : node_device) {
      if (at == beam.placements.size()) beam.placements.push_back(0);
      beam.placements[at++] = device;
    }
  }

  /// Whether the constants that several nodes read would fill a noticeable part of a scarce device.
  constexpr bool sharing_matters() const {
    u64 shared = 0;
    for (const PlacementProblem::Constant& each : graph_.problem.constants)
      shared = add(shared, each.bytes);
    for (const PlacementProblem::Device& device : graph_.problem.devices) {
      if (device.weight_capacity < graph_.total_weight && shared > device.weight_capacity / 256)
        return true;
    }
    return false;
  }

  constexpr void anneal(std::span<const u32> order, u64 effort) {
    Random random;
    const Vector<u32> first = best_;
    for (u32 round = 1; round <= annealing_rounds && effort > graph_.size; ++round) {
      const LoadGoal goal{.turns = Turns((round - 1) % 3),
                          .reference = cost_,
                          .temperature = starting_temperature(graph_, cost_ / 64, effort)};
      const Vector<u32> found = LoadSearch(graph_, assigner_, order,
                                           round == annealing_rounds ? best_ : first, goal, random)
                                    .run(effort / annealing_rounds);
      if (!found.empty()) consider(found);
    }
  }

  /// Local search, judged by the exact cost.
  constexpr void search_locally() {
    const JaggedArray values_of = graph_.users.inverted(graph_.nodes);
    Vector<u32> trial = best_;
    for (bool improved = true; improved && work_ < effort_;) {
      improved = move_nodes(values_of, trial);
      improved = move_steps(trial) || improved;
    }
  }

  /// Moves one node at a time, with its groups. `trial` is the best placement before and after.
  constexpr bool move_nodes(const JaggedArray& values_of, Vector<u32>& trial) {
    u64 slack = 0;  // What a move can hope to save in launches.
    for (const PlacementProblem::Device& device : graph_.problem.devices)
      slack = add(slack, device.launch);
    Vector<u32> changes;
    bool improved = false;
    for (u32 node = 0; node < graph_.nodes && work_ < effort_; ++node) {
      const u64 others = assigner_.devices_left(node) & ~bit(best_[node]);
      for (u64 rest = others; rest != 0; rest &= rest - 1) {
        const u64 start = assigner_.work();
        changes.clear();
        if (assigner_.move(node, lowest_bit(rest), trial, changes) &&
            local_cost(values_of, changes, trial) <=
                add(local_cost(values_of, changes, best_), slack)) {
          improved = consider(trial, false) || improved;
        }
        for (const u32 changed : changes) trial[changed] = best_[changed];
        work_ += 8 * (1 + assigner_.work() - start);
      }
    }
    return improved;
  }

  /// A launch is saved only when the last node leaves its step, which single moves rarely reach.
  constexpr bool move_steps(Vector<u32>& trial) {
    bool improved = false;
    for (u32 step = 0; step < steps_.device.size(); ++step) {
      for (u32 device = 0;
           device < graph_.devices && step < steps_.device.size() && work_ < effort_; ++device) {
        for (u32 node = 0; node < graph_.nodes; ++node) {
          if (steps_.step_of[node] == step) trial[node] = device;
        }
        improved = consider(trial, false) || improved;
        trial = best_;
      }
    }
    return improved;
  }

  constexpr u64 local_cost(const JaggedArray& values_of, const Vector<u32>& nodes,
                           const Vector<u32>& node_device) {
    u64 total = 0;
    for (const u32 node : nodes) {
      total = add(total, graph_.node_cost(node, node_device[node]));
      for (const u32 value : values_of[node]) {
        total = add(total, graph_.copies(value, node_device.data()));
        work_ += 8 + graph_.users[value].size();
      }
    }
    return total;
  }

  const Graph& graph_;
  Assigner& assigner_;
  ArenaSteps arenas_;
  Vector<u32> order_;  // With arenas: the one in which placements are tried.
  bool found_ = false;
  Vector<u32> best_;
  Steps steps_;
  u64 excess_ = 0;
  u64 cost_ = unlimited;
  u64 rank_ = 0;
  bool low_effort_ = false;  // There is little effort for each node.
  u32 passes_ = 0;
  u64 work_ = 0;
  u64 effort_ = 0;
};

}  // namespace stepgraph::detail::placing
