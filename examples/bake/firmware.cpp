// In the firmware: runs the plan that bake.cpp wrote, with no planner and no heap.
#include <algorithm>
#include <array>
#include <cstdint>

#include "filter.hpp"

namespace {

stepgraph::BakedPlan<Filter, Shifter> filter;

}  // namespace

int main() {
  const std::array<std::int32_t, 4> samples{1, 2, 3, 4};
  std::ranges::copy(samples, filter.input_tensor("x").value().values<std::int32_t>().begin());
  if (!filter.compute()) return 1;
  const auto result = filter.output_tensor("y").value().values<std::int32_t>();
  return std::ranges::equal(result, std::array{8, 16, 24, 32}) ? 0 : 1;
}
