// From a partition to a schedule: the steps in one list, and a location for every operand.
#pragma once

#include <bit>
#include <utility>

#include "stepgraph/schedule/aliases.hpp"
#include "stepgraph/schedule/arenas.hpp"
#include "stepgraph/schedule/flatten.hpp"
#include "stepgraph/schedule/lifetimes.hpp"
#include "stepgraph/schedule/partition.hpp"
#include "stepgraph/schedule/peak.hpp"
#include "stepgraph/schedule/schedule_view.hpp"

namespace stepgraph {
namespace detail {

constexpr Status check_needs(const CostTable& costs, const Partition& parts, const Needs& needs) {
  if (!needs.steps.empty() && needs.steps.size() != parts.size()) {
    return Error(ErrorCode::invalid_argument, "the needs are those of another partition");
  }
  for (u32 part = 0; part < parts.size(); ++part) {
    if (parts.device(part) == interpreted) continue;
    const DeviceProfile& device = costs.device(parts.device(part));
    for (const MemoryPreference wanted :
         {device.preference,
          needs.steps.empty() ? device.preference : needs.steps[part].preference}) {
      if (std::has_single_bit(wanted.alignment) && std::has_single_bit(wanted.padding)) continue;
      return Error(ErrorCode::invalid_argument, device.name, " asks for an alignment of ",
                   wanted.alignment, " and a padding of ", wanted.padding,
                   "; both must be powers of two");
    }
  }
  return {};
}

constexpr Status check_argument_memory(const GraphData& data, const ScheduleOptions& options) {
  if (options.arguments == ArgumentMemory::caller) return {};
  const GraphRecord& main = data.graphs[0];
  if (options.overlaps() || main.outputs.empty()) {
    return Error(ErrorCode::unsupported,
                 "arguments in the arena need a model with an output, and steps that run in turn");
  }
  for (const Vector<u32>* operands : {&main.inputs, &main.outputs}) {
    for (const u32 id : *operands) {
      const TensorType& type = data.operands[id].type;
      if (operands == &main.inputs ? type.is_fixed() : type.max_bytes().has_value()) continue;
      return Error(ErrorCode::unsupported,
                   "in the arena, an input needs a fixed size and an output a maximum, but ",
                   data.describe_operand(id), " is ", type);
    }
  }
  return {};
}

/// Where a capacity needs it, operations that may be redone overwrite their inputs too.
constexpr Status pack_spaces(const GraphData& data, const CostTable& costs, const Needs& needs,
                             const ScheduleOptions& options, ScheduleData& out) {
  const u64 runs = options.objective == Objective::throughput ? runs_in_flight(out.prices) : 1;
  Aliaser aliaser(data, costs, options, out);
  for (u32 index = 0; index < count(out.spaces); ++index) {
    const SpaceId space(index);
    if (banks_of(costs, options, space).size() > most_banks)
      return Error(ErrorCode::limit_exceeded, "a memory has at most ", most_banks, " banks");
    ArenaPacker packer(data, costs, needs, options, out, space, runs);
    aliaser.share(space, false);
    if (!packer.may_fit()) aliaser.share(space, true);
    STEPGRAPH_TRY(packer.pack());
    if (!out.spaces[index].fits && aliaser.share(space, true)) STEPGRAPH_TRY(packer.pack());
    packer.finish();
  }
  return {};
}

/// It gives a schedule even if a space is over its capacity: see `SpaceRecord::fits`.
[[gnu::cold]] constexpr Result<Schedule> lay_out_unchecked(
    const GraphData& data, const CostTable& costs, const Partition& parts,
    const Boundaries& boundaries, const Needs& needs, const ScheduleOptions& options) {
  STEPGRAPH_TRY(check_needs(costs, parts, needs));
  STEPGRAPH_TRY(check_argument_memory(data, options));
  const Result<Vector<SpaceId>> arguments = argument_spaces(data, costs, options);
  STEPGRAPH_TRY(arguments);
  ScheduleData out;
  Flattener(data, costs, parts, boundaries, needs, *arguments, options.arguments, out).run();
  find_dependencies(data, out);
  assign_queues(costs, out);
  estimate_times(costs.device_count(), out);
  out.overlap = options.overlaps() && out.queues > 1;
  find_lifetimes(out);
  if (out.overlap) extend_for_overlap(out, costs.device_count());
  join_twins(out);
  size_slots(data, needs, out);
  STEPGRAPH_TRY(pack_spaces(data, costs, needs, options, out));
  return Schedule(std::move(out));
}

constexpr Result<Schedule> lay_out(const GraphData& data, const CostTable& costs,
                                   const Partition& parts, const Boundaries& boundaries,
                                   const Needs& needs, const ScheduleOptions& options) {
  Result<Schedule> laid = lay_out_unchecked(data, costs, parts, boundaries, needs, options);
  for (u32 space = 0; laid && space < count(laid->records().spaces); ++space) {
    if (!laid->records().spaces[space].fits)
      return over_capacity(data, costs, laid->view().records(), SpaceId(space));
  }
  return laid;
}

}  // namespace detail

/// Pure and deterministic. It checks `parts`, so they may come from anywhere.
constexpr Result<Schedule> lay_out(Graph graph, const CostTable& costs, const Partition& parts,
                                   const Needs& needs = {}, const ScheduleOptions& options = {}) {
  const Result<detail::Boundaries> boundaries = detail::boundaries_of(graph.data(), costs, parts);
  if (!boundaries) return boundaries.error();
  return detail::lay_out(graph.data(), costs, parts, *boundaries, needs, options);
}

/// `partition()`, then `lay_out()`, for devices that have declared all their needs in `costs`.
constexpr Result<Schedule> schedule(Graph graph, const CostTable& costs,
                                    const ScheduleOptions& options = {}) {
  const Result<Partition> parts = partition(graph, costs, options);
  if (!parts) return parts.error();
  return lay_out(graph, costs, *parts, Needs(), options);
}

}  // namespace stepgraph
