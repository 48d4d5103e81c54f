// The exact search: it chooses which item to place next, and starts again when it is stuck.
#pragma once

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/pack/budget.hpp"
#include "stepgraph/solve/pack/partial.hpp"
#include "stepgraph/solve/pack/priorities.hpp"
#include "stepgraph/solve/pack/timeline.hpp"
#include "stepgraph/solve/pack/unplaced.hpp"

namespace stepgraph::detail::packing {

enum class Verdict : u8 { found, impossible, undecided };

/// Works first where it has lately failed, and otherwise where the most bytes are still to place.
/// Where it failed is remembered from one attempt to the next.
class Search {
 public:
  /// Whether a problem is small enough, in memory and for the work that is left.
  static constexpr bool affordable(const Timeline& line, const Budget& budget) {
    const u64 weight = line.area + line.pairs;
    return weight <= largest_footprint && 4 * weight <= budget.left();
  }

  constexpr Search(const Timeline& line, Budget& budget)
      : line_(line),
        budget_(budget),
        unplaced_(line, budget),
        partial_(line, unplaced_, budget),
        priorities_(line.items.size()),
        failures_(line.sections()),
        winners_(2 * line.sections()) {
    for (u32 s = 0; s < line.sections(); ++s) winners_[line.sections() + s] = s;
    stale_.add(0, line.sections());
  }

  /// Looks for a packing within `capacity`, and gives up after work in proportion to `patience`.
  constexpr Verdict attempt(u64 capacity, u64 patience) {
    partial_.restart(capacity);
    draw_priorities();
    u64 dead_ends = multiply(patience, 100 + (line_.items.size() / 16));
    const u64 work = multiply(patience, 1'000'000 + (200 * (line_.area + line_.pairs)));
    const u64 start = budget_.spent();
    while (!budget_.exhausted() && partial_.footprint() <= 2 * largest_footprint) {
      if (partial_.propagate()) {
        if (unplaced_.empty()) return Verdict::found;
        step(capacity);
        continue;
      }
      if (partial_.overfull() != none) note_failure(partial_.overfull());
      if (!partial_.backjump()) return Verdict::impossible;
      if (dead_ends-- == 0 || budget_.spent() - start > work) break;
    }
    return Verdict::undecided;
  }

  /// After `Verdict::found`.
  constexpr Vector<u64> offsets() const {
    Vector<u64> result(priorities_.size());
    for (u32 i = 0; i < result.size(); ++i) result[i] = partial_.slot(i).floor;
    return result;
  }

 private:
  static constexpr u64 largest_footprint = 6'000'000;

  constexpr void draw_priorities() {
    const Measure measure = attempts_ % 3 == 2 ? Measure::area : Measure::length;
    const u32 noise = attempts_ < 2 ? 1 : doubling / 2;
    for (u32 i = 0; i < priorities_.size(); ++i) {
      const Item& item = line_.items[i];
      priorities_[i] = priority(measure, item.end - item.first, item.size) + random_.below(noise);
      if (item.pin != none) priorities_[i] = unlimited;
    }
    budget_.spend(4 * u64{priorities_.size()});
    ++attempts_;
  }

  /// Each failure weighs more than the one before, so old ones fade.
  constexpr void note_failure(u32 section) {
    failures_[section] += failure_weight_;
    failure_weight_ += failure_weight_ / 3;
    stale_.add(section, section + 1);
    if (failure_weight_ >> 58U == 0) return;
    failure_weight_ >>= 40U;
    for (u64& weight : failures_) weight >>= 40U;
    stale_.add(0, count(failures_));
  }

  constexpr bool more_urgent(u32 a, u32 b) const {
    const u64 a_bytes = unplaced_.section(a).bytes;
    const u64 b_bytes = unplaced_.section(b).bytes;
    if (a_bytes == 0 || b_bytes == 0 || failures_[a] == failures_[b]) return a_bytes > b_bytes;
    return failures_[a] > failures_[b];
  }

