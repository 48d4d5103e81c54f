// Which elements of its input each output of a convolution, a pooling or a dense layer reads.
#pragma once

#include <algorithm>
#include <initializer_list>

#include "stepgraph/core/shape.hpp"
#include "stepgraph/tflite/fixed_point.hpp"
#include "stepgraph/tflite/op.hpp"

namespace stepgraph::detail::int8 {

/// The positions of a window that fall inside the image. Position k reads `origin + k * dilation`.
struct Taps {
  i32 origin = 0;
  i32 begin = 0;
  i32 end = 0;
};

struct Axis : tflite::Window {
  i32 inputs = 1;
  i32 outputs = 1;

  constexpr Taps taps(i32 output) const {
    const i32 origin = (output * stride) - padding;
    return {origin, origin < 0 ? ((-origin - 1) / dilation) + 1 : 0,
            (std::min)(size, ((inputs - origin - 1) / dilation) + 1)};
  }

  /// The most that the outputs get ahead of the first input that they read, if a step along this
  /// axis takes these bytes. That is piecewise linear, so it is greatest at an end or at the bend.
  constexpr i64 lead(i64 output_step, i64 input_step) const {
    i64 most = 0;
    for (const i32 edge : {padding / stride, (padding / stride) + 1, outputs - 1}) {
      const i64 output = (std::min)(edge, outputs - 1);
      const i64 first = std::max<i64>((output * stride) - padding, 0);
      most = (std::max)(most, (output * output_step) - (first * input_step));
    }
    return most;
  }
};

/// A dense layer is a convolution of images of one pixel. Channels form groups, and an output
/// channel reads only its group's inputs: all for a plain convolution, and one for a pooling.
struct Geometry {
  i32 batches = 1;
  Axis rows{};
  Axis columns{};
  i32 input_channels = 1;
  i32 output_channels = 1;
  i32 group_inputs = 1;
  i32 group_outputs = 1;

  /// `filter` is empty for a pooling.
  constexpr Geometry(const tflite::Op& op, ShapeView input, ShapeView filter, ShapeView output) {
    const auto at = [](ShapeView shape, std::size_t axis) { return static_cast<i32>(shape[axis]); };
    if (op.code == tflite::Code::fully_connected) {
      output_channels = group_outputs = at(filter, 0);
      input_channels = group_inputs = at(filter, 1);
      for (const i64 size : output) batches *= static_cast<i32>(size);
      batches /= output_channels;
      return;
    }
    batches = at(input, 0);
    rows = {op.rows, at(input, 1), at(output, 1)};
    columns = {op.columns, at(input, 2), at(output, 2)};
    input_channels = at(input, 3);
    output_channels = at(output, 3);
    if (op.code == tflite::Code::conv_2d) group_inputs = at(filter, 3);
    group_outputs = output_channels / (input_channels / group_inputs);
  }

  constexpr i32 first_input_of(i32 output_channel) const {
    return output_channel / group_outputs * group_inputs;
  }

  /// How far before the input the output must start, if it is written in order, each element after
  /// its own reads.
  constexpr u64 lead() const {
    const i64 input_row = i64{columns.inputs} * input_channels;
    const i64 output_row = i64{columns.outputs} * output_channels;
    const i64 growth = (rows.outputs * output_row) - (rows.inputs * input_row);
    const i32 last = output_channels - 1;
    return static_cast<u64>((std::max<i64>(growth, 0) * (batches - 1)) +
                            rows.lead(output_row, input_row) +
                            columns.lead(output_channels, input_channels) +
                            (std::max)(group_outputs - 1, last - first_input_of(last)));
  }
};

}  // namespace stepgraph::detail::int8
