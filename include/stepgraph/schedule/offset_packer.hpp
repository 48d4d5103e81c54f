// Packing for a memory that has offsets: many buffers lie in each allocation.
#pragma once

#include <span>

#include "stepgraph/core/compiler.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/schedule/arena_problem.hpp"
#include "stepgraph/schedule/spaces.hpp"
#include "stepgraph/solve/pack.hpp"
#include "stepgraph/solve/validate_packing.hpp"

namespace stepgraph::detail {

class OffsetPacker {
 public:
  /// Divides each stated bank's `room` into pieces that can be allocated.
  STEPGRAPH_COLD constexpr OffsetPacker(const ArenaProblem& problem, std::span<const u64> room,
                                        u64 largest_allocation)
      : problem_(problem), is_unlimited_(room[0] == unlimited) {
    for (u32 stated = 0; stated < count(room); ++stated) {
      u64 left = room[stated];
      while (left > largest_allocation && banks_.size() + room.size() - stated < most_banks) {
        banks_.push_back({.capacity = largest_allocation, .stated = stated});
        if (left != unlimited) left -= largest_allocation;
      }
      banks_.push_back({.capacity = left, .stated = stated});
    }
    for (const BankRecord& bank : banks_) capacities_.push_back(bank.capacity);
  }

  /// Keeps the places that `needs` know for the schedule's `slots`, if they are a valid packing.
  STEPGRAPH_COLD constexpr Result<PackedArena> pack(const Needs& needs, u32 slots,
                                                    u64 effort) const {
    PackedArena arena{banks_};
    if (!take_known(needs, slots, arena)) {
      const Result<Packing> packed = search(effort);
      STEPGRAPH_TRY(packed);
      arena.bank_of = Vector<u32>(packed->banks());
      arena.offsets = Vector<u64>(packed->offsets());
    }
    for (u32 i = 0; i < count(problem_.buffers); ++i) {
      u64& bytes = arena.banks[arena.bank_of[i]].bytes;
      const u64 end = add(arena.offsets[i], problem_.buffers[i].size);
      if (end > bytes) bytes = end;
    }
    const BankRecord& last = arena.banks.back();
    if (last.bytes > last.capacity) arena.overflow = last.bytes - last.capacity;
    return arena;
  }

 private:
  constexpr Result<Packing> search(u64 effort) const {
    // A limit on one allocation is no reason to stop short of the smallest arena.
    if (banks_.size() > 1 && is_unlimited_ && problem_.lower_bound <= capacities_[0]) {
      Result<Packing> whole = stepgraph::pack(problem_.buffers, {.effort = effort});
      if (!whole || whole->size() <= capacities_[0]) return whole;
    }
    return stepgraph::pack(
        problem_.buffers,
        {.capacity = capacities_.back(),
         .effort = effort,
         .banks = std::span<const u64>(capacities_).first(capacities_.size() - 1)});
  }

  constexpr bool take_known(const Needs& needs, u32 slots, PackedArena& arena) const {
    if (needs.known_offsets.size() != slots) return false;
    u64 stacked = 0;
    for (const Buffer& buffer : problem_.buffers)
      stacked = add(stacked, add(buffer.size, buffer.alignment));
    for (u32 i = 0; i < count(problem_.slots); ++i) {
      const u32 slot = problem_.slots[i];
      arena.offsets.push_back(needs.known_offsets[slot]);
      arena.bank_of.push_back(needs.known_banks.size() == slots ? needs.known_banks[slot] : 0);
      if (add(arena.offsets[i], problem_.buffers[i].size) > stacked ||
          arena.bank_of[i] >= banks_.size()) {
        return false;
      }
    }
    return validate_packing(problem_.buffers, arena.offsets, arena.bank_of, capacities_)
        .has_value();
  }

  const ArenaProblem& problem_;
  bool is_unlimited_;  // The first stated bank.
  Vector<BankRecord> banks_;
  Vector<u64> capacities_;  // Of those.
};

}  // namespace stepgraph::detail
