// Operations that only move elements. They are here so that a step need not end at each of them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <optional>
#include <span>
#include <vector>

#include "stepgraph/backends/opencl/tasks.hpp"

namespace stepgraph::detail::ocl {

inline Result<Lowered> copy_as(const Node& node, const Shape& shape) {
  const u64 items = node.shapes[0].elements();
  if (shape.elements() != items) return misfit(node.shapes[0], shape);
  return Lowered{shape, {Launch{KernelId::place, items, numbers({items, items, 0})}}};
}

/// The second input; or the attribute that older opsets have in its place.
inline Result<std::vector<i64>> integers_of(const Node& node, std::string_view attribute) {
  const Operand given = node.op.input(1);
  if (!given) return node.op->get_ints(attribute);
  if (!given.is_constant() || !has_type(given, ElementType::i64)) {
    return declined("takes only a constant for the ", attribute);
  }
  return std::vector<i64>(given.values<i64>().begin(), given.values<i64>().end());
}

/// Whether each of `rank` axes is named.
inline Result<std::vector<bool>> marked(std::size_t rank, std::span<const i64> axes) {
  std::vector<bool> marks(rank);
  for (const i64 axis : axes) {
    const Result<std::size_t> index = axis_in(rank, axis);
    if (!index) return index.error();
    if (marks[*index]) return declined("the axis ", axis, " is named twice");
    marks[*index] = true;
  }
  return marks;
}

inline Result<Lowered> lower_identity(const Node& node) { return copy_as(node, node.shapes[0]); }

inline Result<Lowered> lower_flatten(const Node& node) {
  const Shape& from = node.shapes[0];
  const i64 given = node.op->get_int("axis", 1);
  const Result<std::size_t> axis = axis_in(from.size() + (given < 0 ? 0 : 1), given);
  if (!axis) return axis.error();
  return copy_as(
      node, {part_of(from, 0, *axis).elements(), part_of(from, *axis, from.size()).elements()});
}

inline Result<Lowered> lower_reshape(const Node& node) {
  const Shape& from = node.shapes[0];
  const Result<std::vector<i64>> wanted = integers_of(node, "shape");
  if (!wanted) return wanted.error();
  if (wanted->size() > most_axes) return declined("takes at most ", most_axes, " dimensions");
  Shape shape = *wanted;
  std::optional<std::size_t> open;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0 && node.op->get_int("allowzero") == 0) {
      if (axis >= from.size()) return misfit(from, *wanted);
      shape[axis] = from[axis];
    } else if (shape[axis] == -1 && !open) {
      open = axis;
      shape[axis] = 1;
    }
  }
  if (open) {
    if (shape.elements() == 0 || shape.elements() == unlimited) return misfit(from, *wanted);
    shape[*open] = static_cast<i64>(from.elements() / shape.elements());
  }
  return copy_as(node, shape);
}

inline Result<Lowered> lower_squeeze(const Node& node) {
  const Shape& from = node.shapes[0];
  const Result<std::vector<i64>> axes = integers_of(node, "axes");
  if (!axes) return axes.error();
  const Result<std::vector<bool>> marks = marked(from.size(), *axes);
  if (!marks) return marks.error();
  Shape shape;
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    if ((*marks)[axis] && from[axis] != 1) return misfit(from, *axes);
    if (axes->empty() ? from[axis] != 1 : !(*marks)[axis]) shape.push_back(from[axis]);
  }
  return copy_as(node, shape);
}

inline Result<Lowered> lower_unsqueeze(const Node& node) {
  const Shape& from = node.shapes[0];
  const Result<std::vector<i64>> axes = integers_of(node, "axes");
  if (!axes) return axes.error();
  const Result<std::vector<bool>> marks = marked(from.size() + axes->size(), *axes);
  if (!marks) return marks.error();
  Shape shape;
  std::size_t next = 0;
  for (const bool added : *marks) shape.push_back(added ? 1 : from[next++]);
  return copy_as(node, shape);
}

inline Result<Lowered> lower_transpose(const Node& node) {
  const Shape& from = node.shapes[0];
  std::vector<i64> order(from.size());
  std::iota(order.rbegin(), order.rend(), 0);
  const std::vector<i64> given = node.op->get_ints("perm", order);
  if (!std::ranges::is_permutation(given, order)) return declined("perm is not a permutation");
  Shape shape = from;
  std::vector<Axis> axes;
  for (std::size_t axis = from.size(); axis-- > 0;) {
    const auto source = static_cast<std::size_t>(given[axis]);
    shape[axis] = from[source];
    add_axis(axes, {static_cast<std::size_t>(from[source]),
                    to_size(part_of(from, source + 1, from.size()).elements()), 0});
  }
  return Lowered{shape, {combine(Binary::first, shape.elements(), axes, 0, 0)}};
}

/// As in ONNX Runtime, a part that adds nothing to the result may have any other extents.
inline Result<Lowered> lower_concat(const Node& node) {
  const Shape& first = *std::ranges::max_element(node.shapes, {}, &Shape::elements);
  const Result<std::size_t> axis = axis_in(first.size(), node.op->get_int("axis", 1));
  if (!axis) return axis.error();
  Lowered lowered{first};
  lowered.shape[*axis] = 0;
  for (const Shape& part : node.shapes) {
    Shape like = part;
    like[*axis] = first[*axis];
    const bool adds_nothing = part[*axis] == 0 || first.elements() == 0;
    if (part.size() != first.size() || (like != first && !adds_nothing)) return misfit(first, part);
    lowered.shape[*axis] += part[*axis];
  }
  const u64 pitch = part_of(lowered.shape, *axis, first.size()).elements();
  u64 start = 0;
  for (u32 input = 0; input < node.shapes.size(); ++input) {
    const Shape& part = node.shapes[input];
    const u64 row = part_of(part, *axis, part.size()).elements();
    lowered.tasks.emplace_back(
        Launch{KernelId::place, part.elements(), numbers({row, pitch, start}), input, input});
    start += row;
  }
  return lowered;
}

}  // namespace stepgraph::detail::ocl
