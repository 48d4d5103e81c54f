#include "stepgraph/solve/form_steps.hpp"

#include <initializer_list>
#include <vector>

#include "solve/place_problems.hpp"
#include "solve/validate_placement.hpp"
#include "support/catch.hpp"

namespace form_steps_test {

using namespace place_problems;
using stepgraph::detail::form_steps;
using stepgraph::detail::validate_placement;
using Steps = std::vector<std::vector<u32>>;

/// Nodes that cost nothing on any of three devices. Node `i` makes value `i`.
Sketch graph(std::initializer_list<std::initializer_list<u32>> reads) {
  Sketch problem{
      {.launch = 1}, {.launch = 1, .own_memory = true}, {.launch = 1, .own_memory = true}};
  for (const auto inputs : reads) problem.node(inputs, {0, 0, 0}, 100);
  return problem;
}

PlacementSolution formed(const PlacementProblem& problem, const std::vector<u32>& node_device) {
  PlacementSolution solution = form_steps(problem, node_device);
  const stepgraph::Status valid = validate_placement(problem, solution);
  INFO((valid ? "" : valid.error().message()));
  REQUIRE(valid.has_value());
  REQUIRE(devices_of(solution, count(node_device)) == node_device);
  return solution;
}

Steps steps(const PlacementProblem& problem, const std::vector<u32>& node_device) {
  const PlacementSolution solution = formed(problem, node_device);
  Steps result;
  for (u32 step = 0; step < solution.steps.size(); ++step) {
    result.emplace_back(solution.steps[step].begin(), solution.steps[step].end());
  }
  return result;
}

TEST_CASE("form_steps: one device makes one step, and no nodes make none") {
  CHECK(steps(graph({{}, {0}, {}, {1, 2}}), {1, 1, 1, 1}) == Steps{{0, 1, 2, 3}});
  CHECK(steps(graph({}), {}).empty());
}

TEST_CASE("form_steps: a and c stay apart when b, on another device, lies between them") {
  CHECK(steps(graph({{}, {0}, {0, 1}}), {0, 1, 0}) == Steps{{0}, {1}, {2}});
}

TEST_CASE("form_steps: parallel branches share their steps") {
  CHECK(steps(graph({{}, {0}, {1}, {0}, {3}, {2, 4}}), {0, 1, 0, 1, 0, 0}) ==
        Steps{{0}, {1, 3}, {2, 4, 5}});
}

TEST_CASE("form_steps: of two equally long orders, the dear device is launched once") {
  Sketch problem = graph({{}, {0}, {}, {2}});
  problem.devices[0].launch = 50;
  CHECK(steps(problem, {0, 1, 1, 0}) == Steps{{2}, {0, 3}, {1}});
}

TEST_CASE("form_steps: a constant shared across another device's step is copied once") {
  Sketch problem = graph({{3}, {0}, {1, 3}});
  problem.value({}, 7);
  CHECK(formed(problem, {1, 0, 1}).cost == 3 + 7 + 200);
}

TEST_CASE("form_steps: an output that later steps read reaches the host once") {
  Sketch problem = graph({{}, {0}, {0}});
  problem.values[0].ends_on_host = true;
  CHECK(formed(problem, {1, 0, 2}).cost == 3 + 200);
}

TEST_CASE("form_steps: an input that is an output, or that nothing reads, is never copied") {
  Sketch problem = graph({{}});
  problem.value({.ends_on_host = true}, 7);
  problem.value({}, 7);
  CHECK(formed(problem, {1}).cost == 1);
}

TEST_CASE("form_steps: a value used twice by one node is copied once") {
  CHECK(formed(graph({{}, {0, 0}}), {0, 1}).cost == 2 + 100);
}

TEST_CASE("form_steps: a step may have no inputs, and a node that nothing needs still runs") {
  CHECK(steps(graph({{}, {}, {0}}), {1, 2, 0}).size() == 3);
}

TEST_CASE("form_steps: a carried value starts where it was made") {
  Sketch problem = graph({{2}, {0}});
  problem.value({.follows = 1}, 7);
  CHECK(formed(problem, {1, 1}).cost == 1);
  CHECK(formed(problem, {1, 2}).cost == 2 + 200 + 14);
}

TEST_CASE("form_steps: a fused group is not cut, though part of it is ready sooner") {
  Sketch problem = graph({{}, {0}, {}, {1, 2}});
  CHECK(steps(problem, {1, 0, 1, 1}) == Steps{{0, 2}, {1}, {3}});
  problem.group(1, {2, 3});
  CHECK(steps(problem, {1, 0, 1, 1}) == Steps{{0}, {1}, {2, 3}});
}

TEST_CASE("form_steps: two groups that share a dequantise each stay whole") {
  Sketch problem = graph({{}, {0}, {1}, {2}, {0}, {3, 4}});
  problem.group(1, {0, 1, 2});
  problem.group(1, {4, 5});
  CHECK(steps(problem, {1, 1, 1, 0, 1, 1}) == Steps{{0, 1, 2}, {3}, {4, 5}});
}

TEST_CASE("form_steps: a group is split only around another device") {
  Sketch problem = graph({{}, {0}, {0, 1}});
  problem.group(1, {0, 2});
  CHECK(steps(problem, {1, 1, 1}) == Steps{{0, 1, 2}});
  CHECK(steps(problem, {1, 0, 1}) == Steps{{0}, {1}, {2}});
}

TEST_CASE("form_steps: two groups that wait for each other are split") {
  Sketch problem = graph({{}, {}, {1}, {0}});
  problem.group(0, {0, 2});
  problem.group(1, {1, 3});
  CHECK(steps(problem, {0, 1, 0, 1}).size() == 3);
}

TEST_CASE("form_steps: launches are the least for two devices, and nearly always for three") {
  for (const u32 devices : {2U, 3U}) {
    u32 misses = 0;
    for (u64 seed = 0; seed < 100; ++seed) {
      PlacementProblem problem = random_problem(
          seed, {.nodes = 10, .devices = devices, .groups = false, .capacities = false});
      for (u64& cost : problem.node_cost) cost = 0;
      for (u64& cost : problem.copy_cost) cost = 0;
      Dice dice(seed + 1000);
      std::vector<u32> node_device(10);
      for (u32& device : node_device) device = dice.below(devices);
      if (formed(problem, node_device).cost != least_launches(problem, node_device)) ++misses;
    }
    CHECK(misses <= (devices == 2 ? 0U : 2U));
  }
}

}  // namespace form_steps_test
