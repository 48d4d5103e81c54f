// Upper bounds on the magnitude of a tensor's elements.
//
// Many of oneDNN's kernels lose a NaN or an infinity, and folding a scale moves an overflow. A fast
// program uses them only on values that are known to be finite. It measures a tensor with a guard,
// and follows the bound from there through each primitive, so few tensors need a guard.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <cstddef>
#include <limits>
#include <span>

#include "stepgraph/backends/onednn/node.hpp"
#include "stepgraph/backends/onednn/threads.hpp"
#include "stepgraph/core/compiler.hpp"

namespace stepgraph::detail::dnn {

/// The bound of a tensor that may hold anything, NaN too.
inline constexpr float unbounded = std::numeric_limits<float>::infinity();
/// What a guard lets through.
inline constexpr float guarded_bound = 0x1p40F;

/// Whether values of this size are finite, with room for rounding and for one subtraction.
inline bool is_safe(float bound) { return bound <= 0x1p126F; }
inline float safe_or_unbounded(float bound) { return is_safe(bound) ? bound : unbounded; }

/// The sum of `term(value)`, in independent lanes that the compiler vectorises.
template <class Term>
float sum_of(const float* values, i64 length, Term term) {
  std::array<float, 32> lanes{};
  for (; length >= std::ssize(lanes); length -= std::ssize(lanes), values += lanes.size()) {
    STEPGRAPH_UNROLL(32)
    for (std::size_t lane = 0; lane < lanes.size(); ++lane) lanes[lane] += term(values[lane]);
  }
  float sum = 0;
  for (const float lane : lanes) sum += lane;
  for (i64 i = 0; i < length; ++i) sum += term(values[i]);
  return sum;
}

/// The largest sum of `term(value)` over any block of the values, or `unbounded`.
template <class Term>
float largest_sum(const float* values, i64 length, i64 block, Term term) {
  std::atomic<float> largest = 0;
  parallel_ranges((length + block - 1) / block, length, [&](i64 first, i64 end) {
    float own = 0;
    for (i64 at = first * block; at < end * block; at += block)
      own =
          (std::max)(own,
                     safe_or_unbounded(sum_of(values + at, (std::min)(block, length - at), term)));
    for (float seen = largest; seen < own;) largest.compare_exchange_weak(seen, own);
  });
  return largest;
}

inline constexpr i64 scanned_block = 1024;

/// The largest 1-norm of a block. It bounds each element, and a block's product with a unit.
inline float largest_norm(const float* values, i64 length, i64 block = scanned_block) {
  return largest_sum(values, length, block, [](float value) { return std::abs(value); });
}

inline float bound_of(std::span<const float> values) {
  float largest = 0;
  for (const float value : values)
    largest = (std::max)(largest, safe_or_unbounded(std::abs(value)));
  return largest;
}

inline float bound_of_mean(float bound, i64 terms) {
  return is_safe(bound * static_cast<float>(terms)) ? bound : unbounded;
}

/// The most by which a node's scale, or a part of it, multiplies.
inline float gain_of(const Node& node) {
  return node.scale.empty() ? 1 : (std::max)(node.peak, bound_of(node.scale));
}

/// Whether each row has a finite maximum and no NaN. A mask of minus infinity passes.
inline bool has_finite_maxima(const float* values, i64 length, i64 row) {
  for (const float* first = values; first != values + length; first += row) {
    if (std::none_of(first, first + row, [](float value) { return value > -unbounded; })) {
      return false;
    }
  }
  const auto positive_part = [](float value) { return value < 0 ? 0 : value; };
  return largest_sum(values, length, scanned_block, positive_part) <= guarded_bound;
}

/// oneDNN's `log` is wrong for subnormal numbers, which no bound rules out.
inline bool has_usable_kernel(const Function& function) {
  return function.algorithm != Algorithm::eltwise_log;
}

/// Whether oneDNN's kernel is right only for finite arguments.
inline bool needs_finite(const Function& function) {
  using enum dnnl::algorithm;
  switch (function.algorithm) {
    case eltwise_linear:
    case eltwise_abs:
    case eltwise_square:
    case eltwise_sqrt:
    case eltwise_pow:
    case binary_add:
    case binary_sub:
    case binary_mul:
    case binary_div:
      return false;
    case eltwise_relu:
      return function.alpha == 0;
    default:
      return true;
  }
}

/// The bound of a function's result, from those of its arguments.
inline float bound_after(const Function& function, float x, float other = 0) {
  using enum dnnl::algorithm;
  const float alpha = std::abs(function.alpha);
  const float beta = std::abs(function.beta);
  if (!is_safe(x) || !is_safe(other) || std::isnan(alpha + beta)) return unbounded;
  switch (function.algorithm) {
    case eltwise_linear:
      return safe_or_unbounded((alpha * x) + beta);
    case eltwise_relu:
      return safe_or_unbounded((std::max)(alpha, 1.0F) * x);
    case eltwise_elu:
      return safe_or_unbounded((std::max)(alpha, x));
    case eltwise_clip:
      return safe_or_unbounded((std::max)(std::abs(std::clamp(-x, function.alpha, function.beta)),
                                          std::abs(std::clamp(x, function.alpha, function.beta))));
    case eltwise_logistic:
    case eltwise_hardsigmoid:
    case eltwise_tanh:
      return 1;
    case eltwise_abs:
    case eltwise_swish:
    case eltwise_hardswish:
    case eltwise_gelu_erf:
    case eltwise_gelu_tanh:
    case eltwise_mish:
      return x;
    case eltwise_square:
      return safe_or_unbounded(x * x);
    case binary_add:
    case binary_sub:
      return safe_or_unbounded(x + other);
    case binary_mul:
      return safe_or_unbounded(x * other);
    case binary_div:  // Alpha is the reciprocal of a constant divisor, or else 0.
      return alpha == 0 ? unbounded : safe_or_unbounded(alpha * x);
    case binary_max:
    case binary_min:
      return (std::max)(x, other);
    default:
      return unbounded;
  }
}

}  // namespace stepgraph::detail::dnn
