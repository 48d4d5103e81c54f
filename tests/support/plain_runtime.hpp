// The same model and inputs on plain ONNX Runtime, with its optimiser off, and through the library.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "stepgraph/backends/onnxruntime/device.hpp"
#include "stepgraph/backends/onnxruntime/objects.hpp"
#include "support/onnx_model.hpp"

namespace support {

using Tensors = std::vector<stepgraph::onnx::TensorValue>;

/// Nothing if ONNX Runtime refuses the model or the inputs. A device must have made the
/// environment.
inline std::optional<Tensors> run_plain(const onnx::ModelProto& model, const Tensors& inputs) {
  namespace work = stepgraph::detail;
  try {
    const Ort::Env env(ORT_LOGGING_LEVEL_FATAL);
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(1).SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
    options.SetGraphOptimizationLevel(ORT_DISABLE_ALL);
    const std::string bytes = model.SerializeAsString();
    Ort::Session session(env, bytes.data(), bytes.size(), options);
    Ort::IoBinding binding(session);
    for (int i = 0; const auto& input : inputs) {
      binding.BindInput(model.graph().input(i++).name().c_str(),
                        work::ort::to_value(work::make_tensor_proto(
                            input.element_type(), input.shape(), input.values())));
    }
    const auto host = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
    for (const auto& output : model.graph().output())
      binding.BindOutput(output.name().c_str(), host);
    session.Run(Ort::RunOptions(), binding);
    Tensors outputs;
    for (const Ort::Value& value : binding.GetOutputValues()) {
      onnx::TensorProto proto = work::ort::to_tensor_proto(value);
      outputs.push_back(work::take_tensor(proto).value());
    }
    return outputs;
  } catch (const Ort::Exception&) {
    return std::nullopt;
  }
}

inline Tensors run_once(stepgraph::Execution& execution, stepgraph::Graph graph,
                        const Tensors& inputs) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    execution.set_input(i, inputs[i].memory(), inputs[i].shape()).value();
  }
  execution.compute().value();
  Tensors outputs;
  for (const stepgraph::Operand output : graph.outputs()) {
    outputs.push_back(
        stepgraph::onnx::TensorValue::copy(output.type().element_type(),
                                           execution.output_shape(outputs.size()).value(),
                                           execution.output(outputs.size()).value())
            .value());
  }
  return outputs;
}

/// Empty if the types and shapes are equal, and the values too, but for the rounding of floats.
inline std::string difference(const Tensors& actual, const Tensors& expected) {
  const auto is_close = [](float a, float b) {
    return a == b || (std::isnan(a) && std::isnan(b)) ||
           std::abs(a - b) <= 1e-4F + (1e-3F * std::abs(b));
  };
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const auto& got = actual.at(i);
    const auto& wanted = expected[i];
    const std::string output = "output " + std::to_string(i);
    if (got.element_type() != wanted.element_type()) return output + " has another type";
    if (got.shape() != wanted.shape())
      return output + " is " + to_string(got.shape()) + ", not " + to_string(wanted.shape());
    const bool same =
        got.element_type() == stepgraph::ElementType::f32
            ? std::ranges::equal(got.values<float>(), wanted.values<float>(), is_close)
            : std::ranges::equal(got.values(), wanted.values());
    if (!same) return output + " has other values";
  }
  return {};
}

}  // namespace support
