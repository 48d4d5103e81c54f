// Partitions that are worth timing.
#pragma once

#include <algorithm>
#include <optional>
#include <range/v3/view/reverse.hpp>
#include <span>
#include <utility>
#include <vector>

#include "stepgraph/compile/planner.hpp"
#include "stepgraph/schedule/nodes.hpp"
#include "stepgraph/tune/calibration/corrections.hpp"
#include "stepgraph/tune/calibration/segments.hpp"

namespace stepgraph::detail::tune {

inline bool uses(const Partition& parts, u32 device) {
  for (u32 part = 0; part < parts.size(); ++part) {
    if (parts.device(part) == device) return true;
  }
  return false;
}

/// The main graph's segments before `segment` on one device, and the others on another.
struct Cut {
  u32 before = none;
  u32 after = none;
  u32 segment = 0;
};

class Candidates {
 public:
  Candidates(Graph graph, ScheduleOptions options, const Segments& segments, u32 fallback,
             Needs needs = {})
      : graph_(graph),
        options_(std::move(options)),
        segments_(segments),
        fallback_(fallback),
        needs_(std::move(needs)) {
    // Many partitions are formed, and timing them matters more than the last bit of search.
    options_.placement_effort = std::min<u64>(options_.placement_effort, 10'000'000);
    packing_effort_ = std::min<u64>(std::exchange(options_.packing_effort, 1), 1'000'000);
  }

  Result<Partition> cheapest(const CostTable& costs) const { return fitted(costs, options_); }

  Result<Partition> by_priority(const CostTable& costs) const {
    ScheduleOptions options = options_;
    options.placement = Placement::priority;
    return fitted(costs, options);
  }

  /// As if each step on a device cost `penalties[device]` microseconds more.
  Result<Partition> with_fewer_steps(CostTable costs, std::span<const double> penalties) const {
    for (u32 device = 0; device < costs.device_count(); ++device) {
      Cost& launch = costs.device(device).launch;
      launch = launch + Duration::from_microseconds(penalties[device]);
    }
    return cheapest(costs);
  }

  /// All that `device` can take, with the rest on the fallback device where it can be.
  Result<Partition> mostly_on(const CostTable& costs, u32 device) const {
    return at(costs, {device, device, 0});
  }

  /// The same, but with control flow interpreted, so that its steps can be timed.
  Result<Partition> opened_on(const CostTable& costs, u32 device) const {
    return least_sum(biased(costs, {device, device, 0}, 1e3));
  }

  Result<Partition> at(const CostTable& costs, Cut cut) const {
    return least_sum(biased(costs, cut, 0.5));
  }

  /// The best place to go over from one device to the other, if it beats staying on either.
  std::optional<Cut> best_cut(const CostTable& costs, u32 before, u32 after) const {
    std::vector<std::pair<double, double>> up_to;  // The end of each segment, on either device.
    std::pair<double, double> all;
    for (const u32 id : graph_.data().graphs[0].order) {
      const auto on = [&](u32 device) {
        return time_of(costs.cost(id, costs.supports(id, device) ? device : fallback_));
      };
      all = {all.first + on(before), all.second + on(after)};
      up_to.resize(segments_.of(id) + 1);
      up_to.back() = all;
    }
    const bool in_stages =
        options_.objective == Objective::throughput && costs.queue(before) != costs.queue(after);
    const auto price = [&](const std::pair<double, double>& head) {
      const double tail = all.second - head.second;
      return in_stages ? (std::max)(head.first, tail) : head.first + tail;
    };
    const auto best = std::ranges::min_element(up_to, {}, price);
    if (before == after || best == up_to.end() || price(*best) >= (std::min)(all.first, all.second))
      return std::nullopt;
    return Cut{before, after, static_cast<u32>(best - up_to.begin()) + 1};
  }

  /// In microseconds, with launches and copies.
  Result<double> predict(const CostTable& costs, const Partition& parts) const {
    const Result<Schedule> schedule = planner::lay_out(graph_.data(), costs, parts, options_);
    STEPGRAPH_TRY(schedule);
    const ScheduleView view = schedule->view();
    if (!view.overlaps()) return time_of(view.estimate());
    return time_of(options_.objective == Objective::throughput ? view.period() : view.latency());
  }

 private:
  Result<Partition> fitted(const CostTable& costs, ScheduleOptions options) const {
    options.packing_effort = packing_effort_;
    return planner::partition(graph_.data(), costs, options, needs_);
  }

  Result<Partition> least_sum(const CostTable& costs) const {
    ScheduleOptions options = options_;
    options.overlap = false;
    if (options.objective == Objective::throughput) options.objective = Objective::latency;
    return fitted(costs, options);
  }

  u32 preferred_device(u32 operation, Cut cut) const {
    const GraphData& data = graph_.data();
    while (data.operations[operation].graph != 0) {
      operation = data.graphs[data.operations[operation].graph].parent;
    }
    return segments_.of(operation) < cut.segment ? cut.before : cut.after;
  }

  /// Made-up costs, so that placement still sees to groups, capacities and the order of steps.
  /// Control flow that the preferred device takes whole costs `whole` times its parts.
  CostTable biased(CostTable costs, Cut cut, double whole) const {
    const GraphData& data = graph_.data();
    for (u32 device = 0; device < costs.device_count(); ++device) {
      DeviceProfile& profile = costs.device(device);
      profile.launch = Duration::from_microseconds(0.1);
      if (profile.link) profile.link = Link{.bytes_per_microsecond = 1e18};
      std::vector<double> prices(data.operations.size());
      for (const GraphRecord& graph : data.graphs | ranges::views::reverse) {
        for (const u32 id : graph.order) {
          const double otherwise = device == fallback_ ? 10 : 1000;
          prices[id] = device == preferred_device(id, cut) ? 1 : otherwise;
          if (data.operations[id].kind != OperationKind::ordinary) {
            const double factor = device == preferred_device(id, cut) ? whole : 1;
            prices[id] = factor * nested_cost(data, id, [&](u32 inner) { return prices[inner]; });
          }
          if (!costs.supports(id, device)) continue;
          costs.set_cost(id, device, Duration::from_microseconds(prices[id]));
        }
      }
    }
    return costs;
  }

  Graph graph_;
  ScheduleOptions options_;
  const Segments& segments_;
  u32 fallback_;
  Needs needs_;
  u64 packing_effort_ = 0;  // Where it decides what fits.
};

}  // namespace stepgraph::detail::tune
