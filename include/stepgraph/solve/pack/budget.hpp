// Counts work and draws numbers, so that a result depends on the effort and not on the machine.
#pragma once

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/solve/packing_problem.hpp"

namespace stepgraph::detail::packing {

class Budget {
 public:
  /// While it lives, at most `work` more may be spent.
  class Part {
   public:
    constexpr Part(Budget& budget, u64 work) : budget_(budget), outer_limit_(budget.limit_) {
      if (work < budget.left()) budget.limit_ = budget.spent_ + work;
    }
    Part(const Part&) = delete;
    Part& operator=(const Part&) = delete;
    constexpr ~Part() { budget_.limit_ = budget_.stopped_ ? 0 : outer_limit_; }

   private:
    Budget& budget_;
    u64 outer_limit_;
  };

  constexpr explicit Budget(const PackOptions& options)
      : stop_(options.stop), stop_context_(options.stop_context), limit_(options.effort) {}

  /// That much of what was spent is free, to the innermost part.
  constexpr void refund(u64 work) { limit_ = stopped_ ? 0 : add(limit_, work); }
  constexpr void spend(u64 work) { spent_ += work; }
  constexpr u64 spent() const { return spent_; }
  constexpr u64 left() const { return limit_ > spent_ ? limit_ - spent_ : 0; }

  /// Once true, it stays true until a part ends.
  constexpr bool exhausted() {
    if (spent_ >= next_poll_ && spent_ < limit_) poll();
    return spent_ >= limit_;
  }

 private:
  static constexpr u64 poll_interval = 100'000;

  constexpr void poll() {
    next_poll_ = spent_ + poll_interval;
    stopped_ = stop_ != nullptr && stop_(stop_context_);
    if (stopped_) limit_ = 0;
  }

  bool (*stop_)(void* context);
  void* stop_context_;
  u64 limit_;
  u64 spent_ = 0;
  u64 next_poll_ = 0;
  bool stopped_ = false;
};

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

/// The same numbers on every platform: Knuth's linear congruential generator.
class Random {
 public:
  constexpr u32 below(u32 limit) {
    state_ = (state_ * 6364136223846793005U) + 1442695040888963407U;
    return static_cast<u32>(((state_ >> 32U) * limit) >> 32U);
  }

 private:
  u64 state_ = 1;
};

}  // namespace stepgraph::detail::packing
