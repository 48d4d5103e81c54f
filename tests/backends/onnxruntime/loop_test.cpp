// Loops, interpreted and in each form that ONNX Runtime's own Loop can take over.
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "backends/onnxruntime/runs.hpp"
#include "support/catch.hpp"
#include "support/plain_runtime.hpp"

namespace onnxruntime_loop_test {

namespace sg = stepgraph;
using namespace std::chrono_literals;
using namespace onnxruntime_runs;
using support::onnx_model;

template <class T>
sg::onnx::TensorValue scalar(T value) {
  return sg::onnx::TensorValue::copy(sg::element_type_of<T>, {},
                                     std::as_bytes(std::span(&value, 1)))
      .value();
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
          sg::Execution execution = plan_for(model).make_execution();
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
  const auto model = support::load_proto(loop_of("n", "yes", "Identity(c)", 21)).value();
  sg::Execution execution = plan_for(model).make_execution();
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
  sg::Execution execution = plan_for(model).make_execution();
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

TEST_CASE("a loop gives the same values whole on ONNX Runtime and interpreted") {
  // The body declares a fixed shape for what grows, swaps two values, and reads two levels up.
  const Model model = onnx_model(R"(
    g (int64 n, float[1] x) => (float[] grown, float[] a, float[] b, float[] counts) <int64 two = {2}> {
      z = Neg(x)
      grown, a, b, counts = Loop(n, "", x, x, z) <body = body (int64 i, bool c, float[1] g0, float[1] a0, float[1] b0)
          => (bool c, float[1] g1, float[1] b0, float[1] a0, float count) {
        early = Less(i, two)
        next = If(early) <then_branch = t () => (float[1] p) { p = Add(a0, a0) },
                          else_branch = e () => (float[1] q) { q = Identity(z) }>
        g1 = Concat<axis = 0>(g0, next)
        count = Cast<to = 1>(i)
      }>
    })");
  for (const std::uint64_t seed : {0U, 1U, 2U}) {
    sg::Execution execution = plan_for(model, seed).make_execution();
    give(execution, 1, Floats{5}, {1});
    give<std::int64_t>(execution, 0, {3}, {});
    execution.compute().value();
    CHECK(floats(execution, 0) == Floats{5, 10, -10, -5});
    CHECK(floats(execution, 1) == Floats{-5});
    CHECK(floats(execution, 3) == Floats{0, 1, 2});
    give<std::int64_t>(execution, 0, {0}, {});
    execution.compute().value();
    CHECK(floats(execution, 0) == Floats{5});
    CHECK(execution.output_shape(3).value() == sg::Shape{0});
  }
}

TEST_CASE("a Scan follows its axes and directions") {
  const Model model = onnx_model(R"(
    g (float[2,n] x) => (float[] sums) <float[2] zero = {0, 0}> {
      last, sums = Scan<num_scan_inputs = 1, scan_input_axes = [-1], scan_input_directions = [1],
                        scan_output_axes = [1], scan_output_directions = [1],
                        body = b (float[2] s, float[2] column) => (float[2] t, float[2] t) { t = Add(s, column) }>(zero, x)
    })");
  for (const std::uint64_t seed : {0U, 1U}) {
    CHECK(run(plan_for(model, seed), {1, 2, 3, 10, 20, 30}, {2, 3}) == Floats{6, 5, 3, 60, 50, 30});
  }
}

TEST_CASE("limits and deadlines reach a loop that ONNX Runtime runs whole") {
  const sg::ExecutionPlan plan = plan_for(onnx_model(R"(
    g (float limit) => (float y) <float one = {1}, bool yes = {1}> {
      y = Loop("", yes, one) <body = b (int64 i, bool c, float v) => (bool more, float w) {
        w = Add(v, one)
        same = Equal(w, limit)
        more = Not(same)
      }>
    })"));
  REQUIRE(plan.schedule().step_count() == 1);
  sg::Execution execution = plan.make_execution();
  const auto failure = [&](const sg::RunOptions& options) {
    const sg::Status status = execution.compute(options);
    REQUIRE(!status);
    return status.error().code();
  };
  give(execution, 0, Floats{-1}, {});
  CHECK(failure({.loop_limits = {.trips = 100}}) == sg::ErrorCode::loop_limit);
  CHECK(failure({.loop_limits = {.time = 5ms}}) == sg::ErrorCode::loop_limit);
  CHECK(failure({.deadline = 5ms}) == sg::ErrorCode::deadline_missed);
  const sg::Fence done = execution.start().value();
  while (!done.wait_for(5ms)) execution.cancel();
  CHECK(done.wait().error().code() == sg::ErrorCode::cancelled);
  give(execution, 0, Floats{11}, {});
  CHECK(failure({.loop_limits = {.trips = 9}}) == sg::ErrorCode::loop_limit);
  execution.compute({.loop_limits = {.trips = 10}}).value();
  CHECK(floats(execution) == Floats{11});
}

TEST_CASE("a model with a sequence in a loop runs, however it is split") {
  const Model model = onnx_model(R"(
    g (float[2] x) => (float[] y) <int64 three = {3}> {
      empty = SequenceEmpty()
      start = Neg(x)
      list = Loop(three, "", empty) <body = b (int64 i, bool c, seq(float[2]) s) => (bool c, seq(float[2]) t) {
        t = SequenceInsert(s, start)
      }>
      joined = ConcatFromSequence<axis = 0>(list)
      y = Abs(joined)
    })");
  for (const std::uint64_t seed : {0U, 1U, 2U, 3U})
    CHECK(run(plan_for(model, seed), {1, 2}, {2}) == Floats{1, 2, 1, 2, 1, 2});
}

}  // namespace onnxruntime_loop_test
