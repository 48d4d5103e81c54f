// ONNX's node tests, split at random with fallback off. A case counts if plain ONNX Runtime passes
// it.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <map>
#include <set>
#include <string>

#include "backends/onnxruntime/case_folder.hpp"
#include "support/catch.hpp"

#ifdef STEPGRAPH_HAS_ONEDNN
#include "stepgraph/backends/onednn/device.hpp"
#endif

namespace node_suite_test {

namespace sg = stepgraph;
using Devices = sg::Devices<sg::onnx::Op>;

/// Unless the model has objects, no device may have taken a whole If or While.
void check_interpreted(const sg::ExecutionPlan& plan) {
  std::size_t operations = 0;
  for (std::uint32_t id = 0; id < plan.graph().operand_count(); ++id) {
    if (plan.graph().operand(id).type().element_type() == sg::ElementType::object) return;
  }
  for (std::uint32_t id = 0; id < plan.graph().operation_count(); ++id) {
    const sg::Operation operation = plan.graph().operation(id);
    CHECK(!std::set<std::string_view>{"Loop", "Scan"}.contains(operation.label()));
    operations += operation.kind() != sg::OperationKind::ordinary ? 1U : 0U;
  }
  std::size_t steps = 0;
  for (std::uint32_t i = 0; i < plan.schedule().step_count(); ++i) {
    const sg::StepKind kind = plan.schedule().step(i).kind();
    steps += kind == sg::StepKind::if_then_else || kind == sg::StepKind::while_loop ? 1U : 0U;
  }
  CHECK(steps == operations);
}

TEST_CASE("ONNX's node tests pass when split at random") {
  const char* data = std::getenv("STEPGRAPH_ONNX_TEST_DATA");
  if (data == nullptr) SKIP("STEPGRAPH_ONNX_TEST_DATA does not name the onnx package's test data");
  const sg::onnxruntime::Device runtime({.threads = 1});
  std::map<std::string, Devices> sets{{"onnxruntime,onnxruntime", {runtime, runtime}}};
#ifdef STEPGRAPH_HAS_ONEDNN
  sets["onednn,onnxruntime"] = {sg::onednn::Device({.threads = 1}), runtime};
#endif
  const Ort::Env env(ORT_LOGGING_LEVEL_FATAL);
  const std::set<std::filesystem::path> folders(
      std::filesystem::directory_iterator(std::filesystem::path(data) / "node"), {});
  std::uint64_t counted = 0;
  std::uint64_t numeric = 0;
  for (const auto& folder : folders) {
    const case_folder::Case test(folder);
    if (!test.run_plain(env)) continue;
    ++counted;
    numeric += test.is_numeric() ? 1U : 0U;
    for (const auto& [name, devices] : sets) {
      INFO(folder.filename() << " on " << name);
      const sg::Status status = test.run_split(devices, counted, check_interpreted);
      INFO((status ? "" : status.error().message()));
      CHECK(status.has_value());
    }
  }
  CHECK(numeric > 1000);
  std::cout << "Plain ONNX Runtime passes " << counted << " of " << folders.size()
            << " node tests, " << numeric << " over numeric tensors.\n";
}

}  // namespace node_suite_test
