// Making finished graphs the branches, conditions and bodies of another, or a part of it.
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
  // For a model whose main graph and constants are in the outer one already: where they start.
  u32 first_operation = none;
  u32 first_constant = none;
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

constexpr void append_shifted(JaggedArray& to, const JaggedArray& from, u32 first, u32 by) {
  for (u32 list = first; list < from.size(); ++list) {
    for (const u32 id : from[list]) to.push(id == none ? none : id + by);
    to.close();
  }
}

/// Moves `nested` into `outer`, renumbered; or all but its main graph, if that has been inlined.
constexpr void embed(GraphData& outer, Nested& nested) {
  GraphData& inner = nested.data;
  const bool inlined = nested.parent == none;
  const u32 first_graph = inlined ? 1 : 0;
  const u32 first_operand = inlined ? inner.graphs[0].operand_count : 0;
  const u32 first_operation = inlined ? count(inner.graphs[0].order) : 0;
  // What to add to each kind of number. These may wrap around.
  const u32 graphs = count(outer.graphs) - first_graph;
  const u32 operands = count(outer.operands) - first_operand;
  const u32 operations = count(outer.operations) - first_operation;
  const u32 constants = inlined ? nested.first_constant : count(outer.constants);

  for (u32 id = 0; id < first_operation; ++id) {
    shift(outer.operations[nested.first_operation + id].first, graphs);
    shift(outer.operations[nested.first_operation + id].second, graphs);
  }
  if (!inlined) {
    OperationRecord& parent = outer.operations[nested.parent];
    (parent.first == none ? parent.first : parent.second) = graphs;
    for (const OperationRecord& operation : inner.operations) {
      parent.traits.side_effects = parent.traits.side_effects || operation.traits.side_effects;
    }
    for (ConstantRecord& constant : inner.constants) outer.constants.push_back(std::move(constant));
  }
  if (const u32 depth = inner.depth + 1 - first_graph; outer.depth < depth) outer.depth = depth;
  if (outer.origin < inner.origin) outer.origin = inner.origin;

  for (u32 index = first_graph; index < count(inner.graphs); ++index) {
    GraphRecord& graph = inner.graphs[index];
    graph.first_operand += operands;
    graph.first_operation += operations;
    shift(graph.parent, graph.parent < first_operation ? nested.first_operation : operations);
    if (index == 0) graph.parent = nested.parent;
    for (u32& id : graph.inputs) id += operands;
    for (u32& id : graph.outputs) id += operands;
    for (u32& id : graph.order) id += operations;
    outer.graphs.push_back(std::move(graph));
  }
  for (u32 id = first_operand; id < count(inner.operands); ++id) {
    OperandRecord& operand = inner.operands[id];
    operand.graph += graphs;
    operand.source.model = SourceModelIndex(operand.graph);
    shift(operand.producer, operations);
    shift(operand.constant, constants);
    outer.operands.push_back(std::move(operand));
  }
  for (u32 id = first_operation; id < count(inner.operations); ++id) {
    OperationRecord& operation = inner.operations[id];
    operation.graph += graphs;
    shift(operation.op, nested.first_op);
    shift(operation.first, graphs);
    shift(operation.second, graphs);
    outer.operations.push_back(std::move(operation));
  }
  append_shifted(outer.reads, inner.reads, first_operation, operands);
  append_shifted(outer.writes, inner.writes, first_operation, operands);
}

/// That `model` can be inlined with `arguments`, which are operands of `outer`. No step stands
/// between them to check a shape when running, so each must be sure to fit.
constexpr Status check_inlining(const GraphData& outer, std::span<const u32> arguments,
                                const GraphData& model) {
  const Vector<u32>& inputs = model.graphs[0].inputs;
  if (inputs.size() != arguments.size()) {
    return malformed("an inlined model takes ", inputs.size(),
                     inputs.size() == 1 ? " input" : " inputs", ", but is given ",
                     arguments.size());
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const TensorType& wanted = input_type(model, i);
    const TensorType& given = outer.operands[arguments[i]].type;
    const bool same_elements = TensorType(wanted.element_type()).quantized(wanted.quantization()) ==
                               TensorType(given.element_type()).quantized(given.quantization());
    if (same_elements && covers(wanted, given)) continue;
    return malformed("input ", i, " of an inlined model, ", model.describe_operand(inputs[i]),
                     ", is ", wanted, ", but is given ", given,
                     wanted.element_type() == given.element_type() && !same_elements
                         ? ", quantised otherwise"
                         : "");
  }
  return {};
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
