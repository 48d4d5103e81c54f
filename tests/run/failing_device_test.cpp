// Devices that lose their work, run out of memory, or keep failing.
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "hazards/rig.hpp"
#include "support/counting_plans.hpp"
#include "support/errors.hpp"

namespace failing_device_test {

using namespace rig;
using counting::Code;
using counting::Ints;
using Scope = sg::Fallback::Scope;

/// `length` sums in a row, of `width` numbers each.
counting::Model doublings(int length, std::int64_t width = 1) {
  counting::Builder builder;
  auto value = builder.input("x", counting::ints(width));
  for (int i = 0; i < length; ++i) {
    value = builder.add({Code::sum}, {value, value}, counting::ints(width));
  }
  builder.output("y", value);
  return std::move(builder).finish().value();
}

/// The state gains 1 in each run, and the output is its sum. With `logs`, each run logs it too.
Model counter(bool logs = false) {
  Builder builder;
  const auto total = builder.state("total", i32({1}));
  const auto next = builder.add({add, 1}, {total}, i32({1}));
  builder.update(total, next);
  const auto seen = logs ? builder.add({TestOp::log}, {next}, i32({})) : next;
  return finish(builder, {builder.add({sum}, {seen}, i32({}))});
}

struct Fenced {
  std::function<sg::Result<sg::Fence>(const counting::Op&, sg::Request&)> submit;

  static std::string_view name() { return "fenced"; }
  static sg::Support supports(sg::OperationView<counting::Op> op) {
    return counting::Adder::supports(op);
  }
  sg::Result<sg::Fence> run(const counting::Op& op, sg::Request& request) const {
    return submit(op, request);
  }
};

const Ints one{1};

sg::Execution execution_on(const Fenced& device, int length) {
  sg::Execution execution =
      sg::compile(doublings(length), {device, counting::Cpu{}}).value().make_execution();
  execution.set_input("x", one).value();
  return execution;
}

TEST_CASE("a device that drops its fence has failed") {
  sg::Execution execution =
      execution_on({[](const auto&, auto&) { return sg::FenceSource().fence(); }}, 3);
  execution.compute().value();
  CHECK(counting::values(execution.output<counting::Int>("y")) == Ints{8});
  CHECK(execution.fallback_count() == 3);
}

TEST_CASE("a row of fenced calls stops at a cancellation or a deadline") {
  int calls = 0;
  std::function<void(sg::Request&)> interrupt;
  const auto submit = [&](const counting::Op& /*op*/, sg::Request& request) {
    if (++calls == 1) interrupt(request);
    return sg::Fence();
  };
  sg::Execution execution = execution_on({submit}, 10);
  SECTION("a cancellation") {
    interrupt = [&](sg::Request&) { execution.cancel(); };
    CHECK_ERROR(execution.compute(), cancelled, "cancelled");
  }
  SECTION("a deadline") {
    interrupt = [](sg::Request& request) {
      while (request.check()) {
      }
    };
    // On a busy machine, a short deadline may pass before the device is called.
    for (std::chrono::milliseconds limit(1);; limit *= 2) {
      CHECK_ERROR(execution.compute({.deadline = limit}), deadline_missed, "deadline");
      if (calls != 0) break;
    }
  }
  CHECK(calls == 1);
}

TEST_CASE("few fenced calls are in flight, so a device that never blocks can be stopped too") {
  std::vector<sg::FenceSource> work(100);
  const sg::FenceSource queued;
  std::size_t calls = 0;
  const auto submit = [&](const counting::Op& /*op*/, sg::Request& /*request*/) {
    if (++calls == 16) queued.signal();
    return work[calls - 1].fence();
  };
  sg::Execution execution = execution_on({submit}, 100);
  const sg::Fence done = execution.start().value();
  queued.fence().wait().value();
  execution.cancel();
  for (const sg::FenceSource& each : work) each.signal();
  CHECK_ERROR(done.wait(), cancelled, "cancelled");
  CHECK(calls == 16);
}

struct Remote : counting::Adder {
  sg::MemorySpace space{sg::unlimited};

