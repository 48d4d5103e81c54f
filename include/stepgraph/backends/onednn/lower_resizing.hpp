// Padding with a constant, and enlarging images.
#pragma once

#include <cmath>
#include <cstddef>
#include <vector>

#include "stepgraph/backends/onednn/lower_views.hpp"
#include "stepgraph/backends/onednn/lower_windows.hpp"

namespace stepgraph::detail::dnn {

/// The node's function holds the value to pad with.
inline void lower_pad(Builder& builder, const Node& node) {
  const View source = builder.view(node.inputs[0]);
  const std::size_t rank = source.rank();
  const Dims pads = list_of(builder, node, "pads", 1);
  require(pads.size() == 2 * rank, "there must be two pads for each axis");
  Dims dims = source.dims;
  for (std::size_t axis = 0; axis < rank; ++axis) dims[axis] += pads[axis] + pads[rank + axis];
  if (dims == source.dims) return builder.define(node.outputs[0], source);

  const View target = builder.allocate(dims, order_of(source));
  const View value = builder.constant({node.function.alpha}, {});
  View inside = target;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    const i64 end = pads[axis] + source.dims[axis];
    for (const View& border :
         {sliced(inside, axis, 0, pads[axis]), sliced(inside, axis, end, pads[rank + axis])}) {
      builder.copy(broadcast(value, border.dims), border);
    }
    inside = sliced(inside, axis, pads[axis], source.dims[axis]);
  }
  builder.copy(source, inside);
  builder.define(node.outputs[0], target);
}

/// The node's scale holds a whole factor for each axis.
inline void lower_resize(Builder& builder, const Node& node) {
  Dims dims = builder.view(node.inputs[0]).dims;
  require(dims.size() == node.scale.size(), "there must be one scale for each axis");
  for (std::size_t axis = 0; axis < dims.size(); ++axis)
    dims[axis] *= std::lround(node.scale[axis]);
  if (define_if_empty(builder, node, dims)) return;
  const Order order = channels_last(dims.size());
  const View source = builder.convert(node.inputs[0], order);
  const View target = builder.allocate(dims, order);
  const dnnl::resampling_forward::primitive_desc primitive(
      builder.engine(), inference, node.function.algorithm, describe_image(source.dims),
      describe_image(dims), attributes());
  builder.emit(primitive, {{DNNL_ARG_SRC, source, primitive.src_desc()},
                           {DNNL_ARG_DST, target, primitive.dst_desc()}});
  builder.define(node.outputs[0], target);
}

}  // namespace stepgraph::detail::dnn
