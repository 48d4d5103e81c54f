// The device's own kernels, in OpenCL C 1.2, and what the host passes to them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace stepgraph::detail::ocl {

enum class KernelId : std::uint8_t { unary, binary, place, pool, convolve, softmax, standardize };
inline constexpr std::array kernel_names{"unary",    "binary",  "place",      "pool",
                                         "convolve", "softmax", "standardize"};

// In the order of the cases in `unary_of` and `binary_of`.
enum class Unary : std::uint8_t {
  zero,
  clip,
  leaky_relu,
  hard_sigmoid,
  hard_swish,
  sigmoid,
  tanh,
  erf,
  gelu,
  gelu_tanh,
  exp,
  log,
  sqrt,
  neg,
  abs,
  reciprocal
};
enum class Binary : std::uint8_t { first, add, sub, mul, div, max, min, prelu };

/// The most dimensions that a tensor may have.
inline constexpr std::size_t most_axes = 8;

/// Passed by value. Each kernel's comment says what it finds in `n`.
struct Parameters {
  std::array<std::int32_t, 2 + (3 * most_axes)> n{};
  float alpha = 0;
  float beta = 0;
};
static_assert(sizeof(Parameters) == 28 * sizeof(float));

/// Every kernel has one signature: a result and two operands, each a buffer and an offset in
/// elements. They may be the same buffer, so none is `restrict`.
inline constexpr std::string_view kernel_source = R"(
typedef struct { int n[26]; float alpha; float beta; } Parameters;

#define KERNEL(name) \
  kernel void name(global float* y, uint y_start, global const float* a, uint a_start, \
                   global const float* b, uint b_start, uint items, Parameters p)
#define BEGIN \
  if (get_global_id(0) >= items) return; \
  const int i = (int)get_global_id(0); \
  y += y_start; a += a_start; b += b_start;

/* Unlike clamp(), this keeps a NaN. */
float bounded(float x, float low, float high) {
  x = x < low ? low : x;
  return x > high ? high : x;
}

/* A driver's tanh() may stop short of 1. */
float saturating_tanh(float x) { return fabs(x) > 10.0f ? copysign(1.0f, x) : tanh(x); }

/* Kahan's summation, whose error does not grow with the number of terms. An infinite total has no
   excess, which would turn it into NaN. */
typedef struct { float total; float excess; } Sum;

void add_to(Sum* sum, float x) {
  const float term = x - sum->excess, total = sum->total + term;
  sum->excess = isfinite(total) ? (total - sum->total) - term : 0.0f;
  sum->total = total;
}

float unary_of(int function, float x, float alpha, float beta) {
  switch (function) {
    case 1: return bounded(x, alpha, beta);
    case 2: return x < 0.0f ? alpha * x : x;
    case 3: return bounded(alpha * x + beta, 0.0f, 1.0f);
    case 4: return x * bounded(x / 6.0f + 0.5f, 0.0f, 1.0f);
    case 5: return 1.0f / (1.0f + exp(-x));
    case 6: return saturating_tanh(x);
    case 7: return erf(x);
    case 8: return 0.5f * x * (1.0f + erf(x * M_SQRT1_2_F));
    case 9: return 0.5f * x * (1.0f + saturating_tanh(0.7978845608f * (x + 0.044715f * x * x * x)));
    case 10: return exp(x);
    case 11: return log(x);
    case 12: return sqrt(x);
    case 13: return -x;
    case 14: return fabs(x);
    default: return 1.0f / x;
  }
}

/* n: the function. Function 0 writes zeros and has no operand. */
KERNEL(unary) {
  BEGIN
  y[i] = p.n[0] == 0 ? 0.0f : unary_of(p.n[0], a[i], p.alpha, p.beta);
}

float binary_of(int function, float x, float z, float beta) {
  switch (function) {
    case 0: return x;
    case 1: return x + beta * z;
    case 2: return x - z;
    case 3: return x * z;
    case 4: return x / z;
    case 5: return x > z || isnan(x) ? x : z;
    case 6: return x < z || isnan(x) ? x : z;
    /* ONNX Runtime weighs both branches by 0 or 1, so an infinite operand can give NaN. */
    default: return (float)(x > 0.0f) * x + (float)!(x > 0.0f) * x * z;
  }
}

/* n: the function, the rank, then a size and two strides for each axis, innermost first. */
KERNEL(binary) {
  BEGIN
  int rest = i, in_a = 0, in_b = 0;
  for (int axis = 0; axis < p.n[1]; ++axis) {
    const int size = p.n[2 + 3 * axis], index = rest % size;
    in_a += index * p.n[3 + 3 * axis];
    in_b += index * p.n[4 + 3 * axis];
    rest /= size;
  }
  y[i] = binary_of(p.n[0], a[in_a], b[in_b], p.beta);
}

