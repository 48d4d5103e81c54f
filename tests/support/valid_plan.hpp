// Puts a test's plans through the validator.
#pragma once

#include <utility>

#include "stepgraph/run/execution_plan.hpp"
#include "stepgraph/schedule/validate.hpp"

namespace support {

/// `auto plan = support::valid(sg::compile(...));` throws if compiling or validating fails.
inline stepgraph::ExecutionPlan valid(stepgraph::Result<stepgraph::ExecutionPlan> compiled) {
  stepgraph::ExecutionPlan plan = std::move(compiled).value();
  stepgraph::validate(plan.graph(), plan.costs(), plan.schedule()).value();
  return plan;
}

}  // namespace support
