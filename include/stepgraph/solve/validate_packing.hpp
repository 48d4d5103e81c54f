// Checks a packing. It shares no code with the solver.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "stepgraph/core/compiler.hpp"
#include "stepgraph/core/result.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/packing_problem.hpp"

namespace stepgraph {
namespace detail {

// Gaps are read by index, since a vector's iterators are slow in constant evaluation.

/// Where a piece of a buffer begins or ends, in time or in address.
struct PieceEdge {
  u64 at = 0;
  u32 bank = 0;
  u32 code = 0;  ///< The piece's index, and `begins` if it is no end. So ends sort first.

  static constexpr u32 begins = 1U << 31U;

  constexpr bool operator<(const PieceEdge& other) const {
    if (bank != other.bank) return bank < other.bank;
    return at != other.at ? at < other.at : code < other.code;
  }
};

struct Clash {
  std::size_t earlier = 0;
  std::size_t later = 0;
  u64 time = 0;
};

/// Sweeps over time. As each piece begins, it counts the live ones that have a byte in common with
/// it. There must be no more of them than the overlaps account for.
class ClashFinder {
 public:
  /// It leaves out the buffers at `unlimited`. The others have passed `shape_fault()`, and end
  /// within 64 bits. Empty `banks` mean bank 0.
  constexpr ClashFinder(std::span<const Buffer> buffers, std::span<const u64> offsets,
                        std::span<const u32> banks)
      : entries_(buffers.size()) {
    for (u32 i = 0; i < buffers.size(); ++i) {
      const Buffer& buffer = buffers[i];
      const u64 offset = offsets[i];
      if (offset == unlimited) continue;
      const u32 bank = banks.empty() ? 0 : banks[i];
      u64 time = buffer.lower;
      for (std::size_t k = 0; k < buffer.gaps.size(); ++k) {
        const Gap& gap = buffer.gaps[k];
        add_piece(i, bank, time, gap.lower, offset, offset + buffer.size);
        add_piece(i, bank, gap.lower, gap.upper, offset + gap.from, offset + gap.to);
        time = gap.upper;
      }
      add_piece(i, bank, time, buffer.upper, offset, offset + buffer.size);
      if (!buffer.overlap) continue;
      const u32 other = buffer.overlap->buffer;
      if (offsets[other] < offset || offsets[other] - offset < buffer.overlap->lead) continue;
      entries_[i].over = other;
      entries_[i].next_under = entries_[other].first_under;
      entries_[other].first_under = i;
    }
  }

  constexpr std::optional<Clash> find() {
    std::sort(addresses_.begin(), addresses_.end());
    std::sort(times_.begin(), times_.end());
    for (u32 rank = 0; rank < addresses_.size(); ++rank) {
      const u32 code = addresses_[rank].code;
      Piece& piece = pieces_[code % PieceEdge::begins];
      (code >= PieceEdge::begins ? piece.low : piece.high) = rank;
    }
    lows_.resize(addresses_.size() + 1);
    highs_.resize(addresses_.size() + 1);
    for (const PieceEdge& edge : times_) {
      const Piece& piece = pieces_[edge.code % PieceEdge::begins];
      const bool begins = edge.code >= PieceEdge::begins;
      if (begins) {
        const u32 met = below(lows_, piece.high) - below(highs_, piece.low);
        if (met != 0 && met != permitted(piece))
          return Clash{clashing_buffer(piece), piece.buffer, edge.at};
      }
      entries_[piece.buffer].live = begins ? edge.code % PieceEdge::begins : none;
      tally(lows_, piece.low, begins);
      tally(highs_, piece.high, begins);
    }
    return std::nullopt;
  }

 private:
  /// Bytes that a buffer holds for a time. `low` and `high` are ranks among all such addresses.
  struct Piece {
    u32 buffer = 0;
    u32 low = 0;
    u32 high = 0;
  };

  struct Entry {
    u32 live = none;         ///< The buffer's piece at this moment.
    u32 over = none;         ///< The buffer that it may overlap, and is far enough below.
    u32 first_under = none;  ///< The head of the list of the buffers whose `over` it is.
    u32 next_under = none;
  };

  STEPGRAPH_NOINLINE constexpr void add_piece(u32 buffer, u32 bank, u64 lower, u64 upper, u64 begin,
                                              u64 end) {
    if (lower == upper || begin == end) return;
    const u32 index = count(pieces_);
    pieces_.push_back({.buffer = buffer});
    times_.push_back({.at = lower, .code = PieceEdge::begins + index});
    times_.push_back({.at = upper, .code = index});
    addresses_.push_back({.at = begin, .bank = bank, .code = PieceEdge::begins + index});
    addresses_.push_back({.at = end, .bank = bank, .code = index});
  }

