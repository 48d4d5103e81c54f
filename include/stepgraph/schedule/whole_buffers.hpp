// Packing for a memory that has no offsets: each buffer takes one allocation from its start.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "stepgraph/core/compiler.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/schedule/arena_problem.hpp"
#include "stepgraph/solve/sorted_indexes.hpp"

namespace stepgraph::detail {

struct SharedBuffer {
  u64 bytes = 0;
  u64 uses = 0;
  Vector<u32> members{};  // No two of them are alive together.
};

/// Greedy by size, so the result is by descending size too.
constexpr Vector<SharedBuffer> share_whole_buffers(std::span<const Buffer> buffers) {
  Vector<u64> keys;
  for (const Buffer& buffer : buffers) keys.push_back(unlimited - buffer.size);
  Vector<SharedBuffer> shared;
  for (Vector<u32> left = sorted_indexes(keys); !left.empty();) {
    SharedBuffer& whole = shared.emplace_back(SharedBuffer{.bytes = buffers[left[0]].size});
    std::vector<u32> by_time;
    Vector<u32> rest;
    for (const u32 index : left) {
      const Buffer& buffer = buffers[index];
      const auto next = std::partition_point(by_time.begin(), by_time.end(), [&](u32 member) {
        return buffers[member].upper <= buffer.lower;
      });
      if (next != by_time.end() && buffers[*next].lower < buffer.upper) {
        rest.push_back(index);
        continue;
      }
      by_time.insert(next, index);
      whole.members.push_back(index);
      whole.uses = add(whole.uses, multiply(buffer.uses, buffer.size));
    }
    left.swap(rest);
  }
  return shared;
}

/// The bank of each: the fastest that has room, for the most used bytes first. The last bank takes
/// whatever is left.
constexpr Vector<u32> choose_banks(std::span<const SharedBuffer> shared, Vector<u64> room) {
  Vector<u64> keys;
  for (const SharedBuffer& whole : shared) keys.push_back(unlimited - (whole.uses / whole.bytes));
  Vector<u32> banks(shared.size());
  for (const u32 index : sorted_indexes(keys)) {
    u32& bank = banks[index];
    while (bank + 1 < count(room) && room[bank] < shared[index].bytes) ++bank;
    if (bank + 1 < count(room)) room[bank] -= shared[index].bytes;
  }
  return banks;
}

/// `room` is for each stated bank. One that gets no allocation keeps an empty one.
STEPGRAPH_COLD constexpr PackedArena pack_whole_buffers(const ArenaProblem& problem,
                                                        const Vector<u64>& room) {
  const Vector<SharedBuffer> shared = share_whole_buffers(problem.buffers);
  const Vector<u32> chosen = choose_banks(shared, room);
  PackedArena arena{{}, Vector<u32>(problem.slots.size()), Vector<u64>(problem.slots.size())};
  for (u32 stated = 0; stated < count(room); ++stated) {
    u64 used = 0;
    for (u32 i = 0; i < count(shared); ++i) {
      if (chosen[i] != stated) continue;
      for (const u32 member : shared[i].members) arena.bank_of[member] = count(arena.banks);
      arena.banks.push_back({shared[i].bytes, room[stated], stated});
      used = add(used, shared[i].bytes);
    }
    if (used == 0) arena.banks.push_back({0, room[stated], stated});
    if (used > room[stated]) arena.overflow = used - room[stated];
  }
  return arena;
}

}  // namespace stepgraph::detail
