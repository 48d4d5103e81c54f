// Which operations the device runs, and the way from each to its tasks.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <string_view>
#include <vector>

#include "stepgraph/backends/opencl/lower_elementwise.hpp"
#include "stepgraph/backends/opencl/lower_moves.hpp"
#include "stepgraph/backends/opencl/lower_products.hpp"
#include "stepgraph/backends/opencl/lower_windows.hpp"

namespace stepgraph::detail::ocl {

struct Rule {
  std::string_view type;
  Result<Lowered> (*lower)(const Node&);
  std::size_t required = 1;   // Inputs.
  std::size_t most_read = 1;  // The inputs that the device reads. Any others steer the host.

  std::size_t read_count(Operation op) const { return (std::min)(most_read, op.inputs().size()); }
};

inline constexpr std::size_t any_number = limits::operands;

inline constexpr std::array rules{
    Rule{"Abs", lower_unary<Unary::abs>},
    Rule{"Add", lower_binary<Binary::add>, 2, 2},
    Rule{"AveragePool", lower_pool},
    Rule{"Clip", lower_clip},
    Rule{"Concat", lower_concat, 1, any_number},
    Rule{"Conv", lower_conv, 2, 3},
    Rule{"Div", lower_binary<Binary::div>, 2, 2},
    Rule{"Erf", lower_unary<Unary::erf>},
    Rule{"Exp", lower_unary<Unary::exp>},
    Rule{"Flatten", lower_flatten},
    Rule{"Gelu", lower_gelu},
    Rule{"Gemm", lower_gemm, 2, 3},
    Rule{"GlobalAveragePool", lower_global_pool},
    Rule{"GlobalMaxPool", lower_global_pool},
    Rule{"HardSigmoid", lower_hard_sigmoid},
    Rule{"HardSwish", lower_unary<Unary::hard_swish>},
    Rule{"Identity", lower_identity},
    Rule{"LayerNormalization", lower_layer_normalization, 2, 3},
    Rule{"LeakyRelu", lower_leaky_relu},
    Rule{"Log", lower_unary<Unary::log>},
    Rule{"MatMul", lower_matmul, 2, 2},
    Rule{"Max", lower_binary<Binary::max>, 2, any_number},
    Rule{"MaxPool", lower_pool},
    Rule{"Min", lower_binary<Binary::min>, 2, any_number},
    Rule{"Mul", lower_binary<Binary::mul>, 2, 2},
    Rule{"Neg", lower_unary<Unary::neg>},
    Rule{"PRelu", lower_binary<Binary::prelu>, 2, 2},
    Rule{"Reciprocal", lower_unary<Unary::reciprocal>},
    Rule{"Relu", lower_relu},
    Rule{"Reshape", lower_reshape},
    Rule{"Sigmoid", lower_unary<Unary::sigmoid>},
    Rule{"Softmax", lower_softmax},
    Rule{"Sqrt", lower_unary<Unary::sqrt>},
    Rule{"Squeeze", lower_squeeze},
    Rule{"Sub", lower_binary<Binary::sub>, 2, 2},
    Rule{"Tanh", lower_unary<Unary::tanh>},
    Rule{"Transpose", lower_transpose},
    Rule{"Unsqueeze", lower_unsqueeze},
};

/// Null if there is none.
inline const Rule* rule_for(const onnx::Op& op) {
  const auto found =
      std::ranges::find_if(rules, [&](const Rule& rule) { return op.is(rule.type); });
  return found != rules.end() ? &*found : nullptr;
}

/// An empty result comes with no task, and every task has something to do.
inline Result<Lowered> lower(const Rule& rule, const Node& node) {
  for (const Shape& shape : node.shapes) STEPGRAPH_TRY(check_size(shape));
  Result<Lowered> lowered = rule.lower(node);
  if (!lowered) return lowered;
  STEPGRAPH_TRY(check_size(lowered->shape));
  std::erase_if(lowered->tasks, [&](const Task& task) {
    const auto* launch = std::get_if<Launch>(&task);
    return lowered->shape.elements() == 0 || (launch != nullptr && launch->items == 0);
  });
  return lowered;
}

inline Status check_operand(Operand operand, u64 largest_allocation) {
  const TensorType& type = operand.type();
  if (type.element_type() != ElementType::f32) return declined("takes only f32, not ", type);
  if (!type.has_rank() || type.rank() > most_axes) {
    return declined(operand, " is ", type, ", but it needs a known rank of at most ", most_axes);
  }
  if (type.max_bytes().value_or(0) <= largest_allocation) return {};
  return declined(type, " is larger than the ", largest_allocation, " bytes of one allocation");
}

/// Whether the device runs `op`, or why not. Where sizes are unknown it tries 1, and forgives a
/// misfit: that is for the run to find.
inline Status examine(OpView op, const Hardware& hardware, u64 largest_allocation) {
  const Rule* rule = rule_for(*op);
  if (rule == nullptr) return declined("has no kernel for ", op->type());
  if (!hardware.has_nan) return declined("the hardware has no NaN or infinity");
  if (!hardware.exact_division && op->is_any_of({"Div", "Reciprocal", "Sqrt"})) {
    return declined("the hardware does not round ", op->type(), " correctly");
  }
  for (std::size_t position = 0; position < rule->required; ++position) {
    if (!op.input(position)) return declined("needs ", rule->required, " inputs");
  }
  for (std::size_t position = 0; position == 0 || position < op.outputs().size(); ++position) {
    if (static_cast<bool>(op.output(position)) != (position == 0)) {
      return declined("gives the first output, and no other");
    }
  }
  STEPGRAPH_TRY(check_operand(op.output(0), largest_allocation));
  std::vector<Shape> shapes(rule->read_count(op));
  bool fixed = true;
  for (std::size_t position = 0; position < shapes.size(); ++position) {
    const Operand input = op.input(position);
    if (!input && rule->most_read == any_number) return declined("an input is left out");
    if (!input) continue;
    STEPGRAPH_TRY(check_operand(input, largest_allocation));
    fixed = fixed && input.type().is_fixed();
    for (const i64 size : input.shape()) shapes[position].push_back(size < 0 ? 1 : size);
  }
  const Result<Lowered> lowered = lower(*rule, {op, shapes, hardware});
  if (!lowered && (fixed || lowered.error().code() == ErrorCode::unsupported)) {
    return lowered.error();
  }
  if (!fixed || op.output(0).type().allows(lowered->shape)) return {};
  return declined("would give the shape ", lowered->shape, ", not ", op.output(0).type());
}

}  // namespace stepgraph::detail::ocl
