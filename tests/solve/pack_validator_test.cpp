// The validator of packings, with banks, gaps and overlaps.
#include <cstddef>
#include <random>
#include <string>

#include "solve/exhaustive_packing.hpp"

namespace pack_validator_test {

using namespace exhaustive_packing;

TEST_CASE("validate_packing: names a fault in a bank") {
  const auto fault = [](const Buffer& buffer, const Banks& banks) {
    return std::string(
        validate_packing(Buffers{buffer}, Sizes{4}, banks, Sizes{8, 7}).error().cause());
  };
  CHECK(fault({.upper = 1, .size = 4}, {1}) == "buffer 0 ends past its bank");
  CHECK(fault({.upper = 1, .size = 4}, {2}) == "buffer 0 is in no such bank");
  CHECK(fault({.bank = 1}, {0}) == "buffer 0 is not in the bank that it is pinned to");
  CHECK(fault({.offset = 4}, {1}) == "buffer 0 is not in the bank that it is pinned to");
  CHECK(fault({}, {0, 0}) == "there are 1 buffers and 2 banks");
}

TEST_CASE("validate_packing: with banks, gaps and overlaps, agrees with comparing every byte") {
  std::mt19937_64 random(5);
  int valid = 0;
  for (int trial = 0; trial < 6000; ++trial) {
    Trial guess{small_problem(random, {.gaps = true, .windows = trial % 2 == 0, .overlaps = true})};
    if (trial % 5 == 0) guess.buffers[0].overlap = Overlap{.buffer = 1};  // Perhaps a cycle.
    bool clashes = false;
    for (std::size_t i = 0; i < guess.buffers.size(); ++i) {
      guess.buffers[i].alignment = 1;
      guess.offsets[i] = random() % 6;
      guess.banks[i] = static_cast<uint32_t>(random() % 2);
      clashes = clashes || guess.clashes(i);
    }
    REQUIRE(validate_packing(guess.buffers, guess.offsets, guess.banks).has_value() == !clashes);
    valid += clashes ? 0 : 1;
  }
  CHECK((valid > 1000 && valid < 5000));
}

}  // namespace pack_validator_test