  // The two halves of a Fenwick tree.
  static constexpr void tally(Vector<u32>& tree, u32 rank, bool more) {
    u32* const node = tree.begin();
    const u32 size = count(tree);
    for (u32 at = rank + 1; at < size; at += at & (0 - at)) node[at] += more ? 1 : none;
  }
  static constexpr u32 below(const Vector<u32>& tree, u32 rank) {
    const u32* const node = tree.begin();
    u32 sum = 0;
    for (; rank != 0; rank &= rank - 1) sum += node[rank];
    return sum;
  }

  constexpr bool meets(const Piece& piece, u32 buffer) const {
    if (buffer == none || entries_[buffer].live == none) return false;
    const Piece& other = pieces_[entries_[buffer].live];
    return other.low < piece.high && piece.low < other.high;
  }

  constexpr u32 permitted(const Piece& piece) const {
    const Entry& entry = entries_[piece.buffer];
    u32 sum = meets(piece, entry.over) ? 1 : 0;
    for (u32 other = entry.first_under; other != none; other = entries_[other].next_under) {
      if (other != entry.over && meets(piece, other)) ++sum;
    }
    return sum;
  }

  constexpr u32 clashing_buffer(const Piece& piece) const {
    u32 other = 0;
    while (!meets(piece, other) || entries_[other].over == piece.buffer ||
           entries_[piece.buffer].over == other) {
      ++other;
    }
    return other;
  }

  Vector<Entry> entries_;  ///< For each buffer.
  Vector<Piece> pieces_;
  Vector<PieceEdge> times_;
  Vector<PieceEdge> addresses_;
  Vector<u32> lows_;  ///< Counts the live pieces by `low`.
  Vector<u32> highs_;
};

/// What is wrong with the buffer itself, to follow its name, or null. It is one of `total`.
constexpr const char* shape_fault(const Buffer& buffer, std::size_t total) {
  if (buffer.lower > buffer.upper) return " ends before it starts";
  if (buffer.alignment == 0) return " has an alignment of 0";
  if (buffer.overlap && buffer.overlap->buffer >= total)
    return " has an overlap with no such buffer";
  u64 time = buffer.lower;
  for (std::size_t k = 0; k < buffer.gaps.size(); ++k) {
    const Gap& gap = buffer.gaps[k];
    if (gap.lower > gap.upper) return " has a gap that ends before it starts";
    if (gap.lower < buffer.lower || gap.upper > buffer.upper) return " has a gap outside its life";
    if (gap.lower < time) return " has gaps that overlap or are out of order";
    if (gap.from > gap.to || gap.to > buffer.size) return " has a gap's window outside its bytes";
    time = gap.upper;
  }
  return nullptr;
}

constexpr const char* place_fault(const Buffer& buffer, u64 offset, u32 bank,
                                  std::span<const u64> capacities) {
  if (offset % buffer.alignment != 0) return " is misaligned";
  if (buffer.size > unlimited - offset) return " ends past 64 bits";
  if (buffer.offset && *buffer.offset != offset) return " is not where it is pinned";
  if (buffer.bank ? *buffer.bank != bank : buffer.offset && bank != 0) {
    return " is not in the bank that it is pinned to";
  }
  if (capacities.empty()) return nullptr;
  if (bank >= capacities.size()) return " is in no such bank";
  u64 idle = 0;
  for (const Gap& gap : buffer.gaps) idle += gap.from == gap.to ? gap.upper - gap.lower : 0;
  const bool takes_memory = buffer.size != 0 && idle != buffer.upper - buffer.lower;
  return takes_memory && offset + buffer.size > capacities[bank] ? " ends past its bank" : nullptr;
}

}  // namespace detail

/// Succeeds if every offset is aligned, every pin is kept, every buffer is within its bank's
/// capacity, and no two buffers hold the same byte at the same time unless an `Overlap` lets them.
/// Empty `banks` put every buffer in bank 0, and empty `capacities` set no limit. It takes
/// O(n log n) time.
constexpr Status validate_packing(std::span<const Buffer> buffers,
                                  std::span<const std::uint64_t> offsets,
                                  std::span<const std::uint32_t> banks = {},
                                  std::span<const std::uint64_t> capacities = {}) {
  if (buffers.size() != offsets.size() || (!banks.empty() && buffers.size() != banks.size())) {
    const bool offsets_match = buffers.size() == offsets.size();
    return Error(ErrorCode::invalid_argument, "there are ", buffers.size(), " buffers and ",
                 offsets_match ? banks.size() : offsets.size(),
                 offsets_match ? " banks" : " offsets");
  }
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    const char* fault = detail::shape_fault(buffers[i], buffers.size());
    if (fault == nullptr) {
      fault = detail::place_fault(buffers[i], offsets[i], banks.empty() ? 0 : banks[i], capacities);
    }
    if (fault != nullptr) return Error(ErrorCode::invalid_argument, "buffer ", i, fault);
  }
  const std::optional<detail::Clash> clash = detail::ClashFinder(buffers, offsets, banks).find();
  if (!clash) return {};
  return Error(ErrorCode::invalid_argument, "buffers ", clash->earlier, " and ", clash->later,
               " overlap at time ", clash->time);
}

}  // namespace stepgraph
