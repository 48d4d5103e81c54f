// The definitions for compile/planner.hpp.
#pragma once

#include "stepgraph/compile/planner.hpp"  // NOLINT(misc-header-include-cycle)
#include "stepgraph/schedule/fit.hpp"
#include "stepgraph/solve/pack.hpp"

namespace stepgraph::detail::planner {

STEPGRAPH_DECL Result<Partition> partition(const GraphData& data, const CostTable& costs,
                                           const ScheduleOptions& options, const Needs& needs) {
  return Fitter(data, costs, options, needs).place();
}

STEPGRAPH_DECL Result<Schedule> lay_out(const GraphData& data, const CostTable& costs,
                                        const Partition& parts, const ScheduleOptions& options) {
  return make_schedule({data, costs, parts, {}, options}, RunsInFlight::enough_or_one);
}

STEPGRAPH_DECL Result<Packing> pack(std::span<const Buffer> buffers, const PackOptions& options) {
  return stepgraph::pack(buffers, options);
}

}  // namespace stepgraph::detail::planner
