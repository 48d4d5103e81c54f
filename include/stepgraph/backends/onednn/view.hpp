// A tensor as sizes and strides over a region of memory, and what can be done to it with no copy.
#pragma once

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "stepgraph/core/result.hpp"
#include "stepgraph/core/shape.hpp"

namespace stepgraph::detail::dnn {

using Dims = std::vector<i64>;
/// Axes, from the outermost in memory to the innermost.
using Order = std::vector<std::size_t>;

/// oneDNN reports failure by exception, so this folder does too, up to the device's own members.
template <class... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) throw BadResultAccess(Error(ErrorCode::invalid_argument, parts...));
}

inline i64 product(ShapeView dims) {
  const u64 elements = element_count(dims);
  require(elements <= limits::tensor_bytes, "the shape ", Shape(dims), " is negative or too large");
  return static_cast<i64>(elements);
}

/// A negative axis counts from the end.
inline std::size_t axis_of(i64 axis, std::size_t rank) {
  const auto size = static_cast<i64>(rank);
  require(axis >= -size && axis < size, "a tensor of rank ", rank, " has no axis ", axis);
  return static_cast<std::size_t>(axis < 0 ? axis + size : axis);
}

inline Order row_major(std::size_t rank) {
  Order order(rank);
  std::iota(order.begin(), order.end(), std::size_t{0});
  return order;
}

/// What oneDNN's convolutions prefer.
inline Order channels_last(std::size_t rank) {
  Order order = row_major(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

inline Dims dense_strides(const Dims& dims, const Order& order) {
  Dims strides(dims.size(), 1);
  if (product(dims) == 0) return strides;
  for (std::size_t i = order.size(); i > 1; --i) {
    strides[order[i - 2]] = strides[order[i - 1]] * dims[order[i - 1]];
  }
  return strides;
}

/// Counted in elements. A stride of 0 repeats; that of an axis of size 1 means nothing.
struct View {
  u32 region = none;
  i64 offset = 0;
  Dims dims{};
  Dims strides{};

  std::size_t rank() const { return dims.size(); }
  i64 size() const { return product(dims); }
};

inline View dense_view(u32 region, const Dims& dims, const Order& order) {
  return {region, 0, dims, dense_strides(dims, order)};
}

inline bool is_dense(const View& view, const Order& order) {
  const Dims strides = dense_strides(view.dims, order);
  for (std::size_t axis = 0; axis < view.rank(); ++axis) {
    if (view.dims[axis] != 1 && view.strides[axis] != strides[axis]) return view.size() == 0;
  }
  return true;
}

/// Axes of size 1, and those that repeat, keep their places.
inline Order order_of(const View& view) {
  Order order = row_major(view.rank());
  Order places = order;
  std::erase_if(places, [&](std::size_t i) { return view.dims[i] == 1 || view.strides[i] == 0; });
  Order sorted = places;
  std::ranges::stable_sort(sorted, {}, [&](std::size_t axis) { return -view.strides[axis]; });
  for (std::size_t i = 0; i < places.size(); ++i) order[places[i]] = sorted[i];
  return order;
}

inline View permuted(const View& view, const Order& order) {
  View result{view.region, view.offset};
  for (const std::size_t axis : order) {
    result.dims.push_back(view.dims[axis]);
    result.strides.push_back(view.strides[axis]);
  }
  return result;
}

/// Swaps the last two axes.
inline View transposed(View view) {
  std::swap(view.dims[view.rank() - 2], view.dims.back());
  std::swap(view.strides[view.rank() - 2], view.strides.back());
  return view;
}

/// Gives views of one shape the fewest axes that describe them all, but at least one.
inline void collapse(std::initializer_list<View*> views) {
  const Dims dims = (*views.begin())->dims;
  std::size_t kept = 0;
  for (std::size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] == 1) continue;
    const bool joins = kept > 0 && std::ranges::all_of(views, [&](const View* view) {
                         return view->strides[kept - 1] == view->strides[axis] * dims[axis];
                       });
    if (!joins) ++kept;
    for (View* view : views) {
      view->dims[kept - 1] = joins ? view->dims[kept - 1] * dims[axis] : dims[axis];
      view->strides[kept - 1] = view->strides[axis];
    }
  }
  for (View* view : views) {
    view->dims.resize(kept);
    view->strides.resize(kept);
    if (kept == 0) view->dims = view->strides = {1};
  }
}

/// The same elements, read row by row into `dims`; or nothing if that needs a copy.
inline std::optional<View> reshaped(View view, const Dims& dims) {
  require(view.size() == product(dims), "cannot reshape ", Shape(view.dims), " to ", Shape(dims));
  View result{view.region, view.offset, dims, dense_strides(dims, row_major(dims.size()))};
  if (view.size() == 0) return result;
  collapse({&view});
  for (std::size_t axis = dims.size(); axis-- > 0;) {
    if (dims[axis] == 1) continue;
    if (view.dims.back() % dims[axis] != 0) return std::nullopt;
    result.strides[axis] = view.strides.back();
    view.strides.back() *= dims[axis];
    view.dims.back() /= dims[axis];
    if (view.dims.back() != 1) continue;
    view.dims.pop_back();
    view.strides.pop_back();
  }
  return result;
}

inline View with_rank(View view, std::size_t rank) {
  view.strides.insert(view.strides.begin(), rank - view.rank(), 0);
  view.dims.insert(view.dims.begin(), rank - view.rank(), 1);
  return view;
}

inline Dims broadcast_dims(Dims a, Dims b) {
  if (a.size() < b.size()) std::swap(a, b);
  for (std::size_t i = 0; i < b.size(); ++i) {
    i64& size = a[a.size() - b.size() + i];
    require(size == b[i] || size == 1 || b[i] == 1, "cannot broadcast ", Shape(a), " with ",
            Shape(b));
    if (size == 1) size = b[i];
  }
  return a;
}

/// `dims` comes from `broadcast_dims()`.
inline View broadcast(const View& view, const Dims& dims) {
  View result = with_rank(view, dims.size());
  for (std::size_t axis = 0; axis < dims.size(); ++axis) {
    if (result.dims[axis] == 1) result.strides[axis] = 0;
  }
  result.dims = dims;
  return result;
}

inline View sliced(View view, std::size_t axis, i64 first, i64 length, i64 step = 1) {
  view.offset += first * view.strides[axis];
  view.dims[axis] = length;
  if (length > 1) view.strides[axis] *= step;
  return view;
}

/// An axis whose next element, past its last, would lie beyond the start of the next row. A slice
/// with a step leaves such a one, and oneDNN's descriptors take it for an overlap.
inline std::optional<std::size_t> ragged_axis(const View& view) {
  for (std::size_t axis = 0; axis < view.rank(); ++axis) {
    for (const i64 outer : view.strides) {
      if (view.strides[axis] < outer && outer < view.strides[axis] * view.dims[axis]) return axis;
    }
  }
  return {};
}

inline View without_axis(View view, std::size_t axis) {
  view.dims.erase(view.dims.begin() + static_cast<std::ptrdiff_t>(axis));
  view.strides.erase(view.strides.begin() + static_cast<std::ptrdiff_t>(axis));
  return view;
}

}  // namespace stepgraph::detail::dnn
