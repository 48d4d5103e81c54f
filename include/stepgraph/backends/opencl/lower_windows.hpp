// Convolution and pooling, over one or two spatial axes. One axis is taken as a single row.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

#include "stepgraph/backends/opencl/tasks.hpp"

namespace stepgraph::detail::ocl {

/// Keeps a window's positions within 32 bits.
inline constexpr i64 longest_axis = i64{1} << 28U;

/// CLBlast adds all the terms of a sum in one float. Up to here, that is off by less than 0.1%.
inline constexpr u64 deepest_convgemm = 32'768;

/// All but the sizes of the input and the result.
inline Result<Window> read_window(const Node& node, ShapeView taps) {
  const std::size_t axes = taps.size();
  if (axes < 1 || axes > 2 || node.shapes[0].size() != axes + 2) {
    return declined("takes one or two spatial axes");
  }
  const auto strides = node.op->get_ints("strides", std::vector<i64>(axes, 1));
  const auto dilations = node.op->get_ints("dilations", std::vector<i64>(axes, 1));
  const auto pads = node.op->get_ints("pads", std::vector<i64>(2 * axes));
  if (strides.size() != axes || dilations.size() != axes || pads.size() != 2 * axes) {
    return declined("strides, dilations or pads has the wrong length");
  }
  Window window;
  for (std::size_t axis = 0; axis < axes; ++axis) {
    WindowAxis& along = window[2 - axes + axis];
    along = {0, 0, taps[axis], strides[axis], dilations[axis], pads[axis], pads[axes + axis]};
    if ((std::min)({along.taps, along.stride, along.dilation}) < 1 ||
        (std::min)(along.before, along.after) < 0 || along.taps > longest_axis / along.dilation ||
        (std::max)({along.stride, along.before, along.after}) > longest_axis) {
      return declined("a window's size, stride, dilation or padding is out of range");
    }
  }
  return window;
}

inline Result<Window> window_of(const Node& node, ShapeView taps) {
  Result<Window> window = read_window(node, taps);
  if (!window) return window;
  const std::string_view padding = node.op->get_string("auto_pad", "NOTSET");
  const bool same = padding == "SAME_UPPER" || padding == "SAME_LOWER";
  // ONNX Runtime and the specification differ on these, and a split must not change a result.
  const auto has_gaps = [](const WindowAxis& s) { return s.dilation != 1 || s.stride > s.taps; };
  if (padding != "NOTSET" &&
      (node.op->get_int("ceil_mode") != 0 ||
       (same ? std::ranges::any_of(*window, has_gaps) : padding != "VALID"))) {
    return declined("takes auto_pad only with no ceil_mode, dilation or stride past the window");
  }
  const bool may_overhang = !node.op->is("Conv") && node.op->get_int("count_include_pad") == 0;
  for (std::size_t axis = 2; WindowAxis& along : std::span(*window).last(taps.size())) {
    along.size = node.shapes[0][axis++];
    along.slide(*node.op);
    if ((may_overhang ? along.result : along.travel()) < 0 || along.size == 0 ||
        along.size > longest_axis)
      return misfit(node.shapes[0], taps);
  }
  return window;
}

inline Shape shape_after(const Shape& input, i64 channels, const Window& window) {
  Shape shape{input[0], channels};
  if (input.size() == 4) shape.push_back(window[0].result);
  shape.push_back(window[1].result);
  return shape;
}

inline Parameters window_numbers(const Window& window, std::initializer_list<i64> more) {
  Parameters parameters;
  std::size_t next = 0;
  const auto append = [&](std::initializer_list<i64> values) {
    for (const i64 value : values) parameters.n[next++] = static_cast<std::int32_t>(value);
  };
  for (const WindowAxis& s : window) {
    append({s.size, s.result, s.taps, s.stride, s.dilation, s.before});
  }
  append(more);
  return parameters;
}

inline Result<Lowered> lower_conv(const Node& node) {
  const Shape& input = node.shapes[0];
  const Shape& weights = node.shapes[1];
  const i64 groups = node.op->get_int("group", 1);
  if (weights.size() < 3 || groups < 1) return declined("the weights or the group are malformed");
  const Result<Window> window = window_of(node, ShapeView(weights).subspan(2));
  if (!window) return window.error();
  const i64 filters = weights[0];
  if (input[1] % groups != 0 || input[1] / groups != weights[1] || filters % groups != 0) {
    return misfit(input, weights);
  }
  Lowered lowered{shape_after(input, filters, *window)};
  const auto even = [](const WindowAxis& along) { return along.before == along.after; };
  const u64 terms = part_of(weights, 1, weights.size()).elements();
  if (node.hardware.convgemm_builds && groups == 1 && terms != 0 && terms <= deepest_convgemm &&
      std::ranges::all_of(*window, even)) {
    lowered.tasks.emplace_back(Convolution{*window, static_cast<std::size_t>(input[0]),
                                           static_cast<std::size_t>(input[1]),
                                           static_cast<std::size_t>(filters)});
  } else {
    lowered.tasks.emplace_back(
        Launch{KernelId::convolve, lowered.shape.elements(),
               window_numbers(*window, {weights[1], filters / groups, groups}), 0, 1});
  }
  if (!node.op.input(2)) return lowered;
  if (node.shapes[2] != Shape{filters}) return misfit(weights, node.shapes[2]);
  const Shape bias = input.size() == 4 ? Shape{filters, 1, 1} : Shape{filters, 1};
  STEPGRAPH_TRY(then_apply(lowered, Binary::add, 2, bias));
  return lowered;
}

inline Lowered pool_over(const Node& node, const Shape& shape, const Window& window) {
  const bool largest = node.op->is_any_of({"MaxPool", "GlobalMaxPool"});
  const i64 mean = node.op->get_int("count_include_pad") == 0 ? 1 : 2;
  return {shape,
          {Launch{KernelId::pool, shape.elements(), window_numbers(window, {largest ? 0 : mean})}}};
}

inline Result<Lowered> lower_pool(const Node& node) {
  // ONNX Runtime and the specification divide a window that overhangs the padding differently.
  if (node.op->get_int("ceil_mode") != 0 && node.op->get_int("count_include_pad") != 0) {
    return declined("takes ceil_mode or count_include_pad, but not both");
  }
  const Result<Window> window = window_of(node, node.op->get_ints("kernel_shape"));
  if (!window) return window.error();
  const auto padding_alone = [](const WindowAxis& s) {
    return (std::max)(s.before, s.after) >= s.taps;
  };
  if (std::ranges::any_of(*window, padding_alone)) {
    return declined("takes only padding that is smaller than the window");
  }
  return pool_over(node, shape_after(node.shapes[0], node.shapes[0][1], *window), *window);
}

inline Result<Lowered> lower_global_pool(const Node& node) {
  Shape shape = node.shapes[0];
  if (shape.size() < 3) return declined("needs a spatial axis");
  const auto size = static_cast<i64>(part_of(shape, 2, shape.size()).elements());
  for (std::size_t axis = 2; axis < shape.size(); ++axis) shape[axis] = 1;
  return pool_over(node, shape, {WindowAxis{}, WindowAxis{.size = size, .taps = size}});
}

}  // namespace stepgraph::detail::ocl
