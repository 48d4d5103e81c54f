// The unit that the device lowers to a primitive: one ONNX operation, or several fused.
#pragma once

#include <cmath>
#include <cstddef>
#include <optional>
#include <vector>

#include <oneapi/dnnl/dnnl.hpp>

#include "stepgraph/backends/onednn/view.hpp"
#include "stepgraph/backends/operations.hpp"

namespace stepgraph::detail::dnn {

using Algorithm = dnnl::algorithm;

/// Of a pad, a stride or a kernel, so that arithmetic on them cannot overflow.
inline constexpr i64 largest_attribute = i64{1} << 20U;

enum class Kind : u8 {
  convolution,
  matmul,
  pooling,
  mean,
  batch_norm,
  layer_norm,
  softmax,
  activation,
  binary,
  concat,
  pad,
  resize,
  view,      // Gives its input other sizes and strides.
  integers,  // Arithmetic on shapes, done once for each program.
};

/// The argument of an elementwise primitive or post-operation.
struct Function {
  Algorithm algorithm = Algorithm::undef;
  float alpha = 0;
  float beta = 0;
};

/// oneDNN's `relu` ignores beta, which here marks a LeakyRelu: a slope of 0 makes NaN of -infinity.
inline bool is_leaky(const Function& function) { return function.beta != 0; }

/// Adding -0 changes nothing, not even the sign of a zero.
inline Function linear(float factor, float term = -0.0F) {
  return {Algorithm::eltwise_linear, factor, term};
}

struct Node {
  Kind kind;
  OpView operation;  // The first of those that it stands for.
  std::vector<Operand> inputs{};
  std::vector<Operand> outputs{};
  Function function{};
  // For each output channel: result * scale + shift. An empty one changes nothing.
  std::vector<float> scale{};
  std::vector<float> shift{};
  float factor = 1;  // Of a matrix product's result.
  float peak = 0;  // The largest scale on the way to `scale`, if other operations' are part of it.

  const onnx::Op& op() const { return *operation; }
  Operand input(std::size_t position) const {
    return position < inputs.size() ? inputs[position] : operation.input(none);
  }
};

inline Node node_of(Kind kind, OpView operation, Function function = {}) {
  return {kind,
          operation,
          {operation.inputs().begin(), operation.inputs().end()},
          {operation.outputs().begin(), operation.outputs().end()},
          function};
}

inline Dims dims_of(Operand operand) { return {operand.shape().begin(), operand.shape().end()}; }

inline std::vector<float> floats_of(Operand constant) {
  return {constant.values<float>().begin(), constant.values<float>().end()};
}

/// The value of a constant with one element, unless its rank is above `rank`.
inline std::optional<float> scalar_of(Operand operand, std::size_t rank = 0) {
  if (!has_type(operand, ElementType::f32) || operand.values<float>().size() != 1) return {};
  if (operand.type().rank() > rank) return {};
  return operand.values<float>()[0];
}

/// Whether it multiplies by a constant matrix, which is packed.
inline bool has_packed_matrix(const Node& node) {
  return node.kind == Kind::matmul && node.inputs[1].is_constant() &&
         node.inputs[1].type().rank() == 2;
}

/// They are its second input.
inline bool has_packed_weights(const Node& node) {
  return node.kind == Kind::convolution || has_packed_matrix(node);
}

/// Only for a power of two is x * (1 / c) always x / c.
inline bool has_exact_reciprocal(float value) {
  int exponent = 0;
  return std::abs(std::frexp(value, &exponent)) == 0.5F && std::isnormal(1 / value);
}

/// What `node` does to `operand`, of this rank, if it is a function of that alone.
inline std::optional<Function> function_of(const Node& node, Operand operand, std::size_t rank) {
  if (node.kind == Kind::activation) return node.function;
  if (node.kind != Kind::binary) return {};
  const bool first = node.inputs[0] == operand;
  const std::optional<float> other = scalar_of(node.inputs[first ? 1 : 0], rank);
  if (!other) return {};
  const Algorithm algorithm = node.function.algorithm;
  // oneDNN's cache of primitives takes a term of 0 for one of -0, so none is made.
  if (*other == 0 && algorithm != Algorithm::binary_mul) return {};
  switch (algorithm) {
    case Algorithm::binary_add:
      return linear(1, *other);
    case Algorithm::binary_sub:
      return first ? linear(1, -*other) : linear(-1, *other);
    case Algorithm::binary_mul:
      return linear(*other);
    case Algorithm::binary_div:
      if (first && has_exact_reciprocal(*other)) return linear(1 / *other);
      return {};
    default:
      return {};
  }
}

}  // namespace stepgraph::detail::dnn
