// The OpenCL device in a plan: what stays in its memory, its limits, and its saved kernels.
#include <cstddef>
#include <cstdint>
#include <future>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "backends/opencl/trial.hpp"
#include "support/onnx_conformance.hpp"

namespace opencl_device_test {

using namespace opencl_support;

constexpr const char* scaling = R"(g (float[4] x) => (float[4] y) <float[4] w = {1, 2, 3, 4}> {
  a = Neg(x) b = Abs(a) y = Mul(b, w) })";

struct Traffic {
  std::uint64_t up;
  std::uint64_t down;
  friend bool operator==(Traffic, Traffic) = default;
};

template <class Work>
Traffic traffic_of(const Work& work) {
  const sg::opencl::Statistics before = shared_device().statistics();
  work();
  const sg::opencl::Statistics after = shared_device().statistics();
  return {after.uploaded_bytes - before.uploaded_bytes,
          after.downloaded_bytes - before.downloaded_bytes};
}

TEST_CASE("opencl: a device that is not there is an error value") {
  const auto device = sg::opencl::Device::open({.index = 1000});
  REQUIRE(!device);
  CHECK(device.error().code() == sg::ErrorCode::unsupported);
}

TEST_CASE("opencl: weights go up once for two plans") {
  const auto model = support::onnx_model(scaling);
  std::vector<sg::ExecutionPlan> plans;
  const auto add_plan = [&] { plans.push_back(plan_for(model, {shared_device()})); };
  CHECK(traffic_of(add_plan) == Traffic{16, 0});
  CHECK(traffic_of(add_plan) == Traffic{0, 0});
}

TEST_CASE("opencl: a growing state stays on the device") {
  const auto model = support::onnx_model(
      R"(g (float[1,4] x, float[?,4] past) => (float[1,4] y, float[?,4] present) {
           present = Concat<axis=0>(past, x)
           scores = Gemm<transB=1>(x, present) weights = Softmax(scores)
           y = MatMul(weights, present) })",
      {.states = {{"past", "present"}}});
  Trial trial(model);
  trial.run();
  for (int step = 0; step < 5; ++step) CHECK(traffic_of([&] { trial.run(); }) == Traffic{16, 16});
}

TEST_CASE("opencl: a loop's values stay on the device") {
  const auto model = support::onnx_model(R"(g (float[64] x, float[64] k) => (float[64] y) {
    trips = Constant<value_int=20>()
    y = Loop(trips, , x) <body = body (int64 i, bool go, float[64] v) => (bool on, float[64] next) {
      on = Identity(go) sum = Add(v, k) next = Tanh(sum) }> })");
  Trial trial(model, {shared_device(), reference_device()});
  const std::uint64_t before = shared_device().statistics().operations;
  CHECK(traffic_of([&] { trial.run(); }) == Traffic{512, 256});
  CHECK(shared_device().statistics().operations - before >= 40);
}

TEST_CASE("opencl: one run's output is the next one's input, with no copy") {
  const sg::ExecutionPlan plan = plan_for(support::onnx_model(scaling), {shared_device()});
  sg::Memory from = plan.allocate({.inputs = {"x"}, .outputs = {"y"}}).value();
  sg::Memory to = plan.allocate({.inputs = {"x"}, .outputs = {"y"}}).value();
  REQUIRE(shared_device().memory_space().contains(from));
  sg::Execution execution = plan.make_execution();
  const Floats ones(4, 1);
  execution.set_input("x", ones).value();
  execution.set_output("y", from).value();
  CHECK(traffic_of([&] { execution.compute().value(); }) == Traffic{16, 0});
  for (int run = 0; run < 2; ++run, std::swap(from, to)) {
    execution.set_input("x", from).value();
    execution.set_output("y", to).value();
    CHECK(traffic_of([&] { execution.compute().value(); }) == Traffic{0, 0});
  }
  execution.set_input("x", from).value();
  execution.unset_output("y").value();
  execution.compute().value();
  CHECK(output_of(execution) == Floats{1, 16, 81, 256});
}

TEST_CASE("opencl: many executions of one plan at once") {
  const auto model = support::onnx_model(R"(g (float[?,2] x) => (float[?,2] y)
    <float[2,2] w = {1, 2, 3, 4}> { a = Neg(x) b = MatMul(a, w) y = Sub(x, b) })");
  const sg::ExecutionPlan plan = plan_for(model, {shared_device()});
  const auto is_always_right = [&plan](float value) {
    sg::Execution execution = plan.make_execution();
    Floats expected;
    for (std::size_t rows = 1; rows <= 25; ++rows) {
      const Floats input(2 * rows, value);
      expected.insert(expected.end(), {5 * value, 7 * value});
      execution.set_input("x", input).value();
      if (!execution.compute() || output_of(execution) != expected) return false;
    }
    return true;
  };
  std::vector<std::future<bool>> threads;
  for (const float value : {1.0F, 2.0F, 3.0F, 4.0F}) {
    threads.push_back(std::async(std::launch::async, is_always_right, value));
  }
  for (std::future<bool>& thread : threads) CHECK(thread.get());
}