/* Copies rows into longer ones. n: a row's length, the longer rows', and its start in them. */
KERNEL(place) {
  BEGIN
  y[i / p.n[0] * p.n[1] + p.n[2] + i % p.n[0]] = a[i];
}

/* A window's n begins with these six for the rows, then for the columns. */
#define SIZE(axis) p.n[6 * axis]
#define RESULT(axis) p.n[6 * axis + 1]
#define TAPS(axis) p.n[6 * axis + 2]
#define STRIDE(axis) p.n[6 * axis + 3]
#define DILATION(axis) p.n[6 * axis + 4]
#define BEFORE(axis) p.n[6 * axis + 5]
#define WINDOW \
  const int plane = i / RESULT(1) / RESULT(0); \
  const int top = i / RESULT(1) % RESULT(0) * STRIDE(0) - BEFORE(0); \
  const int left = i % RESULT(1) * STRIDE(1) - BEFORE(1);
#define INSIDE(row, column) (row >= 0 && row < SIZE(0) && column >= 0 && column < SIZE(1))

/* n[12]: 0 for the largest, 1 for the mean, 2 for the mean that counts padding. As in ONNX
   Runtime, a NaN is the largest until the next element comes, and a dilated window skips it. */
KERNEL(pool) {
  BEGIN
  WINDOW
  const bool dilated = DILATION(0) > 1 || DILATION(1) > 1;
  float largest = -FLT_MAX;
  Sum sum = {0.0f, 0.0f};
  int inside = 0;
  for (int r = 0; r < TAPS(0); ++r) {
    for (int c = 0; c < TAPS(1); ++c) {
      const int row = top + r * DILATION(0), column = left + c * DILATION(1);
      if (!INSIDE(row, column)) continue;
      const float x = a[(plane * SIZE(0) + row) * SIZE(1) + column];
      if (p.n[12] != 0) add_to(&sum, x);
      else if (dilated ? x > largest : !(largest > x)) largest = x;
      ++inside;
    }
  }
  y[i] = p.n[12] == 0 ? largest : sum.total / (float)(p.n[12] == 1 ? inside : TAPS(0) * TAPS(1));
}

/* n[12] onwards: the channels of a group, the filters of a group, and the groups. */
KERNEL(convolve) {
  BEGIN
  WINDOW
  const int channels = p.n[12], filter = plane % (p.n[13] * p.n[14]);
  const int first = plane / p.n[13] * channels;
  Sum sum = {0.0f, 0.0f};
  for (int channel = 0; channel < channels; ++channel) {
    for (int r = 0; r < TAPS(0); ++r) {
      for (int c = 0; c < TAPS(1); ++c) {
        const int row = top + r * DILATION(0), column = left + c * DILATION(1);
        const float x =
            INSIDE(row, column) ? a[((first + channel) * SIZE(0) + row) * SIZE(1) + column] : 0.0f;
        add_to(&sum, x * b[((filter * channels + channel) * TAPS(0) + r) * TAPS(1) + c]);
      }
    }
  }
  y[i] = sum.total;
}

/* An item for each row. n: a row's length, and the distance between its elements. */
KERNEL(softmax) {
  BEGIN
  const int count = p.n[0], step = p.n[1], first = i / step * count * step + i % step;
  float largest = -INFINITY;
  Sum sum = {0.0f, 0.0f};
  for (int k = 0; k < count; ++k) largest = fmax(largest, a[first + k * step]);
  for (int k = 0; k < count; ++k) {
    add_to(&sum, y[first + k * step] = exp(a[first + k * step] - largest));
  }
  for (int k = 0; k < count; ++k) y[first + k * step] /= sum.total;
}

/* An item for each row, which gets mean 0 and variance 1. n: a row's length. */
KERNEL(standardize) {
  BEGIN
  const int count = p.n[0], first = i * count;
  Sum sum = {0.0f, 0.0f}, squares = {0.0f, 0.0f};
  for (int k = 0; k < count; ++k) add_to(&sum, a[first + k]);
  const float mean = sum.total / (float)count;
  for (int k = 0; k < count; ++k) add_to(&squares, (a[first + k] - mean) * (a[first + k] - mean));
  const float scale = rsqrt(squares.total / (float)count + p.alpha);
  for (int k = 0; k < count; ++k) y[first + k] = (a[first + k] - mean) * scale;
}
)";

}  // namespace stepgraph::detail::ocl
