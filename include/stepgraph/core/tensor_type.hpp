// What is known of a tensor before it exists.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/element_type.hpp"
#include "stepgraph/core/list.hpp"
#include "stepgraph/core/shape.hpp"
#include "stepgraph/core/text.hpp"
#include "stepgraph/core/vector.hpp"

namespace stepgraph {

/// Fixed, or unknown until run time: `3`, `dynamic`, `dynamic.named("batch").up_to(8)`.
/// A name is a label only: two dimensions of one name may turn out to differ.
class Dimension {
 public:
  constexpr Dimension() = default;
  template <std::integral Integer>
  constexpr Dimension(Integer size)
      : fixed_(true), bounded_(true), size_(detail::Extent(size).value) {}

  /// Refers to `name` until a `TensorType` copies it.
  constexpr Dimension named(std::string_view name) const {
    Dimension result = *this;
    result.name_ = name;
    return result;
  }
  constexpr Dimension up_to(detail::Extent maximum) const {
    Dimension result = Dimension(maximum.value).named(name_);
    result.fixed_ = false;
    return result;
  }

  constexpr std::optional<std::int64_t> size() const {
    return fixed_ ? std::optional(size_) : std::nullopt;
  }
  /// A fixed dimension's maximum is its size.
  constexpr std::optional<std::int64_t> maximum() const {
    return bounded_ ? std::optional(size_) : std::nullopt;
  }
  constexpr std::string_view name() const { return name_; }

 private:
  bool fixed_ = false;
  bool bounded_ = false;
  std::int64_t size_ = 0;
  std::string_view name_;
};

inline constexpr Dimension dynamic;

/// real = scale * (stored - zero_point), with one pair for the tensor or one for each index along
/// `axis`. No scales means not quantised; no zero points means zeros. The library only carries it.
struct Quantization {
  std::span<const float> scales{};
  std::span<const std::int32_t> zero_points{};
  std::int32_t axis = 0;
};

namespace detail {

/// The shapes that a type allows. -1 stands for an unknown size, and for no maximum.
struct ShapeRule {
  bool has_rank = false;
  ShapeView sizes{};
  const i64* maxima = nullptr;

  constexpr bool allows(ShapeView shape) const {
    if (!has_rank) return shape.size() <= limits::rank;
    if (shape.size() != sizes.size()) return false;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (sizes[axis] >= 0 && shape[axis] != sizes[axis]) return false;
      if (maxima[axis] >= 0 && shape[axis] > maxima[axis]) return false;
    }
    return true;
  }

  template <class Sink>
  constexpr void write_to(Sink& sink) const {
    sink.append(has_rank ? "[" : "[...");
    for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
      if (axis != 0) sink.append(", ");
      if (sizes[axis] < 0) sink.append(maxima[axis] < 0 ? "?" : "?<=");
      if (maxima[axis] >= 0) write(sink, maxima[axis]);
    }
    sink.append("]");
  }
};

}  // namespace detail

class TensorType {
 public:
  /// Of unknown rank.
  constexpr explicit TensorType(ElementType element) : element_(element) {}

  constexpr TensorType(ElementType element, List<Dimension> dimensions)
      : element_(element), has_rank_(true), numbers_(2 * dimensions.size()) {
    for (std::size_t axis = 0; axis < dimensions.size(); ++axis) {
      const Dimension& dimension = dimensions[axis];
      negative_ = negative_ || dimension.maximum().value_or(0) < 0;
      numbers_[axis] = dimension.size().value_or(-1);
      numbers_[rank() + axis] = dimension.maximum().value_or(-1);
      if (dimension.name().empty()) continue;
      names_.resize(rank());
      names_[axis].append(dimension.name());
    }
  }

  /// The type of exactly this shape.
  static constexpr TensorType of(ElementType element, const Shape& shape) {
    detail::Vector<Dimension> dimensions;
    for (const std::int64_t size : shape) dimensions.push_back(size);
    return {element, dimensions};
  }

