// Memory spaces: banks, capacities, what shares bytes in them, and what stays in them.
#include "hazards/rig.hpp"
#include "support/errors.hpp"

namespace spaces_test {

using namespace rig;

/// To or from the host.
std::size_t transfers(const sg::ExecutionPlan& plan) {
  std::size_t found = 0;
  for (std::uint32_t index = 0; index < plan.schedule().step_count(); ++index) {
    const auto copy = plan.schedule().step(index).as<sg::CopyStep>();
    if (copy && copy->from().space() != copy->to().space()) ++found;
  }
  return found;
}

/// Each operation reads the one before. The input is `x`, and the output `y`.
Model chain(sg::Dimension length, const std::vector<TestOp>& operations) {
  Builder builder;
  auto value = builder.input("x", i32({length}));
  for (const TestOp op : operations) value = builder.add(op, {value}, i32({length}));
  builder.output("y", value);
  return std::move(builder).finish().value();
}

const TestOp slide{concat, 100};  // It cannot run in place.
const std::vector<Value> hundred{row(Items(100, 7))};

TEST_CASE("devices that share a space copy nothing between them") {
  const Model model = chain(100, {{add, 1}, slide, {add, 2}});
  const TestDeviceOptions first{.name = "first", .refuses = {concat}, .own_memory = true};
  TestDeviceOptions second{.name = "second", .own_memory = true};
  CHECK(transfers(Rig(model, {first, second}).plan) == 6);
  second.space = first.space;
  Rig rig(model, {first, second});
  CHECK(rig.route() == Route{0, 1, 0});
  CHECK(transfers(rig.plan) == 2);
  CHECK(rig.plan.schedule().arena_bytes(1) == rig.plan.schedule().arena_bytes(0));
  CHECK(rig.run(hundred) == Results{Items(100, 10)});
}

TEST_CASE("in a space without offsets, operands share whole buffers") {
  const Model model = chain(100, {slide, slide, slide, slide, slide});
  TestDeviceOptions kind{.own_memory = true, .lead = 8};
  kind.space = sg::MemorySpace::without_offsets({400, 400});
  Rig rig(model, {kind});
  const sg::ScheduleView schedule = rig.plan.schedule();
  CHECK(schedule.bank_count(0) == 2);
  CHECK(schedule.arena_bytes(0) == 800);
  CHECK(rig.run(hundred) == Results{Items(100, 7)});
  const std::uint64_t allocations = rig.devices[0].calls(Fault::allocate);
  rig.run(hundred);
  CHECK(rig.devices[0].calls(Fault::allocate) == allocations);

  const sg::Memory part = rig.devices[0].store(row(Items(200, 7))).region(400, 400).value();
  CHECK_ERROR(rig.execution.set_input("x", part), invalid_argument, "no offsets");
  CHECK_ERROR(rig.execution.set_arena(part), invalid_argument, "no offsets");

  // The bytes are enough, but a buffer lies in one bank.
  kind.space = sg::MemorySpace::without_offsets({399, 799});
  CHECK(!sg::compile(model, sg::Devices<TestOp>{TestDevice(kind).device()}));
}

TEST_CASE("the most used bytes lie in the fastest bank") {
  Builder builder;
  const auto x = builder.input("x", i32({100}));
  const auto busy = builder.add({add, 1}, {x}, i32({100}));
  const auto idle = builder.add({add, 2}, {x}, i32({100}));
  const auto total = builder.add({sum}, {busy, busy, busy, idle}, i32({}));
  const Model model = finish(builder, {total});
  const sg::ExecutionPlan plan =
      Rig(model, {{}}, {.schedule = {.banks = {400, sg::unlimited}}}).plan;
  const sg::ScheduleView schedule = plan.schedule();
  const auto bank_of = [&](sg::OperandIndex operand) {
    return schedule.location(schedule.locations({.operand = operand})[0]).bank();
  };
  CHECK(bank_of(busy) == 0);
  CHECK(bank_of(idle) == 1);
  REQUIRE(schedule.bank_count() == 2);
  CHECK(schedule.bank_bytes(0) + schedule.bank_bytes(1) == schedule.arena_bytes());

  sg::Execution execution = plan.make_execution();
  const Items given(100, 0);
  Items slow(100);
  CHECK_ERROR(execution.set_arena(sg::Memory::wrap(std::span(slow)), 2), invalid_argument,
              "no bank 2");
  execution.set_arena(sg::Memory::wrap(std::span(slow)), 1).value();
  CHECK(!execution.set_arena(sg::Memory::wrap(std::span(slow)), 0));
  execution.set_input("x", given).value();
  execution.compute().value();
  CHECK(slow == Items(100, 2));
}

TEST_CASE("an arena over the limit on one allocation becomes several banks") {
  const Model model = chain(100, {slide, slide, {add, 1}});
  Rig rig(model, {{.own_memory = true, .space = sg::MemorySpace(500)}, {}}, with_fallback());
  CHECK(rig.route() == Route{0});
  REQUIRE(rig.plan.schedule().bank_count(0) == 2);
  CHECK(rig.plan.schedule().bank_bytes(1, 0) == 400);
  CHECK(rig.run(hundred) == Results{Items(100, 8)});

  const Rig small(model, {{.own_memory = true, .space = sg::MemorySpace(399)}, {}},
                  with_fallback());
  CHECK(small.route() == Route{1});
  CHECK(small.plan.fallbacks().empty());
  CHECK(small.plan.costs().reason(0, 0) ==
        "i32[100] is larger than the 399 bytes of one allocation");
}

TEST_CASE("views and running in place work in a device's memory, and on bounded sizes") {
  const std::vector<TestOp> operations{{shift, 1}, {flatten}, {shift, 2}, {flatten}, {shift, 3}};
  for (const sg::Dimension length : {sg::Dimension(100), sg::dynamic.up_to(100)}) {
    Rig rig(chain(length, operations), {{.own_memory = true}});
    CHECK(rig.plan.schedule().arena_bytes(0) == 400);
    CHECK(rig.run(hundred) == Results{Items(100, 13)});
    CHECK(rig.devices[0].calls(Fault::run) == 3);
  }
  Rig bounded(chain(sg::dynamic.up_to(100), operations), {{}});
  CHECK(bounded.plan.schedule().arena_bytes() == 400);
  for (const std::size_t length : {3U, 0U, 100U})
    CHECK(bounded.run({row(Items(length, 1))}) == Results{Items(length, 7)});

  Rig tiled(chain(100, operations), {{.own_memory = true, .allows_views = false}});
  tiled.run(hundred);
  CHECK(tiled.devices[0].calls(Fault::run) == 5);
}

TEST_CASE("a bounded input is not overwritten where the output may be longer") {
  Builder builder;
  const sg::TensorType type = i32({sg::dynamic.up_to(8)});
  const auto longer = builder.input("longer", type);
  const auto shorter = builder.add({shift, 1}, {builder.input("shorter", type)}, type);
  const auto both = builder.add({add}, {longer, shorter}, type);
  Rig rig(finish(builder, {builder.add({sum}, {both}, i32({}))}), {{}});
  CHECK(rig.aliases() == 0);
  CHECK(rig.run({row({1, 2, 3}), row({4})}) == Results{{36}});
}

TEST_CASE("an output overlaps its input, by as much as the device allows") {
  const Model model = chain(100, {slide, slide, slide});
  Rig rig(model, {{.own_memory = true, .lead = 40}});
  CHECK(rig.plan.schedule().arena_bytes(0) == 520);
  CHECK(rig.run(hundred) == Results{Items(100, 7)});
  CHECK(Rig(model, {{.own_memory = true}}).plan.schedule().arena_bytes(0) == 800);
}

TEST_CASE("where a capacity needs an input overwritten, a failure redoes the whole model") {
  const Model model = chain(100, {slide, {add, 1}, slide});
  for (const std::uint64_t capacity : {800U, 480U}) {
    Rig rig(model, {{.own_memory = true, .lead = 40, .arena_capacity = capacity}, {}},
            with_fallback());
    REQUIRE(rig.route() == Route{0});
    CHECK(rig.plan.schedule().arena_bytes(0) == capacity);
    rig.devices[0].fail({.after = 2});
    CHECK(rig.run(hundred) == Results{Items(100, 8)});
    REQUIRE(rig.execution.fallbacks().size() == 1);
    CHECK(rig.execution.fallbacks()[0].scope ==
          (capacity == 800 ? sg::Fallback::Scope::step : sg::Fallback::Scope::model));
  }
}

TEST_CASE("no input is overwritten after a side effect that a fallback would repeat") {
  for (const bool logs_first : {true, false}) {
    Builder builder;
    auto value = builder.input("x", i32({100}));
    if (logs_first)
      value = builder.add({add}, {value, builder.add({TestOp::log}, {value}, i32({}))}, i32({100}));
    value = builder.add(slide, {value}, i32({100}));
    if (!logs_first) builder.add({TestOp::log}, {value}, i32({}));
    Rig rig(finish(builder, {value}),
            {{.refuses = {TestOp::log, add}, .own_memory = true, .lead = 40, .arena_capacity = 440},
             {}},
            with_fallback());
    CHECK(rig.route() == (logs_first ? Route{1} : Route{0, 1}));
    rig.devices[0].fail({});
    rig.run(hundred);
    CHECK(rig.witness->take_journal() == Journal{700});
  }
}

TEST_CASE("a capacity that nothing can meet is an error with the size needed") {
  const Model model = chain(100, {slide, slide});
  const auto compile = [&](std::uint64_t capacity) {
    const TestDevice npu({.name = "npu", .own_memory = true, .arena_capacity = capacity});
    return sg::compile(model, sg::Devices<TestOp>{npu.device()});
  };
  CHECK_ERROR(compile(799), limit_exceeded, "the arena on npu needs 800 bytes");
  CHECK(compile(800).has_value());
}

TEST_CASE("a stream has no more inputs in flight than a capacity holds") {
  const Model model = chain(100, {slide});
  const sg::ExecutionPlan roomy = Rig(model, {{.own_memory = true, .arena_capacity = 2500}}).plan;
  CHECK(roomy.make_stream({.in_flight = 3}).value().capacity() == 3);
  CHECK_ERROR(roomy.make_stream({.in_flight = 4}), limit_exceeded, "need 3200 bytes");
  const sg::ExecutionPlan tight = Rig(model, {{.own_memory = true, .arena_capacity = 800}}).plan;
  CHECK(tight.make_stream().value().capacity() == 1);
}

TEST_CASE("the outputs of an If stay on the device that makes and reads them") {
  Builder builder;
  const auto flag = builder.input("flag", sg::tensor<bool>({}));
  const auto before = builder.add({add, 1}, {builder.input("x", i32({100}))}, i32({100}));
  const auto chosen =
      builder.add_if(flag, chain(100, {{add, 10}}), chain(100, {{add, 20}}), {before});
  Rig rig(finish(builder, {builder.add({add, 100}, {chosen[0]}, i32({100}))}),
          {{.own_memory = true}});
  CHECK(transfers(rig.plan) == 2);
  CHECK(rig.run({truth(true), hundred[0]}) == Results{Items(100, 118)});
  CHECK(rig.run({truth(false), hundred[0]}) == Results{Items(100, 128)});
}

TEST_CASE("a loop's values stay on the device on the way in and out") {
  Builder condition;
  condition.output(
      "", condition.add({below, 20}, {condition.input("", i32({100}))}, sg::tensor<bool>({})));
  const Model below_twenty = std::move(condition).finish().value();
  for (const bool is_read_later : {false, true}) {
    Builder builder;
    const auto first = builder.add({add, 1}, {builder.input("x", i32({100}))}, i32({100}));
    const auto last = builder.add_while(below_twenty, chain(100, {{add, 5}}), {first}, {})[0];
    const auto after = builder.add({add}, {last, is_read_later ? first : last}, i32({100}));
    // With fences, a test device also copies within its memory.
    Rig rig(finish(builder, {after}), {{.own_memory = true, .fenced = is_read_later}});
    CHECK(transfers(rig.plan) == 3);  // The input, the condition and the output.
    CHECK(rig.run(hundred) == Results{Items(100, is_read_later ? 39 : 69)});
    CHECK(rig.run({row(Items(100, 30))}) == Results{Items(100, 93)});
  }
}

TEST_CASE("a resident value goes from one plan to the next without touching the host") {
  const TestDevice npu({.name = "npu", .own_memory = true});
  const TestDevice cpu({.name = "cpu", .cost = sg::Duration::from_microseconds(50)});
  const auto plan_with = [&](const char* resident, std::int32_t k) {
    return support::valid(sg::compile(chain(100, {slide, {add, k}}),
                                      sg::Devices<TestOp>{npu.device(), cpu.device()},
                                      {.schedule = {.resident = {{resident, 0}}}}));
  };
  const sg::ExecutionPlan encoder = plan_with("y", 1);
  const sg::ExecutionPlan decoder = plan_with("x", 10);
  CHECK(transfers(encoder) == 1);
  CHECK(transfers(decoder) == 1);
  sg::Execution encode = encoder.make_execution();
  sg::Execution decode = decoder.make_execution();
  const auto result = [&] {
    decode.compute().value();
    const auto values = decode.output<std::int32_t>("y").value();
    return Items(values.begin(), values.end());
  };
  const sg::Memory keys = encoder.allocate({.outputs = {"y"}}).value();
  REQUIRE(npu.holds(keys));
  encode.set_input("x", hundred[0].items).value();
  encode.set_output("y", keys).value();
  decode.set_input("x", keys).value();

  sg::share_arenas({&encode, &decode}).value();
  const std::uint64_t allocations = npu.calls(Fault::allocate);
  CHECK(allocations == 2);
  encode.compute().value();
  CHECK(result() == Items(100, 18));
  CHECK(npu.calls(Fault::upload) == 1);
  CHECK(npu.calls(Fault::download) == 1);
  CHECK(npu.calls(Fault::allocate) == allocations);

  npu.fail({});
  CHECK(result() == Items(100, 18));
  CHECK(decode.fallback_count() == 1);

  // Bound to the host's memory, or to none, it is copied.
  encode.unset_output("y").value();
  encode.compute().value();
  decode.set_input("x", encode.output<std::int32_t>("y").value()).value();
  CHECK(result() == Items(100, 18));
}

TEST_CASE("a resident argument needs a name and a device that exist") {
  const auto compile = [](const std::vector<sg::Resident>& resident) {
    const sg::Devices<TestOp> devices{TestDevice({.own_memory = true}).device(),
                                      TestDevice({.own_memory = true}).device()};
    return sg::compile(chain(3, {slide}), devices, {.schedule = {.resident = resident}});
  };
  CHECK_ERROR(compile({{"z", 0}}), invalid_argument, "no such input or output");
  CHECK_ERROR(compile({{"x", 2}}), invalid_argument, "no device 2");
  CHECK_ERROR(compile({{"x", 0}, {"x", 1}}), invalid_argument, "two devices");
}

}  // namespace spaces_test
