// Run-time plans of the counting operations, on `Adder` and `Cpu`.
#pragma once

#include <utility>

#include "stepgraph/schedule/validate.hpp"
#include "stepgraph/stepgraph.hpp"
#include "support/counting.hpp"

namespace counting {

inline sg::ExecutionPlan validated(const sg::Result<sg::ExecutionPlan>& plan) {
  sg::validate(plan.value().graph(), plan->costs(), plan->schedule()).value();
  return *plan;
}

inline sg::ExecutionPlan plan_of(const Model& model, const bool* broken = nullptr,
                                 const sg::CompileOptions& options = {}) {
  return validated(sg::compile(model, {Adder{broken}, Cpu{}}, options));
}

inline sg::Execution execution_of(const Model& model, const bool* broken = nullptr,
                                  const sg::CompileOptions& options = {}) {
  return plan_of(model, broken, options).make_execution();
}

}  // namespace counting
