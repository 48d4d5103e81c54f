// The units that are placed: single operations, or all those that objects tie into one step.
#pragma once

#include <span>

#include "stepgraph/core/jagged_array.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/model/graph_data.hpp"
#include "stepgraph/solve/components.hpp"

namespace stepgraph::detail {

constexpr bool is_object(const GraphData& data, u32 operand) {
  return operand != none && data.operands[operand].type.element_type() == ElementType::object;
}

/// For each operation of a graph, counted from its first: those that must share its step or
/// precede it. Objects point both ways, so what they tie together is a cycle.
constexpr JaggedArray ties_of(const GraphData& data, const GraphRecord& graph) {
  Vector<u32> effect_before(graph.order.size(), none);
  u32 last_effect = none;
  for (const u32 id : graph.order) {
    if (!data.operations[id].traits.side_effects) continue;
    effect_before[id - graph.first_operation] = last_effect;
    last_effect = id - graph.first_operation;
  }
  JaggedArray ties;
  for (u32 local = 0; local < count(graph.order); ++local) {
    const u32 id = graph.first_operation + local;
    if (effect_before[local] != none) ties.push(effect_before[local]);
    for (const u32 input : data.reads[id]) {
      const u32 producer = input == none ? none : data.operands[input].producer;
      if (producer != none) ties.push(producer - graph.first_operation);
    }
    for (const u32 output : data.writes[id]) {
      if (!is_object(data, output)) continue;
      for (const u32 reader : data.readers[output]) ties.push(reader - graph.first_operation);
    }
    ties.close();
  }
  return ties;
}

/// A graph's nodes in a runnable order, each with its operations in one.
constexpr JaggedArray nodes_of(const GraphData& data, const GraphRecord& graph) {
  bool tied = false;
  for (u32 i = 0; i < graph.operand_count; ++i) {
    tied = tied || is_object(data, graph.first_operand + i);
  }
  JaggedArray node_at;
  Vector<u32> component;
  if (tied) component = components_of(ties_of(data, graph));
  u32 nodes = 0;
  for (const u32 id : graph.order) {
    const u32 node = tied ? component[id - graph.first_operation] : id;
    node_at.push(node);
    node_at.close();
    if (node >= nodes) nodes = node + 1;
  }
  if (!tied) return node_at;
  const JaggedArray positions = node_at.inverted(nodes);
  JaggedArray result;
  for (u32 node = 0; node < nodes; ++node) {
    for (const u32 position : positions[node]) result.push(graph.order[position]);
    result.close();
  }
  return result;
}

/// Whether the library can run an `If` or a `While` itself, as far as its operands go.
constexpr bool is_interpretable(const GraphData& data, u32 operation) {
  if (data.operations[operation].kind == OperationKind::ordinary) return false;
  for (const u32 input : data.reads[operation]) {
    if (is_object(data, input)) return false;
  }
  for (const u32 output : data.writes[operation]) {
    if (is_object(data, output)) return false;
  }
  return true;
}

}  // namespace stepgraph::detail
