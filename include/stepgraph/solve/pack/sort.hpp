// The one sort that packing and ordering share, so that it is compiled once.
#pragma once

#include <vector>

#include "stepgraph/core/arithmetic.hpp"

namespace stepgraph::detail {

/// 0, 1, 2 and so on.
[[gnu::noinline]] constexpr std::vector<u32> first_indexes(u32 length) {
  std::vector<u32> indexes(length);
  u32* const index = indexes.data();
  for (u32 i = 0; i < length; ++i) index[i] = i;
  return indexes;
}

/// Sorts by ascending `key[index]`. It is stable, so sort by the least significant key first.
[[gnu::noinline]] constexpr void sort_by_key(std::vector<u32>& indexes, const u64* key) {
  const u32 length = count(indexes);
  std::vector<u32> spare(length);
  for (u32 run = 1; run < length; run *= 2) {
    const u32* const from = indexes.data();
    u32* const to = spare.data();
    for (u32 out = 0; out < length;) {
      const u32 middle = length - out > run ? out + run : length;
      const u32 end = length - middle > run ? middle + run : length;
      u32 left = out;
      u32 right = middle;
      while (left < middle && right < end) {
        to[out++] = key[from[right]] < key[from[left]] ? from[right++] : from[left++];
      }
      while (left < middle) to[out++] = from[left++];
      while (right < end) to[out++] = from[right++];
    }
    indexes.swap(spare);
  }
}

}  // namespace stepgraph::detail
