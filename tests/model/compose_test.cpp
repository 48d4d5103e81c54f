// Inlining finished models into another.
#include <cstddef>
#include <utility>
#include <vector>

#include "support/catch.hpp"
#include "support/counting_plans.hpp"
#include "support/errors.hpp"

namespace compose_test {

namespace sg = stepgraph;
using counting::Builder;
using counting::Code;
using counting::Int;
using counting::Ints;
using counting::ints;
using counting::values;

/// y = x + {100, 200}.
constexpr counting::Model weighted() {
  Builder builder;
  const auto x = builder.input("x", ints(2));
  builder.output("y",
                 builder.add({Code::sum}, {x, builder.constant(ints(2), {100, 200})}, ints(2)));
  return std::move(builder).finish().value();
}

/// Each of the two models, twice in a row.
constexpr counting::Model twice() {
  const counting::Model weights = weighted();
  const counting::Model running_total = counting::accumulate();
  Builder builder;
  sg::OperandIndex value = builder.input("x", ints(2));
  for (const counting::Model* part : {&weights, &running_total, &weights, &running_total}) {
    value = builder.add_model(*part, {value})[0];
  }
  builder.output("y", value);
  return std::move(builder).finish().value();
}

template <class Plan>
void check_twice(Plan& plan) {
  const Ints x{1, 2};
  Ints y(2);
  plan.set_input("x", x).value();
  plan.set_output("y", y).value();
  plan.compute().value();
  CHECK(y == Ints{203, 404});
  plan.compute().value();
  CHECK(values(plan.template state<Int>("total")) == Ints{202, 404});
  CHECK(values(plan.template state<Int>("total#2")) == Ints{505, 1008});
}

TEST_CASE("a model that is inlined twice shares its constants, and keeps its states apart") {
  const counting::Model model = twice();
  CHECK(model.operation(0).input(1).values().data() == model.operation(3).input(1).values().data());
  sg::Execution execution = counting::execution_of(model);
  check_twice(execution);

  sg::StaticPlan<twice, counting::Adder, counting::Cpu> fixed;
  check_twice(fixed);
  CHECK(sg::detail::CompiledTables<twice, sg::static_options, counting::Adder,
                                   counting::Cpu>::constants.size() == 8);
}

TEST_CASE("the states of a composed model stay apart when that is inlined again") {
  Builder builder;
  builder.output("y", builder.add_model(
                          twice(), builder.add_model(twice(), {builder.input("x", ints(2))}))[0]);
  const counting::Model model = std::move(builder).finish().value();
  CHECK(model.graph().state_count() == 4);
}

/// Counts up from `start`, inside an If, by a constant that is passed inward.
counting::Model nested_loop(Int step) {
  Builder branch;
  const auto start = branch.input("start", ints(1));
  branch.output("last", branch.add_model(counting::count_up(200),
                                         {start, branch.constant(ints(1), {step})})[0]);
  const counting::Model counted = std::move(branch).finish().value();
  Builder builder;
  const auto x = builder.input("x", ints(1));
  const auto small = builder.add({Code::below, 50}, {x}, sg::tensor<bool>({}));
  const auto last = builder.add_if(small, counted, counting::chain(1), {x})[0];
  builder.output("y", builder.add({Code::offset, -100}, {last}, ints(1)));
  builder.output("x again", x);
  return std::move(builder).finish().value();
}

TEST_CASE("inlined control flow runs, beside the builder's own") {
  Builder builder;
  const auto x = builder.input("x", ints(1));
  const auto first = builder.add_model(nested_loop(30), {x});
  const auto yes = builder.constant(sg::tensor<bool>({}), {true});
  const auto doubled = builder.add_if(yes, counting::chain(1), counting::chain(1), {first[0]});
  const auto second = builder.add_model(nested_loop(7), {first[1]});
  builder.output("a", doubled[0]);
  builder.output("b", second[0]);
  builder.output("c", builder.add_model(nested_loop(1), doubled)[0]);
  sg::Execution execution = counting::execution_of(std::move(builder).finish().value());
  const Ints start{5};
  execution.set_input("x", start).value();
  execution.compute().value();
  CHECK(values(execution.output<Int>("a")) == Ints{62});  // 5 counts up to 125.
  CHECK(values(execution.output<Int>("b")) == Ints{3});
  CHECK(values(execution.output<Int>("c")) == Ints{36});  // 62 takes the other branch.
}

TEST_CASE("an inlined model's inputs must be sure to fit") {
  const auto given = [](const sg::TensorType& type, std::size_t inputs = 1) {
    Builder builder;
    const std::vector arguments(inputs, builder.input("in", type));
    builder.output("y", builder.add_model(counting::chain(sg::dynamic.up_to(4)), arguments)[0]);
    return std::move(builder).finish();
  };
  CHECK(given(ints(3)).has_value());
  CHECK_ERROR(given(ints(sg::dynamic)), invalid_model,
              "operand 'x', is i32[?<=4], but is given i32[?]");
  CHECK_ERROR(given(sg::f32({3})), invalid_model, "but is given f32[3]");
  CHECK_ERROR(given(ints(3), 2), invalid_model, "takes 1 input, but is given 2");
}

}  // namespace compose_test
