// Small packing problems, and code that tries every packing of them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <random>
#include <vector>

#include "stepgraph/solve/pack.hpp"
#include "stepgraph/solve/validate_packing.hpp"
#include "support/catch.hpp"

#ifndef PACK_TRIALS
#define PACK_TRIALS 400
#endif

namespace exhaustive_packing {

using std::uint32_t;
using std::uint64_t;
using stepgraph::Buffer, stepgraph::Gap, stepgraph::Overlap, stepgraph::unlimited;
using stepgraph::pack, stepgraph::Packing, stepgraph::PackOptions, stepgraph::PackOutcome;
using stepgraph::validate_packing;
using Buffers = std::vector<Buffer>;
using Sizes = std::vector<uint64_t>;
using Banks = std::vector<uint32_t>;
namespace packing = stepgraph::detail::packing;

/// A bit for each of the buffer's bytes that it holds then.
inline uint64_t held(const Buffer& buffer, uint64_t time) {
  if (time < buffer.lower || time >= buffer.upper) return 0;
  for (const Gap& gap : buffer.gaps) {
    if (gap.lower <= time && time < gap.upper) return (1ULL << gap.to) - (1ULL << gap.from);
  }
  return (1ULL << buffer.size) - 1;
}

inline bool takes_memory(const Buffer& buffer) {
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

inline Packing checked_pack(const Buffers& buffers, const PackOptions& options = {}) {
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

inline Buffer small_buffer(std::mt19937_64& random, const Features& features) {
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

inline Buffers small_problem(std::mt19937_64& random, const Features& features) {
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

}  // namespace exhaustive_packing
