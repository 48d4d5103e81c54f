// Sizes the slots, and packs the static temporaries of each memory space into its banks.
#pragma once

#include <cstddef>
#include <span>

#include "stepgraph/core/compiler.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/model/graph_data.hpp"
#include "stepgraph/schedule/lifetimes.hpp"
#include "stepgraph/schedule/needs.hpp"
#include "stepgraph/schedule/spaces.hpp"
#include "stepgraph/schedule/whole_buffers.hpp"
#include "stepgraph/solve/pack.hpp"
#include "stepgraph/solve/validate_packing.hpp"

namespace stepgraph::detail {

constexpr void size_slots(const GraphData& data, const Needs& needs, ScheduleData& schedule) {
  for (SlotRecord& slot : schedule.slots) {
    if (slot.operand != none) {
      const TensorType& type = data.operands[slot.operand].type;
      slot.preference =
          slot.preference | MemoryPreference{.alignment = natural_alignment(type.element_type())};
      const std::optional<u64> most = type.max_bytes();
      const bool own_layout = most && !slot.is_on_host() && needs.stored_size != nullptr;
      slot.bytes =
          own_layout ? needs.stored_size(needs.context, schedule.spaces[slot.space.value()].device,
                                         type.element_type(), type.maxima())
                     : most.value_or(0);
    }
    slot.bytes = round_up(slot.bytes, slot.preference.padding);
  }
}

/// Whether it is outside the arena, and yet counts against its space's capacity. On the host, the
/// capacity is the arena's alone.
constexpr bool is_reserved(const SlotRecord& slot) {
  return !slot.is_on_host() && slot.kind != LocationKind::static_temporary &&
         slot.kind != LocationKind::constant;
}

/// `unlimited` if one of them has no bound.
constexpr u64 reserved_bytes(const GraphData& data, const ScheduleData& schedule, SpaceId space) {
  u64 total = 0;
  for (const SlotRecord& slot : schedule.slots) {
    if (slot.space != space || !is_reserved(slot)) continue;
    total = add(total, data.operands[slot.operand].type.max_bytes() ? slot.bytes : unlimited);
  }
  return total;
}

/// A buffer for each slot of a space that has bytes of its own in the arena.
struct ArenaProblem {
  Vector<u32> slots;
  Vector<Buffer> buffers;

  constexpr ArenaProblem(const CostTable& costs, const ScheduleData& schedule, SpaceId space) {
    Vector<u32> buffer_of(schedule.slots.size(), none);
    for (u32 index = 0; index < count(schedule.slots); ++index) {
      const SlotRecord& slot = schedule.slots[index];
      if (slot.kind != LocationKind::static_temporary || slot.space != space) continue;
      if (slot.alias != none || slot.bytes == 0) continue;
      buffer_of[index] = count(slots);
      slots.push_back(index);
      buffers.push_back({.lower = slot.life.begin,
                         .upper = slot.life.end,
                         .size = slot.bytes,
                         .alignment = slot.preference.alignment,
                         .uses = 0});
    }
    for (const CallRecord& call : schedule.calls) {
      // A branch counts by half, and the total stays far from overflow.
      const double runs = schedule.steps[call.step].runs;
      const u64 uses = call.kind == CallKind::view ? 0 : saturate(runs < 1e4 ? 2 * runs : 2e4);
      for_each_slot(schedule, call, [&](u32 index) {
        const SlotRecord& slot = schedule.slots[index];
        const u32 buffer = buffer_of[slot.alias != none ? slot.alias : index];
        if (buffer != none) buffers[buffer].uses += uses;
        if (slot.twin != none && buffer != none) buffers[buffer_of[slot.twin]].uses += uses;
      });
      const u32 result = call.overwrites ? schedule.uses[call.writes.begin].slot : none;
      const u32 input = result == none ? none : schedule.slots[result].overlaps;
      if (input == none || buffer_of[input] == none || buffer_of[result] == none) continue;
      buffers[buffer_of[result]].overlap =
          Overlap{buffer_of[input], costs.in_place(call.operation, call.device).lead()};
    }
  }
};

/// Packs one space's arena, for one of `runs` that are in flight together.
class ArenaPacker {
 public:
  constexpr ArenaPacker(const GraphData& data, const CostTable& costs, const Needs& needs,
                        const ScheduleOptions& options, ScheduleData& schedule, SpaceId id,
                        u64 runs)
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
    divide_banks(allows_offsets() ? costs.space(id).largest_allocation : unlimited);
  }

  /// Whether the bytes that are alive together are few enough.
  constexpr bool may_fit() const {
    if (space_.capacity == unlimited) return true;
    const ArenaProblem problem(costs_, schedule_, id_);
    return total(packing::lower_bound_of(problem.buffers)) <= space_.capacity;
  }

  STEPGRAPH_COLD constexpr Status pack() {
    ArenaProblem problem(costs_, schedule_, id_);
    // Where all banks are equally fast, filling them well makes the fewest.
    for (Buffer& buffer : problem.buffers) {
      if (stated_.size() == 1) buffer.uses = buffer.upper - buffer.lower;
    }
    space_.lower_bound = packing::lower_bound_of(problem.buffers);
    if (!allows_offsets()) {
      keep_whole_buffers(problem);
    } else if (!keep_known(problem)) {
      const Result<Packing> packed = search(problem);
      if (!packed) return packed.error();
      keep(problem, packed->banks(), packed->offsets());
    }
    space_.bytes = 0;
    for (const BankRecord& bank : banks_) space_.bytes = add(space_.bytes, bank.bytes);
    // What does not fit overflows the last bank, and so would need all of the others.
    const u64 last = bytes_in_last_bank();
    u64 spanned = last;
    for (u32 i = 0; i + 1 < count(capacities_); ++i) spanned = add(spanned, capacities_[i]);
    const bool overflows = last > capacities_.back();
    space_.needed = total(overflows ? spanned : space_.bytes);
    space_.fits = space_.capacity == unlimited || (!overflows && space_.needed <= space_.capacity);
    return {};
  }

