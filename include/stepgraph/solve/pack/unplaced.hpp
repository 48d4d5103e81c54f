// The items that the exact search has still to place, section by section.
#pragma once

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/compiler.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/pack/budget.hpp"
#include "stepgraph/solve/pack/timeline.hpp"

namespace stepgraph::detail::packing {

class Unplaced {
 public:
  struct Section {
    u64 bytes = 0;    ///< The least that its unplaced items need together.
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

  /// The unplaced items alive in the section. Valid until the next call of this or `around()`.
  constexpr const Vector<u32>& at(u32 section) {
    gather(section, section + 1);
    if (line_.has_gaps) keep_alive_with(none, section);
    return found_;
  }

  /// The unplaced items that are alive together with this one, and itself if it is unplaced.
  constexpr const Vector<u32>& around(u32 item) {
    gather(line_.items[item].first, line_.items[item].end);
    if (line_.has_gaps) keep_alive_with(item, none);
    return found_;
  }

  constexpr void set_placed(u32 index, bool placed) {
    const Item& item = line_.items[index];
    const u64 change = placed ? 0 - item.size : item.size;
    placed_[index] = placed;
    left_ = placed ? left_ - 1 : left_ + 1;
    changed_.add(item.first, item.end);
    budget_.spend((item.end - item.first) / 2);
    if (line_.details.empty()) return add_bytes(item.first, item.end, change);
    const Detail& detail = line_.details[index];
    for (u32 k = detail.first_run; k < detail.end_run; ++k) {
      add_bytes(line_.runs[k].first, line_.runs[k].end, change);
    }
    if (detail.input != none && contains(detail.input)) set_saving(detail, !placed);
    for (u32 other = detail.first_output; other != none; other = line_.details[other].next_output) {
      if (contains(other)) set_saving(line_.details[other], !placed);
    }
  }

  /// The sections whose unplaced bytes changed since the last call.
  constexpr SectionRange take_changed() {
    const SectionRange changed = changed_;
    changed_ = {};
    return changed;
  }

 private:
  constexpr void gather(u32 first, u32 end) {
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
  }

  /// Keeps what is alive together with `item` or, if that is `none`, in `section`.
  STEPGRAPH_NOINLINE constexpr void keep_alive_with(u32 item, u32 section) {
    const u32 runs = item == none ? 1 : line_.run_count(item);
    u32 kept = 0;
    for (const u32 other : found_) {
      for (u32 k = 0; k < runs; ++k) {
        const Run run = item == none ? Run{section, section + 1} : line_.run(item, k);
        budget_.spend(4);
        if (!line_.alive(other, run.first, run.end)) continue;
        found_[kept++] = other;
        break;
      }
    }
    found_.truncate(kept);
  }

  constexpr void add_bytes(u32 first, u32 end, u64 change) {
    for (u32 s = first; s < end; ++s) sections_[s].bytes += change;
  }

  /// An overlap counts while both of its items are unplaced.
  constexpr void set_saving(const Detail& output, bool counts) {
    for (u32 k = output.first_share; k < output.end_share; ++k) {
      const Share& share = line_.shares[k];
      add_bytes(share.first, share.end, counts ? 0 - output.saving : output.saving);
      budget_.spend(4 + ((share.end - share.first) / 2));
    }
  }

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
