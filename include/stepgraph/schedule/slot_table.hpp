// Which slot holds each operand in each memory space, while a schedule is being written.
#pragma once

#include <cstddef>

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
    held_.resize(data.operands.size() * spaces_.size(), none);
    wanted_.resize(held_.size(), none);
  }

  constexpr const Vector<u32>& spaces() const { return spaces_; }
  /// Where a device, or the library, keeps its operands.
  constexpr u32 space_of(u32 device) const { return spaces_[column(device)]; }

  /// `none` if the operand is not in that space yet.
  constexpr u32 held(u32 operand, u32 space) const { return held_[at(operand, space)]; }
  constexpr u32 held_anywhere(u32 operand) const {
    for (const u32 space : spaces_) {
      if (held(operand, space) != none) return held(operand, space);
    }
    return none;
  }
  constexpr void hold(u32 operand, u32 slot) { held_[at(operand, slots_[slot].device)] = slot; }
  /// A nested graph's input is wherever its argument is. Copies made later are its own.
  constexpr void inherit(u32 inner, u32 outer) {
    for (const u32 space : spaces_) held_[at(inner, space)] = held(outer, space);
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

  constexpr bool can_steer(u32 operand, u32 space) const {
    return data_.operands[operand].producer != none && wanted_[at(operand, space)] == none;
  }
  /// Asks that the operand be written straight into `slot`, if it ever comes to that space.
  constexpr void steer(u32 operand, u32 slot) {
    slots_[slot].shared = true;
    if (can_steer(operand, slots_[slot].device)) wanted_[at(operand, slots_[slot].device)] = slot;
  }
  constexpr u32 steered(u32 operand, u32 space) const { return wanted_[at(operand, space)]; }

  /// The slot into which the operand is about to be written.
  constexpr u32 place(u32 operand, u32 space) {
    const u32 slot =
        steered(operand, space) != none ? steered(operand, space) : make(operand, space);
    hold(operand, slot);
    return slot;
  }

 private:
  constexpr u32 column(u32 device) const { return device == none ? 0 : column_[device]; }
  constexpr std::size_t at(u32 operand, u32 space) const {
    return (operand * spaces_.size()) + column(space);
  }

  const GraphData& data_;
  Vector<SlotRecord>& slots_;
  Vector<u32> spaces_;
  Vector<u32> column_;
  Vector<u32> held_;
  Vector<u32> wanted_;
};

}  // namespace stepgraph::detail
