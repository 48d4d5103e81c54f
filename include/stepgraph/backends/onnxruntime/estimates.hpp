// What operations cost on ONNX Runtime, and which of them it takes together.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "stepgraph/backends/onnxruntime/hazards.hpp"
#include "stepgraph/core/support.hpp"
#include "stepgraph/onnx/workload.hpp"

namespace stepgraph::detail::ort {

inline bool reads_one_variable(OpView op) {
  for (std::size_t i = 1; i < op.inputs().size(); ++i) {
    if (op.input(i) && !op.input(i).is_constant()) return false;
  }
  return true;
}

/// Whether the convolution before the operation will do its work too.
inline bool is_fused(OpView op) {
  const bool activates =
      op->is_any_of({"Relu", "Clip", "LeakyRelu", "Sigmoid", "Tanh", "HardSigmoid"});
  if (!activates && !op->is_any_of({"Add", "BatchNormalization"})) return false;
  for (std::size_t i = 0; i < op.inputs().size(); ++i) {
    const std::optional<OpView> source = op.producer(i);
    if (!source || !sole_consumer(*source)) continue;
    if (is(source, {"Conv"})) return true;
    // A normalisation that follows no convolution becomes one.
    if (activates && is(source, {"BatchNormalization"})) return true;
    if (activates && is(source, {"Add"}) && is_fused(*source)) return true;
  }
  return false;
}

inline Cost cost_of(OpView op);

inline Cost cost_of(OpStep model) {
  Cost total;
  for (const OpView op : model.operations()) total = total + cost_of(op);
  return total;
}

inline Cost cost_of(OpView op) {
  const Cost entry = Duration::from_microseconds(3);
  if (op.kind() == OperationKind::if_then_else) {
    return entry + (std::max)(cost_of(op.then_branch()).time(), cost_of(op.else_branch()).time());
  }
  if (op.kind() == OperationKind::while_loop) {
    return (entry + cost_of(op.condition()) + cost_of(op.body())) * op.expected_trips();
  }
  return is_fused(op) ? Duration::from_microseconds(0.1) : onnx::workload_of(op).time();
}

/// ONNX Runtime runs dequantise, operate and quantise as one integer kernel. This is that group,
/// from one of its DequantizeLinear operations, with the one that operates first.
inline std::vector<OpView> quantised_group(OpView dequantise) {
  const std::optional<OpView> core = sole_consumer(dequantise);
  if (!core || core->kind() != OperationKind::ordinary) return {};
  std::vector<OpView> group{*core};
  for (std::size_t i = 0; i < core->inputs().size(); ++i) {
    const std::optional<OpView> producer = core->producer(i);
    if (is(producer, {"DequantizeLinear"}) && sole_consumer(*producer)) group.push_back(*producer);
  }
  const auto add_quantisers = [&](OpView from, std::size_t output) {
    for (const OpView reader : from.consumers(output)) {
      if (is(reader, {"QuantizeLinear"}) && reads_one_variable(reader)) group.push_back(reader);
    }
  };
  for (std::size_t i = 0; i < core->outputs().size(); ++i) add_quantisers(*core, i);
  const std::optional<OpView> next = sole_consumer(*core);
  if (is(next, {"Relu", "Clip"}) && reads_one_variable(*next) &&
      is(sole_consumer(*next), {"QuantizeLinear"})) {
    group.push_back(*next);
    add_quantisers(*next, 0);
  }
  return group;
}

inline Support support_for(OpView op) {
  if (has_faulty_kernel(op)) return unsupported("needs an output_padding below the stride");
  if (op.kind() != OperationKind::ordinary) return costs(cost_of(op));
  const std::vector<OpView> group =
      op->is("DequantizeLinear") ? quantised_group(op) : std::vector<OpView>();
  if (group.empty()) return costs(cost_of(op));
  // Bytes in place of floats, and no pass to convert them.
  const onnx::Workload as_floats = onnx::workload_of(group[0]);
  Support support = costs(onnx::Workload{as_floats.flops / 3, as_floats.bytes / 4}.time());
  for (const OpView member : group) {
    if (member != op) support.claim(member.index());
  }
  return support;
}

/// Whether the step is most of its model's work, and long enough to gain from threads.
inline bool dominates(OpStep step) {
  const double own = cost_of(step).time().microseconds();
  return own > 100 && 2 * own > cost_of(step.model().source_model()).time().microseconds();
}

}  // namespace stepgraph::detail::ort
