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

/// Prepares `parts`. Each time that a device fails to, this plans again without that device.
STEPGRAPH_DECL Result<std::shared_ptr<const PlanData>> prepare_plan(const CompileInput& input,
                                                                    CostTable costs,
                                                                    Partition parts,
                                                                    const PrepareOptions& options,
                                                                    Vector<Fallback> fallbacks);

/// Asks, partitions and prepares.
STEPGRAPH_DECL Result<std::shared_ptr<const PlanData>> compile_plan(const CompileInput& input);

}  // namespace stepgraph::detail

#ifndef STEPGRAPH_SEPARATE_COMPILATION
#include "stepgraph/compile/impl/phases.hpp"  // NOLINT(misc-header-include-cycle)
#endif
