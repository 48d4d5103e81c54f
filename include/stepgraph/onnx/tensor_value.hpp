// A tensor that owns its bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <utility>

#include "stepgraph/core/limits.hpp"
#include "stepgraph/core/memory.hpp"
#include "stepgraph/core/shape.hpp"

namespace stepgraph::detail {

/// The bytes of a tensor that a file describes, if it is within the limits.
inline Result<u64> checked_length(ElementType element, ShapeView shape) {
  if (shape.size() > limits::rank) {
    return Error(ErrorCode::limit_exceeded, "its rank is ", shape.size(), "; the limit is ",
                 limits::rank);
  }
  const u64 length = byte_count(element, element_count(shape));
  if (length <= limits::tensor_bytes) return length;
  return Error(ErrorCode::limit_exceeded, "its shape ", Shape(shape),
               " is negative, or larger than the limit of ", limits::tensor_bytes, " bytes");
}

inline Result<Memory> copy_of(std::span<const std::byte> bytes) {
  Result<Memory> memory = Memory::allocate(bytes.size());
  if (memory && !bytes.empty()) std::memcpy(memory->data(), bytes.data(), bytes.size());
  return memory;
}

/// The same failure, after words that say what it concerns.
template <class... Parts>
Error concerning(const Error& error, const Parts&... parts) {
  return Error(error.code(), parts..., ": ", error.cause());
}

}  // namespace stepgraph::detail

namespace stepgraph::onnx {

/// Row-major, in the machine's byte order. Copies share the bytes.
class TensorValue {
 public:
  /// Copies `bytes`, which must be as long as the type and the shape say.
  static Result<TensorValue> copy(ElementType element, ShapeView shape,
                                  std::span<const std::byte> bytes) {
    const Result<std::uint64_t> length = detail::checked_length(element, shape);
    STEPGRAPH_TRY(length);
    if (*length != bytes.size()) {
      return Error(ErrorCode::invalid_argument, name_of(element), Shape(shape), " needs ", *length,
                   " bytes, but has ", bytes.size());
    }
    Result<Memory> memory = detail::copy_of(bytes);
    STEPGRAPH_TRY(memory);
    return TensorValue(element, shape, std::move(*memory));
  }

  /// For the library: `memory` has the right length.
  TensorValue(ElementType element, const Shape& shape, Memory memory, std::string name = {})
      : element_(element), shape_(shape), memory_(std::move(memory)), name_(std::move(name)) {}

  ElementType element_type() const { return element_; }
  const Shape& shape() const { return shape_; }
  /// The name in its file, if it had one.
  const std::string& name() const { return name_; }
  const Memory& memory() const { return memory_; }

  /// `T` is not checked.
  template <class T = std::byte>
  std::span<const T> values() const {
    return {reinterpret_cast<const T*>(memory_.data()),
            static_cast<std::size_t>(memory_.size() / sizeof(T))};
  }

 private:
  ElementType element_;
  Shape shape_;
  Memory memory_;
  std::string name_;
};

}  // namespace stepgraph::onnx
