// Makes an operation of one of a file's operators, and checks all that its kernel relies on.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <vector>

#include "stepgraph/tflite/fixed_point.hpp"
#include "stepgraph/tflite/tensor_reader.hpp"

namespace stepgraph::detail::tflite_import {

using tflite::Code;

/// What the schema says of an operator that is supported.
struct Builtin {
  Code code;
  std::int32_t number;
  u8 options_type;
  u32 activation;  // The number of that field in its options.
  u32 required_inputs;
  u32 most_inputs;
};

inline constexpr std::array<Builtin, 8> builtins{{{Code::add, 0, 11, 0, 2, 2},
                                                  {Code::average_pool_2d, 1, 5, 5, 1, 1},
                                                  {Code::conv_2d, 3, 1, 3, 2, 3},
                                                  {Code::depthwise_conv_2d, 4, 2, 4, 2, 3},
                                                  {Code::fully_connected, 9, 8, 0, 2, 3},
                                                  {Code::max_pool_2d, 17, 5, 5, 1, 1},
                                                  {Code::reshape, 22, 17, none, 1, 2},
                                                  {Code::softmax, 25, 9, none, 1, 1}}};

class OperatorReader {
 public:
  OperatorReader(const Builtin& builtin, FlatTable table, FlatFile& file, Builder& builder)
      : builtin_(builtin),
        table_(table),
        options_(table.table(schema::operation::options)),
        file_(file),
        builder_(builder),
        op_{builtin.code} {}

  Status run(TensorReader& tensors) {
    const auto options_type = table_.scalar<u8>(schema::operation::options_type);
    if (options_ && options_type != builtin_.options_type)
      return malformed("it has the options of another operator");
    STEPGRAPH_TRY(read_operands(tensors));
    STEPGRAPH_TRY(read_activation());
    STEPGRAPH_TRY(read_kind());
    if (!factors_.empty()) STEPGRAPH_TRY(add_factors());
    builder_.add_operation(op_, inputs_, {output_});
    return {};
  }

 private:
  const TensorType& type(OperandIndex operand) const { return builder_.type_of(operand); }
  ShapeView shape(OperandIndex operand) const { return type(operand).shape(); }
  float scale(OperandIndex operand) const { return type(operand).quantization().scales[0]; }
  std::int32_t zero_point(OperandIndex operand) const {
    const auto points = type(operand).quantization().zero_points;
    return points.empty() ? 0 : points[0];
  }
  bool has_filter() const { return builtin_.most_inputs == 3; }

  /// The shape that RESHAPE is given is left out: its output has it.
  Status read_operands(TensorReader& tensors) {
    const auto inputs = table_.numbers<std::int32_t>(schema::operation::inputs);
    const auto outputs = table_.numbers<std::int32_t>(schema::operation::outputs);
    if (inputs.size() < builtin_.required_inputs || inputs.size() > builtin_.most_inputs ||
        outputs.size() != 1) {
      return malformed("it has ", inputs.size(), " inputs and ", outputs.size(), " outputs");
    }
    for (u32 i = 0; i <= builtin_.required_inputs; ++i) {
      const bool is_output = i == builtin_.required_inputs;
      const std::int32_t index = is_output ? outputs[0] : inputs[i];
      const Result<OperandIndex> operand = tensors.operand(index, ElementType::i8);
      STEPGRAPH_TRY(operand);
      (is_output ? output_ : inputs_.emplace_back()) = *operand;
      if (has_filter() && i == 1) continue;
      if (type(*operand).quantization().scales.size() != 1 || scale(*operand) == 0)
        return Error(ErrorCode::unsupported, "tensor ", index, " needs one scale, above 0");
    }
    if (!has_filter()) return {};
    const bool has_bias = inputs.size() == 3 && inputs[2] != -1;
    const Result<OperandIndex> bias =
        has_bias ? tensors.operand(inputs[2], ElementType::i32) : omitted;
    STEPGRAPH_TRY(bias);
    inputs_.push_back(*bias);
    return {};
  }

  Status read_activation() {
    if (builtin_.activation == none) return {};
    const auto stored = [&](float real) {
      const float steps = std::round(real / scale(output_));
      return static_cast<std::int8_t>(
          std::clamp(steps + static_cast<float>(zero_point(output_)), -128.0F, 127.0F));
    };
    const auto which = options_.scalar<std::int8_t>(schema::activation(builtin_.activation));
    if (which < schema::no_activation || which > schema::relu6) {
      return Error(ErrorCode::unsupported, "the fused activation ",
                   schema::name_in(schema::activation_names, which), " is not supported");
    }
    if (which != schema::no_activation) op_.least = stored(which == schema::relu_n1_to_1 ? -1 : 0);
    if (which > schema::relu) op_.most = stored(which == schema::relu6 ? 6 : 1);
    return {};
  }

