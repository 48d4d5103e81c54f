// Counts work and draws numbers, so that a result depends on the effort and not on the machine.
#pragma once

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/solve/packing_problem.hpp"

namespace stepgraph::detail::packing {

class Budget {
 public:
  constexpr explicit Budget(const PackOptions& options) : options_(options) {}

  /// What was spent so far is free.
  constexpr void begin() { spent_ = 0; }
  constexpr void spend(u64 work) { spent_ += work; }
  constexpr u64 spent() const { return spent_; }
  constexpr u64 left() const { return options_.effort > spent_ ? options_.effort - spent_ : 0; }

  /// Once true, it stays true.
  constexpr bool exhausted() {
    if (spent_ >= next_poll_) poll();
    return spent_ >= options_.effort;
  }

 private:
  static constexpr u64 poll_interval = 100'000;

  constexpr void poll() {
    next_poll_ = spent_ + poll_interval;
    if (options_.stop == nullptr || spent_ >= options_.effort) return;
    if (options_.stop(options_.stop_context)) options_.effort = 0;
  }

  PackOptions options_;
  u64 spent_ = 0;
  u64 next_poll_ = 0;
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
