// Placing for the period and for the latency, their lower bounds, and weights that barely fit.
#include <algorithm>
#include <vector>

#include "solve/place_problems.hpp"
#include "solve/validate_placement.hpp"
#include "stepgraph/solve/place.hpp"
#include "support/catch.hpp"

namespace concurrent_test {

using namespace place_problems;
namespace detail = stepgraph::detail;
namespace placing = detail::placing;
using detail::Goal;
using detail::Prices;

constexpr PlacementProblem::Device host{};

Prices prices_of(const PlacementProblem& problem, const PlacementSolution& solution) {
  const placing::Graph graph(problem);
  return placing::Simulator(graph)
      .run(placing::to_listing(solution, graph.nodes), graph.nodes)
      .prices();
}

struct Solved {
  PlacementSolution solution;
  Prices prices;
};

/// The validator, which has a sum of its own, checks the simulator's too.
Solved solved(const PlacementProblem& problem, Goal goal, u64 effort = 100'000) {
  const detail::PlaceOutcome outcome = detail::place(problem, {.effort = effort, .goal = goal});
  REQUIRE(outcome.stuck_node == none);
  Solved result{outcome.solution, prices_of(problem, outcome.solution)};
  result.solution.cost = result.prices.sum;
  const stepgraph::Status valid = detail::validate_placement(problem, result.solution);
  INFO((valid ? "" : valid.error().message()));
  REQUIRE(valid.has_value());
  return result;
}

/// Forks into two branches of three nodes, and joins them, so many times.
constexpr Sketch diamonds(u32 count) {
  Sketch sketch({{.launch = 1}, {.launch = 1}});
  u32 last = sketch.node({}, {1, 1});
  for (u32 i = 0; i < count; ++i) {
    u32 left = last;
    u32 right = last;
    for (u32 depth = 0; depth < 3; ++depth) left = sketch.node({left}, {100, 100});
    for (u32 depth = 0; depth < 3; ++depth) right = sketch.node({right}, {100, 100});
    last = sketch.node({left, right}, {1, 1});
  }
  return sketch;
}

/// No single cut evens it out.
constexpr Sketch uneven_chain() {
  Sketch sketch({{.launch = 1}, {.launch = 1}});
  sketch.node({sketch.node({sketch.node({}, {100, 100})}, {200, 200})}, {100, 100});
  return sketch;
}

constexpr u64 price_when_compiling(const PlacementProblem& problem, Goal goal) {
  return detail::place(problem, {.effort = 200, .goal = goal}).solution.cost;
}
static_assert(price_when_compiling(diamonds(1), Goal::latency) < 310);
static_assert(price_when_compiling(uneven_chain(), Goal::period) < 310);

TEST_CASE("timeline: a step waits for its queue, its inputs and a barrier") {
  detail::Timeline timeline(2);
  CHECK(timeline.add_step(0, 0, 10) == 0);
  CHECK(timeline.add_step(1, 4, 1) == 4);
  CHECK(timeline.add_step(0, 5, 2) == 10);
  timeline.add_barrier();
  CHECK(timeline.add_step(1, 0, 3) == 12);
  CHECK(timeline.prices() == Prices{.latency = 15, .period = 12, .sum = 16});
}

TEST_CASE("period: a device gets two stretches where that evens the loads") {
  CHECK(solved(uneven_chain(), Goal::period).prices.period == 202);
  CHECK(solved(uneven_chain(), Goal::sum).prices.period == 401);
}

TEST_CASE("period: equal devices on the host get one stretch each, though more would be evener") {
  Sketch sketch({host, host});
  Dice dice(1);
  u32 last = sketch.node({}, {1000, 1000});
  for (u32 node = 0; node < 40; ++node) {
    const u64 cost = 500 + dice.below(1000);
    last = sketch.node({last}, {cost, cost});
  }
  const Solved result = solved(sketch, Goal::period);
  CHECK(result.solution.steps.size() == 2);
  CHECK(result.prices.period < (result.prices.sum / 2) + 750);
}

TEST_CASE("latency: branches run side by side, in a graph of one window or of many") {
  for (const u32 count : {2U, 100U}) {
    CHECK(solved(diamonds(count), Goal::latency).prices.latency <= 2 + (304 * count));
  }
}

TEST_CASE("latency: the search finds what no single pass does") {
  // The longest-first rule ends at 7, where 3 + 3 beside 2 + 2 + 2 ends at 6.
  Sketch sketch({host, host});
  for (const u64 cost : {300U, 300U, 200U, 200U, 200U}) sketch.node({}, {cost, cost});
  CHECK(solved(sketch, Goal::latency, 1).prices.latency == 700);
  CHECK(solved(sketch, Goal::latency).prices.latency == 600);
}

TEST_CASE("each goal nears the best of all placements, and no bound passes it") {
  u64 periods = 0;
  u64 best_periods = 0;
  for (u64 seed = 0; seed < 40; ++seed) {
    INFO("seed " << seed);
    PlacementProblem problem = random_problem(seed, {.nodes = 6, .groups = seed % 2 == 0});
    if (seed % 5 == 0) problem.devices[2].queue = 0;
    Prices best{unlimited, unlimited, unlimited};
    std::vector<u32> devices(6);
    do {
      if (!feasible(problem, devices)) continue;
      const Prices each = prices_of(problem, detail::form_steps(problem, devices));
      best = {std::min(best.latency, each.latency), std::min(best.period, each.period),
              std::min(best.sum, each.sum)};
    } while (next_placement(devices, 3));
    if (best.sum == unlimited) continue;
    const u64 latency = solved(problem, Goal::latency).prices.latency;
    const u64 period = solved(problem, Goal::period).prices.period;
    CHECK(latency <= best.latency + (best.latency / 10));
    periods += period;
    best_periods += best.period;
    const placing::Graph graph(problem);
    CHECK(placing::LowerBounds(graph).latency() <= std::min(latency, best.latency));
    CHECK(placing::LowerBounds(graph).period() <= best.period);
    CHECK(placing::LowerBounds(graph).sum() <= best.sum);
  }
  CHECK(periods <= best_periods + (best_periods / 100));
}

TEST_CASE("the bound on the sum knows of room") {
  Sketch sketch({host, {.weight_capacity = 10}, {.weight_capacity = 10}});
  sketch.node({}, {100, 1, 1}, 0, 11);
  CHECK(placing::LowerBounds(placing::Graph(sketch)).sum() == 100);
  for (u32 node = 0; node < 3; ++node) sketch.node({}, {50, 1, 1}, 0, 10);
  CHECK(placing::LowerBounds(placing::Graph(sketch)).sum() == 152);
}

TEST_CASE("large plans for latency and period keep their groups and capacities") {
  for (u64 seed = 0; seed < 3; ++seed) {
    PlacementProblem problem = random_problem(seed, {.nodes = 600, .reach = 12, .groups = false});
    for (u64& cost : problem.node_cost) cost = std::min<u64>(cost, 200);
    problem.devices[0].weight_capacity = unlimited;
    problem.devices[1].weight_capacity = 500;
    for (u32 node = 0; node < 600; node += 10) {
      problem.groups.add(std::vector{node, node + 1});
      problem.group_device.push_back(1);
    }
    const Prices sum = solved(problem, Goal::sum, 1).prices;
    CHECK(solved(problem, Goal::latency, 300'000).prices.latency < sum.latency);
    CHECK(solved(problem, Goal::period, 300'000).prices.period < sum.period);
  }
}

TEST_CASE("weights that fit with no room to spare are found to fit") {
  for (u64 seed = 0; seed < 2; ++seed) {
    const PlacementProblem::Device device{.weight_capacity = 1000};
    Sketch sketch({device, device, device, device, device});
    Dice dice(seed);
    for (u32 bin = 0; bin < 5; ++bin) {
      u64 left = 1000;
      for (u32 item = 0; item < 6; ++item) {
        const u64 weight = item == 5 ? left : 100 + dice.below(90);
        left -= weight;
        sketch.node({}, {1, 1, 1, 1, 1}, 0, weight);
      }
    }
    std::ranges::sort(sketch.node_weight);
    const detail::PlaceOutcome outcome =
        detail::place(sketch, {.rule = detail::PlacementRule::priority});
    REQUIRE(outcome.stuck_node == none);
    CHECK(detail::validate_placement(sketch, outcome.solution).has_value());
  }
}

TEST_CASE("the readers of a constant go where it is") {
  // There is room for one of two constants, which take turns. The second gains more.
  Sketch sketch({host, {.weight_capacity = 150}});
  sketch.constants = {{.bytes = 100}, {.bytes = 100}};
  u32 last = sketch.value({}, 0);
  for (u32 node = 0; node < 8; ++node) {
    last = sketch.node({last}, {100, node % 2 == 0 ? 50U : 10U});
    sketch.constants_of.add(std::vector{node % 2});
  }
  CHECK(solved(sketch, Goal::sum).prices.sum == (4 * 100) + (4 * 10));
}

}  // namespace concurrent_test
