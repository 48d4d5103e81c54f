// That every slot has bytes enough, of the kind that its users want, and shares them safely.
#pragma once

#include <algorithm>
#include <vector>

#include "stepgraph/schedule/validate_contents.hpp"
#include "stepgraph/schedule/validate_sharing.hpp"
#include "stepgraph/solve/validate_packing.hpp"

namespace stepgraph::detail::validation {

constexpr bool meets(MemoryPreference given, MemoryPreference wanted) {
  return given.alignment >= wanted.alignment && given.padding >= wanted.padding &&
         (given.shareable || !wanted.shareable);
}

/// That a call finds its slots in its device's memory, laid out as that device asks.
constexpr Status check_places(const Subject& subject, const CallRecord& call) {
  const auto slots = subject.all.slots;
  const SpaceId space = subject.space(call.device);
  const MemoryPreference wanted =
      call.device == none ? MemoryPreference() : subject.costs.device(call.device).preference;
  u32 elsewhere = 0;
  for (u32 i = call.reads.begin; i <= call.writes.end; ++i) {
    const u32 slot = i < call.writes.end ? subject.all.uses[i].slot : call.scratch;
    if (slot == none || call.kind == CallKind::jump) continue;
    if (slots[slot].space != space) elsewhere += slots[slot].space == host_space ? 1U : 2U;
    if (!meets(slots[slot].preference, wanted)) {
      return fault("step ", call.step, " needs more alignment or padding of ", subject.name(slot));
    }
  }
  const bool is_transfer = call.kind == CallKind::copy && call.device != none;
  const bool may_stay = !is_transfer || subject.costs.device(call.device).copies_within;
  if (elsewhere == 0 ? !may_stay : elsewhere != 1 || !is_transfer) {
    return fault("step ", call.step, " has an operand in memory that it cannot reach");
  }
  const u64 scratch = call.scratch == none ? 0 : slots[call.scratch].bytes;
  if (call.kind == CallKind::operation &&
      scratch < subject.costs.scratch_bytes(call.operation, call.device)) {
    return fault("step ", call.step, " has too little scratch");
  }
  return {};
}

/// Dynamic temporaries share memory by their stated lifetimes, as static ones do.
constexpr Status check_slot(const Subject& subject, const Contents& contents, u32 index) {
  const SlotRecord& slot = subject.all.slots[index];
  const SlotRecord& root = subject.all.slots[subject.root(index)];
  const bool is_static = slot.kind == LocationKind::static_temporary;
  if (!is_static && slot.kind != LocationKind::dynamic_temporary) return {};
  for (const u32 user : {index, slot.twin}) {
    if (user == none) continue;
    const Range needed = contents.needed(user);
    if (needed.begin != none && (needed.begin < slot.life.begin || needed.end > slot.life.end)) {
      return fault(subject.name(index), " is needed outside its lifetime");
    }
    if (!meets(root.preference, subject.all.slots[user].preference)) {
      return fault(subject.name(index), " is less aligned or padded than what shares its bytes");
    }
  }
  if (!is_static) return {};
  if (slot.operand != none) {
    const TensorType& type = subject.type(slot.operand);
    // The size in a device's own layout is that device's business.
    if ((slot.space == host_space && slot.bytes < type.max_bytes()) || root.bytes < slot.bytes ||
        slot.preference.alignment < natural_alignment(type.element_type())) {
      return fault(subject.name(index), " is too small, or too little aligned, for ", type);
    }
  }
  if (slot.bytes % slot.preference.padding != 0)
    return fault(subject.name(index), " lacks padding");
  if (slot.offset != root.offset || slot.bank != root.bank)
    return fault(subject.name(index), " is not where its source is");
  return {};
}

/// What the devices state of a space holds for all that a run keeps in it.
constexpr Status check_capacity(const Subject& subject, SpaceId id) {
  const SpaceProfile stated = subject.costs.space(id);
  const SpaceRecord& space = subject.all.spaces[id.value()];
  std::vector<u64> used(stated.banks.size());
  u64 total = 0;
  for (const BankRecord& bank : space.banks.of(subject.all.banks)) {
    total = add(total, bank.bytes);
    if (used.empty()) continue;
    if (bank.stated < used.size()) used[bank.stated] = add(used[bank.stated], bank.bytes);
    if (bank.stated >= used.size() || used[bank.stated] > stated.banks[bank.stated]) {
      return fault("bank ", bank.stated, " of space ", id.value(), " is over its capacity");
    }
  }
  if (total != space.bytes) return fault("the banks of space ", id.value(), " are not its arena");
  for (const SlotRecord& slot : subject.all.slots) {
    if (slot.space != id || id == host_space || slot.kind == LocationKind::static_temporary ||
        slot.kind == LocationKind::constant) {
      continue;
    }
    total = add(total, subject.type(slot.operand).max_bytes() ? slot.bytes : unlimited);
  }
  if (total <= (std::min)(stated.capacity, space.capacity)) return {};
  return fault("space ", id.value(), " is over its capacity");
}

constexpr Status check_arena(const Subject& subject, SpaceId id) {
  const SpaceRecord& space = subject.all.spaces[id.value()];
  const std::span<const BankRecord> all_banks = space.banks.of(subject.all.banks);
  const bool allows_offsets = subject.costs.space(id).allows_offsets;
  std::vector<Buffer> buffers(subject.all.slots.size());
  std::vector<u64> offsets(buffers.size());
  std::vector<u32> banks(buffers.size());
  for (u32 index = 0; index < count(buffers); ++index) {
    const SlotRecord& slot = subject.all.slots[index];
    if (slot.kind != LocationKind::static_temporary || slot.space != id || slot.alias != none ||
        slot.bytes == 0) {
      continue;
    }
    const BankRecord& bank = all_banks[slot.bank];
    if (add(slot.offset, slot.bytes) > (std::min)(bank.bytes, bank.capacity) ||
        !meets(space.preference, slot.preference)) {
      return fault(subject.name(index), " lies outside its arena, or asks for more than it does");
    }
    if (slot.offset != 0 && !allows_offsets)
      return fault(subject.name(index), " has an offset, which its memory forbids");
    buffers[index] = {slot.life.begin, slot.life.end, slot.bytes, slot.preference.alignment};
    offsets[index] = slot.offset;
    banks[index] = slot.bank;
  }
  for (const CallRecord& call : subject.all.calls) {
    for (const Use output : subject.writes(call)) {
      const u32 input = output.slot == none ? none : subject.all.slots[output.slot].overlaps;
      if (input == none || is_control(call.kind)) continue;
      buffers[output.slot].overlap =
          Overlap{input, subject.costs.in_place(call.operation, call.device).lead()};
    }
  }
  const Status packed = validate_packing(buffers, offsets, banks, {});
  if (!packed) return fault("with a buffer for each location, ", packed.error().cause());
  return check_capacity(subject, id);
}

constexpr Status check_memory(const Subject& subject, const Contents& contents) {
  const SharingChecker sharing(subject);
  for (const CallRecord& call : subject.all.calls) {
    STEPGRAPH_TRY(check_places(subject, call));
    if (!is_control(call.kind)) STEPGRAPH_TRY(sharing.check(call));
  }
  for (u32 index = 0; index < count(subject.all.slots); ++index) {
    STEPGRAPH_TRY(check_slot(subject, contents, index));
  }
  for (u32 space = 0; space < count(subject.all.spaces); ++space)
    STEPGRAPH_TRY(check_arena(subject, SpaceId(space)));
  return {};
}

}  // namespace stepgraph::detail::validation