  /// Lists the banks, but for allocations that are left empty, and gives aliases their places.
  constexpr void finish() {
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

 private:
  constexpr u64 total(u64 arena) const { return multiply(add(arena, space_.reserved), runs_); }

  constexpr bool allows_offsets() const { return costs_.space(id_).allows_offsets; }

  constexpr u64 bytes_in_last_bank() const {
    if (allows_offsets()) return banks_.back().bytes;
    u64 bytes = 0;
    for (const BankRecord& bank : banks_) {
      if (bank.stated == banks_.back().stated) bytes = add(bytes, bank.bytes);
    }
    return bytes;
  }

  constexpr void limit_runs(u64 bytes, u64 capacity) {
    if (bytes == 0 || capacity == unlimited || capacity / bytes >= schedule_.most_in_flight) return;
    schedule_.most_in_flight = static_cast<u32>(capacity / bytes);
  }

  /// One run's share of each bank, in pieces that can be allocated.
  constexpr void divide_banks(u64 largest_allocation) {
    Vector<u64> shares;
    for (const u64 bank : stated_) shares.push_back(bank == unlimited ? bank : bank / runs_);
    if (space_.capacity != unlimited) {
      const u64 share = space_.capacity / runs_;
      limit_total(shares, share > space_.reserved ? share - space_.reserved : 0);
    }
    for (u32 stated = 0; stated < count(shares); ++stated) {
      u64 left = shares[stated];
      while (left > largest_allocation && banks_.size() + shares.size() - stated < most_banks) {
        banks_.push_back({.capacity = largest_allocation, .stated = stated});
        if (left != unlimited) left -= largest_allocation;
      }
      banks_.push_back({.capacity = left, .stated = stated});
    }
    for (const BankRecord& bank : banks_) capacities_.push_back(bank.capacity);
  }

  constexpr Result<Packing> search(const ArenaProblem& problem) const {
    // A limit on one allocation is no reason to stop short of the smallest arena.
    if (banks_.size() > 1 && stated_[0] == unlimited && space_.lower_bound <= capacities_[0]) {
      Result<Packing> whole = stepgraph::pack(problem.buffers, {.effort = effort_});
      if (!whole || whole->size() <= capacities_[0]) return whole;
    }
    return stepgraph::pack(
        problem.buffers,
        {.capacity = capacities_.back(),
         .effort = effort_,
         .banks = std::span<const u64>(capacities_).first(capacities_.size() - 1)});
  }

  /// Each is an allocation of the arena. A stated bank that gets none keeps an empty one.
  constexpr void keep_whole_buffers(const ArenaProblem& problem) {
    const Vector<SharedBuffer> shared = share_whole_buffers(problem.buffers);
    const Vector<u32> chosen = choose_banks(shared, capacities_);
    Vector<u32> banks(problem.slots.size());
    banks_.clear();
    for (u32 stated = 0; stated < count(capacities_); ++stated) {
      const BankRecord record{.capacity = capacities_[stated], .stated = stated};
      for (u32 i = 0; i < count(shared); ++i) {
        if (chosen[i] != stated) continue;
        for (const u32 member : shared[i].members) banks[member] = count(banks_);
        banks_.push_back(record);
      }
      if (banks_.empty() || banks_.back().stated != stated) banks_.push_back(record);
    }
    keep(problem, banks, Vector<u64>(banks.size()));
  }

  /// If the known places are a valid packing within the banks.
  constexpr bool keep_known(const ArenaProblem& problem) {
    if (needs_.known_offsets.size() != schedule_.slots.size()) return false;
    const bool has_banks = needs_.known_banks.size() == schedule_.slots.size();
    u64 stacked = 0;
    for (const Buffer& buffer : problem.buffers)
      stacked = add(stacked, add(buffer.size, buffer.alignment));
    Vector<u64> offsets;
    Vector<u32> banks;
    for (u32 i = 0; i < count(problem.slots); ++i) {
      offsets.push_back(needs_.known_offsets[problem.slots[i]]);
      banks.push_back(has_banks ? needs_.known_banks[problem.slots[i]] : 0);
      if (add(offsets[i], problem.buffers[i].size) > stacked || banks[i] >= banks_.size())
        return false;
    }
    if (!validate_packing(problem.buffers, offsets, banks, capacities_)) return false;
    keep(problem, banks, offsets);
    return true;
  }

  constexpr void keep(const ArenaProblem& problem, std::span<const u32> banks,
                      std::span<const u64> offsets) {
    for (BankRecord& bank : banks_) bank.bytes = 0;
    for (u32 i = 0; i < count(problem.slots); ++i) {
      SlotRecord& slot = schedule_.slots[problem.slots[i]];
      slot.bank = banks[i];
      slot.offset = offsets[i];
      space_.preference = space_.preference | slot.preference;
      const u64 end = add(slot.offset, slot.bytes);
      if (end > banks_[slot.bank].bytes) banks_[slot.bank].bytes = end;
    }
  }

  const CostTable& costs_;
  const Needs& needs_;
  u64 effort_;
  ScheduleData& schedule_;
  SpaceId id_;
  SpaceRecord& space_;
  u64 runs_;
  Vector<u64> stated_;
  Vector<BankRecord> banks_;
  Vector<u64> capacities_;  // Of those; or without offsets, of the stated banks.
};

}  // namespace stepgraph::detail
