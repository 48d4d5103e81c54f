// The order of the operations within a step.
#pragma once

#include <span>

#include "stepgraph/core/compiler.hpp"
#include "stepgraph/core/dense_source_operand_map.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/schedule/nodes.hpp"
#include "stepgraph/solve/order.hpp"

namespace stepgraph::detail {

/// Orders the operations of one step so that few bytes are alive at once.
class StepOrderer {
 public:
  constexpr explicit StepOrderer(const GraphData& data) : data_(data) {}

  STEPGRAPH_COLD constexpr void reorder(Vector<u32>& operations) {
    if (operations.size() < 3) return;
    if (value_of_.size() == 0) value_of_ = {data_, none};
    OrderProblem problem;
    Vector<u32> operands;
    Vector<u32> uses;
    const auto value = [&](u32 operand) {
      if (operand != none && value_of_.by_id(operand) != none) return value_of_.by_id(operand);
      if (operand != none) value_of_.by_id(operand) = count(operands);
      operands.push_back(operand);
      uses.push_back(0);
      return count(operands) - 1;
    };
    u32 last_effect = none;
    for (const u32 id : operations) {
      for (const u32 input : data_.reads[id]) {
        if (input == none || data_.operands[input].producer == none) continue;
        problem.reads.push(value(input));
        ++uses[value_of_.by_id(input)];
      }
      for (const u32 output : data_.writes[id]) {
        if (output != none) problem.writes.push(value(output));
      }
      if (data_.operations[id].traits.side_effects) {
        if (last_effect != none) problem.reads.push(last_effect);
        last_effect = value(none);
        problem.writes.push(last_effect);
      }
      problem.reads.close();
      problem.writes.close();
    }
    for (u32 i = 0; i < count(operands); ++i) {
      const u32 id = operands[i];
      const bool counts = id != none && !data_.operands[id].is_output;
      problem.value_bytes.push_back(counts ? data_.operands[id].type.nominal_bytes() : 0);
      problem.kept.push_back(counts && uses[i] < data_.readers[id].size() ? 1 : 0);
      if (id != none) value_of_.by_id(id) = none;
    }
    const Vector<u32> before = operations;
    operations.clear();
    for (const u32 position : order_for_memory(problem)) operations.push_back(before[position]);
  }

 private:
  const GraphData& data_;
  SourceOperandMap<u32> value_of_;
};

}  // namespace stepgraph::detail
