// Turns what was timed into costs. Energy is not measured: each cost keeps its stated power.
#pragma once

#include <algorithm>
#include <optional>
#include <range/v3/view/reverse.hpp>
#include <span>
#include <utility>
#include <vector>

#include "stepgraph/tune/calibration/runner.hpp"
#include "stepgraph/tune/calibration/side_effect_stub.hpp"

namespace stepgraph::detail::tune {

inline double time_of(Cost cost) { return cost.time().microseconds(); }

/// `time` microseconds at the power of `like`.
inline Cost lasting(double time, Cost like) {
  const Cost cost = Duration::from_microseconds(time);
  if (like.time() == Duration()) return cost;
  return cost.with_microjoules(time * static_cast<double>(like.picojoules()) /
                               static_cast<double>(like.time().picoseconds()));
}

/// What an `If` or a `While` costs, if `cost_of(operation)` gives what those within it do.
template <class CostOf>
double nested_cost(const GraphData& data, u32 control, const CostOf& cost_of) {
  const OperationRecord& operation = data.operations[control];
  double both = 0;
  for (const u32 graph : {operation.first, operation.second}) {
    for (const u32 id : data.graphs[graph].order) both += cost_of(id);
  }
  return operation.kind == OperationKind::if_then_else
             ? both / 2
             : both * static_cast<double>(operation.expected_trips);
}

/// A device's operations in a profile, summed.
struct DeviceTotal {
  double time = 0;
  double calls = 0;
  double shortest = Duration::forever().microseconds();

  DeviceTotal(const Profile& profile, u32 device) {
    for (const Reading& reading : profile) {
      if (reading.device != device || reading.operations.empty()) continue;
      time += reading.time;
      calls += reading.runs;
      shortest = (std::min)(shortest, reading.time / reading.runs);
    }
  }
};

/// A cost in a branch or a body is its measured total over its expected runs, so that the sum is
/// right even where a loop makes other trips than the model expects.
class Corrector {
 public:
  Corrector(const GraphData& data, const CostTable& estimates, std::span<const double> shares,
            const SideEffectStubs& stubs)
      : data_(data), estimates_(estimates), shares_(shares), stubs_(stubs), costs_(estimates) {}

  CostTable& costs() { return costs_; }

  /// From the same operations in many steps and in few. Returns what each further step cost, which
  /// includes lost fusions and changes of layout. The launch is no more than the shortest step.
  double fit_launch(u32 device, const Profile& pieces, const Profile& whole) {
    Cost& launch = costs_.device(device).launch;
    if (!costs_.device(device).takes_whole_steps) {
      launch = Cost();  // It has no call of its own, so the operations' times include it.
      return 0;
    }
    const DeviceTotal many(pieces, device);
    const DeviceTotal few(whole, device);
    const double per_step = many.calls > few.calls && few.calls > 0
                                ? (std::max)(0.0, (many.time - few.time) / (many.calls - few.calls))
                                : time_of(launch);
    launch = lasting((std::min)({per_step, many.shortest, few.shortest}), launch);
    return per_step;
  }

  /// A device's first profile. What did not run is taken to be as far off its estimate as the rest
  /// was, but by no less than `least_factor`.
  void measure(u32 device, const Profile& profile, double least_factor) {
    double measured = 0;
    double estimated = 0;
    for (const Reading& reading : profile) {
      if (reading.device != device || reading.operations.empty()) continue;
      measured += net_time(reading);
      estimated += time_of(sum(estimates_, reading));
    }
    const double factor = (std::max)(estimated > 0 ? measured / estimated : 1, least_factor);
    for (u32 id = 0; id < count(shares_); ++id) {
      if (!costs_.supports(id, device) || stubs_.is_stubbed(id)) continue;
      const Cost estimate = estimates_.cost(id, device);
      costs_.set_cost(id, device, lasting(time_of(estimate) * factor, estimate));
    }
    for (const Reading& reading : profile) {
      if (reading.device == device) spread(reading, [&](u32 id) { return shares_[id]; });
    }
    price_control_flow(device);
    fit_link(device, profile);
  }

  /// Scales costs so that each step's add up to what it took. With `none`, on every device.
  void refit(u32 device, const Profile& profile) {
    for (const Reading& reading : profile) {
      if (device != none && reading.device != device) continue;
      spread(reading, [&](u32 id) { return time_of(costs_.cost(id, reading.device)) + 1e-9; });
    }
  }

 private:
  static Cost sum(const CostTable& table, const Reading& reading) {
    Cost total;
    for (const u32 id : reading.operations) total = total + table.cost(id, reading.device);
    return total;
  }

  double net_time(const Reading& reading) const {
    const DeviceProfile& device = costs_.device(reading.device);
    const double launch = device.takes_whole_steps ? time_of(device.launch) : 0;
    return (std::max)(0.0, (reading.time / reading.expected_runs) - launch);
  }

  template <class WeightOf>
  void spread(const Reading& reading, const WeightOf& weight_of) {
    double total = 0;
    for (const u32 id : reading.operations) total += weight_of(id);
    const Cost like = sum(estimates_, reading);
    const double time = net_time(reading);
    for (const u32 id : reading.operations) {
      if (!costs_.supports(id, reading.device)) continue;
      costs_.set_cost(id, reading.device, lasting(time * weight_of(id) / total, like));
    }
  }

  /// Control flow was timed piece by piece. A device that takes it whole does that same work.
  void price_control_flow(u32 device) {
    for (const GraphRecord& graph : data_.graphs | ranges::views::reverse) {
      for (const u32 id : graph.order) {
        if (!is_interpretable(data_, id) || !costs_.supports(id, device)) continue;
        bool known = true;
        const double time = nested_cost(data_, id, [&](u32 inner) {
          known = known && costs_.supports(inner, device);
          return time_of(costs_.cost(inner, device));
        });
        if (known) costs_.set_cost(id, device, lasting(time, estimates_.cost(id, device)));
      }
    }
  }

  /// A line through the copies' sizes and times. If they give none, the stated link is scaled.
  void fit_link(u32 device, const Profile& profile) {
    std::optional<Link>& link = costs_.device(device).link;
    if (!link) return;
    std::vector<std::pair<double, double>> copies;
    double mean_bytes = 0;
    double mean_time = 0;
    for (const Reading& reading : profile) {
      if (reading.device != device || !reading.operations.empty()) continue;
      const auto [bytes, time] =
          copies.emplace_back(static_cast<double>(reading.bytes), reading.time / reading.runs);
      mean_bytes += (bytes - mean_bytes) / static_cast<double>(copies.size());
      mean_time += (time - mean_time) / static_cast<double>(copies.size());
    }
    if (mean_time <= 0) return;
    double covariance = 0;
    double variance = 0;
    for (const auto& [bytes, time] : copies) {
      covariance += (bytes - mean_bytes) * (time - mean_time);
      variance += (bytes - mean_bytes) * (bytes - mean_bytes);
    }
    const double stated = time_of(link->copy_cost(saturate(mean_bytes)));
    double latency = stated > 0 ? mean_time * time_of(link->latency) / stated : mean_time;
    if (covariance > 0) latency = (std::max)(0.0, mean_time - (mean_bytes * covariance / variance));
    link->latency = lasting(latency, link->latency);
    if (mean_time > latency && mean_bytes > 0) {
      link->bytes_per_microsecond = mean_bytes / (mean_time - latency);
    }
  }

  const GraphData& data_;
  const CostTable& estimates_;
  std::span<const double> shares_;
  const SideEffectStubs& stubs_;
  CostTable costs_;
};

}  // namespace stepgraph::detail::tune