  Status read_kind() {
    switch (op_.code) {
      case Code::add:
        return read_add();
      case Code::average_pool_2d:
      case Code::max_pool_2d:
        return read_pool();
      case Code::conv_2d:
      case Code::depthwise_conv_2d:
        return read_convolution();
      case Code::fully_connected:
        return read_fully_connected();
      case Code::softmax:
        return read_softmax();
      case Code::reshape:
        break;
    }
    if (type(inputs_[0]).max_bytes() == type(output_).max_bytes()) return {};
    return malformed(type(inputs_[0]), " cannot be reshaped to ", type(output_));
  }

  Status expect_output(const Shape& wanted) const {
    if (same_shape(shape(output_), wanted)) return {};
    return malformed("its output is ", type(output_), ", but must have the shape ", wanted);
  }

  Status read_add() {
    const ShapeView a = shape(inputs_[0]);
    const ShapeView b = shape(inputs_[1]);
    Shape both;
    for (std::size_t back = (std::max)(a.size(), b.size()); back > 0; --back) {
      const i64 first = back <= a.size() ? a[a.size() - back] : 1;
      const i64 second = back <= b.size() ? b[b.size() - back] : 1;
      if (first != second && first != 1 && second != 1)
        return malformed(type(inputs_[0]), " and ", type(inputs_[1]), " do not broadcast");
      both.push_back((std::max)(first, second));
    }
    const double common = 2 * double{(std::max)(scale(inputs_[0]), scale(inputs_[1]))};
    factors_ = {scale(inputs_[0]) / common, scale(inputs_[1]) / common,
                std::ldexp(common / scale(output_), -int8::add_headroom)};
    return expect_output(both);
  }

  Status read_softmax() {
    const auto beta = options_.scalar<float>(schema::beta);
    if (!(beta > 0) || !std::isfinite(beta)) return malformed("its beta must be above 0");
    if (shape(inputs_[0]).empty()) return malformed("its input is a scalar");
    if (zero_point(output_) != -128 || std::abs((scale(output_) * 256) - 1) > 0.001F)
      return malformed("its output must have the scale 1/256 and the zero point -128");
    const double factor =
        std::ldexp(double{beta} * scale(inputs_[0]), 31 - int8::softmax_integer_bits);
    // Beyond these, all the outputs are equal, or all but the largest are 0.
    factors_ = {std::clamp(factor, 0.5, double{(1 << 30) - 1})};
    return expect_output(shape(inputs_[0]));
  }

  /// With the sizes in `op_`. `dilations` may be null.
  Status read_windows(const Field* dilations, i64 channels) {
    const auto padding = options_.scalar<std::int8_t>(schema::padding);
    if (padding != schema::same && padding != schema::valid)
      return malformed("its padding, ", int{padding}, ", is neither SAME nor VALID");
    Shape wanted{shape(inputs_[0])[0], 0, 0, channels};
    for (const u32 axis : {1U, 2U}) {
      tflite::Window& window = axis == 1 ? op_.rows : op_.columns;
      window.stride = option_for(axis, schema::strides, 0);
      if (dilations != nullptr) window.dilation = option_for(axis, *dilations, 1);
      const i64 reach = ((i64{window.size} - 1) * window.dilation) + 1;
      if ((std::min)({window.size, window.stride, window.dilation}) < 1 || reach > most_bytes) {
        return malformed("its window has the size ", window.size, ", the stride ", window.stride,
                         " and the dilation ", window.dilation);
      }
      const i64 size = shape(inputs_[0])[axis];
      const i64 starts = padding == schema::same ? size : size - reach + 1;
      if (starts < 1) return malformed("its window is larger than its input, ", type(inputs_[0]));
      wanted[axis] = ((starts - 1) / window.stride) + 1;
      const i64 beyond = ((wanted[axis] - 1) * window.stride) + reach - size;
      window.padding = static_cast<std::int32_t>(std::max<i64>(beyond, 0) / 2);
    }
    return expect_output(wanted);
  }

  std::int32_t option_for(u32 axis, Field pair, std::int32_t otherwise) const {
    return options_.scalar({pair.number + (axis == 1 ? 1 : 0), pair.name}, otherwise);
  }

