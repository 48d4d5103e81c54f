// The `cost` rule: starts from the simple answers, and keeps whatever is exactly cheaper.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "stepgraph/solve/form_steps.hpp"
#include "stepgraph/solve/place/assigner.hpp"
#include "stepgraph/solve/place/graph.hpp"
#include "stepgraph/solve/place/paths.hpp"
#include "stepgraph/solve/place/route.hpp"
#include "stepgraph/solve/place/tariff.hpp"
#include "stepgraph/solve/place/trellis.hpp"

namespace stepgraph::detail::placing {

class Search {
 public:
  constexpr Search(const Graph& graph, Assigner& assigner) : graph_(graph), assigner_(assigner) {}

  constexpr bool found() const { return found_; }
  constexpr PlacementSolution solution() const { return to_solution(steps_, cost_); }

  /// Keeps a placement if it is feasible, and cheaper than the best, or as cheap and on more
  /// preferred devices, or else in fewer steps.
  [[gnu::noinline]] constexpr bool consider(const std::vector<u32>& node_device) {
    work_ += graph_.size;
    if ((found_ && node_device == best_) || !feasible(node_device.data())) return false;
    const u64 base = graph_.cost_without_launches(node_device.data());
    if (base > cost_) return false;
    work_ += graph_.size * (graph_.devices > 2 ? 8 : 2);
    Steps steps = sequence(graph_, node_device.data());
    const u64 cost = add(base, steps.launches);
    if (cost > cost_) return false;
    u64 rank = 0;
    for (const u32 device : node_device) rank += device;
    if (found_ && cost == cost_ &&
        (rank != rank_ ? rank > rank_ : steps.device.size() >= steps_.device.size())) {
      return false;
    }
    best_ = node_device;
    steps_ = std::move(steps);
    cost_ = cost;
    rank_ = rank;
    found_ = true;
    return true;
  }

  /// Needs a placement to start from. Makes one narrow pass however small `effort` is.
  [[gnu::noinline]] constexpr void improve(u64 effort) {
    const u64 enough = multiply(multiply(graph_.nodes + 20, graph_.nodes + 20), 1000);
    effort_ = add(work_, effort < enough ? effort : enough);
    Tariff tariff(graph_, assigner_);
    const std::vector<u32> order = depth_first_order(graph_);
    const bool frugal = effort / graph_.size < 1000;
    const Route route(graph_, order, frugal ? 16 : 64);
    u32 width = frugal ? 4 : 8;
    for (u32 idle = 0; idle < 2;) {
      const u64 start = work_;
      const u64 former = cost_;
      const bool exhaustive = pass(route, tariff, width, frugal);
      const u64 passes_left = work_ < effort_ ? (effort_ - work_) / (work_ - start) : 0;
      if (passes_left == 0 || (exhaustive && tariff.limits.empty())) break;
      if (passes_left >= 6 && width < widest) {
        width *= 4;
      } else {
        idle += cost_ < former ? 0 : 2;
      }
    }
    polish();
  }

 private:
  static constexpr u32 widest = 512;

  constexpr bool feasible(const u32* node_device) const {
    const PlacementProblem& problem = graph_.problem;
    std::vector<u64> loads = words(graph_.devices);
    u64* load = loads.data();
    const u64* weight = problem.node_weight.data();
    for (u32 node = 0; node < graph_.nodes; ++node) {
      const u32 device = node_device[node];
      if ((assigner_.devices_left(node) & bit(device)) == 0) return false;
      load[device] = add(load[device], weight[node]);
    }
    for (u32 device = 0; device < graph_.devices; ++device) {
      if (load[device] > problem.devices[device].weight_capacity) return false;
    }
    for (u32 group = 0; group < problem.groups.size(); ++group) {
      const std::span<const u32> members = problem.groups[group];
      const u32 owner = problem.group_device[group];
      for (const u32 node : members) {
        if ((node_device[node] == owner) != (node_device[members[0]] == owner)) return false;
      }
    }
    return true;
  }

  /// Returns whether the trellis held every placement.
  constexpr bool pass(const Route& route, Tariff& tariff, u32 width, bool frugal) {
    tariff.fit(cost_);
    Trellis trellis;
    TrellisBuilder(graph_, route, tariff, best_.data(), width).build(trellis);
    Paths paths(trellis, tariff);
    std::vector<u32> node_device = indexes(graph_.nodes, 0);
    const bool limited = !tariff.limits.empty();
    if (limited) paths.tune_prices(frugal ? 10 : tariff.limits.size() == 1 ? 20 : 48, node_device);
    paths.cheapest(node_device);
    consider(node_device);
    const u32 tables = frugal ? 4 : count(Paths::factors);
    const u32 finalists = limited ? paths.search(width * 2, tables, graph_.devices) : 0;
    for (u32 finalist = 0; finalist < finalists; ++finalist) {
      paths.read(finalist, node_device);
      consider(node_device);
    }
    work_ += trellis.work + paths.work();
    return !trellis.pruned && !route.overflowed;
  }

  /// Moves one node at a time, with its groups, judged by the exact cost.
  constexpr void polish() {
    if (work_ >= effort_) return;
    const Lists values_of = invert(graph_.users, graph_.nodes);
    std::vector<u32> trial = best_;
    std::vector<u32> changes;
    u64 slack = 0;  // What a move can hope to save in launches.
    for (const PlacementProblem::Device& device : graph_.problem.devices) {
      slack = add(slack, device.launch);
    }
    for (u32 node = 0, idle = 0; idle < graph_.nodes && work_ < effort_; ++idle) {
      for (u64 rest = assigner_.devices_left(node); rest != 0; rest &= rest - 1) {
        if (lowest(rest) == best_[node]) continue;
        changes.clear();
        if (assigner_.move(node, lowest(rest), trial, changes) &&
            local_cost(values_of, changes, trial) <=
                add(local_cost(values_of, changes, best_), slack) &&
            consider(trial)) {
          idle = 0;
        }
        for (const u32 changed : changes) trial[changed] = best_[changed];
      }
      node = (node + 1) % graph_.nodes;
    }
  }

  [[gnu::noinline]] constexpr u64 local_cost(const Lists& values_of, const std::vector<u32>& nodes,
                                             const std::vector<u32>& node_device) {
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
  bool found_ = false;
  std::vector<u32> best_;
  Steps steps_;
  u64 cost_ = unlimited;
  u64 rank_ = 0;
  u64 work_ = 0;
  u64 effort_ = 0;
};

}  // namespace stepgraph::detail::placing
