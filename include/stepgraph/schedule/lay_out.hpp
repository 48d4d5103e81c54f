// From a partition to a schedule: the steps in one list, and a location for every operand.
#pragma once

#include <bit>
#include <utility>

#include "stepgraph/core/compiler.hpp"
#include "stepgraph/schedule/arenas.hpp"
#include "stepgraph/schedule/flatten.hpp"
#include "stepgraph/schedule/lifetimes.hpp"
#include "stepgraph/schedule/parts.hpp"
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

/// What a schedule is made from.
struct LayoutInput {
  const GraphData& data;
  const CostTable& costs;
  const Partition& parts;
  const Needs& needs;
  const ScheduleOptions& options;
  const Boundaries* boundaries = nullptr;  // Of `parts`, if they have been checked already.
};

/// For how many inputs of a stream the arenas are packed.
enum class RunsInFlight : u8 {
  enough,         // As many as reach the period.
  enough_or_one,  // One, if only that fits.
};

constexpr bool fits(const ScheduleData& laid) {
  for (const SpaceRecord& space : laid.spaces) {
    if (!space.fits) return false;
  }
  return true;
}

/// All of a schedule but its aliases, banks and offsets.
STEPGRAPH_COLD constexpr Status write_steps(const LayoutInput& in, ScheduleData& out) {
  Result<Boundaries> found = Boundaries();
  if (in.boundaries == nullptr) found = boundaries_of(in.data, in.costs, in.parts);
  STEPGRAPH_TRY(found);
  STEPGRAPH_TRY(check_needs(in.costs, in.parts, in.needs));
  STEPGRAPH_TRY(check_argument_memory(in.data, in.options));
  const Result<Vector<SpaceId>> arguments = argument_spaces(in.data, in.costs, in.options);
  STEPGRAPH_TRY(arguments);
  Flattener(in.data, in.costs, in.parts, in.boundaries != nullptr ? *in.boundaries : *found,
            in.needs, *arguments, in.options.arguments, out)
      .run();
  find_dependencies(in.data, out);
  assign_queues(in.costs, out);
  out.prices = estimate_times(out.steps, out.ids, in.costs.device_count());
  out.overlap = in.options.overlaps() && out.queues > 1;
  find_lifetimes(out);
  if (out.overlap) extend_for_overlap(out, in.costs.device_count());
  join_twins(out);
  size_slots(in.data, in.needs, out);
  return {};
}

STEPGRAPH_COLD constexpr Status pack_spaces(const LayoutInput& in, u64 runs, ScheduleData& out) {
  Aliaser aliaser(in.data, in.costs, in.options, out);
  for (u32 space = 0; space < count(out.spaces); ++space) {
    STEPGRAPH_TRY(ArenaPacker(in.data, in.costs, in.needs, in.options, out, SpaceId(space), runs)
                      .run(aliaser));
  }
  return {};
}

/// It gives a schedule even if a space is over its capacity: see `fits()`.
STEPGRAPH_COLD constexpr Result<Schedule> make_schedule(const LayoutInput& in,
                                                        RunsInFlight in_flight) {
  ScheduleData out;
  STEPGRAPH_TRY(write_steps(in, out));
  const u64 runs = runs_in_flight(in.options.objective, out.prices);
  STEPGRAPH_TRY(pack_spaces(in, runs, out));
  if (in_flight == RunsInFlight::enough_or_one && runs > 1 && !fits(out)) {
    ScheduleData one;
    if (write_steps(in, one) && pack_spaces(in, 1, one) && fits(one))
      return Schedule(std::move(one));
  }
  return Schedule(std::move(out));
}

/// A capacity with which the parts fit a space that they are over. A larger one may open further
/// banks, which pack differently, so this tries it.
STEPGRAPH_COLD constexpr u64 enough_for(const LayoutInput& in, SpaceId id, u64 needed) {
  CostTable costs = in.costs;
  ScheduleOptions options = in.options;
  for (u32 left = 16; left != 0 && banks_of(costs, options, id).size() > 1; --left) {
    if (id == host_space) options.arena_limit = needed;
    for (u32 device = 0; device < costs.device_count(); ++device) {
      if (costs.space_of(device) == id) costs.device(device).arena_capacity = needed;
    }
    if (arena_capacity(costs, options, id) != needed) break;  // The banks themselves are too small.
    const Result<Schedule> laid = make_schedule(
        {in.data, costs, in.parts, in.needs, options, in.boundaries}, RunsInFlight::enough);
    if (!laid || laid->records().spaces[id.value()].fits) break;
    needed = laid->records().spaces[id.value()].needed;
  }
  return needed;
}

/// Makes `laid`. Being over a capacity is an error too, after which `laid` shows by how much.
STEPGRAPH_COLD constexpr Status lay_out_within_capacities(const LayoutInput& in, Schedule& laid) {
  Result<Schedule> made = make_schedule(in, RunsInFlight::enough_or_one);
  STEPGRAPH_TRY(made);
  laid = std::move(*made);
  for (u32 index = 0; index < count(laid.records().spaces); ++index) {
    const SpaceRecord& space = laid.records().spaces[index];
    if (space.fits) continue;
    return over_capacity(in.data, in.costs, laid.view().records(), SpaceId(index),
                         enough_for(in, SpaceId(index), space.needed));
  }
  return {};
}

}  // namespace detail

/// Pure and deterministic. It checks `parts`, so they may come from anywhere.
constexpr Result<Schedule> lay_out(Graph graph, const CostTable& costs, const Partition& parts,
                                   const Needs& needs = {}, const ScheduleOptions& options = {}) {
  Schedule laid;
  STEPGRAPH_TRY(
      detail::lay_out_within_capacities({graph.data(), costs, parts, needs, options}, laid));
  return laid;
}

}  // namespace stepgraph
