#include "stepgraph/solve/pack.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <random>
#include <vector>

#include "solve/packing_problems.hpp"
#include "stepgraph/solve/validate_packing.hpp"
#include "support/catch.hpp"

#ifndef PACK_TRIALS
#define PACK_TRIALS 400
#endif

namespace pack_test {

using namespace stepgraph;
using Buffers = std::vector<Buffer>;
using Offsets = std::vector<std::uint64_t>;
namespace packing = detail::packing;

bool together(const Buffer& a, const Buffer& b) {
  return a.size != 0 && b.size != 0 && std::max(a.lower, b.lower) < std::min(a.upper, b.upper);
}

bool clash(const Buffers& buffers, const Offsets& offsets, std::size_t a, std::size_t b) {
  return together(buffers[a], buffers[b]) && offsets[a] < offsets[b] + buffers[b].size &&
         offsets[b] < offsets[a] + buffers[a].size;
}

/// Tries every offset for every buffer from `next` on. It is quickest with the pinned ones first.
bool fits_exhaustively(const Buffers& buffers, std::uint64_t capacity, Offsets& offsets,
                       std::size_t next = 0) {
  if (next == buffers.size()) return true;
  const Buffer& buffer = buffers[next];
  const std::uint64_t last = buffer.offset.value_or(capacity);
  for (offsets[next] = buffer.offset.value_or(0);
       offsets[next] <= last && offsets[next] + buffer.size <= capacity;
       offsets[next] += buffer.alignment) {
    bool free = true;
    for (std::size_t i = 0; i < next && free; ++i) free = !clash(buffers, offsets, i, next);
    if (free && fits_exhaustively(buffers, capacity, offsets, next + 1)) return true;
  }
  return false;
}

Packing checked_pack(const Buffers& buffers, const PackOptions& options = {}) {
  Packing result = pack(buffers, options).value();
  REQUIRE(validate_packing(buffers, result.offsets()).has_value());
  std::uint64_t height = 0;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (together(buffers[i], buffers[i])) {
      height = std::max(height, result.offsets()[i] + buffers[i].size);
    }
  }
  REQUIRE(result.size() == height);
  REQUIRE(result.lower_bound() <= height);
  REQUIRE(result.fits() == (height <= options.capacity));
  return result;
}

/// The exact search alone, since the heuristics would otherwise answer for it.
packing::Verdict search_alone(const Buffers& buffers, std::uint64_t capacity) {
  const packing::Timeline line = packing::make_timeline(buffers);
  if (capacity < line.bound) return packing::Verdict::impossible;
  packing::Budget budget({});
  return packing::Search(line, budget).attempt(capacity, unlimited);
}

Buffers small_problem(std::mt19937_64& random) {
  const std::uint64_t grain = 1 + (random() % 2);
  const std::uint64_t alignments = 1 + (random() % 5);
  Buffers buffers(3 + (random() % 6));
  for (Buffer& buffer : buffers) {
    buffer.lower = random() % 6;
    buffer.upper = buffer.lower + 1 + (random() % 3);
    buffer.size = 1 + (random() % 4);
    buffer.alignment = grain * (1 + (random() % alignments));
  }
  if (random() % 3 == 0) buffers[1] = buffers[0];
  return buffers;
}

/// Pins the first few buffers, each at a random place if that is clear of the others.
void pin_some(Buffers& buffers, std::mt19937_64& random) {
  Offsets pins(1 + (random() % buffers.size()));
  for (std::size_t i = 0; i < pins.size(); ++i) {
    pins[i] = random() % 10 / buffers[i].alignment * buffers[i].alignment;
    for (std::size_t k = 0; k < i; ++k) {
      if (clash(buffers, pins, k, i)) return;
    }
    buffers[i].offset = pins[i];
  }
}

