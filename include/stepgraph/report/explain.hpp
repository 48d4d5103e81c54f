// A plan as text: where each operation runs, and why. docs/explain.md shows how to read it.
#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "stepgraph/core/config.hpp"
#include "stepgraph/report/plan_view.hpp"
#include "stepgraph/run/options.hpp"

namespace stepgraph {

struct ExplainOptions {
  /// The most to list. The defaults fit a screen, whatever the model's size.
  std::size_t steps = 6;
  std::size_t reasons = 6;
  /// From `rank_missing()`.
  Ranking missing{};
  /// `Execution::timings()` of a run of this plan, to list the `kernels` that took longest.
  std::span<const Timing> timings{};
  std::size_t kernels = 8;
};

/// For people: its wording may change. Programs read `plan_json()`.
STEPGRAPH_DECL std::string explain(const PlanView& plan, const ExplainOptions& options = {});

}  // namespace stepgraph

#ifndef STEPGRAPH_SEPARATE_COMPILATION
#include "stepgraph/report/impl/explain.hpp"  // NOLINT(misc-header-include-cycle)
#endif
