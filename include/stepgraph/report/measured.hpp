// The measured times of a run's operations and kernels, beside their estimates.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "stepgraph/core/compiler.hpp"
#include "stepgraph/report/words.hpp"
#include "stepgraph/run/options.hpp"

namespace stepgraph::detail::report {

/// What a timing is of, if that is less than a step of several operations.
inline std::vector<u32> operations_of(const PlanView& plan, const Timing& timing) {
  const Step step = plan.schedule().step(timing.step);
  std::vector<u32> ids = timing.fused;
  if (timing.operation) ids.insert(ids.begin(), *timing.operation);
  if (ids.empty() && !timing.is_kernel && step.operations().size() == 1)
    ids.push_back(step.operations()[0]);
  std::erase_if(ids, [&](u32 id) { return id >= plan.costs().operation_count(); });
  return step.kind() == StepKind::execute ? ids : std::vector<u32>();
}

/// Of one run, in microseconds.
inline double estimate_of(const PlanView& plan, u32 step, std::span<const u32> operations) {
  const std::optional<u32> device = plan.schedule().step(step).device();
  double sum = 0;
  for (const u32 id : operations) {
    if (device && plan.costs().supports(id, *device))
      sum += plan.costs().cost(id, *device).time().microseconds();
  }
  return sum;
}

/// As in "FusedConv (Conv, Relu)".
inline std::string kernel_words(const PlanView& plan, const std::string& kernel,
                                std::span<const u32> operations) {
  const std::string labels = label_words(plan.graph(), operations);
  if (kernel.empty() || kernel == labels) return labels.empty() ? "kernel" : labels;
  return labels.empty() ? printable(kernel) : words(printable(kernel), " (", labels, ")");
}

/// The name of the last result. Empty for no operation.
inline std::string result_words(const PlanView& plan, std::span<const u32> operations) {
  if (operations.empty()) return {};
  const Operand result = plan.graph().operation(operations.back()).output(0);
  return result ? operand_name(plan.graph(), result.id()) : "";
}

/// All the runs of an operation or a kernel, in microseconds.
struct Measured {
  u32 step = 0;
  std::vector<u32> operations{};
  std::string text{};
  u64 runs = 0;
  double measured = 0;
  double estimated = 0;
};

/// The longest first. A step's kernels that compute no operation are joined by their names.
inline std::vector<Measured> measured_operations(const PlanView& plan,
                                                 std::span<const Timing> timings) {
  std::map<std::tuple<u32, std::vector<u32>, std::string>, Measured> totals;
  for (const Timing& timing : timings) {
    if (timing.step >= plan.schedule().step_count()) continue;
    const std::vector<u32> ids = operations_of(plan, timing);
    if (ids.empty() && !timing.is_kernel) continue;
    // An If or a While counts by what is in it.
    if (!ids.empty() && plan.graph().operation(ids.back()).kind() != OperationKind::ordinary)
      continue;
    Measured& total = totals[{timing.step, ids, timing.kernel}];
    if (total.runs == 0) total = {timing.step, ids, kernel_words(plan, timing.kernel, ids)};
    ++total.runs;
    total.measured += timing.duration.microseconds();
    total.estimated += estimate_of(plan, timing.step, ids);
  }
  std::vector<Measured> rows;
  for (auto& [key, total] : totals) rows.push_back(std::move(total));
  std::ranges::stable_sort(rows, std::greater(), &Measured::measured);
  return rows;
}

/// For `explain()`: those of one device that are named alike make one row.
STEPGRAPH_COLD inline std::string measured_section(const PlanView& plan,
                                                   std::span<const Timing> timings,
                                                   std::size_t most) {
  std::map<std::pair<std::optional<u32>, std::string>, Measured> kinds;
  for (const Measured& each : measured_operations(plan, timings)) {
    const std::pair key(plan.schedule().step(each.step).device(), each.text);
    Measured& kind = kinds.try_emplace(key, Measured{each.step, {}, each.text}).first->second;
    kind.runs += each.runs;
    kind.measured += each.measured;
    kind.estimated += each.estimated;
  }
  std::vector<Measured> sorted;
  for (auto& [key, kind] : kinds) sorted.push_back(std::move(kind));
  std::ranges::stable_sort(sorted, std::greater(), &Measured::measured);
  std::vector<Row> rows{{"device", "runs", "measured", "estimated", "kernel"}};
  for (const Measured& kind : std::span(sorted).first((std::min)(most, sorted.size()))) {
    rows.push_back({printable(plan.device_name(plan.schedule().step(kind.step).device()), 60),
                    words(kind.runs), time_words(kind.measured), time_words(kind.estimated),
                    kind.text});
  }
  if (rows.size() == 1) return {};
  return words("\nMeasured\n", table(rows, "lrrrl"),
               sorted.size() > most ? words("  ... and ", sorted.size() - most, " more\n") : "");
}

}  // namespace stepgraph::detail::report
