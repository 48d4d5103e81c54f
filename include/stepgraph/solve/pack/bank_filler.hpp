// Fills one bank with the items of most value that can really be packed in it.
#pragma once

#include <bit>
#include <span>

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/compiler.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/pack/budget.hpp"
#include "stepgraph/solve/pack/make_timeline.hpp"
#include "stepgraph/solve/pack/placer.hpp"
#include "stepgraph/solve/pack/prices.hpp"
#include "stepgraph/solve/pack/selection.hpp"
#include "stepgraph/solve/pack/solver.hpp"
#include "stepgraph/solve/packing_problem.hpp"

namespace stepgraph::detail::packing {

/// In each round it selects items by their bytes alone, and has the solver pack them. What comes
/// out too high is dropped, and other items go into the gaps. The next selection has less room
/// where that happened.
class BankFiller {
 public:
  /// `uses` has one for each of `line`'s items, as `find_merits()` takes them. `capacity` is
  /// positive, or all items are pinned to the bank.
  STEPGRAPH_COLD constexpr BankFiller(std::span<const Buffer> buffers, const Timeline& line,
                                      const Vector<u64>& uses, u64 capacity, Budget& budget)
      : buffers_(buffers),
        line_(line),
        uses_(uses),
        capacity_(capacity),
        budget_(budget),
        values_(uses.size()) {
    u64 total = 0;
    for (const Item& item : line.items) total += item.size;
    const auto shift = static_cast<u32>(std::bit_width(total >> 30U));
    for (u32 i = 0; i < values_.size(); ++i) {
      if (uses[i] == pinned_uses) continue;
      const u64 bytes = line.items[i].top(0);
      const u64 weight = uses[i] / 2;
      values_[i] =
          1 + ((bytes >> shift) * weight) + ((bytes % (u64{1} << shift) * weight) >> shift);
      total_value_ += values_[i];
    }
    const Budget::Part part(budget, budget.left() / 6);
    merits_ = find_merits(line, uses, capacity, budget);
  }

  /// For each item, and `unlimited` for those that are left out. Only those that are pinned to the
  /// bank can be over its capacity.
  constexpr const Vector<u64>& offsets() const { return offsets_; }
  /// Whether more effort would be in vain.
  constexpr bool settled() const { return settled_; }

  /// Adds to a packing, given as `offsets()` gives it, and keeps it if it is the best.
  STEPGRAPH_COLD constexpr void top_up(const Vector<u64>& offsets) {
    constexpr u64 most_work_per_item = 3000;
    Placer placer(line_, budget_);
    Vector<u64> keys(offsets.size());
    for (u32 i = 0; i < offsets.size(); ++i) {
      if (offsets[i] != unlimited && !placer.placed(i)) placer.put(i, offsets[i]);
      keys[i] = ~merits_[i];
    }
    u64 allowed = budget_.spent() + (budget_.left() / 2) + (1000 * most_work_per_item);
    for (const u32 i : sorted_indexes(keys)) {
      if (placer.placed(i)) continue;
      allowed += most_work_per_item;
      if (budget_.spent() > allowed) break;
      const u64 offset = placer.lowest_offset(i);
      if (line_.items[i].top(offset) <= capacity_) placer.put(i, offset);
    }
    Vector<u64> found = placer.take_offsets();
    u64 value = 0;
    for (u32 i = 0; i < found.size(); ++i) value += found[i] != unlimited ? values_[i] : 0;
    if (value <= value_ && !offsets_.empty()) return;
    value_ = value;
    offsets_.swap(found);
  }

