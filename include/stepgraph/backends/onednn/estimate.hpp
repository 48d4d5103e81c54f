// What a node is likely to cost within a step, on the scale of `onnx::Workload`.
//
// The gain is in convolutions and products by packed weights, and in what fuses into them. All else
// is priced a little above the plain estimate, so that it joins a step but is never the reason for
// one.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <vector>

#include "stepgraph/backends/onednn/patterns.hpp"
#include "stepgraph/onnx/workload.hpp"

namespace stepgraph::detail::dnn {

/// Whether the operation's work is likely to be done by the primitive that makes an input.
inline bool is_fused(OnnxOperation op, int depth = 4) {
  for (std::size_t position = 0; position < op.inputs().size() && depth > 0; ++position) {
    const std::optional<OnnxOperation> source = op.producer(position);
    if (!source || source->kind() != OperationKind::ordinary) continue;
    if (!sole_consumer(*source) && !match(op)) continue;
    const Result<Node> node = read(*source);
    if (!node) continue;
    if (is_heavy(*node) || node->kind == Kind::batch_norm) return true;
    const bool passes = node->kind == Kind::activation || node->kind == Kind::binary;
    if (passes && is_fused(*source, depth - 1)) return true;
  }
  return false;
}

/// Whether it appends to an input of its graph that has no fixed length, as a decoder does.
inline bool extends_a_cache(OnnxOperation op) {
  if (!op->is("Concat") || op.producer(0) || !op.input(0)) return false;
  const ShapeView shape = op.input(0).shape();
  const i64 axis = op->get_int("axis", 1);
  if (axis < -std::ssize(shape) || axis >= std::ssize(shape)) return shape.empty();
  return shape[axis_of(axis, shape.size())] < 0;
}

/// Whether a step with this operation is likely to see new shapes in every run: a growing cache
/// is among its nearest neighbours.
inline bool sees_new_shapes(OnnxOperation op) {
  constexpr std::size_t neighbourhood = 256;
  if (op.output(0).type().is_fixed()) return false;
  std::vector<OnnxOperation> found{op};
  const auto visit = [&](const std::optional<OnnxOperation>& next) {
    if (next && next->kind() == OperationKind::ordinary &&
        has_type(next->output(0), ElementType::f32) && std::ranges::count(found, *next) == 0) {
      found.push_back(*next);
    }
  };
  for (std::size_t i = 0; i < std::min(found.size(), neighbourhood); ++i) {
    const OnnxOperation next = found[i];
    if (extends_a_cache(next)) return true;
    for (std::size_t position = 0; position < next.inputs().size(); ++position) {
      if (found.size() < neighbourhood) visit(next.producer(position));
    }
    for (const OnnxOperation reader : next.consumers()) {
      if (found.size() < neighbourhood) visit(reader);
    }
  }
  return false;
}

/// `others` are the operations that the node stands for, after its first.
inline Duration estimate(const Node& node, const std::vector<OnnxOperation>& others = {}) {
  Duration plain = onnx::workload_of(node.operation).time();
  for (const OnnxOperation op : others) plain = plain + onnx::workload_of(op).time();
  const bool follows =
      node.kind == Kind::activation || node.kind == Kind::binary || node.kind == Kind::batch_norm;
  if (!is_heavy(node) && !(follows && is_fused(node.operation)))
    return plain + Duration::from_microseconds(0.2);
  // Roughly one primitive's share of building a program.
  if (sees_new_shapes(node.operation)) return plain + Duration::from_microseconds(200);
  if (follows) return onnx::Workload().time();
  return onnx::workload_of(node.operation).time({.flops_per_microsecond = 115'000});
}

}  // namespace stepgraph::detail::dnn
