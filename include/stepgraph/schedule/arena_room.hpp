// The bytes that operands take in each memory space, and the room that placement has for them.
#pragma once

#include <algorithm>
#include <span>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/schedule/needs.hpp"
#include "stepgraph/schedule/sharing.hpp"
#include "stepgraph/schedule/spaces.hpp"
#include "stepgraph/solve/placement_problem.hpp"

namespace stepgraph::detail {

/// What placement may use of one space, in one run.
struct Room {
  u64 bytes = unlimited;
  bool counts_inner = false;  ///< What a prepared step keeps to itself counts too, as its scratch.
};

/// Adds the arenas to the placement problems of a model's graphs.
class ArenaRoom {
 public:
  /// `rooms` is for each space, and `arguments` is from `argument_spaces()`. Of `needs`, only the
  /// stored sizes count.
  constexpr ArenaRoom(const GraphData& data, const CostTable& costs, const ScheduleOptions& options,
                      const Needs& needs, std::span<const Room> rooms,
                      std::span<const SpaceId> arguments)
      : data_(data),
        costs_(costs),
        options_(options),
        needs_(needs),
        rooms_(rooms),
        arguments_(arguments),
        sharing_(data, costs, options),
        peaks_(data.graphs.size(), Vector<u64>(rooms.size())) {
    for (const OperationRecord& each : data.operations)
      has_effects_ = has_effects_ || each.traits.side_effects;
  }

  /// The graphs nested in this one have been noted, and the problem has all its costs.
  constexpr void describe(u32 graph, const JaggedArray& nodes, PlacementProblem& problem) const {
    problem.keeps_order = !options_.reorder;
    if (graph == 0 && options_.arguments == ArgumentMemory::arena) {
      for (const u32 input : data_.graphs[0].inputs) problem.values[input].lasts = true;
    }
    problem.footprints.resize(problem.node_cost.size());
    for (u32 index = 0; index < count(rooms_); ++index) {
      if (rooms_[index].bytes == unlimited) continue;
      const SpaceId space(index);
      problem.arenas.push_back(arena_of(graph, space));
      PlacementProblem::Arena& arena = problem.arenas.back();
      arena.value_bytes.resize(problem.values.size());
      for (u32 node = 0; node < nodes.size(); ++node) {
        const OperationRecord& first = data_.operations[nodes[node][0]];
        if (first.kind == OperationKind::ordinary) continue;
        arena.nested_bytes.resize(nodes.size());
        arena.nested_bytes[node] =
            (std::max)(peaks_[first.first][index], peaks_[first.second][index]);
        // Interpreted in this space, the operation has its operands here, which its graphs count
        // too.
        for (u32 device = costs_.device_count() + 1; device < count(problem.devices); ++device) {
          if (problem.devices[device].memory == arena.memory &&
              problem.node_cost[(node * problem.devices.size()) + device] != impossible) {
            arena.nested_bytes[node] -=
                (std::min)(arena.nested_bytes[node], operand_bytes(nodes[node][0], arena));
          }
        }
      }
      for (u32 device = 0; device < costs_.device_count(); ++device) {
        if (costs_.space_of(device) != space) continue;
        const bool is_whole = costs_.device(device).takes_whole_steps;
        problem.devices[device].takes_whole_steps = is_whole && !rooms_[index].counts_inner;
        if (!is_whole) add_footprints(graph, nodes, device, problem);
        // With no room at all, even a step without operands must leave: it may ask for scratch.
        for (u32 node = 0; is_whole && rooms_[index].bytes == 0 && node < nodes.size(); ++node)
          problem.footprints[(node * problem.devices.size()) + device].scratch = 1;
      }
    }
  }

  /// `peaks` are for the arenas of the graph's problem.
  constexpr void note(u32 graph, std::span<const u64> peaks) {
    for (u32 index = 0, arena = 0; index < count(rooms_); ++index) {
      if (rooms_[index].bytes != unlimited) peaks_[graph][index] = peaks[arena++];
    }
  }

  /// For each space with a limit, the most bytes that placement counted there.
  constexpr const Vector<u64>& peaks() const { return peaks_[0]; }

 private:
  /// So that the bytes of a graph add up within the problem's limit.
  constexpr u64 clamped(u64 bytes) const {
    return (std::min)(bytes, (u64{1} << 53U) / (data_.operands.size() + data_.operations.size()));
  }

  constexpr u64 operand_bytes(u32 id, const PlacementProblem::Arena& arena) const {
    const u32 first = data_.graphs[data_.operations[id].graph].first_operand;
    u64 total = 0;
    for (const std::span<const u32> operands : {data_.reads[id], data_.writes[id]}) {
      for (const u32 operand : operands)
        total += operand == none ? 0 : arena.value_bytes[operand - first];
    }
    return total;
  }

  constexpr u64 padding_of(SpaceId space) const {
    u64 padding = 1;
    for (u32 device = 0; device < costs_.device_count(); ++device) {
      if (costs_.space_of(device) == space)
        padding = (std::max)(padding, costs_.device(device).preference.padding);
    }
    return padding;
  }