  static sg::Link link() { return {}; }
  const sg::MemorySpace& memory_space() const { return space; }
  sg::Result<sg::Memory> allocate(std::uint64_t bytes) const {
    return space.adopt(std::make_shared<int>(), bytes);
  }
  static sg::Status upload(sg::Request& request) { return request.check(); }
  static sg::Status download(sg::Request& request) { return request.check(); }
};

TEST_CASE("cancelling with no run in progress does not reach a state's copy") {
  const auto plan = sg::compile(counting::accumulate(), {Remote{}, counting::Cpu{}},
                                {.schedule = {.placement = sg::Placement::priority}});
  sg::Execution execution = plan.value().make_execution();
  execution.cancel();
  CHECK(execution.reset_states().has_value());
}

TEST_CASE("the fallback device holds the states of a device that cannot allocate them") {
  for (const bool set_first : {false, true}) {
    Rig rig(counter(), device_pairs()[2], with_fallback());
    rig.devices[0].fail({.site = Fault::allocate, .times = sg::unlimited});
    if (set_first) rig.execution.set_state(0, Items{10}).value();
    const int start = set_first ? 10 : 0;
    CHECK(rig.run({}) == Results{{start + 1}});
    rig.execution.release_memory().value();
    CHECK(rig.run({}) == Results{{start + 2}});
    CHECK(rig.execution.fallback_count() == 2);
    CHECK(rig.execution.state<std::int32_t>(0).value()[0] == start + 2);
    rig.devices[0].recover();
    CHECK(rig.run({}) == Results{{start + 3}});
    CHECK(rig.execution.fallbacks().empty());
  }
}

TEST_CASE("a device that keeps failing is tried ever more rarely, and comes back") {
  for (const auto& devices : device_pairs()) {
    Rig rig(counter(), devices, with_fallback());
    rig.devices[0].fail({.times = sg::unlimited});
    std::vector<int> tried;
    int run = 1;
    for (; run <= 60; ++run) {
      const std::uint64_t before = rig.devices[0].failures();
      REQUIRE(rig.run({}) == Results{{run}});
      const bool was_tried = rig.devices[0].failures() != before;
      if (was_tried) tried.push_back(run);
      REQUIRE(rig.execution.fallbacks().size() == 1);
      CHECK(rig.execution.fallbacks()[0].device == 0);
      CHECK(rig.execution.fallbacks()[0].left_out == !was_tried);
      CHECK(rig.execution.fallbacks()[0].scope == (was_tried ? Scope::step : Scope::model));
    }
    CHECK(tried == std::vector{1, 2, 3, 4, 9, 18, 35});
    rig.devices[0].recover();
    for (; run <= 70; ++run) {
      REQUIRE(rig.run({}) == Results{{run}});
      CHECK(rig.execution.fallbacks().empty() == (run >= 68));
    }
  }
}

TEST_CASE("failures with a good run between them leave no device out") {
  Rig rig(counter(), device_pairs()[0], with_fallback());
  for (int run = 1; run <= 20; ++run) {
    if (run % 4 != 0) rig.devices[0].fail({});
    REQUIRE(rig.run({}) == Results{{run}});
  }
  CHECK(rig.devices[0].failures() == 15);
}

TEST_CASE("while a device is left out, its side effects take place once, on the fallback device") {
  Rig rig(counter(true), device_pairs()[1], with_fallback());
  rig.devices[0].fail({.times = sg::unlimited});
  for (int run = 0; run < 4; ++run) CHECK_ERROR(rig.attempt({}), device_failed, "side effect");
  rig.witness->take_journal();
  for (int run = 1; run <= 4; ++run) {
    CHECK(rig.run({}) == Results{{run}});
    CHECK(rig.witness->take_journal().size() == 1);
  }
}

TEST_CASE("a device is left out call by call if the fallback device cannot run the whole model") {
  Rig rig(counter(), {{.refuses = {sum}}, {.refuses = {add}}, {.refuses = {sum}}}, with_fallback());
  rig.devices[0].fail({.times = sg::unlimited});
  for (int run = 1; run <= 8; ++run) {
    REQUIRE(rig.run({}) == Results{{run}});
    REQUIRE(rig.execution.fallbacks().size() == 1);
    CHECK(rig.execution.fallbacks()[0].left_out == (run > 4));
  }
  CHECK(rig.devices[0].failures() == 4);
}

struct Send {
  static bool has_side_effects() { return true; }
};
struct Radio {
  int* sent;

  static std::string_view name() { return "radio"; }
  static sg::Support supports(sg::OperationView<Send> /*op*/) { return sg::costs(sg::Duration()); }
  sg::Status run(const Send& /*op*/, sg::Request& request) const {
    ++*sent;
    return request.report_output(0, {100});
  }
};

TEST_CASE("an operation with a side effect is not run again for room") {
  sg::ModelBuilder<Send> builder;
  builder.output("y", builder.add({}, {}, sg::f32({sg::dynamic})));
  int sent = 0;
  const auto plan = sg::compile(std::move(builder).finish().value(), {Radio{&sent}});
  CHECK_ERROR(plan.value().make_execution().compute(), device_failed, "resize_output()");
  CHECK(sent == 1);
}

TEST_CASE("an error keeps its words, but not the weights") {
  bool freed = false;
  sg::Status kept;
  {
    const sg::Memory weight = sg::Memory::allocate(4).value();
    weight.on_release([&] { freed = true; });
    counting::Builder builder;
    const auto w = builder.constant(counting::ints(1), weight);
    builder.output("y", builder.add({Code::sum}, {w, w}, counting::ints(1)));
    const bool broken = true;
    kept = counting::execution_of(std::move(builder).finish().value(), &broken, {.fallback = false})
               .compute();
  }
  CHECK(freed);
  CHECK_ERROR(kept, device_failed, "operation 0 (Sum -> 'y') on adder: unplugged");
}

TEST_CASE("the fallbacks of all steps share their scratch, which is counted") {
  constexpr std::int64_t width = 1024;
  const auto reserved = [](int length, bool fallback) {
    const auto plan =
        sg::compile(doublings(length, width), {Remote{}, counting::Cpu{}},
                    {.schedule = {.placement = sg::Placement::priority}, .fallback = fallback});
    sg::Execution execution = plan.value().make_execution();
    execution.reserve().value();
    return execution.allocated_bytes();
  };
  CHECK(reserved(40, true) == reserved(4, true));
  CHECK(reserved(40, true) >= reserved(40, false) + (2 * width * sizeof(counting::Int)));
}

}  // namespace failing_device_test
