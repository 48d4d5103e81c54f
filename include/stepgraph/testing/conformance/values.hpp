// Seeded inputs for the conformance kit, and the comparison of its results.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "stepgraph/core/result.hpp"
#include "stepgraph/core/tensor_type.hpp"
#include "stepgraph/testing/conformance_report.hpp"
#include "stepgraph/testing/dice.hpp"

namespace stepgraph::detail::conformance {

using Bytes = std::vector<std::byte>;

template <class T, class Next>
void fill_with(Bytes& bytes, const Next& next) {
  for (std::size_t at = 0; at < bytes.size(); at += sizeof(T)) {
    const auto value = static_cast<T>(next());
    std::memcpy(&bytes[at], &value, sizeof(T));
  }
}

/// Real numbers lie between -1 and 1. Integers are from 1 to 3, which suits a count and a divisor.
inline void fill_seeded(Bytes& bytes, ElementType element, testing::Dice& dice) {
  const auto real = [&] { return dice.between(-1000, 1000) / 1000.0; };
  const auto little = [&] { return dice.between(1, 3); };
  using Type = ElementType;
  if (element == Type::f32 || element == Type::c64) {
    fill_with<float>(bytes, real);
  } else if (element == Type::f64 || element == Type::c128) {
    fill_with<double>(bytes, real);
  } else if (element == Type::f16) {
    fill_with<std::uint16_t>(bytes, [&] { return 0x3400U | (dice.next() & 0x83FFU); });
  } else if (element == Type::bf16) {
    fill_with<std::uint16_t>(bytes, [&] { return 0x3E00U | (dice.next() & 0x80FFU); });
  } else if (element == Type::boolean) {
    fill_with<u8>(bytes, [&] { return dice.below(2); });
  } else if (bits_of(element) == 64) {
    fill_with<u64>(bytes, little);
  } else if (bits_of(element) == 32) {
    fill_with<u32>(bytes, little);
  } else if (bits_of(element) == 16) {
    fill_with<std::uint16_t>(bytes, little);
  } else {
    fill_with<u8>(bytes, [&] { return bits_of(element) < 8 ? dice.between(0, 255) : little(); });
  }
}

/// With `size` for each unknown dimension, as far as its maximum allows.
inline Result<testing::SampleInput> seeded_input(const TensorType& type, i64 size,
                                                 testing::Dice& dice) {
  testing::SampleInput input{.shape = type.has_rank() ? Shape() : Shape{size}};
  for (std::size_t axis = 0; axis < type.rank(); ++axis) {
    const Dimension dimension = type.dimension(axis);
    input.shape.push_back(
        dimension.size().value_or((std::min)(size, dimension.maximum().value_or(size))));
  }
  const ElementType element = type.element_type();
  const u64 length = byte_count(element, input.shape.elements());
  if (element == ElementType::object || element == ElementType::opaque || length > (1U << 30U)) {
    return Error(ErrorCode::invalid_argument, "an input of type ", type,
                 " cannot be made up; give the sample its runs");
  }
  input.bytes.resize(to_size(length));
  fill_seeded(input.bytes, element, dice);
  return input;
}

inline double from_half(std::uint16_t half, int fraction_bits) {
  const int top = (1 << (15 - fraction_bits)) - 1;
  const int exponent = (half >> fraction_bits) & top;
  const int fraction = half & ((1 << fraction_bits) - 1);
  if (exponent == top && fraction != 0) return std::numeric_limits<double>::quiet_NaN();
  const double size = exponent == top
                          ? std::numeric_limits<double>::infinity()
                          : std::ldexp(fraction + (exponent == 0 ? 0 : 1 << fraction_bits),
                                       (std::max)(exponent, 1) - (top / 2) - fraction_bits);
  return half >= 0x8000 ? -size : size;
}

/// `value` is 0, not finite, or a normal number that the format holds exactly.
inline std::uint16_t to_half(double value, int fraction_bits) {
  const int top = (1 << (15 - fraction_bits)) - 1;
  int bits = 0;
  if (!std::isfinite(value)) {
    bits = (top << fraction_bits) | (std::isnan(value) ? 1 << (fraction_bits - 1) : 0);
  } else if (value != 0) {
    const int exponent = std::ilogb(value);
    bits = ((exponent + (top / 2) - 1) << fraction_bits) +
           static_cast<int>(std::ldexp(std::abs(value), fraction_bits - exponent));
  }
  return static_cast<std::uint16_t>(bits | (std::signbit(value) ? 0x8000 : 0));
}

/// Replaces one of the numbers that `reals_in()` gives.
inline void set_real(Bytes& bytes, ElementType element, std::size_t at, double value) {
  const auto set = [&](auto number) {
    std::memcpy(&bytes[at * sizeof(number)], &number, sizeof(number));
  };
  using Type = ElementType;
  if (element == Type::f64 || element == Type::c128) return set(value);
  if (element == Type::f32 || element == Type::c64) return set(static_cast<float>(value));
  set(to_half(value, element == Type::f16 ? 10 : 7));
}

/// With their names. None is subnormal, since many processors take those for 0.
inline std::array<std::pair<const char*, double>, 8> special_values(ElementType element) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const double huge = element == ElementType::f16 ? 0x1p11 : 0x1p96;
  return {{{"NaN", std::numeric_limits<double>::quiet_NaN()},
           {"infinity", infinity},
           {"-infinity", -infinity},
           {"0", 0.0},
           {"-0", -0.0},
           {"a tiny number", 1 / huge},
           {"a huge number", huge},
           {"a huge negative number", -huge}}};
}

