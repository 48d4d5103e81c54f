// What the caller can ask of scheduling.
#include <chrono>
#include <cstdint>
#include <utility>
#include <vector>

#include "stepgraph/device/ask.hpp"
#include "stepgraph/schedule/fit.hpp"
#include "stepgraph/schedule/validate.hpp"
#include "support/catch.hpp"
#include "support/counting.hpp"
#include "support/errors.hpp"

namespace schedule_test {

namespace sg = stepgraph;
using counting::Adder;
using counting::Code;
using counting::Cpu;
using counting::ints;
using std::chrono::microseconds;

constexpr sg::SourceOperationIndex the_sum{.operation = sg::OperationIndex(1)};

constexpr std::uint32_t steps_of_chain(bool pins) {
  const counting::Model model = counting::chain(4);
  const sg::CostTable costs = sg::ask(model, sg::DeviceSet{Adder{}, Cpu{}});
  sg::ScheduleOptions options;
  if (pins) options.pinned.push_back({the_sum, 1});
  return sg::schedule(model.graph(), costs, options).value().view().step_count();
}
static_assert(steps_of_chain(false) == 3 && steps_of_chain(true) == 1,
              "scheduling must stay constexpr");

sg::Schedule checked(const counting::Model& model, const sg::CostTable& costs,
                     const sg::ScheduleOptions& options = {}) {
  sg::Schedule made = sg::schedule(model.graph(), costs, options).value();
  sg::validate(model.graph(), costs, made.view()).value();
  return made;
}

TEST_CASE("placement follows the costs and the caller") {
  const counting::Model model = counting::chain(4);
  sg::CostTable costs = sg::ask(model, sg::DeviceSet{Adder{}, Cpu{}});
  const auto steps = [&](const sg::ScheduleOptions& options) {
    return checked(model, costs, options).view().step_count();
  };
  CHECK(checked(model, costs).view().estimate().time() == sg::Duration(microseconds(21)));
  SECTION("a launch that outweighs the gain") {
    costs.device(0).launch = microseconds(50);
    CHECK(steps({}) == 1);
    CHECK(steps({.placement = sg::Placement::priority}) == 3);
    CHECK(steps({.pinned = {{the_sum, 0}}}) == 3);
  }
  SECTION("energy") {
    costs.set_cost(1, 0, sg::Cost(microseconds(1)).with_microjoules(500));
    CHECK(steps({}) == 3);
    CHECK(steps({.objective = sg::Objective::energy}) == 1);
  }
  SECTION("a forbidden device") { CHECK(steps({.forbidden = {{the_sum, 0}}}) == 1); }
  SECTION("an operand that is too large for one allocation") {
    costs.device(0).link = sg::Link();
    costs.device(0).largest_allocation = 16;
    CHECK(steps({}) == 5);
    costs.device(0).largest_allocation = 15;
    CHECK(steps({}) == 1);
  }
  SECTION("nothing feasible") {
    CHECK_ERROR(sg::schedule(model.graph(), costs,
                             {.forbidden = {{{.operation = sg::OperationIndex(0)}, 1}}}),
                unsupported,
                "operation 0 (Offset)\n  adder: only sums\n  cpu: forbidden by the caller");
    CHECK_ERROR(sg::schedule(model.graph(), costs, {.pinned = {{the_sum, 2}}}), invalid_argument,
                "no such device");
  }
}

TEST_CASE("a loop's body counts by its expected trips, and its steps lie in one list") {
  const counting::Model model = counting::count_up(sg::unlimited);
  const sg::Schedule made = checked(model, sg::ask(model, sg::DeviceSet{Adder{}, Cpu{}}));
  const sg::ScheduleView view = made.view();
  REQUIRE(view.step_count() == 7);
  CHECK(view.step(1).expected_runs() == 17);
  CHECK(view.step(2).as<sg::WhileStep>().value().exit_step() == 6);
  CHECK(view.step(3).device() == 0U);
  CHECK(view.step(3).expected_runs() == 16);
  CHECK(view.step(4).as<sg::CopyStep>().value().appends());
  CHECK(view.step(5).as<sg::GotoStep>().value().target() == 1);
}

TEST_CASE("running in place and reordering lower the arena, and a limit is kept") {
  counting::Builder builder;
  const auto x = builder.input("x", ints(1));
  const auto a = builder.add({}, {x}, ints(100));
  const auto b = builder.add({}, {x}, ints(100));
  builder.set_name(a, "wide");
  const auto left = builder.add({Code::join}, {builder.add({}, {a}, ints(100))}, ints(1));
  const auto right = builder.add({Code::join}, {b}, ints(1));
  builder.output("y", builder.add({Code::sum}, {left, right}, ints(1)));
  const counting::Model model = std::move(builder).finish().value();
  const sg::CostTable costs = sg::ask(model, sg::DeviceSet{Cpu{}});
  const auto arena = [&](bool in_place, bool reorder) {
    return checked(model, costs, {.in_place = in_place, .reorder = reorder}).view().arena_bytes();
  };
  CHECK(arena(false, false) == 1200);
  CHECK(arena(false, true) == 800);
  CHECK(arena(true, true) == 408);
  const auto limited = sg::schedule(model.graph(), costs, {.arena_limit = 100});
  CHECK_ERROR(limited, limit_exceeded, "needs 408 bytes, over the limit of 100");
  CHECK_ERROR(sg::schedule(model.graph(), costs, {.in_place = false, .arena_limit = 500}),
              limit_exceeded, "operand 'wide': 400 bytes");
}

TEST_CASE("a partition from elsewhere is checked") {
  const counting::Model model = counting::chain(4);
  const sg::CostTable costs = sg::ask(model, sg::DeviceSet{Adder{}, Cpu{}});
  const auto lay_out = [&](std::uint32_t device, sg::List<std::uint32_t> operations) {
    sg::Partition parts;
    parts.add(device, operations);
    return sg::lay_out(model.graph(), costs, parts);
  };
  CHECK(lay_out(1, {0, 1, 2}));
  CHECK_ERROR(lay_out(0, {0, 1, 2}), invalid_argument, "cannot be in part 0");
  CHECK_ERROR(lay_out(1, {1, 0, 2}), invalid_argument, "cannot read");
  CHECK_ERROR(lay_out(1, {0, 1}), invalid_argument, "missing");
  CHECK_ERROR(lay_out(1, {0, 7}), invalid_argument, "no operation 7");
}

TEST_CASE("laying out refuses more devices than a plan can have") {
  const counting::Model model = counting::chain(4);
  sg::CostTable costs(3, std::vector<sg::DeviceProfile>(70));
  for (std::uint32_t id = 0; id < 3; ++id) costs.set_cost(id, 69, microseconds(1));
  sg::Partition parts;
  parts.add(69, std::vector<std::uint32_t>{0, 1, 2});
  CHECK_ERROR(sg::lay_out(model.graph(), costs, parts), invalid_argument, "but has 70");
}

}  // namespace schedule_test
