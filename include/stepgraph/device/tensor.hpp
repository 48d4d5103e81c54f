// A tensor as a device sees it while running.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include "stepgraph/core/compiler.hpp"
#include "stepgraph/core/index.hpp"
#include "stepgraph/core/memory.hpp"
#include "stepgraph/core/result.hpp"
#include "stepgraph/core/tensor_type.hpp"

namespace stepgraph {
namespace detail {

/// What running needs to know of an operand. It owns nothing, so a static plan can hold it.
struct OperandInfo {
  SourceOperandIndex source{};
  ElementType element = ElementType::opaque;
  bool fixed = false;
  ShapeRule rule{};
  Quantization quantization{};
};

inline constexpr Memory no_memory;

struct Slot;

/// Storage that can grow.
class Storage {
 public:
  /// Points `slot` at enough bytes for its shape, and keeps the first `keep` of them.
  virtual Status fit(Slot& slot, u64 keep) = 0;
  /// The bytes that `slot`'s shape takes here.
  virtual u64 stored(const Slot& slot) const = 0;
  /// Points `slot` at a memory on the host that holds its value already, if that will do here.
  virtual bool adopt(Slot& /*slot*/, const Memory& /*value*/) { return false; }

 protected:
  ~Storage() = default;
};

/// Where a value is now, and its shape. Loops and states swap slots.
struct Slot {
  void* data = nullptr;
  u64 length = 0;
  u64 capacity = 0;
  const i64* sizes = nullptr;
  u32 rank = 0;
  bool sized = true;
  i64* own_sizes = nullptr;  // Null when the shape is fixed.
  const OperandInfo* info = nullptr;
  Storage* storage = nullptr;
  const Memory* pool = &no_memory;
  u64 offset = 0;

  constexpr ShapeView shape() const { return {sizes, rank}; }
};

/// One use of a slot. An operand that is left out has no `info`.
struct Binding {
  Slot* slot = nullptr;
  const OperandInfo* info = nullptr;
};

inline Error shape_not_allowed(ShapeView shape, const ShapeRule& rule) {
  return Error(ErrorCode::invalid_argument, "the shape ", Shape(shape), " does not fit ", rule);
}

/// Gives `slot` a shape, but no room for it.
inline Status set_shape(Slot& slot, ShapeView shape) {
  if (!slot.info->rule.allows(shape)) return shape_not_allowed(shape, slot.info->rule);
  if (slot.own_sizes == nullptr) return {};
  const u64 length = byte_count(slot.info->element, element_count(shape));
  if (length > limits::tensor_bytes) {
    return Error(ErrorCode::limit_exceeded, "the shape ", Shape(shape),
                 " is negative or too large");
  }
  for (std::size_t axis = 0; axis < shape.size(); ++axis) slot.own_sizes[axis] = shape[axis];
  slot.rank = static_cast<u32>(shape.size());
  slot.length = length;
  slot.sized = true;
  return {};
}

inline bool has_room(const Slot& slot) {
  return (slot.storage != nullptr ? slot.storage->stored(slot) : slot.length) <= slot.capacity;
}

inline Error too_small(const Slot& slot, u64 capacity) {
  return Error(ErrorCode::output_too_small, "a buffer of ", capacity,
               " bytes is too small: the shape ", Shape(slot.shape()), " needs ", slot.length);
}

inline Status make_room(Slot& slot, u64 keep = 0) {
  if (slot.storage != nullptr) return slot.storage->fit(slot, keep);
  if (slot.length <= slot.capacity) return {};
  return too_small(slot, slot.capacity);
}

inline Status resize(Slot& slot, ShapeView shape, u64 keep = 0) {
  STEPGRAPH_TRY(set_shape(slot, shape));
  return make_room(slot, keep);
}

}  // namespace detail

/// Valid during the call that it is given to, or until that call's fence signals.
/// False when it is an optional operand that was left out; then it is empty.
template <bool Writable>
class BasicTensor {
  template <class T>
  using Element = std::conditional_t<Writable, T, const T>;

 public:
  constexpr explicit BasicTensor(detail::Binding binding) : binding_(binding) {}
  constexpr operator BasicTensor<false>() const
    requires Writable
  {
    return BasicTensor<false>(binding_);
  }

  constexpr explicit operator bool() const { return binding_.info != nullptr; }

  /// The elements, in row-major order. `T` is not checked. Only for memory on the host.
  template <class T>
  STEPGRAPH_NO_DANGLING std::span<Element<T>> values() const {
    return {static_cast<Element<T>*>(data()), static_cast<std::size_t>(length() / sizeof(T))};
  }
  /// Null in a device's own memory, and perhaps when the tensor is empty.
  constexpr Element<void>* data() const { return slot().data; }
  /// In bytes, in the host's layout.
  constexpr std::uint64_t length() const { return slot().length; }
  /// The bytes that may be touched. For an output of unknown size, the room that it has so far.
  constexpr std::uint64_t padded_length() const { return slot().capacity; }

  /// False for an output of unknown size, until the device gives it one.
  constexpr bool has_shape() const { return slot().sized; }
  STEPGRAPH_NO_DANGLING constexpr ShapeView shape() const { return slot().shape(); }
  constexpr ElementType element_type() const { return binding_.info->element; }
  constexpr Quantization quantization() const { return binding_.info->quantization; }
  constexpr SourceOperandIndex source() const { return binding_.info->source; }

  /// The memory that holds it, and its place from the start of that memory's pool. A caller's plain
  /// buffer, and every tensor of a `StaticPlan`, has an empty one.
  constexpr const Memory& pool() const { return *slot().pool; }
  constexpr std::uint64_t offset() const { return slot().offset; }

 private:
  constexpr const detail::Slot& slot() const { return *binding_.slot; }

  detail::Binding binding_;
};

using Tensor = BasicTensor<true>;
using ConstTensor = BasicTensor<false>;

}  // namespace stepgraph
