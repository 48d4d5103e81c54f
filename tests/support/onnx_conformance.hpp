// Puts a device for ONNX operations through the conformance kit.
#pragma once

#include <string>
#include <vector>

#include "stepgraph/backends/onnxruntime/device.hpp"
#include "stepgraph/testing/conformance.hpp"
#include "support/onnx_model.hpp"

namespace support {

/// What the kit finds, or has left untested, against ONNX Runtime. Empty when all is well.
inline std::string conformance_of(const stepgraph::AnyDevice<stepgraph::onnx::Op>& device,
                                  const stepgraph::testing::ConformanceOptions& options = {}) {
  std::vector<stepgraph::testing::SampleModel<stepgraph::onnx::Op>> samples;
  for (const char* const text : {
           "odd (float[37] x, float[37] z) => (float[37] y) { a = Mul(x, z) y = Sigmoid(a) }",
           "rows (float[n,5] x, float[5] z) => (float[n,5] y) { a = Add(x, z) y = Relu(a) }",
           R"(dense (float[n,3] x) => (float[n,2] y, float[n,2] m)
                <float[3,2] w = {1, -2, 3, 0.5, -1, 2}> { m = MatMul(x, w) y = Softmax(m) })",
           R"(image (float[2,1,7,9] x) => (float[2,2,6,8] y)
                <float[2,1,2,2] w = {1, -2, 3, 0.5, -1, 2, 0, 1}, float[2] b = {0.5, -1}> {
                c = Conv(x, w, b) y = Relu(c) })",
           R"(moves (float[3,5] x, float[5,2] z) => (float[5,5] y) {
                t = Transpose(x) y = Concat<axis=1>(t, z) })",
       }) {
    const std::string graph = text;
    samples.push_back({graph.substr(0, graph.find(' ')), onnx_model(graph)});
  }
  const stepgraph::onnxruntime::Device reference({.threads = 1});
  // What ONNX Runtime's MaxPool makes of a NaN depends on its place, so this one has finite runs.
  auto& pool = samples.emplace_back("pool", onnx_model(R"(
      pool (float[2,1,7,9] x) => (float[2,2,3,4] y)
        <float[2,1,2,2] w = {1, -2, 3, 0.5, -1, 2, 0, 1}, float[2] b = {0.5, -1}> {
        c = Conv(x, w, b) r = Relu(c) y = MaxPool<kernel_shape=[2,2], strides=[2,2]>(r) })"));
  stepgraph::testing::Dice dice(1);
  for (int run = 0; run < 2; ++run) {
    std::vector<float> image(2 * 7 * 9);
    for (float& value : image) value = static_cast<float>(dice.between(-1000, 1000)) / 1000;
    pool.runs.push_back({stepgraph::testing::SampleInput::of({2, 1, 7, 9}, image)});
  }
  return to_string(
      stepgraph::testing::check_conformance(device, reference, std::move(samples), options));
}

}  // namespace support
