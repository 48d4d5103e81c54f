// One program to try on each system: `probe [SEEDS]`. It checks what needs the operating system,
// and prints digests of plans, which must be the same everywhere. tools/systems.sh compares them.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <exception>

#include "systems/files.hpp"
#include "systems/plans.hpp"

int main(int count, char** arguments) {
  const std::uint64_t seeds = count > 1 ? std::strtoull(arguments[1], nullptr, 10) : 10;
  try {
    systems::check_all();
    random_test::Tally tally;
    for (std::uint64_t seed = 0; seed < 40; ++seed) random_test::Trial(seed, tally).run();
    for (std::uint64_t seed = 0; seed < seeds; ++seed) std::puts(systems::digests(seed).c_str());
    for (const char* event : {"overlapping plans", "steps redone", "device copies"})
      random_test::expect(tally[event] != 0, std::string("the runs had no ") + event);
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "%s\n", failure.what());
    return 1;
  }
}
