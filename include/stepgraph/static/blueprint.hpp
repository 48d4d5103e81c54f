// The constants of a static plan. Each is an object of its own, so that a program holds only those
// that it reads while running.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>
#include <utility>

#include "stepgraph/device/tensor.hpp"
#include "stepgraph/static/bake.hpp"

namespace stepgraph::detail {

template <class Op>
Op op_of_model(const Result<Model<Op>>&);

template <auto MakeModel>
using OpOf = decltype(op_of_model(as_result(MakeModel())));

template <bool Planned, Reason Why>
struct PlanningFailedBecause {
  static_assert(Planned, "stepgraph: this plan cannot be made; the reason is in the type's name");
  static constexpr bool planned = Planned;
};

/// What an instance keeps of a slot. One that never changes is rebuilt wherever it is used.
struct SlotHome {
  u32 kept = none;  // Among the instance's slots.
  u32 sizes = 0;    // Among its dimensions.
  u64 offset = 0;   // In its states' bytes.
};

template <std::size_t Slots>
struct Homes {
  std::array<SlotHome, Slots> of{};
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
                                    std::span<const StepRecord> steps) {
  Blocks<Calls> blocks;
  for (const StepRecord& step : steps) {
    if (step.barrier) blocks.begin[blocks.size++] = step.calls.begin;
    if (calls[step.calls.begin].kind == CallKind::loop)
      blocks.loop_of[step.calls.begin] = blocks.loops++;
  }
  blocks.begin[blocks.size] = Calls;
  return blocks;
}

template <auto MakeModel, auto MakeOptions, class... Ds>
struct Measured {
  using Op = OpOf<MakeModel>;
  static constexpr Measures measures = measure<MakeModel, MakeOptions, Op, Ds...>();
  static constexpr bool planned = PlanningFailedBecause<measures.planned, measures.reason>::planned;
};

template <auto MakeModel, auto MakeOptions, class... Ds>
struct Blueprint {
  using Op = OpOf<MakeModel>;
  static constexpr Measures measures = Measured<MakeModel, MakeOptions, Ds...>::measures;
  static constexpr auto baked = bake<measures, MakeModel, MakeOptions, Op, Ds...>();
  static constexpr auto homes = find_homes(baked.slots, baked.operands);
  static constexpr auto blocks = find_blocks(baked.calls, baked.steps);

  static constexpr auto ops = baked.ops;
  static constexpr auto numbers = baked.numbers;
  static constexpr auto scales = baked.scales;
  static constexpr auto zero_points = baked.zero_points;
  alignas(constant_alignment) static constexpr auto constants = baked.constants;
  static constexpr auto characters = baked.characters;
  static constexpr auto names = baked.names;

  static constexpr std::array<OperandInfo, measures.operands> infos = [] {
    std::array<OperandInfo, measures.operands> all{};
    for (std::size_t id = 0; id < all.size(); ++id) {
      const OperandFacts& facts = baked.operands[id];
      all[id] = {
          facts.source,
          facts.element,
          facts.fixed,
          {facts.has_rank, facts.sizes.template of<i64>(numbers), numbers.data() + facts.sizes.end},
          {facts.scales.template of<float>(scales),
           facts.zero_points.template of<std::int32_t>(zero_points), facts.axis}};
    }
    return all;
  }();

  /// Where a constant's bytes are.
  template <u32 Id>
  static constexpr const void* constant_data() {
    constexpr OperandFacts facts = baked.operands[Id];
    if constexpr (facts.copied_at != none) return constants.data() + facts.copied_at;
    return facts.referenced;
  }

  static constexpr std::string_view name(std::size_t argument) {
    return {characters.data() + names[argument].begin, names[argument].size()};
  }
};

}  // namespace stepgraph::detail
