// A stable merge sort that is cheap in constant evaluation.
#pragma once

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/vector.hpp"

namespace stepgraph::detail {

/// The indexes of `keys`, by ascending key. Equal keys keep their order.
constexpr Vector<u32> sorted_indexes(const Vector<u64>& keys) {
  const u32 length = count(keys);
  const u64* const key = keys.begin();
  Vector<u32> indexes(length);
  Vector<u32> spare(length);
  for (u32 i = 0; i < length; ++i) indexes[i] = i;
  for (u32 run = 1; run < length; run *= 2) {
    const u32* const from = indexes.begin();
    u32* const to = spare.begin();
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
  return indexes;
}

}  // namespace stepgraph::detail
