// Which kernel a device's author should write next: the plan is made again as if it existed.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <iterator>  // Boost 1.74 needs it first when exceptions are off.
#include <map>
#include <optional>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include <boost/container/flat_set.hpp>
#include <range/v3/range/conversion.hpp>
#include <range/v3/view/indices.hpp>
#include <range/v3/view/map.hpp>

#include "stepgraph/report/replan.hpp"
#include "stepgraph/report/verdicts.hpp"

namespace stepgraph {

struct RankOptions {
  /// Checked between trials, each of which is one narrow pass of the planner.
  Duration time_limit = std::chrono::milliseconds(500);
  /// The most entries for each device.
  std::size_t count = 4;
};

namespace detail::report {

class TimeLimit {
 public:
  explicit TimeLimit(Duration limit) : limit_(limit) {}

  /// Reads the clock.
  bool has_passed() {
    was_hit_ = was_hit_ || Duration(std::chrono::steady_clock::now() - start_) >= limit_;
    return was_hit_;
  }
  /// Whether `has_passed()` has said so.
  bool was_hit() const { return was_hit_; }

 private:
  Duration limit_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  bool was_hit_ = false;
};

/// Searches the sets of labels that one device refuses.
class Ranker {
  using Set = boost::container::flat_set<u32>;  // Of places in `refused_`.

 public:
  Ranker(const PlanView& plan, u32 device, TimeLimit& time)
      : plan_(plan), device_(device), time_(time) {
    find_refused();
  }

  /// Some operations help only together, as Sigmoid and Mul do, so besides trying each alone this
  /// strips the whole set of what it does not need, and tries the pairs and triples of what is
  /// left.
  std::vector<MissingOperations> rank(std::size_t most) {
    if (refused_.empty()) return {};
    present_ = plan_.price(plan_.estimate());
    present_ = (std::min)(present_, price({}));
    const auto all = ranges::to<Set>(ranges::views::indices(count(refused_)));
    if (plan_.placement() == Placement::cost && !is_better(price(all), present_)) return {};
    for (const u32 kind : all) price({kind});
    const Set needed = strip(all);
    Set best;
    for (const u32 kind : needed) best = better_of(best, extend({kind}, needed));
    if (!best.empty()) extend(best, needed);
    return select(most);
  }

 private:
  /// The operations of one label that the device refuses.
  struct Refused {
    std::string_view label;
    std::vector<u32> operations{};
    double price = 0;
  };

  /// By at least 1% of the present plan.
  bool is_better(double a, double b) const { return a < b - (0.01 * present_); }

  /// The cheapest of the other devices.
  std::optional<Cost> cost_elsewhere(u32 id) const {
    std::optional<Cost> least;
    for (u32 other = 0; other < plan_.costs().device_count(); ++other) {
      if (other == device_ || !plan_.costs().supports(id, other)) continue;
      const Cost cost = plan_.costs().cost(id, other);
      if (!least || plan_.price(cost) < plan_.price(*least)) least = cost;
    }
    return least;
  }

  /// Also finds the median ratio of this device's costs to the others', where both are known.
  void find_refused() {
    std::map<std::string_view, Refused> by_label;
    std::vector<double> ratios;
    for (u32 id = 0; id < plan_.graph().operation_count(); ++id) {
      const Operation operation = plan_.graph().operation(id);
      const std::optional<Cost> elsewhere = cost_elsewhere(id);
      if (!elsewhere || operation.kind() != OperationKind::ordinary) continue;
      if (plan_.costs().supports(id, device_)) {
        const double own = plan_.price(plan_.costs().cost(id, device_));
        if (own > 0 && plan_.price(*elsewhere) > 0) ratios.push_back(own / plan_.price(*elsewhere));
      } else if (!is_pin(plan_.costs().reason(id, device_))) {
        Refused& kind =
            by_label.emplace(operation.label(), Refused{operation.label()}).first->second;
        kind.operations.push_back(id);
        kind.price += plan_.price(*elsewhere);
      }
    }
    if (ratios.empty()) return;  // Nothing says how fast it would be.
    std::ranges::sort(ratios);
    ratio_ = ratios[ratios.size() / 2];
    for (auto& [label, kind] : by_label) refused_.push_back(std::move(kind));
    std::ranges::sort(refused_, {},
                      [](const Refused& kind) { return std::pair(-kind.price, kind.label); });
  }