  STEPGRAPH_COLD constexpr void fill() {
    Vector<u32> pinned;
    for (u32 i = 0; i < uses_.size(); ++i) {
      if (uses_[i] == pinned_uses) pinned.push_back(i);
    }
    if (!pinned.empty()) {
      const Vector<u64> offsets = pack_items(pinned, budget_.left() / 2);
      top_up(offsets);
      settled_ = outcome_ == PackOutcome::cannot_fit;
      if (settled_ || outcome_ == PackOutcome::out_of_effort) return;
    }
    Selection selection(line_, uses_, values_, merits_, budget_);
    const u64 effort = budget_.left();
    // The top item's padding lies outside the bank.
    const u64 room = round_up(capacity_, line_.grain);
    Vector<u64> limits(line_.sections(), room < max_room ? room : max_room);
    Vector<u64> lowered = limits;
    u64 most = 0;
    bool finished = false;
    for (u32 round = 0; round == 0 || (!close_to(most) && !budget_.exhausted()); ++round) {
      {
        const Budget::Part part(budget_, round == 0 ? effort / 4 : effort / 128);
        const bool done = selection.choose(lowered);
        if (round == 0) finished = done;
      }
      if (selection.value() > most) most = selection.value();
      Vector<u32> items;
      for (u32 i = 0; i < uses_.size(); ++i) {
        if (selection.chosen(i)) items.push_back(i);
      }
      if (selection.value() <= value_ && !offsets_.empty()) {
        lowered = limits;
        continue;
      }
      Vector<u64> offsets = pack_items(items, round == 0 ? effort / 8 : effort / 128);
      if (drop_too_high(offsets, lowered)) top_up(offsets);
    }
    settled_ = finished && close_to(most);
  }

 private:
  static constexpr u64 max_room = (u64{1} << 62U) - 1;

  /// Whether the value left out is within 0.01% of what a selection of value `most` leaves out.
  constexpr bool close_to(u64 most) const {
    return value_ + ((total_value_ - most) / 10'000) >= most;
  }

  /// Offsets for those items, and `unlimited` for the others.
  STEPGRAPH_COLD constexpr Vector<u64> pack_items(Vector<u32> subset, u64 effort) {
    Vector<u32> item_of(buffers_.size());
    for (u32& index : subset) {
      item_of[line_.items[index].buffer] = index;
      index = line_.items[index].buffer;
    }
    const Timeline line = make_timeline(buffers_, &subset);
    budget_.spend(buffers_.size() + (100 * subset.size()));
    const Budget::Part part(budget_, effort);
    Solver solver(line, capacity_, budget_);
    solver.solve();
    outcome_ = solver.outcome();
    Vector<u64> offsets(uses_.size(), unlimited);
    const u64* offset = solver.offsets().begin();
    for (const Item& item : line.items) offsets[item_of[item.buffer]] = *offset++;
    return offsets;
  }

  /// For each item that it drops, it lowers the limit of the fullest of its sections. False if one
  /// of them is pinned to the bank.
  STEPGRAPH_COLD constexpr bool drop_too_high(Vector<u64>& offsets, Vector<u64>& limits) {
    Vector<u64> loads(line_.sections() + 1);
    for (u32 i = 0; i < offsets.size(); ++i) {
      for (u32 k = 0; offsets[i] != unlimited && k < line_.run_count(i); ++k) {
        const Run run = line_.run(i, k);
        loads[run.first] += run.to - run.from;
        loads[run.end] -= run.to - run.from;
      }
    }
    for (u32 s = 1; s < loads.size(); ++s) loads[s] += loads[s - 1];
    bool valid = true;
    for (u32 i = 0; i < offsets.size(); ++i) {
      const Item& item = line_.items[i];
      if (offsets[i] == unlimited || item.top(offsets[i]) <= capacity_) continue;
      const u64 excess = item.top(offsets[i]) - capacity_;
      offsets[i] = unlimited;
      valid = valid && uses_[i] != pinned_uses;
      if (budget_.exhausted()) continue;
      u32 fullest = item.first;
      for (u32 s = item.first; s < item.end; ++s) fullest = loads[s] > loads[fullest] ? s : fullest;
      budget_.spend(item.end - item.first);
      const u64 load = loads[fullest] < limits[fullest] ? loads[fullest] : limits[fullest];
      const u64 cut = 1 + (excess >> (1 + random_.below(6)));
      limits[fullest] = load > cut ? load - cut : 0;
    }
    return valid;
  }

  std::span<const Buffer> buffers_;
  const Timeline& line_;
  const Vector<u64>& uses_;
  u64 capacity_;
  Budget& budget_;
  Random random_;
  Vector<u64> values_;  ///< For each item, its bytes times its uses, scaled. 0 if it is pinned.
  u64 total_value_ = 0;
  Vector<u64> merits_;
  PackOutcome outcome_ = PackOutcome::optimal;  ///< Of the last `pack_items()`.
  Vector<u64> offsets_;
  u64 value_ = 0;
  bool settled_ = false;
};

}  // namespace stepgraph::detail::packing
