// Which items belong low in the arena: those that live long where memory is scarce. A packing that
// comes out too tall shifts the priorities towards the places where it did.
#pragma once

#include <bit>

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/pack/budget.hpp"
#include "stepgraph/solve/pack/timeline.hpp"

namespace stepgraph::detail::packing {

/// Priorities are logarithms in fixed point, where products cannot overflow or round differently
/// at compile time. Adding this doubles one.
inline constexpr u32 doubling = 1U << 24U;

/// Exact at powers of two, and linear between them. `value` is positive.
constexpr u64 logarithm(u64 value) {
  const auto zeros = static_cast<u32>(std::countl_zero(value));
  return (u64{63 - zeros} * doubling) + ((value << zeros << 1U) >> 40U);
}

/// What makes an item important. The other dimension breaks ties.
enum class Measure : u8 { length, area, size };

constexpr u64 priority(Measure measure, u64 length, u64 size) {
  const u64 long_lived = logarithm(length);
  const u64 large = logarithm(size);
  if (measure == Measure::length) return long_lived + (large >> 16U);
  return large + (measure == Measure::area ? long_lived : long_lived >> 16U);
}

class Priorities {
 public:
  /// With `by_scarcity`, a section counts by the inverse square of its spare bytes.
  constexpr Priorities(const Timeline& line, Measure measure, bool by_scarcity)
      : line_(&line), measure_(measure), weights_(line.sections()), boosts_(line.items.size()) {
    for (u32 section = 0; section < weights_.size(); ++section) {
      const u64 spare = line.load[section] < line.bound ? line.bound - line.load[section] : 0;
      const u64 scarcity = by_scarcity ? 1 + (line.bound / (spare + (line.bound / 1024) + 1)) : 1;
      weights_[section] = scarcity * scarcity;
    }
  }

  constexpr Vector<u64> values() const {
    Vector<u64> sums(weights_.size() + 1);
    u64* const before = sums.begin();
    u32 section = 0;
    for (const u64 weight : weights_) {
      before[section + 1] = before[section] + weight;
      ++section;
    }
    Vector<u64> result(boosts_.size());
    u64* value = result.begin();
    const u64* boost = boosts_.begin();
    for (const Item& item : line_->items) {
      *value++ = *boost++ + priority(measure_, before[item.end] - before[item.first], item.size);
    }
    return result;
  }

  /// Doubles the weight of the sections that `offsets` overfill, and boosts their items at random.
  constexpr void blame_sections(const Vector<u64>& offsets, u64 target, Random& random) {
    constexpr u64 heaviest = u64{1} << 35U;
    Vector<u32> overfull_before(weights_.size() + 1);
    u32 overfull_until = 0;
    for (u32 section = 0, i = 0; section < weights_.size(); ++section) {
      for (; i < line_->starts[section + 1]; ++i) {
        const Item& item = line_->items[i];
        if (item.top(offsets[i]) > target && item.end > overfull_until) overfull_until = item.end;
      }
      const bool overfull = section < overfull_until;
      if (overfull && weights_[section] < heaviest) weights_[section] *= 2;
      overfull_before[section + 1] = overfull_before[section] + (overfull ? 1 : 0);
    }
    for (u32 i = 0; i < boosts_.size(); ++i) {
      const Item& item = line_->items[i];
      if (overfull_before[item.end] == overfull_before[item.first]) continue;
      boosts_[i] += random.below(doubling);
    }
  }

  /// Boosts the items that `offsets` put past the target.
  constexpr void blame_items(const Vector<u64>& offsets, u64 target, Random& random) {
    for (u32 i = 0; i < boosts_.size(); ++i) {
      if (line_->items[i].top(offsets[i]) > target) boosts_[i] += random.below(2 * doubling);
    }
  }

 private:
  const Timeline* line_;
  Measure measure_;
  Vector<u64> weights_;  ///< For each section.
  Vector<u64> boosts_;   ///< For each item.
};

}  // namespace stepgraph::detail::packing
