// A static plan against the run-time plan of the same model and devices.
#include "stepgraph/static/static_plan.hpp"

#include <array>
#include <bit>
#include <span>
#include <utility>

#include "support/catch.hpp"
#include "support/counting_plans.hpp"
#include "support/errors.hpp"

namespace static_plan_test {

namespace sg = stepgraph;
using counting::Adder;
using counting::Builder;
using counting::Code;
using counting::Cpu;
using counting::Int;
using counting::Ints;
using counting::ints;
using counting::values;

constexpr counting::Model bounded_loop() { return counting::count_up(10); }

constexpr std::array<Int, 2> referenced{7, 8};

/// If x[0] is negative, x plus a copied constant; otherwise x, then a referenced one.
constexpr counting::Model branching() {
  Builder added;
  const auto a = added.input("x", ints(2));
  added.output("y", added.add({Code::sum}, {a, added.constant(ints(2), {100, 200})}, ints(2)));
  Builder joined;
  const auto b = joined.input("x", ints(2));
  joined.output("y", joined.add({Code::join}, {b, joined.reference(ints(2), referenced)}, ints(4)));
  Builder builder;
  const auto x = builder.input("x", ints(2));
  const auto negative = builder.add({Code::below, 0}, {x}, sg::tensor<bool>({}));
  const auto y = builder.add_if(negative, std::move(added).finish().value(),
                                std::move(joined).finish().value(), {x});
  builder.output("y", builder.add({Code::offset, 1}, {y[0]}, ints(sg::dynamic.up_to(4))));
  return std::move(builder).finish().value();
}

/// Both kinds of plan, which must agree on the schedule and on every run.
template <auto MakeModel>
class Pair {
 public:
  sg::StaticPlan<MakeModel, Adder, Cpu> fixed;

  Pair() { CHECK((fixed.schedule() == plan_.schedule())); }

  Ints run(std::initializer_list<Ints> inputs) {
    std::size_t position = 0;
    for (const Ints& input : inputs) {
      fixed.set_input(position, input).value();
      execution_.set_input(position++, input).value();
    }
    const std::size_t last = plan_.graph().outputs().size() - 1;
    for (std::size_t i = 0; i <= last; ++i) fixed.set_output(i, outputs_.at(i)).value();
    fixed.compute().value();
    execution_.compute().value();
    const sg::Shape shape = fixed.output_shape(last).value();
    CHECK(shape == execution_.output_shape(last).value());
    const auto written = std::span(outputs_.at(last)).first(shape.elements());
    const Ints result(written.begin(), written.end());
    CHECK(result == values(execution_.output<Int>(last)));
    return result;
  }

