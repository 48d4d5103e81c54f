// Making a model.
#pragma once

#include <cstddef>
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
  constexpr std::vector<OperandIndex> add_if(OperandIndex condition, const Model<Op>& then_branch,
                                             const Model<Op>& else_branch,
                                             List<OperandIndex> inputs) {
    detail::Nested first = adopt(then_branch);
    detail::Nested second = adopt(else_branch);
    return append_if(condition, first, second, inputs);
  }

  /// `condition` and `body` both take the carried values, then the invariants. The condition gives
  /// one bool, and is tested before each trip. The body gives the next carried values; each further
  /// output is stacked along a new first dimension. Returns the last carried values, then the
  /// stacks.
  constexpr std::vector<OperandIndex> add_while(const Model<Op>& condition, const Model<Op>& body,
                                                List<OperandIndex> carried,
                                                List<OperandIndex> invariants = {},
                                                WhileOptions options = {}) {
    detail::Nested first = adopt(condition);
    detail::Nested second = adopt(body);
    return append_while(first, second, carried, invariants, options);
  }

  /// Adds the operations of a finished model, which read `inputs` in place of its own, and returns
  /// its outputs. The type of each input must allow every shape of the operand given for it. Its
  /// constants are shared. It gets new states each time, with "#2" and so on after a name that is
  /// taken.
  constexpr std::vector<OperandIndex> add_model(const Model<Op>& model, List<OperandIndex> inputs) {
    detail::Nested nested = adopt(model);
    return append_model(nested, inputs);
  }

  constexpr Result<Model<Op>> finish() && {
    Result<detail::GraphData> data = finish_graph();
    if (!data) return std::move(data).error();
    return Model<Op>(std::move(*data), std::move(ops_));
  }

 private:
  constexpr detail::Nested adopt(const Model<Op>& model) {
    detail::Nested nested{model.data(), detail::count(ops_)};
    for (std::size_t i = 0; i < model.ops().size() && !failed(); ++i)
      ops_.push_back(model.ops()[i]);
    return nested;
  }

  std::vector<Op> ops_;
};

}  // namespace stepgraph
