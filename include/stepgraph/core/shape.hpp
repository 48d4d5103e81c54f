// The dimensions of a tensor that exists.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/element_type.hpp"
#include "stepgraph/core/limits.hpp"
#include "stepgraph/core/text.hpp"

namespace stepgraph {

/// Dimensions that something else owns.
using ShapeView = std::span<const std::int64_t>;

namespace detail {

struct Extent {
  template <std::integral Integer>
  constexpr Extent(Integer size) : value(static_cast<i64>(size)) {}
  i64 value;
};

/// `unlimited` if it overflows, or if a dimension is negative.
constexpr u64 element_count(ShapeView shape) {
  u64 product = 1;
  for (const i64 size : shape) {
    if (size < 0) return unlimited;
    product = multiply(product, static_cast<u64>(size));
  }
  return product;
}

constexpr u64 byte_count(ElementType type, u64 elements) {
  const u64 bits = multiply(elements, bits_of(type));
  return bits == unlimited ? unlimited : (bits / 8) + (bits % 8 != 0 ? 1 : 0);
}

constexpr bool same_shape(ShapeView a, ShapeView b) {
  if (a.size() != b.size()) return false;
  for (std::size_t axis = 0; axis < a.size(); ++axis) {
    if (a[axis] != b[axis]) return false;
  }
  return true;
}

}  // namespace detail

/// Holds its dimensions without allocating. Takes braces, or a container, of any integer type.
class Shape {
 public:
  /// A scalar's.
  constexpr Shape() = default;
  constexpr Shape(std::initializer_list<detail::Extent> sizes) {
    for (const detail::Extent size : sizes) push_back(size.value);
  }
  template <class Range>
    requires std::integral<typename Range::value_type> && (!std::same_as<Range, Shape>)
  constexpr Shape(const Range& sizes) {
    for (const auto size : sizes) push_back(static_cast<std::int64_t>(size));
  }

  using value_type = std::int64_t;

  /// Past `limits::rank` the shape becomes one that every call refuses.
  constexpr void push_back(std::int64_t size) {
    sizes_[rank_ <= limits::rank ? rank_++ : limits::rank] = size;
  }

  constexpr std::size_t size() const { return rank_; }
  constexpr const std::int64_t* data() const { return sizes_.data(); }
  constexpr const std::int64_t* begin() const { return data(); }
  constexpr const std::int64_t* end() const { return data() + rank_; }
  constexpr std::int64_t operator[](std::size_t axis) const { return sizes_[axis]; }
  constexpr std::int64_t& operator[](std::size_t axis) { return sizes_[axis]; }
  constexpr std::uint64_t elements() const { return detail::element_count(*this); }

  friend constexpr bool operator==(const Shape& a, const Shape& b) {
    return detail::same_shape(a, b);
  }

  template <class Sink>
  constexpr void write_to(Sink& sink) const {
    sink.append("[");
    for (std::size_t axis = 0; axis < rank_; ++axis) {
      if (axis != 0) sink.append(", ");
      detail::write(sink, sizes_[axis]);
    }
    sink.append("]");
  }

 private:
  std::array<std::int64_t, limits::rank + 1> sizes_{};
  std::size_t rank_ = 0;
};

}  // namespace stepgraph
