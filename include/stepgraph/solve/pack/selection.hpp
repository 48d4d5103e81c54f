// Chooses the items of most value whose bytes fit in each section, with no regard to offsets: a
// knapsack problem over time.
#pragma once

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/compiler.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/pack/budget.hpp"
#include "stepgraph/solve/pack/knapsack.hpp"
#include "stepgraph/solve/pack/prices.hpp"
#include "stepgraph/solve/pack/timeline.hpp"
#include "stepgraph/solve/sorted_indexes.hpp"

namespace stepgraph::detail::packing {

/// The spare bytes of each section, under a tree of minima.
class SpareBytes {
 public:
  constexpr explicit SpareBytes(const Vector<u64>& limits)
      : leaves_(count(limits)), nodes_(2 * leaves_) {
    for (u32 s = 0; s < leaves_; ++s) nodes_[leaves_ + s].least = static_cast<i64>(limits[s]);
    for (u32 node = leaves_; node-- > 1;) update(node);
  }

  /// Whether no section at all is short of bytes.
  constexpr bool enough() const { return nodes_[1].least >= 0; }

  constexpr void add(u32 first, u32 end, i64 bytes) {
    for (u32 a = leaves_ + first, b = leaves_ + end; a < b; a /= 2, b /= 2) {
      if (a % 2 == 1) add_to(a++, bytes);
      if (b % 2 == 1) add_to(--b, bytes);
    }
    for (u32 node = (leaves_ + first) / 2; node != 0; node /= 2) update(node);
    for (u32 node = (leaves_ + end - 1) / 2; node != 0; node /= 2) update(node);
  }

 private:
  struct Node {
    i64 least = 0;
    i64 added = 0;  ///< To all of its sections.
  };

  constexpr void add_to(u32 node, i64 bytes) {
    nodes_[node].least += bytes;
    nodes_[node].added += bytes;
  }
  constexpr void update(u32 node) {
    const i64 left = nodes_[2 * node].least;
    const i64 right = nodes_[(2 * node) + 1].least;
    nodes_[node].least = nodes_[node].added + (left < right ? left : right);
  }

  u32 leaves_;
  Vector<Node> nodes_;
};

/// It starts greedily, by merit. Then, pass after pass, it frees a few items in each section, those
/// of middling merit first, and chooses among them exactly. Where that gains nothing, it forces in
/// an item that was left out, at the cost of any number of others.
class Selection {
 public:
  /// `uses` and `merits` are as `find_merits()` takes and gives them. The `values` add up to less
  /// than 2^62.
  STEPGRAPH_COLD constexpr Selection(const Timeline& line, const Vector<u64>& uses,
                                     const Vector<u64>& values, const Vector<u64>& merits,
                                     Budget& budget)
      : line_(line),
        uses_(uses),
        values_(values),
        merits_(merits),
        budget_(budget),
        chosen_(uses.size()) {
    Vector<u64> firsts;
    Vector<u64> ends;
    const auto add_demand = [&](const Demand& demand, u32 first, u32 end) {
      demands_.push_back(demand);
      firsts.push_back(first);
      ends.push_back(end);
    };
    for (u32 i = 0; i < chosen_.size(); ++i) {
      for (u32 k = 0; k < line.run_count(i); ++k) {
        const Run run = line.run(i, k);
        add_demand({i, i, static_cast<i64>(run.to - run.from)}, run.first, run.end);
      }
      if (line.shares.empty()) continue;
      const Detail& detail = line.details[i];
      for (u32 k = detail.first_share; k < detail.end_share; ++k) {
        const Share& share = line.shares[k];
        add_demand({i, detail.input, -static_cast<i64>(detail.saving)}, share.first, share.end);
      }
    }
    for (const u32 k : sorted_indexes(firsts)) starts_.push_back({static_cast<u32>(firsts[k]), k});
    for (const u32 k : sorted_indexes(ends)) ends_.push_back({static_cast<u32>(ends[k]), k});
    starts_.push_back({});
    ends_.push_back({});
  }

  constexpr bool chosen(u32 item) const { return chosen_[item]; }

  /// Chooses within `limits`, which are below 2^62, from what it chose last. Pinned items are
  /// chosen even if they are over. Says whether it finished within the budget.
  STEPGRAPH_COLD constexpr bool choose(const Vector<u64>& limits) {
    choose_greedily(limits, none);
    u64 best = value();
    for (u32 width = 6, stale = 0; !budget_.exhausted();) {
      const bool all_free = free_items(width);
      const u64 work = u64{free_count_} << width;
      if (work > budget_.left() || work >> 30U != 0) {
        if (width <= 2 || stale != 0) break;
        width -= 2;
        continue;
      }
      const Vector<bool> before = chosen_;
      if (!all_free && stale % 3 == 2) choose_greedily(limits, draw_left_out());
      choose_exactly(limits, width);
      if (all_free) return true;
      if (value() < best) chosen_ = before;
      const u64 now = value();
      stale = now > best ? 1 : stale + 1;
      best = now;
      // Narrow passes are cheap, so more of them may fail before the passes widen.
      if (stale <= 768U >> (width / 2)) continue;
      if (width == 12) return true;
      width += 2;
      stale = 1;
    }
    return false;
  }

  constexpr u64 value() const {
    u64 sum = 0;
    for (u32 i = 0; i < chosen_.size(); ++i) sum += chosen_[i] ? values_[i] : 0;
    return sum;
  }

 private:
  /// Bytes that are needed if both items are chosen. The two are the same, except in a saving.
  struct Demand {
    u32 item = 0;
    u32 other = 0;
    i64 bytes = 0;
  };

  struct Event {
    u32 section = none;
    u32 demand = 0;
  };

