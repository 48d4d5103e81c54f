// What every report reads.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "stepgraph/core/compiler.hpp"
#include "stepgraph/model/graph.hpp"
#include "stepgraph/schedule/cost_table.hpp"
#include "stepgraph/schedule/needs.hpp"
#include "stepgraph/schedule/options.hpp"
#include "stepgraph/schedule/schedule_view.hpp"

namespace stepgraph {

/// Refers to a graph, its costs and a schedule of the two, which must outlive it. An
/// `ExecutionPlan` converts to one.
class PlanView {
 public:
  PlanView(Graph graph, const CostTable& costs, ScheduleView schedule,
           const ScheduleOptions& options = {})
      : graph_(graph),
        costs_(&costs),
        schedule_(schedule),
        options_(options),
        goal_(options.objective == Objective::throughput                   ? detail::Goal::period
              : options.overlap && options.objective == Objective::latency ? detail::Goal::latency
                                                                           : detail::Goal::sum) {
    for (std::size_t i = 0; i < costs.device_count(); ++i) add_name(costs.device(i).name);
  }

  template <class Plan>
    requires requires(const Plan& plan) { plan.options().schedule; }
  PlanView(const Plan& plan)
      : PlanView(plan.graph(), plan.costs(), plan.schedule(), plan.options().schedule) {
    if constexpr (requires { plan.stored_sizes(); }) stored_sizes_ = plan.stored_sizes();
  }

  Graph graph() const { return graph_; }
  const CostTable& costs() const { return *costs_; }
  ScheduleView schedule() const { return schedule_; }
  /// A name that repeats gets `#2`, `#3` and so on. No device is "host".
  std::string_view device_name(std::optional<std::uint32_t> device) const {
    return device ? std::string_view(names_[*device]) : "host";
  }

  // For the library.
  /// The same plan, whose first devices have these names in reports.
  PlanView with_device_names(std::span<const std::string> names) const {
    PlanView renamed = *this;
    renamed.names_.clear();
    for (std::size_t i = 0; i < names_.size(); ++i) {
      renamed.add_name(i < names.size() ? names[i] : names_[i]);
    }
    return renamed;
  }

  Placement placement() const { return options_.placement; }
  Objective objective() const { return options_.objective; }
  detail::Goal goal() const { return goal_; }
  /// With the period or the latency as its time, if the plan was made for that.
  Cost estimate(ScheduleView of) const {
    const Cost sum = of.estimate();
    if (goal_ == detail::Goal::sum) return sum;
    return {goal_ == detail::Goal::period ? of.period() : of.latency(), sum.picojoules()};
  }
  Cost estimate() const { return estimate(schedule_); }
  const ScheduleOptions& options() const { return options_; }
  const Needs& stored_sizes() const { return stored_sizes_; }
  /// In microseconds, or in microjoules if the plan was made for energy.
  double price(Cost cost) const { return static_cast<double>(cost.in(objective())) / 1e6; }

 private:
  STEPGRAPH_COLD void add_name(std::string_view name) {
    std::string unique(name);
    for (int repeat = 2; std::ranges::count(names_, unique) != 0; ++repeat) {
      unique = std::string(name) + '#' + std::to_string(repeat);
    }
    names_.push_back(unique);
  }

  Graph graph_;
  const CostTable* costs_;
  ScheduleView schedule_;
  ScheduleOptions options_;
  detail::Goal goal_;
  Needs stored_sizes_;
  std::vector<std::string> names_;
};

namespace detail::report {

/// What a plan would be if a device also ran some operations that it now refuses.
struct MissingOperations {
  std::uint32_t device = 0;
  std::vector<std::string> labels{};  ///< As `Operation::label()` gives them.
  std::uint32_t operation_count = 0;  ///< How many of those it refuses.
  std::uint32_t step_count = 0;
  Cost estimate{};  ///< Its time is the plan's objective: the sum, the latency or the period.
};

}  // namespace detail::report

/// What `rank_missing()` finds, for the reports to show.
struct Ranking {
  /// For the library. Fewest labels first, then the cheapest.
  std::vector<detail::report::MissingOperations> entries{};
  bool complete = true;  ///< False if time ran out.
};

}  // namespace stepgraph
