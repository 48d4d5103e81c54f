// The work that one operation comes to at given shapes, before it is tied to any buffer.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <initializer_list>
#include <span>
#include <variant>
#include <vector>

#include "stepgraph/backends/opencl/hardware.hpp"
#include "stepgraph/backends/opencl/kernels.hpp"
#include "stepgraph/backends/operations.hpp"
#include "stepgraph/onnx/window_axis.hpp"

namespace stepgraph::detail::ocl {

/// Kernels, CLBlast's too, index with 32-bit integers.
inline constexpr u64 most_elements = (u64{1} << 31U) - 1;

/// Where a task names an input by its position, this names the operation's result.
inline constexpr u32 the_result = none;

struct Launch {
  KernelId kernel;
  u64 items;
  Parameters parameters{};
  u32 a = 0;
  u32 b = 0;
};

/// One axis of a loop that reads two operands, with strides in elements.
struct Axis {
  std::size_t size = 1;
  std::size_t a_stride = 0;
  std::size_t b_stride = 0;
};

/// `batch.size` row-major products of the first two inputs, with results side by side.
struct Product {
  std::size_t m;
  std::size_t n;
  std::size_t k;
  bool transpose_a = false;
  bool transpose_b = false;
  float alpha = 1;
  Axis batch{};
  std::size_t a_start = 0;
  std::size_t b_start = 0;
  std::size_t result_start = 0;
  std::size_t depth =
      k;  ///< Of the whole matrices, if this is a product of `k` of their columns and rows.
  float beta = 0;  ///< The weight of what the result held. At 0, that is not read.
};

using Window = std::array<WindowAxis, 2>;

/// Of the first input by the second, in one group, with equal padding on both sides.
struct Convolution {
  Window window;
  std::size_t batch;
  std::size_t channels;
  std::size_t filters;
};

using Task = std::variant<Launch, Product, Convolution>;

struct Lowered {
  Shape shape;
  std::vector<Task> tasks{};
};

/// An operation, with the shapes of the inputs that the device reads. One left out is a scalar.
struct Node {
  OpView op;
  std::span<const Shape> shapes;
  Hardware hardware;
};

/// A lowering looks for what it declines before it looks for this.
inline Error misfit(const Shape& a, const Shape& b) {
  return Error(ErrorCode::invalid_argument, "the shapes ", a, " and ", b, " do not go together");
}

inline Status check_size(const Shape& shape) {
  const auto fits = [](i64 size) { return static_cast<u64>(size) <= most_elements; };
  if (shape.elements() <= most_elements && std::ranges::all_of(shape, fits)) return {};
  return Error(ErrorCode::limit_exceeded, "the shape ", shape, " has 2^31 elements or more");
}

/// The dimensions from `first` up to `end`.
inline Shape part_of(const Shape& shape, std::size_t first, std::size_t end) {
  return ShapeView(shape).subspan(first, end - first);
}

inline Result<std::size_t> axis_in(std::size_t rank, i64 axis) {
  const auto axes = static_cast<i64>(rank);
  if (axis < -axes || axis >= axes) return declined("the axis ", axis, " is out of range");
  return static_cast<std::size_t>(axis < 0 ? axis + axes : axis);
}

inline Parameters numbers(std::initializer_list<u64> values, float alpha = 0, float beta = 0) {
  Parameters parameters{.alpha = alpha, .beta = beta};
  std::ranges::transform(values, parameters.n.begin(),
                         [](u64 value) { return static_cast<std::int32_t>(value); });
  return parameters;
}

/// The size of the axis that is `back` before the last, as broadcasting sees it.
inline i64 from_end(const Shape& shape, std::size_t back) {
  return back < shape.size() ? shape[shape.size() - 1 - back] : 1;
}

inline Result<Shape> broadcast(const Shape& a, const Shape& b) {
  Shape shape;
  for (std::size_t back = (std::max)(a.size(), b.size()); back-- > 0;) {
    const i64 x = from_end(a, back);
    const i64 y = from_end(b, back);
    if (x != y && x != 1 && y != 1) return misfit(a, b);
    shape.push_back(x == 1 ? y : x);
  }
  return shape;
}

/// Adds an axis outside those so far, as a part of the last if both operands run on through it.
inline void add_axis(std::vector<Axis>& axes, Axis axis) {
  if (axis.size == 1) return;
  if (!axes.empty() && axis.a_stride == axes.back().a_stride * axes.back().size &&
      axis.b_stride == axes.back().b_stride * axes.back().size) {
    axes.back().size *= axis.size;
  } else {
    axes.push_back(axis);
  }
}

/// The fewest axes, innermost first, that walk `a` and `b` as they broadcast to `whole`.
inline std::vector<Axis> walk(const Shape& whole, const Shape& a, const Shape& b) {
  std::vector<Axis> axes;
  std::size_t a_stride = 1;
  std::size_t b_stride = 1;
  for (std::size_t back = 0; back < whole.size(); ++back) {
    const auto x = static_cast<std::size_t>(from_end(a, back));
    const auto y = static_cast<std::size_t>(from_end(b, back));
    add_axis(axes, {static_cast<std::size_t>(from_end(whole, back)), x == 1 ? 0 : a_stride,
                    y == 1 ? 0 : b_stride});
    a_stride *= x;
    b_stride *= y;
  }
  return axes;
}

inline Launch combine(Binary function, u64 items, std::span<const Axis> axes, u32 a, u32 b) {
  Launch launch{KernelId::binary, items, numbers({static_cast<u64>(function), axes.size()}, 0, 1),
                a, b};
  std::size_t next = 2;
  for (const Axis& axis : axes) {
    for (const std::size_t value : {axis.size, axis.a_stride, axis.b_stride}) {
      launch.parameters.n[next++] = static_cast<std::int32_t>(value);
    }
  }
  return launch;
}

/// Goes on to combine the result, in place, with an input that broadcasts to it as `shape`.
inline Status then_apply(Lowered& lowered, Binary function, u32 input, const Shape& shape,
                         float beta = 1) {
  const Shape& whole = lowered.shape;
  if (const Result<Shape> both = broadcast(whole, shape); !both || *both != whole) {
    return misfit(whole, shape);
  }
  Launch launch = combine(function, whole.elements(), walk(whole, whole, shape), the_result, input);
  launch.parameters.beta = beta;
  lowered.tasks.emplace_back(launch);
  return {};
}

}  // namespace stepgraph::detail::ocl