  constexpr TensorType quantized(const Quantization& parameters) const {
    TensorType result = *this;
    result.scales_ = detail::Vector<float>(parameters.scales);
    result.zero_points_ = detail::Vector<std::int32_t>(parameters.zero_points);
    result.axis_ = parameters.axis;
    return result;
  }

  constexpr ElementType element_type() const { return element_; }
  constexpr Quantization quantization() const { return {scales_, zero_points_, axis_}; }
  constexpr bool has_rank() const { return has_rank_; }
  /// 0 when the rank is unknown.
  constexpr std::size_t rank() const { return numbers_.size() / 2; }
  /// With -1 for each unknown dimension.
  constexpr ShapeView shape() const { return {numbers_.data(), rank()}; }

  constexpr Dimension dimension(std::size_t axis) const {
    if (numbers_[axis] >= 0) return numbers_[axis];
    const Dimension unknown = names_.empty() ? dynamic : dynamic.named(names_[axis]);
    return numbers_[rank() + axis] < 0 ? unknown : unknown.up_to(numbers_[rank() + axis]);
  }

  /// Whether the rank and every dimension are known.
  constexpr bool is_fixed() const {
    for (const std::int64_t size : shape()) {
      if (size < 0) return false;
    }
    return has_rank_;
  }

  /// The bytes of the largest shape allowed, if every dimension has a maximum.
  constexpr std::optional<std::uint64_t> max_bytes() const {
    if (!has_rank_) return std::nullopt;
    for (const std::int64_t size : maxima()) {
      if (size < 0) return std::nullopt;
    }
    return detail::byte_count(element_, detail::element_count(maxima()));
  }

  /// A guess for estimating costs: an unknown dimension counts as 16, or as its maximum if it has
  /// one, and a tensor of unknown rank has 1,024 elements.
  constexpr std::uint64_t nominal_elements() const {
    std::uint64_t product = has_rank_ ? 1 : 1024;
    for (const std::int64_t size : maxima()) {
      product = detail::multiply(product, size < 0 ? 16 : static_cast<std::uint64_t>(size));
    }
    return product;
  }
  constexpr std::uint64_t nominal_bytes() const {
    return detail::byte_count(element_, nominal_elements());
  }

  constexpr bool allows(ShapeView shape) const { return rule().allows(shape); }

  friend constexpr bool operator==(const TensorType&, const TensorType&) = default;

  /// As in `f32[batch<=8, 3, ?]`.
  template <class Sink>
  constexpr void write_to(Sink& sink) const {
    sink.append(name_of(element_));
    sink.append(has_rank_ ? "[" : "[...");
    for (std::size_t axis = 0; axis < rank(); ++axis) {
      const Dimension each = dimension(axis);
      if (axis != 0) sink.append(", ");
      if (!each.size()) sink.append(each.name().empty() ? "?" : each.name());
      if (!each.size() && each.maximum()) sink.append("<=");
      if (each.maximum()) detail::write(sink, maxima()[axis]);
    }
    sink.append("]");
  }

  // For the library.
  constexpr detail::ShapeRule rule() const { return {has_rank_, shape(), maxima().data()}; }
  constexpr ShapeView maxima() const { return {numbers_.data() + rank(), rank()}; }
  constexpr bool has_negative_dimension() const { return negative_; }

 private:
  ElementType element_;
  bool has_rank_ = false;
  bool negative_ = false;
  std::int32_t axis_ = 0;
  detail::Vector<std::int64_t> numbers_;  // The sizes, then the maxima.
  detail::Vector<detail::Text> names_;    // Empty when no dimension has one.
  detail::Vector<float> scales_;
  detail::Vector<std::int32_t> zero_points_;
};

/// `tensor<std::int64_t>({dynamic, 3})`. Empty braces give a scalar.
template <class T>
constexpr TensorType tensor(List<Dimension> dimensions) {
  return {element_type_of<T>, dimensions};
}

constexpr TensorType f32(List<Dimension> dimensions) { return tensor<float>(dimensions); }

inline std::string to_string(const TensorType& type) { return std::string(detail::concat(type)); }
inline std::string to_string(const Shape& shape) { return std::string(detail::concat(shape)); }

}  // namespace stepgraph
