// The operations of an int8 TensorFlow Lite model, as plain data.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace stepgraph::tflite {

/// Each has one int8 output, and these inputs. Images are [batch, rows, columns, channels].
enum class Code : std::uint8_t {
  add,                ///< x, y; multipliers and shifts, for x, y and the sum.
  average_pool_2d,    ///< x.
  conv_2d,            ///< x, filter, bias if any; multipliers and shifts, for each channel.
  depthwise_conv_2d,  ///< Likewise.
  fully_connected,    ///< Likewise, or with one multiplier and one shift for all channels.
  max_pool_2d,        ///< x.
  reshape,            ///< x.
  softmax,            ///< x; a multiplier and a shift, which hold beta.
};

/// How a window moves along one axis of an image.
struct Window {
  std::int32_t size = 1;
  std::int32_t stride = 1;
  std::int32_t dilation = 1;
  std::int32_t padding = 0;  ///< Before the first element.
};

/// The multipliers and shifts are int32 constants that `load()` works out from the scales, so that
/// no kernel needs floating point: a factor is `multiplier * 2^(shift - 31)`.
struct Op {
  Code code = Code::reshape;
  /// The fused activation: the range that the output is clamped to.
  std::int8_t least = -128;
  std::int8_t most = 127;
  Window rows{};
  Window columns{};

  /// The operator's name in TensorFlow Lite.
  constexpr std::string_view label() const {
    constexpr std::array names{
        "ADD",         "AVERAGE_POOL_2D", "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED",
        "MAX_POOL_2D", "RESHAPE",         "SOFTMAX"};
    return names[static_cast<std::size_t>(code)];
  }
  constexpr std::optional<std::size_t> view_of() const {
    return code == Code::reshape ? std::optional<std::size_t>(0) : std::nullopt;
  }
  constexpr bool runs_in_place() const { return code == Code::add || code == Code::softmax; }
};

}  // namespace stepgraph::tflite
