// Plain int8 kernels, for the operations that `load()` has checked. Each writes its output in
// order, and an element only once it has read all that the element needs.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <span>

#include "stepgraph/device/request.hpp"
#include "stepgraph/tflite/geometry.hpp"

namespace stepgraph::detail::int8 {

inline i32 zero_point(ConstTensor tensor) {
  const std::span<const i32> points = tensor.quantization().zero_points;
  return points.empty() ? 0 : points[0];
}

constexpr i8 activate(const tflite::Op& op, i64 value) {
  return static_cast<i8>(std::clamp<i64>(value, op.least, op.most));
}

/// The last two inputs of an operation.
class Factors {
 public:
  explicit Factors(const Request& request)
      : multipliers_(request.input(request.input_count() - 2).values<i32>()),
        shifts_(request.input(request.input_count() - 1).values<i32>()) {}

  i32 apply(i32 which, i32 value) const {
    const auto at = static_cast<std::size_t>(shifts_.size() == 1 ? 0 : which);
    return rescale(value, multipliers_[at], shifts_[at]);
  }

 private:
  std::span<const i32> multipliers_;
  std::span<const i32> shifts_;
};

/// The part of the input under a window.
struct Patch {
  const Geometry& geometry;
  const i8* image;
  Taps rows;
  Taps columns;

