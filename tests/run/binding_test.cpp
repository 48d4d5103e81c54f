// Bindings that overlap what a run writes, and what binding again leaves readable.
#include <span>
#include <utility>

#include "support/catch.hpp"
#include "support/counting_plans.hpp"
#include "support/errors.hpp"

namespace binding_test {

namespace sg = stepgraph;
using counting::Code;
using counting::Int;
using counting::Ints;
using counting::ints;
using counting::values;

const Ints x{1, 2};

TEST_CASE("an output that is fed back is not written, whatever wraps it") {
  sg::Execution execution = counting::execution_of(counting::chain(2));
  execution.set_input("x", x).value();
  execution.compute().value();
  const std::span<const Int> first = execution.output<Int>("y").value();
  execution.set_input("x", sg::Memory::wrap(first)).value();
  for (int run = 0; run < 2; ++run) {
    execution.compute().value();
    CHECK(values(execution.output<Int>("y")) == Ints{40, 44});
  }
}

TEST_CASE("an argument may lie beside the bytes that a run uses of an arena, but not in them") {
  const sg::ExecutionPlan plan = counting::plan_of(counting::chain(2));
  const sg::Memory arena = sg::Memory::allocate(4096).value();
  const sg::Memory inside = arena.region(0, 8).value();
  const sg::Memory beside = arena.region(plan.schedule().arena_bytes(), 8).value();
  sg::Execution execution = plan.make_execution();
  execution.set_input("x", x).value();
  execution.set_output("y", inside).value();
  execution.compute().value();
  execution.set_arena(arena).value();
  CHECK_ERROR(execution.compute(), invalid_argument, "output 'y' shares its buffer with the arena");
  execution.set_output("y", beside).value();
  execution.compute().value();
  CHECK(values(execution.output<Int>("y")) == Ints{14, 16});
  execution.set_input("x", inside).value();
  CHECK_ERROR(execution.compute(), invalid_argument, "input 'x' shares its buffer with the arena");
}

TEST_CASE("a state's bytes, or the library's output, cannot be bound for a run to write over") {
  sg::Execution execution = counting::execution_of(counting::accumulate());
  execution.set_input("x", x).value();
  execution.compute().value();
  const std::span<const Int> total = execution.state<Int>("total").value();
  CHECK_ERROR(execution.set_input("x", total), invalid_argument, "own memory");
  for (const std::span<const Int> own : {total, execution.output<Int>("y").value()}) {
    const std::span writable(const_cast<Int*>(own.data()), own.size());
    CHECK_ERROR(execution.set_output("y", writable), invalid_argument, "own memory");
  }
  execution.compute().value();
  CHECK(values(execution.output<Int>("y")) == Ints{3, 5});
}

TEST_CASE("binding one output again leaves the others readable") {
  counting::Builder builder;
  const auto input = builder.input("x", ints(2));
  builder.output("a", builder.add({Code::offset, 1}, {input}, ints(2)));
  builder.output("b", builder.add({Code::offset, 2}, {input}, ints(2)));
  sg::Execution execution = counting::execution_of(std::move(builder).finish().value());
  Ints first(2);
  Ints second(2);
  execution.set_input("x", x).value();
  execution.set_output("a", first).value();
  execution.compute().value();
  execution.set_output("a", second).value();
  CHECK(values(execution.output<Int>("b")) == Ints{3, 4});
  CHECK_ERROR(execution.output<Int>("a"), invalid_argument, "no value");
}

TEST_CASE("a static plan refuses an input that lies in its own state") {
  sg::StaticPlan<counting::accumulate, counting::Cpu> plan;
  Ints y(2);
  plan.set_output("y", y).value();
  plan.set_input("x", plan.state<Int>("total").value()).value();
  CHECK_ERROR(plan.compute(), invalid_argument, "own memory");
}

}  // namespace binding_test
