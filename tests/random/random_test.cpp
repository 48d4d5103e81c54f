// Thousands of random graphs on random devices. STEPGRAPH_SEEDS=FIRST:END chooses others.
#include <exception>

#include "random/trial.hpp"
#include "support/catch.hpp"

namespace random_test {

TEST_CASE("random graphs on random devices match the plain interpreter") {
  const auto [first, end] = chosen_seeds();
  Tally tally;
  for (std::uint64_t seed = first; seed < end; ++seed) {
    std::string failure;
    try {
      Trial(seed, tally).run();
    } catch (const std::exception& error) {
      failure = error.what();
    }
    INFO("seed " << seed << ": " << failure);
    REQUIRE(failure.empty());
  }
  if (end < first + 1000) return;

  for (const char* event : {"aliases",
                            "aliases of bounded size",
                            "aliases on devices",
                            "copies within",
                            "overlaps",
                            "resident arguments",
                            "shared spaces",
                            "slower banks",
                            "whole buffers",
                            "arguments in device memory",
                            "branches",
                            "control flow taken whole",
                            "device copies",
                            "device states",
                            "dynamic temporaries",
                            "empty outputs",
                            "groups",
                            "host copies",
                            "loops",
                            "loops without trips",
                            "models redone",
                            "nested branches",
                            "nested loops",
                            "objects",
                            "outputs fed back",
                            "overlapping plans",
                            "plans made without a device",
                            "reruns for room",
                            "runs after an error",
                            "side effects",
                            "split plans",
                            "stacks",
                            "steps redone",
                            "unknown ranks"}) {
    INFO(event);
    CHECK(tally[event] >= (end - first) / 200);
  }
}

}  // namespace random_test
