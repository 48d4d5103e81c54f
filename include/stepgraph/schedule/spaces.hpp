// What the devices and the caller's options together say of each memory space.
#pragma once

#include "stepgraph/core/result.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/model/graph_data.hpp"
#include "stepgraph/schedule/cost_table.hpp"
#include "stepgraph/schedule/options.hpp"
#include "stepgraph/solve/timeline.hpp"

namespace stepgraph::detail {

/// The most banks that a space states, and the most allocations of one arena.
inline constexpr u32 most_banks = 256;

/// Takes what is over `total` from the slowest banks.
constexpr void limit_total(Vector<u64>& banks, u64 total) {
  for (u64& bank : banks) {
    if (bank > total) bank = total;
    if (total != unlimited) total -= bank;
  }
}

/// Their capacities, fastest first. There is at least one.
constexpr Vector<u64> banks_of(const CostTable& costs, const ScheduleOptions& options, SpaceId id) {
  const SpaceProfile space = costs.space(id);
  Vector<u64> banks(id == host_space ? std::span<const u64>(options.banks) : space.banks);
  if (banks.empty()) banks.push_back(unlimited);
  limit_total(banks, space.capacity);
  if (id == host_space) limit_total(banks, options.arena_limit);
  return banks;
}

constexpr u64 arena_capacity(const CostTable& costs, const ScheduleOptions& options, SpaceId id) {
  u64 total = 0;
  for (const u64 bank : banks_of(costs, options, id)) total = add(total, bank);
  return total;
}

constexpr bool has_capacity(const CostTable& costs, const ScheduleOptions& options) {
  for (u32 space = 0, spaces = costs.space_count(); space < spaces; ++space) {
    if (arena_capacity(costs, options, SpaceId(space)) != unlimited) return true;
  }
  return false;
}

/// For throughput, the fewest inputs that a stream needs in flight to reach its period. Else 1.
constexpr u64 runs_in_flight(Objective objective, Prices prices) {
  if (objective != Objective::throughput || prices.latency <= prices.period) return 1;
  return ((prices.latency - 1) / prices.period) + 1;
}

/// Where each of the main graph's inputs lives, and then each of its outputs.
constexpr Result<Vector<SpaceId>> argument_spaces(const GraphData& data, const CostTable& costs,
                                                  const ScheduleOptions& options) {
  const GraphRecord& main = data.graphs[0];
  const u32 inputs = count(main.inputs);
  Vector<SpaceId> spaces(inputs + main.outputs.size(), host_space);
  for (const Resident& resident : options.resident) {
    const std::string_view name = resident.name;
    const auto refuse = [&](const auto&... why) {
      return Error(ErrorCode::invalid_argument, "'", name, "' cannot be resident: ", why...);
    };
    if (resident.device >= costs.device_count())
      return refuse("there is no device ", resident.device);
    const SpaceId space = costs.space_of(resident.device);
    const bool has_failed = costs.device(costs.space(space).device.value_or(0)).is_left_out;
    bool found = false;
    for (u32 i = 0; i < count(spaces); ++i) {
      const OperandRecord& operand =
          data.operands[i < inputs ? main.inputs[i] : main.outputs[i - inputs]];
      if ((i < inputs ? operand.name : main.output_names[i - inputs]).view() != name) continue;
      if (operand.type.element_type() == ElementType::object) return refuse("it is an object");
      if (spaces[i] != host_space && spaces[i] != space) return refuse("it is given two devices");
      if (!has_failed) spaces[i] = space;
      found = true;
    }
    if (!found || name.empty()) return refuse("the model has no such input or output");
  }
  return spaces;
}

}  // namespace stepgraph::detail
