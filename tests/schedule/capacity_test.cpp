// Placement under arena capacities, through to the packed arenas and the explanation.
#include <string>
#include <vector>

#include "hazards/rig.hpp"
#include "stepgraph/device/ask.hpp"
#include "stepgraph/report/explain.hpp"
#include "stepgraph/schedule/fit.hpp"
#include "stepgraph/testing/random_model.hpp"
#include "support/counting.hpp"
#include "support/errors.hpp"

namespace capacity_test {

using namespace rig;

/// Each operation makes this many items of four bytes from the result before. None runs in place.
Model chain(std::int32_t first, const std::vector<std::int32_t>& lengths) {
  Builder builder;
  auto value = builder.input("x", i32({first}));
  for (const std::int32_t length : lengths)
    value = builder.add({fill, length}, {value}, i32({length}));
  return finish(builder, {value});
}

TestDeviceOptions npu(std::uint64_t capacity) {
  return {.name = "npu", .own_memory = true, .arena_capacity = capacity};
}
const TestDeviceOptions cpu{.name = "cpu", .cost = sg::Duration::from_microseconds(1000)};

sg::Result<sg::ExecutionPlan> compile(const Model& model,
                                      const std::vector<TestDeviceOptions>& kinds,
                                      const sg::ScheduleOptions& options = {}) {
  sg::Devices<TestOp> devices;
  for (const TestDeviceOptions& kind : kinds) devices.push_back(TestDevice(kind).device());
  return sg::compile(model, devices, {.schedule = options});
}

/// The device of each operation.
Route devices_of(const sg::Result<sg::ExecutionPlan>& compiled) {
  const sg::ExecutionPlan plan = support::valid(compiled);
  Route found(plan.graph().operation_count());
  for (std::uint32_t part = 0; part < plan.partition().size(); ++part) {
    for (const std::uint32_t id : plan.partition().operations(part))
      found[id] = plan.partition().device(part);
  }
  return found;
}

std::uint64_t number_after(const std::string& text, const std::string& words) {
  INFO(text);
  REQUIRE(text.find(words) != std::string::npos);
  return std::stoull(text.substr(text.find(words) + words.size()));
}

constexpr std::uint32_t parts_within(std::uint64_t limit) {
  const counting::Model model = counting::chain(4);
  const sg::CostTable costs = sg::ask(model, sg::DeviceSet{counting::Adder{}, counting::Cpu{}});
  const sg::ScheduleOptions options{
      .arena_limit = limit, .placement_effort = sg::detail::least_effort, .packing_effort = 0};
  return sg::partition(model.graph(), costs, options).value().size();
}
static_assert(parts_within(1000) == 3 && parts_within(1) != 0, "every round must stay constexpr");

TEST_CASE("capacity: what does not fit runs elsewhere, and explain says what would be enough") {
  const Model model = chain(10, {10, 100, 10, 10});
  for (const sg::Placement rule : {sg::Placement::cost, sg::Placement::priority}) {
    const sg::ExecutionPlan plan = compile(model, {npu(200), cpu}, {.placement = rule}).value();
    CHECK(devices_of(plan) == Route{0, 1, 1, 0});
    const std::string text = sg::explain(plan);
    CHECK(number_after(text, "not npu: no room in its 200 bytes for operands; ") == 440);
    CHECK(text.find("Alive at the peak: operand 2 (400 B) and operand 1 (40 B)") !=
          std::string::npos);
    CHECK(devices_of(compile(model, {npu(440), cpu}, {.placement = rule})) == Route(4, 0));
  }
}

TEST_CASE("capacity: alignment and a prepared step's scratch count") {
  const Model model = chain(10, {10, 30, 10, 10});
  TestDeviceOptions device = npu(165);
  CHECK(devices_of(compile(model, {device, cpu})) == Route(4, 0));
  SECTION("alignment") {
    device.preference.alignment = 64;
    CHECK(devices_of(compile(model, {device, cpu})) == Route{0, 1, 1, 0});
  }
  SECTION("scratch") {
    device.whole_steps = true;
    device.scratch_bytes = 64;
    const Model wide_end = chain(10, {10, 10, 30});
    const sg::ExecutionPlan plan = compile(wide_end, {device, cpu}).value();
    CHECK(devices_of(plan) == Route{0, 0, 1});
    device.arena_capacity = number_after(sg::explain(plan), "for operands; ");
    CHECK(devices_of(compile(wide_end, {device, cpu})) == Route(3, 0));
  }
}

TEST_CASE("capacity: placement counts on an output that overlaps its input") {
  Builder builder;
  auto value = builder.input("x", i32({100}));
  for (const std::int32_t length : {100, 100, 200})
    value = builder.add({fill, length}, {value}, i32({length}));
  const Model model = finish(builder, {value});
  TestDeviceOptions device = npu(500);
  CHECK(devices_of(compile(model, {device, cpu})) == Route(3, 1));
  device.lead = 40;
  CHECK(devices_of(compile(model, {device, cpu})) == Route{0, 0, 1});
}

TEST_CASE("capacity: the host's limit moves work to a device") {
  const Model model = chain(10, {100, 100, 10});
  TestDeviceOptions slow = npu(sg::unlimited);
  slow.cost = sg::Duration::from_microseconds(1e5);
  CHECK(devices_of(compile(model, {slow, cpu})) == Route(3, 1));
  CHECK(devices_of(compile(model, {slow, cpu}, {.arena_limit = 400})) == Route{1, 0, 1});
  CHECK(devices_of(compile(model, {slow, cpu}, {.arena_limit = 0})) == Route(3, 0));
}

TEST_CASE("capacity: an operand with no bound stays out, and a pin that cannot fit is an error") {
  Builder builder;
  const auto few = builder.add({odds}, {builder.input("x", i32({8}))}, i32({sg::dynamic}));
  const sg::ExecutionPlan plan = compile(finish(builder, {few}), {npu(1000), cpu}).value();
  CHECK(plan.costs().reason(0, 0) ==
        "its memory has a capacity, and an operand's size has no bound");

  const sg::ScheduleOptions pinned{.pinned = {{{.operation = sg::OperationIndex(1)}, 0}}};
  const Model model = chain(200, {10, 100, 200});
  CHECK_ERROR(compile(model, {npu(439), cpu}, pinned), limit_exceeded, "needs 440 bytes");
  CHECK(devices_of(compile(model, {npu(440), cpu}, pinned)) == Route{1, 0, 1});
}

TEST_CASE("capacity: a state with no bound stays on the host, wherever its next value is made") {
  Builder builder;
  const auto state = builder.state("s", i32({sg::dynamic}));
  builder.update(state, builder.add({fill, 10}, {builder.input("x", i32({1}))}, i32({10})));
  const Model model = finish(builder, {builder.add({fill, 1}, {state}, i32({1}))});
  CHECK(devices_of(compile(model, {npu(1000), cpu})) == Route{0, 1});
}

TEST_CASE("capacity: an operand that no one bank holds is named") {
  CHECK_ERROR(compile(chain(10, {100, 10}), {cpu}, {.banks = {300, 200}}), limit_exceeded,
              "No bank holds the 400 bytes of operand 1: the largest has 300");
}

TEST_CASE("capacity: for throughput, one queue alone may have all of it") {
  TestDeviceOptions helper = cpu;
  helper.cost = sg::Duration::from_microseconds(3000);
  TestDeviceOptions device = npu(800);
  device.cost = cpu.cost;
  const Model model = chain(100, std::vector(12, 100));
  const sg::ScheduleOptions options{.objective = sg::Objective::throughput};
  CHECK(devices_of(compile(model, {device, helper}, options)) == Route(12, 0));
  device.arena_capacity = 1600;
  CHECK(compile(model, {device, helper}, options).value().schedule().queue_count() == 2);
}

TEST_CASE("capacity: for throughput, one input at a time may beat a pipeline in half of it") {
  Builder builder;
  const auto made = builder.add({fill, 100}, {builder.input("x", i32({1}))}, i32({100}));
  const auto again = builder.add({fill, 100}, {made}, i32({100}));
  TestDeviceOptions device = npu(800);
  device.refuses = {sum};
  const sg::ExecutionPlan plan =
      support::valid(compile(finish(builder, {builder.add({sum}, {again}, i32({}))}), {device, cpu},
                             {.objective = sg::Objective::throughput}));
  CHECK(devices_of(plan) == Route{0, 0, 1});
  CHECK(plan.make_stream().value().capacity() == 1);
}

/// An `If` of two such chains, between two operations whose first result is read again at the end.
Model around_a_branch() {
  Builder builder;
  const auto flag = builder.input("flag", sg::tensor<bool>({}));
  const auto kept = builder.add({fill, 100}, {builder.input("x", i32({1}))}, i32({100}));
  const auto before = builder.add({fill, 10}, {kept}, i32({10}));
  const auto chosen = builder.add_if(flag, chain(10, {100, 10}), chain(10, {100, 10}), {before});
  return finish(builder, {builder.add({fill, 1}, {chosen[0], kept}, i32({1}))});
}

TEST_CASE("capacity: a nested graph counts with what is alive around it") {
  const Model model = around_a_branch();
  const sg::ExecutionPlan roomy = compile(model, {npu(1000), cpu}).value();
  CHECK(roomy.schedule().arena_bytes(0) > 800);
  const sg::ExecutionPlan tight = support::valid(compile(model, {npu(600), cpu}));
  CHECK(tight.schedule().arena_bytes(0) <= 600);
  CHECK(tight.schedule().arena_bytes(0) >= 440);
}

TEST_CASE("control flow within one space is priced without trips through the host") {
  const Model model = around_a_branch();
  sg::CostTable costs = compile(model, {npu(sg::unlimited), cpu}).value().costs();
  costs.device(0).link = sg::Link{sg::Duration::from_microseconds(100), 1e6};
  for (std::uint32_t id = 0; id < costs.operation_count(); ++id) {
    if (!costs.supports(id, 0)) continue;
    const bool is_outer = model.data().operations[id].graph == 0;
    costs.set_cost(id, 0, sg::Duration::from_microseconds(20));
    costs.set_cost(id, 1, sg::Duration::from_microseconds(is_outer ? 30 : 1000));
  }
  // Two copies either way: of the input and the output, or around the `If`.
  const double around = (3 * 30) + 200 + 40;
  CHECK(sg::schedule(model.graph(), costs).value().view().estimate().time().microseconds() <
        around - 25);
}

TEST_CASE("a resident input draws its reader to its device, and takes room there") {
  const Model model = chain(1000, {1});
  TestDeviceOptions device = npu(4004);
  device.cost = sg::Duration::from_microseconds(0.002);
  const TestDeviceOptions quick{.name = "cpu", .cost = sg::Duration::from_microseconds(0.001)};
  CHECK(devices_of(compile(model, {device, quick})) == Route{1});
  const Model longer = chain(1000, {1, 1});
  const sg::ScheduleOptions resident{.resident = {{"x", 0}}};
  CHECK(devices_of(compile(longer, {device, quick}, resident)) == Route{0, 1});
  device.arena_capacity = 4003;
  CHECK(devices_of(compile(longer, {device, quick}, resident)) == Route{1, 1});
}

TEST_CASE("capacity: random models fit where a device has no limit, or say what is enough") {
  std::uint64_t errors = 0;
  std::uint64_t squeezed = 0;
  for (std::uint64_t seed = 0; seed < 400; ++seed) {
    INFO("seed " << seed);
    Dice dice(seed);
    const Model model = random_model(dice, {.dynamic_shapes = false}).model;
    std::vector kinds{random_device_options(dice, "a", false),
                      random_device_options(dice, "b", true)};
    const bool on_host = dice.one_in(3);
    kinds[0].own_memory = !on_host;
    kinds[1].own_memory = on_host;
    kinds[0].arena_capacity = dice.below(300);
    sg::ScheduleOptions options{
        .placement = sg::Placement(seed % 3),
        .objective = seed % 5 == 0 ? sg::Objective::throughput : sg::Objective::latency,
        .overlap = seed % 2 == 0,
        .placement_effort = 20'000,
        .packing_effort = 20'000};
    const bool is_alone = seed % 4 == 0;
    if (is_alone) {
      kinds[1].arena_capacity = kinds[1].own_memory ? dice.below(300) : sg::unlimited;
      kinds[0].arena_capacity = sg::unlimited;
      if (!kinds[1].own_memory) options.arena_limit = dice.below(300);
      kinds.erase(kinds.begin());
    }
    sg::Result<sg::ExecutionPlan> plan = compile(model, kinds, options);
    // Control flow keeps some values on the host, wherever its operations run.
    if (!plan && (is_alone || on_host)) {
      ++errors;
      (is_alone && !on_host ? options.arena_limit : kinds[0].arena_capacity) =
          number_after(plan.error().message(), " needs ");
      plan = compile(model, kinds, options);
    }
    INFO((plan ? "" : plan.error().message()));
    REQUIRE(plan.has_value());
    support::valid(plan);
    if (!is_alone && sg::explain(*plan).find("would be enough") != std::string::npos) ++squeezed;
  }
  CHECK(errors > 10);
  CHECK(squeezed > 10);
}

}  // namespace capacity_test
