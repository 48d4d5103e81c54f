// A plan as text: where each operation runs, and why. docs/explain.md shows how to read it.
#pragma once

#include <cstddef>
#include <string>

#include "stepgraph/core/config.hpp"
#include "stepgraph/report/plan_view.hpp"

namespace stepgraph {

struct ExplainOptions {
  /// The most to list. The defaults fit a screen, whatever the model's size.
  std::size_t steps = 6;
  std::size_t reasons = 6;
  /// From `rank_missing()`.
  Ranking missing{};
};

/// For people: its wording may change. Programs read `plan_json()`.
STEPGRAPH_DECL std::string explain(const PlanView& plan, const ExplainOptions& options = {});

}  // namespace stepgraph

#ifndef STEPGRAPH_SEPARATE_COMPILATION
#include "stepgraph/report/impl/explain.hpp"  // NOLINT(misc-header-include-cycle)
#endif