  constexpr PlacementProblem::Arena arena_of(u32 index, SpaceId space) const {
    const GraphRecord& graph = data_.graphs[index];
    PlacementProblem::Arena arena{costs_.space(space).device.value_or(none),
                                  rooms_[space.value()].bytes};
    const u64 padding = padding_of(space);
    u64 largest_bank = 0;
    for (const u64 bank : banks_of(costs_, options_, space))
      largest_bank = (std::max)(largest_bank, bank);
    for (u32 value = 0; value < graph.operand_count; ++value) {
      const TensorType& type = data_.operands[graph.first_operand + value].type;
      u64 bytes = type.max_bytes().value_or(0);
      if (type.max_bytes() && space != host_space && needs_.stored_size != nullptr)
        bytes =
            needs_.stored_size(needs_.context, arena.memory, type.element_type(), type.maxima());
      bytes = round_up(bytes, padding);
      if (bytes > largest_bank) bytes = (std::max)(bytes, arena.capacity + 1);
      arena.value_bytes.push_back(clamped(bytes));
    }
    leave_out_arguments(index, space, arena);
    return arena;
  }

  /// The main graph's are usually outside the arena: free on the host, and always there if they are
  /// resident. On the host, the graph around a nested one counts all but its carried values.
  constexpr void leave_out_arguments(u32 index, SpaceId space,
                                     PlacementProblem::Arena& arena) const {
    const GraphRecord& graph = data_.graphs[index];
    const u32 inputs = count(graph.inputs);
    const bool is_loop =
        index != 0 && data_.operations[graph.parent].kind == OperationKind::while_loop;
    const bool is_body = is_loop && data_.operations[graph.parent].second == index;
    for (u32 i = is_body ? data_.operations[graph.parent].carried : 0;
         i < inputs + (is_loop ? 0 : graph.outputs.size()); ++i) {
      if (space != (index == 0 ? arguments_[i] : host_space)) continue;
      if (index == 0 && space == host_space && options_.arguments != ArgumentMemory::caller)
        continue;
      u64& bytes = arena.value_bytes[(i < inputs ? graph.inputs[i] : graph.outputs[i - inputs]) -
                                     graph.first_operand];
      if (space != host_space) arena.capacity -= (std::min)(bytes, arena.capacity);
      bytes = 0;
    }
    for (const StateRecord& state : data_.states) {
      if (index == 0 && space == host_space)
        arena.value_bytes[state.current - graph.first_operand] = 0;
    }
  }

  /// For the last of the problem's arenas.
  constexpr void add_footprints(u32 graph, const JaggedArray& nodes, u32 device,
                                PlacementProblem& problem) const {
    const DeviceProfile& profile = costs_.device(device);
    bool after_effect = graph != 0 && has_effects_;
    for (u32 node = 0; node < nodes.size(); ++node) {
      PlacementProblem::Footprint& footprint =
          problem.footprints[(node * problem.devices.size()) + device];
      if (nodes[node].size() == 1 && costs_.supports(nodes[node][0], device)) {
        footprint = best_sharing(nodes[node][0], device, !(profile.may_be_redone && after_effect),
                                 problem.arenas.back());
      }
      for (const u32 id : nodes[node]) {
        after_effect = after_effect || data_.operations[id].traits.side_effects;
        const u64 scratch = round_up(costs_.scratch_bytes(id, device), profile.preference.padding);
        if (!footprint.is_view) footprint.scratch = (std::max)(footprint.scratch, clamped(scratch));
      }
    }
  }

  /// Of the inputs that would do, takes the one that is likeliest to die there.
  constexpr PlacementProblem::Footprint best_sharing(u32 id, u32 device, bool may_overwrite,
                                                     const PlacementProblem::Arena& arena) const {
    const u32 first = data_.graphs[data_.operations[id].graph].first_operand;
    PlacementProblem::Footprint best;
    u64 least_doubt = unlimited;
    for (const u32 input : data_.reads[id]) {
      const u64 shared = sharing_.shared_bytes(id, device, input);
      if (shared == 0) continue;
      const u32 result = data_.writes[id][0] - first;
      const u64 most = (std::min)(arena.value_bytes[input - first], arena.value_bytes[result]);
      const bool is_view = sharing_.is_view(id, device, input);
      const bool is_whole = is_view || sharing_.runs_in_place(id, device, input);
      const std::span<const u32> readers = data_.readers[input];
      const bool outlives = readers.back() != id || data_.operands[input].is_output;
      const u64 doubt = is_view ? 0 : readers.size() + (outlives ? u64{none} : 0);
      if (most == 0 || doubt >= least_doubt || !(is_view || may_overwrite)) continue;
      least_doubt = doubt;
      best = {0, input - first, result, is_whole ? most : (std::min)(most, shared), is_view};
    }
    return best;
  }

  const GraphData& data_;
  const CostTable& costs_;
  const ScheduleOptions& options_;
  const Needs& needs_;
  std::span<const Room> rooms_;
  std::span<const SpaceId> arguments_;
  Sharing sharing_;
  Vector<Vector<u64>> peaks_;  // For each graph and space.
  bool has_effects_ = false;
};

}  // namespace stepgraph::detail
