// Gives buffers offsets in one arena, so that those alive together do not overlap.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "stepgraph/core/result.hpp"
#include "stepgraph/solve/pack/sort.hpp"
#include "stepgraph/solve/packing_problem.hpp"

namespace stepgraph {

/// Largest first, into the lowest gap. Fails only on bad input, or if sizes overflow 64 bits.
constexpr Result<Packing> pack(std::span<const Buffer> buffers, const PackOptions& options = {}) {
  using namespace detail;
  const u32 length = count(buffers);
  const Buffer* const buffer = buffers.data();
  std::vector<u64> keys(length);
  for (u32 i = 0; i < length; ++i) {
    if (buffer[i].lower > buffer[i].upper || buffer[i].alignment == 0) {
      return Error(ErrorCode::invalid_argument, "buffer ", i, " is malformed");
    }
    keys[i] = ~buffer[i].size;
  }
  std::vector<u32> order = first_indexes(length);
  sort_by_key(order, keys.data());
  std::vector<u64> offsets(length);
  std::vector<u32> by_offset(length);
  u64* const offset = offsets.data();
  u32* const placed = by_offset.data();
  u32 done = 0;
  u64 size = 0;
  u64 bound = 0;
  for (const u32 i : order) {
    const Buffer& next = buffer[i];
    if (next.size == 0 || next.lower == next.upper) continue;
    for (u32 k = 0; k < done; ++k) {
      const u32 other = placed[k];
      if (buffer[other].upper <= next.lower || next.upper <= buffer[other].lower) continue;
      if (add(offset[i], next.size) <= offset[other]) break;
      const u64 above = round_up(add(offset[other], buffer[other].size), next.alignment);
      if (above > offset[i]) offset[i] = above;
    }
    u32 at = done++;
    for (; at > 0 && offset[placed[at - 1]] > offset[i]; --at) placed[at] = placed[at - 1];
    placed[at] = i;
    if (add(offset[i], next.size) > size) size = add(offset[i], next.size);
    u64 live = 0;
    for (u32 k = 0; k < length; ++k) {
      if (buffer[k].lower <= next.lower && next.lower < buffer[k].upper) live += buffer[k].size;
    }
    if (live > bound) bound = live;
  }
  if (size == unlimited) return Error(ErrorCode::limit_exceeded, "the arena overflows 64 bits");
  PackOutcome outcome = size == bound ? PackOutcome::optimal : PackOutcome::fits;
  if (size > options.capacity) {
    outcome = bound > options.capacity ? PackOutcome::cannot_fit : PackOutcome::out_of_effort;
  }
  return Packing(std::move(offsets), size, bound, outcome);
}

}  // namespace stepgraph
