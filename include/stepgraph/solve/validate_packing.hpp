// Checks a packing. It shares no code with the solver.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "stepgraph/core/result.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/packing_problem.hpp"

namespace stepgraph {
namespace detail {

struct KeyedBuffer {
  u64 key = 0;
  std::size_t buffer = 0;

  constexpr bool operator<(const KeyedBuffer& other) const {
    return key != other.key ? key < other.key : buffer < other.buffer;
  }
};

/// When the buffer at each position dies, under a tree of maxima.
class DeathTimes {
 public:
  constexpr explicit DeathTimes(std::size_t positions)
      : leaves_(std::bit_ceil(positions + 1)), tree_(2 * leaves_) {}

  constexpr void set(std::size_t position, u64 death) {
    for (std::size_t node = leaves_ + position; node != 0 && tree_[node] < death; node /= 2) {
      tree_[node] = death;
    }
  }

  /// The highest position below `end` that is alive after `time`, or `end` if there is none.
  constexpr std::size_t last_alive(std::size_t end, u64 time) const {
    std::size_t node = leaves_ + end;
    while (node > 1 && (node % 2 == 0 || tree_[node - 1] <= time)) node /= 2;
    if (node == 1) return end;
    for (--node; node < leaves_;) node = (2 * node) + (tree_[(2 * node) + 1] > time ? 1 : 0);
    return node - leaves_;
  }

 private:
  std::size_t leaves_;
  Vector<u64> tree_;
};

constexpr Status validate_offset(std::size_t index, const Buffer& buffer, u64 offset) {
  const char* fault = nullptr;
  if (buffer.lower > buffer.upper) {
    fault = " ends before it starts";
  } else if (buffer.alignment == 0 || offset % buffer.alignment != 0) {
    fault = " is misaligned";
  } else if (buffer.size > unlimited - offset) {
    fault = " ends past 64 bits";
  } else if (buffer.offset && *buffer.offset != offset) {
    fault = " is not where it is pinned";
  }
  if (fault == nullptr) return {};
  return Error(ErrorCode::invalid_argument, "buffer ", index, fault);
}

struct Overlap {
  std::size_t earlier = 0;
  std::size_t later = 0;
  u64 time = 0;
};

/// Two buffers that are alive together and share a byte. It leaves out those at `unlimited`, and
/// the others end within 64 bits.
constexpr std::optional<Overlap> find_overlap(std::span<const Buffer> buffers,
                                              std::span<const u64> offsets) {
  Vector<KeyedBuffer> by_birth;
  Vector<KeyedBuffer> by_offset;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i].size == 0 || buffers[i].lower == buffers[i].upper) continue;
    if (offsets[i] == unlimited) continue;
    by_birth.push_back({.key = buffers[i].lower, .buffer = i});
    by_offset.push_back({.key = offsets[i], .buffer = i});
  }
  std::sort(by_birth.begin(), by_birth.end());
  std::sort(by_offset.begin(), by_offset.end());
  const auto position = [&](KeyedBuffer sought) {
    return static_cast<std::size_t>(std::lower_bound(by_offset.begin(), by_offset.end(), sought) -
                                    by_offset.begin());
  };

  // Live buffers are disjoint, so only the last one that starts below a newcomer's end can hit it.
  DeathTimes seen(by_offset.size());
  for (const auto& [birth, i] : by_birth) {
    const std::size_t end = position({.key = offsets[i] + buffers[i].size});
    if (const std::size_t below = seen.last_alive(end, birth); below != end) {
      const std::size_t other = by_offset[below].buffer;
      if (offsets[other] + buffers[other].size > offsets[i]) return Overlap{other, i, birth};
    }
    seen.set(position({.key = offsets[i], .buffer = i}), buffers[i].upper);
  }
  return std::nullopt;
}

}  // namespace detail

/// Succeeds if every offset is aligned, every pinned buffer is at its pin, and no two buffers that
/// are alive together overlap. It takes O(n log n) time.
constexpr Status validate_packing(std::span<const Buffer> buffers,
                                  std::span<const std::uint64_t> offsets) {
  if (buffers.size() != offsets.size()) {
    return Error(ErrorCode::invalid_argument, "there are ", buffers.size(), " buffers and ",
                 offsets.size(), " offsets");
  }
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    STEPGRAPH_TRY(detail::validate_offset(i, buffers[i], offsets[i]));
  }
  const std::optional<detail::Overlap> overlap = detail::find_overlap(buffers, offsets);
  if (!overlap) return {};
  return Error(ErrorCode::invalid_argument, "buffers ", overlap->earlier, " and ", overlap->later,
               " overlap at time ", overlap->time);
}

}  // namespace stepgraph
