// Runs a model on OpenCL alone, beside ONNX Runtime alone.
#pragma once

#include <cmath>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "stepgraph/backends/onnxruntime/device.hpp"
#include "stepgraph/backends/opencl/device.hpp"
#include "stepgraph/stepgraph.hpp"
#include "support/catch.hpp"
#include "support/onnx_model.hpp"

namespace opencl_support {

namespace sg = stepgraph;
using Op = sg::onnx::Op;
using Floats = std::vector<float>;

inline sg::opencl::Device open_or_skip(const sg::opencl::Options& options = {}) {
  const sg::Result<sg::opencl::Device> device = sg::opencl::Device::open(options);
  if (!device && device.error().code() == sg::ErrorCode::unsupported) {
    SKIP("there is no OpenCL platform with a device");
  }
  return device.value();
}

/// Kernels are built once for each device, so most tests share one.
inline const sg::opencl::Device& shared_device() {
  static const sg::opencl::Device device = open_or_skip();
  return device;
}

inline const sg::onnxruntime::Device& reference_device() {
  static const sg::onnxruntime::Device device({.threads = 1});
  return device;
}

inline sg::ExecutionPlan plan_for(const sg::Model<Op>& model, const sg::Devices<Op>& devices) {
  return sg::compile(model, devices,
                     {.schedule = {.placement = sg::Placement::priority}, .fallback = false})
      .value();
}

/// Between -1 and 1, with no short period.
inline Floats wave(std::size_t length, std::size_t phase) {
  Floats values(length);
  for (std::size_t i = 0; i < length; ++i) {
    values[i] = static_cast<float>(std::sin(static_cast<double>((i * i % 1009) + i + phase)));
  }
  return values;
}

inline Floats output_of(const sg::Execution& execution, std::size_t position = 0) {
  const std::span<const float> values = execution.output<float>(position).value();
  return {values.begin(), values.end()};
}

/// The same model, inputs and sequence of runs on both sides.
class Trial {
 public:
  explicit Trial(const sg::Model<Op>& model, const sg::Devices<Op>& devices = {shared_device()})
      : plan_(plan_for(model, devices)),
        tested_(plan_.make_execution()),
        reference_(plan_for(model, {reference_device()}).make_execution()) {}

  /// With no shapes, the inputs have those of the model.
  void run(const std::vector<sg::Shape>& shapes = {}) {
    std::vector<Floats> inputs;
    for (const sg::Operand input : plan_.graph().inputs()) {
      const std::size_t position = inputs.size();
      const sg::Shape shape = shapes.empty() ? sg::Shape(input.shape()) : shapes[position];
      const Floats& values = inputs.emplace_back(wave(shape.elements(), ++phase_));
      tested_.set_input(position, values, shape).value();
      reference_.set_input(position, values, shape).value();
    }
    tested_.compute().value();
    reference_.compute().value();
    for (std::size_t k = 0; k < plan_.graph().outputs().size(); ++k) {
      INFO("output " << k);
      REQUIRE(tested_.output_shape(k).value() == reference_.output_shape(k).value());
      CHECK(mismatches(output_of(tested_, k), output_of(reference_, k)) == 0);
    }
  }

 private:
  static std::size_t mismatches(const Floats& actual, const Floats& expected) {
    std::size_t count = 0;
    for (std::size_t i = 0; i < expected.size(); ++i) {
      const bool same = actual[i] == expected[i] ||
                        (std::isnan(actual[i]) && std::isnan(expected[i])) ||
                        std::abs(actual[i] - expected[i]) <= 1e-4F * (1 + std::abs(expected[i]));
      count += same ? 0 : 1;
    }
    return count;
  }

  sg::ExecutionPlan plan_;
  sg::Execution tested_;
  sg::Execution reference_;
  std::size_t phase_ = 0;
};

}  // namespace opencl_support
