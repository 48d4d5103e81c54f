// When an execution allocates, and what it does when it cannot.
#include <cstdint>
#include <span>
#include <utility>

#include "support/allocations.hpp"
#include "support/catch.hpp"
#include "support/counting_plans.hpp"

namespace allocation_test {

namespace sg = stepgraph;
using counting::Int;
using counting::Ints;
using counting::values;
using support::allocations_in;

TEST_CASE(
    "after reserve(), nothing allocates: not a first run, a binding, a fallback or an error") {
  bool broken = false;
  sg::Execution execution = counting::execution_of(counting::count_up(10), &broken);
  const Ints start{0};
  const Ints big{40};
  const Ints none{0};
  Ints two(2);
  execution.reserve().value();
  Ints outcomes;
  outcomes.reserve(8);
  const auto run = [&] { outcomes.push_back(execution.compute() ? 1 : 0); };
  CHECK(allocations_in([&] {
          run();  // Nothing is bound.
          execution.set_input("start", start).value();
          execution.set_input("step", big).value();
          run();
          broken = true;
          run();
          execution.set_input("start", execution.output<Int>("last").value()).value();
          run();
          execution.set_input("start", start).value();
          execution.set_output("all", two).value();
          run();  // Too small.
          execution.set_input("step", none).value();
          run();  // Endless.
        }) == 0);
  CHECK(outcomes == Ints{0, 1, 1, 1, 0, 0});
  CHECK(execution.fallback_count() == 16);
}

TEST_CASE("a warm stream allocates nothing") {
  sg::Stream stream =
      counting::plan_of(counting::accumulate(), nullptr, {.schedule = {.overlap = true}})
          .make_stream({.in_flight = 3})
          .value();
  const Ints x{1, 2};
  const auto send = [&] {
    for (int i = 0; i < 30; ++i) {
      if (stream.size() == stream.capacity()) stream.pop().value().value();
      stream.push({{"x", x}}).value();
    }
    while (stream.size() != 0) stream.pop().value().value();
  };
  send();
  CHECK(allocations_in(send) == 0);
  CHECK(values(stream.output<Int>("y")) == Ints{61, 121});
}

TEST_CASE("stacking grows by few allocations, and a second run by none") {
  sg::Execution execution = counting::execution_of(counting::count_up(sg::unlimited));
  const Ints start{100 - 100'000};
  const Ints step{1};
  execution.set_input("start", start).value();
  execution.set_input("step", step).value();
  CHECK(allocations_in([&] { execution.compute().value(); }) < 150);
  CHECK(allocations_in([&] { execution.compute().value(); }) == 0);
  CHECK(execution.output_shape("all").value() == sg::Shape{100'000, 1});
  CHECK(execution.output<Int>("all").value()[50'000] == start[0] + 50'001);
}

TEST_CASE("shapes that have been seen allocate nothing") {
  sg::Execution execution = counting::execution_of(counting::chain(sg::dynamic));
  const Ints x(64);
  const auto run_all = [&] {
    for (const std::size_t length : {32U, 1U, 0U, 64U}) {
      execution.set_input("x", std::span(x).first(length)).value();
      execution.compute().value();
    }
  };
  run_all();
  CHECK(allocations_in(run_all) == 0);
}

/// Refuses the first allocation of `attempt`, then the second, until none is left to refuse.
template <class Attempt>
void refuse_each_allocation(const Attempt& attempt) {
  std::uint64_t nth = 1;
  for (bool refused = true; refused; ++nth) {
    attempt([&](const auto& function) {
      support::refused_allocation = support::allocations + nth;
      auto result = function();
      refused = support::allocations >= support::refused_allocation.exchange(0);
      if (!result) REQUIRE(result.error().code() == sg::ErrorCode::out_of_memory);
    });
  }
  CHECK(nth > 5);
}

TEST_CASE("running out of memory in a run is an error, after which the execution works") {
  const sg::ExecutionPlan plan =
      counting::plan_of(counting::chain(sg::dynamic), nullptr, {.fallback = false});
  const Ints x{1, 2};
  refuse_each_allocation([&](const auto& starve) {
    sg::Execution execution = plan.make_execution();
    execution.set_input("x", x).value();
    starve([&] { return execution.compute(); });
    execution.compute().value();
    REQUIRE(values(execution.output<Int>("y")) == Ints{14, 16});
  });
}

TEST_CASE("running out of memory while compiling is an error") {
  const sg::Compiler compiler(counting::chain(2),
                              sg::DeviceSet{counting::Adder{}, counting::Cpu{}});
  refuse_each_allocation([&](const auto& starve) { starve([&] { return compiler.compile(); }); });
}

}  // namespace allocation_test
