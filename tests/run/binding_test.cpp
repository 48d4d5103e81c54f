// Bindings that overlap what a run writes, what binding again leaves readable, and outputs in
// memory that a device has given.
#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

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

/// Joins its inputs in memory of its own, or passes the first off as the result of an offset.
struct Giver {
  std::vector<sg::Memory>* given;
  sg::MemoryPreference preference{};
  std::uint64_t lead = 0;  // The bytes by which its memory misses an alignment of 64.

  static std::string_view name() { return "giver"; }
  sg::MemoryPreference memory_preference() const { return preference; }
  static sg::Support supports(sg::OperationView<counting::Op> /*op*/) { return sg::costs({}); }
  sg::Status run(const counting::Op& op, sg::Request& request) const {
    const auto a = request.input(0).values<Int>();
    if (op.code == Code::offset) return request.give_output(0, {a.size()}, sg::Memory::wrap(a));
    const auto b = request.input(1).values<Int>();
    const std::uint64_t bytes = a.size_bytes() + b.size_bytes();
    given->push_back(sg::Memory::allocate(lead + bytes)->region(lead, bytes).value());
    std::ranges::copy(b, std::ranges::copy(a, reinterpret_cast<Int*>(given->back().data())).out);
    return request.give_output(0, {a.size() + b.size() + (op.amount != 0 ? 1 : 0)}, given->back());
  }
};

sg::Execution joining_on(const Giver& giver, counting::Op op = {Code::join}) {
  counting::Builder builder;
  const auto input = builder.input("x", ints(sg::dynamic));
  builder.output("y", builder.add(op, {input, input}, ints(sg::dynamic)));
  sg::Execution execution =
      sg::compile(std::move(builder).finish().value(), sg::DeviceSet{giver})->make_execution();
  execution.set_input("x", x).value();
  return execution;
}

TEST_CASE("memory that a device gives is the output, and is held while it is fed back") {
  std::vector<sg::Memory> given;
  sg::Execution execution = joining_on({&given});
  int released = 0;
  for (int run = 0; run < 4; ++run) {
    execution.compute().value();
    CHECK(execution.output("y")->data() == given.at(0).data());
    given[0].on_release([&] { ++released; });
    given.clear();
    execution.set_input("x", execution.output<Int>("y").value()).value();
  }
  CHECK(released == 2);
  CHECK(execution.output<Int>("y")->size() == 32);
  CHECK(execution.output<Int>("y")->back() == 2);
  CHECK(execution.allocated_bytes() >= 32 * sizeof(Int));
  execution.set_input("x", x).value();
  execution.release_memory().value();
  CHECK(released == 4);
}

TEST_CASE("memory that a device gives is copied where it will not do") {
  std::vector<sg::Memory> given;
  for (const Giver& giver : {Giver{&given, {.alignment = 64}, 4}, Giver{&given, {.padding = 64}},
                             Giver{&given, {.shareable = true}}}) {
    sg::Execution execution = joining_on(giver);
    execution.compute().value();
    CHECK(execution.output("y")->data() != given.back().data());
    CHECK(values(execution.output<Int>("y")) == Ints{1, 2, 1, 2});
  }

  sg::Execution bound = joining_on({&given});
  Ints y(4);
  bound.set_output("y", y).value();
  bound.compute().value();
  CHECK(y == Ints{1, 2, 1, 2});

  sg::Execution aliased = joining_on({&given}, {Code::offset});
  aliased.compute().value();
  CHECK(aliased.output<Int>("y")->data() != x.data());
  CHECK(values(aliased.output<Int>("y")) == x);

  CHECK_ERROR(joining_on({&given}, {Code::join, 1}).compute(), invalid_argument, "needs 20 bytes");
}

TEST_CASE("a state keeps the memory that a device gives") {
  counting::Builder builder;
  const auto past = builder.state("past", ints(sg::dynamic));
  const auto next =
      builder.add({Code::join}, {past, builder.input("x", ints(2))}, ints(sg::dynamic));
  builder.update(past, next);
  std::vector<sg::Memory> given;
  sg::Execution execution =
      sg::compile(std::move(builder).finish().value(), sg::DeviceSet{Giver{&given}})
          ->make_execution();
  execution.set_input("x", x).value();
  for (int run = 0; run < 3; ++run) {
    given.clear();
    execution.compute().value();
    CHECK(execution.state("past")->data() == given.at(0).data());
  }
  given.clear();
  CHECK_ERROR(execution.set_input("x", execution.state<Int>("past")->first(2)), invalid_argument,
              "own memory");
  execution.release_memory().value();
  CHECK(values(execution.state<Int>("past")) == Ints{1, 2, 1, 2, 1, 2});
}

TEST_CASE("a static plan refuses an input that lies in its own state") {
  sg::StaticPlan<counting::accumulate, counting::Cpu> plan;
  Ints y(2);
  plan.set_output("y", y).value();
  plan.set_input("x", plan.state<Int>("total").value()).value();
  CHECK_ERROR(plan.compute(), invalid_argument, "own memory");
}

}  // namespace binding_test
