// Devices on further ranks. It runs under `mpiexec -n 3`, as one test, so that ranks stay in step.
#include "stepgraph/remote/mpi.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <random>
#include <utility>
#include <vector>

#include "remote/toy.hpp"
#include "stepgraph/backends/onnxruntime/device.hpp"
#include "support/catch.hpp"
#include "support/errors.hpp"
#include "support/onnx_conformance.hpp"

namespace mpi_test {

namespace sg = stepgraph;
using namespace std::chrono_literals;
using sg::remote::MpiDevice;
using sg::remote::MpiWorld;
using Op = sg::onnx::Op;
using toy::Row;

static_assert(sg::check_device<MpiDevice<Op>, Op>());

constexpr std::size_t width = 600;
constexpr std::uint64_t layer_bytes = width * width * sizeof(float);

std::vector<float> noise(std::size_t length, std::mt19937& random) {
  std::uniform_real_distribution<float> uniform(-0.1F, 0.1F);
  std::vector<float> values(length);
  for (float& value : values) value = uniform(random);
  return values;
}

sg::Model<Op> perceptron(int layers) {
  std::mt19937 random(1);
  sg::ModelBuilder<Op> builder;
  const sg::TensorType rows = sg::f32({sg::dynamic, width});
  sg::OperandIndex value = builder.input("x", rows);
  for (int layer = 0; layer < layers; ++layer) {
    const auto weight = builder.constant(sg::f32({width, width}), noise(width * width, random));
    value = builder.add(Op("MatMul", 21), {value, weight}, rows);
    value = builder.add(Op("Tanh", 21), {value}, rows);
  }
  builder.output("y", value);
  return std::move(builder).finish().value();
}

void spread_a_model(const MpiWorld& world, const sg::AnyDevice<Op>& local) {
  const MpiDevice<Op> first = MpiDevice<Op>::connect(world, 1).value();
  const sg::Devices<Op> ranks{first, MpiDevice<Op>::connect(world, 2).value()};
  CHECK(first.name() == "mpi:onnxruntime@1");
  CHECK(first.link().latency.time() > sg::Duration());
  CHECK_ERROR(MpiDevice<Op>::connect(world, 1), invalid_argument, "once");
  CHECK_ERROR(MpiDevice<Op>::connect(world, 3), invalid_argument, "rank 3 of 3");
  CHECK_ERROR(sg::compile(perceptron(6), sg::Devices<Op>{first}), unsupported, "capacity");
  CHECK(support::conformance_of(first) == std::string());

  sg::Execution split =
      sg::compile(perceptron(6), ranks, {.fallback = false}).value().make_execution();
  sg::Execution whole = sg::compile(perceptron(6), sg::Devices<Op>{local}).value().make_execution();
  std::mt19937 random(2);
  for (const std::size_t batch : {2U, 500U, 0U, 1U}) {
    const std::vector<float> x = noise(batch * width, random);
    for (sg::Execution* execution : {&split, &whole}) {
      execution->set_input("x", x).value();
      execution->compute().value();
    }
    CHECK(split.output_shape("y").value() == sg::Shape{batch, width});
    CHECK(std::ranges::equal(split.output<float>("y").value(), whole.output<float>("y").value(),
                             [](float a, float b) { return std::abs(a - b) <= 1e-5F; }));
  }
}

void miss_a_deadline(const MpiDevice<toy::Op>& device) {
  sg::Execution execution =
      toy::plan(toy::chain({toy::Trap{}}), device, false).value().make_execution();
  CHECK_ERROR(toy::run(execution, {toy::complain}), device_failed, "out of toner");
  CHECK_ERROR(toy::run(execution, {toy::nap}, {.deadline = 100ms}), deadline_missed, "");
  // The late reply is not taken for the next run's.
  CHECK(toy::run(execution, {toy::behave, 4}).value() == Row{toy::behave, 4});
}

void keep_a_tensor_on_the_rank(const MpiDevice<toy::Op>& device) {
  const sg::ExecutionPlan plan = toy::plan(toy::chain({toy::Add{5}}, 2), device, false).value();
  const sg::Memory between = plan.allocate({.inputs = {"x"}, .outputs = {"y"}}).value();
  CHECK(device.memory_space().contains(between));
  sg::Execution first = plan.make_execution();
  sg::Execution second = plan.make_execution();
  const Row x{1, 2};
  first.set_input("x", x).value();
  first.set_output("y", between).value();
  first.compute().value();
  second.set_input("x", between).value();
  second.compute().value();
  CHECK(second.output<std::uint32_t>("y").value()[1] == 12);
}

void lose_a_rank(const MpiDevice<toy::Op>& device) {
  const std::vector<toy::Op> naps(6, toy::Trap{});
  sg::Execution execution = toy::plan(toy::chain(naps), device, true).value().make_execution();
  CHECK(toy::run(execution, {toy::nap, 1}).value() == Row{toy::nap, 1});
  REQUIRE(!execution.fallbacks().empty());
  CHECK_ERROR(sg::Status(execution.fallbacks()[0].cause), device_failed, "did not answer");
  CHECK(toy::run(execution, {toy::behave}).value() == Row{toy::behave});
  CHECK(!execution.fallbacks().empty());
}

TEST_CASE("devices on further ranks") {
  const MpiWorld job = MpiWorld::join().value();
  if (job.size() != 3) SKIP("it needs mpiexec -n 3");
  {
    const MpiWorld world = MpiWorld::join().value();
    const sg::AnyDevice<Op> local = sg::onnxruntime::Device({.threads = 1});
    if (world.rank() == 0) {
      spread_a_model(world, local);
    } else {
      CHECK(sg::remote::serve<Op>(world, local, {.weight_capacity = 4 * layer_bytes}));
    }
  }
  const MpiWorld world = MpiWorld::join().value();
  if (world.rank() != 0) {
    CHECK(sg::remote::serve<toy::Op>(world, toy::Device{.armed = true}));
    return;
  }
  const auto device = MpiDevice<toy::Op>::connect(world, 1).value();
  miss_a_deadline(device);
  keep_a_tensor_on_the_rank(device);
  lose_a_rank(MpiDevice<toy::Op>::connect(world, 2, {.timeout = 2s}).value());
}

}  // namespace mpi_test
