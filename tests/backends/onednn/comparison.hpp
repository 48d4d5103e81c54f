// Runs a model on oneDNN alone and on ONNX Runtime alone, and compares the results.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "stepgraph/backends/onednn/device.hpp"
#include "stepgraph/backends/onnxruntime/device.hpp"
#include "stepgraph/stepgraph.hpp"
#include "support/catch.hpp"
#include "support/onnx_model.hpp"

namespace onednn_support {

namespace sg = stepgraph;
using Model = sg::Model<sg::onnx::Op>;
using Shapes = std::vector<sg::Shape>;

inline std::vector<float> random_values(std::size_t length, float least, std::mt19937& random) {
  std::vector<float> values(length);
  for (float& value : values) value = std::uniform_real_distribution<float>(least, 1)(random);
  return values;
}

/// A graph with one output, `y`, whose shape is left to inference.
inline std::string graph(const std::string& inputs, const std::string& body,
                         const std::string& constants = "") {
  const std::string initializers = constants.empty() ? "" : "<" + constants + ">";
  return "g (" + inputs + ") => (float[] y) " + initializers + " { " + body + " }";
}

/// An input whose name starts with a capital becomes a random constant, positive if it is `P`.
inline Model model_of(const std::string& text, int opset = 21) {
  onnx::ModelProto proto = support::onnx_proto(text, opset);
  auto& inputs = *proto.mutable_graph()->mutable_input();
  std::mt19937 random(1);
  for (auto input = inputs.begin(); input != inputs.end();) {
    if (input->name()[0] > 'Z') {
      ++input;
      continue;
    }
    onnx::TensorProto& weights = *proto.mutable_graph()->add_initializer();
    weights.set_name(input->name());
    weights.set_data_type(onnx::TensorProto::FLOAT);
    std::size_t length = 1;
    for (const auto& dimension : input->type().tensor_type().shape().dim()) {
      weights.add_dims(dimension.dim_value());
      length *= static_cast<std::size_t>(dimension.dim_value());
    }
    const auto values = random_values(length, input->name() == "P" ? 0.2F : -1, random);
    weights.mutable_float_data()->Add(values.begin(), values.end());
    input = inputs.erase(input);
  }
  return support::load_proto(proto).value();
}

/// Each output's dimensions, and then its elements.
using Results = std::vector<std::vector<float>>;

/// Changes the random values of the input with this number.
using Edit = std::function<void(std::size_t, std::vector<float>&)>;

/// The inputs depend on their shapes alone. With no shapes, they have those of the model.
template <class Execution>
Results results_of(const Model& model, Execution& execution, const Shapes& shapes,
                   const Edit& edit = {}) {
  const sg::Graph graph(model.data());
  std::mt19937 random(2);
  std::vector<std::vector<float>> inputs;
  for (const sg::Operand input : graph.inputs()) {
    const sg::Shape shape = shapes.empty() ? sg::Shape(input.shape()) : shapes[inputs.size()];
    inputs.push_back(random_values(shape.elements(), -1, random));
    if (edit) edit(inputs.size() - 1, inputs.back());
    execution.set_input(input.name(), std::span<const float>(inputs.back()), shape).value();
  }
  execution.compute().value();
  Results results;
  for (std::size_t k = 0; k < graph.outputs().size(); ++k) {
    const sg::Shape shape = execution.output_shape(graph.output_name(k)).value();
    const auto values = execution.template output<float>(graph.output_name(k)).value();
    results.emplace_back(shape.begin(), shape.end());
    results.emplace_back(values.begin(), values.end());
  }
  return results;
}

inline void check_close(const Results& actual, const Results& expected) {
  for (std::size_t k = 0; k < expected.size(); ++k) {
    CHECK(actual[k].size() == expected[k].size());
    if (actual[k].size() != expected[k].size()) return;
    float largest = 0;
    for (const float value : expected[k]) largest = std::max(largest, std::abs(value));
    std::size_t wrong = 0;
    for (std::size_t i = 0; i < expected[k].size(); ++i) {
      if (!(std::abs(actual[k][i] - expected[k][i]) <= 5e-5F * largest)) ++wrong;
    }
    INFO((k % 2 == 0 ? "the shape of output " : "the values of output ") << k / 2);
    CHECK(wrong == 0);
  }
}

template <class... Devices>
auto plan_on(const Model& model, const Devices&... devices) {
  return sg::compile(model, sg::DeviceSet{devices...}, {.fallback = false}).value();
}

inline auto on_reference(const Model& model) {
  static const sg::onnxruntime::Device reference({.threads = 1});
  return plan_on(model, reference).make_execution();
}

inline Results expected_of(const Model& model, const Shapes& shapes) {
  auto execution = on_reference(model);
  return results_of(model, execution, shapes);
}

/// With no other device in the plan, all the work is oneDNN's. One execution takes all the runs.
inline sg::onednn::Statistics compare(const std::string& text,
                                      const std::vector<Shapes>& runs = {{}}, int opset = 21) {
  INFO(text);
  const Model model = model_of(text, opset);
  const sg::onednn::Device device({.threads = 2});
  auto execution = plan_on(model, device).make_execution();
  for (const Shapes& shapes : runs) {
    check_close(results_of(model, execution, shapes), expected_of(model, shapes));
  }
  CHECK(device.statistics().programs > 0);
  CHECK(device.statistics().reference_primitives == 0);
  CHECK(device.statistics().strict_runs == 0);
  return device.statistics();
}

}  // namespace onednn_support
