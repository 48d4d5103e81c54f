// What an operation's type says of it, and what a device must agree to.
#include <algorithm>
#include <string>
#include <variant>
#include <vector>

#include "stepgraph/compile/compile.hpp"
#include "stepgraph/schedule/validate.hpp"
#include "stepgraph/static/static_plan.hpp"
#include "support/catch.hpp"
#include "support/counting.hpp"
#include "support/errors.hpp"

namespace traits_test {

namespace sg = stepgraph;

struct Send {
  static constexpr bool has_side_effects() { return true; }
  static constexpr std::uint64_t weight_bytes() { return 7; }
};
struct Derived : std::variant<Send> {
  using variant::variant;
};
struct Relabelled : std::variant<Derived> {
  static constexpr std::string_view label() { return "mine"; }
  static constexpr std::uint64_t weight_bytes() { return 9; }
};

TEST_CASE("a class derived from a variant has its alternative's traits, but for its own") {
  const sg::detail::OperationTraits inherited = sg::detail::traits_of(Derived(Send{}));
  CHECK(inherited.label.view() == "Send");
  CHECK(inherited.side_effects);
  CHECK(inherited.weight_bytes == 7);
  const sg::detail::OperationTraits mixed = sg::detail::traits_of(Relabelled{});
  CHECK(mixed.label.view() == "mine");
  CHECK(mixed.side_effects);
  CHECK(mixed.weight_bytes == 9);
}

/// Clears its output before it reads its input.
struct Accumulator {
  static std::string_view name() { return "accumulator"; }
  static sg::Support supports(sg::OperationView<counting::Op> /*op*/) { return sg::costs({}); }
  static sg::Status run(const counting::Op& op, sg::Request& request) {
    std::ranges::fill(request.output(0).values<counting::Int>(), 0);
    return counting::evaluate(op, request);
  }
};

TEST_CASE("a device that has not consented never gets its input as its output") {
  sg::Execution execution =
      sg::compile(counting::chain(2), sg::DeviceSet{Accumulator{}}).value().make_execution();
  const counting::Ints x{1, 2};
  execution.set_input("x", x).value();
  execution.compute().value();
  CHECK(counting::values(execution.output<counting::Int>("y")) == counting::Ints{14, 16});
}

struct Choosy : counting::Cpu {
  static constexpr sg::InPlace in_place(sg::OperationView<counting::Op> op) {
    return op->code == counting::Code::offset ? sg::InPlace::allowed() : sg::InPlace::refused();
  }
};

/// Answers only for whole models: each operation costs its id, and the first claims the second.
struct Wholesaler {
  std::size_t missing = 0;

  static constexpr std::string_view name() { return "wholesaler"; }
  constexpr sg::Result<std::vector<sg::Support>> supports_model(
      const counting::Model& model) const {
    std::vector<sg::Support> answers;
    for (std::size_t id = 0; id + missing < model.graph().operation_count(); ++id) {
      answers.push_back(sg::costs(sg::Duration::from_picoseconds(id)));
    }
    if (answers.size() == 3 && model.data().graphs.size() == 1)
      answers[0].claim(model.operation(1).index());
    return answers;
  }
  static sg::Status run(const counting::Op& op, sg::Request& request) {
    return counting::evaluate(op, request);
  }
};

constexpr counting::Model fixed_chain() { return counting::chain(100); }

TEST_CASE("consent to run in place is by operation, and holds in a static plan") {
  STATIC_REQUIRE(sg::StaticPlan<fixed_chain, counting::Cpu>::arena_bytes == 400);
  STATIC_REQUIRE(sg::StaticPlan<fixed_chain, Choosy>::arena_bytes == 800);
  STATIC_REQUIRE(sg::StaticPlan<fixed_chain, Wholesaler>::arena_bytes == 800);

  const counting::Model model = fixed_chain();
  const sg::CostTable willing = sg::ask(model, sg::DeviceSet{counting::Cpu{}});
  const sg::Schedule schedule = sg::schedule(model.graph(), willing).value();
  CHECK(sg::validate(model.graph(), willing, schedule.view()));
  const sg::Status refused =
      sg::validate(model.graph(), sg::ask(model, sg::DeviceSet{Choosy{}}), schedule.view());
  REQUIRE(!refused);
  CHECK(refused.error().message().find("cannot run in place") != std::string::npos);
}

TEST_CASE("a device may answer for a whole model at once") {
  const sg::CostTable costs = sg::ask(counting::chain(2), sg::DeviceSet{Wholesaler{}});
  CHECK(costs.cost(2, 0).time().picoseconds() == 2);
  REQUIRE(costs.group_count() == 1);
  CHECK(costs.group(0).size() == 2);

  const counting::Model loop = counting::count_up(5);
  const std::uint32_t whole = loop.source_model().operations()[0].id();
  CHECK(sg::ask(loop, sg::DeviceSet{Wholesaler{}}).reason(whole, 0) ==
        "does not run control flow itself");

  const sg::DeviceSet short_of_one{Wholesaler{1}, counting::Cpu{}};
  CHECK(sg::compile(counting::chain(2), short_of_one).value().fallbacks().size() == 1);
  CHECK_ERROR(sg::compile(counting::chain(2), short_of_one, {.fallback = false}), device_failed,
              "gave 2 answers for 3 operations");
}

}  // namespace traits_test