template <class T>
std::vector<T> read_all(std::span<const std::byte> bytes) {
  std::vector<T> values(bytes.size() / sizeof(T));
  if (!values.empty()) std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

/// Empty for a type that is compared exactly. A complex number gives two.
inline std::vector<double> reals_in(std::span<const std::byte> bytes, ElementType element) {
  using Type = ElementType;
  if (element == Type::f64 || element == Type::c128) return read_all<double>(bytes);
  std::vector<double> reals;
  if (element == Type::f32 || element == Type::c64) {
    for (const float value : read_all<float>(bytes)) reals.push_back(value);
  } else if (element == Type::f16 || element == Type::bf16) {
    for (const std::uint16_t half : read_all<std::uint16_t>(bytes)) {
      reals.push_back(from_half(half, element == Type::f16 ? 10 : 7));
    }
  }
  return reals;
}

/// `got` has the length of `wanted`.
inline Status compare(std::span<const std::byte> got, const testing::SampleInput& wanted,
                      ElementType element, double tolerance) {
  const std::vector<double> expected = reals_in(wanted.bytes, element);
  const std::vector<double> actual = reals_in(got, element);
  double largest = 0;
  for (const double value : expected) {
    if (std::isfinite(value)) largest = (std::max)(largest, std::abs(value));
  }
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (actual[i] == expected[i] || std::abs(actual[i] - expected[i]) <= tolerance * largest ||
        (std::isnan(actual[i]) && std::isnan(expected[i]))) {
      continue;
    }
    return Error(ErrorCode::device_failed, "has ", std::to_string(actual[i]), " at ", i,
                 ", where the reference has ", std::to_string(expected[i]));
  }
  if (!expected.empty()) return {};
  const u64 bits = wanted.shape.elements() * bits_of(element);
  for (std::size_t at = 0; at < got.size(); ++at) {
    const u64 used = std::min<u64>(bits - (8 * at), 8);  // The last byte may have spare bits.
    if ((std::to_integer<unsigned>(got[at] ^ wanted.bytes[at]) & ((1U << used) - 1)) == 0) continue;
    return Error(ErrorCode::device_failed, "differs from the reference at element ",
                 8 * at / bits_of(element));
  }
  return {};
}

}  // namespace stepgraph::detail::conformance
