// Places items one at a time, each at the lowest offset that the others leave it.
#pragma once

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/compiler.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/pack/budget.hpp"
#include "stepgraph/solve/pack/occupancy.hpp"
#include "stepgraph/solve/pack/timeline.hpp"
#include "stepgraph/solve/sorted_indexes.hpp"

namespace stepgraph::detail::packing {

class Placer {
 public:
  /// It starts with the pinned items in place.
  constexpr Placer(const Timeline& line, Budget& budget)
      : line_(line),
        budget_(budget),
        occupancy_(line.sections(), budget),
        offsets_(line.items.size(), unlimited),
        overlapped_(line.shares.empty() ? 0 : line.items.size()) {
    for (u32 i = 0; !line.pins.empty() && i < offsets_.size(); ++i) {
      if (line.items[i].pin != none) put(i, line.pins[line.items[i].pin]);
    }
  }

  constexpr bool placed(u32 item) const { return offsets_[item] != unlimited; }
  /// `unlimited` for an item that is not placed.
  constexpr Vector<u64> take_offsets() { return static_cast<Vector<u64>&&>(offsets_); }

  /// The addresses in use at any time from the item's start to its end.
  constexpr const Extents& in_use(u32 item) {
    return occupancy_.during(line_.items[item].first, line_.items[item].end);
  }

  STEPGRAPH_NOINLINE constexpr u64 lowest_offset(u32 index) {
    if (!line_.details.empty()) return lowest_in_detail(index);
    const Item& item = line_.items[index];
    u64 offset = 0;
    for (const Extent& extent : in_use(index)) {
      if (offset + item.size <= extent.begin) break;
      offset = item.aligned(extent.end);
    }
    return offset;
  }

  STEPGRAPH_NOINLINE constexpr void put(u32 item, u64 offset) {
    offsets_[item] = offset;
    for (u32 k = 0, runs = line_.run_count(item); k < runs; ++k) {
      const Run run = line_.run(item, k);
      occupancy_.occupy(run.first, run.end, {.begin = offset + run.from, .end = offset + run.to});
    }
    if (overlapped_.empty()) return;
    if (line_.details[item].input != none) note_overlap(item);
    for (u32 output = line_.details[item].first_output; output != none;) {
      note_overlap(output);
      output = line_.details[output].next_output;
    }
  }

 private:
  /// A placed item that the one being placed may overlap in the sections `[first, end)`.
  struct Partner {
    u32 first = 0;
    u32 end = 0;
    Extent bytes{};
  };

  constexpr Extent bytes_of(u32 item) const {
    return {.begin = offsets_[item], .end = offsets_[item] + line_.items[item].size};
  }

  STEPGRAPH_NOINLINE constexpr void note_overlap(u32 output) {
    const Detail& detail = line_.details[output];
    if (!placed(output) || !placed(detail.input)) return;
    const Extent a = bytes_of(output);
    const Extent b = bytes_of(detail.input);
    if (a.end <= b.begin || b.end <= a.begin) return;
    const u32 first = line_.shares[detail.first_share].first;
    const u32 end = line_.shares[detail.end_share - 1].end;
    overlapped_[output].add(first, end);
    overlapped_[detail.input].add(first, end);
  }

  /// Occupancy does not know whose bytes are whose. So `other` is a partner only where its bytes
  /// are surely its own alone. `output` is whichever of the two has the overlap.
  STEPGRAPH_NOINLINE constexpr Partner partner(u32 item, u32 other, u32 output) {
    if (other == none || !placed(other) || line_.has_windows) return {};
    const Share& share = line_.shares[line_.details[output].first_share];
    if (overlapped_[other].first < share.end && share.first < overlapped_[other].end) return {};
    const u64 offset = offsets_[other];
    pending_.clear();
    forbid(offset, line_.distance(item, other), offset + line_.distance(other, item));
    if (!pending_.empty()) unite(forbidden_, pending_, spare_);
    return {.first = share.first, .end = share.end, .bytes = bytes_of(other)};
  }

  /// The item must start at least `clearance` below `begin`, or not below `end`.
  constexpr void forbid(u64 begin, u64 clearance, u64 end) {
    const u64 from = begin >= clearance ? begin - clearance + 1 : 0;
    if (from < end) pending_.push_back({.begin = from, .end = end});
  }

  /// Keeps the run clear of `used`, except for the partners' bytes `low` and then `high`.
  STEPGRAPH_NOINLINE constexpr void avoid(const Run& run, const Extents& used, Extent low,
                                          Extent high) {
    const Extent holes[]{low, high, {.begin = unlimited, .end = unlimited}};
    const Extent* hole = holes;
    pending_.clear();
    for (Extent rest : used) {
      while (rest.begin < rest.end) {
        while (hole->end <= rest.begin) ++hole;
        const u64 end = hole->begin < rest.end ? hole->begin : rest.end;
        if (rest.begin < end && run.from < end) forbid(rest.begin, run.to, end - run.from);
        rest.begin = hole->end;
      }
    }
    budget_.spend(20 + (4 * u64{pending_.size()}) + (2 * u64{forbidden_.size()}));
    if (!pending_.empty()) unite(forbidden_, pending_, spare_);
  }

  constexpr u64 lowest_in_detail(u32 item) {
    const Detail& detail = line_.details[item];
    forbidden_.clear();
    const Partner above = partner(item, detail.input, item);
    Partner below;
    for (u32 output = detail.first_output; output != none && below.end == 0;) {
      below = partner(item, output, output);
      output = line_.details[output].next_output;
    }
    for (u32 k = detail.first_run; k < detail.end_run; ++k) {
      const Run& run = line_.runs[k];
      for (u32 first = run.first, end = 0; first < run.end; first = end) {
        end = run.end;
        const u32 cuts[]{above.first, above.end, below.first, below.end};
        for (const u32 cut : cuts) end = first < cut && cut < end ? cut : end;
        const Extent a = above.first <= first && first < above.end ? above.bytes : Extent{};
        const Extent b = below.first <= first && first < below.end ? below.bytes : Extent{};
        avoid(run, occupancy_.during(first, end), a.end < b.end ? a : b, a.end < b.end ? b : a);
      }
    }
    u64 offset = line_.next_offset(item, 0);
    for (const Extent& extent : forbidden_) {
      if (offset < extent.begin) break;
      if (offset < extent.end) offset = line_.next_offset(item, extent.end);
    }
    return offset;
  }

  const Timeline& line_;
  Budget& budget_;
  Occupancy occupancy_;
  Vector<u64> offsets_;
  Vector<SectionRange> overlapped_;  ///< For each item, where it has bytes in common with another.
  Extents forbidden_;                ///< Offsets that the item being placed cannot have.
  Extents pending_;
  Extents spare_;
};

/// By ascending key, each item takes the lowest offset that is free. Items that must overlap to
/// stay within `capacity` form chains, and a chain goes in at once, from its last output back.
constexpr Vector<u64> pack_in_order(const Timeline& line, const Vector<u64>& keys, u64 capacity,
                                    Budget& budget) {
  Placer placer(line, budget);
  for (u32 item : sorted_indexes(keys)) {
    if (placer.placed(item)) continue;
    while (!line.shares.empty()) {
      const u32 output = line.details[item].first_output;
      if (!line.must_overlap(output, capacity) || placer.placed(output)) break;
      item = output;
    }
    for (; !placer.placed(item); item = line.details[item].input) {
      placer.put(item, placer.lowest_offset(item));
      if (!line.must_overlap(item, capacity)) break;
    }
  }
  return placer.take_offsets();
}

}  // namespace stepgraph::detail::packing