/// Whether the optimum is above the lower bound.
bool check_against_exhaustive_search(const Buffers& buffers) {
  const Packing best = checked_pack(buffers);
  REQUIRE(best.outcome() == PackOutcome::optimal);
  Offsets offsets(buffers.size());
  REQUIRE(!fits_exhaustively(buffers, best.size() - 1, offsets));
  REQUIRE(fits_exhaustively(buffers, best.size(), offsets));
  REQUIRE(checked_pack(buffers, {.capacity = best.size()}).fits());
  REQUIRE(checked_pack(buffers, {.capacity = best.size() - 1}).outcome() ==
          PackOutcome::cannot_fit);
  REQUIRE(search_alone(buffers, best.size()) == packing::Verdict::found);
  REQUIRE(search_alone(buffers, best.size() - 1) == packing::Verdict::impossible);
  const Packing hasty = checked_pack(buffers, {.effort = 0});
  REQUIRE((hasty.outcome() != PackOutcome::optimal || hasty.size() == best.size()));
  return best.size() > best.lower_bound();
}

/// Largest first, into the tightest gap.
std::uint64_t greedy_size(Buffers buffers) {
  std::ranges::stable_sort(buffers, std::greater(), &Buffer::size);
  Offsets offsets(buffers.size());
  std::uint64_t size = 0;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    std::vector<std::array<std::uint64_t, 2>> used;
    for (std::size_t k = 0; k < i; ++k) {
      if (together(buffers[i], buffers[k])) used.push_back({offsets[k], buffers[k].size});
    }
    std::ranges::sort(used);
    std::uint64_t top = 0;
    std::uint64_t tightest = unlimited;
    for (const auto& [offset, bytes] : used) {
      if (top + buffers[i].size <= offset && offset - top < tightest) {
        tightest = offset - top;
        offsets[i] = top;
      }
      top = std::max(top, offset + bytes);
    }
    if (tightest == unlimited) offsets[i] = top;
    size = std::max(size, offsets[i] + buffers[i].size);
  }
  return size;
}

TEST_CASE("pack: buffers that take no memory are at offset 0") {
  CHECK(checked_pack({}).outcome() == PackOutcome::optimal);
  const Packing result = checked_pack({{0, 4, 8}, {2, 2, 100}, {0, 4, 0, 64}, {4, 5, 8}});
  CHECK(result.size() == 8);
  CHECK(result.lower_bound() == 8);
  CHECK(std::ranges::count(result.offsets(), 0U) == 4);
}

TEST_CASE("pack: three 2 GiB buffers alive together") {
  const Buffer large{.lower = unlimited - 1, .upper = unlimited, .size = 1ULL << 31U};
  CHECK(checked_pack(Buffers(3, large)).size() == 3ULL << 31U);
}

TEST_CASE("pack: bad input is an error that names the buffer") {
  CHECK(pack(Buffers{{0, 1, 1}, {3, 2, 1}}).error().cause() == "buffer 1 ends before it starts");
  CHECK(pack(Buffers{{0, 1, 1, 0}}).error().cause() == "buffer 0 has an alignment of 0");
  CHECK(pack(Buffers(2, {0, 1, 1ULL << 63U})).error().code() == ErrorCode::limit_exceeded);
  CHECK(pack(Buffers(2, {0, 1, 1, unlimited})).error().code() == ErrorCode::limit_exceeded);
}

TEST_CASE("pack: the top buffer's padding is outside the arena") {
  const Packing result = checked_pack({{0, 1, 1, 64}, {0, 1, 60, 64}, {0, 1, 100, 64}});
  CHECK(result.size() == 193);
  CHECK(result.lower_bound() == 161);
  CHECK(result.outcome() == PackOutcome::optimal);
}

TEST_CASE("pack: optima and proofs agree with exhaustive search") {
  std::mt19937_64 random(1);
  int above_the_peak = 0;
  for (int trial = 0; trial < PACK_TRIALS; ++trial) {
    INFO("trial " << trial);
    above_the_peak += check_against_exhaustive_search(small_problem(random)) ? 1 : 0;
  }
  CHECK(above_the_peak > PACK_TRIALS / 4);
}

