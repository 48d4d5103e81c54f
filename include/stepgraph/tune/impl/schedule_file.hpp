// The definitions for saved schedules.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "stepgraph/host/files.hpp"
#include "stepgraph/tune/cache/schedule_format.hpp"
#include "stepgraph/tune/schedule_file.hpp"  // NOLINT(misc-header-include-cycle)

namespace stepgraph {

STEPGRAPH_DECL Status save_schedule(const ExecutionPlan& plan, const std::filesystem::path& path) {
  const std::string text = detail::tune::write_schedule(plan);
  return detail::write_file(path, {std::as_bytes(std::span(text))});
}

STEPGRAPH_DECL Result<ExecutionPlan> load_schedule(const Compiler& compiler,
                                                   const std::filesystem::path& path) {
  namespace tune = detail::tune;
  const Result<CostTable> answers = compiler.ask();
  STEPGRAPH_TRY(answers);
  const Result<std::vector<std::byte>> bytes =
      detail::read_whole(path, tune::most_schedule_bytes(compiler.graph(), *answers));
  STEPGRAPH_TRY(bytes);
  Result<ExecutionPlan> plan = tune::read_schedule(compiler, *answers, *bytes, nullptr);
  if (plan) return plan;
  return Error(plan.error().code(), detail::os::to_utf8(path), ": ", plan.error().message());
}

}  // namespace stepgraph
