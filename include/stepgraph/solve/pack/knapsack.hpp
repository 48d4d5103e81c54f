// Dynamic programming over time, for items of which few are alive at once. Each holds a slot while
// it lives, and a state is the set of the slots whose items are taken.
#pragma once

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/pack/budget.hpp"

namespace stepgraph::detail::packing {

class Knapsack {
 public:
  constexpr Knapsack(u32 slots, Budget& budget)
      : states_(1U << slots), budget_(budget), bytes_(states_), values_(states_) {}

  /// From now on, that many more bytes are needed if all of the slots in `mask` are taken.
  constexpr void add_bytes(u32 mask, i64 bytes) {
    if (mask == 0) {
      fixed_ += bytes;
      return;
    }
    apply_limit();
    i64* const needed = bytes_.begin();
    for (u32 state = mask; state < states_; state = (state + 1) | mask) needed[state] += bytes;
    budget_.spend(states_ / 4);
  }

  /// Rules out the states that need more than `bytes` at this moment. Taking nothing stays open.
  constexpr void limit(i64 bytes) {
    const i64 room = bytes > fixed_ ? bytes - fixed_ : 0;
    if (room < room_) room_ = room;
  }

  /// The slot's item ends, and its bytes have been taken off. The slot can then be used again.
  constexpr void decide(u32 slot, u64 value, bool take_if_even) {
    const u32 bit = 1U << slot;
    const std::size_t first = decisions_.size();
    decisions_.resize(first + words());
    u64* const taken = decisions_.begin() + first;
    i64* const best = values_.begin();
    for (u32 state = bit; state < states_; state = (state + 1) | bit) {
      const i64 with = best[state] + static_cast<i64>(value);
      const i64 without = best[state - bit];
      const bool take = with + (take_if_even ? 1 : 0) > without;
      best[state] = best[state - bit] = take ? with : without;
      taken[state / 64] |= u64{take} << (state % 64);
    }
    budget_.spend(20 + (states_ / 2));
  }

  /// Whether the item that was decided last, in `slot`, is taken. Then it forgets that item.
  constexpr bool take_decision(u32 slot) {
    const std::size_t first = decisions_.size() - words();
    state_ |= 1U << slot;
    const bool take = ((decisions_[first + (state_ / 64)] >> (state_ % 64)) & 1U) != 0;
    if (!take) state_ -= 1U << slot;
    decisions_.truncate(first);
    return take;
  }

 private:
  /// All the values together cannot lift it to 0.
  static constexpr i64 ruled_out = -(i64{1} << 62U);
  static constexpr i64 no_limit = i64{1} << 62U;

  constexpr u32 words() const { return (states_ + 63) / 64; }

  constexpr void apply_limit() {
    if (room_ == no_limit) return;
    const i64* needed = bytes_.begin();
    const i64 room = room_;
    for (i64& value : values_) value = *needed++ > room ? ruled_out : value;
    room_ = no_limit;
    budget_.spend(states_ / 4);
  }

  u32 states_;
  Budget& budget_;
  Vector<i64> bytes_;   ///< For each state, what it needs beyond `fixed_`.
  Vector<i64> values_;  ///< For each state, the most value in the items that have ended.
  i64 fixed_ = 0;
  i64 room_ = no_limit;    ///< The least since `bytes_` last changed.
  Vector<u64> decisions_;  ///< For each item that has ended, a bit for each state.
  u32 state_ = 0;          ///< While the decisions are read back.
};

}  // namespace stepgraph::detail::packing
