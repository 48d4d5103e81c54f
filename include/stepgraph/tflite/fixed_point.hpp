// The integer arithmetic of TensorFlow Lite's quantised kernels, with its rounding. In Qn, a 32-bit
// number has n bits before the point, and 31 - n after it.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "stepgraph/core/arithmetic.hpp"

namespace stepgraph::detail::int8 {

using i8 = std::int8_t;
using i32 = std::int32_t;

/// ADD scales its operands up by this many bits before it brings them to one scale.
inline constexpr int add_headroom = 20;
/// SOFTMAX takes the exponential of a Q5 number.
inline constexpr int softmax_integer_bits = 5;

constexpr i32 saturated(i64 value) {
  return static_cast<i32>(
      std::clamp<i64>(value, (std::numeric_limits<i32>::min)(), (std::numeric_limits<i32>::max)()));
}

/// a * b / 2^31, with halves rounded up.
constexpr i32 product(i32 a, i32 b) { return saturated(((i64{a} * b) + (1 << 30)) >> 31); }

/// value / 2^bits, with halves rounded away from zero. `bits` is below 63.
constexpr i32 shift_right(i32 value, int bits) {
  if (bits == 0) return value;
  return static_cast<i32>((value + (i64{1} << (bits - 1)) - (value < 0 ? 1 : 0)) >> bits);
}

constexpr i32 shift_left(i32 value, int bits) { return saturated(i64{value} << bits); }

/// value * multiplier * 2^(shift - 31), rounded twice. `shift` is from -31 to 30.
constexpr i32 rescale(i32 value, i32 multiplier, i32 shift) {
  return shift > 0 ? product(shift_left(value, shift), multiplier)
                   : shift_right(product(value, multiplier), -shift);
}

/// e^x in Q0, for x <= 0 in Q5.
constexpr i32 exponential(i32 x) {
  if (x == 0) return (std::numeric_limits<i32>::max)();
  // x is a part in [-1/4, 0), less some quarters. That part takes a Taylor series around -1/8.
  constexpr i32 quarter = 1 << 24;
  const i32 part = (x & (quarter - 1)) - quarter;
  const i32 t = (part * (1 << softmax_integer_bits)) + (1 << 28);
  const i32 t2 = product(t, t);
  const i32 t3 = product(t2, t);
  constexpr i32 third = 715827883;
  const i32 higher = shift_right(product(shift_right(product(t2, t2), 2) + t3, third) + t2, 1);
  constexpr i32 at_an_eighth = 1895147668;
  i32 result = saturated(i64{at_an_eighth} + product(at_an_eighth, t + higher));
  // e^-(1/4), e^-(1/2), and so on to e^-16.
  constexpr std::array<i32, 7> factors{1672461947, 1302514674, 790015084, 290630308,
                                       39332535,   720401,     242};
  for (std::size_t bit = 0; bit < factors.size(); ++bit) {
    if (((part - x) & (quarter << bit)) != 0) result = product(result, factors[bit]);
  }
  return result;
}

/// 1 / (1 + x), for x in [0, 1). Both are Q0. It takes three steps of Newton's method, in Q2.
constexpr i32 reciprocal_of_one_plus(i32 x) {
  const auto half = static_cast<i32>((x + (i64{1} << 31)) / 2);
  i32 guess = 1515870810 + product(half, -1010580540);  // 48/17 - 32/17 * half
  for (int step = 0; step < 3; ++step)
    guess += shift_left(product(guess, (1 << 29) - product(half, guess)), 2);
  return shift_left(guess, 1);
}

}  // namespace stepgraph::detail::int8
