// From a model to the content of a static plan's tables, in the compiler or on a workstation.
#pragma once

#include <cstddef>
#include <span>
#include <type_traits>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/schedule/lay_out.hpp"
#include "stepgraph/static/tables.hpp"

namespace stepgraph::detail {

template <class T, class Items>
constexpr Range append_to(Vector<T>& pool, const Items& items) {
  const u32 begin = count(pool);
  for (const auto& item : items) pool.push_back(item);
  return {begin, count(pool)};
}

/// What the tables hold of a constant. The compiler's tables point at one that is referenced.
constexpr std::span<const std::byte> bytes_to_copy(const ConstantRecord& constant) {
  if (std::is_constant_evaluated()) return constant.copied;
  return {static_cast<const std::byte*>(constant.data()),
          static_cast<std::size_t>(constant.length)};
}

constexpr bool same_bytes(std::span<const std::byte> a, std::span<const std::byte> b) {
  if (a.size() != b.size()) return false;
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (a[i] != b[i]) return false;
  }
  return true;
}

/// Equal constants are held once: a model that is used twice brings its own twice.
constexpr Vector<u32> add_constants(const GraphData& data, Vector<std::byte>& pool) {
  Vector<u32> copied_at(data.constants.size(), none);
  Vector<u32> table((2 * data.constants.size()) + 1, none);
  for (u32 index = 0; index < count(data.constants); ++index) {
    const std::span<const std::byte> bytes = bytes_to_copy(data.constants[index]);
    if (bytes.empty()) continue;
    u32 at = count(bytes);
    for (std::size_t i = 0; i < bytes.size(); i += 1 + (i / 64))  // Few, for the compiler's sake.
      at = (at * 131) + static_cast<u8>(bytes[i]);
    at %= count(table);
    while (table[at] != none && !same_bytes(bytes_to_copy(data.constants[table[at]]), bytes))
      at = (at + 1) % count(table);
    if (table[at] == none) {
      table[at] = index;
      pool.resize(static_cast<u32>(round_up(count(pool), constant_alignment)));
      copied_at[index] = append_to(pool, bytes).begin;
    }
    copied_at[index] = copied_at[table[at]];
  }
  return copied_at;
}

constexpr void add_operands(const GraphData& data, Pools& pools) {
  const Vector<u32> copied_at = add_constants(data, pools.constants);
  for (const OperandRecord& operand : data.operands) {
    const TensorType& type = operand.type;
    OperandFacts facts{operand.source, type.element_type(), type.has_rank(), type.is_fixed()};
    facts.length = type.max_bytes().value_or(0);
    facts.sizes = append_to(pools.numbers, type.shape());
    append_to(pools.numbers, type.maxima());
    facts.scales = append_to(pools.scales, type.quantization().scales);
    facts.zero_points = append_to(pools.zero_points, type.quantization().zero_points);
    facts.axis = type.quantization().axis;
    if (operand.constant != none) {
      facts.referenced = data.constants[operand.constant].referenced;
      facts.copied_at = copied_at[operand.constant];
    }
    pools.operands.push_back(facts);
  }
}

constexpr Pools pools_of(const GraphData& data) {
  Pools pools;
  add_operands(data, pools);
  const auto add_name = [&](const Text& name) {
    pools.names.push_back(append_to(pools.characters, name.view()));
  };
  for (const u32 id : data.graphs[0].inputs) add_name(data.operands[id].name);
  for (const Text& name : data.graphs[0].output_names) add_name(name);
  for (const StateRecord& state : data.states) {
    add_name(data.operands[state.current].name);
    pools.initial.push_back(state.initial);
  }
  for (const OperationRecord& operation : data.operations) {
    pools.op_of.push_back(operation.op);
    pools.max_trips.push_back(operation.max_trips);
  }
  return pools;
}

constexpr Vector<u32> barriers_of(const ScheduleData& records) {
  Vector<u32> barriers;
  for (const StepRecord& step : records.steps) {
    if (step.barrier) barriers.push_back(step.calls.begin);
  }
  return barriers;
}

constexpr Vector<u64> bank_sizes_of(const ScheduleData& records) {
  Vector<u64> sizes;
  for (const BankRecord& bank : records.banks) sizes.push_back(bank.bytes);
  return sizes;
}

/// Refuses what a run-time plan can do and a static one cannot. It leaves in `costs` that every
/// device runs single operations.
constexpr Result<Schedule> static_schedule(const GraphData& data, CostTable& costs,
                                           const ScheduleOptions& options) {
  if (options.overlaps())
    return Error(ErrorCode::unsupported, "a static plan cannot overlap steps");
  for (u32 device = 0; device < costs.device_count(); ++device)
    costs.device(device).takes_whole_steps = false;
  Result<Schedule> made = stepgraph::schedule(Graph(data), costs, options);
  if (!made) return made;
  for (const SlotRecord& slot : made->records().slots) {
    const bool held =
        slot.kind == LocationKind::dynamic_temporary || slot.kind == LocationKind::state;
    if (!held || data.operands[slot.operand].type.max_bytes()) continue;
    return Error(ErrorCode::unsupported, "a static plan needs a maximum for every dimension, but ",
                 data.describe_operand(slot.operand), " is ", data.operands[slot.operand].type);
  }
  return made;
}

}  // namespace stepgraph::detail
