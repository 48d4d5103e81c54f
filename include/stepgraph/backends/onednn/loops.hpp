// Plain loops, for what oneDNN's kernels get wrong: values that are not finite, and long sums.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <numbers>
#include <span>

#include "stepgraph/backends/onednn/bounds.hpp"
#include "stepgraph/backends/onednn/window.hpp"
#include "stepgraph/core/compiler.hpp"

namespace stepgraph::detail::dnn {

/// The most terms that oneDNN may add in one float. The error grows by about 1e-8 with each.
inline constexpr i64 longest_sum = 1024;
/// The same for a row that it adds in the lanes of vectors.
inline constexpr i64 longest_row = 32 * longest_sum;

inline float maximum(float a, float b) { return a > b || std::isnan(a) ? a : b; }
inline float minimum(float a, float b) { return a < b || std::isnan(a) ? a : b; }

/// For the activations of which `needs_finite()` is true.
inline float activate(const Function& function, float x) {
  using enum dnnl::algorithm;
  const auto [algorithm, alpha, beta] = function;
  switch (algorithm) {
    case eltwise_relu:
      if (is_leaky(function)) return x < 0 ? alpha * x : x;
      return x < 0 ? 0 : x;
    case eltwise_clip:
      return std::clamp(x, alpha, beta);
    case eltwise_elu:
      return x < 0 ? alpha * std::expm1(x) : x;
    case eltwise_logistic:
      return 1 / (1 + std::exp(-x));
    case eltwise_swish:
      return x * activate({eltwise_logistic}, x);
    case eltwise_hardsigmoid:
      return std::clamp((alpha * x) + beta, 0.0F, 1.0F);
    case eltwise_hardswish:
      return x * activate({eltwise_hardsigmoid, alpha, beta}, x);
    case eltwise_gelu_erf:
      return 0.5F * x * std::erfc(-x / std::numbers::sqrt2_v<float>);
    case eltwise_gelu_tanh:
      return 0.5F * x * (1 + std::tanh(0.7978846F * (x + (0.044715F * x * x * x))));
    case eltwise_mish:
      return x * std::tanh(std::log1p(std::exp(x)));
    case eltwise_tanh:
      return std::tanh(x);
    case eltwise_exp:
      return std::exp(x);
    default:
      return std::log(x);
  }
}

inline void softmax_row(const float* x, float* y, i64 length, bool logarithm) {
  float largest = -unbounded;
  for (i64 i = 0; i < length; ++i) largest = maximum(largest, x[i]);
  double sum = 0;
  for (i64 i = 0; i < length; ++i) {
    const float power = std::exp(x[i] - largest);
    y[i] = logarithm ? x[i] - largest : power;
    sum += power;
  }
  const auto total = static_cast<float>(logarithm ? std::log(sum) : sum);
  for (i64 i = 0; i < length; ++i) y[i] = logarithm ? y[i] - total : y[i] / total;
}

/// The node's function holds epsilon.
inline void normalise_row(const float* x, float* y, i64 length, const Node& node) {
  const std::span row(x, static_cast<std::size_t>(length));
  double mean = 0;
  for (const float value : row) mean += value;
  mean /= static_cast<double>(length);
  double squares = 0;
  for (const float value : row) squares += (value - mean) * (value - mean);
  const double deviation = std::sqrt((squares / static_cast<double>(length)) + node.function.alpha);
  for (std::size_t i = 0; i < row.size(); ++i) {
    y[i] = static_cast<float>((row[i] - mean) / deviation);
    if (!node.scale.empty()) y[i] *= node.scale[i];
    if (!node.shift.empty()) y[i] += node.shift[i];
  }
}

/// The mean of a row. Short runs are added in floats, and their sums in a double.
inline float mean_of_row(const float* x, i64 length) {
  double sum = 0;
  for (i64 first = 0; first < length; first += longest_sum) {
    sum += sum_of(x + first, (std::min)(longest_sum, length - first), [](float v) { return v; });
  }
  return static_cast<float>(sum / static_cast<double>(length));
}

/// The same for each of `Width` adjacent columns, whose rows are `stride` apart.
template <std::size_t Width>
void mean_of_columns(const float* x, float* y, i64 rows, i64 stride) {
  constexpr i64 run = 64;
  std::array<double, Width> sums{};
  for (i64 first = 0; first < rows; first += run) {
    std::array<float, Width> lanes{};
    for (i64 row = first; row < (std::min)(first + run, rows); ++row, x += stride) {
      STEPGRAPH_UNROLL(16)
      for (std::size_t lane = 0; lane < Width; ++lane) lanes[lane] += x[lane];
    }
    for (std::size_t lane = 0; lane < Width; ++lane) sums[lane] += lanes[lane];
  }
  for (const double sum : sums) *y++ = static_cast<float>(sum / static_cast<double>(rows));
}

/// Averages a dense [outer, length, inner] along its middle axis.
inline void average(const float* x, float* y, i64 outer, i64 length, i64 inner) {
  constexpr i64 width = 16;
  const i64 strips = (inner + width - 1) / width;
  parallel_for(outer * strips, outer * length * inner, [&](i64 task) {
    const float* from = x + (task / strips * length * inner);
    float* to = y + (task / strips * inner);
    const i64 first = task % strips * width;
    if (inner == 1) {
      *to = mean_of_row(from, length);
    } else if (first + width <= inner) {
      mean_of_columns<width>(from + first, to + first, length, inner);
    } else {
      for (i64 at = first; at < inner; ++at) mean_of_columns<1>(from + at, to + at, length, inner);
    }
  });
}

/// Pools images whose channels are innermost. A window that holds a NaN gives NaN.
inline void pool(const float* x, float* y, const Window& window, Algorithm algorithm) {
  const i64 channels = window.input[1];
  const i64 pixels = product(window.output) / channels;
  parallel_for(pixels, product(window.input), [&](i64 pixel) {
    // From the innermost axis out: how many elements the window covers, and their distance.
    std::array<i64, 3> extent{1, 1, 1};
    std::array<i64, 3> step{};
    const float* corner = x;
    i64 rest = pixel;
    i64 stride = channels;
    double divisor = 1;
    for (std::size_t axis = window.kernel.size(), i = 0; axis-- > 0; ++i) {
      const i64 size = window.input[axis + 2];
      const i64 start =
          (rest % window.output[axis + 2] * window.strides[axis]) - window.before[axis];
      const i64 end = start + window.kernel[axis];
      extent[i] = std::max<i64>(0, (std::min)(end, size) - std::max<i64>(start, 0));
      step[i] = stride;
      const i64 counted =
          (std::min)(end, size + window.after[axis] - window.uncounted[axis]) - start;
      divisor *= static_cast<double>(
          algorithm == Algorithm::pooling_avg_include_padding ? counted : extent[i]);
      corner += std::clamp<i64>(start, 0, size) * stride;
      stride *= size;
      rest /= window.output[axis + 2];
    }
    corner += rest * stride;
    for (i64 channel = 0; channel < channels; ++channel) {
      float largest = -unbounded;
      double sum = 0;
      for (i64 line = 0; line < extent[1] * extent[2]; ++line) {
        const float* first = corner + (line / extent[1] * step[2]) + (line % extent[1] * step[1]);
        for (i64 i = 0; i < extent[0]; ++i) {
          const float value = first[(i * step[0]) + channel];
          largest = maximum(largest, value);
          sum += value;
        }
      }
      y[(pixel * channels) + channel] =
          algorithm == Algorithm::pooling_max ? largest : static_cast<float>(sum / divisor);
    }
  });
}

/// Enlarges images whose channels are innermost. As in ONNX Runtime, each result has four terms,
/// though a weight may be 0, so a NaN or an infinity reaches the same pixels.
inline void interpolate(const float* x, float* y, const Dims& from, const Dims& to) {
  struct Tap {
    i64 index;
    float weight;
  };
  const auto taps = [&](std::size_t axis, i64 index) {
    const float factor = static_cast<float>(to[axis]) / static_cast<float>(from[axis]);
    const float at = (std::max)(0.0F, ((static_cast<float>(index) + 0.5F) / factor) - 0.5F);
    const auto low = static_cast<i64>(at);
    if (low + 1 >= from[axis]) return std::array{Tap{low, 0.5F}, Tap{low, 0.5F}};
    const float part = at - static_cast<float>(low);
    return std::array{Tap{low, 1 - part}, Tap{low + 1, part}};
  };
  const i64 channels = from[1];
  parallel_for(product(to) / channels, product(to), [&](i64 pixel) {
    const i64 image = pixel / (to[2] * to[3]);
    float* result = y + (pixel * channels);
    std::fill_n(result, channels, 0.0F);
    for (const Tap row : taps(2, pixel / to[3] % to[2])) {
      for (const Tap column : taps(3, pixel % to[3])) {
        const float* source =
            x + ((((image * from[2]) + row.index) * from[3]) + column.index) * channels;
        for (i64 c = 0; c < channels; ++c) result[c] += row.weight * column.weight * source[c];
      }
    }
  });
}

}  // namespace stepgraph::detail::dnn
