// Plans and runs of small models of floats on ONNX Runtime.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "stepgraph/backends/onnxruntime/device.hpp"
#include "stepgraph/compile/compile.hpp"
#include "stepgraph/onnx/tensor_value.hpp"

namespace onnxruntime_runs {

namespace sg = stepgraph;
using Floats = std::vector<float>;
using Model = sg::Model<sg::onnx::Op>;

inline sg::onnxruntime::Device runtime() { return sg::onnxruntime::Device({.threads = 2}); }

/// Seed 0 gives ONNX Runtime the whole model, loops and all. Any other splits it at random.
inline sg::ExecutionPlan plan_for(const Model& model, std::uint64_t seed = 0) {
  const auto placement = seed == 0 ? sg::Placement::priority : sg::Placement::random;
  return sg::compile(model, sg::DeviceSet{runtime(), runtime()},
                     {.schedule = {.placement = placement, .seed = seed}, .fallback = false})
      .value();
}

template <class T>
void give(sg::Execution& execution, std::size_t input, const std::vector<T>& values,
          const sg::Shape& shape) {
  execution.set_input(input, sg::detail::copy_of(std::as_bytes(std::span(values))).value(), shape)
      .value();
}

inline Floats floats(const sg::Execution& execution, std::size_t output = 0) {
  const auto values = execution.output<float>(output).value();
  return {values.begin(), values.end()};
}

inline Floats run(const sg::ExecutionPlan& plan, const Floats& input, const sg::Shape& shape) {
  sg::Execution execution = plan.make_execution();
  give(execution, 0, input, shape);
  execution.compute().value();
  return floats(execution);
}

}  // namespace onnxruntime_runs
