// In which memory space values are made and read, across the edges of nested graphs.
#pragma once

#include <span>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/schedule/spaces.hpp"
#include "stepgraph/schedule/step_writer.hpp"

namespace stepgraph::detail {

/// Its members recurse as deep as control flow is nested, which the model limits.
class ValueSpaces {
 public:
  /// `arguments` has a space for each of the main graph's inputs and outputs.
  constexpr ValueSpaces(const GraphData& data, const CostTable& costs, const Partition& parts,
                        const Boundaries& boundaries, const StepWriter& writer,
                        std::span<const SpaceId> arguments)
      : data_(data),
        costs_(costs),
        parts_(parts),
        boundaries_(boundaries),
        writer_(writer),
        arguments_(arguments),
        home_(data.operands.size(), host_space) {
    const GraphRecord& main = data.graphs[0];
    for (u32 i = 0; i < count(main.inputs); ++i) home_[main.inputs[i]] = arguments[i];
    follow(0);
  }

  /// Where it first is. For the result of an `If` or a `While`, where that is put.
  constexpr SpaceId home(u32 operand) const { return home_[operand]; }

  /// Its home, if it can get into a given slot there with no trip through the host; else the host.
  constexpr SpaceId source(u32 operand) const {
    const u32 producer = data_.operands[operand].producer;
    const bool is_written = producer != none && (device_of(producer) != interpreted ||
                                                 !is_loop(data_.operations[producer]));
    return is_written || writer_.copies_within(home_[operand]) ? home_[operand] : host_space;
  }

  /// A device's memory with a capacity has no room for what has no bound, even if the values that
  /// it is given there have one.
  constexpr bool may_hold(SpaceId space, u32 operand) const {
    return space == host_space || data_.operands[operand].type.max_bytes() ||
           arena_capacity(costs_, {}, space) == unlimited;
  }

  /// Whether anything reads `operand` in `space`, in its own graph or in one that it is passed to.
  /// What is handed on, as an output or a carried value, counts as read on the host, unless it
  /// `stays` in a space that will read it later.
  constexpr bool is_read_in(u32 operand, SpaceId space, bool stays = false) const {
    if (data_.operands[operand].is_output &&
        (stays ? is_handed_out_to(operand, space) : space == host_space)) {
      return true;
    }
    u32 previous = none;
    for (const u32 reader : data_.readers[operand]) {
      if (reader == previous) continue;
      previous = reader;
      if (device_of(reader) == interpreted ? is_passed_to(reader, operand, space, stays)
                                           : writer_.space_of(device_of(reader)) == space) {
        return true;
      }
    }
    return false;
  }

 private:
  static constexpr bool is_loop(const OperationRecord& operation) {
    return operation.kind == OperationKind::while_loop;
  }
  constexpr u32 device_of(u32 operation) const {
    return parts_.device(boundaries_.part_of[operation]);
  }

  constexpr void follow(u32 graph) {
    for (const u32 id : data_.graphs[graph].order) {
      if (device_of(id) == interpreted) {
        follow_control(id);
        continue;
      }
      for (const u32 output : data_.writes[id]) {
        if (output != none) home_[output] = writer_.space_of(device_of(id));
      }
    }
  }

  constexpr void follow_control(u32 id) {
    const OperationRecord& operation = data_.operations[id];
    for (const u32 graph : {operation.first, operation.second}) {
      const Vector<u32>& inputs = data_.graphs[graph].inputs;
      for (u32 i = 0; i < count(inputs); ++i)
        home_[inputs[i]] = home_[data_.reads[id][i + data_.argument_offset(id)]];
      follow(graph);
    }
    const auto outputs = data_.writes[id];
    for (u32 i = 0; i < (is_loop(operation) ? operation.carried : count(outputs)); ++i) {
      const u32 second = data_.graphs[operation.second].outputs[i];
      if (is_loop(operation)) {
        if (data_.operands[second].producer == none) continue;
        if (may_hold(source(second), data_.graphs[operation.second].inputs[i]))
          home_[outputs[i]] = source(second);
        continue;
      }
      for (const SpaceId space :
           {source(second), source(data_.graphs[operation.first].outputs[i])}) {
        if (space != host_space && may_hold(space, outputs[i]) &&
            is_read_in(outputs[i], space, true))
          home_[outputs[i]] = space;
      }
    }
  }

  constexpr bool is_passed_to(u32 control, u32 operand, SpaceId space, bool stays) const {
    const OperationRecord& operation = data_.operations[control];
    const u32 offset = data_.argument_offset(control);
    for (u32 i = 0; i < count(data_.reads[control]); ++i) {
      if (data_.reads[control][i] != operand) continue;
      const bool needed =
          i < offset + (stays ? 0 : operation.carried)
              ? space == host_space
              : is_read_in(data_.graphs[operation.first].inputs[i - offset], space) ||
                    is_read_in(data_.graphs[operation.second].inputs[i - offset], space);
      if (needed) return true;
    }
    return false;
  }

  constexpr bool is_handed_out_to(u32 operand, SpaceId space) const {
    const GraphRecord& graph = data_.graphs[data_.operands[operand].graph];
    for (u32 i = 0; i < count(graph.outputs); ++i) {
      if (graph.outputs[i] != operand) continue;
      if (graph.parent == none) {
        if (arguments_[graph.inputs.size() + i] == space) return true;
      } else if (const OperationRecord& parent = data_.operations[graph.parent]; is_loop(parent)) {
        if (parent.second == data_.operands[operand].graph && i < parent.carried) return true;
      } else if (is_read_in(data_.writes[graph.parent][i], space, true)) {
        return true;
      }
    }
    for (const StateRecord& state : data_.states) {
      if (state.next == operand) return true;
    }
    return false;
  }

  const GraphData& data_;
  const CostTable& costs_;
  const Partition& parts_;
  const Boundaries& boundaries_;
  const StepWriter& writer_;
  std::span<const SpaceId> arguments_;
  Vector<SpaceId> home_;
};

}  // namespace stepgraph::detail
