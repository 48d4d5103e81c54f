// The times of the kernels within ONNX Runtime's steps.
#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "stepgraph/backends/onnxruntime/device.hpp"
#include "stepgraph/stepgraph.hpp"
#include "support/catch.hpp"
#include "support/onnx_files.hpp"
#include "support/onnx_model.hpp"

namespace onnxruntime_profile_test {

namespace sg = stepgraph;
using Counts = std::map<std::string, int>;

/// Runs a model whose inputs are floats of fixed shapes, on ones.
struct Trial {
  explicit Trial(const sg::ExecutionPlan& of) : plan(of), execution(of.make_execution()) {
    for (std::size_t i = 0; const sg::Operand input : plan.graph().inputs())
      execution.set_input(i++, std::span(ones).first(input.type().nominal_bytes() / 4)).value();
  }

  /// How often each kernel ran, by the labels of its operations.
  Counts profile(const sg::RunOptions& options = {.profile = true}) {
    execution.compute(options).value();
    Counts counts;
    for (const sg::Timing& timing : execution.timings()) {
      if (!timing.is_kernel || !timing.operation) continue;
      std::string labels(plan.graph().operation(*timing.operation).label());
      for (const auto id : timing.fused)
        labels.append("+").append(plan.graph().operation(id).label());
      ++counts[labels];
    }
    return counts;
  }
  float result() const { return execution.output<float>(0).value()[0]; }

  sg::ExecutionPlan plan;
  std::vector<float> ones = std::vector<float>(1024, 1);
  sg::Execution execution;
};

sg::ExecutionPlan plan_of(const onnx::ModelProto& proto, const sg::ScheduleOptions& options = {}) {
  const sg::onnxruntime::Device device({.threads = 2});
  return sg::compile(support::load_proto(proto, {.fold_on = device}).value(),
                     sg::DeviceSet{device, device}, {.schedule = options, .fallback = false})
      .value();
}

onnx::ModelProto convolution() {
  return support::onnx_proto(R"(g (float[1,16,4,4] x) => (float[] y) <int64[4] s = {16,16,1,1}> {
      w = ConstantOfShape<value = float[1] {2}>(s)  c = Conv(x, w)  r = Relu(c)  y = Neg(r) })");
}

onnx::ModelProto loop_of(int trips) {
  return support::onnx_proto(R"(g (float[1] x) => (float[] y) <int64 n = {)" +
                             std::to_string(trips) + R"(}, int64 two = {2}> {
      y = Loop(n, "", x) <body = b (int64 i, bool c, float[1] v) => (bool c, float[1] u) {
        early = Less(i, two)
        u = If(early) <then_branch = t () => (float[1] p) { q = Abs(v)  p = Sum(q, v) },
                       else_branch = e () => (float[1] r) { s = Neg(v)  r = Max(s, v) }>
      }> })");
}

TEST_CASE("a profile gives ONNX Runtime's kernels, with the operations fused into each") {
  Trial trial(plan_of(convolution()));
  for (int run = 0; run < 3; ++run) {
    CHECK(trial.profile() == Counts{{"Conv+Relu", 1}, {"Neg", 1}});
    CHECK(trial.result() == -32);
    const std::span<const sg::Timing> timings = trial.execution.timings();
    CHECK(!timings[0].is_kernel);
    CHECK(std::ranges::is_sorted(timings, {}, &sg::Timing::start));
    CHECK(timings.back().start + timings.back().duration <= timings[0].start + timings[0].duration);
    CHECK(trial.profile({.timing = true}).empty());
  }
}

TEST_CASE("a profile follows a fused node that has lost its name, and takes any name") {
  onnx::ModelProto proto = support::onnx_proto(R"(g (float[1,2,2] x) => (float[] y)
      <float[2,2] w = {1,2,3,4}, float[2] b = {1,2}> {
      p = MatMul(x, w)  a = Add(p, b)  s = Sigmoid(a)  m = Mul(a, s)  y = Neg(m) })");
  const std::string odd = "\"dur\" :9\n\\_kernel_time\"\xff";
  proto.mutable_graph()->mutable_node(4)->set_output(0, odd);
  proto.mutable_graph()->mutable_output(0)->set_name(odd);
  CHECK(Trial(plan_of(proto)).profile() ==
        Counts{{"MatMul+Add", 1}, {"Sigmoid+Mul", 1}, {"Neg", 1}});
}

TEST_CASE("a profile has each trip of a loop, and only the branch that was taken") {
  Trial whole(plan_of(loop_of(5), {.placement = sg::Placement::priority}));
  REQUIRE(whole.plan.schedule().step_count() == 1);
  Counts counts = whole.profile();
  CHECK((counts["Abs"] == 2 && counts["Sum"] == 2 && counts["Neg"] == 3 && counts["Max"] == 3));
  CHECK(counts["If"] == 5);
  CHECK(whole.result() == 4);
}

TEST_CASE("a profile stops in a long loop, and the loop goes on") {
  Trial trial(plan_of(loop_of(30'000), {.placement = sg::Placement::priority}));
  const int profiled = trial.profile()["If"];
  CHECK((profiled > 1000 && profiled < 30'000));
  CHECK(trial.result() == 4);
}

TEST_CASE("executions of one plan are profiled at once, each by itself") {
  const sg::ExecutionPlan plan = plan_of(convolution());
  std::array<Counts, 3> counts;
  {
    std::vector<std::jthread> threads;
    for (Counts& each : counts) threads.emplace_back([&] { each = Trial(plan).profile(); });
  }
  for (const Counts& each : counts) CHECK(each == Counts{{"Conv+Relu", 1}, {"Neg", 1}});
}

TEST_CASE("each input of a stream has its own profile") {
  const Trial trial(plan_of(convolution()));
  sg::Stream stream = trial.plan.make_stream({.in_flight = 2}).value();
  for (int round = 0; round < 2; ++round) {
    for (const bool profile : {true, false}) {
      stream.push({{"x", std::span(trial.ones).first(256)}}, {.timing = true, .profile = profile})
          .value();
    }
    for (const bool profile : {true, false}) {
      stream.pop().value().value();
      CHECK(std::ranges::count_if(stream.timings(), [](const sg::Timing& timing) {
              return timing.operation.has_value();
            }) == (profile ? 2 : 0));
    }
  }
}

TEST_CASE("a profile leaves no file, and a run does without one that cannot be written") {
  const support::OnnxFolder folder;
  Trial trial(plan_of(convolution()));
  const char* set = std::getenv("TMPDIR");
  const std::string before = set != nullptr ? set : "";
  ::setenv("TMPDIR", (folder / "").c_str(), 1);
  CHECK(trial.profile().size() == 2);
  CHECK(std::filesystem::is_empty(folder / ""));
  ::setenv("TMPDIR", (folder / "absent").c_str(), 1);
  CHECK(trial.profile().empty());
  CHECK(trial.result() == -32);
  set != nullptr ? ::setenv("TMPDIR", before.c_str(), 1) : ::unsetenv("TMPDIR");
}

}  // namespace onnxruntime_profile_test
