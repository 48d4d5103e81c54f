// What a tensor is made of.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

namespace stepgraph {

/// Elements smaller than a byte are packed, the first in the lowest bits.
enum class ElementType : std::uint8_t {
  boolean,
  i8,
  u8,
  i16,
  u16,
  i32,
  u32,
  i64,
  u64,
  f16,
  bf16,
  f32,
  f64,
  c64,
  c128,
  i4,
  u4,
  i2,
  u2,
  f4_e2m1,
  f8_e4m3fn,
  f8_e4m3fnuz,
  f8_e5m2,
  f8_e5m2fnuz,
  f8_e8m0,
  /// Bytes that only the operations understand.
  opaque,
  /// A value that cannot leave a device, such as a sequence or a map: the operations that it joins
  /// stay in one step. As a model's input or output it is bytes, in the operation set's format.
  object,
};

namespace detail {

struct ElementFacts {
  std::string_view name;
  unsigned bits;
};

inline constexpr std::array<ElementFacts, 27> element_facts{
    {{"bool", 8},      {"i8", 8},          {"u8", 8},      {"i16", 16},        {"u16", 16},
     {"i32", 32},      {"u32", 32},        {"i64", 64},    {"u64", 64},        {"f16", 16},
     {"bf16", 16},     {"f32", 32},        {"f64", 64},    {"c64", 64},        {"c128", 128},
     {"i4", 4},        {"u4", 4},          {"i2", 2},      {"u2", 2},          {"f4_e2m1", 4},
     {"f8_e4m3fn", 8}, {"f8_e4m3fnuz", 8}, {"f8_e5m2", 8}, {"f8_e5m2fnuz", 8}, {"f8_e8m0", 8},
     {"opaque", 8},    {"object", 8}}};

constexpr bool is_valid(ElementType type) {
  return static_cast<std::size_t>(type) < element_facts.size();
}

constexpr unsigned natural_alignment(ElementType type) {
  const unsigned bits = element_facts[static_cast<std::size_t>(type)].bits;
  const bool complex = type == ElementType::c64 || type == ElementType::c128;
  return bits < 8 ? 1 : bits / (complex ? 16 : 8);
}

template <class T>
constexpr ElementType find_element_type() {
  using enum ElementType;
  if constexpr (std::same_as<T, bool>) {
    return boolean;
  } else if constexpr (std::same_as<T, std::byte>) {
    return opaque;
  } else if constexpr (std::same_as<T, float>) {
    return f32;
  } else if constexpr (std::same_as<T, double>) {
    return f64;
  } else if constexpr (std::integral<T>) {
    constexpr std::array<ElementType, 9> with_sign{i8, i8, i16, i8, i32, i8, i8, i8, i64};
    constexpr std::array<ElementType, 9> without{u8, u8, u16, u8, u32, u8, u8, u8, u64};
    return (std::is_signed_v<T> ? with_sign : without)[sizeof(T)];
  } else {
    static_assert(
        requires(T complex) { complex.imag(); },
        "stepgraph: no element type matches this C++ type; pass std::byte");
    return sizeof(T) == 8 ? c64 : c128;
  }
}

}  // namespace detail

constexpr std::string_view name_of(ElementType type) {
  return detail::element_facts[static_cast<std::size_t>(type)].name;
}

constexpr unsigned bits_of(ElementType type) {
  return detail::element_facts[static_cast<std::size_t>(type)].bits;
}

/// For `bool`, the integers, `float`, `double`, `std::complex` and `std::byte`. Wherever the
/// library checks a buffer's type, `std::byte` passes for any.
template <class T>
inline constexpr ElementType element_type_of = detail::find_element_type<std::remove_cv_t<T>>();

}  // namespace stepgraph
