#include <initializer_list>
#include <string>

#include "solve/place_problems.hpp"
#include "solve/validate_placement.hpp"
#include "support/catch.hpp"

namespace place_validator_test {

using namespace place_problems;

struct Step {
  u32 device;
  std::initializer_list<u32> nodes;
};

std::string verdict(const PlacementProblem& problem, std::initializer_list<Step> steps, u64 cost) {
  PlacementSolution solution;
  solution.cost = cost;
  for (const Step& step : steps) {
    solution.steps.add({step.nodes.begin(), step.nodes.size()});
    solution.step_device.push_back(step.device);
  }
  const stepgraph::Status status = stepgraph::detail::validate_placement(problem, solution);
  return status ? "valid" : status.error().message();
}

TEST_CASE("validate_placement names each kind of fault") {
  Sketch problem{{}, {.launch = 10, .own_memory = true, .weight_capacity = 5}};
  problem.node({}, {1, 1}, 100, 3);
  problem.node({0}, {1, 1}, 100, 3);
  problem.node({1}, {1, impossible}, 100);

  CHECK(verdict(problem, {{1, {0}}, {0, {1, 2}}}, 113) == "valid");
  CHECK(verdict(problem, {{1, {0}}, {0, {1, 2}}}, 13) == "the placement costs 113, not 13");
  CHECK(verdict(problem, {{0, {0, 1}}}, 2) == "node 2 is in no step");
  CHECK(verdict(problem, {{0, {0, 1, 2}}, {0, {}}}, 3) == "step 1 is empty");
  CHECK(verdict(problem, {{2, {0, 1, 2}}}, 3) == "step 0 is on an unknown device");
  CHECK(verdict(problem, {{0, {0, 1, 2}}, {0, {1}}}, 3) ==
        "node 1 is unknown, repeated or out of order");
  CHECK(verdict(problem, {{0, {1, 2}}, {0, {0}}}, 3) == "node 1 reads a value before it is made");
  CHECK(verdict(problem, {{0, {0, 1}}, {1, {2}}}, 0) == "node 2 is on a device that cannot run it");
  CHECK(verdict(problem, {{1, {0, 1}}, {0, {2}}}, 0) ==
        "node 1 is on a device with no room for it");

  problem.group(0, {0, 1});
  CHECK(verdict(problem, {{1, {0}}, {0, {1, 2}}}, 113) == "group 0 is only partly on its device");
  CHECK(verdict(problem, {{0, {0}}, {0, {1, 2}}}, 3) ==
        "group 0 is split between steps without need");
}

}  // namespace place_validator_test
