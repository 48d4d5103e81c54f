// The planner, for the parts of the library that call it at run time. It is `constexpr`, so calling
// it directly would compile it again in each of them.
#pragma once

#include <span>

#include "stepgraph/core/config.hpp"
#include "stepgraph/schedule/needs.hpp"
#include "stepgraph/schedule/options.hpp"
#include "stepgraph/schedule/parts.hpp"
#include "stepgraph/schedule/schedule_view.hpp"
#include "stepgraph/solve/packing_problem.hpp"

namespace stepgraph::detail::planner {

/// Of `needs`, only the stored sizes count.
STEPGRAPH_DECL Result<Partition> partition(const GraphData& data, const CostTable& costs,
                                           const ScheduleOptions& options, const Needs& needs = {});

/// With nothing prepared. It may be over its capacities.
STEPGRAPH_DECL Result<Schedule> lay_out(const GraphData& data, const CostTable& costs,
                                        const Partition& parts, const ScheduleOptions& options);

STEPGRAPH_DECL Result<Packing> pack(std::span<const Buffer> buffers, const PackOptions& options);

}  // namespace stepgraph::detail::planner

#ifndef STEPGRAPH_SEPARATE_COMPILATION
#include "stepgraph/compile/impl/planner.hpp"  // NOLINT(misc-header-include-cycle)
#endif