TEST_CASE("pack: optima and proofs agree with exhaustive search around pins") {
  std::mt19937_64 random(3);
  int above_the_bound = 0;
  for (int trial = 0; trial < 5 * PACK_TRIALS; ++trial) {
    INFO("trial " << trial);
    Buffers buffers = small_problem(random);
    for (Buffer& buffer : buffers) {
      if (trial % 2 == 0) buffer.alignment = 1;
      if (trial % 8 == 0) buffer.size += buffer.size % 2;  // So that only a pin can be odd.
    }
    pin_some(buffers, random);
    above_the_bound += check_against_exhaustive_search(buffers) ? 1 : 0;
  }
  CHECK(above_the_bound > PACK_TRIALS);
}

TEST_CASE("pack: a pinned buffer stays where it is") {
  const Packing beneath = checked_pack({{0, 2, 64, 1, 32}, {0, 2, 32}, {1, 1, 8, 1, 500}});
  CHECK(std::ranges::equal(beneath.offsets(), Offsets{32, 0, 500}));
  CHECK(beneath.size() == 96);
  const Packing high = checked_pack({{0, 2, 8, 1, 1ULL << 61U}, {0, 2, 32}});
  CHECK(high.lower_bound() == (1ULL << 61U) + 8);
  CHECK(high.outcome() == PackOutcome::optimal);
}

TEST_CASE("pack: pins that cannot be kept are refused by index") {
  CHECK(pack(Buffers{{0, 3, 8, 1, 4}, {0, 3, 8}, {2, 4, 8, 1, 11}}).error().cause() ==
        "buffers 0 and 2 are pinned at 4 and 11, where they overlap at time 2");
  CHECK(pack(Buffers{{0, 1, 1}, {0, 1, 8, 16, 8}}).error().cause() ==
        "buffer 1 is pinned at 8, which is not a multiple of its alignment of 16");
  CHECK(pack(Buffers{{0, 1, 8, 1, unlimited}}).error().cause() ==
        "buffer 0 is pinned at 18446744073709551615, where it ends at 2^62 or beyond");
}

TEST_CASE("pack: completes a tight packing of which a part is pinned") {
  const Buffers tiles = packing_problems::tiling(150, 1024, 3);
  const Packing whole = checked_pack(tiles);
  for (const std::size_t every : {1U, 2U, 10U}) {
    Buffers buffers = tiles;
    for (std::size_t i = 0; i < tiles.size(); i += every) buffers[i].offset = whole.offsets()[i];
    CHECK(checked_pack(buffers).size() == 1024);
  }
}

TEST_CASE("pack: the search never refutes a tiling") {
  for (std::uint64_t seed = 0; seed < PACK_TRIALS / 4; ++seed) {
    INFO("seed " << seed);
    const std::uint64_t capacity = seed % 2 == 0 ? 16 : 1000;
    REQUIRE(search_alone(packing_problems::tiling(35, capacity, seed), capacity) ==
            packing::Verdict::found);
  }
}

TEST_CASE("pack: finds a fit with no spare byte, or says that it ran out of effort") {
  const Buffers buffers = packing_problems::tiling(150, 1024, 3);
  CHECK(checked_pack(buffers, {.capacity = 1024, .effort = 0}).outcome() ==
        PackOutcome::out_of_effort);
  CHECK(checked_pack(buffers, {.effort = 0}).outcome() == PackOutcome::fits);
  CHECK(checked_pack(buffers, {.capacity = 1023}).outcome() == PackOutcome::cannot_fit);
  CHECK(checked_pack(buffers, {.capacity = 1024}).outcome() == PackOutcome::optimal);
  CHECK(checked_pack(buffers).size() == 1024);
}

TEST_CASE("pack: its greedy pass is the usual rule, and the result is never above it") {
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    const Buffers buffers = packing_problems::short_lives(300 + seed, seed, 10);
    const packing::Timeline line = packing::make_timeline(buffers);
    packing::Budget budget({});
    CHECK(line.height(packing::pack_greedily(line, budget)) == greedy_size(buffers));
    CHECK(checked_pack(buffers, {.effort = 1'000'000}).size() <= greedy_size(buffers));
  }
}

