// A plan, and a timed run of it, as JSON. It needs the optional part `json`.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <span>
#include <string>

#include "stepgraph/core/config.hpp"
#include "stepgraph/report/plan_view.hpp"
#include "stepgraph/run/options.hpp"

namespace stepgraph {

/// docs/cli.md lists the fields. Include <nlohmann/json.hpp> to use the result. Names are the
/// user's bytes, so dump it with `error_handler_t::replace` unless they are known to be UTF-8.
STEPGRAPH_DECL nlohmann::ordered_json plan_json(const PlanView& plan, const Ranking& missing = {});

/// `Execution::timings()` in Chrome's trace format, which Perfetto reads too: a row for each
/// device, with the kernels of a profiled run under their steps.
STEPGRAPH_DECL std::string chrome_trace(const PlanView& plan, std::span<const Timing> timings);

}  // namespace stepgraph

#ifndef STEPGRAPH_SEPARATE_COMPILATION
#include "stepgraph/report/impl/json.hpp"  // NOLINT(misc-header-include-cycle)
#endif
