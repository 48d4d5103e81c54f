// Saves a plan's schedule, and makes a plan from one. Needs the part `json`. See docs/tuning.md.
#pragma once

#include <filesystem>

#include "stepgraph/compile/compile.hpp"
#include "stepgraph/core/config.hpp"

namespace stepgraph {

/// Replaces the file atomically. It holds no weights and nothing that a device has compiled.
STEPGRAPH_DECL Status save_schedule(const ExecutionPlan& plan, const std::filesystem::path& path);

/// Prepares the saved steps, with no search. The schedule is checked against `compiler`'s model and
/// devices, so a wrong file gives an error, and never a wrong result.
STEPGRAPH_DECL Result<ExecutionPlan> load_schedule(const Compiler& compiler,
                                                   const std::filesystem::path& path);

}  // namespace stepgraph

#ifndef STEPGRAPH_SEPARATE_COMPILATION
#include "stepgraph/tune/impl/schedule_file.hpp"  // NOLINT(misc-header-include-cycle)
#endif
