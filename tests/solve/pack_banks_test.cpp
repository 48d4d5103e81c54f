// Banks, against code that tries everything.
#include <algorithm>
#include <array>
#include <cstddef>
#include <random>
#include <span>
#include <string>

#include "solve/exhaustive_packing.hpp"
#include "solve/packing_problems.hpp"

namespace pack_banks_test {

using namespace exhaustive_packing;

TEST_CASE("pack: banks are fitted or refuted just as exhaustive search says") {
  std::mt19937_64 random(3);
  int refuted_above_the_bound = 0;
  for (int trial = 0; trial < 6 * PACK_TRIALS; ++trial) {
    INFO("trial " << trial);
    const uint32_t banks = trial % 5 == 0 ? 3 : 2;
    const Buffers buffers = small_problem(random, {.gaps = trial % 3 == 0,
                                                   .overlaps = trial % 4 < 2,
                                                   .pins = trial % 2 == 0,
                                                   .banks = banks});
    Sizes capacities(banks);
    const uint64_t total = packing::lower_bound_of(buffers) + (random() % 5);
    for (uint64_t byte = 0; byte < total; ++byte) ++capacities[random() % banks];
    const Packing found = checked_pack(buffers, {.capacity = capacities.back(),
                                                 .effort = 200'000,
                                                 .banks = std::span(capacities).first(banks - 1)});
    REQUIRE(found.fits() == Trial{buffers}.fits(capacities));
    REQUIRE(found.outcome() != PackOutcome::out_of_effort);
    refuted_above_the_bound += found.fits() ? 0 : 1;
  }
  CHECK(refuted_above_the_bound > PACK_TRIALS);
  CHECK(refuted_above_the_bound < 5 * PACK_TRIALS);
}

uint64_t gain(const Buffers& buffers, std::span<const uint32_t> banks) {
  uint64_t sum = 0;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (banks[i] == 0 && takes_memory(buffers[i])) sum += buffers[i].size * buffers[i].uses;
  }
  return sum;
}

