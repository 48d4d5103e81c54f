// The schedules in onnx_v1/ were saved by release 0.1, for the models beside them, on oneDNN and
// ONNX Runtime by priority, with the product `moved` pinned to the second. They must load in every
// later release: never edit them.
#include <cstdlib>
#include <map>

#include "stepgraph/backends/onednn/device.hpp"
#include "stepgraph/tune/schedule_file.hpp"
#include "support/catch.hpp"
#include "support/onnx_files.hpp"
#include "support/plain_runtime.hpp"
#include "tune/files.hpp"

namespace onnx_schedule_test {

namespace sg = stepgraph;

std::filesystem::path stored(const std::string& name) {
  const char* const folder =
      std::getenv("STEPGRAPH_ONNX_SCHEDULES");  // NOLINT(concurrency-mt-unsafe)
  REQUIRE(folder != nullptr);
  return std::filesystem::path(folder) / name;
}

struct Rig {
  explicit Rig(const std::string& name)
      : proto(support::onnx_proto(simulation::read(stored(name + ".onnxtxt")))) {}

  sg::Compiler compiler(bool folds = true) const {
    sg::onnx::LoadOptions options;
    if (folds) options.fold_on = devices.back();
    return {support::load_proto(proto, options).value(), devices, {.fallback = false}};
  }

  void check(const sg::ExecutionPlan& plan) const {
    std::map<std::string_view, std::uint32_t> device_of;
    for (std::uint32_t part = 0; part < plan.partition().size(); ++part) {
      for (const std::uint32_t id : plan.partition().operations(part)) {
        device_of[plan.graph().operation(id).output(0).name()] = plan.partition().device(part);
      }
    }
    CHECK(device_of.at("kept") == 0);
    CHECK(device_of.at("moved") == 1);
    support::Tensors inputs;
    for (const sg::Operand input : plan.graph().inputs()) {
      const sg::Shape shape{2, input.shape()[1]};
      std::vector<float> values(shape.elements());
      std::iota(values.begin(), values.end(), -1.5F);
      inputs.push_back(
          sg::onnx::TensorValue::copy(sg::ElementType::f32, shape, std::as_bytes(std::span(values)))
              .value());
    }
    sg::Execution execution = plan.make_execution();
    CHECK(support::difference(support::run_once(execution, plan.graph(), inputs),
                              support::run_plain(proto, inputs).value())
              .empty());
  }

  sg::Devices<sg::onnx::Op> devices{sg::onednn::Device({.threads = 1}),
                                    sg::onnxruntime::Device({.threads = 1})};
  onnx::ModelProto proto;
};

TEST_CASE("schedules that release 0.1 saved for ONNX models load, with their placement") {
  for (const std::string name : {"loops", "heads", "namesakes", "contrib"}) {
    INFO(name);
    const Rig rig(name);
    rig.check(sg::load_schedule(rig.compiler(), stored(name + ".json")).value());
  }
}

TEST_CASE("a schedule outlasts a change in what is folded, and fits no other model") {
  const support::OnnxFolder folder;
  const Rig rig("heads");
  sg::save_schedule(sg::load_schedule(rig.compiler(), stored("heads.json")).value(),
                    folder / "s.json")
      .value();
  REQUIRE(rig.compiler(false).graph().operation_count() > rig.compiler().graph().operation_count());
  rig.check(sg::load_schedule(rig.compiler(false), folder / "s.json").value());
  CHECK(support::refused_with(sg::load_schedule(Rig("loops").compiler(), folder / "s.json"),
                              "a model of 12 operations"));
}

}  // namespace onnx_schedule_test
