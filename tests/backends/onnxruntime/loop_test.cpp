// Loops that ONNX Runtime runs whole, in each form that its own Loop can take over.
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/plain_runtime.hpp"

namespace onnxruntime_loop_test {

namespace sg = stepgraph;

template <class T>
sg::onnx::TensorValue scalar(T value) {
  return sg::onnx::TensorValue::copy(sg::element_type_of<T>, {},
                                     std::as_bytes(std::span(&value, 1)))
      .value();
}

sg::Execution whole(const sg::Model<sg::onnx::Op>& model) {
  return sg::compile(model, sg::DeviceSet{sg::onnxruntime::Device({.threads = 1})},
                     {.schedule = {.placement = sg::Placement::priority}, .fallback = false})
      .value()
      .make_execution();
}

onnx::ModelProto loop_of(const std::string& count, const std::string& start,
                         const std::string& next, int opset) {
  return support::onnx_proto(
      "g (int64 n, bool go, float x) => (float[] y, float[] rows)"
      " <int64 none = {0}, int64 three = {3}, bool yes = {1}, bool no = {0}, float most = {5}> {"
      " y, rows = Loop(" +
          count + ", " + start +
          ", x) <body = b (int64 i, bool c, float v)"
          " => (bool d, float u, float r) { u = Add(v, x)  r = Cast<to = 1>(i)  d = " +
          next + " }> }",
      opset);
}

TEST_CASE("a loop makes plain ONNX Runtime's trips, whatever gives its count and its conditions") {
  const sg::onnxruntime::Device environment;
  for (const int opset : {10, 21}) {
    for (const std::string count : {"\"\"", "n", "none", "three"}) {
      for (const std::string start : {"go", "yes", "no"}) {
        for (const std::string next : {"Identity(c)", "Identity(no)", "Less(u, most)"}) {
          if (count == "\"\"" && next == "Identity(c)") continue;
          const onnx::ModelProto proto = loop_of(count, start, next, opset);
          const auto model = support::load_proto(proto).value();
          sg::Execution execution = whole(model);
          for (const std::int64_t n : {-1, 0, 1, 9}) {
            for (const bool go : {false, true}) {
              INFO(count << ", " << start << ", " << next << " in " << opset << ": " << n << go);
              const support::Tensors inputs{scalar(n), scalar(go), scalar(1.0F)};
              CHECK(support::difference(support::run_once(execution, model.graph(), inputs),
                                        support::run_plain(proto, inputs).value()) ==
                    std::string());
            }
          }
        }
      }
    }
  }
}

TEST_CASE("the limits hold for a loop that ONNX Runtime counts itself") {
  using namespace std::chrono_literals;
  const auto model = support::load_proto(loop_of("n", "yes", "Identity(c)", 21)).value();
  sg::Execution execution = whole(model);
  support::run_once(execution, model.graph(),
                    {scalar<std::int64_t>(10), scalar(true), scalar(1.0F)});
  CHECK(execution.compute({.loop_limits = {.trips = 10}}).has_value());
  CHECK(execution.compute({.loop_limits = {.trips = 9}}).error().code() ==
        sg::ErrorCode::loop_limit);
  execution.set_input("n", scalar(std::int64_t{1} << 40).memory(), {}).value();
  CHECK(execution.compute({.loop_limits = {.time = 5ms}}).error().code() ==
        sg::ErrorCode::loop_limit);
  CHECK(execution.compute({.deadline = 5ms}).error().code() == sg::ErrorCode::deadline_missed);
}

TEST_CASE("large outputs of unknown size outlive the inputs, and can be fed back") {
  const auto model = support::onnx_model(R"(g (float[n] x, int64 trips) => (float[] y, float[] z) {
    y, z = Loop(trips, "", x, x) <body = b (int64 i, bool c, float[] v, float[] w)
        => (bool c, float[] u, float[] u) { u = Add(v, w) }> })");
  sg::Execution execution = whole(model);
  for (const std::int64_t trips : {0, 2, 0}) {
    std::vector<float> x(5000, 1);
    execution.set_input("x", x, {x.size()}).value();
    execution.set_input("trips", scalar(trips).memory(), {}).value();
    execution.compute().value();
    x.assign(x.size(), -1);
    for (const char* name : {"y", "z"}) {
      const auto values = execution.output<float>(name).value();
      CHECK(std::ranges::count(values, trips == 0 ? 1.0F : 4.0F) == 5000);
    }
    execution.set_input("x", execution.output<float>("y").value(), {x.size()}).value();
    execution.compute().value();
    CHECK(std::ranges::count(execution.output<float>("z").value(), trips == 0 ? 1.0F : 16.0F) ==
          5000);
  }
}

}  // namespace onnxruntime_loop_test
