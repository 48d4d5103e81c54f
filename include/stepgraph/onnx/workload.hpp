// How much work an ONNX operation is: the common ground of the devices' cost estimates.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "stepgraph/core/cost.hpp"
#include "stepgraph/model/model.hpp"
#include "stepgraph/onnx/op.hpp"

namespace stepgraph::onnx {

/// The defaults describe two cores of a desktop processor running a good kernel library.
struct Throughput {
  double flops_per_microsecond = 100'000;
  double bytes_per_microsecond = 15'000;
  Duration per_operation = Duration::from_microseconds(1);
};

/// An unknown dimension counts as in `TensorType::nominal_elements()`.
struct Workload {
  double flops = 0;  ///< A multiplication and an addition count as two.
  double bytes = 0;  ///< Read and written.

  /// Arithmetic and memory traffic overlap, so the slower of the two counts.
  Duration time(const Throughput& rates = {}) const {
    return rates.per_operation +
           Duration::from_microseconds((std::max)(flops / rates.flops_per_microsecond,
                                                  bytes / rates.bytes_per_microsecond));
  }
};

}  // namespace stepgraph::onnx

namespace stepgraph::detail::onnx_workload {

inline double elements(Operand operand) {
  return operand ? static_cast<double>(operand.type().nominal_elements()) : 0;
}

inline double bytes(Operand operand) {
  return operand ? static_cast<double>(operand.type().nominal_bytes()) : 0;
}

/// At least 1. A negative axis counts from the end.
inline double extent(Operand operand, i64 axis) {
  const i64 rank = operand ? static_cast<i64>(operand.type().rank()) : 0;
  if (axis < -rank || axis >= rank) return 16;
  const i64 most = operand.type().maxima()[static_cast<std::size_t>(axis < 0 ? axis + rank : axis)];
  return most < 0 ? 16 : static_cast<double>(std::max<i64>(most, 1));
}

/// Whether it appends to an input of its graph that has no fixed length, as a decoder does.
inline bool extends_a_cache(OperationView<onnx::Op> op) {
  if (op.kind() != OperationKind::ordinary || !op->is("Concat") || op.producer(0) || !op.input(0))
    return false;
  const ShapeView shape = op.input(0).shape();
  const i64 axis = op->get_int("axis", 1);
  if (axis < -std::ssize(shape) || axis >= std::ssize(shape)) return shape.empty();
  return shape[static_cast<std::size_t>(axis < 0 ? axis + std::ssize(shape) : axis)] < 0;
}

inline double flops(OperationView<onnx::Op> op) {
  const double results = elements(op.output(0));
  const auto per_row = [](Operand weights) { return elements(weights) / extent(weights, 0); };
  const auto is_contrib = [&](List<std::string_view> types) {
    return op->domain() == "com.microsoft" && std::ranges::count(types, op->type()) != 0;
  };
  if (op->is_any_of({"Conv", "ConvInteger"}) || is_contrib({"FusedConv"}))
    return 2 * results * per_row(op.input(1));
  if (op->is("QLinearConv")) return 2 * results * per_row(op.input(3));
  if (op->is("ConvTranspose")) return 2 * elements(op.input(0)) * per_row(op.input(1));
  if (op->is("Gemm") || is_contrib({"FusedGemm"}))
    return 2 * results * extent(op.input(0), op->get_int("transA") != 0 ? 0 : 1);
  if (op->type().find("MatMul") != std::string_view::npos || op->is("Einsum")) {
    return 2 * results * extent(op.input(0), -1);
  }
  if (op->is_any_of({"LSTM", "GRU", "RNN"})) {
    const double rows = elements(op.input(0)) / extent(op.input(0), -1);
    return 2 * rows * (elements(op.input(1)) + elements(op.input(2)));
  }
  if (op->is("Attention")) return 4 * elements(op.input(0)) * extent(op.input(1), -2);
  if (is_contrib({"Attention", "QAttention", "MultiHeadAttention", "GroupQueryAttention"})) {
    const double projections =
        is_contrib({"Attention", "QAttention"}) ? extent(op.input(1), -1) : 0;
    return (4 * results * extent(op.input(0), 1)) + (2 * elements(op.input(0)) * projections);
  }
  if (op->is_any_of({"MaxPool", "AveragePool", "LpPool"})) {
    double window = 1;
    for (const i64 size : op->get_ints("kernel_shape")) window *= static_cast<double>(size);
    return results * window;
  }
  const bool transcendental =
      op->is_any_of({"Exp", "Log", "Erf", "Gelu", "Tanh", "Sigmoid", "Softmax", "LogSoftmax", "Pow",
                     "Sin", "Cos", "Elu", "Selu", "Softplus", "Mish", "LRN"}) ||
      is_contrib({"Gelu", "BiasGelu", "FastGelu", "QuickGelu"});
  return (std::max)(results, elements(op.input(0))) * (transcendental ? 40 : 1);
}

}  // namespace stepgraph::detail::onnx_workload

namespace stepgraph::onnx {

/// For an ordinary operation. A device's estimate is `costs(workload_of(op).time(rates))`.
inline Workload workload_of(OperationView<Op> op) {
  namespace work = detail::onnx_workload;
  if (op->view_of() || op->is_any_of({"Shape", "Size"})) return {};
  double written = 0;
  for (const Operand output : op.outputs()) written += work::bytes(output);
  // These read only the part of their input that they give.
  if (op->is_any_of({"Gather", "GatherElements", "GatherND", "Slice"})) return {0, 2 * written};
  double read = 0;
  for (const Operand input : op.inputs()) read += work::bytes(input);
  return {work::flops(op), read + written};
}

}  // namespace stepgraph::onnx
