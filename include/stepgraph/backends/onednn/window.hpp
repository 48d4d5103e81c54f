// How a convolution or a pooling slides over its input, with the sizes that ONNX Runtime gives.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string_view>

#include "stepgraph/backends/onednn/recipe.hpp"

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
  const i64 size = window.input[axis + 2];
  const i64 stride = window.strides[axis];
  const i64 reach = ((window.kernel[axis] - 1) * (window.gaps[axis] + 1)) + 1;
  i64& before = window.before[axis];
  i64& after = window.after[axis];
  const std::string_view automatic = op.get_string("auto_pad");
  window.skipped.push_back(0);
  window.uncounted.push_back(0);
  if (automatic == "VALID") before = after = 0;
  if (op.is("ConvTranspose")) {
    after -= window_attribute(op, "output_padding", window.kernel.size(), 0)[axis];
    window.output.push_back(((size - 1) * stride) + reach - before - after);
    return;
  }
  const bool pools = !op.is("Conv");
  if (automatic.starts_with("SAME")) {
    i64 total = (((size + stride - 1) / stride - 1) * stride) + reach - size;
    if (total < 0 && !pools) ++total;
    before = (automatic == "SAME_UPPER" ? total : total + 1) / 2;
    after = total - before;
  }
  // A pooling's window may be larger than the image: the division rounds towards zero.
  const i64 room = size + before + after - reach;
  const bool rounds_up = op.get_int("ceil_mode") != 0;
  i64 last = (rounds_up && room > 0 ? room + stride - 1 : room) / stride;
  if (rounds_up && last * stride >= size + before) --last;
  require(pools ? last >= -1 : room >= 0, "the input ", Shape(window.input),
          " is smaller than the kernel");
  window.output.push_back(last + 1);

  const i64 overhang = std::max<i64>(0, (last * stride) - room);
  if (op.opset() >= 19) window.uncounted[axis] = overhang;
  after = std::max<i64>(0, after + overhang);
  window.skipped[axis] = std::max<i64>(0, -before);
  window.input[axis + 2] -= window.skipped[axis];
  before += window.skipped[axis];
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
