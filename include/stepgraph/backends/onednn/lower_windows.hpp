// Convolutions and pooling, with the channels innermost.
#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include "stepgraph/backends/onednn/epilogue.hpp"
#include "stepgraph/backends/onednn/loops.hpp"

namespace stepgraph::detail::dnn {

inline Descriptor describe_image(const Dims& dims) {
  return describe_dense(dims, channels_last(dims.size()));
}

/// As [groups,] outputs, inputs, kernel.
inline PlainWeights filters_of(const Node& node) {
  const i64 groups = node.op().get_int("group", 1);
  Dims dims = dims_of(node.inputs[1]);
  dims[0] /= groups;
  dims.insert(dims.begin(), groups);
  Order order = row_major(dims.size());
  const View stored = dense_view(none, dims, order);
  if (node.op().is("ConvTranspose")) std::swap(order[1], order[2]);
  const View view = permuted(stored, order);
  return groups == 1 ? PlainWeights{without_axis(view, 0), 0b1} : PlainWeights{view, 0b11};
}

/// The kernels fill their registers along the last axis. So an axis of size 1, which the filters do
/// not slide along either, goes first. No element moves.
inline void lay_along_width(Window& window, View& filters) {
  const auto is_idle = [&](std::size_t axis) {
    return window.input[axis + 2] == 1 && window.output[axis + 2] == 1 && window.kernel[axis] == 1;
  };
  const std::size_t axes = window.kernel.size();
  for (std::size_t turn = 1; turn < axes && is_idle(axes - 1); ++turn) {
    for (Dims* each : {&window.input, &window.output, &window.kernel, &window.strides, &window.gaps,
                       &window.before, &window.after, &filters.dims, &filters.strides}) {
      std::rotate(each->end() - static_cast<i64>(axes), each->end() - 1, each->end());
    }
  }
}

/// Empty if oneDNN has no kernel.
inline dnnl::primitive_desc convolution(const dnnl::engine& engine, const Node& node,
                                        const Window& window, const Descriptor& weights,
                                        const dnnl::primitive_attr& extras) {
  const Descriptor source = describe_image(window.input);
  const Descriptor target = describe_image(window.output);
  const Descriptor bias = node.shift.empty() ? Descriptor() : describe_rows({window.output[1]});
  if (node.op().is("ConvTranspose")) {
    return dnnl::deconvolution_forward::primitive_desc(
        engine, inference, Algorithm::deconvolution_direct, source, weights, bias, target,
        window.strides, window.gaps, window.before, window.after, extras, true);
  }
  return dnnl::convolution_forward::primitive_desc(
      engine, inference, Algorithm::convolution_direct, source, weights, bias, target,
      window.strides, window.gaps, window.before, window.after, extras, true);
}

/// Empty if oneDNN has no kernel.
inline dnnl::primitive_desc pooling(const dnnl::engine& engine, const Node& node,
                                    const Window& window) {
  return dnnl::pooling_forward::primitive_desc(
      engine, inference, node.function.algorithm, describe_image(window.input),
      describe_image(window.output), window.strides, window.kernel, window.gaps, window.before,
      window.after, attributes(), true);
}

/// Asks oneDNN, with a likely size for each unknown dimension.
inline bool has_vectorised_window(const dnnl::engine& engine, const Node& node) {
  Dims input = dims_of(node.inputs[0]);
  const bool pools = node.kind == Kind::pooling;
  if (!node.inputs[0].type().has_rank()) {
    const Dims kernel = node.op().get_ints("kernel_shape");
    input.assign(pools ? kernel.size() + 2 : node.inputs[1].type().rank(), -1);
  }
  if (!pools && input.size() > 1 && input[1] < 0) {
    const ShapeView weights = node.inputs[1].shape();
    input[1] = node.op().is("Conv") ? weights[1] * node.op().get_int("group", 1) : weights[0];
  }
  for (std::size_t axis = 0; axis < input.size(); ++axis) {
    if (input[axis] < 0) input[axis] = axis == 0 ? 1 : 256;
  }
  const Window window = window_of(node, input);
  if (pools) return is_vectorised(pooling(engine, node, window));
  const Descriptor weights = describe_any(filters_of(node).view.dims);
  return is_vectorised(convolution(engine, node, window, weights, attributes()));
}

/// The part of the node's input that the window sees, with the channels innermost.
inline View image_under(Builder& builder, const Node& node, const Window& window) {
  const Order order = channels_last(window.input.size());
  View view = builder.convert(node.inputs[0], order);
  for (std::size_t axis = 2; axis < view.rank(); ++axis) {
    view = sliced(view, axis, window.skipped[axis - 2], window.input[axis]);
  }
  return builder.dense(view, order);
}

/// Moves the pads from the window into the image.
inline View with_pads(Builder& builder, const View& image, Window& window) {
  const auto take = [](Dims& pads) {
    Dims all = std::exchange(pads, Dims(pads.size()));
    all.insert(all.begin(), 2, 0);
    return all;
  };
  View result = builder.padded(image, channels_last(image.rank()), take(window.before),
                               take(window.after), 0);
  window.input = result.dims;
  return result;
}

inline void lower_convolution(Builder& builder, const Node& node) {
  Window window = window_of(node, builder.view(node.inputs[0]).dims);
  if (define_if_empty(builder, node, window.output)) return;
  const Order order = channels_last(window.input.size());
  const bool forward = node.op().is("Conv");
  const float norm = builder.weights().norm(node);
  View source = image_under(builder, node, window);
  // oneDNN skips the pads, but 0 times a weight that is not finite is NaN.
  if (forward && (!is_safe(norm) || source.size() == 0))
    source = with_pads(builder, source, window);
  Epilogue epilogue(builder, node, window.output, order,
                    forward ? Epilogue::Fuses::tensors : Epilogue::Fuses::activations, source,
                    growth_of(node, norm));
  PlainWeights filters = filters_of(node);
  lay_along_width(window, filters.view);
  const dnnl::primitive_attr extras = epilogue.attributes_for(describe_image(window.output));
  const Kernel kernel = builder.weights().choose(
      node, filters, describe_any(filters.view.dims), [&](const Descriptor& layout) {
        return convolution(builder.engine(), node, window, layout, extras);
      });
  epilogue.emit(kernel, weighted_arguments(builder, node, kernel, source));
}

inline void lower_pooling(Builder& builder, const Node& node) {
  const Window window = window_of(node, builder.view(node.inputs[0]).dims);
  if (define_if_empty(builder, node, window.output)) return;
  const View source = image_under(builder, node, window);
  const View target = builder.allocate(window.output, channels_last(source.rank()));
  builder.define(node.outputs[0], target);
  const Algorithm algorithm = node.function.algorithm;
  const bool averages = algorithm != Algorithm::pooling_max;
  const i64 terms = product(window.kernel);
  const float bound =
      averages ? bound_of_mean(builder.bound(source), terms) : builder.ensure_finite(source);
  const bool miscounts = algorithm == Algorithm::pooling_avg_include_padding &&
                         (std::ranges::max)(window.uncounted) > 0;
  const dnnl::primitive_desc primitive = pooling(builder.engine(), node, window);
  if (!is_vectorised(primitive) ||
      (averages ? terms > longest_sum || miscounts : !is_safe(bound))) {
    return builder.emit_loop(source, target, bound,
                             [=](const float* x, float* y) { pool(x, y, window, algorithm); });
  }
  builder.emit(primitive,
               {{DNNL_ARG_SRC, source, primitive.src_desc(0)},
                {DNNL_ARG_DST, target, primitive.dst_desc(0)}},
               bound);
}

}  // namespace stepgraph::detail::dnn
