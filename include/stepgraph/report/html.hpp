// A plan as one self-contained page. It needs the optional part `json`.
#pragma once

#include <span>
#include <string>

#include "stepgraph/core/config.hpp"
#include "stepgraph/report/json.hpp"

namespace stepgraph {

struct HtmlOptions {
  std::string title = "Plan";
  /// From `rank_missing()`.
  Ranking missing{};
  /// `Execution::timings()` of a run of this plan, to draw beside the estimates.
  std::span<const Timing> timings{};
};

/// The timeline, the graph, the reasons and the arenas. The page loads nothing.
STEPGRAPH_DECL std::string plan_html(const PlanView& plan, const HtmlOptions& options = {});

}  // namespace stepgraph

#ifndef STEPGRAPH_SEPARATE_COMPILATION
#include "stepgraph/report/impl/html.hpp"  // NOLINT(misc-header-include-cycle)
#endif
