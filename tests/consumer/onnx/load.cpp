// A second translation unit, in which anything that the library defines twice would clash.
#include "load.hpp"

#include <filesystem>
#include <stepgraph/backends/onnxruntime/device.hpp>

stepgraph::Model<stepgraph::onnx::Op> load_relu(const char* test_data) {
  const auto path = std::filesystem::path(test_data) / "node/test_relu/model.onnx";
  return stepgraph::onnx::load(path).value();
}
