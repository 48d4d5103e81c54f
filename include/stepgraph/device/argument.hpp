// Naming a model's inputs, outputs and states, and checking what the caller binds to them.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <type_traits>

#include "stepgraph/device/tensor.hpp"

namespace stepgraph {

/// A name, or a position. For parameters only.
class Argument {
 public:
  template <std::integral Integer>
  constexpr Argument(Integer position) : position_(static_cast<std::uint64_t>(position)) {}
  template <std::convertible_to<std::string_view> String>
  constexpr Argument(const String& name) : named_(true), name_(name) {}

  /// For the library: its position among `count`, whose names `name_at(position)` gives.
  template <class NameAt>
  constexpr Result<std::uint32_t> find(std::string_view what, std::size_t count,
                                       const NameAt& name_at) const {
    if (!named_ && position_ < count) return static_cast<std::uint32_t>(position_);
    if (!named_) return Error(ErrorCode::invalid_argument, "there is no ", what, " ", position_);
    for (std::uint32_t position = 0; position < count; ++position) {
      if (std::string_view(name_at(position)) == name_) return position;
    }
    if (count == 0) return Error(ErrorCode::invalid_argument, "the model has no ", what);
    return Error(ErrorCode::invalid_argument, "no ", what, " is named '", name_,
                 "'; the first is '", name_at(0), "'");
  }

 private:
  bool named_ = false;
  std::uint64_t position_ = 0;
  std::string_view name_;
};

namespace detail {

template <class T>
inline constexpr bool is_span = false;
template <class T, std::size_t Extent>
inline constexpr bool is_span<std::span<T, Extent>> = true;

/// A contiguous range that outlives the call: a named one, or a span.
template <class Range>
concept BorrowedRange = requires(Range& range) { std::span(range); } &&
                        (std::is_lvalue_reference_v<Range> || is_span<std::remove_cv_t<Range>>);

/// A caller's buffer on the host.
struct HostBuffer {
  void* data = nullptr;
  u64 bytes = 0;
  ElementType element = ElementType::opaque;
};

template <class T, std::size_t Extent>
constexpr HostBuffer buffer_of(std::span<T, Extent> values) {
  return {const_cast<std::remove_cv_t<T>*>(values.data()), values.size_bytes(), element_type_of<T>};
}

template <class T>
Result<std::span<const T>> values_of(const Result<const Slot*>& slot) {
  if (!slot) return slot.error();
  return std::span(static_cast<const T*>((*slot)->data),
                   static_cast<std::size_t>((*slot)->length / sizeof(T)));
}

/// As in "input 'samples'".
struct ArgumentName {
  std::string_view what;
  std::string_view name;

  template <class... Parts>
  Error error(ErrorCode code, const Parts&... parts) const {
    return Error(code, what, " '", name, "' ", parts...);
  }
};

inline u64 address_of(const void* data) { return reinterpret_cast<std::uintptr_t>(data); }

constexpr bool intersect(u64 a, u64 a_length, u64 b, u64 b_length) {
  return a_length != 0 && b_length != 0 && a < b + b_length && b < a + a_length;
}

inline Error shares_buffer(ArgumentName output, ArgumentName other) {
  return output.error(ErrorCode::invalid_argument, "shares its buffer with ", other.what, " '",
                      other.name, "'");
}

inline Status check_element(ArgumentName name, ElementType declared, ElementType given) {
  if (given == declared || given == ElementType::opaque) return {};
  return name.error(ErrorCode::invalid_argument, "is ", name_of(declared), ", not ",
                    name_of(given));
}

inline Status check_buffer(ArgumentName name, const OperandInfo& info, HostBuffer buffer) {
  STEPGRAPH_TRY(check_element(name, info.element, buffer.element));
  const unsigned alignment = natural_alignment(info.element);
  if (buffer.bytes == 0 || address_of(buffer.data) % alignment == 0) return {};
  return name.error(ErrorCode::invalid_argument, "needs a buffer aligned to ", alignment, " bytes");
}

/// The shape that a buffer of `bytes` has, if at most one dimension is unknown.
inline Result<Shape> infer_shape(ArgumentName name, const OperandInfo& info, u64 bytes) {
  Shape shape = info.rule.sizes;
  std::size_t unknown = shape.size();
  bool ambiguous = !info.rule.has_rank;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] >= 0) continue;
    ambiguous = ambiguous || unknown != shape.size();
    unknown = axis;
    shape[axis] = 1;
  }
  const u64 bits = multiply(shape.elements(), bits_of(info.element));
  if (ambiguous || (unknown != shape.size() && (bits == 0 || bits % 8 != 0))) {
    return name.error(ErrorCode::invalid_argument, "is ", info.rule, ", so it needs a shape");
  }
  if (unknown != shape.size()) shape[unknown] = static_cast<i64>(bytes / (bits / 8));
  return shape;
}

/// The bytes that a tensor of this shape takes on the host, if the argument may have the shape.
inline Result<u64> check_shape(ArgumentName name, const OperandInfo& info, const Shape& shape) {
  if (!info.rule.allows(shape)) {
    return name.error(ErrorCode::invalid_argument, "is ", info.rule, ", but is given the shape ",
                      shape);
  }
  const u64 length = byte_count(info.element, shape.elements());
  if (length <= limits::tensor_bytes) return length;
  return name.error(ErrorCode::limit_exceeded, "is given the shape ", shape,
                    ", which is negative or too large");
}

/// Checks a buffer that holds a value, and returns the value's shape. `shape` may be null.
inline Result<Shape> check_value(ArgumentName name, const OperandInfo& info, HostBuffer buffer,
                                 const Shape* shape) {
  STEPGRAPH_TRY(check_buffer(name, info, buffer));
  Result<Shape> actual = shape != nullptr ? *shape : infer_shape(name, info, buffer.bytes);
  if (!actual) return actual;
  const Result<u64> length = check_shape(name, info, *actual);
  if (!length) return length.error();
  if (*length == buffer.bytes) return actual;
  return name.error(ErrorCode::invalid_argument, "with the shape ", *actual, " takes ", *length,
                    " bytes, but is given ", buffer.bytes);
}

}  // namespace detail
}  // namespace stepgraph
