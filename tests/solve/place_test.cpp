#include "stepgraph/solve/place.hpp"

#include <algorithm>
#include <vector>

#include "solve/place_problems.hpp"
#include "solve/validate_placement.hpp"
#include "support/catch.hpp"

namespace place_test {

using namespace place_problems;
using stepgraph::detail::form_steps;
using stepgraph::detail::least_effort;
using stepgraph::detail::place;
using stepgraph::detail::PlacementRule;
using stepgraph::detail::PlaceOptions;
using stepgraph::detail::PlaceOutcome;
using stepgraph::detail::validate_placement;
using Devices = std::vector<u32>;

constexpr PlacementProblem::Device host{};
constexpr PlacementProblem::Device accelerator{.launch = 10, .own_memory = true};

PlacementSolution solved(const PlacementProblem& problem, const PlaceOptions& options = {}) {
  const PlaceOutcome outcome = place(problem, options);
  REQUIRE(outcome.stuck_node == none);
  const stepgraph::Status valid = validate_placement(problem, outcome.solution);
  INFO((valid ? "" : valid.error().message()));
  REQUIRE(valid.has_value());
  return outcome.solution;
}

Devices placed(const PlacementProblem& problem, const PlaceOptions& options = {}) {
  return devices_of(solved(problem, options), problem.reads.size());
}

/// With groups, the steps of each placement are the library's. Otherwise all orders are tried too.
u64 exhaustive_optimum(const PlacementProblem& problem) {
  const stepgraph::detail::placing::Graph graph(problem);
  Devices node_device(problem.reads.size());
  u64 best = impossible;
  do {
    if (!feasible(problem, node_device)) continue;
    const u64 base = graph.cost_without_launches(node_device.data());
    if (base >= best) continue;
    best = std::min(best, problem.groups.size() == 0 ? base + least_launches(problem, node_device)
                                                     : form_steps(problem, node_device).cost);
  } while (next_placement(node_device, count(problem.devices)));
  return best;
}

TEST_CASE("place: matches exhaustive search on small random problems") {
  u32 solvable = 0;
  u32 misses = 0;
  for (u32 seed = 0; seed < 180; ++seed) {
    INFO("seed " << seed);
    const u32 devices = 2 + (seed % 3);
    const PlacementProblem problem = random_problem(seed, {.nodes = devices == 2 ? 9 : 10 - devices,
                                                           .devices = devices,
                                                           .groups = seed % 2 == 0,
                                                           .capacities = seed % 5 < 3});
    const u64 optimum = exhaustive_optimum(problem);
    if (optimum == impossible) {
      CHECK(place(problem, {}).stuck_node < problem.reads.size());
      continue;
    }
    ++solvable;
    const u64 cost = solved(problem).cost;
    CHECK(cost >= optimum);
    CHECK(cost * 100 <= optimum * 103);
    if (cost != optimum) ++misses;
  }
  CHECK(solvable > 140);
  CHECK(misses <= 1);
}

TEST_CASE("place: at any effort, no simple rule and no single device is cheaper") {
  for (u32 seed = 0; seed < 30; ++seed) {
    INFO("seed " << seed);
    PlacementProblem problem = random_problem(seed, {.nodes = 60, .reach = 2 + seed});
    problem.devices[2].weight_capacity = unlimited;
    for (u32 node = 0; node < 60; ++node) problem.node_cost[(node * 3) + 2] = 50;
    const u64 simple = solved(problem, {.effort = 0}).cost;
    CHECK(simple <= form_steps(problem, Devices(60, 2)).cost);
    CHECK(simple <= solved(problem, {.rule = PlacementRule::priority}).cost);
    CHECK(simple <= solved(problem, {.rule = PlacementRule::fastest}).cost);
    CHECK(solved(problem, {.effort = least_effort}).cost <= simple);
    solved(problem, {.rule = PlacementRule::random, .seed = seed});
  }
}

TEST_CASE("place: an accelerator is used only where it pays for its launch and its copies") {
  Sketch problem{accelerator, host};
  problem.node({}, {impossible, 1}, 20);
  problem.node({0}, {1, 30}, 20);
  problem.node({1}, {impossible, 1}, 20);
  problem.node({2}, {1, 40}, 20);
  problem.node({3}, {5, 1}, 20);
  problem.node({4}, {1, 40}, 20);
  problem.values.back().ends_on_host = true;
  CHECK(placed(problem) == Devices{1, 1, 1, 0, 0, 0});
  CHECK(placed(problem, {.rule = PlacementRule::priority}) == Devices{1, 0, 1, 0, 0, 0});
  CHECK(placed(problem, {.rule = PlacementRule::fastest}) == Devices{1, 0, 1, 0, 1, 0});
}

TEST_CASE("place: branches that could not each pay for a launch share one") {
  Sketch problem{host, {.launch = 100}};
  problem.node({}, {0, impossible});
  for (u32 branch = 0; branch < 3; ++branch) {
    problem.node({problem.node({0}, {60, 0})}, {0, impossible});
  }
  problem.node({2, 4, 6}, {0, 200});
  CHECK(solved(problem, {.effort = least_effort}).cost == 100);
}

TEST_CASE("place: ties go to the preferred device") {
  Sketch problem{host, host, host};
  problem.node({}, {impossible, 4, 4});
  problem.node({0}, {4, 4, 4});
  problem.node({1}, {5, 5, 4});
  CHECK(placed(problem) == Devices{1, 0, 2});
}

TEST_CASE("place: the random rule depends on its seed alone") {
  const PlacementProblem problem =
      random_problem(1, {.nodes = 40, .groups = false, .capacities = false});
  const auto with = [&](u64 seed) {
    return placed(problem, {.rule = PlacementRule::random, .seed = seed});
  };
  CHECK(with(1) == with(1));
  CHECK(with(1) != with(2));
}

TEST_CASE("place: overlapping groups of two devices are each kept whole") {
  Sketch problem{host, host, host};
  for (u32 layer = 0; layer < 20; ++layer) {
    const u32 dequantise = problem.node({}, {9, 1, 5});
    const u32 convolve = layer == 0 ? problem.node({dequantise}, {1, 9, 50})
                                    : problem.node({dequantise - 1, dequantise}, {1, 9, 50});
    const u32 relu = problem.node({convolve}, {layer % 2 == 0 ? 1U : 20U, 1, 5});
    problem.group(0, {convolve, relu});
    problem.group(1, {dequantise, convolve});
  }
  CHECK(solved(problem, {.effort = least_effort}).cost == (10 * (5 + 1 + 1)) + (10 * (1 + 9 + 1)));
}

TEST_CASE("place: room goes to the nodes that gain most from it") {
  Sketch problem{{.weight_capacity = 10}, host};
  problem.node({}, {0, 70}, 0, 6);
  problem.node({0}, {0, 50}, 0, 5);
  problem.node({1}, {0, 50}, 0, 5);
  CHECK(placed(problem) == Devices{1, 0, 0});
  CHECK(placed(problem, {.rule = PlacementRule::priority}) == Devices{0, 1, 1});
}

TEST_CASE("place: a model that fits no device is cut where its values are small") {
  const PlacementProblem::Device rank{.own_memory = true, .weight_capacity = 60};
  Sketch problem{rank, rank, rank, rank};
  problem.node({}, {1, 1, 1, 1}, 1000, 1);
  for (u32 node = 1; node < 200; ++node)
    problem.node({node - 1}, {1, 1, 1, 1}, node % 50 == 49 ? 1 : 1000, 1);
  CHECK(solved(problem, {.effort = least_effort}).cost == 200 + (3 * 2));
}

TEST_CASE("place: every rule finds a packing that filling in order would miss") {
  Sketch problem{{.weight_capacity = 1000}, {.weight_capacity = 1000}};
  for (u32 node = 0; node < 200; ++node) problem.node({}, {1, 2}, 0, 1);
  problem.node({}, {1, 2}, 0, 900);
  problem.node({}, {1, 2}, 0, 900);
  for (const PlacementRule rule : {PlacementRule::cost, PlacementRule::priority,
                                   PlacementRule::random, PlacementRule::fastest}) {
    CHECK(solved(problem, {.rule = rule, .effort = least_effort}).cost == 303);
  }
}

TEST_CASE("place: an infeasible problem names a node") {
  Sketch problem{{.weight_capacity = 5}, {.weight_capacity = 5}};
  problem.node({}, {1, impossible}, 0, 3);
  SECTION("no support") { problem.node({0}, {impossible, impossible}); }
  SECTION("no room") { problem.node({0}, {1, impossible}, 0, 3); }
  SECTION("a group") {
    problem.node({0}, {impossible, 1});
    problem.group(0, {0, 1});
  }
  CHECK(place(problem, {}).stuck_node == 1);
}

TEST_CASE("place: no nodes, one device, and 64 devices") {
  CHECK(solved(Sketch{host, accelerator}).steps.size() == 0);
  Sketch alone{accelerator};
  alone.node({alone.node({}, {1})}, {2});
  CHECK(solved(alone).cost == 13);
  const PlacementProblem many = random_problem(2, {.nodes = 20, .devices = 64, .groups = false});
  CHECK(solved(many, {.effort = least_effort}).cost < solved(many, {.effort = 0}).cost);
}

TEST_CASE("place: huge costs and weights saturate") {
  for (u32 seed = 0; seed < 10; ++seed) {
    PlacementProblem problem = random_problem(seed, {.groups = false, .capacities = false});
    for (u64& cost : problem.copy_cost) cost = cost % 3 == 0 ? impossible : cost << 58U;
    for (u64& weight : problem.node_weight) weight <<= 60U;
    problem.devices[0].weight_capacity = unlimited - 1;
    problem.devices[1].launch = unlimited / 2;
    for (u32 node = 0; node < 7; ++node) problem.node_cost[(node * 3) + 2] = u64{1} << 61U;
    CHECK(solved(problem).cost <= solved(problem, {.rule = PlacementRule::priority}).cost);
  }
}

TEST_CASE("place: a graph with more live values than a state can hold still improves") {
  PlacementProblem problem = random_problem(3, {.nodes = 1500, .reach = 1500, .capacities = false});
  for (u64& cost : problem.node_cost) cost = std::min<u64>(cost, 500);
  CHECK(solved(problem, {.effort = least_effort}).cost < solved(problem, {.effort = 0}).cost);
}

constexpr u64 small_cost() {
  const PlacementProblem problem = random_problem(4, {.nodes = 8, .devices = 2});
  const PlaceOutcome outcome = place(problem, {.effort = least_effort});
  return validate_placement(problem, outcome.solution).has_value() ? outcome.solution.cost : 0;
}

TEST_CASE("place: the compiler finds the same answer") {
  constexpr u64 compiled = small_cost();
  static_assert(compiled != 0);
  u64 (*volatile at_run_time)() = small_cost;
  CHECK(at_run_time() == compiled);
}

}  // namespace place_test
