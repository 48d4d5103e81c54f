// Ranks the items that compete for a bank, by what they gain against what they keep from others.
#pragma once

#include <bit>

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/pack/budget.hpp"
#include "stepgraph/solve/pack/priorities.hpp"
#include "stepgraph/solve/pack/timeline.hpp"

namespace stepgraph::detail::packing {

/// The `uses` of an item that is pinned to the bank.
inline constexpr u64 pinned_uses = unlimited;
/// The other `uses` are scaled to be at most this.
inline constexpr u64 most_uses = u64{1} << 32U;
/// The merit of an item whose uses just pay for its sections.
inline constexpr u64 even_merit = u64{64} * doubling;

/// For each item, the logarithm of its uses over the price of a byte in its sections, plus
/// `even_merit`. A section's price rises while the items that are worth it need more than
/// `capacity`, and falls while they need less, so the prices near the linear program's duals.
constexpr Vector<u64> find_merits(const Timeline& line, const Vector<u64>& uses, u64 capacity,
                                  Budget& budget) {
  constexpr u64 whole = 1024;
  const u32 sections = line.sections();
  Vector<u64> prices(sections);
  for (u32 s = 0; s < sections; ++s) prices[s] = line.load[s] > capacity ? most_uses / 8 : 0;
  Vector<u64> merits(uses.size());
  Vector<u64> before(sections + 1);
  Vector<u64> change;  // Wraps around on purpose.
  const u64 work = (12 * u64{line.items.size() + line.runs.size()}) + (4 * u64{sections});
  const u64 rounds = budget.left() / work < 400 ? budget.left() / work : 400;
  for (u64 round = 0;; ++round) {
    // Between these merits an item counts in part. The band and the steps narrow together.
    const u64 left = ((rounds - round) * whole) / (rounds + 1);
    const u64 band = doubling / whole * (32 + (left * left / whole));
    const u64 step = 8 + (left * left / whole);
    for (u32 s = 0; s < sections; ++s) before[s + 1] = before[s] + prices[s];
    change.assign(sections + 1, 0);
    for (u32 i = 0; i < merits.size(); ++i) {
      const u32 runs = line.run_count(i);
      u64 price = 0;
      for (u32 k = 0; k < runs; ++k)
        price += before[line.run(i, k).end] - before[line.run(i, k).first];
      const u64 merit = even_merit + logarithm(uses[i] | 1U) - logarithm(price + 1);
      merits[i] = uses[i] == pinned_uses ? 4 * even_merit : merit;
      if (merit + band <= even_merit) continue;
      const u64 size = line.items[i].size;
      const u64 part =
          merit >= even_merit + band ? whole : (merit + band - even_merit) * whole / (2 * band);
      const u64 bytes = (size / whole * part) + (size % whole * part / whole);
      for (u32 k = 0; k < runs; ++k) {
        change[line.run(i, k).first] += bytes;
        change[line.run(i, k).end] -= bytes;
      }
    }
    budget.spend(work);
    if (round == rounds || budget.exhausted()) return merits;
    const auto shift = static_cast<u32>(std::bit_width(capacity >> 40U));
    u64 load = 0;
    for (u32 s = 0; s < sections; ++s) {
      load += change[s];
      if (prices[s] == 0) continue;
      const u64 ratio =
          load / 2 >= capacity ? 2 * whole : (load >> shift) * whole / (capacity >> shift);
      const u64 factor = (2 * whole * whole) + (step * ratio) - (step * whole);
      const u64 price = 1 + (prices[s] * factor / (2 * whole * whole));
      prices[s] = price < 4 * most_uses ? price : 4 * most_uses;
    }
  }
}

}  // namespace stepgraph::detail::packing
