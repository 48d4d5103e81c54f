// A program from outside the project that runs an ONNX model. Its argument is the onnx package's
// test data folder.
#include <algorithm>
#include <numeric>
#include <span>
#include <stepgraph/backends/onnxruntime/device.hpp>
#include <stepgraph/stepgraph.hpp>
#include <vector>

#include "load.hpp"

namespace sg = stepgraph;

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const auto plan = sg::compile(load_relu(argv[1]), sg::DeviceSet{sg::onnxruntime::Device{}});
  auto execution = plan.value().make_execution();
  std::vector<float> x(60);
  std::iota(x.begin(), x.end(), -30.0F);
  execution.set_input("x", std::span{x}, {3, 4, 5}).value();
  execution.compute().value();
  const auto is_relu = [](float y, float of) { return y == std::max(of, 0.0F); };
  return std::ranges::equal(execution.output<float>("y").value(), x, is_relu) ? 0 : 1;
}
