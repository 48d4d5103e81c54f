// Operations on single elements, and on rows.
#pragma once

#include <cstddef>
#include <limits>
#include <optional>
#include <string_view>

#include "stepgraph/backends/opencl/tasks.hpp"

namespace stepgraph::detail::ocl {

inline Lowered map_elements(const Node& node, Unary function, float alpha = 0, float beta = 0) {
  return {node.shapes[0],
          {Launch{KernelId::unary, node.shapes[0].elements(),
                  numbers({static_cast<u64>(function)}, alpha, beta)}}};
}

template <Unary Function>
Result<Lowered> lower_unary(const Node& node) {
  return map_elements(node, Function);
}

inline Result<Lowered> lower_relu(const Node& node) {
  return map_elements(node, Unary::clip, 0, std::numeric_limits<float>::infinity());
}

inline Result<Lowered> lower_leaky_relu(const Node& node) {
  return map_elements(node, Unary::leaky_relu, node.op->get_float("alpha", 0.01F));
}

inline Result<Lowered> lower_hard_sigmoid(const Node& node) {
  return map_elements(node, Unary::hard_sigmoid, node.op->get_float("alpha", 0.2F),
                      node.op->get_float("beta", 0.5F));
}

inline Result<Lowered> lower_gelu(const Node& node) {
  const bool approximate = node.op->get_string("approximate") == "tanh";
  return map_elements(node, approximate ? Unary::gelu_tanh : Unary::gelu);
}

inline Result<Lowered> lower_clip(const Node& node) {
  const auto bound = [&](std::size_t position, std::string_view name,
                         float otherwise) -> std::optional<float> {
    const Operand given = node.op.input(position);
    if (!given) return node.op->get_float(name, otherwise);
    if (!has_type(given, ElementType::f32) || given.values<float>().size() != 1) {
      return std::nullopt;
    }
    return given.values<float>()[0];
  };
  const std::optional<float> low = bound(1, "min", std::numeric_limits<float>::lowest());
  const std::optional<float> high = bound(2, "max", (std::numeric_limits<float>::max)());
  if (!low || !high) return declined("takes one constant for each bound");
  return map_elements(node, Unary::clip, *low, *high);
}

template <Binary Function>
Result<Lowered> lower_binary(const Node& node) {
  if (node.op->opset() < 7) return declined("does not broadcast as opsets before 7 do");
  if (node.shapes.size() != 2) return declined("takes exactly two operands");
  const Result<Shape> shape = broadcast(node.shapes[0], node.shapes[1]);
  if (!shape) return shape.error();
  return Lowered{
      *shape,
      {combine(Function, shape->elements(), walk(*shape, node.shapes[0], node.shapes[1]), 0, 1)}};
}

inline Result<Lowered> lower_softmax(const Node& node) {
  const Shape& shape = node.shapes[0];
  const bool flattens = node.op->opset() < 13;
  const Result<std::size_t> axis =
      axis_in(shape.size(), node.op->get_int("axis", flattens ? 1 : -1));
  if (!axis) return axis.error();
  const std::size_t end = flattens ? shape.size() : *axis + 1;
  const u64 inner = part_of(shape, end, shape.size()).elements();
  return Lowered{shape,
                 {Launch{KernelId::softmax, part_of(shape, 0, *axis).elements() * inner,
                         numbers({part_of(shape, *axis, end).elements(), inner})}}};
}

inline Result<Lowered> lower_layer_normalization(const Node& node) {
  const Shape& shape = node.shapes[0];
  const Result<std::size_t> axis = axis_in(shape.size(), node.op->get_int("axis", -1));
  if (!axis) return axis.error();
  Lowered lowered{shape,
                  {Launch{KernelId::standardize, part_of(shape, 0, *axis).elements(),
                          numbers({part_of(shape, *axis, shape.size()).elements()},
                                  node.op->get_float("epsilon", 1e-5F))}}};
  STEPGRAPH_TRY(then_apply(lowered, Binary::mul, 1, node.shapes[1]));
  if (node.op.input(2)) STEPGRAPH_TRY(then_apply(lowered, Binary::add, 2, node.shapes[2]));
  return lowered;
}

}  // namespace stepgraph::detail::ocl
