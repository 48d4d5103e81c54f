// Devices that work at once, and weights that several operations read.
#include <cstdint>
#include <utility>
#include <vector>

#include "report/plans.hpp"
#include "stepgraph/schedule/validate.hpp"
#include "support/catch.hpp"

namespace queues_test {

using namespace plans;
using Numbers = std::vector<std::uint32_t>;

constexpr sg::Objective throughput = sg::Objective::throughput;

Hardware on_cores(std::uint32_t cores) {
  Hardware device = cpu({{"Conv", 100}, {"Less", 1}});
  device.profile.host_cores = cores;
  return device;
}

sg::ScheduleView valid(Plan& plan, const sg::ScheduleOptions& options = {}) {
  const sg::ScheduleView schedule = plan.view(options).schedule();
  sg::validate(plan.model.graph(), plan.costs, schedule).value();
  return schedule;
}

sg::Model<Op> fork() {
  sg::ModelBuilder<Op> builder;
  const sg::OperandIndex x = builder.input("x", sg::f32({250}));
  builder.output("y", builder.add({"Conv"}, {x}, sg::f32({250})));
  builder.output("z", builder.add({"Conv"}, {x}, sg::f32({250})));
  return std::move(builder).finish().value();
}

/// A `Conv` whose weights have 600 bytes, in a loop, and then `after`.
sg::Model<Op> loop(const std::vector<Op>& after = {}) {
  const sg::TensorType type = sg::f32({150});
  sg::ModelBuilder<Op> test;
  test.output("go", test.add({"Less"}, {test.input("i", type)}, sg::tensor<bool>({1})));
  sg::ModelBuilder<Op> body;
  const sg::OperandIndex i = body.input("i", type);
  body.output("n", body.add({"Conv"}, {i, body.constant(type, std::vector<float>(150))}, type));
  sg::ModelBuilder<Op> builder;
  sg::OperandIndex last =
      builder
          .add_while(std::move(test).finish().value(), std::move(body).finish().value(),
                     {builder.input("x", type)})
          .back();
  for (const Op& op : after) last = builder.add(op, {last}, type);
  builder.output("y", last);
  return std::move(builder).finish().value();
}

TEST_CASE("devices share a queue when they compete for cores") {
  const auto queues = [](const Numbers& wanted, std::uint32_t cores) {
    std::vector<sg::DeviceProfile> profiles;
    for (const std::uint32_t each : wanted) profiles.push_back({.host_cores = each});
    sg::CostTable costs(1, profiles);
    costs.share_cores(cores);
    Numbers found;
    for (std::size_t device = 0; device < wanted.size(); ++device)
      found.push_back(costs.queue(device));
    return found;
  };
  CHECK(queues({2, 2}, 2) == Numbers{0, 0});
  CHECK(queues({1, 1}, 2) == Numbers{0, 1});
  CHECK(queues({1, 0, 2}, 2) == Numbers{0, 1, 0});
  CHECK(queues({1, 1, 1, 1}, 2) == Numbers{0, 1, 0, 1});
  CHECK(queues({8, 0, 8}, 2) == Numbers{0, 1, 0});
}

TEST_CASE("on one queue, asking for overlap changes nothing") {
  Plan plan(fork(), {on_cores(2), on_cores(2)});
  plan.costs.share_cores(2);
  valid(plan);
  const sg::Schedule plain = plan.schedule;
  for (const sg::ScheduleOptions& options :
       {sg::ScheduleOptions{.overlap = true}, {.objective = throughput}}) {
    const sg::ScheduleView schedule = valid(plan, options);
    CHECK(schedule == plain.view());
    CHECK(!schedule.overlaps());
    CHECK(schedule.queue_count() == 1);
    CHECK(schedule.period() == us(200));
  }
  plan.costs.share_cores(4);
  CHECK(valid(plan, {.overlap = true}).latency() == us(100));
  CHECK(plan.schedule.view().overlaps());
}

TEST_CASE("a pipeline's steps have their queues and their starts") {
  Plan plan(chain({{"Conv"}, {"Conv"}, {"Conv"}}), {npu({{"Conv", 40}}), cpu({{"Conv", 100}})});
  const sg::ScheduleView schedule = valid(plan, {.objective = throughput});
  REQUIRE(schedule.step_count() == 4);
  CHECK(schedule.overlaps());
  CHECK(schedule.period() == us(10 + 85 + 10));
  CHECK(schedule.latency() == us(205));
  CHECK(schedule.step(2).queue() == 0);
  CHECK(schedule.step(3).queue() == 1);
  CHECK(schedule.step(3).estimated_start() == us(105));
}

TEST_CASE("a loop counts by its trips, and on one device needs no second queue") {
  Plan plan(loop(), {on_cores(1), on_cores(1)});
  const sg::ScheduleView schedule = valid(plan, {.overlap = true});
  CHECK(!schedule.overlaps());
  CHECK(schedule.latency() > us(200));
  CHECK(schedule.latency() == schedule.estimate().time());
}

TEST_CASE("a constant counts once against a capacity") {
  Hardware small = cpu({{"Conv", 1}, {"Less", 1}, {"Gemm", 1}});
  small.profile.weight_capacity = 1000;
  SECTION("however many operations read it") {
    const sg::TensorType type = sg::f32({150});
    sg::ModelBuilder<Op> builder;
    const sg::OperandIndex w = builder.constant(type, std::vector<float>(150));
    const sg::OperandIndex first = builder.add({"Conv"}, {builder.input("x", type), w}, type);
    builder.output("y", builder.add({"Conv"}, {first, w, w}, type));
    Plan plan(std::move(builder).finish().value(), {small});
    CHECK(valid(plan).step_count() == 1);
  }
  SECTION("when the device takes its loop whole") {
    small.profile.takes_whole_steps = true;
    small.profile.launch = us(100);
    Plan plan(loop(), {small});
    plan.costs.set_cost(0, 0, us(2));
    CHECK(valid(plan).step_count() == 1);
  }
  SECTION("and a loop leaves room for what can go nowhere else") {
    Plan plan(loop({{"Gemm", 600}}), {small, on_cores(0)});
    CHECK(valid(plan).estimate().time() > us(200));
  }
}

}  // namespace queues_test
