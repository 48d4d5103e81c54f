// Making finished graphs the branches, conditions and bodies of another.
#pragma once

#include <cstddef>
#include <span>
#include <utility>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/model/checks.hpp"

namespace stepgraph::detail {

struct Nested {
  GraphData data;
  u32 first_op = 0;  // Where its `Op`s start in the outer model's list.
  u32 parent = none;
};

constexpr const TensorType& output_type(const GraphData& data, std::size_t position) {
  return data.operands[data.graphs[0].outputs[position]].type;
}
constexpr const TensorType& input_type(const GraphData& data, std::size_t position) {
  return data.operands[data.graphs[0].inputs[position]].type;
}

constexpr Result<Vector<TensorType>> if_outputs(const GraphData& outer, std::span<const u32> inputs,
                                                const GraphData& then_branch,
                                                const GraphData& else_branch) {
  if (inputs.empty()) return malformed("an If has no condition");
  STEPGRAPH_TRY(check_condition(outer.operands[inputs[0]].type, "an If"));
  STEPGRAPH_TRY(check_call(outer, inputs.subspan(1), then_branch, "the then branch"));
  STEPGRAPH_TRY(check_call(outer, inputs.subspan(1), else_branch, "the else branch"));
  const std::size_t results = then_branch.graphs[0].outputs.size();
  if (results != else_branch.graphs[0].outputs.size()) {
    return malformed("the branches of an If have ", results, " and ",
                     else_branch.graphs[0].outputs.size(), " outputs");
  }
  Vector<TensorType> types;
  for (std::size_t i = 0; i < results; ++i) {
    const TensorType& a = output_type(then_branch, i);
    const TensorType& b = output_type(else_branch, i);
    if (a.element_type() != b.element_type()) {
      return malformed("output ", i, " of an If is ", a, " in one branch and ", b, " in the other");
    }
    types.push_back(either(a, b));
  }
  return types;
}

constexpr Result<Vector<TensorType>> while_outputs(const GraphData& outer,
                                                   std::span<const u32> inputs,
                                                   const GraphData& condition,
                                                   const GraphData& body,
                                                   const OperationRecord& loop) {
  STEPGRAPH_TRY(check_call(outer, inputs, condition, "the condition of a While"));
  STEPGRAPH_TRY(check_call(outer, inputs, body, "the body of a While"));
  if (condition.graphs[0].outputs.size() != 1) {
    return malformed("the condition of a While must have one output");
  }
  STEPGRAPH_TRY(check_condition(output_type(condition, 0), "a While"));
  const std::size_t results = body.graphs[0].outputs.size();
  if (results < loop.carried || inputs.size() < loop.carried) {
    return malformed("a While carries ", loop.carried, " values, but its body gives ", results);
  }
  Vector<TensorType> types;
  for (std::size_t i = 0; i < results; ++i) {
    const TensorType& next = output_type(body, i);
    if (i < loop.carried && !compatible(input_type(body, i), next)) {
      return malformed("the body of a While takes carried value ", i, " as ", input_type(body, i),
                       ", but gives it back as ", next, "; declare what changes as dynamic");
    }
    // Not a conditional expression, whose temporary GCC 12 frees twice during constant evaluation.
    if (i < loop.carried) {
      types.push_back(input_type(body, i));
    } else {
      types.push_back(stack_of(next, loop.max_trips));
    }
  }
  return types;
}

constexpr void shift(u32& id, u32 by) {
  if (id != none) id += by;
}

constexpr void append_shifted(JaggedArray& to, const JaggedArray& from, u32 by) {
  for (u32 list = 0; list < from.size(); ++list) {
    for (const u32 id : from[list]) to.push(id == none ? none : id + by);
    to.close();
  }
}

/// Moves `nested` into `outer`, renumbered.
constexpr void embed(GraphData& outer, Nested& nested) {
  GraphData& inner = nested.data;
  const u32 graphs = count(outer.graphs);
  const u32 operands = count(outer.operands);
  const u32 operations = count(outer.operations);
  OperationRecord& parent = outer.operations[nested.parent];
  (parent.first == none ? parent.first : parent.second) = graphs;
  for (const OperationRecord& operation : inner.operations) {
    parent.traits.side_effects = parent.traits.side_effects || operation.traits.side_effects;
  }
  if (outer.depth <= inner.depth) outer.depth = inner.depth + 1;

  for (GraphRecord& graph : inner.graphs) {
    graph.first_operand += operands;
    graph.first_operation += operations;
    graph.parent = graph.parent == none ? nested.parent : graph.parent + operations;
    for (u32& id : graph.inputs) id += operands;
    for (u32& id : graph.outputs) id += operands;
    for (u32& id : graph.order) id += operations;
    outer.graphs.push_back(std::move(graph));
  }
  for (OperandRecord& operand : inner.operands) {
    operand.graph += graphs;
    operand.source.model = SourceModelIndex(operand.graph);
    shift(operand.producer, operations);
    shift(operand.constant, count(outer.constants));
    outer.operands.push_back(std::move(operand));
  }
  for (OperationRecord& operation : inner.operations) {
    operation.graph += graphs;
    shift(operation.op, nested.first_op);
    shift(operation.first, graphs);
    shift(operation.second, graphs);
    outer.operations.push_back(std::move(operation));
  }
  for (ConstantRecord& constant : inner.constants) outer.constants.push_back(std::move(constant));
  append_shifted(outer.reads, inner.reads, operands);
  append_shifted(outer.writes, inner.writes, operands);
}

/// A weight that is passed to a branch or a body reaches the devices there as a constant.
constexpr void pass_constants_inward(GraphData& data) {
  for (const GraphRecord& graph : data.graphs) {
    if (graph.parent == none) continue;
    const auto arguments = data.reads[graph.parent].subspan(data.argument_offset(graph.parent));
    for (std::size_t i = data.operations[graph.parent].carried; i < arguments.size(); ++i) {
      const OperandRecord& argument = data.operands[arguments[i]];
      if (argument.constant == none) continue;
      data.operands[graph.inputs[i]].constant = argument.constant;
      data.operands[graph.inputs[i]].type = argument.type;
    }
  }
}

}  // namespace stepgraph::detail
