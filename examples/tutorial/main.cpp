// Runs an ONNX case folder on MyNpu, with ONNX Runtime as the fallback, and checks its first
// output.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <exception>
#include <filesystem>
#include <iostream>
#include <string>

#include "my_npu.hpp"
#include "stepgraph/backends/onnxruntime/device.hpp"
#include "stepgraph/onnx/load.hpp"
#include "stepgraph/onnx/tensor_file.hpp"
#include "stepgraph/stepgraph.hpp"

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: tutorial CASE_DIR\n";
    return 2;
  }
  const std::filesystem::path folder = argv[1];
  const sg::onnxruntime::Device fallback;
  const auto model = sg::onnx::load(folder / "model.onnx", {.fold_on = fallback}).value();
  const auto plan = sg::compile(model, sg::DeviceSet{MyNpu{}, fallback}).value();
  std::cout << sg::explain(plan);

  const auto read = [&](const std::string& name) {
    return sg::onnx::read_tensor(folder / "test_data_set_0" / (name + ".pb")).value();
  };
  sg::Execution execution = plan.make_execution();
  for (std::size_t i = 0; i < plan.graph().inputs().size(); ++i) {
    const sg::onnx::TensorValue input = read("input_" + std::to_string(i));
    execution.set_input(i, input.memory(), input.shape()).value();
  }
  execution.compute().value();

  const sg::onnx::TensorValue expected = read("output_0");
  const auto close = [](float a, float b) { return std::abs(a - b) <= 1e-3F * (1 + std::abs(b)); };
  const bool right =
      std::ranges::equal(execution.output<float>(0).value(), expected.values<float>(), close);
  std::cout << "\nThe result is " << (right ? "right" : "wrong") << ", after "
            << execution.fallback_count() << " fallbacks.\n";
  return right && execution.fallback_count() == 0 ? 0 : 1;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
