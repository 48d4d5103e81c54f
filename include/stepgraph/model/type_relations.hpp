// How the types on the two sides of a branch or a loop compare.
#pragma once

#include <cstddef>

#include "stepgraph/core/tensor_type.hpp"
#include "stepgraph/core/vector.hpp"

namespace stepgraph::detail {

/// Whether `wide` allows every shape that `narrow` does.
constexpr bool covers(const TensorType& wide, const TensorType& narrow) {
  if (!wide.has_rank()) return true;
  if (!narrow.has_rank() || wide.rank() != narrow.rank()) return false;
  for (std::size_t axis = 0; axis < wide.rank(); ++axis) {
    const i64 most = wide.maxima()[axis];
    if (wide.shape()[axis] >= 0 && wide.shape()[axis] != narrow.shape()[axis]) return false;
    if (most >= 0 && (narrow.maxima()[axis] < 0 || narrow.maxima()[axis] > most)) return false;
  }
  return true;
}

/// Whether some tensor has both types.
constexpr bool compatible(const TensorType& a, const TensorType& b) {
  if (a.element_type() != b.element_type()) return false;
  if (!a.has_rank() || !b.has_rank()) return true;
  if (a.rank() != b.rank()) return false;
  for (std::size_t axis = 0; axis < a.rank(); ++axis) {
    if (b.maxima()[axis] >= 0 && a.shape()[axis] > b.maxima()[axis]) return false;
    if (a.maxima()[axis] >= 0 && b.shape()[axis] > a.maxima()[axis]) return false;
  }
  return true;
}

/// The narrowest type that covers both.
constexpr TensorType either(const TensorType& a, const TensorType& b) {
  if (covers(a, b)) return a;
  if (!b.has_rank() || a.rank() != b.rank()) {
    return TensorType(a.element_type()).quantized(a.quantization());
  }
  Vector<Dimension> dimensions(a.rank());
  for (std::size_t axis = 0; axis < a.rank(); ++axis) {
    const i64 x = a.maxima()[axis];
    const i64 y = b.maxima()[axis];
    if (a.shape()[axis] >= 0 && a.shape()[axis] == b.shape()[axis]) {
      dimensions[axis] = x;
    } else if (x >= 0 && y >= 0) {
      dimensions[axis] = dynamic.up_to(x > y ? x : y);
    }
  }
  return TensorType(a.element_type(), dimensions).quantized(a.quantization());
}

/// The type of up to `most` rows, one after another.
constexpr TensorType stack_of(const TensorType& row, u64 most) {
  if (!row.has_rank()) return row;
  Vector<Dimension> dimensions(row.rank() + 1);
  if (most <= limits::tensor_bytes) dimensions[0] = dynamic.up_to(most);
  for (std::size_t axis = 0; axis < row.rank(); ++axis) dimensions[axis + 1] = row.dimension(axis);
  Quantization parameters = row.quantization();
  if (parameters.scales.size() > 1) ++parameters.axis;
  return TensorType(row.element_type(), dimensions).quantized(parameters);
}

}  // namespace stepgraph::detail
