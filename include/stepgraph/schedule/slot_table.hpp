// Which slot holds each operand in each memory space, while a schedule is being written.
#pragma once

#include "stepgraph/core/dense_source_operand_map.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/model/graph_data.hpp"
#include "stepgraph/schedule/cost_table.hpp"
#include "stepgraph/schedule/records.hpp"

namespace stepgraph::detail {

class SlotTable {
 public:
  constexpr SlotTable(const GraphData& data, const CostTable& costs, Vector<SlotRecord>& slots)
      : data_(data), slots_(slots) {
    for (u32 space = 0; space < costs.space_count(); ++space) {
      spaces_.emplace_back(space);
      maps_.emplace_back(data, Entry());
    }
  }

  constexpr const Vector<SpaceId>& spaces() const { return spaces_; }

  /// `none` if the operand is not in that space yet.
  constexpr u32 slot_in(u32 operand, SpaceId space) const { return at(operand, space).slot; }
  constexpr u32 any_slot(u32 operand) const {
    for (const SpaceId space : spaces_) {
      if (slot_in(operand, space) != none) return slot_in(operand, space);
    }
    return none;
  }
  constexpr void record(u32 operand, u32 slot) { at(operand, slots_[slot].space).slot = slot; }
  /// A nested graph's input is wherever its argument is. Copies made later are its own.
  constexpr void inherit(u32 inner, u32 outer) {
    for (const SpaceId space : spaces_) at(inner, space).slot = slot_in(outer, space);
  }

  /// A new slot with the operand's type.
  constexpr u32 make(u32 operand, SpaceId space) {
    const bool bounded = operand == none || data_.operands[operand].type.max_bytes().has_value();
    slots_.push_back(
        {.kind = bounded ? LocationKind::static_temporary : LocationKind::dynamic_temporary,
         .operand = operand,
         .space = space});
    return count(slots_) - 1;
  }

  constexpr bool can_prefer_slot(u32 operand, SpaceId space) const {
    return data_.operands[operand].producer != none && at(operand, space).preferred == none;
  }
  /// Asks that the operand be written straight into `slot`, if it ever comes to that space.
  constexpr void prefer_slot(u32 operand, u32 slot) {
    slots_[slot].shared = true;
    if (can_prefer_slot(operand, slots_[slot].space))
      at(operand, slots_[slot].space).preferred = slot;
  }
  constexpr u32 preferred_slot(u32 operand, SpaceId space) const {
    return at(operand, space).preferred;
  }

  /// The slot into which the operand is about to be written.
  constexpr u32 slot_to_write(u32 operand, SpaceId space) {
    const u32 slot = preferred_slot(operand, space) != none ? preferred_slot(operand, space)
                                                            : make(operand, space);
    record(operand, slot);
    return slot;
  }

 private:
  struct Entry {
    u32 slot = none;
    u32 preferred = none;
  };

  constexpr Entry& at(u32 operand, SpaceId space) { return maps_[space.value()].by_id(operand); }
  constexpr const Entry& at(u32 operand, SpaceId space) const {
    return maps_[space.value()].by_id(operand);
  }

  const GraphData& data_;
  Vector<SlotRecord>& slots_;
  Vector<SpaceId> spaces_;
  Vector<SourceOperandMap<Entry>> maps_;  // For each of `spaces_`.
};

}  // namespace stepgraph::detail
