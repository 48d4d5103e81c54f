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

#include "stepgraph/backends/onednn/kernels.hpp"
#include "stepgraph/backends/onednn/patterns.hpp"
#include "stepgraph/onnx/workload.hpp"

namespace stepgraph::detail::dnn {

inline bool is_elementwise(const Node& node) {
  return node.kind == Kind::activation || node.kind == Kind::binary ||
         node.kind == Kind::batch_norm;
}

/// Whether other libraries too have a direct kernel for it, and a layout of their own. For the rest
/// they unfold the input and multiply matrices.
inline bool is_image_convolution(const Node& node) {
  return node.op().is("Conv") && node.inputs[1].type().rank() == 4;
}

/// Whether an axis that is no batch has an unknown size, and so may have another in every run.
inline bool has_varying_length(const Node& node) {
  const ShapeView shape = node.inputs[0].shape();
  if (!node.inputs[0].type().has_rank()) return true;
  if (shape.size() < 3) return node.kind == Kind::matmul && shape.size() == 2 && shape[0] < 0;
  return (std::ranges::min)(shape.subspan(node.kind == Kind::matmul ? 1 : 2, shape.size() - 2)) < 0;
}

/// A convolution's code is generated for each size of image, in about half a millisecond.
inline bool is_built_anew(const Node& node) {
  return node.kind == Kind::convolution && has_varying_length(node);
}

/// A `kernel_speed()` that keeps a node, and all that would fuse into it, on another device.
inline constexpr double doubtful = 0.85;

/// How many times as fast as the plain estimate the kernel of a node with packed weights is.
inline double kernel_speed(const Node& node) {
  const bool wide = has_avx512();
  if (!wide && !has_few_registers()) return doubtful;
  const ShapeView weights = node.inputs[1].shape();
  if (node.kind == Kind::matmul) {
    if ((std::ranges::min)(weights) < 16) return doubtful;
    if (wide) return 1.15;
    // Small blocks of rows, and a program for each length, cost more than the kernel gains.
    return has_varying_length(node) ? doubtful : 1.05;
  }
  const bool forward = node.op().is("Conv");
  const i64 outputs = forward ? weights[0] / node.op().get_int("group", 1) : weights[1];
  const bool depthwise = forward && outputs == 1 && weights[1] == 1 && weights[0] >= 8;
  // The other kernels fill a vector with the outputs of one group.
  const double filled = static_cast<double>(outputs) / (wide ? 16 : 8);
  if (!depthwise && filled < 1) return std::clamp(filled, 0.05, doubtful);
  if (!is_image_convolution(node)) return 1.15;
  if (depthwise) return wide ? 1.15 : 0.9;
  return wide ? 1.05 : 0.98;
}

/// Whether the operation's work is likely to be done by the primitive that makes an input.
inline bool is_fused(OpView op, int depth = 4) {
  for (std::size_t position = 0; position < op.inputs().size() && depth > 0; ++position) {
    const std::optional<OpView> source = op.producer(position);
    if (!source || source->kind() != OperationKind::ordinary) continue;
    if (!sole_consumer(*source) && !match(op)) continue;
    const Result<Node> node = read(*source);
    if (!node) continue;
    if (has_packed_weights(*node)) return kernel_speed(*node) > doubtful && !is_built_anew(*node);
    if (node->kind == Kind::batch_norm) return true;
    if (is_elementwise(*node) && is_fused(*source, depth - 1)) return true;
  }
  return false;
}

/// Whether a step with this operation is likely to see new shapes in every run: a growing cache
/// is among its nearest neighbours.
inline bool sees_new_shapes(OpView op) {
  constexpr std::size_t neighbourhood = 256;
  if (op.output(0).type().is_fixed()) return false;
  std::vector<OpView> found{op};
  const auto visit = [&](const std::optional<OpView>& next) {
    if (next && next->kind() == OperationKind::ordinary &&
        has_type(next->output(0), ElementType::f32) && std::ranges::count(found, *next) == 0) {
      found.push_back(*next);
    }
  };
  for (std::size_t i = 0; i < (std::min)(found.size(), neighbourhood); ++i) {
    const OpView next = found[i];
    if (onnx_workload::extends_a_cache(next)) return true;
    for (std::size_t position = 0; position < next.inputs().size(); ++position) {
      if (found.size() < neighbourhood) visit(next.producer(position));
    }
    for (const OpView reader : next.consumers()) {
      if (found.size() < neighbourhood) visit(reader);
    }
  }
  return false;
}

/// The bytes of the copies that a convolution's layout causes, beyond another library's.
inline double layout_bytes(const Node& node) {
  const auto is_foreign = [](const std::optional<OpView>& op) {
    return !op || op->kind() != OperationKind::ordinary || (!read(*op) && !match(*op));
  };
  OpView last = node.operation;
  for (int depth = 0; depth < 4; ++depth) {
    const std::optional<OpView> next = sole_consumer(last);
    if (!next || next->kind() != OperationKind::ordinary) break;
    if (const Result<Node> follower = read(*next); !follower || !is_elementwise(*follower)) break;
    last = *next;
  }
  const auto readers = last.consumers();
  // Channels are joined in short runs.
  bool copies_output = std::ranges::any_of(readers, [](OpView op) { return is(op, {"Concat"}); });
  bool copies_input = false;
  if (!is_image_convolution(node)) {
    copies_input = is_foreign(node.operation.producer(0));
    copies_output =
        copies_output || last.output(0).is_output() || std::ranges::any_of(readers, is_foreign);
  }
  return 2 * ((copies_input ? onnx_workload::bytes(node.inputs[0]) : 0) +
              (copies_output ? onnx_workload::bytes(node.outputs[0]) : 0));
}

inline Duration kernel_estimate(const Node& node) {
  const onnx::Throughput plain;
  const double speed = kernel_speed(node);
  const Duration kernel =
      onnx::workload_of(node.operation)
          .time({.flops_per_microsecond = plain.flops_per_microsecond * speed,
                 .bytes_per_microsecond = plain.bytes_per_microsecond * (std::min)(speed, 1.0)});
  if (node.kind != Kind::convolution) return kernel;
  return kernel + Duration::from_microseconds((layout_bytes(node) / plain.bytes_per_microsecond) +
                                              (is_built_anew(node) ? 500 : 0));
}

/// `others` are the operations that the node stands for, after its first.
inline Duration estimate(const Node& node, const std::vector<OpView>& others = {}) {
  Duration plain = onnx::workload_of(node.operation).time();
  for (const OpView op : others) plain = plain + onnx::workload_of(op).time();
  if (!has_packed_weights(node) && !(is_elementwise(node) && is_fused(node.operation)))
    return plain + Duration::from_microseconds(0.2);
  // Roughly one primitive's share of building a program.
  const Duration build = Duration::from_microseconds(sees_new_shapes(node.operation) ? 200 : 0);
  if (has_packed_weights(node)) return kernel_estimate(node) + build;
  return build == Duration() ? onnx::Workload().time() : plain + build;
}

}  // namespace stepgraph::detail::dnn
