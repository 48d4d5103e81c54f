// Banks, gaps and overlaps, against code that tries everything.
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "solve/packing_problems.hpp"
#include "stepgraph/solve/pack.hpp"
#include "stepgraph/solve/validate_packing.hpp"
#include "support/catch.hpp"

#ifndef PACK_TRIALS
#define PACK_TRIALS 400
#endif

namespace pack_banks_test {

using namespace stepgraph;
using std::uint32_t;
using std::uint64_t;
using Buffers = std::vector<Buffer>;
using Sizes = std::vector<uint64_t>;
using Banks = std::vector<uint32_t>;
namespace packing = detail::packing;

/// A bit for each of the buffer's bytes that it holds then.
uint64_t held(const Buffer& buffer, uint64_t time) {
  if (time < buffer.lower || time >= buffer.upper) return 0;
  for (const Gap& gap : buffer.gaps) {
    if (gap.lower <= time && time < gap.upper) return (1ULL << gap.to) - (1ULL << gap.from);
  }
  return (1ULL << buffer.size) - 1;
}

bool takes_memory(const Buffer& buffer) {
  uint64_t bytes = 0;
  for (uint64_t time = buffer.lower; time < buffer.upper; ++time) bytes |= held(buffer, time);
  return bytes != 0;
}

struct Trial {
  Buffers buffers{};
  Sizes offsets = Sizes(buffers.size());
  Banks banks = Banks(buffers.size());

  bool permits(std::size_t a, std::size_t b) const {
    const auto& overlap = buffers[a].overlap;
    return overlap && overlap->buffer == b && offsets[a] + overlap->lead <= offsets[b];
  }

  /// With any buffer before it.
  bool clashes(std::size_t a) const {
    for (std::size_t b = 0; b < a; ++b) {
      if (banks[a] != banks[b] || permits(a, b) || permits(b, a)) continue;
      for (uint64_t time = buffers[a].lower; time < buffers[a].upper; ++time) {
        const uint64_t own = held(buffers[a], time) << offsets[a];
        if ((own & (held(buffers[b], time) << offsets[b])) != 0) return true;
      }
    }
    return false;
  }

  /// Tries every bank and offset for every buffer from `next` on.
  bool fits(const Sizes& capacities, std::size_t next = 0) {
    if (next == buffers.size()) return true;
    const Buffer& buffer = buffers[next];
    if (!takes_memory(buffer)) return fits(capacities, next + 1);
    for (banks[next] = 0; banks[next] < capacities.size(); ++banks[next]) {
      if ((buffer.bank || buffer.offset) && buffer.bank.value_or(0) != banks[next]) continue;
      uint64_t& at = offsets[next];
      for (at = 0; at + buffer.size <= capacities[banks[next]]; at += buffer.alignment) {
        if (at == buffer.offset.value_or(at) && !clashes(next) && fits(capacities, next + 1)) {
          return true;
        }
      }
    }
    return false;
  }
};

Packing checked_pack(const Buffers& buffers, const PackOptions& options = {}) {
  Packing result = pack(buffers, options).value();
  REQUIRE(result.bank_sizes().size() == options.banks.size() + 1);
  REQUIRE(result.banks().size() == buffers.size());
  REQUIRE(validate_packing(buffers, result.offsets(), result.banks(), result.bank_sizes()));
  Sizes capacities(options.banks.begin(), options.banks.end());
  capacities.push_back(options.capacity);
  REQUIRE(result.fits() ==
          validate_packing(buffers, result.offsets(), result.banks(), capacities).has_value());
  REQUIRE(result.lower_bound() <= result.size());
  REQUIRE(result.lower_bound() == packing::lower_bound_of(buffers));
  return result;
}

struct Features {
  bool gaps = false;
  bool windows = false;
  bool overlaps = false;
  bool pins = false;
  uint32_t banks = 1;
};

Buffer small_buffer(std::mt19937_64& random, const Features& features) {
  Buffer buffer{.lower = random() % 5, .size = 1 + (random() % 4), .uses = random() % 4};
  buffer.upper = buffer.lower + 1 + (random() % (features.gaps ? 6 : 3));
  for (uint64_t time = buffer.lower; features.gaps && time < buffer.upper; ++time) {
    if (random() % 3 != 0) continue;
    Gap gap{.lower = time, .upper = std::min(buffer.upper, time + (random() % 3))};
    if (features.windows) gap.to = random() % (buffer.size + 1);
    gap.from = random() % (gap.to + 1);
    buffer.gaps.push_back(gap);
    time = std::max(time + 1, gap.upper) - 1;
  }
  return buffer;
}

Buffers small_problem(std::mt19937_64& random, const Features& features) {
  const uint64_t grain = random() % 4 == 0 ? 2 : 1;
  const uint64_t alignments = random() % 3 == 0 ? 3 : 1;
  Trial trial{Buffers(3 + (random() % 4))};
  Buffers& buffers = trial.buffers;
  const bool forwards = random() % 2 == 0;
  for (uint32_t i = 0; i < buffers.size(); ++i) {
    Buffer& buffer = buffers[i] = small_buffer(random, features);
    buffer.alignment = grain * (1 + (random() % alignments));
    if (i == 1 && random() % 3 == 0) buffer = buffers[0];
    const std::size_t choices = forwards ? buffers.size() - i - 1 : i;
    buffer.overlap.reset();
    if (features.overlaps && choices != 0 && random() % 4 != 0) {
      const auto other = static_cast<uint32_t>((forwards ? i + 1 : 0) + (random() % choices));
      buffer.overlap = Overlap{.buffer = other, .lead = random() % 3};
    }
  }
  const std::size_t pins = features.pins ? 1 + (random() % 3) : 0;
  for (std::size_t i = 0; i < pins; ++i) {
    trial.banks[i] = static_cast<uint32_t>(random() % features.banks);
    trial.offsets[i] = random() % 5 / buffers[i].alignment * buffers[i].alignment;
    if (trial.clashes(i)) break;
    if (trial.banks[i] != 0 || random() % 2 == 0) buffers[i].bank = trial.banks[i];
    if (features.banks == 1 || random() % 2 == 0) buffers[i].offset = trial.offsets[i];
  }
  return buffers;
}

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

TEST_CASE("pack: what fits in the first bank is all there, and as small as without banks") {
  const Buffers tiles = packing_problems::tiling(150, 1024, 3);
  for (const uint64_t capacity : {1024U, 100'000U}) {
    const Packing result = checked_pack(tiles, {.banks = Sizes(max_banks - 1, capacity)});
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
  CHECK(fault({}, max_banks) == "there are more than 1024 banks");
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

}  // namespace pack_banks_test
