// Sharing for a memory that has no offsets: each buffer takes one allocation from its start.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/packing_problem.hpp"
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

}  // namespace stepgraph::detail
