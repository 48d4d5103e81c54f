// Prices that no placement can beat.
#pragma once

#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/place/graph.hpp"
#include "stepgraph/solve/rounded_product.hpp"
#include "stepgraph/solve/timeline.hpp"

namespace stepgraph::detail::placing {

/// They decide when a search ends, so they must be the same on every processor. Groups are ignored.
/// A barrier's cost counts as work that any queue could do.
class LowerBounds {
 public:
  constexpr explicit LowerBounds(const Graph& graph)
      : graph_(graph), made_(graph.problem.node_cost.size()), on_host_(graph.values) {
    for (u32 device = 0; device < graph.devices; ++device) {
      if (graph.queue[device] == device && !is_barrier(device)) queues_.push_back(device);
      const u64 capacity = graph.problem.devices[device].weight_capacity;
      if (capacity >= graph.total_weight) continue;
      limited_ |= bit(device);
      room_ += static_cast<double>(capacity);
    }
  }

  /// Each node at its cheapest, plus what the dearest path must add to that. Room has the
  /// Lagrangian price at which the nodes that want it fill it.
  constexpr u64 sum() {
    const double plain = sum_at(0);
    if (limited_ == 0) return saturate(plain);
    double low = 0;
    double high = 0;
    for (u32 node = 0; node < graph_.nodes; ++node) {
      for (u32 device = 0; device < graph_.devices && graph_.weight[node] != 0; ++device) {
        if (cost(node, device) == never) continue;
        high = most(high, cost(node, device) / static_cast<double>(graph_.weight[node]));
      }
    }
    for (u32 round = 0; round < 40; ++round) {
      const double middle = (low + high) / 2;
      (demand_at(middle) > room_ ? low : high) = middle;
    }
    return saturate(most(plain, sum_at(low)));
  }

  /// For any shares of the queues, the period is at least their weighted mean load. The shares are
  /// tuned by the subgradient method, from those that are right for devices of proportional speeds.
  constexpr u64 period() {
    const auto queues = static_cast<double>(queues_.size());
    double bound = static_cast<double>(sum()) / queues;
    Vector<double> share(graph_.devices);
    Vector<double> cheapest_total(graph_.devices);
    for (u32 node = 0; node < graph_.nodes; ++node) {
      double alone = never;
      const double cheapest = cheapest_at(node, 0);
      for (u32 device = 0; device < graph_.devices; ++device) {
        if (cost(node, device) == never) continue;
        alone =
            least(alone, (cost(node, device) + launch(device)) / (is_barrier(device) ? queues : 1));
        share[graph_.queue[device]] += cost(node, device);
        cheapest_total[graph_.queue[device]] += cheapest;
      }
      bound = most(bound, alone);
    }
    for (const u32 queue : queues_) share[queue] = (cheapest_total[queue] + 1) / (share[queue] + 1);
    double step = 0.5;
    for (u32 round = 0; round < 53; ++round) {
      bound = most(bound, mean_load(share, step));
      step *= 0.9;
    }
    return saturate(bound);
  }

  constexpr u64 latency() {
    const u64 path = saturate(longest_path(0, false));
    const u64 busiest = period();
    return path > busiest ? path : busiest;
  }

 private:
  static constexpr double never = 1e300;
  static constexpr double least(double a, double b) { return a < b ? a : b; }
  static constexpr double most(double a, double b) { return a > b ? a : b; }

  constexpr bool is_barrier(u32 device) const { return graph_.problem.devices[device].is_barrier; }
  constexpr double launch(u32 device) const {
    return static_cast<double>(graph_.problem.devices[device].launch);
  }
  constexpr double copy(u32 value, u32 device) const {
    const bool own = (graph_.own_memory & bit(device)) != 0;
    return own ? static_cast<double>(graph_.copy_cost(value, device)) : 0;
  }
  /// With the node's room at `rate` for each byte.
  constexpr double cost(u32 node, u32 device, double rate = 0) const {
    if (graph_.node_cost(node, device) == impossible) return never;
    const u64 weight = (limited_ & bit(device)) != 0 ? graph_.weight[node] : 0;
    if (weight > graph_.problem.devices[device].weight_capacity) return never;
    return static_cast<double>(graph_.node_cost(node, device)) +
           rounded_product(rate, static_cast<double>(weight));
  }

  constexpr double cheapest_at(u32 node, double rate) const {
    double cheapest = never;
    for (u32 device = 0; device < graph_.devices; ++device) {
      cheapest = least(cheapest, cost(node, device, rate));
    }
    return cheapest;
  }

