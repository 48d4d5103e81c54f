// Making a model.
#pragma once

#include <utility>
#include <vector>

#include "stepgraph/model/graph_builder.hpp"
#include "stepgraph/model/model.hpp"

namespace stepgraph {

/// Operands are declared through the members of `detail::GraphBuilder`: `input`, `temporary`,
/// `constant`, `reference`, `state`, `update` and `output`. Operations may be added in any order.
/// No call fails: `finish()` reports the first mistake. Not thread-safe.
template <class Op>
class ModelBuilder : public detail::GraphBuilder {
 public:
  /// Adds an operation with one output, and returns that output.
  constexpr OperandIndex add(Op op, List<OperandIndex> inputs, const TensorType& type) {
    const OperandIndex result = temporary(type);
    add_operation(std::move(op), inputs, {result});
    return result;
  }

  /// Adds an operation that writes `outputs`, which are temporaries. Any operand may be `omitted`.
  constexpr OperationIndex add_operation(Op op, List<OperandIndex> inputs,
                                         List<OperandIndex> outputs) {
    detail::OperationRecord record{.traits = detail::traits_of(op), .op = detail::count(ops_)};
    ops_.push_back(std::move(op));
    return append(std::move(record), inputs, outputs);
  }

  /// Both branches take `inputs`, and give the outputs that this returns. Their shapes may differ.
  constexpr std::vector<OperandIndex> add_if(OperandIndex condition, Model<Op> then_branch,
                                             Model<Op> else_branch, List<OperandIndex> inputs) {
    detail::Nested first = adopt(then_branch);
    return append_if(condition, std::move(first), adopt(else_branch), inputs);
  }

  /// `condition` and `body` both take the carried values, then the invariants. The condition gives
  /// one bool, and is tested before each trip. The body gives the next carried values; each further
  /// output is stacked along a new first dimension. Returns the last carried values, then the
  /// stacks.
  constexpr std::vector<OperandIndex> add_while(Model<Op> condition, Model<Op> body,
                                                List<OperandIndex> carried,
                                                List<OperandIndex> invariants = {},
                                                WhileOptions options = {}) {
    detail::Nested first = adopt(condition);
    return append_while(std::move(first), adopt(body), carried, invariants, options);
  }

  constexpr Result<Model<Op>> finish() && {
    Result<detail::GraphData> data = finish_graph();
    if (!data) return std::move(data).error();
    return Model<Op>(std::move(*data), std::move(ops_));
  }

 private:
  constexpr detail::Nested adopt(Model<Op>& model) {
    const detail::u32 first_op = detail::count(ops_);
    std::vector<Op> ops = std::move(model).ops();
    if (!failed()) {
      for (Op& op : ops) ops_.push_back(std::move(op));
    }
    return {std::move(model).data(), first_op};  // NOLINT(bugprone-use-after-move): another member
  }

  std::vector<Op> ops_;
};

}  // namespace stepgraph