  Cost assumed_cost(u32 id) const {
    const Cost known = *cost_elsewhere(id);
    return {Duration::from_microseconds(known.time().microseconds() * ratio_),
            saturate(static_cast<double>(known.picojoules()) * ratio_)};
  }

  /// Of the plan in which the device also runs `set`. With no time left, of the present plan.
  double price(const Set& set) {
    if (!tried_.contains(set)) {
      if (time_.has_passed()) return present_;
      CostTable costs = plan_.costs();
      for (const u32 kind : set) {
        for (const u32 id : refused_[kind].operations)
          costs.set_cost(id, device_, assumed_cost(id));
      }
      const std::optional<MissingOperations> outcome = plan_with(plan_, costs);
      if (!outcome) return present_;
      tried_.emplace(set, *outcome);
    }
    return plan_.price(tried_.at(set).estimate);
  }

  Set better_of(const Set& a, const Set& b) { return price(b) < price(a) ? b : a; }

  Set strip(Set set) {
    const double best = price(set);
    for (std::size_t at = set.size(); at-- > 0 && !time_.was_hit();) {
      Set without = set;
      without.erase(without.nth(at));
      if (!is_better(best, price(without))) set = std::move(without);
    }
    return set;
  }

  /// The best set that has one more of `choices`.
  Set extend(const Set& set, const Set& choices) {
    Set best = set;
    for (const u32 kind : choices) {
      if (time_.was_hit() || set.contains(kind)) continue;
      Set larger = set;
      larger.insert(kind);
      best = better_of(best, larger);
    }
    return best;
  }

  /// The best singles, then each set that beats all the smaller ones. The best set always stays.
  std::vector<MissingOperations> select(std::size_t most) {
    auto sets = ranges::to_vector(tried_ | ranges::views::keys);
    std::ranges::sort(sets, [&](const Set& a, const Set& b) {
      return std::tuple(a.size(), price(a), a) < std::tuple(b.size(), price(b), b);
    });
    std::vector<MissingOperations> chosen;
    double best = present_;
    for (const Set& set : sets) {
      const bool is_single = set.size() == 1 && chosen.size() < (most + 1) / 2;
      if (most == 0 || !is_better(price(set), is_single ? present_ : best)) continue;
      best = (std::min)(best, price(set));
      if (chosen.size() == most) chosen.pop_back();
      MissingOperations& entry = chosen.emplace_back(tried_.at(set));
      entry.device = device_;
      for (const u32 kind : set) {
        entry.labels.emplace_back(refused_[kind].label);
        entry.operation_count += count(refused_[kind].operations);
      }
    }
    return chosen;
  }

  const PlanView& plan_;
  u32 device_;
  TimeLimit& time_;
  std::vector<Refused> refused_;  // The dearest first.
  double ratio_ = 1;
  double present_ = 0;
  std::map<Set, MissingOperations> tried_;
};

}  // namespace detail::report

/// The operations, alone and in sets, whose support would cut the estimate by 1% or more. Each is
/// assumed to cost what it does on the cheapest other device, times the median ratio between the
/// two over the operations that both run. A random placement has none.
inline Ranking rank_missing(const PlanView& plan, const RankOptions& options = {}) {
  Ranking ranking;
  if (plan.placement() == Placement::random) return ranking;
  detail::report::TimeLimit time(options.time_limit);
  for (std::uint32_t device = 0; device < plan.costs().device_count(); ++device) {
    for (auto& entry : detail::report::Ranker(plan, device, time).rank(options.count)) {
      ranking.entries.push_back(std::move(entry));
    }
  }
  std::ranges::sort(ranking.entries, {}, [&](const auto& entry) {
    return std::tuple(entry.labels.size(), plan.price(entry.estimate), entry.device);
  });
  ranking.complete = !time.was_hit();
  return ranking;
}

}  // namespace stepgraph
