// The phases of compiling, for any operation type.
#pragma once

#include <memory>
#include <string_view>

#include "stepgraph/core/config.hpp"
#include "stepgraph/run/plan_data.hpp"

namespace stepgraph::detail {

STEPGRAPH_DECL void refuse_all(CostTable& costs, u32 device, std::string_view reason);

/// Every device's answers, with the user's pins. `store` keeps what a device saves of them, as a
/// step with no operations.
STEPGRAPH_DECL Result<CostTable> ask_all(const CompileInput& input, Vector<Fallback>& fallbacks,
                                         StepStore* store = nullptr);

/// Prepares `given`, or if that is null, a partition of its own. Each time that a device fails to,
/// this plans again without that device, and each time that the prepared steps are over a capacity,
/// with less room. With `keeps_given`, the latter is an error, unless `given` is what it would
/// make.
STEPGRAPH_DECL Result<std::shared_ptr<const PlanData>> prepare_plan(
    const CompileInput& input, CostTable costs, const Partition* given,
    const PrepareOptions& options, Vector<Fallback> fallbacks, bool keeps_given = false);

/// Asks, partitions and prepares.
STEPGRAPH_DECL Result<std::shared_ptr<const PlanData>> compile_plan(const CompileInput& input);

}  // namespace stepgraph::detail

#ifndef STEPGRAPH_SEPARATE_COMPILATION
#include "stepgraph/compile/impl/phases.hpp"  // NOLINT(misc-header-include-cycle)
#endif