  constexpr double demand_at(double rate) const {
    double demand = 0;
    for (u32 node = 0; node < graph_.nodes; ++node) {
      u32 chosen = 0;
      for (u32 device = 1; device < graph_.devices; ++device) {
        if (cost(node, device, rate) < cost(node, chosen, rate)) chosen = device;
      }
      if ((limited_ & bit(chosen)) != 0) demand += static_cast<double>(graph_.weight[node]);
    }
    return demand;
  }

  constexpr double sum_at(double rate) {
    double total = longest_path(rate, true) - rounded_product(rate, room_);
    for (u32 node = 0; node < graph_.nodes; ++node) total += cheapest_at(node, rate);
    return total;
  }

  /// When a value can be on the host at the earliest. Its producer has been timed.
  constexpr double on_host(u32 value) {
    const u32 producer = graph_.problem.values[value].producer;
    if (producer == none || on_host_[value] >= 0) return most(on_host_[value], 0);
    double earliest = never;
    for (u32 device = 0; device < graph_.devices; ++device) {
      earliest = least(earliest, made(producer, device) + copy(value, device));
    }
    return on_host_[value] = earliest;
  }

  constexpr double& made(u32 node, u32 device) {
    return made_[(std::size_t{node} * graph_.devices) + device];
  }

  /// By any device that shares this one's own memory.
  constexpr double made_beside(u32 node, u32 device) {
    double earliest = never;
    if ((graph_.shared_memory & bit(graph_.memory[device])) == 0) return earliest;
    for (u32 other = 0; other < graph_.devices; ++other) {
      if (graph_.memory[other] == graph_.memory[device])
        earliest = least(earliest, made(node, other));
    }
    return earliest;
  }

  /// With its launches and copies, as if each path could choose its own devices. With `excess`, a
  /// node counts only for what it costs above its cheapest.
  constexpr double longest_path(double rate, bool excess) {
    for (double& time : on_host_) time = -1;
    double longest = 0;
    for (u32 node = 0; node < graph_.nodes; ++node) {
      const double counted = excess ? cheapest_at(node, rate) : 0;
      double earliest = never;
      for (u32 device = 0; device < graph_.devices; ++device) {
        double start = launch(device);
        for (const u32 value : graph_.problem.reads[node]) {
          const u32 producer = graph_.problem.values[value].producer;
          if (producer != graph_.origin(value)) continue;
          double copied = on_host(value) + copy(value, device);
          if (producer != none) copied = least(copied, made_beside(producer, device));
          copied += launch(device);
          start = most(start, producer == none ? copied : least(copied, made(producer, device)));
        }
        made(node, device) = start + (cost(node, device, rate) - counted);
        earliest = least(earliest, made(node, device));
      }
      longest = most(longest, earliest);
    }
    for (u32 value = 0; value < graph_.values; ++value) {
      if (graph_.problem.values[value].ends_on_host) longest = most(longest, on_host(value));
    }
    return longest;
  }

  /// Gives each node to the queue where it weighs least, and then shifts the shares by `step`.
  constexpr double mean_load(Vector<double>& share, double step) const {
    Vector<double> load(graph_.devices);
    double shares = 0;
    u32 lightest = queues_[0];
    for (const u32 queue : queues_) {
      shares += share[queue];
      if (share[queue] < share[lightest]) lightest = queue;
    }
    double mean = 0;
    for (u32 node = 0; node < graph_.nodes; ++node) {
      u32 chosen = lightest;
      double weighted = never;
      for (u32 device = 0; device < graph_.devices; ++device) {
        const u32 queue = is_barrier(device) ? lightest : graph_.queue[device];
        if (cost(node, device) == never || share[queue] * cost(node, device) >= weighted) continue;
        weighted = share[queue] * cost(node, device);
        chosen = queue;
      }
      load[chosen] += weighted / share[chosen];
      mean += weighted / shares;
    }
    for (const u32 queue : queues_) {
      share[queue] *= 1 + rounded_product(step, least((load[queue] + 1) / (mean + 1), 2) - 1);
    }
    return mean;
  }

  const Graph& graph_;
  Vector<u32> queues_;
  u64 limited_ = 0;
  double room_ = 0;         // On all of `limited_`.
  Vector<double> made_;     // [node * devices + device]: when it can end there at the earliest.
  Vector<double> on_host_;  // Negative until it is known.
};

}  // namespace stepgraph::detail::placing