  Status read_pool() {
    const ShapeView input = shape(inputs_[0]);
    if (input.size() != 4) return malformed("its input, ", type(inputs_[0]), ", needs rank 4");
    if (zero_point(inputs_[0]) != zero_point(output_) ||
        std::abs(scale(inputs_[0]) - scale(output_)) > 1e-6F) {
      return malformed("its input and its output must have the same scale and zero point");
    }
    op_.rows.size = option_for(1, schema::pool_sizes, 0);
    op_.columns.size = option_for(2, schema::pool_sizes, 0);
    constexpr i64 most = 1 << 23;  // Their sum fits in 32 bits.
    if (std::min<i64>(op_.rows.size, input[1]) * std::min<i64>(op_.columns.size, input[2]) > most)
      return Error(ErrorCode::limit_exceeded, "a window pools at most ", most, " elements");
    return read_windows(nullptr, input[3]);
  }

  Error filter_does_not_fit() const {
    return malformed("its filter, ", type(inputs_[1]), ", does not fit its input, ",
                     type(inputs_[0]));
  }

  Status read_convolution() {
    const ShapeView input = shape(inputs_[0]);
    const ShapeView filter = shape(inputs_[1]);
    if (input.size() != 4 || filter.size() != 4) return filter_does_not_fit();
    const bool depthwise = op_.code == Code::depthwise_conv_2d;
    const bool fits = depthwise
                          ? filter[0] == 1 && filter[3] % input[3] == 0
                          : input[3] % filter[3] == 0 && filter[0] % (input[3] / filter[3]) == 0;
    if (!fits) return filter_does_not_fit();
    if (zero_point(inputs_[1]) != 0)
      return Error(ErrorCode::unsupported, "its filter's zero point must be 0");
    op_.rows.size = static_cast<std::int32_t>(filter[1]);
    op_.columns.size = static_cast<std::int32_t>(filter[2]);
    const u32 axis = depthwise ? 3 : 0;
    STEPGRAPH_TRY(read_windows(depthwise ? &schema::depthwise_dilations : &schema::conv_dilations,
                               filter[axis]));
    return read_channels(axis);
  }

  Status read_fully_connected() {
    if (options_.scalar<std::int8_t>(schema::weights_format) != 0)
      return Error(ErrorCode::unsupported, "shuffled weights are not supported");
    const ShapeView filter = shape(inputs_[1]);
    const auto elements = static_cast<i64>(element_count(shape(inputs_[0])));
    if (filter.size() != 2 || elements % filter[1] != 0) return filter_does_not_fit();
    const Shape flat{elements / filter[1], filter[0]};
    const ShapeView output = shape(output_);  // It may keep the input's leading dimensions.
    if (output.empty() || output.back() != filter[0] || element_count(output) != flat.elements())
      return expect_output(flat);
    return read_channels(0);
  }

  Status read_channels(u32 axis) {
    const auto channels = static_cast<u32>(shape(inputs_[1])[axis]);  // At most `most_bytes`.
    if (inputs_[2] != omitted && element_count(shape(inputs_[2])) != channels)
      return malformed("its bias is ", type(inputs_[2]), ", for ", channels, " channels");
    const Quantization filter = type(inputs_[1]).quantization();
    const bool by_channel = filter.scales.size() > 1;
    if (by_channel && filter.axis != static_cast<std::int32_t>(axis))
      return malformed("its filter has scales along axis ", filter.axis, ", and not ", axis);
    const float input = scale(inputs_[0]);
    if (op_.code == Code::fully_connected && !by_channel) {
      factors_ = {double{input * filter.scales[0]} / scale(output_)};  // A float product, by rule.
      return {};
    }
    if (!file_.spend(8 * u64{channels})) return file_.status();
    for (u32 channel = 0; channel < channels; ++channel)
      factors_.push_back(double{input} * filter.scales[by_channel ? channel : 0] / scale(output_));
    return {};
  }

  Status add_factors() {
    std::vector<std::int32_t> multipliers;
    std::vector<std::int32_t> shifts;
    for (const double factor : factors_) {
      if (!(factor <= (1 << 30) - 1))
        return Error(ErrorCode::unsupported, "its scales make a factor of 2^30 or more");
      int shift = 0;
      i64 multiplier = std::llround(std::ldexp(std::frexp(factor, &shift), 31));
      if (multiplier == i64{1} << 31) {
        multiplier /= 2;
        ++shift;
      }
      multipliers.push_back(shift < -31 ? 0 : static_cast<std::int32_t>(multiplier));
      shifts.push_back(shift < -31 ? 0 : shift);
    }
    const TensorType list = tensor<std::int32_t>({factors_.size()});
    inputs_.push_back(builder_.constant(list, multipliers));
    inputs_.push_back(builder_.constant(list, shifts));
    return {};
  }

  const Builtin& builtin_;
  FlatTable table_;
  FlatTable options_;
  FlatFile& file_;
  Builder& builder_;
  tflite::Op op_;
  std::vector<OperandIndex> inputs_;
  OperandIndex output_;
  std::vector<double> factors_;
};

}  // namespace stepgraph::detail::tflite_import
