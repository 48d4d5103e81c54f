// A device that runs only MatMul and Relu. docs/devices.md walks through it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string_view>

#include "stepgraph/device/check_device.hpp"
#include "stepgraph/onnx/workload.hpp"

namespace sg = stepgraph;

struct MyNpu {
  static std::string_view name() { return "my_npu"; }

  static sg::Support supports(sg::OperationView<sg::onnx::Op> op) {
    if (!op->is_any_of({"MatMul", "Relu"})) return sg::unsupported("has no kernel for it");
    if (op.input(0).type().element_type() != sg::ElementType::f32)
      return sg::unsupported("not f32");
    if (op->is("MatMul") && op.input(1).type().rank() != 2) {
      return sg::unsupported("the right-hand side must be one matrix");
    }
    return sg::costs(sg::onnx::workload_of(op).time(
        {.flops_per_microsecond = 2e6, .bytes_per_microsecond = 1e5}));
  }

  static sg::InPlace in_place(sg::OperationView<sg::onnx::Op> op) {
    return op->is("Relu") ? sg::InPlace::allowed() : sg::InPlace::refused();
  }

  static sg::Status run(const sg::onnx::Op& op, sg::Request& request) {
    const auto x = request.input(0).values<float>();
    sg::Shape shape = request.input(0).shape();
    if (op.is("MatMul")) shape[shape.size() - 1] = request.input(1).shape()[1];
    const sg::Result<sg::Tensor> output = request.resize_output(0, shape);
    if (!output) return output.error();
    const auto y = output->values<float>();
    if (op.is("Relu")) {
      std::ranges::transform(x, y.begin(), [](float value) { return std::max(value, 0.0F); });
      return {};
    }
    const auto weights = request.input(1).values<float>();
    const auto depth = static_cast<std::size_t>(request.input(1).shape()[0]);
    const auto columns = static_cast<std::size_t>(request.input(1).shape()[1]);
    std::ranges::fill(y, 0.0F);
    for (std::size_t i = 0; i < x.size(); ++i) {
      for (std::size_t j = 0; j < columns; ++j) {
        y[(i / depth * columns) + j] += x[i] * weights[(i % depth * columns) + j];
      }
    }
    return {};
  }
};
static_assert(sg::check_device<MyNpu, sg::onnx::Op>());
