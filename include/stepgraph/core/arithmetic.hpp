// Checked and saturating arithmetic on sizes, offsets and costs.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "stepgraph/core/compiler.hpp"

namespace stepgraph {

/// Stands for "no limit" wherever a size, a count or a capacity is asked for.
inline constexpr std::uint64_t unlimited = (std::numeric_limits<std::uint64_t>::max)();

namespace detail {

using u8 = std::uint8_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using i64 = std::int64_t;

/// The index of nothing.
inline constexpr u32 none = (std::numeric_limits<u32>::max)();

// These stick at `unlimited`, so one comparison after a chain of them detects any overflow.

constexpr u64 add(u64 a, u64 b) { return a > unlimited - b ? unlimited : a + b; }

constexpr u64 multiply(u64 a, u64 b) {
  u64 product = 0;
  return STEPGRAPH_MULTIPLY_OVERFLOWS(a, b, product) ? unlimited : product;
}

constexpr u32 bits_set(u64 mask) { return static_cast<u32>(std::popcount(mask)); }
constexpr u32 lowest_bit(u64 mask) { return static_cast<u32>(std::countr_zero(mask)); }

/// `multiple` is at least 1, and need not be a power of two.
constexpr u64 round_up(u64 value, u64 multiple) {
  const u64 rest = value % multiple;
  return rest == 0 ? value : add(value, multiple - rest);
}

/// Rounds to nearest. Negative numbers and NaN give 0.
constexpr u64 saturate(double value) {
  if (!(value > 0)) return 0;
  if (value >= static_cast<double>(unlimited)) return unlimited;
  const auto whole = static_cast<u64>(value);
  // With no subtraction, which a compiler could fuse with the product that gave `value`.
  const auto below = static_cast<double>(whole);
  return value == below || value < below + 0.5 ? whole : whole + 1;
}

inline double through_memory(double value) {
  const volatile double in_memory = value;
  return in_memory;
}

/// For a product that is added to something. Where the processor can, compilers fuse the two and
/// round once, so the sum would differ between systems.
constexpr double rounded_product(double a, double b) {
  return std::is_constant_evaluated() ? a * b : through_memory(a * b);
}

/// The most bytes that one object in this process can have.
inline constexpr u64 most_host_bytes = (std::numeric_limits<std::ptrdiff_t>::max)();

/// On a 32-bit system, what does not fit sticks at the largest size, which no allocation grants.
constexpr std::size_t to_size(u64 value) {
  constexpr u64 most = (std::numeric_limits<std::size_t>::max)();
  return static_cast<std::size_t>(value < most ? value : most);
}

template <class Range>
constexpr u32 count(const Range& range) {
  return static_cast<u32>(range.size());
}

}  // namespace detail
}  // namespace stepgraph
