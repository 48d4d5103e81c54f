// Turns one ONNX operation into a node, or says why the device declines it.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <functional>
#include <limits>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "stepgraph/backends/onednn/node.hpp"

namespace stepgraph::detail::dnn {

inline std::optional<Function> activation_of(OpView op) {
  using enum dnnl::algorithm;
  const std::array<std::pair<std::string_view, Function>, 15> table{{
      {"Relu", {eltwise_relu}},
      {"LeakyRelu", {eltwise_relu, op->get_float("alpha", 0.01F), 1}},
      {"Elu", {eltwise_elu, op->get_float("alpha", 1)}},
      {"Sigmoid", {eltwise_logistic}},
      {"HardSigmoid",
       {eltwise_hardsigmoid, op->get_float("alpha", 0.2F), op->get_float("beta", 0.5F)}},
      {"HardSwish", {eltwise_hardswish, 1.0F / 6, 0.5F}},
      {"Gelu", {op->get_string("approximate") == "tanh" ? eltwise_gelu_tanh : eltwise_gelu_erf}},
      {"Mish", {eltwise_mish}},
      {"Tanh", {eltwise_tanh}},
      {"Exp", {eltwise_exp}},
      {"Log", {eltwise_log}},
      {"Sqrt", {eltwise_sqrt}},
      {"Abs", {eltwise_abs}},
      {"Neg", linear(-1)},
      {"Reciprocal", {eltwise_pow, 1, -1}},
  }};
  for (const auto& [type, function] : table) {
    if (op->is(type)) return function;
  }
  return {};
}

inline std::optional<Algorithm> binary_of(const onnx::Op& op) {
  if (op.is_any_of({"Add", "Sum"})) return Algorithm::binary_add;
  if (op.is("Sub")) return Algorithm::binary_sub;
  if (op.is("Mul")) return Algorithm::binary_mul;
  if (op.is("Div")) return Algorithm::binary_div;
  if (op.is("Max")) return Algorithm::binary_max;
  if (op.is("Min")) return Algorithm::binary_min;
  return {};
}

inline Result<Node> read_clip(OpView op) {
  constexpr float most = (std::numeric_limits<float>::max)();
  const auto low = op.input(1) ? scalar_of(op.input(1), 1) : op->get_float("min", -most);
  const auto high = op.input(2) ? scalar_of(op.input(2), 1) : op->get_float("max", most);
  if (!low || !high || !(*low <= *high)) return declined("the bounds must be constant, in order");
  return node_of(Kind::activation, op, {Algorithm::eltwise_clip, *low, *high});
}

inline Result<Node> read_power(OpView op) {
  const std::optional<float> power = scalar_of(op.input(1), op.input(0).type().rank());
  if (power != 2.0F) return declined("the exponent must be the constant 2");
  return node_of(Kind::activation, op, {Algorithm::eltwise_square});
}

/// Whether it is a constant with this many elements, at least one.
inline bool holds(Operand operand, i64 elements) {
  return elements > 0 && has_type(operand, ElementType::f32) &&
         std::ssize(operand.values<float>()) == elements;
}

inline Result<Node> read_convolution(OpView op) {
  const Operand weights = op.input(1);
  if (weights.values().empty()) return declined("the weights must be constant");
  const i64 groups = op->get_int("group", 1);
  if (weights.type().rank() < 3 || weights.type().rank() > 5) return declined("only 1-D to 3-D");
  if (groups < 1 || weights.shape()[0] % groups != 0) return declined("the groups do not divide");
  const bool forward = op->is("Conv");
  if (!forward && (op->has("output_shape") || op->get_string("auto_pad").starts_with("SAME"))) {
    return declined("the pads must be explicit");
  }
  if (op.input(2) &&
      !holds(op.input(2), forward ? weights.shape()[0] : weights.shape()[1] * groups)) {
    return declined("the bias must be a constant with one value for each channel");
  }
  Node node = node_of(Kind::convolution, op);
  node.shift = floats_of(op.input(2));
  return node;
}

inline Result<Node> read_gemm(OpView op) {
  Node node = node_of(Kind::matmul, op);
  if (!has_packed_matrix(node)) return declined("B must be constant");
  const i64 columns = op.input(1).shape()[op->get_int("transB") != 0 ? 0 : 1];
  const auto length = static_cast<std::size_t>(columns);
  const float alpha = op->get_float("alpha", 1);
  if (!(std::abs(alpha) <= 0x1p20F)) return declined("alpha is too large to scale the weights");
  if (alpha != 1) node.scale.assign(length, alpha);
  const Operand bias = op.input(2);
  if (!bias || op->get_float("beta", 1) == 0) return node;
  if (const std::optional<float> value = scalar_of(bias, 2)) {
    node.shift.assign(length, *value);
  } else if (holds(bias, columns) && bias.shape().back() == columns) {
    node.shift = floats_of(bias);
  } else {
    return declined("C must be a constant row");
  }
  for (float& value : node.shift) value *= op->get_float("beta", 1);
  return node;
}

/// From opset 19, ONNX Runtime's average ends a window on axis i by pads[2 * i + 1], which is
/// another axis's. Whether that is sure to change nothing.
inline bool has_interchangeable_pads(const onnx::Op& op) {
  const Dims kernel = op.get_ints("kernel_shape");
  if (op.opset() < 19 || kernel.size() < 2) return true;
  const bool counted = op.get_int("count_include_pad") != 0;
  if (op.get_string("auto_pad").starts_with("SAME")) {
    const Dims ones(kernel.size(), 1);
    const Dims strides = op.get_ints("strides", ones);
    // Pads that are not counted matter only if they are negative.
    if (!counted) return std::ranges::equal(strides, kernel, std::less_equal());
    return kernel[0] % 2 == 1 && kernel == Dims(kernel.size(), kernel[0]) && strides == ones;
  }
  const Dims pads = op.get_ints("pads");
  for (std::size_t axis = 0; counted && axis < pads.size() / 2; ++axis) {
    if (pads[(2 * axis) + 1] != pads[(pads.size() / 2) + axis]) return false;
  }
  return true;
}

inline Result<Node> read_pooling(OpView op) {
  const auto all = [&](std::string_view name, i64 value) {
    return std::ranges::all_of(op->get_ints(name), [&](i64 each) { return each == value; });
  };
  if (!all("dilations", 1)) return declined("dilated pooling has no vectorised kernel");
  if (op->is("MaxPool")) return node_of(Kind::pooling, op, {Algorithm::pooling_max});
  if (!has_interchangeable_pads(*op))
    return declined("would not treat uneven pads as ONNX Runtime does");
  if (op->get_int("count_include_pad") == 0) {
    return node_of(Kind::pooling, op, {Algorithm::pooling_avg_exclude_padding});
  }
  const bool padded = !all("pads", 0) || op->get_string("auto_pad").starts_with("SAME");
  if (padded && op->get_int("ceil_mode") != 0) return declined("cannot count pads under ceil_mode");
  return node_of(Kind::pooling, op, {Algorithm::pooling_avg_include_padding});
}

inline Result<Node> read_batch_norm(OpView op) {
  if (op->get_int("training_mode") != 0 || op->get_int("spatial", 1) == 0) {
    return declined("only inference, with one statistic for each channel");
  }
  const i64 channels = std::ssize(op.input(1).values<float>());
  for (std::size_t position = 1; position <= 4; ++position) {
    if (!holds(op.input(position), channels)) return declined("the statistics must be constant");
  }
  Node node = node_of(Kind::batch_norm, op);
  node.scale = floats_of(op.input(1));
  node.shift = floats_of(op.input(2));
  for (std::size_t c = 0; c < node.scale.size(); ++c) {
    node.scale[c] /= std::sqrt(op.input(4).values<float>()[c] + op->get_float("epsilon", 1e-5F));
    node.shift[c] -= op.input(3).values<float>()[c] * node.scale[c];
  }
  return node;
}

/// The node's function holds epsilon.
inline Result<Node> read_layer_norm(OpView op) {
  const Operand scale = op.input(1);
  const ShapeView shape = op.input(0).shape();
  const i64 axis = op->get_int("axis", -1);
  const i64 axes = axis < 0 ? -axis : std::ssize(shape) - axis;
  bool whole = !scale.values().empty() && axes > 0 && std::ssize(scale.shape()) == axes;
  for (std::size_t i = 1; whole && i <= (std::min)(scale.shape().size(), shape.size()); ++i) {
    const i64 size = shape[shape.size() - i];
    const i64 given = scale.shape()[scale.shape().size() - i];
    whole = size == given || (size < 0 && given != 1);
  }
  if (!whole ||
      (op.input(2) && !(op.input(2).is_constant() && op.input(2).type() == scale.type()))) {
    return declined("the scale and the bias must be constants of the normalised shape");
  }
  Node node = node_of(Kind::layer_norm, op, {.alpha = op->get_float("epsilon", 1e-5F)});
  node.scale = floats_of(scale);
  node.shift = floats_of(op.input(2));
  return node;
}

inline Result<Node> read_pad(OpView op) {
  const Dims pads = op->get_ints("pads", op.input(1).values<i64>());
  const auto value = op.input(2) ? scalar_of(op.input(2), 1) : op->get_float("value");
  if (op->get_string("mode", "constant") != "constant" || !value || op.input(3) || pads.empty() ||
      (std::ranges::min)(pads) < 0 || (std::ranges::max)(pads) > largest_attribute) {
    return declined("only adds constant pads of a constant value to all axes");
  }
  return node_of(Kind::pad, op, {.alpha = *value});
}

/// For whole factors, these modes pick the pixels and the weights that oneDNN does.
inline Result<Node> read_resize(OpView op) {
  const bool nearest = op->get_string("mode", "nearest") == "nearest";
  const std::string_view grid = op->get_string("coordinate_transformation_mode", "half_pixel");
  const bool floors = op->get_string("nearest_mode") == "floor";
  const bool centred = grid == "half_pixel" || grid == "pytorch_half_pixel";
  const bool matches = nearest ? (floors ? grid == "asymmetric"
                                         : centred && op->get_string("nearest_mode") != "ceil")
                               : centred && op->get_string("mode") == "linear";
  Node node = node_of(Kind::resize, op,
                      {nearest ? Algorithm::resampling_nearest : Algorithm::resampling_linear});
  node.scale = floats_of(op.input(2));
  if (node.scale.empty() && op.input(0).type().is_fixed()) {
    const auto sizes = op.input(3).values<i64>();
    for (std::size_t axis = 0; axis < (std::min)(sizes.size(), op.input(0).type().rank()); ++axis) {
      const i64 size = op.input(0).shape()[axis];
      const i64 factor = size > 0 && sizes[axis] % size == 0 ? sizes[axis] / size : 0;
      node.scale.push_back(static_cast<float>(factor));
    }
  }
  const auto whole = [](float scale) {
    return scale >= 1 && scale <= 64 && scale == std::floor(scale);
  };
  if (!matches || op->has("axes") ||
      op->get_string("keep_aspect_ratio_policy", "stretch") != "stretch" ||
      node.scale.size() != 4 || node.scale[0] != 1 || node.scale[1] != 1 ||
      !std::ranges::all_of(node.scale, whole)) {
    return declined("only enlarges images by constant whole factors, nearest or linear");
  }
  return node;
}

/// Whether it is a short list of integers that depends only on shapes and constants. A program is
/// made for each value of such an operand, so a loop's counter must not pass for one.
inline bool follows_from_shapes(OpView op, std::size_t position, int& visits_left) {
  const Operand operand = op.input(position);
  if (!operand) return true;
  const TensorType& type = operand.type();
  if (type.element_type() != ElementType::i64 || !type.has_rank() || type.rank() > 1) return false;
  if (operand.is_constant()) return operand.values<i64>().size() <= limits::rank;
  const std::optional<OpView> source = op.producer(position);
  if (!source || source->kind() != OperationKind::ordinary || --visits_left < 0) return false;
  if ((*source)->is("Shape")) return true;
  if (!(*source)->is_any_of({"Gather", "Slice", "Concat", "Unsqueeze", "Squeeze", "Reshape",
                             "Identity", "Cast", "Add", "Sub", "Mul", "Div"})) {
    return false;
  }
  for (std::size_t i = 0; i < source->inputs().size(); ++i) {
    if (!follows_from_shapes(*source, i, visits_left)) return false;
  }
  return true;
}

inline bool inputs_follow_from_shapes(OpView op, std::size_t first) {
  int visits_left = 256;
  for (std::size_t i = first; i < op.inputs().size(); ++i) {
    if (!follows_from_shapes(op, i, visits_left)) return false;
  }
  return true;
}

inline Result<Node> read_view(OpView op) {
  if (op->is("Gather") && op.input(1).values<i64>().size() != 1) {
    return declined("the index must be one constant");
  }
  const auto steps = op.input(4).values<i64>();
  if (op.input(4) && (steps.empty() || (std::ranges::min)(steps) < 1)) {
    return declined("the steps must be positive constants");
  }
  if (op->is("Reshape") && op->opset() < 5) return declined("needs opset 5");
  if (!op->is_any_of({"Reshape", "Expand"}) && !inputs_follow_from_shapes(op, 1)) {
    return declined("its indexes must be int64, and follow from shapes and constants");
  }
  return node_of(Kind::view, op);
}

inline bool is_view(const onnx::Op& op) {
  return op.is_any_of({"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Transpose",
                       "Slice", "Split", "Gather", "Expand"});
}

inline Result<Node> read_integers(OpView op) {
  const TensorType& result = op.output(0).type();
  if (inputs_follow_from_shapes(op, 0) && result.has_rank() && result.rank() <= 1) {
    if (is_view(*op) && !op->is("Expand")) return read_view(op);
    const bool converts = has_type(op.output(0), ElementType::f32);
    if (op->is_any_of({"Concat", "Add", "Sub", "Mul", "Div", "Cast"}) &&
        (converts || result.element_type() == ElementType::i64)) {
      return node_of(Kind::integers, op);
    }
  }
  return declined("runs only float32, and arithmetic on shapes");
}

inline Result<Node> read_floats(OpView op) {
  if (const std::optional<Function> function = activation_of(op)) {
    return node_of(Kind::activation, op, *function);
  }
  if (const std::optional<Algorithm> algorithm = binary_of(*op)) {
    if (op.inputs().size() != 2 || op->has("axis")) return declined("needs two inputs and no axis");
    const auto divisor = op->is("Div") ? scalar_of(op.input(1), limits::rank) : std::nullopt;
    return node_of(Kind::binary, op, {*algorithm, divisor ? 1 / *divisor : 0});
  }
  if (op->is("Clip")) return read_clip(op);
  if (op->is("Pow")) return read_power(op);
  if (op->is("Pad")) return read_pad(op);
  if (op->is("Resize")) return read_resize(op);
  if (op->is("Concat")) return node_of(Kind::concat, op);
  if (op->is_any_of({"Softmax", "LogSoftmax"})) return node_of(Kind::softmax, op);
  if (op->is_any_of({"MaxPool", "AveragePool"})) return read_pooling(op);
  if (op->is("BatchNormalization")) return read_batch_norm(op);
  if (op->is("LayerNormalization")) return read_layer_norm(op);
  if (op->is_any_of({"GlobalAveragePool", "ReduceMean"})) {
    if (op.input(1) && !op.input(1).is_constant()) return declined("the axes must be constant");
    return node_of(Kind::mean, op);
  }
  if (op->is("Dropout") && op.input(2)) return declined("has no training mode");
  if (op->is_any_of({"Cast", "Dropout"})) return node_of(Kind::view, op);
  if (is_view(*op)) return read_view(op);

  if (!has_type(op.input(1), ElementType::f32)) return declined("runs only float32");
  if (op->is("MatMul")) return node_of(Kind::matmul, op);
  return op->is("Gemm") ? read_gemm(op) : read_convolution(op);
}

/// Such an operation stands for an integer one, which another device may fuse.
inline bool is_quantised(OpView op) {
  const auto readers = op.consumers();
  return is(op.producer(0), {"DequantizeLinear"}) && !readers.empty() &&
         is(readers[0], {"QuantizeLinear"});
}

inline bool has_kernel(OpView op) {
  return activation_of(op) || binary_of(*op) || is_view(*op) ||
         op->is_any_of({"AveragePool",
                        "BatchNormalization",
                        "Cast",
                        "Clip",
                        "Concat",
                        "Conv",
                        "ConvTranspose",
                        "Dropout",
                        "Gemm",
                        "GlobalAveragePool",
                        "LayerNormalization",
                        "LogSoftmax",
                        "MatMul",
                        "MaxPool",
                        "Pad",
                        "Pow",
                        "ReduceMean",
                        "Resize",
                        "Shape",
                        "Softmax"});
}

inline Result<Node> read(OpView op) {
  if (!has_kernel(op)) return declined("has no kernel for ", op->type());
  if (!op.input(0) || !op.output(0)) return declined("an operand is missing");
  if (is_quantised(op)) return declined("does not run quantised operations");
  for (std::size_t i = 1; i < op.outputs().size(); ++i) {
    if (static_cast<bool>(op.output(i)) != op->is("Split")) return declined("gives one output");
  }
  for (const Operand input : op.inputs()) {
    if (input && input.type().rank() > DNNL_MAX_NDIMS) return declined("the rank is too high");
    if (input.is_constant() && input.values().empty() && !op->is("Resize"))
      return declined("a constant is empty");
  }
  if (!has_type(op.input(0), ElementType::f32)) return read_integers(op);
  if (op->is("Shape")) return node_of(Kind::integers, op);
  if (!has_type(op.output(0), ElementType::f32)) return declined("gives only float32");
  return read_floats(op);
}

}  // namespace stepgraph::detail::dnn
