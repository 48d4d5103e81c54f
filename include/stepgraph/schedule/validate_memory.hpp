// That every slot has bytes enough, of the kind that its users want, and shares them safely.
#pragma once

#include <algorithm>
#include <vector>

#include "stepgraph/schedule/validate_contents.hpp"
#include "stepgraph/solve/validate_packing.hpp"

namespace stepgraph::detail::validation {

constexpr bool meets(MemoryPreference given, MemoryPreference wanted) {
  return given.alignment >= wanted.alignment && given.padding >= wanted.padding &&
         (given.shareable || !wanted.shareable);
}

/// That a call finds its slots in its device's memory, laid out as that device asks.
constexpr Status check_places(const Subject& subject, const CallRecord& call) {
  const auto slots = subject.all.slots;
  const u32 space = subject.space(call.device);
  const MemoryPreference wanted =
      call.device == none ? MemoryPreference() : subject.costs.device(call.device).preference;
  u32 elsewhere = 0;
  for (u32 i = call.reads.begin; i <= call.writes.end; ++i) {
    const u32 slot = i < call.writes.end ? subject.all.uses[i].slot : call.scratch;
    if (slot == none || call.kind == CallKind::jump) continue;
    if (slots[slot].device != space) elsewhere += slots[slot].device == none ? 1U : 2U;
    if (!meets(slots[slot].preference, wanted)) {
      return fault("step ", call.step, " needs more alignment or padding of ", subject.name(slot));
    }
  }
  if (elsewhere != (call.kind == CallKind::copy && call.device != none ? 1 : 0)) {
    return fault("step ", call.step, " has an operand in memory that it cannot reach");
  }
  const u64 scratch = call.scratch == none ? 0 : slots[call.scratch].bytes;
  if (call.kind == CallKind::operation &&
      scratch < subject.costs.scratch_bytes(call.operation, call.device)) {
    return fault("step ", call.step, " has too little scratch");
  }
  return {};
}

/// That a call's output has an input's bytes if it is a view, and otherwise only if it may.
constexpr Status check_sharing(const Subject& subject, const CallRecord& call) {
  const auto writes = subject.writes(call);
  const bool lone =
      call.kind != CallKind::copy && call.kind != CallKind::append && writes.size() == 1 &&
      writes[0].slot != none &&
      (call.kind == CallKind::operation || !subject.costs.device(call.device).takes_whole_steps ||
       subject.all.steps[call.step].operations.size() == 1);
  bool viewed = false;
  for (const Use output : writes) {
    if (output.slot == none || subject.all.slots[output.slot].alias == none) continue;
    if (!lone)
      return fault("step ", call.step, " writes ", subject.name(output.slot), ", an alias");
    const OperationTraits& traits = subject.data.operations[call.operation].traits;
    const auto inputs = subject.data.reads[call.operation];
    const TensorType& result = subject.type(output.operand);
    for (const Use input : subject.reads(call)) {
      if (input.slot == none || subject.root(input.slot) != subject.root(output.slot)) continue;
      const TensorType& source = subject.type(subject.all.slots[input.slot].operand);
      const bool alike =
          source.is_fixed() && result.is_fixed() && source.max_bytes() == result.max_bytes();
      const bool consents = subject.costs.in_place(call.operation, call.device).is_allowed();
      if (call.kind != CallKind::view && !(alike && traits.in_place && consents)) {
        return fault("step ", call.step, " cannot run in place on ", subject.name(input.slot));
      }
      viewed = viewed || (alike && !traits.side_effects && traits.view_of < inputs.size() &&
                          inputs[traits.view_of] == input.operand);
    }
  }
  if (call.kind == CallKind::view && !viewed) return fault("step ", call.step, " is no view");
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
    if ((slot.device == none && slot.bytes < type.max_bytes()) || root.bytes < slot.bytes ||
        slot.preference.alignment < natural_alignment(type.element_type())) {
      return fault(subject.name(index), " is too small, or too little aligned, for ", type);
    }
  }
  if (slot.bytes % slot.preference.padding != 0)
    return fault(subject.name(index), " lacks padding");
  if (slot.offset != root.offset) return fault(subject.name(index), " is not where its source is");
  return {};
}

constexpr Status check_arena(const Subject& subject, u32 space) {
  ArenaRecord arena{.device = space};
  for (const ArenaRecord& each : subject.all.arenas) {
    if (each.device == space) arena = each;
  }
  std::vector<Buffer> buffers(subject.all.slots.size());
  std::vector<u64> offsets(buffers.size());
  for (u32 index = 0; index < count(buffers); ++index) {
    const SlotRecord& slot = subject.all.slots[index];
    if (slot.kind != LocationKind::static_temporary || slot.device != space || slot.alias != none ||
        slot.bytes == 0) {
      continue;
    }
    if (add(slot.offset, slot.bytes) > arena.bytes || !meets(arena.preference, slot.preference)) {
      return fault(subject.name(index), " lies outside its arena, or asks for more than it does");
    }
    buffers[index] = {slot.life.begin, slot.life.end, slot.bytes, slot.preference.alignment};
    offsets[index] = slot.offset;
  }
  const Status packed = validate_packing(buffers, offsets);
  if (!packed) return fault("with a buffer for each location, ", packed.error().cause());
  return {};
}

constexpr Status check_memory(const Subject& subject, const Contents& contents) {
  for (const CallRecord& call : subject.all.calls) {
    STEPGRAPH_TRY(check_places(subject, call));
    if (!is_control(call.kind)) STEPGRAPH_TRY(check_sharing(subject, call));
  }
  for (u32 index = 0; index < count(subject.all.slots); ++index) {
    STEPGRAPH_TRY(check_slot(subject, contents, index));
  }
  STEPGRAPH_TRY(check_arena(subject, none));
  for (u32 device = 0; device < subject.costs.device_count(); ++device) {
    if (subject.space(device) != none) STEPGRAPH_TRY(check_arena(subject, device));
  }
  return {};
}

}  // namespace stepgraph::detail::validation
