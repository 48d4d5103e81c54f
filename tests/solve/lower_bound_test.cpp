// The lower bounds are in floating point. A processor with a fused multiply-add must not use it.
#include "stepgraph/solve/place/lower_bound.hpp"

#include <array>
#include <cstddef>

#include "solve/place_problems.hpp"
#include "support/catch.hpp"

namespace lower_bound_test {

using namespace place_problems;

/// With costs so large that the last bit of a `double` shows.
constexpr std::array<u64, 10> bounds() {
  std::array<u64, 10> found{};
  for (std::size_t seed = 0; seed < found.size() / 2; ++seed) {
    PlacementProblem problem = random_problem(seed, {.nodes = 8, .groups = false});
    for (u64& cost : problem.node_cost) cost = (cost % 100) * 12'345'678'901'234'567;
    const stepgraph::detail::placing::Graph graph(problem);
    stepgraph::detail::placing::LowerBounds least(graph);
    found[2 * seed] = least.sum();
    found[(2 * seed) + 1] = least.period();
  }
  return found;
}

TEST_CASE("place: the processor rounds the lower bounds as the compiler does") {
  constexpr auto at_compile_time = bounds();
  auto* volatile at_run_time = &bounds;
  CHECK(at_run_time() == at_compile_time);
}

}  // namespace lower_bound_test
