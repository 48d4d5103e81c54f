// What follows from a static plan's tables, worked out during compilation.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string_view>

#include "stepgraph/device/tensor.hpp"
#include "stepgraph/static/tables.hpp"

namespace stepgraph::detail {

/// What an instance keeps of a slot. One that never changes is rebuilt wherever it is used.
struct SlotHome {
  u32 kept = none;  // Among the instance's slots.
  u32 sizes = 0;    // Among its dimensions.
  u64 offset = 0;   // In its states' bytes.
};

template <std::size_t Slots>
struct Homes {
  std::array<SlotHome, Slots> of{};
  std::array<u32, Slots> slot_of{};  // For each that is kept.
  u32 kept = 0;
  u32 sizes = 0;
  u64 state_bytes = 0;
  u64 state_alignment = 1;
};

template <std::size_t Slots>
constexpr Homes<Slots> find_homes(const std::array<SlotRecord, Slots>& slots,
                                  std::span<const OperandFacts> operands) {
  Homes<Slots> homes;
  for (std::size_t index = 0; index < Slots; ++index) {
    const SlotRecord& slot = slots[index];
    if (slot.operand == none) continue;
    const OperandFacts& facts = operands[slot.operand];
    if (facts.fixed && !slot.swapped && slot.position == none) continue;
    homes.slot_of[homes.kept] = static_cast<u32>(index);
    homes.of[index] = {homes.kept++, homes.sizes};
    if (!facts.fixed) homes.sizes += facts.has_rank ? facts.sizes.size() : u32{limits::rank};
    if (slot.kind != LocationKind::state) continue;
    const u64 alignment = slot.preference.alignment;
    homes.of[index].offset = round_up(homes.state_bytes, alignment);
    homes.state_bytes = homes.of[index].offset + slot.bytes;
    if (alignment > homes.state_alignment) homes.state_alignment = alignment;
  }
  return homes;
}

/// Where straight runs of calls begin, then the end.
template <std::size_t Calls>
struct Blocks {
  std::array<u32, Calls + 1> begin{};
  u32 size = 0;
  u32 loops = 0;
  std::array<u32, Calls + 1> loop_of{};  // For each call that is a loop's test.
};

template <std::size_t Calls>
constexpr Blocks<Calls> find_blocks(const std::array<CallRecord, Calls>& calls,
                                    std::span<const u32> barriers) {
  Blocks<Calls> blocks;
  for (const u32 tick : barriers) {
    blocks.begin[blocks.size++] = tick;
    if (calls[tick].kind == CallKind::loop) blocks.loop_of[tick] = blocks.loops++;
  }
  blocks.begin[blocks.size] = Calls;
  return blocks;
}

template <class Tables>
struct Blueprint : Tables {
  static constexpr auto homes = find_homes(Tables::slots, Tables::operands);
  static constexpr auto blocks = find_blocks(Tables::calls, Tables::barriers);

  static constexpr u64 arena_bytes = [] {
    u64 total = 0;
    for (const u64 bytes : Tables::banks) total += bytes;
    return total;
  }();
  static constexpr bool has_arguments_in_arena =
      Tables::outputs != 0 && Tables::slots[0].kind == LocationKind::static_temporary;

  static constexpr std::array<OperandInfo, Tables::operands.size()> infos = [] {
    std::array<OperandInfo, Tables::operands.size()> all{};
    for (std::size_t id = 0; id < all.size(); ++id) {
      const OperandFacts& facts = Tables::operands[id];
      all[id] = {facts.source,
                 facts.element,
                 facts.fixed,
                 {facts.has_rank, facts.sizes.template of<i64>(Tables::numbers),
                  Tables::numbers.data() + facts.sizes.end},
                 {facts.scales.template of<float>(Tables::scales),
                  facts.zero_points.template of<std::int32_t>(Tables::zero_points), facts.axis}};
    }
    return all;
  }();

  /// Where a constant's bytes are.
  template <u32 Id>
  static constexpr const void* constant_data() {
    constexpr OperandFacts facts = Tables::operands[Id];
    if constexpr (facts.copied_at != none) return Tables::constants.data() + facts.copied_at;
    return facts.referenced;
  }

  static constexpr std::string_view name(std::size_t argument) {
    const Range range = Tables::names[argument];
    return {Tables::characters.data() + range.begin, range.size()};
  }
};

}  // namespace stepgraph::detail
