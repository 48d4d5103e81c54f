// What the library itself does to slots on the host, for static and run-time plans alike.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <span>
#include <utility>

#include "stepgraph/device/tensor.hpp"

namespace stepgraph::detail {

inline void copy_bytes(void* to, const void* from, u64 length) {
  if (length != 0) std::memmove(to, from, static_cast<std::size_t>(length));
}

inline Status copy_on_host(const Slot& from, Slot& to) {
  STEPGRAPH_TRY(resize(to, from.shape()));
  copy_bytes(to.data, from.data, from.length);
  return {};
}

/// Gives a view the shape that its source's elements fill. At most one dimension is unknown, and
/// then no other is 0.
inline Status shape_view(const Slot& source, Slot& view) {
  if (source.own_sizes == nullptr && view.own_sizes == nullptr) return {};
  const u64 elements = element_count(source.shape());
  Shape shape(view.info->rule.sizes);
  u64 known = 1;
  for (const i64 size : shape) known *= size < 0 ? 1 : static_cast<u64>(size);
  const auto axis = static_cast<std::size_t>(
      std::find_if(shape.begin(), shape.end(), [](i64 size) { return size < 0; }) - shape.begin());
  if (axis < shape.size()) shape[axis] = static_cast<i64>(elements / known);
  STEPGRAPH_TRY(set_shape(view, shape));
  if (view.length == source.length) return {};
  return Error(ErrorCode::invalid_argument, "a tensor of shape ", Shape(source.shape()),
               " cannot be viewed as ", view.info->rule);
}

/// Readies an output for a device. One that the device knows as fixed gets its shape; any other
/// gets the room that it had before, and no shape.
inline Status open_output(const Binding& output) {
  Slot& slot = *output.slot;
  if (slot.own_sizes == nullptr) return {};
  if (output.info->fixed) return resize(slot, output.info->rule.sizes);
  slot.length = 0;
  slot.rank = 0;
  slot.sized = false;
  return make_room(slot);
}

/// That a device which has succeeded gave an output a shape that it had room for.
inline Status check_output(const Slot& slot) {
  if (slot.own_sizes == nullptr || (slot.sized && has_room(slot))) return {};
  return Error(ErrorCode::device_failed,
               slot.sized ? "the device succeeded without room for this output"
                          : "the device gave this output no shape; call resize_output()");
}

inline Result<bool> read_condition(const Slot& slot) {
  if (slot.length == 1) return *static_cast<const unsigned char*>(slot.data) != 0;
  return Error(ErrorCode::invalid_argument, "a condition must be one bool, but has the shape ",
               Shape(slot.shape()));
}

/// The shape of a type with 0 for each unknown dimension; `[0]` if its rank is unknown.
constexpr Shape least_shape(const ShapeRule& rule) {
  Shape shape;
  if (!rule.has_rank) shape.push_back(0);
  for (const i64 size : rule.sizes) shape.push_back(size < 0 ? 0 : size);
  return shape;
}

/// Makes `row` the row at `index`, and the last.
inline Status append_row(const Slot& row, Slot& stack, u64 index) {
  if (index != 0 && !same_shape(stack.shape().subspan(1), row.shape())) {
    return Error(ErrorCode::invalid_argument, "a row of shape ", Shape(row.shape()),
                 " cannot be added to a stack of shape ", Shape(stack.shape()));
  }
  Shape shape{index + 1};
  for (const i64 size : row.shape()) shape.push_back(size);
  const u64 kept = index == 0 ? 0 : stack.length;
  STEPGRAPH_TRY(resize(stack, shape, kept));
  auto* const to = static_cast<unsigned char*>(stack.data);
  const unsigned element_bits = bits_of(stack.info->element);
  const u64 bits = element_bits < 8 ? element_count(row.shape()) * element_bits : 0;
  if (bits % 8 == 0) {
    copy_bytes(to + kept, row.data, row.length);
    return {};
  }
  const auto* const from = static_cast<const unsigned char*>(row.data);
  for (u64 bit = 0, at = index * bits; bit < bits; ++bit, ++at) {
    const unsigned earlier = at % 8 == 0 ? 0U : to[at / 8];
    const unsigned value = (static_cast<unsigned>(from[bit / 8]) >> (bit % 8)) & 1U;
    to[at / 8] = static_cast<unsigned char>(earlier | (value << (at % 8)));
  }
  return {};
}

/// What a loop that made no trip leaves.
inline Status empty_stacks(std::span<const Binding> stacks) {
  for (const Binding& stack : stacks) {
    STEPGRAPH_TRY(resize(*stack.slot, least_shape(stack.slot->info->rule)));
  }
  return {};
}

/// Each slot's twin is the one after it.
inline void swap_twins(std::span<const Binding> carried) {
  for (const Binding& each : carried) std::swap(each.slot[0], each.slot[1]);
}

inline Error too_many_trips(u64 limit) {
  return Error(ErrorCode::loop_limit, "the loop did not end within its limit of ", limit, " trips");
}

}  // namespace stepgraph::detail
