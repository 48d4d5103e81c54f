// What the two annealing searches share. It is all in integers, so every machine finds the same.
#pragma once

#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/place/assigner.hpp"
#include "stepgraph/solve/place/graph.hpp"

namespace stepgraph::detail::placing {

/// A search for the sum or the period runs this often. The last starts from the best of the others.
inline constexpr u32 annealing_rounds = 4;

/// A run has this many temperatures, each 1/16 below the last.
inline constexpr u32 annealing_stages = 64;

class Random {
 public:
  constexpr u32 below(u32 limit) { return static_cast<u32>(((next() >> 32U) * limit) >> 32U); }
  constexpr bool one_in(u32 count) { return below(count) == 0; }

  /// From 1 to 2 to the power of `bits`, with each power of two about as likely as the next.
  constexpr u32 length(u32 bits) { return 1 + below(1U << below(bits + 1)); }

  /// One of the set bits.
  constexpr u32 member(u64 mask) {
    for (u32 skip = below(bits_set(mask)); skip != 0; --skip) {
      mask &= mask - 1;
    }
    return lowest_bit(mask);
  }

  /// How much worse a move may be: more than `k` temperatures once in 2 to the `k` times.
  constexpr u64 tolerance(u64 temperature) {
    const u64 word = next();
    const u64 sixteenths = (u64{lowest_bit(word | bit(32))} * 16) + (word >> 60U);
    return multiply(temperature, sixteenths) / 16;
  }

 private:
  constexpr u64 next() { return mix(state_++); }

  u64 state_ = 0;
};

/// Small problems stop gaining long before the default effort is spent.
constexpr u64 annealing_effort(const Graph& graph, u64 effort) {
  const u64 enough =
      multiply(multiply(graph.nodes + 8, graph.nodes + 8), u64{graph.devices} * 2000);
  return multiply((effort < enough ? effort : enough) / 2, 3);
}

/// With little effort for each node, a hot start would lose more than the search can win back.
constexpr u64 starting_temperature(const Graph& graph, u64 usual, u64 effort) {
  const u64 each = effort / graph.size;
  const u64 full = 65536;
  return each >= full ? usual : multiply(usual / 256, 1 + (each * 255 / full));
}

/// `node` has gone from `source` to `target`. Calls `take` to do the same with each node that its
/// groups tie to it. Returns false if one cannot go there.
template <class Take>
constexpr bool move_groups(const Graph& graph, const Assigner& assigner, u32 node, u32 source,
                           u32 target, const Vector<u32>& node_device, const Take& take) {
  for (const u32 group : graph.groups_of[node]) {
    const u32 owner = graph.problem.group_device[group];
    if (owner != source && owner != target) continue;
    for (const u32 member : graph.problem.groups[group]) {
      if (node_device[member] == target) continue;
      if ((assigner.devices_left(member) & bit(target)) == 0) return false;
      take(member);
    }
  }
  return true;
}

}  // namespace stepgraph::detail::placing
