// Packs skyline after skyline, each with priorities learnt from those before.
#pragma once

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/pack/budget.hpp"
#include "stepgraph/solve/pack/placer.hpp"
#include "stepgraph/solve/pack/priorities.hpp"
#include "stepgraph/solve/pack/skyline.hpp"
#include "stepgraph/solve/pack/timeline.hpp"

namespace stepgraph::detail::packing {

/// Passes come in series. Each starts from one measure, and then blames whatever was too tall.
/// After the first two series, every other pass varies the best skyline instead.
class Refiner {
 public:
  constexpr Refiner(const Timeline& line, Budget& budget)
      : line_(line), budget_(budget), priorities_(line, Measure::area, true) {}

  /// The offsets of the next skyline. `capacity` may be `unlimited`.
  constexpr Vector<u64> next(u64 capacity) {
    budget_.spend(100 + (20 * u64{line_.items.size()}));
    if (series_ >= 2 && random_.below(2) == 0) return pack_by(varied_best(), best_rule_);
    if (passes_ == 8 * luby((series_ / 3) + 1)) begin_series();
    if (passes_++ != 0) blame(capacity);
    last_ = pack_by(priorities_.values(), draw_rule(capacity));
    return last_;
  }

 private:
  /// How priorities become a packing, where there are gaps, overlaps or banks.
  struct Rule {
    u64 overlap_above = unlimited;  ///< For `pack_in_order()`.
    bool by_skyline = true;         ///< Whether the order is the skyline's or the priorities'.
  };

  /// Area and length take turns, weighted by scarcity. Every third series is unweighted.
  constexpr bool weighted() const { return series_ % 3 != 2; }

  constexpr void begin_series() {
    ++series_;
    passes_ = 0;
    const auto measure = static_cast<Measure>(weighted() ? 1 - (series_ % 3) : series_ / 3 % 3);
    priorities_ = Priorities(line_, measure, weighted());
  }

  constexpr void blame(u64 capacity) {
    const u64 halfway = line_.bound + ((best_height_ - line_.bound) / 2);
    const u64 target = capacity == unlimited ? halfway : capacity;
    if (weighted()) {
      priorities_.blame_sections(last_, target, random_);
    } else {
      priorities_.blame_items(last_, target, random_);
    }
  }

  /// The first pass overlaps wherever the bound needs it, the second keeps to the skyline, and the
  /// next two lie between.
  constexpr Rule draw_rule(u64 capacity) {
    if (line_.details.empty()) return {};
    if (best_height_ == unlimited) {
      return {
          .overlap_above = capacity != unlimited && capacity > line_.bound ? capacity : line_.bound,
          .by_skyline = line_.shares.empty()};
    }
    if (series_ == 0 && passes_ == 2) return {};
    const u64 excess = best_height_ > line_.bound ? best_height_ - line_.bound - 1 : 0;
    if (series_ == 0 && passes_ <= 4) {
      return {.overlap_above = line_.bound + (excess / 4 * (passes_ - 1)),
              .by_skyline = line_.shares.empty()};
    }
    const u64 target = capacity != unlimited ? capacity : line_.bound + excess;
    const u64 slack = random_.below(2) == 0 ? 0 : excess / 16 * random_.below(17);
    return {.overlap_above = target > slack ? target - slack : 0,
            .by_skyline = random_.below(2) == 0};
  }

  constexpr Vector<u64> pack_by(Vector<u64> priorities, Rule rule) {
    Vector<u64> offsets;
    if (rule.by_skyline) {
      offsets = pack_skyline(line_, priorities, budget_);
    } else {
      for (const u64 value : priorities) offsets.push_back(~value);
    }
    if (!line_.pins.empty() || !line_.details.empty()) {
      offsets = pack_in_order(line_, offsets, rule.overlap_above, budget_);
    }
    const u64 height = line_.height(offsets);
    if (height > best_height_) return offsets;
    best_height_ = height;
    best_rule_ = rule;
    best_priorities_.swap(priorities);
    for (u32 i = 0, ties = 0; i < offsets.size(); ++i) {
      if (line_.items[i].top(offsets[i]) == height && random_.below(++ties) == 0) highest_ = i;
    }
    return offsets;
  }

  /// Boosts neighbours of the highest item: a random few, or all that start or end near it.
  constexpr Vector<u64> varied_best() {
    const Item& highest = line_.items[highest_];
    const u32 reach = (1U << random_.below(8)) - 1;
    const u32 boost = doubling << random_.below(5);
    const u32 one_in = random_.below(2) == 0 ? 0 : 1U << random_.below(6);
    Vector<u64> priorities = best_priorities_;
    for (u32 i = 0; i < priorities.size(); ++i) {
      const Item& item = line_.items[i];
      if (item.first >= highest.end || item.end <= highest.first) continue;
      if (one_in != 0) {
        if (random_.below(one_in) == 0) priorities[i] += random_.below(boost);
      } else if (item.first + reach >= highest.first || item.end <= highest.end + reach) {
        priorities[i] += boost;
      }
    }
    return priorities;
  }

  const Timeline& line_;
  Budget& budget_;
  Random random_;

  u64 series_ = 0;
  u64 passes_ = 0;  ///< In this series.
  Priorities priorities_;
  Vector<u64> last_;  ///< The offsets that this series found last.

  u64 best_height_ = unlimited;
  Vector<u64> best_priorities_;
  Rule best_rule_;
  u32 highest_ = 0;  ///< An item at the top of the best skyline.
};

}  // namespace stepgraph::detail::packing
