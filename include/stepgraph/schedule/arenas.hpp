// Packs the static temporaries of each memory space into its banks, and tells whether they fit.
#pragma once

#include <utility>

#include "stepgraph/core/compiler.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/schedule/aliases.hpp"
#include "stepgraph/schedule/arena_problem.hpp"
#include "stepgraph/schedule/offset_packer.hpp"
#include "stepgraph/schedule/spaces.hpp"
#include "stepgraph/schedule/whole_buffers.hpp"

namespace stepgraph::detail {

/// Packs one space's arena, for one of `runs` that are in flight together.
class ArenaPacker {
 public:
  STEPGRAPH_COLD constexpr ArenaPacker(const GraphData& data, const CostTable& costs,
                                       const Needs& needs, const ScheduleOptions& options,
                                       ScheduleData& schedule, SpaceId id, u64 runs)
      : costs_(costs),
        needs_(needs),
        effort_(options.packing_effort),
        schedule_(schedule),
        id_(id),
        space_(schedule.spaces[id.value()]),
        runs_(runs),
        stated_(banks_of(costs, options, id)) {
    space_.capacity = arena_capacity(costs, options, id);
    space_.reserved = reserved_bytes(data, schedule, id);
    for (const u64 bank : stated_) room_.push_back(bank == unlimited ? bank : bank / runs);
    if (space_.capacity == unlimited) return;
    const u64 share = space_.capacity / runs;
    limit_total(room_, share > space_.reserved ? share - space_.reserved : 0);
  }

  /// Where the capacity needs it, operations that may be redone overwrite their inputs too.
  STEPGRAPH_COLD constexpr Status run(Aliaser& aliaser) {
    if (stated_.size() > most_banks)
      return Error(ErrorCode::limit_exceeded, "a memory has at most ", most_banks, " banks");
    aliaser.share(id_, false);
    ArenaProblem problem = make_problem();
    if (needed_for(problem.lower_bound) > space_.capacity && aliaser.share(id_, true))
      problem = make_problem();
    STEPGRAPH_TRY(pack(problem));
    if (!space_.fits && aliaser.share(id_, true)) STEPGRAPH_TRY(pack(make_problem()));
    list_banks();
    return {};
  }

 private:
  constexpr ArenaProblem make_problem() const {
    return {costs_, schedule_, id_, stated_.size() > 1};
  }

  constexpr u64 needed_for(u64 arena) const { return multiply(add(arena, space_.reserved), runs_); }

  STEPGRAPH_COLD constexpr Result<PackedArena> solve(const ArenaProblem& problem) const {
    const SpaceProfile profile = costs_.space(id_);
    if (!profile.allows_offsets) return pack_whole_buffers(problem, room_);
    return OffsetPacker(problem, room_, profile.largest_allocation)
        .pack(needs_, count(schedule_.slots), effort_);
  }

  STEPGRAPH_COLD constexpr Status pack(const ArenaProblem& problem) {
    Result<PackedArena> arena = solve(problem);
    STEPGRAPH_TRY(arena);
    for (u32 i = 0; i < count(problem.slots); ++i) {
      SlotRecord& slot = schedule_.slots[problem.slots[i]];
      slot.bank = arena->bank_of[i];
      slot.offset = arena->offsets[i];
      space_.preference = space_.preference | slot.preference;
    }
    banks_ = std::move(arena->banks);
    space_.lower_bound = problem.lower_bound;
    space_.bytes = 0;
    for (const BankRecord& bank : banks_) space_.bytes = add(space_.bytes, bank.bytes);
    // What overflows the last bank would need all of the others too.
    u64 spanned = arena->overflow;
    for (const u64 bytes : room_) spanned = add(spanned, bytes);
    space_.needed = needed_for(arena->overflow != 0 ? spanned : space_.bytes);
    space_.fits =
        space_.capacity == unlimited || (arena->overflow == 0 && space_.needed <= space_.capacity);
    return {};
  }

  /// Leaves out allocations that stay empty, and gives aliases their places.
  constexpr void list_banks() {
    Vector<u32> renumbered;
    space_.banks.begin = count(schedule_.banks);
    for (u32 i = 0; i < count(banks_); ++i) {
      renumbered.push_back(count(schedule_.banks) - space_.banks.begin);
      if (banks_[i].bytes != 0 || i == 0 || banks_[i - 1].stated != banks_[i].stated)
        schedule_.banks.push_back(banks_[i]);
    }
    space_.banks.end = count(schedule_.banks);
    for (SlotRecord& slot : schedule_.slots) {
      if (slot.space == id_ && slot.alias == none) slot.bank = renumbered[slot.bank];
    }
    for (SlotRecord& slot : schedule_.slots) {
      if (slot.space != id_ || slot.alias == none) continue;
      slot.bank = schedule_.slots[slot.alias].bank;
      slot.offset = schedule_.slots[slot.alias].offset;
    }
    Vector<u64> used(stated_.size());
    for (const BankRecord& bank : banks_) used[bank.stated] += bank.bytes;
    for (u32 i = 0; i < count(used); ++i) limit_runs(used[i], stated_[i]);
    limit_runs(add(space_.bytes, space_.reserved), space_.capacity);
  }

  constexpr void limit_runs(u64 bytes, u64 capacity) {
    if (bytes == 0 || capacity == unlimited || capacity / bytes >= schedule_.most_in_flight) return;
    schedule_.most_in_flight = static_cast<u32>(capacity / bytes);
  }

  const CostTable& costs_;
  const Needs& needs_;
  u64 effort_;
  ScheduleData& schedule_;
  SpaceId id_;
  SpaceRecord& space_;
  u64 runs_;
  Vector<u64> stated_;  // The capacity of each bank.
  Vector<u64> room_;    // One run's share of that.
  Vector<BankRecord> banks_;
};

}  // namespace stepgraph::detail
