// The items that the exact search has still to place, section by section.
#pragma once

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/pack/budget.hpp"
#include "stepgraph/solve/pack/timeline.hpp"

namespace stepgraph::detail::packing {

/// The smallest range of sections that holds all those added.
struct SectionRange {
  u32 first = none;
  u32 end = 0;

  constexpr void add(u32 other_first, u32 other_end) {
    if (other_first < first) first = other_first;
    if (other_end > end) end = other_end;
  }
};

class Unplaced {
 public:
  struct Section {
    u64 bytes = 0;
    u64 padding = 0;  ///< The most that its top item can leave outside the arena.
    u32 first = 0;    ///< Its items are `members_[first, end)`.
    u32 end = 0;
  };

  constexpr Unplaced(const Timeline& line, Budget& budget)
      : line_(line),
        budget_(budget),
        placed_(line.items.size()),
        sections_(line.sections()),
        members_(static_cast<u32>(line.area)),
        left_(count(line.items)) {
    for (const Item& item : line.items) {
      for (u32 s = item.first; s < item.end; ++s) ++sections_[s].end;
    }
    for (u32 s = 0, total = 0; s < sections_.size(); ++s) {
      const u32 length = sections_[s].end;
      sections_[s] = {.bytes = line.load[s], .first = total, .end = total};
      total += length;
    }
    for (u32 i = 0; i < placed_.size(); ++i) {
      const Item& item = line.items[i];
      for (u32 s = item.first; s < item.end; ++s) {
        Section& section = sections_[s];
        members_[section.end++] = i;
        if (item.padding > section.padding) section.padding = item.padding;
      }
    }
    budget.spend(2 * line.area);
  }

  constexpr bool empty() const { return left_ == 0; }
  constexpr bool contains(u32 item) const { return !placed_[item]; }
  constexpr const Section& section(u32 index) const { return sections_[index]; }

  /// The unplaced items alive in any of the sections `[first, end)`. Valid until the next call.
  constexpr const Vector<u32>& within(u32 first, u32 end) {
    const bool* const placed = placed_.begin();
    const Section& section = sections_[first];
    found_.clear();
    for (u32 k = section.first; k < section.end; ++k) {
      if (!placed[members_[k]]) found_.push_back(members_[k]);
    }
    const u32 later = line_.starts[first + 1];
    const u32 last = line_.starts[end];
    for (u32 i = later; i < last; ++i) {
      if (!placed[i]) found_.push_back(i);
    }
    budget_.spend(4 + section.end - section.first + last - later);
    return found_;
  }

  constexpr void set_placed(u32 index, bool placed) {
    const Item& item = line_.items[index];
    const u64 change = placed ? 0 - item.size : item.size;
    placed_[index] = placed;
    left_ = placed ? left_ - 1 : left_ + 1;
    for (u32 s = item.first; s < item.end; ++s) sections_[s].bytes += change;
    changed_.add(item.first, item.end);
    budget_.spend((item.end - item.first) / 2);
  }

  /// The sections whose unplaced bytes changed since the last call.
  constexpr SectionRange take_changed() {
    const SectionRange changed = changed_;
    changed_ = {};
    return changed;
  }

 private:
  const Timeline& line_;
  Budget& budget_;
  Vector<bool> placed_;
  Vector<Section> sections_;
  Vector<u32> members_;
  u32 left_;
  SectionRange changed_;
  Vector<u32> found_;
};

}  // namespace stepgraph::detail::packing
