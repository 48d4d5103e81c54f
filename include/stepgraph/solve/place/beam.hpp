// What the two beam searches share: merging equal entries, and keeping the best few.
#pragma once

#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/place/graph.hpp"

namespace stepgraph::detail::placing {

/// Numbers the distinct keys of one layer in order of arrival. Keys are well-mixed hashes.
class KeyTable {
 public:
  constexpr void reset(u32 most_keys) {
    if (cells_.size() < std::size_t{most_keys} * 4) {
      std::size_t size = 16;
      while (size < std::size_t{most_keys} * 4) size *= 2;
      cells_ = Vector<u64>(size);
      mask_ = size - 1;
    }
    layer_ += bit(32);
    size_ = 0;
  }

  /// The key's number, which is the former `size()` if the key is new.
  constexpr u32 number(u64 key) {
    u64* cells = cells_.data();  // Pairs: a key, then its layer and its number.
    for (u64 at = key * 2;; at += 2) {
      u64* cell = cells + (at & mask_);
      if (cell[1] < layer_) {
        cell[0] = key;
        cell[1] = layer_ + size_++;
      }
      if (cell[0] == key) return static_cast<u32>(cell[1]);
    }
  }

  constexpr u32 size() const { return size_; }

 private:
  Vector<u64> cells_;
  u64 mask_ = 0;
  u64 layer_ = 0;
  u32 size_ = 0;
};

/// The score that `rank` others come before, by quickselect. Reorders `scores`.
constexpr u64 select(u64* scores, u32 size, u32 rank) {
  while (true) {
    const u64 pivot = scores[mix(size) % size];
    u32 less = 0;
    u32 more = size;
    for (u32 at = 0; at < more;) {
      const u64 score = scores[at];
      const u32 to = score < pivot ? less++ : score > pivot ? --more : at;
      scores[at] = scores[to];
      scores[to] = score;
      if (score <= pivot) ++at;
    }
    if (rank >= less && rank < more) return pivot;
    if (rank < less) {
      size = less;
    } else {
      scores += more;
      size -= more;
      rank -= more;
    }
  }
}

/// Sets `kept` to 0 for the `quota` lowest scores, the earlier of equal ones. `quota` is at least
/// 1 and below `size`, and `scores` is twice that long.
constexpr void keep_lowest(u64* scores, u32 size, u32 quota, u32* kept) {
  for (u32 i = 0; i < size; ++i) scores[size + i] = scores[i];
  const u64 limit = select(scores + size, size, quota - 1);
  for (u32 i = 0; i < size; ++i) {
    if (scores[i] < limit) --quota;
  }
  for (u32 i = 0; i < size; ++i) {
    if (scores[i] > limit || (scores[i] == limit && quota == 0)) continue;
    if (scores[i] == limit) --quota;
    kept[i] = 0;
  }
}

}  // namespace stepgraph::detail::placing
