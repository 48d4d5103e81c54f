// Runs a model on OpenCL alone, beside ONNX Runtime alone.
#pragma once

#include <cmath>
#include <cstddef>
#include <span>
#include <sstream>
#include <string>
#include <vector>

#include "stepgraph/backends/onnxruntime/device.hpp"
#include "stepgraph/backends/opencl/api.hpp"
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

/// The first few values that differ, in words. A NaN or an infinity matches only its like.
inline std::string mismatches(const Floats& actual, const Floats& expected, float tolerance) {
  std::ostringstream text;
  for (std::size_t i = 0, count = 0; i < expected.size() && count < 8; ++i) {
    const float got = actual.at(i);
    const float wanted = expected[i];
    if (got == wanted || (std::isnan(got) && std::isnan(wanted))) continue;
    if (std::isfinite(wanted) && std::abs(got - wanted) <= tolerance * (1 + std::abs(wanted))) {
      continue;
    }
    text << '[' << i << "] is " << got << ", not " << wanted << "; ";
    ++count;
  }
  return text.str();
}

/// The same model, inputs and sequence of runs on both sides.
class Trial {
 public:
  explicit Trial(const sg::Model<Op>& model, const sg::Devices<Op>& devices = {shared_device()})
      : plan_(plan_for(model, devices)),
        tested_(plan_.make_execution()),
        reference_(plan_for(model, {reference_device()}).make_execution()) {}

  /// With no shapes, the inputs have those of the model.
  void run(std::vector<sg::Shape> shapes = {}) {
    if (shapes.empty()) shapes = declared_shapes();
    std::vector<Floats> inputs;
    inputs.reserve(shapes.size());
    for (const sg::Shape& shape : shapes) inputs.push_back(wave(shape.elements(), ++phase_));
    compare(inputs, shapes, 1e-4F);
  }

  /// On inputs that have the model's shapes.
  void run_on(const std::vector<Floats>& inputs, float tolerance = 1e-4F) {
    compare(inputs, declared_shapes(), tolerance);
  }

 private:
  std::vector<sg::Shape> declared_shapes() const {
    std::vector<sg::Shape> shapes;
    for (const sg::Operand input : plan_.graph().inputs()) shapes.emplace_back(input.shape());
    return shapes;
  }

  void compare(const std::vector<Floats>& inputs, const std::vector<sg::Shape>& shapes,
               float tolerance) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      tested_.set_input(i, inputs[i], shapes[i]).value();
      reference_.set_input(i, inputs[i], shapes[i]).value();
    }
    tested_.compute().value();
    reference_.compute().value();
    for (std::size_t k = 0; k < plan_.graph().outputs().size(); ++k) {
      INFO("output " << k);
      REQUIRE(tested_.output_shape(k).value() == reference_.output_shape(k).value());
      CHECK(mismatches(output_of(tested_, k), output_of(reference_, k), tolerance) ==
            std::string());
    }
  }

  sg::ExecutionPlan plan_;
  sg::Execution tested_;
  sg::Execution reference_;
  std::size_t phase_ = 0;
};

}  // namespace opencl_support
