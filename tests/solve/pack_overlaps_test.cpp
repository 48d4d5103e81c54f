// Gaps and overlaps, against code that tries everything.
#include <random>
#include <span>

#include "solve/exhaustive_packing.hpp"
#include "solve/packing_problems.hpp"

namespace pack_overlaps_test {

using namespace exhaustive_packing;

/// The exact search alone, since the heuristics would otherwise answer for it.
bool search_finds(const Buffers& buffers, uint64_t capacity) {
  const packing::Timeline line = packing::make_timeline(buffers);
  if (capacity < line.bound) return false;
  packing::Budget budget({});
  packing::Search search(line, budget);
  const packing::Verdict verdict = search.attempt(capacity, unlimited);
  REQUIRE(verdict != packing::Verdict::undecided);
  if (verdict == packing::Verdict::impossible) return false;
  Sizes offsets;
  for (const Buffer& buffer : buffers) offsets.push_back(buffer.offset.value_or(0));
  for (uint32_t i = 0; i < line.items.size(); ++i) {
    offsets[line.items[i].buffer] = search.offsets()[i];
  }
  REQUIRE(validate_packing(buffers, offsets, {}, Sizes{capacity}));
  return true;
}

TEST_CASE("pack: with gaps and overlaps, optima and proofs agree with exhaustive search") {
  std::mt19937_64 random(1);
  int above_the_bound = 0;
  for (int trial = 0; trial < 6 * PACK_TRIALS; ++trial) {
    INFO("trial " << trial);
    const Buffers buffers = small_problem(
        random, {.gaps = trial % 3 != 0, .overlaps = trial % 3 != 1, .pins = trial % 4 == 0});
    const Packing best = checked_pack(buffers);
    REQUIRE(best.outcome() == PackOutcome::optimal);
    if (best.size() == 0) continue;
    REQUIRE(!Trial{buffers}.fits({best.size() - 1}));
    REQUIRE(checked_pack(buffers, {.capacity = best.size()}).fits());
    REQUIRE(checked_pack(buffers, {.capacity = best.size() - 1}).outcome() ==
            PackOutcome::cannot_fit);
    REQUIRE(search_finds(buffers, best.size()));
    REQUIRE(!search_finds(buffers, best.size() - 1));
    const Packing hasty = checked_pack(buffers, {.effort = 0});
    REQUIRE((hasty.outcome() != PackOutcome::optimal || hasty.size() == best.size()));
    above_the_bound += best.size() > best.lower_bound() ? 1 : 0;
  }
  CHECK(above_the_bound > PACK_TRIALS);
}

TEST_CASE("pack: the search never refutes a packing of overlaps that was planted") {
  std::mt19937_64 random(6);
  constexpr uint64_t capacity = 14;
  for (int trial = 0; trial < 2 * PACK_TRIALS; ++trial) {
    INFO("trial " << trial);
    Trial planted;
    for (int tries = 0; tries < 200; ++tries) {
      Buffer buffer{.lower = random() % 8, .size = 2 + (random() % 7)};
      buffer.upper = buffer.lower + 2 + (random() % 2);
      const uint64_t offset = random() % (capacity - buffer.size + 1);
      for (uint32_t i = 0; i < planted.buffers.size(); ++i) {
        const uint64_t other = planted.offsets[i];
        if (planted.buffers[i].upper != buffer.lower + 1 || other < offset) continue;
        if (other < offset + buffer.size) buffer.overlap = Overlap{i, other - offset};
      }
      Trial larger = planted;
      larger.buffers.push_back(buffer);
      larger.offsets.push_back(offset);
      larger.banks.push_back(0);
      if (!larger.clashes(planted.buffers.size())) planted = larger;
    }
    REQUIRE(search_finds(planted.buffers, capacity));
  }
}

TEST_CASE("pack: with windows, no bound or proof is false") {
  std::mt19937_64 random(2);
  int smallest = 0;
  for (int trial = 0; trial < 2 * PACK_TRIALS; ++trial) {
    INFO("trial " << trial);
    const Buffers buffers = small_problem(
        random,
        {.gaps = true, .windows = true, .overlaps = trial % 4 == 0, .pins = trial % 3 == 0});
    const Packing found = checked_pack(buffers, {.effort = 30'000});
    uint64_t best = found.size();
    while (best != 0 && Trial{buffers}.fits({best - 1})) --best;
    REQUIRE(found.lower_bound() <= best);
    REQUIRE((found.outcome() != PackOutcome::optimal || found.size() == best));
    REQUIRE(checked_pack(buffers, {.capacity = best, .effort = 30'000}).outcome() !=
            PackOutcome::cannot_fit);
    smallest += found.size() == best ? 1 : 0;
  }
  CHECK(smallest > PACK_TRIALS * 3 / 2);
}

TEST_CASE("pack: a chain of overlaps drifts down, and jumps back up where there is room") {
  const Buffers chain = packing_problems::keyword_spotting();
  uint64_t drift = 0;
  for (const Buffer& buffer : std::span(chain).subspan(2)) drift += buffer.overlap->lead;
  CHECK(checked_pack(chain, {.effort = 0}).size() == 8000 + drift);
  CHECK(checked_pack(packing_problems::visual_wake_words(), {.effort = 0}).size() < 37'000);
  Buffers residual = packing_problems::residual_network(100, 1);
  const Packing overlapped = checked_pack(residual);
  CHECK(overlapped.outcome() == PackOutcome::optimal);
  for (Buffer& buffer : residual) buffer.overlap.reset();
  CHECK(overlapped.size() < packing::lower_bound_of(residual));
}

}  // namespace pack_overlaps_test
