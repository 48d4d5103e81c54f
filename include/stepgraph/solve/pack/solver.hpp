// Shares the effort between the heuristics and the exact search, and keeps the best packing.
#pragma once

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/compiler.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/pack/budget.hpp"
#include "stepgraph/solve/pack/greedy.hpp"
#include "stepgraph/solve/pack/refiner.hpp"
#include "stepgraph/solve/pack/search.hpp"
#include "stepgraph/solve/pack/timeline.hpp"
#include "stepgraph/solve/packing_problem.hpp"

namespace stepgraph::detail::packing {

class Solver {
 public:
  constexpr Solver(const Timeline& line, u64 capacity, Budget& budget)
      : line_(line),
        capacity_(capacity),
        budget_(budget),
        bound_(line.bound),
        refiner_(line, budget) {}

  /// It spends the budget, and beyond that whatever its first heuristic takes.
  STEPGRAPH_NOINLINE constexpr void solve() {
    if (line_.items.size() == line_.pins.size()) {
      offsets_ = line_.pins;
      size_ = bound_ = line_.height(offsets_);
      return;
    }
    const u64 start = budget_.spent();
    refine();
    // With overlaps, the first heuristic tries several rules.
    const u32 rules = line_.shares.empty() ? 1 : line_.items.size() < 100'000 ? 4 : 2;
    for (u32 pass = 1; pass < rules && !settled(); ++pass) refine();
    budget_.refund(budget_.spent() - start);
    if (!settled() || capacity_ < bound_) offer(pack_greedily(line_, budget_));
    // On a large problem, a few skylines cost less than one attempt of the search.
    for (u32 pass = 0; pass < 16 && pass < line_.items.size() / 256 && !done(); ++pass) refine();
    if (!done() && Search::affordable(line_, budget_)) search_and_refine();
    // The search takes a window for the whole item, so what it ruled out may yet be possible.
    if (line_.has_windows) bound_ = line_.bound;
    while (!done()) refine();
  }

  /// For each item.
  constexpr const Vector<u64>& offsets() const { return offsets_; }
  constexpr u64 size() const { return size_; }

  constexpr bool fits() const { return size_ <= capacity_; }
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

  constexpr void offer(Vector<u64> offsets) {
    if (offsets.empty()) return;
    const u64 size = line_.height(offsets);
    if (size >= size_) return;
    size_ = size;
    offsets_.swap(offsets);
  }

  STEPGRAPH_NOINLINE constexpr void refine() { offer(refiner_.next(capacity_)); }

  /// Without a capacity, every other turn aims at the bound, and the rest ever nearer the best.
  constexpr u64 aim(u64 turn) const {
    if (has_capacity()) return capacity_;
    if (turn % 2 == 0) return bound_;
    const u64 steps_between = (size_ - bound_ - 1) / line_.step;
    return size_ - (line_.step * (1 + (steps_between >> (1 + (turn / 2 % 4)))));
  }

  /// The search gets three quarters of the work.
  STEPGRAPH_NOINLINE constexpr void search_and_refine() {
    Search search(line_, budget_);
    const u64 start = budget_.spent();
    u64 refining = 0;
    for (u64 turn = 0; !done();) {
      const u64 target = aim(turn);
      const Verdict verdict = search.attempt(target, luby(1 + (has_capacity() ? turn : turn / 2)));
      if (verdict == Verdict::found) offer(search.offsets());
      if (verdict == Verdict::impossible) bound_ = round_up(target + 1, line_.step);
      if (verdict == Verdict::undecided || turn % 2 == 0) ++turn;
      while (!done() && refining < (budget_.spent() - start) / 4) {
        const u64 before = budget_.spent();
        refine();
        refining += budget_.spent() - before;
      }
    }
  }

  const Timeline& line_;
  u64 capacity_;
  Budget& budget_;
  u64 bound_;  ///< No packing is smaller. It rises as the search proves sizes impossible.
  u64 size_ = unlimited;
  Vector<u64> offsets_;
  Refiner refiner_;
};

}  // namespace stepgraph::detail::packing
