// Asynchronous runs, threads, cancellation, overlap and what a request tells a device.
#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "support/catch.hpp"
#include "support/counting_plans.hpp"
#include "support/errors.hpp"

namespace concurrency_test {

namespace sg = stepgraph;
using counting::Code;
using counting::Cpu;
using counting::Int;
using counting::Ints;
using counting::ints;
using counting::Op;
using counting::values;

/// Calls the test before each sum.
struct Observed : counting::Adder {
  struct State {
    int* bursts_ended;
    void end_burst() const { ++*bursts_ended; }
  };
  std::function<sg::Status(sg::Request&)> before;
  int* bursts_ended = nullptr;

  State make_state() const { return {bursts_ended}; }
  sg::Status run(const Op& op, sg::Request& request, State& /*state*/) const {
    STEPGRAPH_TRY(before(request));
    return evaluate(op, request);
  }
};

const Ints x{1, 2};
const Ints y{14, 16};

sg::Execution execution_with(const Observed& device) {
  sg::Execution execution =
      counting::validated(sg::compile(counting::chain(2), {device, Cpu{}})).make_execution();
  execution.set_input("x", x).value();
  return execution;
}

/// Says that it has begun, then works until the run is stopped.
Observed endless(const sg::FenceSource& began) {
  return {{}, [&began](sg::Request& request) -> sg::Status {
            began.signal();
            for (;; std::this_thread::yield()) STEPGRAPH_TRY(request.check());
          }};
}

TEST_CASE("a started run waits for its fences") {
  sg::Execution execution = counting::execution_of(counting::chain(2));
  execution.set_input("x", x).value();
  const sg::FenceSource gate;
  const sg::Fence done = execution.start({sg::Fence(), gate.fence()}).value();
  CHECK(!done.has_signalled());
  CHECK_ERROR(execution.compute(), busy, "in use");
  CHECK_ERROR(execution.set_input("x", x), busy, "in use");
  SECTION("which succeed") {
    gate.signal();
    done.wait().value();
    CHECK(values(execution.output<Int>("y")) == y);
  }
  SECTION("and their failure reaches the runs after it") {
    sg::Execution next = counting::execution_of(counting::chain(2));
    const sg::Fence later = next.start({done}).value();
    gate.signal(sg::Error(sg::ErrorCode::io, "camera lost"));
    CHECK_ERROR(later.wait(), io, "camera lost");
  }
  SECTION("unless it is cancelled") {
    execution.cancel();
    CHECK_ERROR(done.wait(), cancelled, "cancelled");
    CHECK(execution.compute());
  }
}

TEST_CASE("a run that is stopped does not fall back") {
  const sg::FenceSource began;
  std::optional<sg::Execution> execution = execution_with(endless(began));
  SECTION("by its deadline") {
    CHECK_ERROR(execution->compute({.deadline = std::chrono::milliseconds(1)}), deadline_missed,
                "");
    CHECK(execution->fallback_count() == 0);
  }
  SECTION("by the timeout after its fences") {
    const sg::Fence done = execution->start({}, {.timeout = std::chrono::milliseconds(1)}).value();
    CHECK_ERROR(done.wait(), deadline_missed, "");
  }
  SECTION("by being destroyed in flight") {
    const sg::Fence done = execution->start().value();
    began.fence().wait().value();
    execution.reset();
    CHECK_ERROR(done.wait(), cancelled, "");
  }
}

TEST_CASE("many threads run one plan, and fall back in it") {
  const bool broken = true;
  const sg::ExecutionPlan plan = counting::plan_of(counting::chain(sg::dynamic), &broken);
  std::array<Ints, 4> results;
  std::vector<std::thread> threads;
  threads.reserve(results.size());
  for (Ints& result : results) {
    threads.emplace_back([&plan, &result] {
      sg::Execution execution = plan.make_execution();
      execution.set_input("x", x).value();
      for (int run = 0; run < 50; ++run) execution.compute().value();
      result = values(execution.output<Int>("y"));
    });
  }
  for (std::thread& thread : threads) thread.join();
  for (const Ints& result : results) CHECK(result == y);
}

TEST_CASE("with overlap, two branches run at the same time") {
  counting::Builder builder;
  const auto root = builder.add({Code::offset, 1}, {builder.input("x", ints(2))}, ints(2));
  const auto left = builder.add({Code::sum}, {root, root}, ints(2));
  const auto right = builder.add({Code::sum}, {root, root}, ints(2));
  builder.output("y", builder.add({Code::join}, {left, right}, ints(4)));
  // Each device waits for the other to begin, which only overlap can satisfy.
  const std::array<sg::FenceSource, 2> began;
  const auto meeting = [&](std::size_t own) {
    return Observed{{}, [&began, own](sg::Request&) {
                      began[own].signal();
                      return began[1 - own].fence().wait_for(std::chrono::seconds(60)).value();
                    }};
  };
  const sg::CompileOptions options{
      .schedule = {.pinned = {{{.operation = sg::OperationIndex(1)}, 0},
                              {{.operation = sg::OperationIndex(2)}, 1}},
                   .overlap = true},
      .fallback = false};
  const auto plan =
      sg::compile(std::move(builder).finish().value(), {meeting(0), meeting(1), Cpu{}}, options);
  sg::Execution execution = counting::validated(plan).make_execution();
  execution.set_input("x", x).value();
  execution.compute().value();
  CHECK(values(execution.output<Int>("y")) == Ints{4, 6, 4, 6});
}

TEST_CASE("a device is told of bindings, bursts and priority, and its time is recorded") {
  std::uint64_t binding = 0;
  std::uint64_t burst = 0;
  sg::Priority priority{};
  int ended = 0;
  const auto observe = [&](sg::Request& request) {
    binding = request.binding();
    burst = request.burst();
    priority = request.priority();
    request.report_device_time(std::chrono::microseconds(7));
    return sg::Status();
  };
  sg::Execution execution = execution_with({{}, observe, &ended});
  execution.compute({.priority = sg::Priority::high}).value();
  const std::uint64_t first = binding;
  CHECK((first != 0 && burst == 0 && priority == sg::Priority::high));

  execution.begin_burst().value();
  execution.set_input("x", x).value();
  execution.compute().value();
  CHECK((binding == first && burst != 0 && ended == 0));
  execution.end_burst().value();
  CHECK(ended == 1);

  execution.set_input("x", y).value();
  execution.compute({.timing = true}).value();
  CHECK(binding != first);
  REQUIRE(execution.timings().size() == 3);
  CHECK(execution.timings()[1].step == 1);
  CHECK(execution.timings()[1].on_device == sg::Duration(std::chrono::microseconds(7)));
  CHECK(execution.total_time() >= execution.timings()[2].start);
}

}  // namespace concurrency_test
