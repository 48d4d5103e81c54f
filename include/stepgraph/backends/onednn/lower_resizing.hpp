// Padding with a constant, and enlarging images.
#pragma once

#include <algorithm>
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
  if ((std::ranges::max)(pads) == 0) return builder.define(node.outputs[0], source);
  const auto middle = pads.begin() + std::ssize(source.dims);
  builder.define(node.outputs[0], builder.padded(source, order_of(source), {pads.begin(), middle},
                                                 {middle, pads.end()}, node.function.alpha));
}

/// The node's scale holds a whole factor for each axis.
inline void lower_resize(Builder& builder, const Node& node) {
  Dims dims = builder.view(node.inputs[0]).dims;
  require(dims.size() == node.scale.size(), "there must be one scale for each axis");
  for (std::size_t axis = 0; axis < dims.size(); ++axis)
    dims[axis] *= static_cast<i64>(node.scale[axis]);
  if (define_if_empty(builder, node, dims)) return;
  if (const View same = builder.view(node.inputs[0]); same.dims == dims) {
    return builder.define(node.outputs[0], same);
  }
  const Order order = channels_last(dims.size());
  const View source = builder.convert(node.inputs[0], order);
  const View target = builder.allocate(dims, order);
  builder.define(node.outputs[0], target);
  const bool blends = node.function.algorithm == Algorithm::resampling_linear;
  const float bound = blends ? builder.ensure_finite(source) : builder.bound(source);
  if (blends && !is_safe(bound)) {
    return builder.emit_loop(
        source, target, bound,
        [from = source.dims, dims](const float* x, float* y) { interpolate(x, y, from, dims); });
  }
  const dnnl::resampling_forward::primitive_desc primitive(
      builder.engine(), inference, node.function.algorithm, describe_image(source.dims),
      describe_image(dims), attributes());
  builder.emit(
      primitive,
      {{DNNL_ARG_SRC, source, primitive.src_desc()}, {DNNL_ARG_DST, target, primitive.dst_desc()}},
      bound);
}

}  // namespace stepgraph::detail::dnn
