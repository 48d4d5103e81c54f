// How far a plan is from the best that there can be, and what holds it back.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "stepgraph/report/replan.hpp"
#include "stepgraph/report/usage.hpp"

namespace stepgraph::detail::report {

inline std::string_view goal_name(const PlanView& plan) {
  if (plan.objective() == Objective::energy) return "energy";
  return plan.goal() == Goal::period ? "period" : plan.goal() == Goal::latency ? "latency" : "sum";
}

/// For each step, whether it is on one chain of steps that fills the latency without a gap.
inline std::vector<bool> critical_path(ScheduleView schedule) {
  std::vector<bool> critical(schedule.step_count());
  Duration time = schedule.latency();
  std::optional<Step> later;
  bool after_barrier = true;
  for (u32 index = schedule.step_count(); index-- > 0;) {
    const Step step = schedule.step(index);
    if (step.estimated_end() == time && (after_barrier || step.queue() == later->queue() ||
                                         std::ranges::count(later->dependencies(), index) != 0)) {
      critical[index] = true;
      time = step.estimated_start();
      later = step;
      after_barrier = false;
    }
    after_barrier = after_barrier || schedule.records().steps[index].barrier;
  }
  return critical;
}

struct Bottleneck {
  u32 device = 0;
  bool is_link = false;
  double price = 0;  ///< Its part of the plan's.
};

/// The device or the link with the largest part of the plan's price, if any has a part.
inline std::optional<Bottleneck> bottleneck_of(const PlanView& plan, const Usage& usage) {
  const ScheduleView schedule = plan.schedule();
  const std::vector<bool> critical = critical_path(schedule);
  const std::vector<double>& loads = usage.queue_loads;
  const auto busiest = static_cast<u32>(std::ranges::max_element(loads) - loads.begin());
  std::vector<double> parts(2 * plan.costs().device_count());
  for (u32 index = 0; index < schedule.step_count(); ++index) {
    const Step step = schedule.step(index);
    if (!step.device() || (plan.goal() == Goal::latency && !critical[index]) ||
        (plan.goal() == Goal::period && step.queue() != busiest)) {
      continue;
    }
    parts[(2 * *step.device()) + (step.kind() == StepKind::copy ? 1 : 0)] +=
        plan.price(step.cost()) * step.expected_runs();
  }
  const auto largest = std::ranges::max_element(parts);
  if (largest == parts.end() || *largest == 0) return std::nullopt;
  const auto at = static_cast<u32>(largest - parts.begin());
  return Bottleneck{at / 2, at % 2 == 1, *largest};
}

/// Two sentences, or none for a plan that costs nothing.
inline std::string bound_words(const PlanView& plan, const Usage& usage) {
  const double price = plan.price(plan.estimate());
  const double bound = lower_bound_of(plan);
  const std::optional<Bottleneck> bottleneck = bottleneck_of(plan, usage);
  if (!bottleneck) return {};
  const u64 tenths = bound > 0 ? saturate(1000 * (price - bound) / bound) : 0;
  const std::string gap =
      bound <= 0    ? "has no lower bound above 0"
      : tenths == 0 ? "is at its lower bound"
                    : words("is at most ", tenths / 10, ".", tenths % 10,
                            "% above the best, which is at least ", price_words(plan, bound));
  return words("The ", goal_name(plan), " ", gap, ". The bottleneck is ",
               bottleneck->is_link ? "the link to " : "",
               printable(plan.device_name(bottleneck->device), 60), ", with ",
               price_words(plan, bottleneck->price), " of it.");
}

}  // namespace stepgraph::detail::report
