// Shares the effort between the heuristics and the exact search, and keeps the best packing.
#pragma once

#include <utility>

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/solve/pack/array.hpp"
#include "stepgraph/solve/pack/budget.hpp"
#include "stepgraph/solve/pack/greedy.hpp"
#include "stepgraph/solve/pack/priorities.hpp"
#include "stepgraph/solve/pack/search.hpp"
#include "stepgraph/solve/pack/skyline.hpp"
#include "stepgraph/solve/pack/timeline.hpp"
#include "stepgraph/solve/packing_problem.hpp"

namespace stepgraph::detail::packing {

/// 1, 1, 2, 1, 1, 2, 4, 1... for `index` from 1: the restart schedule of Luby, Sinclair and
/// Zuckerman.
constexpr u64 luby(u64 index) {
  for (;;) {
    u64 power = 1;
    while ((2 * power) - 1 < index) power *= 2;
    if (index == (2 * power) - 1) return power;
    index -= power - 1;
  }
}

class Solver {
 public:
  /// The timeline has at least one item.
  constexpr Solver(const Timeline& line, const PackOptions& options)
      : line_(line),
        capacity_(options.capacity),
        budget_(options),
        bound_(line.bound),
        priorities_(line, Measure::area, true) {}

  [[gnu::noinline]] constexpr void solve() {
    Budget uncounted({});
    offer(pack_skyline(line_, priorities_.values(), uncounted));
    if (!settled() || capacity_ < bound_) offer(pack_greedily(line_, budget_));
    if (done()) return;
    if (Search::affordable(line_, budget_)) search_and_refine();
    while (!done()) refine();
  }

  /// For each item.
  constexpr const Array<u64>& offsets() const { return offsets_; }
  constexpr u64 size() const { return size_; }

  constexpr PackOutcome outcome() const {
    if (size_ <= capacity_) return size_ <= bound_ ? PackOutcome::optimal : PackOutcome::fits;
    return capacity_ < bound_ ? PackOutcome::cannot_fit : PackOutcome::out_of_effort;
  }

 private:
  constexpr bool has_capacity() const { return capacity_ != unlimited; }
  constexpr bool settled() const {
    return size_ <= bound_ || capacity_ < bound_ || (has_capacity() && size_ <= capacity_);
  }
  constexpr bool done() { return settled() || budget_.exhausted(); }

  [[gnu::noinline]] constexpr void offer(Array<u64> offsets) {
    if (offsets.empty()) return;
    const u64 size = line_.height(offsets);
    if (size >= size_) return;
    size_ = size;
    offsets_.swap(offsets);
  }

  /// One more skyline, and a lesson from it. The lessons are dropped now and then for a new start.
  [[gnu::noinline]] constexpr void refine() {
    if (passes_left_ == 0) {
      // Area and length take turns, weighted by scarcity. Every third series is unweighted.
      const u64 turn = series_ % 3;
      const auto measure = static_cast<Measure>(turn == 2 ? series_ / 3 % 3 : 1 - turn);
      priorities_ = Priorities(line_, measure, turn != 2);
      passes_left_ = 8 * luby((series_++ / 3) + 1);
    }
    --passes_left_;
    Array<u64> offsets = pack_skyline(line_, priorities_.values(), budget_);
    const u64 height = line_.height(offsets);
    const u64 best = height < size_ ? height : size_;
    const u64 target = has_capacity() ? capacity_ : bound_ + ((best - bound_) / 2);
    if (series_ % 3 == 0) {
      priorities_.blame_items(offsets, target, random_);
    } else {
      priorities_.blame_sections(offsets, target, random_);
    }
    budget_.spend(100 + (20 * u64{offsets.size()}));
    offer(std::move(offsets));
  }

  /// Without a capacity, every other attempt aims at the bound, and the rest ever nearer the best.
  constexpr u64 aim(u64 misses) const {
    if (has_capacity()) return capacity_;
    if (misses % 2 == 0) return bound_;
    const u64 steps = (size_ - bound_) / line_.step;
    return size_ - (line_.step * (1 + ((steps - (steps == 0 ? 0 : 1)) >> (1 + (misses / 2 % 4)))));
  }

  /// The search gets three quarters of the work.
  [[gnu::noinline]] constexpr void search_and_refine() {
    Search search(line_, budget_);
    const u64 patience = 100 + (line_.items.size() / 16);
    u64 refining = 0;
    for (u64 misses = 0; !done();) {
      const u64 target = aim(misses);
      const Verdict verdict =
          search.attempt(target, patience * luby(1 + (has_capacity() ? misses : misses / 2)));
      if (verdict == Verdict::found) offer(search.offsets());
      if (verdict == Verdict::impossible) bound_ = round_up(target + 1, line_.step);
      if (verdict == Verdict::undecided || misses % 2 == 0) ++misses;
      while (!done() && refining < budget_.spent() / 4) {
        const u64 before = budget_.spent();
        refine();
        refining += budget_.spent() - before;
      }
    }
  }

  const Timeline& line_;
  u64 capacity_;
  Budget budget_;
  u64 bound_;  ///< No packing is smaller. It rises as the search proves sizes impossible.
  u64 size_ = unlimited;
  Array<u64> offsets_;

  Priorities priorities_;
  Random random_;
  u64 series_ = 0;
  u64 passes_left_ = 0;
};

}  // namespace stepgraph::detail::packing