TEST_CASE("pack: a long run of short lives reaches the bound") {
  const Packing result = checked_pack(packing_problems::short_lives(10'000, 1));
  CHECK(result.size() == result.lower_bound());
}

TEST_CASE("pack: skylines alone improve on the first") {
  const Buffers buffers = packing_problems::short_lives(500, 1, 10);
  const packing::Timeline line = packing::make_timeline(buffers);
  packing::Budget budget({});
  packing::Refiner refiner(line, budget);
  Offsets heights;
  Offsets offsets(buffers.size());
  for (int pass = 0; pass < 100; ++pass) {
    const auto found = refiner.next(unlimited);
    for (unsigned i = 0; i < found.size(); ++i) offsets[line.items[i].buffer] = found[i];
    REQUIRE(validate_packing(buffers, offsets).has_value());
    heights.push_back(line.height(found));
  }
  CHECK(std::ranges::min(heights) < heights.front());
}

TEST_CASE("pack: the stop callback ends an unlimited search") {
  Buffers buffers = packing_problems::short_lives(300, 1);
  for (Buffer& buffer : buffers) buffer.alignment = 100 + (buffer.size % 1000);
  int polls = 0;
  const auto stop = [](void* context) { return ++*static_cast<int*>(context) == 20; };
  CHECK(checked_pack(buffers, {.effort = unlimited, .stop = stop, .stop_context = &polls})
            .outcome() == PackOutcome::fits);
  CHECK(polls == 20);
}

constexpr std::array<std::uint64_t, 9> awkward_offsets() {
  const std::array<Buffer, 9> buffers{{{0, 2, 3, 2},
                                       {1, 4, 2, 3},
                                       {2, 5, 4},
                                       {0, 1, 5, 4},
                                       {3, 6, 1, 5},
                                       {4, 7, 3, 2},
                                       {5, 7, 4, 3},
                                       {1, 3, 2, 4, 4},
                                       {0, 7, 1, 2}}};
  const Packing result = pack(buffers).value();
  validate_packing(buffers, result.offsets()).value();
  std::array<std::uint64_t, 9> offsets{};
  std::ranges::copy(result.offsets(), offsets.begin());
  return offsets;
}

TEST_CASE("pack: the compiler finds the same packing") {
  constexpr auto at_compile_time = awkward_offsets();
  auto* volatile at_run_time = &awkward_offsets;
  CHECK(at_run_time() == at_compile_time);
}

TEST_CASE("validate_packing: agrees with comparing every pair") {
  std::mt19937_64 random(2);
  int valid = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    Buffers buffers(1 + (random() % 9));
    Offsets offsets;
    bool clashes = false;
    for (std::size_t i = 0; i < buffers.size(); ++i) {
      buffers[i].lower = random() % 6;
      buffers[i].upper = buffers[i].lower + (random() % 4);
      buffers[i].size = random() % 5;
      offsets.push_back(random() % 10);
      for (std::size_t k = 0; k < i; ++k) clashes = clashes || clash(buffers, offsets, i, k);
    }
    REQUIRE(validate_packing(buffers, offsets).has_value() == !clashes);
    valid += clashes ? 0 : 1;
  }
  CHECK((valid > 500 && valid < 2500));
}

TEST_CASE("validate_packing: names the fault") {
  const Buffers two{{0, 2, 4}, {1, 3, 4, 3}};
  CHECK(validate_packing(two, Offsets{0, 3}).error().cause() ==
        "buffers 0 and 1 overlap at time 1");
  CHECK(validate_packing(two, Offsets{0, 4}).error().cause() == "buffer 1 is misaligned");
  CHECK(validate_packing(two, Offsets{unlimited, 0}).error().cause() ==
        "buffer 0 ends past 64 bits");
  CHECK(validate_packing(Buffers{{0, 2, 4, 1, 8}}, Offsets{0}).error().cause() ==
        "buffer 0 is not where it is pinned");
  CHECK(!validate_packing(two, Offsets{0}).has_value());
}

}  // namespace pack_test
