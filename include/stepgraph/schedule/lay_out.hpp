// From a partition to a schedule: the steps in one list, and a location for every operand.
#pragma once

#include <bit>
#include <utility>

#include "stepgraph/core/compiler.hpp"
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
STEPGRAPH_COLD constexpr Result<Schedule> lay_out_unchecked(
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

constexpr bool fits(const Schedule& laid) {
  for (const SpaceRecord& space : laid.records().spaces) {
    if (!space.fits) return false;
  }
  return true;
}

/// Likewise, but a plan for throughput has fewer inputs in flight than reach its period, if only
/// that fits.
constexpr Result<Schedule> lay_out_for_fewer_inputs(const GraphData& data, const CostTable& costs,
                                                    const Partition& parts,
                                                    const Boundaries& boundaries,
                                                    const Needs& needs, ScheduleOptions options) {
  Result<Schedule> laid = lay_out_unchecked(data, costs, parts, boundaries, needs, options);
  if (!laid || fits(*laid) || options.objective != Objective::throughput) return laid;
  options.objective = Objective::latency;
  options.overlap = true;
  Result<Schedule> fewer = lay_out_unchecked(data, costs, parts, boundaries, needs, options);
  if (fewer && fits(*fewer)) return fewer;
  return laid;
}

/// A capacity with which `parts` fit a space that they are over. A larger one may open further
/// banks, which pack differently, so this tries it.
STEPGRAPH_COLD constexpr u64 enough_for(const GraphData& data, CostTable costs,
                                        const Partition& parts, const Needs& needs,
                                        ScheduleOptions options, SpaceId id, u64 needed) {
  const Result<Boundaries> boundaries = boundaries_of(data, costs, parts);
  for (u32 left = 16; left != 0 && boundaries && banks_of(costs, options, id).size() > 1; --left) {
    if (id == host_space) options.arena_limit = needed;
    for (u32 device = 0; device < costs.device_count(); ++device) {
      if (costs.space_of(device) == id) costs.device(device).arena_capacity = needed;
    }
    if (arena_capacity(costs, options, id) != needed) break;  // The banks themselves are too small.
    const Result<Schedule> laid =
        lay_out_unchecked(data, costs, parts, *boundaries, needs, options);
    if (!laid || laid->records().spaces[id.value()].fits) break;
    needed = laid->records().spaces[id.value()].needed;
  }
  return needed;
}

/// `laid` was made from the other arguments.
constexpr Status check_capacities(const GraphData& data, const CostTable& costs,
                                  const Partition& parts, const Needs& needs,
                                  const ScheduleOptions& options, const Schedule& laid) {
  for (u32 space = 0; space < count(laid.records().spaces); ++space) {
    if (laid.records().spaces[space].fits) continue;
    Vector<SpaceRecord> spaces = laid.records().spaces;
    spaces[space].needed =
        enough_for(data, costs, parts, needs, options, SpaceId(space), spaces[space].needed);
    ScheduleSpans records = laid.view().records();
    records.spaces = spaces;
    return over_capacity(data, costs, records, SpaceId(space));
  }
  return {};
}

}  // namespace detail

/// Pure and deterministic. It checks `parts`, so they may come from anywhere.
constexpr Result<Schedule> lay_out(Graph graph, const CostTable& costs, const Partition& parts,
                                   const Needs& needs = {}, const ScheduleOptions& options = {}) {
  const Result<detail::Boundaries> boundaries = detail::boundaries_of(graph.data(), costs, parts);
  if (!boundaries) return boundaries.error();
  Result<Schedule> laid =
      detail::lay_out_for_fewer_inputs(graph.data(), costs, parts, *boundaries, needs, options);
  if (laid)
    STEPGRAPH_TRY(detail::check_capacities(graph.data(), costs, parts, needs, options, *laid));
  return laid;
}

}  // namespace stepgraph
