// How a convolution or a pooling slides over its input, in the terms that oneDNN takes.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string_view>

#include "stepgraph/backends/onednn/fused_graph.hpp"
#include "stepgraph/onnx/window_axis.hpp"

namespace stepgraph::detail::dnn {

/// How a kernel slides over an input of known size.
struct Window {
  Dims input;  // Without what is skipped.
  Dims output;
  Dims kernel;
  Dims strides;
  Dims gaps;  // oneDNN counts dilation from 0.
  Dims before;
  Dims after;
  Dims skipped;    // Elements before the first window, where SAME padding comes out negative.
  Dims uncounted;  // The part of `after` that an average leaves out, though it counts pads.
};

inline Dims window_attribute(const onnx::Op& op, std::string_view name, std::size_t length,
                             i64 least) {
  Dims values = op.get_ints(name, Dims(length, least));
  require(values.size() == length && (std::ranges::min)(values) >= least &&
              (std::ranges::max)(values) <= largest_attribute,
          "the attribute ", name, " is out of range");
  return values;
}

/// Appends the output's size along one spatial axis, and settles that axis's padding.
inline void slide(const onnx::Op& op, Window& window, std::size_t axis) {
  i64& before = window.before[axis];
  i64& after = window.after[axis];
  WindowAxis along{.size = window.input[axis + 2],
                   .taps = window.kernel[axis],
                   .stride = window.strides[axis],
                   .dilation = window.gaps[axis] + 1,
                   .before = before,
                   .after = after};
  window.skipped.push_back(0);
  window.uncounted.push_back(0);
  if (op.is("ConvTranspose")) {
    if (op.get_string("auto_pad") == "VALID") before = after = 0;
    after -= window_attribute(op, "output_padding", window.kernel.size(), 0)[axis];
    window.output.push_back(((along.size - 1) * along.stride) + along.reach() - before - after);
    return;
  }
  along.slide(op);
  require(op.is("Conv") ? along.travel() >= 0 : along.result >= 0, "the input ",
          Shape(window.input), " is smaller than the kernel");
  window.output.push_back(along.result);

  const i64 overhang = std::max<i64>(0, ((along.result - 1) * along.stride) - along.travel());
  if (op.opset() >= 19) window.uncounted[axis] = overhang;
  after = std::max<i64>(0, along.after + overhang);
  window.skipped[axis] = std::max<i64>(0, -along.before);
  window.input[axis + 2] -= window.skipped[axis];
  before = along.before + window.skipped[axis];
}

inline Window window_of(const Node& node, const Dims& input) {
  const onnx::Op& op = node.op();
  require(input.size() >= 3 && input.size() <= 5, "the input must have rank 3 to 5");
  const std::size_t axes = input.size() - 2;
  Window window{input, {input[0], input[1]}, {}, {}, {}, {}, {}, {}, {}};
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

}  // namespace stepgraph::detail::dnn
