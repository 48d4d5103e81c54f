// Binding arguments, states and loop limits.
#include <array>
#include <chrono>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "support/catch.hpp"
#include "support/counting_plans.hpp"
#include "support/errors.hpp"

namespace execution_test {

namespace sg = stepgraph;
using counting::Code;
using counting::execution_of;
using counting::Int;
using counting::Ints;
using counting::ints;
using counting::values;

TEST_CASE("a wrong argument is named") {
  sg::Execution execution = execution_of(counting::chain(sg::dynamic.up_to(4)));
  Ints five(5);
  const std::vector<float> floats(2);
  CHECK_ERROR(execution.compute(), invalid_argument, "input 'x' is not set");
  CHECK_ERROR(execution.output("y"), invalid_argument, "no value until a run succeeds");
  CHECK_ERROR(execution.set_input("z", five), invalid_argument, "no input is named 'z'");
  CHECK_ERROR(execution.set_input(1, five), invalid_argument, "there is no input 1");
  CHECK_ERROR(execution.set_input("x", floats), invalid_argument, "input 'x' is i32, not f32");
  CHECK_ERROR(execution.set_input("x", five), invalid_argument,
              "is [?<=4], but is given the shape [5]");
  CHECK_ERROR(execution.set_input("x", five, {1, 5}), invalid_argument, "the shape [1, 5]");
  CHECK_ERROR(execution.set_input("x", five, {4}), invalid_argument,
              "takes 16 bytes, but is given 20");
  CHECK_ERROR(execution.set_input("x", five, {-1}), limit_exceeded, "negative");
  CHECK_ERROR(execution.set_input("x", std::as_bytes(std::span(five)).subspan(1, 4)),
              invalid_argument, "aligned to 4");
  execution.set_input(0, std::span(five).first(3)).value();
  execution.set_output(0, std::span(five).last(3)).value();
  CHECK_ERROR(execution.compute(), invalid_argument, "shares its buffer with input 'x'");
  execution.unset_output(0).value();
  execution.compute().value();
  CHECK_ERROR(execution.output<float>("y"), invalid_argument, "is i32, not f32");
  CHECK(values(execution.output<Int>("y")) == Ints{12, 12, 12});
}

TEST_CASE("arguments are bound with no copy, and a small buffer learns the shape needed") {
  sg::Execution execution = execution_of(counting::chain(sg::dynamic));
  Ints x{1, 2, 3};
  Ints y(2);
  execution.set_input("x", x).value();
  execution.set_output("y", y).value();
  CHECK_ERROR(execution.compute(), output_too_small, "output 'y' needs the shape [3]");
  y.resize(execution.output_shape("y").value().elements());
  execution.set_output("y", y).value();
  x[0] = 0;
  execution.compute().value();
  CHECK(y == Ints{12, 16, 18});
  CHECK(execution.output<Int>("y").value().data() == y.data());
}

TEST_CASE("arguments and the arena can be regions of a memory") {
  const sg::ExecutionPlan plan = counting::plan_of(counting::chain(2));
  sg::Execution execution = plan.make_execution();
  const sg::Memory pool = sg::shared_memory(4096).value();
  execution.set_input("x", pool.region(0, 64).value(), {2}).value();
  execution.set_output("y", pool.region(64, 8).value()).value();
  CHECK_ERROR(execution.set_output("y", pool.region(64, 4).value()), output_too_small, "[2]");
  CHECK_ERROR(execution.set_arena(pool.region(132, 1024).value()), invalid_argument,
              "aligned to 32");
  execution.set_arena(pool.region(128, plan.schedule().arena_bytes()).value()).value();
  execution.compute().value();
  CHECK(pool.data()[64] == std::byte{12});
  CHECK(pool.data()[128] != std::byte{0});
}

TEST_CASE("a plan says how its arguments are used") {
  const sg::ExecutionPlan plan = counting::plan_of(counting::accumulate());
  CHECK(plan.input_preference("x").value() == sg::MemoryPreference{.alignment = 32, .padding = 16});
  const auto roles = plan.input_roles("x").value();
  REQUIRE(roles.size() == 1);
  CHECK((roles[0].step == 0 && !roles[0].writes && roles[0].position == 1));
  CHECK(plan.output_roles("y").value().at(0).writes);
  CHECK(plan.allocate({.inputs = {"x"}, .outputs = {"y"}}).value().size() == 16);
}

TEST_CASE("an output can be fed back as an input") {
  sg::Execution execution = execution_of(counting::chain(sg::dynamic));
  const Ints x{0};
  execution.set_input("x", x).value();
  for (const Int expected : {12, 36, 84}) {
    execution.compute().value();
    CHECK(values(execution.output<Int>("y")) == Ints{expected});
    execution.set_input("x", execution.output<Int>("y").value()).value();
  }
}

TEST_CASE("a state carries over, and a failed run leaves it as it was") {
  bool broken = false;
  sg::Execution execution = execution_of(counting::accumulate(), &broken, {.fallback = false});
  const Ints x{1, 2};
  execution.set_input("x", x).value();
  CHECK(values(execution.state<Int>("total")) == Ints{0, 0});
  const Int* first = execution.state<Int>("total").value().data();
  execution.compute().value();
  CHECK(execution.state<Int>("total").value().data() != first);
  execution.compute().value();
  CHECK(values(execution.output<Int>("y")) == Ints{3, 5});
  broken = true;
  CHECK_ERROR(execution.compute(), device_failed, "operation 0 (Sum) on adder: unplugged");
  CHECK(values(execution.state<Int>("total")) == Ints{2, 4});
  broken = false;
  execution.set_state("total", Ints{10, 20}).value();
  CHECK_ERROR(execution.set_state("total", Ints{1}), invalid_argument, "state 'total'");
  execution.compute().value();
  CHECK(values(execution.state<Int>(0)) == Ints{11, 22});
  execution.reset_states().value();
  CHECK(values(execution.state<Int>(0)) == Ints{0, 0});
}

TEST_CASE("a state is reset to its initial value, which must be a constant that fits") {
  const auto model = [](const auto& initial) {
    counting::Builder builder;
    const auto x = builder.input("x", counting::ints(2));
    const auto total = builder.state("total", counting::ints(2), initial(builder, x));
    builder.update(total, builder.add({counting::Code::sum}, {total, x}, counting::ints(2)));
    return std::move(builder).finish();
  };
  CHECK_ERROR(model([](auto&, auto x) { return x; }), invalid_model, "must start from a constant");
  CHECK_ERROR(model([](auto& builder, auto) { return builder.constant(counting::ints(1), {5}); }),
              invalid_model, "but starts as i32[1]");
  sg::Execution execution = execution_of(model([](auto& builder, auto) {
                                           return builder.constant(counting::ints(2), {5, 6});
                                         }).value());
  const Ints x{1, 2};
  execution.set_input("x", x).value();
  execution.compute().value();
  CHECK(values(execution.state<Int>(0)) == Ints{6, 8});
  execution.reset_states().value();
  CHECK(values(execution.state<Int>(0)) == Ints{5, 6});
}

TEST_CASE("after one huge input, the memory can be given back") {
  sg::Execution execution = execution_of(counting::chain(sg::dynamic));
  const Ints huge(100'000);
  execution.set_input("x", huge).value();
  execution.compute().value();
  CHECK(execution.allocated_bytes() >= 1'200'000);
  execution.release_memory().value();
  CHECK(execution.allocated_bytes() == 0);
  execution.set_input("x", std::span(huge).first(1)).value();
  execution.compute().value();
  CHECK(values(execution.output<Int>("y")) == Ints{12});
}

TEST_CASE("an endless loop ends in an error, and the execution can be used again") {
  sg::Execution execution = execution_of(counting::count_up(sg::unlimited));
  const Ints start{0};
  Ints step{0};
  execution.set_input("start", start).value();
  execution.set_input("step", step).value();
  CHECK_ERROR(execution.compute({.loop_limits = {.trips = 1000}}), loop_limit, "1000 trips");
  CHECK_ERROR(execution.compute({.loop_limits = {.time = std::chrono::milliseconds(1)}}),
              loop_limit, "1000 microseconds");
  CHECK_ERROR(execution.compute({.deadline = std::chrono::milliseconds(1)}), deadline_missed,
              "deadline");
  step[0] = 40;
  execution.compute({.loop_limits = {.trips = 3}}).value();
  CHECK(values(execution.output<Int>("all")) == Ints{40, 80, 120});
  CHECK(execution.fallback_count() == 0);
}

TEST_CASE("a chain of a hundred thousand operations overflows no stack") {
  counting::Builder builder;
  std::vector<sg::OperandIndex> links(100'001);
  for (sg::OperandIndex& link : links) {
    link = &link == links.data() ? builder.input("x", ints(1)) : builder.temporary(ints(1));
  }
  for (std::size_t i = links.size() - 1; i > 0; --i) {
    builder.add_operation({Code::offset, 1}, {links[i - 1]}, {links[i]});
  }
  builder.output("y", links.back());
  sg::Execution execution = execution_of(std::move(builder).finish().value(), nullptr,
                                         {.schedule = {.placement_effort = 0}});
  const Ints x{0};
  execution.set_input("x", x).value();
  execution.compute().value();
  CHECK(values(execution.output<Int>("y")) == Ints{100'000});
}

struct Budget {
  std::uint64_t* left;
  sg::Result<sg::Memory> allocate(std::uint64_t bytes, sg::MemoryPreference preference) const {
    if (bytes > *left) return sg::Error(sg::ErrorCode::out_of_memory, "over budget");
    *left -= bytes;
    return sg::HostAllocator::allocate(bytes, preference);
  }
};

TEST_CASE("dynamic temporaries are declared, grown, looked up and shared") {
  std::uint64_t budget = 1000;
  sg::DynamicTemporaries<Budget> temporaries({&budget});
  const sg::SourceOperandIndex early{.operand = sg::OperandIndex(1)};
  const sg::SourceOperandIndex late{.operand = sg::OperandIndex(2)};
  const auto first =
      temporaries.declare(early, {.length = 10, .preference = {.padding = 16}, .end_of_use = 2})
          .value();
  const auto second = temporaries.declare(late, {.first_use = 2, .end_of_use = 3}).value();
  CHECK_ERROR(temporaries.declare(early), invalid_argument, "twice");
  CHECK(temporaries.lookup(early) == nullptr);
  temporaries.allocate(first).value();
  CHECK(temporaries.lookup(early)->size() == 16);
  CHECK(!temporaries.redeclare(first, 10));
  CHECK(temporaries.redeclare(second, 2000));
  CHECK_ERROR(temporaries.allocate(second), out_of_memory, "over budget");
  temporaries.redeclare(second, 100);
  temporaries.allocate(second).value();
  CHECK(temporaries.lookup(late)->data() == temporaries.lookup(early)->data());
  CHECK(temporaries.allocated_bytes() == 112);
}

/// Takes whole steps, and notes what it is told about each.
struct Listener {
  struct Step {
    static sg::Status run(sg::Request& /*request*/) { return {}; }
  };
  bool takes_all;
  std::vector<bool>* told;

  static std::string_view name() { return "listener"; }
  sg::Support supports(sg::OperationView<counting::Op> op) const {
    return takes_all ? sg::costs({}) : counting::Adder::supports(op);
  }
  Step prepare(sg::StepModel<counting::Op> /*step*/, sg::PrepareContext& context) const {
    told->push_back(context.is_only_step());
    return {};
  }
};

TEST_CASE("a device is told whether its step is the plan's only one") {
  for (const bool takes_all : {false, true}) {
    std::vector<bool> told;
    sg::compile(counting::chain(3), {Listener{takes_all, &told}, counting::Cpu{}}).value();
    REQUIRE_FALSE(told.empty());
    CHECK(told == std::vector<bool>(told.size(), takes_all));
  }
}

}  // namespace execution_test