  /// Calls `visit(inputs, tap)` for each pixel, with the inputs of that output channel. Taps count
  /// along the window's rows.
  template <class Visit>
  void for_each(i32 channel, const Visit& visit) const {
    const Geometry& g = geometry;
    const i8* const first = image + g.first_input_of(channel);
    for (i32 row = rows.begin; row < rows.end; ++row) {
      const i32 y = rows.origin + (row * g.rows.dilation);
      for (i32 column = columns.begin; column < columns.end; ++column) {
        const i32 x = columns.origin + (column * g.columns.dilation);
        visit(first + (((y * g.columns.inputs) + x) * g.input_channels),
              (i64{row} * g.columns.size) + column);
      }
    }
  }
};

/// Sets each element of the output to `compute(patch, channel)`, within the activation's range.
template <class Compute>
void slide(const tflite::Op& op, const Geometry& g, const Request& request,
           const Compute& compute) {
  const i8* image = request.input(0).values<i8>().data();
  i8* output = request.output(0).values<i8>().data();
  for (i32 batch = 0; batch < g.batches; ++batch) {
    for (i32 y = 0; y < g.rows.outputs; ++y) {
      for (i32 x = 0; x < g.columns.outputs; ++x) {
        const Patch patch{g, image, g.rows.taps(y), g.columns.taps(x)};
        for (i32 channel = 0; channel < g.output_channels; ++channel)
          *output++ = activate(op, compute(patch, channel));
      }
    }
    image += g.rows.inputs * g.columns.inputs * g.input_channels;
  }
}

/// A convolution, a depthwise one, or a dense layer.
inline void convolve(const tflite::Op& op, const Request& request) {
  const Geometry g(op, request.input(0).shape(), request.input(1).shape(),
                   request.output(0).shape());
  const i8* const filter = request.input(1).values<i8>().data();
  const i32* const bias = request.input(2) ? request.input(2).values<i32>().data() : nullptr;
  // A depthwise filter has its channels last, and the others have them first.
  const bool depthwise = op.code == tflite::Code::depthwise_conv_2d;
  const i32 channel_step = depthwise ? 1 : g.rows.size * g.columns.size * g.group_inputs;
  const i32 tap_step = depthwise ? g.output_channels : g.group_inputs;
  const i32 input_zero = zero_point(request.input(0));
  const i32 filter_zero = zero_point(request.input(1));
  const i64 output_zero = zero_point(request.output(0));
  const Factors factors(request);
  slide(op, g, request, [&](const Patch& patch, i32 channel) {
    auto sum = static_cast<u32>(bias != nullptr ? bias[channel] : 0);  // It may wrap around.
    patch.for_each(channel, [&](const i8* inputs, i64 tap) {
      const i8* const weights = filter + (channel * channel_step) + (tap * tap_step);
      for (i32 i = 0; i < g.group_inputs; ++i)
        sum += static_cast<u32>((inputs[i] - input_zero) * (weights[i] - filter_zero));
    });
    return factors.apply(channel, static_cast<i32>(sum)) + output_zero;
  });
}

/// Padding counts neither for an average nor for a maximum.
inline void pool(const tflite::Op& op, const Request& request) {
  const Geometry g(op, request.input(0).shape(), {}, request.output(0).shape());
  slide(op, g, request, [&](const Patch& patch, i32 channel) {
    i32 sum = 0;
    i32 taps = 0;
    i8 largest = -128;
    patch.for_each(channel, [&](const i8* input, i64 /*tap*/) {
      sum += *input;
      ++taps;
      largest = (std::max)(largest, *input);
    });
    if (op.code == tflite::Code::max_pool_2d) return i32{largest};
    return (sum + (sum > 0 ? taps / 2 : -taps / 2)) / taps;
  });
}

/// The element of `input` that is broadcast to element `index` of the shape `to`.
inline i32 broadcast(ConstTensor input, ShapeView to, std::size_t index) {
  const ShapeView from = input.shape();
  std::size_t at = 0;
  std::size_t step = 1;
  for (std::size_t back = 1; back <= from.size(); ++back) {
    const auto size = static_cast<std::size_t>(to[to.size() - back]);
    if (from[from.size() - back] != 1) {
      at += index % size * step;
      step *= size;
    }
    index /= size;
  }
  return input.values<i8>()[at];
}

inline void add_tensors(const tflite::Op& op, const Request& request) {
  const Tensor output = request.output(0);
  const std::span<i8> sums = output.values<i8>();
  const Factors factors(request);
  const i64 output_zero = zero_point(output);
  for (std::size_t index = 0; index < sums.size(); ++index) {
    i32 sum = 0;
    for (const i32 side : {0, 1}) {
      const ConstTensor input = request.input(static_cast<std::size_t>(side));
      const i32 value = input.length() == sums.size() ? input.values<i8>()[index]
                                                      : broadcast(input, output.shape(), index);
      sum += factors.apply(side, (value - zero_point(input)) * (1 << add_headroom));
    }
    sums[index] = activate(op, factors.apply(2, sum) + output_zero);
  }
}

/// Along the last axis, to 256ths that start at -128.
inline void softmax(const tflite::Op& op, const Request& request) {
  const std::span<const i8> inputs = request.input(0).values<i8>();
  const std::span<i8> outputs = request.output(0).values<i8>();
  const auto depth = static_cast<std::size_t>(request.input(0).shape().back());
  const Factors factors(request);
  // Further below the largest input than this, the difference would not fit in Q5.
  const i32 reach = (31 << (31 - softmax_integer_bits)) >> request.input(2).values<i32>()[0];
  for (std::size_t first = 0; first < inputs.size(); first += depth) {
    const std::span<const i8> row = inputs.subspan(first, depth);
    const i8 largest = *std::max_element(row.begin(), row.end());
    const auto weight = [&](i8 input) {
      return largest - input > reach ? 0 : exponential(factors.apply(0, input - largest));
    };
    u64 sum = 0;  // With 19 bits after the point, and at least 1.
    for (const i8 input : row) sum += static_cast<u64>(shift_right(weight(input), 12));
    const int zeros = std::countl_zero(sum);
    const i32 scale = reciprocal_of_one_plus(static_cast<i32>((sum << zeros << 1U) >> 33U));
    const int whole_bits = 63 - 19 - zeros;
    for (std::size_t i = 0; i < depth; ++i) {
      const i32 share = shift_right(product(scale, weight(row[i])), whole_bits + 31 - 8);
      outputs[first + i] = activate(op, share - 128);
    }
  }
}

}  // namespace stepgraph::detail::int8
