// How a convolution or a pool slides along one axis, with the sizes that ONNX Runtime gives. The
// importer and every device take them from here, so that a split does not change a shape.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string_view>
#include <vector>

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/onnx/op.hpp"

namespace stepgraph::detail {

struct WindowAxis {
  i64 size = 1;
  i64 result = 1;
  i64 taps = 1;
  i64 stride = 1;
  i64 dilation = 1;
  i64 before = 0;
  i64 after = 0;

  i64 reach() const { return ((taps - 1) * dilation) + 1; }
  /// How far the window can move. Negative if it is larger than the padded input.
  i64 travel() const { return size + before + after - reach(); }

  /// Applies `auto_pad`, which may make a pad negative, and sets `result`. The division rounds
  /// towards zero, so a window that is a little too large still gives a value. One that would
  /// start in the padding is dropped, in every opset.
  void slide(const onnx::Op& op) {
    const std::string_view padding = op.get_string("auto_pad");
    if (padding == "VALID") before = after = 0;
    if (padding.starts_with("SAME")) {
      const bool pools = !op.is("Conv");
      i64 total = ((((size + stride - 1) / stride) - 1) * stride) + (pools ? taps : reach()) - size;
      if (total < 0 && !pools) ++total;
      before = (padding == "SAME_LOWER" ? total + 1 : total) / 2;
      after = total - before;
    }
    i64 last = travel() / stride;
    if (op.get_int("ceil_mode") != 0) {
      if (travel() % stride > 0) ++last;
      if (last * stride >= size + before) --last;
    }
    result = last + 1;
  }
};

/// The length that a pool makes of `size`, along that spatial axis. Negative if the kernel fails.
inline i64 pooled_size(const onnx::Op& pool, std::size_t axis, i64 size) {
  const auto item = [&](std::string_view name, std::size_t position, i64 least) {
    const std::vector<i64> items = pool.get_ints(name);
    return position < items.size() ? (std::max)(items[position], least) : least;
  };
  WindowAxis window{.size = size,
                    .taps = item("kernel_shape", axis, 1),
                    .stride = item("strides", axis, 1),
                    .dilation = item("dilations", axis, 1),
                    .before = item("pads", axis, 0),
                    .after = item("pads", pool.get_ints("kernel_shape").size() + axis, 0)};
  window.slide(pool);
  return window.result;
}

}  // namespace stepgraph::detail
