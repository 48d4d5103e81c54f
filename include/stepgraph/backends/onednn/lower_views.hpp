// Operations that need no primitive: views of a tensor, and arithmetic on shapes.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string_view>
#include <utility>
#include <vector>

#include "stepgraph/backends/onednn/builder.hpp"

namespace stepgraph::detail::dnn {

/// A list that old opsets give as an attribute, and new ones as an input.
inline Dims list_of(Builder& builder, const Node& node, std::string_view name,
                    std::size_t position) {
  return node.op().get_ints(name, builder.integers(node.input(position)));
}

/// For each of `rank` axes, whether it is listed.
inline std::vector<bool> marked(const Dims& axes, std::size_t rank) {
  std::vector<bool> marks(rank);
  for (const i64 axis : axes) marks[axis_of(axis, rank)] = true;
  return marks;
}

inline Order permutation_of(const onnx::Op& op, std::size_t rank) {
  Order order = row_major(rank);
  if (!op.has("perm")) return {order.rbegin(), order.rend()};
  Order given;
  for (const i64 axis : op.get_ints("perm")) given.push_back(axis_of(axis, rank));
  require(std::ranges::is_permutation(given, order), "perm is not a permutation of the axes");
  return given;
}

inline Dims reshape_dims(const onnx::Op& op, const Dims& from, Dims dims) {
  for (std::size_t axis = 0; axis < dims.size() && op.get_int("allowzero") == 0; ++axis) {
    if (dims[axis] == 0) dims[axis] = from[axis_of(static_cast<i64>(axis), from.size())];
  }
  const auto unknown = std::ranges::find(dims, -1);
  if (unknown == dims.end()) return dims;
  *unknown = 1;
  require(product(dims) != 0, "cannot infer a dimension beside one of size 0");
  *unknown = product(from) / product(dims);
  return dims;
}

/// The dimensions that a reshaping operation gives. The others keep theirs.
inline Dims new_dims(Builder& builder, const Node& node, const Dims& from) {
  const onnx::Op& op = node.op();
  if (op.is("Reshape")) return reshape_dims(op, from, builder.integers(node.input(1)));
  if (op.is("Flatten")) {
    const i64 axis = op.get_int("axis", 1);
    const std::size_t cut = axis == std::ssize(from) ? from.size() : axis_of(axis, from.size());
    return {product(ShapeView(from).first(cut)), product(ShapeView(from).subspan(cut))};
  }
  if (!op.is_any_of({"Squeeze", "Unsqueeze"})) return from;
  const Dims axes = list_of(builder, node, "axes", 1);
  Dims dims;
  if (op.is("Squeeze")) {
    const std::vector<bool> marks = marked(axes, from.size());
    for (std::size_t axis = 0; axis < from.size(); ++axis) {
      if (axes.empty() ? from[axis] != 1 : !marks[axis]) dims.push_back(from[axis]);
    }
    return dims;
  }
  const std::vector<bool> marks = marked(axes, from.size() + axes.size());
  require(std::ranges::count(marks, true) == std::ssize(axes), "an axis is repeated");
  auto next = from.begin();
  for (const bool added : marks) dims.push_back(added ? 1 : *next++);
  return dims;
}

inline i64 clamp_index(i64 index, i64 size) {
  return std::clamp<i64>(index < 0 ? index + size : index, 0, size);
}

inline View slice_of(Builder& builder, const Node& node, View view) {
  const Dims starts = list_of(builder, node, "starts", 1);
  const Dims ends = list_of(builder, node, "ends", 2);
  const Dims axes = list_of(builder, node, "axes", 3);
  const Dims steps = builder.integers(node.input(4));
  const auto fits = [&](const Dims& list) { return list.empty() || list.size() == starts.size(); };
  require(ends.size() == starts.size() && fits(axes) && fits(steps), "the lists differ in length");
  for (std::size_t i = 0; i < starts.size(); ++i) {
    const std::size_t axis = axis_of(axes.empty() ? static_cast<i64>(i) : axes[i], view.rank());
    const i64 first = clamp_index(starts[i], view.dims[axis]);
    const i64 span = clamp_index(ends[i], view.dims[axis]) - first;
    const i64 step = steps.empty() ? 1 : steps[i];
    view = sliced(view, axis, first, span > 0 ? ((span - 1) / step) + 1 : 0, step);
  }
  return view;
}

inline std::vector<View> split_of(Builder& builder, const Node& node, const View& view) {
  const std::size_t axis = axis_of(node.op().get_int("axis"), view.rank());
  const i64 size = view.dims[axis];
  const i64 parts = std::ssize(node.outputs);
  Dims lengths = list_of(builder, node, "split", 1);
  if (lengths.empty()) {
    lengths.assign(node.outputs.size(), (size + parts - 1) / parts);
    lengths.back() = size - (lengths[0] * (parts - 1));
  }
  std::vector<View> views;
  i64 first = 0;
  for (const i64 length : lengths) {
    require(length >= 0 && length <= size - first, "the parts do not add up to ", size);
    views.push_back(sliced(view, axis, first, length));
    first += length;
  }
  require(first == size && std::ssize(views) == parts, "the parts do not add up to ", size);
  return views;
}

inline std::vector<View> views_of(Builder& builder, const Node& node, const View& view) {
  const onnx::Op& op = node.op();
  if (op.is("Transpose")) return {permuted(view, permutation_of(op, view.rank()))};
  if (op.is("Slice")) return {slice_of(builder, node, view)};
  if (op.is("Split")) return split_of(builder, node, view);
  if (op.is("Expand")) {
    return {broadcast(view, broadcast_dims(view.dims, builder.integers(node.input(1))))};
  }
  if (!op.is("Gather")) return {builder.reshape(view, new_dims(builder, node, view.dims))};
  const std::size_t axis = axis_of(op.get_int("axis"), view.rank());
  const i64 size = view.dims[axis];
  const i64 index = builder.integers(node.inputs[1])[0];
  require(index >= -size && index < size, "the index ", index, " is outside a size of ", size);
  const View one = sliced(view, axis, clamp_index(index, size), 1);
  return {node.inputs[1].type().rank() == 0 ? without_axis(one, axis) : one};
}

inline void lower_view(Builder& builder, const Node& node) {
  const std::vector<View> views = views_of(builder, node, builder.view(node.inputs[0]));
  const Dims integers = builder.integers(node.inputs[0]);
  for (std::size_t position = 0; position < views.size(); ++position) {
    const View& view = views[position];
    if (view.region != none) {
      builder.define(node.outputs[position], view);
      continue;
    }
    Dims picked;
    for (i64 i = 0; i < view.size(); ++i) {
      const i64 at = view.offset + (i == 0 ? 0 : i * view.strides.back());
      picked.push_back(integers.at(static_cast<std::size_t>(at)));
    }
    builder.define(node.outputs[position], view.dims, std::move(picked));
  }
}

/// Wraps around on overflow.
inline i64 calculate(const onnx::Op& op, i64 a, i64 b) {
  if (op.is("Div") && b != -1) {
    require(b != 0, "division by zero");
    return a / b;
  }
  const auto x = static_cast<u64>(a);
  const auto y = static_cast<u64>(b);
  if (op.is("Add")) return static_cast<i64>(x + y);
  return static_cast<i64>(op.is("Sub") ? x - y : x * y);
}

inline void lower_integers(Builder& builder, const Node& node) {
  const onnx::Op& op = node.op();
  Dims dims = builder.view(node.inputs[0]).dims;
  Dims values = builder.integers(node.inputs[0]);
  if (op.is("Shape")) {
    const i64 rank = std::ssize(dims);
    const i64 first = clamp_index(op.get_int("start"), rank);
    const i64 end = (std::max)(first, clamp_index(op.get_int("end", rank), rank));
    values.assign(dims.begin() + static_cast<int>(first), dims.begin() + static_cast<int>(end));
    dims = {end - first};
  } else if (op.is("Concat")) {
    for (std::size_t i = 1; i < node.inputs.size(); ++i) {
      for (const i64 value : builder.integers(node.inputs[i])) values.push_back(value);
    }
    dims = {std::ssize(values)};
  } else if (!op.is("Cast")) {
    dims = broadcast_dims(dims, builder.view(node.input(1)).dims);
    const Dims a = std::exchange(values, {});
    const Dims b = builder.integers(node.inputs[1]);
    for (std::size_t i = 0; std::cmp_less(i, product(dims)); ++i) {
      values.push_back(calculate(op, a[i % a.size()], b[i % b.size()]));
    }
  }
  if (has_type(node.outputs[0], ElementType::i64)) {
    return builder.define(node.outputs[0], dims, std::move(values));
  }
  std::vector<float> converted;
  for (const i64 value : values) converted.push_back(static_cast<float>(value));
  builder.define(node.outputs[0], builder.constant(std::move(converted), dims));
}

}  // namespace stepgraph::detail::dnn
