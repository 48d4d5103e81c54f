#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "solve/place_problems.hpp"
#include "solve/validate_placement.hpp"
#include "stepgraph/solve/place.hpp"
#include "support/catch.hpp"

namespace place_arenas_test {

using namespace place_problems;
using namespace stepgraph::detail::placing;
using stepgraph::detail::Goal;
using stepgraph::detail::least_effort;
using stepgraph::detail::place;
using stepgraph::detail::PlacementRule;
using stepgraph::detail::PlaceOptions;
using stepgraph::detail::PlaceOutcome;
using stepgraph::detail::u8;
using stepgraph::detail::validate_placement;
using stepgraph::detail::Vector;
using Devices = std::vector<u32>;

constexpr PlacementProblem::Device host{};
constexpr PlacementProblem::Device accelerator{.launch = 10, .own_memory = true};

void add_arena(PlacementProblem& problem, u32 memory, u64 capacity, Vector<u64> bytes) {
  problem.arenas.push_back({memory, capacity, std::move(bytes)});
  problem.footprints.resize(problem.node_cost.size());
}

/// With the sum as its cost, whatever it was made for.
PlacementSolution by_sum(const PlacementProblem& problem, const Listing& listing) {
  const Graph graph(problem);
  const Steps steps = to_steps(graph, listing);
  return to_solution(steps, steps.launches + graph.cost_without_launches(listing.device.data()));
}

PlacementSolution solved(const PlacementProblem& problem, const PlaceOptions& options = {}) {
  const PlaceOutcome outcome = place(problem, options);
  REQUIRE(outcome.stuck_node == none);
  PlacementSolution solution = by_sum(problem, to_listing(outcome.solution, problem.reads.size()));
  const stepgraph::Status valid = validate_placement(problem, solution);
  INFO((valid ? "" : valid.error().message()));
  REQUIRE(valid.has_value());
  return solution;
}

Devices placed(const PlacementProblem& problem, const PlaceOptions& options = {}) {
  return devices_of(solved(problem, options), problem.reads.size());
}

/// Of three devices, the first two may share a memory. The last can run anything, without a limit.
PlacementProblem random_arenas(u64 seed, u32 nodes, bool groups) {
  PlacementProblem problem =
      random_problem(seed, {.nodes = nodes, .groups = groups, .capacities = false});
  Dice dice(seed + 1000);
  for (u32 device = 0; device < 2; ++device) {
    problem.devices[device].own_memory = true;
    problem.devices[device].takes_whole_steps = dice.below(4) == 0;
  }
  if (seed % 3 == 0) problem.devices[1].memory = 0;
  problem.values[0].lasts = dice.below(4) == 0;
  problem.footprints.resize(problem.node_cost.size());
  Vector<u64> bytes{2 + dice.below(8), 2 + dice.below(8)};
  for (u32 node = 0; node < nodes; ++node) {
    problem.node_cost[(node * 3) + 2] = 60 + dice.below(60);
    const u32 source = problem.reads[node].empty() ? none : problem.reads[node][0];
    const bool is_carried = problem.values[1].follows == node + 2;
    const bool is_view = source != none && !is_carried && dice.below(4) == 0;
    bytes.push_back(is_view ? bytes[source] : is_carried ? bytes[1] : 2 + dice.below(8));
    for (u32 device = 0; device < 2; ++device) {
      PlacementProblem::Footprint& footprint = problem.footprints[(node * 3) + device];
      if (problem.devices[device].takes_whole_steps) continue;
      if (dice.below(4) == 0) footprint.scratch = dice.below(6);
      if (source == none || dice.below(2) == 0) continue;
      footprint = {footprint.scratch, source, node + 2, is_view ? bytes[source] : 2, is_view};
    }
  }
  add_arena(problem, 0, 8 + dice.below(16), bytes);
  if (seed % 3 != 0) add_arena(problem, 1, 8 + dice.below(16), bytes);
  for (u32 value = 0; value < nodes + 2; ++value) {
    if (value < 2 || problem.values[value].ends_on_host) bytes[value] = 0;
  }
  if (problem.devices[2].own_memory) add_arena(problem, none, 8 + dice.below(16), bytes);
  return problem;
}

/// Tries every device, order and end of a step. Only the validator says what fits.
u64 exhaustive_optimum(const PlacementProblem& problem) {
  const Graph graph(problem);
  Listing listing{Vector<u32>(graph.nodes), {}, Vector<u8>(graph.nodes)};
  Devices devices(graph.nodes);
  u64 best = impossible;
  do {
    if (!feasible(problem, devices)) continue;
    listing.device.assign(devices.data(), devices.data() + graph.nodes);
    const u64 base = graph.cost_without_launches(devices.data());
    std::iota(listing.order.begin(), listing.order.end(), 0U);
    do {
      u64 done = 0;
      for (const u32 node : listing.order) {
        const auto is_done = [&](u32 other) { return (done & bit(other)) != 0; };
        if (std::ranges::all_of(graph.before[node], is_done)) done |= bit(node);
      }
      for (u32 cuts = 0; done + 1 == bit(graph.nodes) && cuts < done; cuts += 2) {
        for (u32 i = 0; i < graph.nodes; ++i) listing.cut[listing.order[i]] = (cuts >> i) & 1U;
        const Steps steps = to_steps(graph, listing);
        const u64 cost = base + steps.launches;
        if (cost < best && validate_placement(problem, to_solution(steps, cost))) best = cost;
      }
    } while (base < best && std::ranges::next_permutation(listing.order).found);
  } while (next_placement(devices, graph.devices));
  return best;
}

TEST_CASE("arenas: placement matches exhaustive search on small random problems") {
  u32 bound = 0;
  u32 misses = 0;
  for (u32 seed = 0; seed < 30; ++seed) {
    INFO("seed " << seed);
    PlacementProblem problem = random_arenas(seed, 5, false);
    const u64 optimum = exhaustive_optimum(problem);
    const u64 cost = solved(problem, {.effort = 400'000}).cost;
    CHECK(cost >= optimum);
    CHECK(cost * 100 <= optimum * 108);
    if (cost != optimum) ++misses;
    problem.arenas.clear();
    if (solved(problem, {.effort = least_effort}).cost < optimum) ++bound;
  }
  CHECK(bound > 10);
  CHECK(misses <= 1);
}

TEST_CASE("arenas: every rule and goal fits, and the validator finds the same peaks") {
  for (u32 seed = 0; seed < 72; ++seed) {
    INFO("seed " << seed);
    PlacementProblem problem = random_arenas(seed, 40, seed % 2 == 0);
    if (problem.arenas.back().memory == none) problem.arenas.back().capacity += 20;
    problem.keeps_order = seed % 7 == 0;
    const PlaceOptions options{.rule = PlacementRule(seed / 3 % 4),
                               .seed = seed,
                               .effort = seed % 5 == 0 ? least_effort : 100'000,
                               .goal = Goal(seed / 12 % 3)};
    const PlacementSolution solution = solved(problem, options);
    const Vector<u64> peaks = place(problem, options).peaks;
    for (u32 arena = 0; arena < count(peaks); ++arena) {
      if (peaks[arena] == 0) continue;
      problem.arenas[arena].capacity = peaks[arena] - 1;
      CHECK(!validate_placement(problem, solution));
      problem.arenas[arena].capacity = peaks[arena];
      CHECK(validate_placement(problem, solution).has_value());
    }
  }
}

TEST_CASE("arenas: a step ends where the next node's inputs would not fit beside it") {
  Sketch problem{accelerator, host};
  const u32 first = problem.value({}, 1);
  const u32 second = problem.value({}, 1);
  problem.node({problem.node({first}, {1, 99}, 1), second}, {1, 99}, 1);
  add_arena(problem, 0, 10, {8, 8, 1, 1});
  CHECK(placed(problem) == Devices{0, 0});
  CHECK(solved(problem, {.rule = PlacementRule::priority}).steps.size() == 2);
  problem.arenas[0].capacity = 17;
  CHECK(solved(problem).steps.size() == 1);
}

TEST_CASE("arenas: running in place, views and whole steps make room") {
  Sketch problem{accelerator, host};
  problem.node({problem.node({problem.node({}, {1, 99}, 1)}, {1, 99}, 1)}, {1, 99}, 1);
  add_arena(problem, 0, 12, {10, 10, 1});
  CHECK(placed(problem) == Devices{0, 1, 0});
  SECTION("in place") { problem.footprints[2] = {.source = 0, .result = 1, .shared = 8}; }
  SECTION("a view") { problem.footprints[2] = {0, 0, 1, 10, true}; }
  SECTION("a whole step") { problem.devices[0].takes_whole_steps = true; }
  CHECK(placed(problem, {.effort = least_effort}) == Devices{0, 0, 0});
}

TEST_CASE("arenas: where nothing fits, the answer needs as little as it can") {
  Sketch problem{accelerator, host};
  problem.node({}, {1, 99});
  problem.node({}, {1, impossible});
  problem.node({0, 1}, {1, 99});
  add_arena(problem, 0, 5, {3, 8, 1});
  CHECK(place(problem, {}).peaks == Vector<u64>{8});
}

TEST_CASE("arenas: nothing is copied between devices that share a memory") {
  Sketch problem{accelerator, accelerator, host};
  const u32 input = problem.value({}, 20);
  problem.node({input, problem.node({input}, {1, 90, 60}, 100)}, {90, 1, 60});
  CHECK(placed(problem) == Devices{2, 2});
  problem.devices[0].memory = 1;
  CHECK(solved(problem, {.effort = least_effort}).cost == 20 + 11 + 11);
  const PlacementSolution soonest = place(problem, {.goal = Goal::latency}).solution;
  CHECK(soonest.cost == 20 + 11 + 11);
  const Graph graph(problem);
  CHECK(LowerBounds(graph).latency() <= soonest.cost);
}

}  // namespace place_arenas_test