TEST_CASE("opencl: it keeps to its allocation limit") {
  const sg::opencl::Device small = open_or_skip({.largest_allocation = 4096});
  CHECK(small.allocate(4096).value().size() == 4096);
  CHECK(small.allocate(4097).error().code() == sg::ErrorCode::out_of_memory);
  CHECK(!shared_device().allocate(shared_device().memory_space().largest_allocation() + 1));

  const auto large = support::onnx_model("g (float[1025] x) => (float[1025] y) { y = Neg(x) }");
  CHECK(small.supports(large.operation(0)).reason() ==
        "f32[1025] is larger than the 4096 bytes of one allocation");

  // Each temporary fits, but no two of them do.
  Trial spread(support::onnx_model(R"(g (float[1,1,30,1] a, float[1,1,1,30] b) => (float[1,1,1,1] y)
    { c = Add(a, b) d = Mul(a, b) e = Sub(c, d) y = GlobalMaxPool(e) })"),
               {small});
  spread.run();

  // So it is with what a loop carries, in the plan's arena.
  const auto loop = support::onnx_model(R"(g (float[1000] x, int64 n) => (float[1000] y) {
    a = Neg(x)
    b = Loop(n, , a) <body = h (int64 i, bool c, float[1000] v) => (bool d, float[1000] w)
      { d = Identity(c) w = Add(v, x) }>
    y = Mul(b, a) })");
  const sg::ExecutionPlan banked =
      sg::compile(loop, sg::Devices<Op>{small, reference_device()},
                  {.schedule = {.placement = sg::Placement::priority}, .fallback = false})
          .value();
  CHECK(banked.schedule().bank_count(0) >= 3);
  sg::Execution looping = banked.make_execution();
  const std::vector<float> twos(1000, 2);
  const std::vector<std::int64_t> trips{4};
  looping.set_input("x", twos).value();
  looping.set_input("n", trips).value();
  looping.compute().value();
  CHECK(std::ranges::count(looping.output<float>("y").value(), -12.0F) == 1000);

  const auto open = support::onnx_model("g (float[?] x) => (float[?] y) { y = Neg(x) }");
  const sg::Devices<Op> devices{small, reference_device()};
  sg::Execution execution =
      sg::compile(open, devices, {.schedule = {.placement = sg::Placement::priority}})
          .value()
          .make_execution();
  const Floats input(2000, 1);
  execution.set_input("x", input).value();
  execution.compute().value();
  CHECK(execution.fallback_count() > 0);
  CHECK(output_of(execution) == Floats(2000, -1));
}

TEST_CASE("opencl: placement by cost leaves a processor to the native device") {
  if (shared_device().is_gpu()) SKIP("the OpenCL device is a GPU");
  const auto model = support::onnx_model(
      "g (float[512,512] a, float[512,512] b) => (float[512,512] y) { y = MatMul(a, b) }");
  const auto plan = sg::compile(model, sg::Devices<Op>{shared_device(), reference_device()});
  REQUIRE(plan.value().partition().size() == 1);
  CHECK(plan->partition().device(0) == 1);
}

TEST_CASE("opencl: kernels load from a saved binary, or else from source") {
  const auto model = support::onnx_model(scaling);
  sg::PrepareContext first(sg::Objective::latency, true, {});
  REQUIRE(shared_device().prepare(model.source_model(), first));
  REQUIRE(!first.saved().empty());
  const std::vector<std::byte> foreign(256, std::byte{7});
  for (const bool good : {true, false}) {
    const sg::opencl::Device fresh = open_or_skip();
    CHECK(fresh.version() == shared_device().version());
    sg::PrepareContext context(sg::Objective::latency, good, good ? first.saved() : foreign);
    REQUIRE(fresh.prepare(model.source_model(), context));
    CHECK(fresh.statistics().loaded_binary == good);
    Trial(model, {fresh}).run();
  }
}

TEST_CASE("OpenCL passes the conformance kit") {
  CHECK(support::conformance_of(shared_device()) == std::string());
}

}  // namespace opencl_device_test
