// Lists the slots of each operand, for `ScheduleView::locations()`.
#pragma once

#include "stepgraph/core/dense_source_operand_map.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/model/graph_data.hpp"
#include "stepgraph/schedule/records.hpp"
#include "stepgraph/schedule/slot_table.hpp"
#include "stepgraph/solve/sorted_indexes.hpp"

namespace stepgraph::detail {

/// Only an excerpt is out of order: its operands keep the names that they had in the whole model.
constexpr void sort_by_operand(Vector<OperandSlots>& lists) {
  Vector<u64> keys(lists.size());
  bool sorted = true;
  for (u32 i = 0; i < lists.size(); ++i) {
    keys[i] = (u64{lists[i].operand.model.value()} << 32U) | lists[i].operand.operand.value();
    sorted = sorted && (i == 0 || keys[i - 1] < keys[i]);
  }
  if (sorted) return;
  const Vector<OperandSlots> unsorted = lists;
  lists.clear();
  for (const u32 index : sorted_indexes(keys)) lists.push_back(unsorted[index]);
}

/// An operand has the slots that were made for it, then those of other operands that control flow
/// gives it. A value in one twin is in the other after a swap.
constexpr void list_operand_slots(const GraphData& data, const SlotTable& table,
                                  ScheduleData& schedule) {
  const Vector<SlotRecord>& slots = schedule.slots;
  SourceOperandMap<u32> first(data, none);
  Vector<u32> next(slots.size());
  for (u32 slot = count(slots); slot-- > 0;) {
    if (slots[slot].operand == none) continue;
    u32& head = first.by_id(slots[slot].operand);
    next[slot] = head;
    head = slot;
  }
  Vector<u32>& ids = schedule.ids;
  schedule.operand_slots.reserve(data.operands.size());
  for (u32 id = 0; id < data.operands.size(); ++id) {
    const u32 begin = count(ids);
    for (u32 slot = first.by_id(id); slot != none; slot = next[slot]) ids.push_back(slot);
    for (const SpaceId space : table.spaces()) {
      const u32 slot = table.slot_in(id, space);
      if (slot == none || slots[slot].operand == id) continue;
      ids.push_back(slot);
      if (slots[slot].twin != none) ids.push_back(slots[slot].twin);
    }
    schedule.operand_slots.push_back({data.operands[id].source, {begin, count(ids)}});
  }
  sort_by_operand(schedule.operand_slots);
}

}  // namespace stepgraph::detail