 private:
  sg::ExecutionPlan plan_ = counting::plan_of(
      MakeModel(), nullptr, {.schedule = sg::static_options(), .fallback = false});
  sg::Execution execution_ = plan_.make_execution();
  std::array<std::array<Int, 16>, 2> outputs_{};
};

TEST_CASE("a static plan branches") {
  Pair<branching> pair;
  CHECK(pair.run({{-1, 2}}) == Ints{100, 203});
  CHECK(pair.run({{1, 2}}) == Ints{2, 3, 8, 9});
}

TEST_CASE("a static plan loops") {
  Pair<bounded_loop> pair;
  CHECK(pair.run({{0}, {40}}) == Ints{40, 80, 120});
  CHECK(pair.run({{100}, {1}}).empty());
  const Ints zero{0};
  pair.fixed.set_input("start", zero).value();
  pair.fixed.set_input("step", zero).value();
  CHECK_ERROR(pair.fixed.compute(), loop_limit, "10 trips");
  CHECK_ERROR(pair.fixed.compute({.trips = 2}), loop_limit, "2 trips");
  CHECK(pair.run({{90}, {5}}) == Ints{95, 100});
}

TEST_CASE("a static plan finds an operand's locations") {
  constexpr sg::ScheduleView schedule = sg::StaticPlan<bounded_loop, Adder, Cpu>::schedule();
  constexpr auto carried = schedule.locations({sg::SourceModelIndex(2), sg::OperandIndex(0)});
  REQUIRE(carried.size() == 2);
  CHECK(schedule.location(carried[0]).offset() != schedule.location(carried[1]).offset());
  CHECK(schedule.locations({sg::SourceModelIndex(3), sg::OperandIndex(0)}).empty());
}

TEST_CASE("a static plan keeps state") {
  Pair<counting::accumulate> pair;
  CHECK(pair.run({{1, 2}}) == Ints{2, 3});
  CHECK(pair.run({{1, 2}}) == Ints{3, 5});
  CHECK(values(pair.fixed.state<Int>("total")) == Ints{2, 4});
  pair.fixed.reset_states();
  CHECK(values(pair.fixed.state<Int>(0)) == Ints{0, 0});
}

/// A state that starts as {7, 8}, and gains `x` at its end.
constexpr counting::Model history() {
  Builder builder;
  const auto seen =
      builder.state("seen", ints(sg::dynamic.up_to(8)), builder.constant(ints(2), {7, 8}));
  const auto next =
      builder.add({Code::join}, {seen, builder.input("x", ints(1))}, ints(sg::dynamic.up_to(8)));
  builder.update(seen, next);
  builder.output("y", next);
  return std::move(builder).finish().value();
}

TEST_CASE("a state starts from its initial value, in both kinds of plan") {
  Pair<history> pair;
  CHECK(pair.run({{1}}) == Ints{7, 8, 1});
  CHECK(pair.run({{2}}) == Ints{7, 8, 1, 2});
  pair.fixed.reset_states();
  CHECK(values(pair.fixed.state<Int>(0)) == Ints{7, 8});
}

TEST_CASE("a static plan has no fallback, and a failure leaves its state") {
  const bool broken = true;
  sg::StaticPlan<counting::accumulate, Adder, Cpu> plan(Adder{&broken}, Cpu{});
  Ints x{1, 2};
  Ints y(2);
  plan.set_state("total", Ints{5, 6}).value();
  plan.set_input("x", x).value();
  CHECK_ERROR(plan.compute(), invalid_argument, "output 'y' is not set");
  CHECK_ERROR(plan.set_output("y", std::span(y).first(1)), output_too_small, "[2]");
  plan.set_output("y", x).value();
  CHECK_ERROR(plan.compute(), invalid_argument, "shares its buffer");
  plan.set_output("y", y).value();
  CHECK_ERROR(plan.compute(), device_failed, "unplugged");
  CHECK(plan.failed_step() == 0U);
  CHECK(values(plan.state<Int>("total")) == Ints{5, 6});
}

constexpr counting::Model doubling() {
  Builder builder;
  const auto x = builder.input("x", ints(2));
  const auto four = builder.add({Code::join}, {x, x}, ints(4));
  const auto eight = builder.add({Code::join}, {four, four}, ints(8));
  builder.output("y", builder.add({Code::offset, 1}, {eight}, ints(8)));
  return std::move(builder).finish().value();
}

constexpr sg::ScheduleOptions two_banks() {
  sg::ScheduleOptions options = sg::static_options();
  options.banks = {16, sg::unlimited};
  return options;
}

TEST_CASE("a static plan's banks are arrays of the user's") {
  using Plan = sg::BasicStaticPlan<doubling, two_banks, Cpu>;
  STATIC_REQUIRE(sizeof(Plan::Bank<0>) == 16);
  STATIC_REQUIRE(sizeof(Plan::Bank<1>) == 32);
  Plan::Bank<0> fast{};
  Plan::Bank<1> slow{};
  Plan plan({fast, slow});
  const Ints x{3, 4};
  Ints y(8);
  plan.set_input("x", x).value();
  plan.set_output("y", std::span(slow.bytes)).value();
  CHECK_ERROR(plan.compute(), invalid_argument, "lies in the plan's own memory");
  plan.set_output("y", y).value();
  plan.compute().value();
  CHECK(y == Ints{4, 5, 4, 5, 4, 5, 4, 5});
  CHECK(std::bit_cast<std::array<Int, 4>>(fast.bytes) == std::array<Int, 4>{3, 4, 3, 4});
}

}  // namespace static_plan_test