  constexpr u32 most_urgent_section() {
    const SectionRange changed = unplaced_.take_changed();
    stale_.add(changed.first, changed.end);
    if (stale_.first == none) return winners_[1];
    u32 first = count(failures_) + stale_.first;
    u32 last = count(failures_) + stale_.end - 1;
    stale_ = {};
    while (last > 1) {
      first = first > 1 ? first / 2 : 1;
      last /= 2;
      for (u32 node = last; node >= first; --node) {
        const u32 left = winners_[2 * node];
        const u32 right = winners_[(2 * node) + 1];
        winners_[node] = more_urgent(right, left) ? right : left;
      }
      budget_.spend(2 + last - first);
    }
    return winners_[1];
  }

  /// Of the unblocked `items` with a floor below `ceiling`, the best of the lowest.
  constexpr u32 lowest_item(const Vector<u32>& items, u64 ceiling) {
    u32 best = none;
    for (const u32 item : items) {
      const PartialPacking::Slot& slot = partial_.slot(item);
      if (slot.block != none || slot.floor > ceiling) continue;
      if (slot.floor == ceiling && (best == none || priorities_[item] <= priorities_[best]))
        continue;
      best = item;
      ceiling = slot.floor;
    }
    return best;
  }

  /// An unblocked item with no lower neighbour, downhill from the most urgent section, or the
  /// output that has to lie beneath that one.
  constexpr u32 choose(u64 capacity) {
    const u32 section = most_urgent_section();
    u32 best = lowest_item(unplaced_.at(section), unlimited);
    if (best == none) best = partial_.unblocked_beneath(unplaced_.at(section)[0]);
    for (u32 lower = best; lower != none;) {
      best = lower;
      lower = lowest_item(unplaced_.around(best), partial_.slot(best).floor);
    }
    while (!line_.shares.empty()) {
      const u32 output = line_.details[best].first_output;
      if (!line_.must_overlap(output, capacity) || !unplaced_.contains(output)) break;
      if (partial_.slot(output).block != none) break;
      best = output;
      budget_.spend(4);
    }
    return best;
  }

  /// Whether two items have one run each, the same, and no overlap, and may use the same banks.
  constexpr bool alike_in_detail(u32 a, u32 b) const {
    const Detail& x = line_.details[a];
    const Detail& y = line_.details[b];
    return line_.run_count(a) == 1 && line_.run_count(b) == 1 && x.bank == y.bank &&
           line_.run(a, 0).first == line_.run(b, 0).first &&
           (x.input & x.first_output & y.input & y.first_output) == none;
  }

  /// The first unplaced item that could trade places with this one. It may be the item itself.
  constexpr u32 first_twin(u32 index) {
    const Item& item = line_.items[index];
    u32 twin = line_.starts[item.first];
    for (; twin < index; ++twin) {
      const Item& other = line_.items[twin];
      if (other.end == item.end && other.size == item.size && other.padding == item.padding &&
          other.alignment == item.alignment && other.pin == item.pin && unplaced_.contains(twin) &&
          (line_.details.empty() || alike_in_detail(twin, index))) {
        break;
      }
    }
    budget_.spend(twin - line_.starts[item.first]);
    return twin;
  }

  /// Twins are stacked in one order only.
  constexpr void step(u64 capacity) {
    const u32 item = choose(capacity);
    const u32 twin = first_twin(item);
    if (partial_.slot(twin).block == none) {
      partial_.place(twin);
    } else {
      partial_.stack(twin, item);
    }
  }

  const Timeline& line_;
  Budget& budget_;
  Unplaced unplaced_;
  PartialPacking partial_;
  Random random_;
  u64 attempts_ = 0;
  Vector<u64> priorities_;  ///< For each item.
  Vector<u64> failures_;    ///< For each section.
  u64 failure_weight_ = 1024;
  Vector<u32> winners_;  ///< A tournament between the sections, by urgency.
  SectionRange stale_;   ///< Where the tournament is out of date.
};

}  // namespace stepgraph::detail::packing
