// Convolutions and pooling, with the channels innermost.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string_view>
#include <vector>

#include "stepgraph/backends/onednn/tail.hpp"

namespace stepgraph::detail::dnn {

/// How a kernel slides over an input of known size.
struct Window {
  Dims input;
  Dims output;
  Dims kernel;
  Dims strides;
  Dims gaps;  // oneDNN counts dilation from 0.
  Dims before;
  Dims after;
};

inline Dims window_attribute(const onnx::Op& op, std::string_view name, std::size_t length,
                             i64 least) {
  Dims values = op.get_ints(name, Dims(length, least));
  require(values.size() == length && std::ranges::min(values) >= least &&
              std::ranges::max(values) <= largest_attribute,
          "the attribute ", name, " is out of range");
  return values;
}

/// Appends the output's size along one spatial axis, and settles that axis's padding.
inline void slide(const onnx::Op& op, Window& window, std::size_t axis) {
  const i64 size = window.input[axis + 2];
  const i64 stride = window.strides[axis];
  const i64 reach = ((window.kernel[axis] - 1) * (window.gaps[axis] + 1)) + 1;
  i64& before = window.before[axis];
  i64& after = window.after[axis];
  const std::string_view automatic = op.get_string("auto_pad");
  if (automatic == "VALID") before = after = 0;
  if (op.is("ConvTranspose")) {
    after -= window_attribute(op, "output_padding", window.kernel.size(), 0)[axis];
    window.output.push_back(((size - 1) * stride) + reach - before - after);
    return;
  }
  if (automatic.starts_with("SAME")) {
    const i64 total = std::max<i64>(0, ((size - 1) / stride * stride) + reach - size);
    before = automatic == "SAME_UPPER" ? total / 2 : total - (total / 2);
    after = total - before;
  }
  const i64 room = size + before + after - reach;
  const i64 rounding = op.get_int("ceil_mode") != 0 ? stride - 1 : 0;
  require(room + rounding >= 0, "the input ", Shape(window.input), " is smaller than the kernel");
  i64 last = (room + rounding) / stride;
  if (rounding != 0 && last * stride >= size + before) --last;
  after += std::max<i64>(0, (last * stride) - room);
  window.output.push_back(last + 1);
}

inline Window window_of(const Node& node, const Dims& input) {
  const onnx::Op& op = node.op();
  require(input.size() >= 3 && input.size() <= 5, "the input must have rank 3 to 5");
  const std::size_t axes = input.size() - 2;
  Window window{input, {input[0], input[1]}, {}, {}, {}, {}, {}};
  if (node.kind == Kind::pooling) {
    window.kernel = window_attribute(op, "kernel_shape", axes, 1);
  } else {
    const Dims weights = dims_of(node.inputs[1]);
    const i64 channels = op.is("Conv") ? weights[1] * op.get_int("group", 1) : weights[0];
    require(weights.size() == input.size() && channels == input[1], "the input ", Shape(input),
            " does not fit the weights ", Shape(weights));
    window.kernel.assign(weights.begin() + 2, weights.end());
    window.output[1] = static_cast<i64>(channels_of(node)->count);
  }
  window.strides = window_attribute(op, "strides", axes, 1);
  window.gaps = window_attribute(op, "dilations", axes, 1);
  for (i64& gap : window.gaps) --gap;
  window.before = window_attribute(op, "pads", 2 * axes, 0);
  window.after.assign(window.before.begin() + static_cast<i64>(axes), window.before.end());
  window.before.resize(axes);
  for (std::size_t axis = 0; axis < axes; ++axis) slide(op, window, axis);
  return window;
}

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

inline dnnl::primitive_desc pooling(const dnnl::engine& engine, const Node& node,
                                    const Window& window) {
  return dnnl::pooling_forward::primitive_desc(
      engine, inference, node.function.algorithm, describe_image(window.input),
      describe_image(window.output), window.strides, window.kernel, window.gaps, window.before,
      window.after, attributes());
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

inline void lower_convolution(Builder& builder, const Node& node) {
  const Window window = window_of(node, builder.view(node.inputs[0]).dims);
  if (define_if_empty(builder, node, window.output)) return;
  const Order order = channels_last(window.input.size());
  const View source = builder.convert(node.inputs[0], order);
  Tail tail(builder, node, window.output, order,
            node.op().is("Conv") ? Tail::Fuses::tensors : Tail::Fuses::activations);
  const dnnl::primitive_attr extras = tail.attributes_for(describe_image(window.output));
  const auto [primitive, weights] =
      builder.weights().choose(node, filters_of(node), [&](const Descriptor& layout) {
        return convolution(builder.engine(), node, window, layout, extras);
      });
  std::vector<Argument> arguments{
      {DNNL_ARG_SRC, source, primitive.src_desc(0)},
      {DNNL_ARG_WEIGHTS, builder.refer_to(weights), primitive.weights_desc(0)}};
  if (!node.shift.empty()) {
    arguments.emplace_back(DNNL_ARG_BIAS, builder.refer_to(node.shift.data()),
                           primitive.weights_desc(1));
  }
  tail.emit(primitive, std::move(arguments));
}

inline void lower_pooling(Builder& builder, const Node& node) {
  const Window window = window_of(node, builder.view(node.inputs[0]).dims);
  if (define_if_empty(builder, node, window.output)) return;
  const Order order = channels_last(window.input.size());
  const View source = builder.convert(node.inputs[0], order);
  const View target = builder.allocate(window.output, order);
  const dnnl::primitive_desc primitive = pooling(builder.engine(), node, window);
  builder.emit(primitive, {{DNNL_ARG_SRC, source, primitive.src_desc(0)},
                           {DNNL_ARG_DST, target, primitive.dst_desc(0)}});
  builder.define(node.outputs[0], target);
}

}  // namespace stepgraph::detail::dnn
