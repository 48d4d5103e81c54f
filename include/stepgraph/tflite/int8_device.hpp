// A device for every operation that `tflite::load()` makes. It needs no heap, floating point,
// exceptions, RTTI or FlatBuffers.
#pragma once

#include <string_view>

#include "stepgraph/core/support.hpp"
#include "stepgraph/model/model.hpp"
#include "stepgraph/tflite/kernels.hpp"

namespace stepgraph::tflite {

/// Its kernels are plain loops. Put a vendor's device before it for speed. Thread-safe.
struct Int8Device {
  static constexpr std::string_view name() { return "int8"; }

  /// A tenth of a microsecond for each multiplication or element, as on a microcontroller.
  static constexpr Support supports(OperationView<Op> op) {
    auto work = static_cast<double>(op.output(0).type().nominal_elements());
    if (slides(*op)) {
      const detail::int8::Geometry g = geometry(op);
      work *= static_cast<double>(g.rows.size) * g.columns.size * g.group_inputs;
    }
    return costs(Duration::from_microseconds(op->code == Code::reshape ? 0 : work / 10));
  }

  static constexpr InPlace in_place(OperationView<Op> op) {
    return slides(*op) ? InPlace::ahead_by(geometry(op).lead()) : InPlace::allowed();
  }

  static Status run(const Op& op, Request& request) {
    switch (op.code) {
      case Code::conv_2d:
      case Code::depthwise_conv_2d:
      case Code::fully_connected:
        detail::int8::convolve(op, request);
        break;
      case Code::average_pool_2d:
      case Code::max_pool_2d:
        detail::int8::pool(op, request);
        break;
      case Code::add:
        detail::int8::add_tensors(op, request);
        break;
      case Code::softmax:
        detail::int8::softmax(op, request);
        break;
      case Code::reshape:
        detail::copy_bytes(request.output(0).data(), request.input(0).data(),
                           request.input(0).length());
        break;
    }
    return {};
  }

 private:
  static constexpr bool slides(const Op& op) { return !op.runs_in_place() && !op.view_of(); }

  static constexpr detail::int8::Geometry geometry(OperationView<Op> op) {
    return {*op, op.input(0).shape(), op.input(1) ? op.input(1).shape() : ShapeView(),
            op.output(0).shape()};
  }
};

}  // namespace stepgraph::tflite
