// What a node is likely to cost within a step, on the scale of `onnx::Workload`.
#pragma once

#include <cstddef>
#include <optional>

#include "stepgraph/backends/onednn/patterns.hpp"
#include "stepgraph/onnx/workload.hpp"

namespace stepgraph::detail::dnn {

/// Whether the operation's work is likely to be done by the primitive that makes an input.
inline bool is_fused(OnnxOperation op, int depth = 4) {
  for (std::size_t position = 0; position < op.inputs().size() && depth > 0; ++position) {
    const std::optional<OnnxOperation> source = op.producer(position);
    if (!source || source->kind() != OperationKind::ordinary) continue;
    if ((*source)->is_any_of({"Conv", "ConvTranspose", "MatMul", "Gemm", "BatchNormalization"})) {
      if (sole_consumer(*source) || match(op) || match(source->consumers()[0])) return true;
    } else if (binary_of(**source) || activation_of(*source)) {
      if (sole_consumer(*source) && is_fused(*source, depth - 1)) return true;
    }
  }
  return false;
}

inline Duration estimate(const Node& node) {
  constexpr Duration next_to_nothing = Duration::from_microseconds(0.1);
  constexpr onnx::Throughput rates{.flops_per_microsecond = 115'000,
                                   .bytes_per_microsecond = 17'000};
  if (node.kind == Kind::view || node.kind == Kind::integers) return next_to_nothing;
  const bool follows =
      node.kind == Kind::activation || node.kind == Kind::binary || node.kind == Kind::batch_norm;
  if (follows && is_fused(node.operation)) return next_to_nothing;
  return onnx::workload_of(node.operation).time(rates);
}

}  // namespace stepgraph::detail::dnn
