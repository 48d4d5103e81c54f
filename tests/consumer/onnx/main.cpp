// A program from outside the project that runs an ONNX model. Its argument is the onnx package's
// test of Relu: from `x` to `y`, both of shape 3x4x5.
#include <algorithm>
#include <numeric>
#include <span>
#include <stepgraph/backends/onnxruntime/device.hpp>
#include <stepgraph/onnx/load.hpp>
#include <stepgraph/stepgraph.hpp>
#include <vector>

namespace sg = stepgraph;

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const auto plan =
      sg::compile(sg::onnx::load(argv[1]).value(), sg::DeviceSet{sg::onnxruntime::Device{}});
  auto execution = plan.value().make_execution();
  std::vector<float> x(60);
  std::iota(x.begin(), x.end(), -30.0F);
  execution.set_input("x", std::span{x}, {3, 4, 5}).value();
  execution.compute().value();
  const auto is_relu = [](float y, float of) { return y == std::max(of, 0.0F); };
  return std::ranges::equal(execution.output<float>("y").value(), x, is_relu) ? 0 : 1;
}