  /// An item that is not chosen, with odds in proportion to its value, or `none`.
  constexpr u32 draw_left_out() {
    u64 sum = 0;
    for (u32 i = 0; i < chosen_.size(); ++i) sum += chosen_[i] ? 0 : values_[i];
    u64 mark = (sum >> 16U) * random_.below(1U << 16U);
    for (u32 i = 0; i < chosen_.size(); ++i) {
      if (chosen_[i]) continue;
      if (values_[i] > mark) return i;
      mark -= values_[i];
    }
    return none;
  }

  /// Tries `first`, unless that is `none`, then the items that were chosen, and then the others. It
  /// counts on no overlap.
  STEPGRAPH_NOINLINE constexpr void choose_greedily(const Vector<u64>& limits, u32 first) {
    Vector<u64> keys(chosen_.size());
    Vector<u64> rooms = limits;
    Vector<u64> pinned(limits.size() + 1);  // From each section to the next.
    for (u32 i = 0; i < keys.size(); ++i) {
      keys[i] = i == first ? 0 : ~(merits_[i] + (chosen_[i] ? 8 * even_merit : 0));
      for (u32 k = 0; uses_[i] == pinned_uses && k < line_.run_count(i); ++k) {
        const Run run = line_.run(i, k);
        pinned[run.first] += run.to - run.from;
        pinned[run.end] -= run.to - run.from;
      }
    }
    u64 taken = 0;
    for (u32 s = 0; s < rooms.size(); ++s) {
      taken += pinned[s];
      rooms[s] = rooms[s] > taken ? rooms[s] - taken : 0;
    }
    SpareBytes spare(rooms);
    const auto add_item = [&](u32 item, i64 sign) {
      for (u32 k = 0; k < line_.run_count(item); ++k) {
        const Run run = line_.run(item, k);
        spare.add(run.first, run.end, sign * static_cast<i64>(run.to - run.from));
        budget_.spend(60);
      }
    };
    for (const u32 i : sorted_indexes(keys)) {
      if (uses_[i] != pinned_uses) add_item(i, -1);
      chosen_[i] = spare.enough();
      if (!chosen_[i]) add_item(i, 1);
    }
  }

  /// Gives slots to at most `width` items in each section. Says whether that is all but the pinned.
  constexpr bool free_items(u32 width) {
    struct Holder {
      u32 item = none;
      u32 end = 0;
      u64 key = 0;
    };
    Vector<Holder> holders(width);
    const u32 noise = (doubling / 16) << random_.below(9);
    const bool large_first = random_.below(2) == 0;
    slots_.assign(chosen_.size(), none);
    free_count_ = 0;
    bool all_free = true;
    for (u32 i = 0; i < chosen_.size(); ++i) {
      if (uses_[i] == pinned_uses) continue;
      const u64 merit = merits_[i];
      const u64 doubt = merit > even_merit ? merit - even_merit : even_merit - merit;
      const u64 smallness = large_first ? even_merit - logarithm(line_.items[i].size) : 0;
      const u64 key = doubt + smallness + random_.below(noise);
      u32 slot = 0;
      for (u32 k = 1; k < width && holders[slot].end > line_.items[i].first; ++k) {
        if (holders[k].end <= line_.items[i].first || holders[k].key > holders[slot].key) slot = k;
      }
      if (holders[slot].end > line_.items[i].first) {
        all_free = false;
        if (holders[slot].key <= key) continue;
        slots_[holders[slot].item] = none;
      } else {
        ++free_count_;
      }
      holders[slot] = {.item = i, .end = line_.items[i].end, .key = key};
      slots_[i] = slot;
    }
    budget_.spend(16 * u64{demands_.size()});
    return all_free;
  }

  constexpr void choose_exactly(const Vector<u64>& limits, u32 width) {
    Knapsack knapsack(width, budget_);
    const auto add_demand = [&](const Event& event, i64 sign) {
      const Demand& demand = demands_[event.demand];
      const u32 a = slots_[demand.item];
      const u32 b = slots_[demand.other];
      if ((a == none && !chosen_[demand.item]) || (b == none && !chosen_[demand.other])) return;
      knapsack.add_bytes((a == none ? 0 : 1U << a) | (b == none ? 0 : 1U << b),
                         sign * demand.bytes);
    };
    const Event* start = starts_.begin();
    const Event* end = ends_.begin();
    Vector<u32> leaving;
    for (u32 s = 0;; ++s) {
      const Event* const ended = end;
      for (; end->section == s; ++end) add_demand(*end, -1);
      for (const Event* event = ended; event != end; ++event) {
        const Demand& demand = demands_[event->demand];
        const u32 i = demand.item;
        if (slots_[i] == none || demand.other != i || line_.items[i].end != s) continue;
        knapsack.decide(slots_[i], values_[i], random_.below(2) == 0);
        leaving.push_back(i);
      }
      if (s == limits.size()) break;
      for (; start->section == s; ++start) add_demand(*start, 1);
      knapsack.limit(static_cast<i64>(limits[s]));
    }
    while (!leaving.empty()) {
      const u32 i = leaving.take_back();
      chosen_[i] = knapsack.take_decision(slots_[i]);
    }
  }

  const Timeline& line_;
  const Vector<u64>& uses_;
  const Vector<u64>& values_;
  const Vector<u64>& merits_;
  Budget& budget_;
  Random random_;
  Vector<bool> chosen_;
  Vector<Demand> demands_;
  Vector<Event> starts_;  ///< By section, and then one at `none`.
  Vector<Event> ends_;
  Vector<u32> slots_;  ///< For each item, its slot in the knapsack, or `none` if it is not free.
  u32 free_count_ = 0;
};

}  // namespace stepgraph::detail::packing