TEST_CASE("pack: the fast bank has the most-used bytes that exhaustive search can give it") {
  std::mt19937_64 random(4);
  int below_the_best = 0;
  for (int trial = 0; trial < PACK_TRIALS; ++trial) {
    INFO("trial " << trial);
    const Buffers buffers =
        small_problem(random, {.gaps = trial % 3 == 0, .overlaps = trial % 2 == 0});
    const Sizes fast{2 + (random() % 6)};
    const Packing found = checked_pack(buffers, {.effort = 300'000, .banks = fast});
    REQUIRE(found.fits());
    uint64_t best = 0;
    for (uint32_t slow = 0; slow < 1U << buffers.size(); ++slow) {
      Trial subset{buffers};
      Banks banks;
      for (std::size_t i = 0; i < buffers.size(); ++i) {
        banks.push_back((slow >> i) & 1U);
        if (banks[i] != 0) subset.buffers[i] = {};
      }
      const bool all_fit = slow == 0 && subset.fits(fast);
      REQUIRE((!all_fit || found.bank_sizes()[1] == 0));
      if (gain(buffers, banks) > best && subset.fits(fast)) best = gain(buffers, banks);
    }
    REQUIRE(gain(buffers, found.banks()) <= best);
    below_the_best += gain(buffers, found.banks()) < best ? 1 : 0;
  }
  CHECK(below_the_best <= PACK_TRIALS / 50);
}

TEST_CASE("pack: what fits in the first bank is all there, and as small as without banks") {
  const Buffers tiles = packing_problems::tiling(150, 1024, 3);
  for (const uint64_t capacity : {1024U, 100'000U}) {
    const Packing result =
        checked_pack(tiles, {.banks = Sizes(stepgraph::detail::max_banks - 1, capacity)});
    CHECK(result.bank_sizes()[0] == 1024);
    CHECK(result.size() == 1024);
  }
}

TEST_CASE("pack: many equal banks hold what one allocation cannot") {
  const Buffers buffers = packing_problems::short_lives(400, 1, 2);
  const Sizes banks(packing::lower_bound_of(buffers) / 100'000 * 3 / 2, 100'000);
  CHECK(checked_pack(buffers, {.capacity = 100'000, .effort = 3'000'000, .banks = banks}).fits());
  const Packing overflowing =
      checked_pack(buffers, {.capacity = 9, .effort = 0, .banks = Sizes{0, 70'000}});
  CHECK(overflowing.outcome() == PackOutcome::cannot_fit);
  CHECK(overflowing.bank_sizes()[1] <= 70'000);
}

TEST_CASE("pack: sizes, uses and capacities near 64 bits") {
  constexpr uint64_t large = 1ULL << 60U;
  const Buffers buffers{{.upper = 1, .size = large, .uses = unlimited / 4},
                        {.upper = 1, .size = large / 2, .uses = unlimited},
                        {.upper = 1, .size = large, .uses = 0}};
  const Packing result = checked_pack(buffers, {.banks = Sizes{large, large, unlimited}});
  CHECK(std::ranges::equal(result.banks(), Banks{1, 0, 2}));
}

TEST_CASE("pack: the stop callback ends an unlimited search between banks") {
  int polls = 0;
  const auto stop = [](void* context) { return ++*static_cast<int*>(context) == 20; };
  const Sizes banks{100'000, 100'000};
  CHECK(checked_pack(packing_problems::short_lives(300, 1),
                     {.effort = unlimited, .stop = stop, .stop_context = &polls, .banks = banks})
            .fits());
  CHECK(polls == 20);
}

TEST_CASE("pack: a bad bank or overlap is an error that names the buffer") {
  const auto fault = [](const Buffer& buffer, std::size_t banks = 1) {
    const Buffers buffers{{.upper = 1, .size = 1, .overlap = Overlap{.buffer = 1}}, buffer};
    return std::string(pack(buffers, {.banks = Sizes(banks)}).error().cause());
  };
  CHECK(fault({.bank = 2}) == "buffer 1 is pinned to bank 2, and the last is bank 1");
  CHECK(fault({.overlap = Overlap{.buffer = 2}}) == "buffer 1 has an overlap with no such buffer");
  CHECK(fault({.overlap = Overlap{.buffer = 0}}) == "buffer 0 is in a cycle of overlaps");
  CHECK(fault({.overlap = Overlap{.buffer = 1}}) == "buffer 1 is in a cycle of overlaps");
  CHECK(fault({}, stepgraph::detail::max_banks) == "there are more than 1024 banks");
}

constexpr std::array<uint64_t, 12> banked_offsets() {
  std::array<Buffer, 6> buffers{};
  for (uint32_t i = 0; i < 5; ++i) {
    buffers[i] = {.lower = i, .upper = i + 2, .size = 5 + (i * i % 7), .uses = 1 + (i % 2)};
    if (i != 0) buffers[i].overlap = Overlap{.buffer = i - 1, .lead = 2};
  }
  buffers[5] = {.upper = 6, .size = 4, .gaps = {{.lower = 2, .upper = 4}}};
  const std::array<uint64_t, 1> fast{9};
  const Packing result = pack(buffers, {.capacity = 9, .effort = 20'000, .banks = fast}).value();
  validate_packing(buffers, result.offsets(), result.banks()).value();
  std::array<uint64_t, 12> places{};
  std::ranges::copy(result.banks(), std::ranges::copy(result.offsets(), places.begin()).out);
  return places;
}

TEST_CASE("pack: the compiler finds the same banks and offsets") {
  constexpr auto at_compile_time = banked_offsets();
  auto* volatile at_run_time = &banked_offsets;
  CHECK(at_run_time() == at_compile_time);
}

}  // namespace pack_banks_test
