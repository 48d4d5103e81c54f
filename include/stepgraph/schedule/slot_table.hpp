// Which slot holds each operand in each memory space, while a schedule is being written.
#pragma once

#include "stepgraph/core/dense_source_operand_map.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/model/graph_data.hpp"
#include "stepgraph/schedule/cost_table.hpp"
#include "stepgraph/schedule/records.hpp"

namespace stepgraph::detail {

/// A space is named by the device whose own memory it is, or by this.
inline constexpr u32 host = none;

class SlotTable {
 public:
  constexpr SlotTable(const GraphData& data, const CostTable& costs, Vector<SlotRecord>& slots)
      : data_(data), slots_(slots), spaces_(1, host) {
    for (u32 device = 0; device < costs.device_count(); ++device) {
      column_.push_back(costs.device(device).link ? count(spaces_) : 0);
      if (costs.device(device).link) spaces_.push_back(device);
    }
    while (maps_.size() < spaces_.size()) maps_.emplace_back(data, Entry());
  }

  constexpr const Vector<u32>& spaces() const { return spaces_; }
  /// Where a device, or the library, keeps its operands.
  constexpr u32 space_of(u32 device) const { return spaces_[column(device)]; }

  /// `none` if the operand is not in that space yet.
  constexpr u32 slot_in(u32 operand, u32 space) const { return at(operand, space).slot; }
  constexpr u32 any_slot(u32 operand) const {
    for (const u32 space : spaces_) {
      if (slot_in(operand, space) != none) return slot_in(operand, space);
    }
    return none;
  }
  constexpr void record(u32 operand, u32 slot) { at(operand, slots_[slot].device).slot = slot; }
  /// A nested graph's input is wherever its argument is. Copies made later are its own.
  constexpr void inherit(u32 inner, u32 outer) {
    for (const u32 space : spaces_) at(inner, space).slot = slot_in(outer, space);
  }

  /// A new slot with the operand's type.
  constexpr u32 make(u32 operand, u32 space) {
    const bool bounded = operand == none || data_.operands[operand].type.max_bytes().has_value();
    slots_.push_back(
        {.kind = bounded ? LocationKind::static_temporary : LocationKind::dynamic_temporary,
         .operand = operand,
         .device = space});
    return count(slots_) - 1;
  }

  constexpr bool can_prefer_slot(u32 operand, u32 space) const {
    return data_.operands[operand].producer != none && at(operand, space).preferred == none;
  }
  /// Asks that the operand be written straight into `slot`, if it ever comes to that space.
  constexpr void prefer_slot(u32 operand, u32 slot) {
    slots_[slot].shared = true;
    if (can_prefer_slot(operand, slots_[slot].device))
      at(operand, slots_[slot].device).preferred = slot;
  }
  constexpr u32 preferred_slot(u32 operand, u32 space) const {
    return at(operand, space).preferred;
  }

  /// The slot into which the operand is about to be written.
  constexpr u32 slot_to_write(u32 operand, u32 space) {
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

  constexpr u32 column(u32 device) const { return device == none ? 0 : column_[device]; }
  constexpr Entry& at(u32 operand, u32 space) { return maps_[column(space)].by_id(operand); }
  constexpr const Entry& at(u32 operand, u32 space) const {
    return maps_[column(space)].by_id(operand);
  }

  const GraphData& data_;
  Vector<SlotRecord>& slots_;
  Vector<u32> spaces_;
  Vector<u32> column_;
  Vector<SourceOperandMap<Entry>> maps_;  // For each of `spaces_`.
};

}  // namespace stepgraph::detail
