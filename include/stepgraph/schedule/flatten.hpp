// Turns a partition of nested graphs into one flat list of steps.
//
//   If:     IfStep, then branch, GotoStep, else branch
//   While:  copies in, condition, WhileStep, body, appends, GotoStep, copies out
#pragma once

#include <cstddef>
#include <span>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/model/type_relations.hpp"
#include "stepgraph/schedule/operand_locations.hpp"
#include "stepgraph/schedule/partition.hpp"
#include "stepgraph/schedule/step_writer.hpp"

namespace stepgraph::detail {

class Flattener {
 public:
  constexpr Flattener(const GraphData& data, const CostTable& costs, const Partition& parts,
                      const Boundaries& boundaries, const Needs& needs, ScheduleData& out)
      : data_(data),
        parts_(parts),
        boundaries_(boundaries),
        needs_(needs),
        out_(out),
        writer_(data, costs, out) {
    JaggedArray graph_of;
    for (u32 part = 0; part < parts.size(); ++part) {
      graph_of.push(data.operations[parts.operations(part)[0]].graph);
      graph_of.close();
    }
    parts_of_ = graph_of.inverted(count(data.graphs));
  }

  constexpr void run() {
    const GraphRecord& main = data_.graphs[0];
    for (u32 i = 0; i < count(main.inputs); ++i) {
      table().record(main.inputs[i], argument(LocationKind::model_input, i, main.inputs[i], host));
    }
    for (u32 i = 0; i < count(main.outputs); ++i) {
      table().prefer_slot(main.outputs[i],
                          argument(LocationKind::model_output, i, main.outputs[i], host));
    }
    const u32 first_state = count(out_.slots);
    for (u32 i = 0; i < count(data_.states); ++i) {
      const StateRecord& state = data_.states[i];
      const u32 current = carry(state.current, state.next);
      table().record(state.current, current);
      for (const u32 slot : {current, current + 1}) {
        out_.slots[slot].kind = LocationKind::state;
        out_.slots[slot].position = i;
      }
    }
    write_graph(0, 1);
    for (u32 i = 0; i < count(main.outputs); ++i) {
      writer_.copy_to(main.outputs[i], count(main.inputs) + i);
    }
    for (u32 i = 0; i < count(data_.states); ++i) {
      writer_.copy_to(data_.states[i].next, first_state + (2 * i) + 1);
    }
    for (const u32 space : table().spaces()) out_.arenas.push_back({.device = space});
    list_operand_slots(data_, table(), out_);
  }

 private:
  constexpr SlotTable& table() { return writer_.table(); }
  constexpr const TensorType& type_of(u32 operand) const { return data_.operands[operand].type; }
  constexpr u32 device_of(u32 operation) const {
    return parts_.device(boundaries_.part_of[operation]);
  }

  constexpr u32 argument(LocationKind kind, u32 position, u32 operand, u32 space) {
    const u32 slot = table().make(operand, space);
    out_.slots[slot].kind = kind;
    out_.slots[slot].position = position;
    return slot;
  }

  /// Twin slots, in the space where the next value is made. Returns the first, which is read.
  constexpr u32 carry(u32 current, u32 next) {
    const u32 producer = data_.operands[next].producer;
    const u32 made_in = producer == none ? host : table().space_of(device_of(producer));
    const u32 space = table().can_prefer_slot(next, made_in) ? made_in : host;
    const u32 first = table().make(current, space);
    const u32 second = table().make(current, space);
    out_.slots[first].twin = second;
    out_.slots[second].twin = first;
    out_.slots[first].swapped = out_.slots[second].swapped = true;
    table().prefer_slot(next, second);
    return first;
  }

  // These recurse as deep as control flow is nested, which the model limits.
  constexpr void write_graph(u32 graph, double runs) {
    writer_.enter(graph, runs);
    for (const u32 part : parts_of_[graph]) {
      const u32 first = parts_.operations(part)[0];
      if (parts_.device(part) != interpreted) {
        writer_.execute(parts_, part, boundaries_,
                        needs_.steps.empty() ? StepNeeds() : needs_.steps[part]);
      } else if (data_.operations[first].kind == OperationKind::if_then_else) {
        write_if(first, runs);
      } else {
        write_while(first, runs);
      }
    }
  }

  constexpr bool narrows(u32 outer, u32 inner) const {
    return data_.operands[inner].constant == none && !covers(type_of(inner), type_of(outer));
  }

  /// An input that is declared narrower than its argument gets a copy, which checks the shape.
  constexpr void pass(u32 outer, u32 inner) {
    if (narrows(outer, inner)) {
      const u32 from = writer_.ensure_in(outer, host);
      writer_.copy({from, outer}, {table().slot_to_write(inner, host), inner});
    } else if (data_.operands[inner].constant == none) {
      table().inherit(inner, outer);
    }
  }

  [[gnu::cold]] constexpr void write_if(u32 id, double runs) {
    const OperationRecord& operation = data_.operations[id];
    const auto inputs = data_.reads[id];
    const Use condition{writer_.ensure_in(inputs[0], host), inputs[0]};
    // Later steps rely on any copy of an outer operand, so none may be made within a branch.
    for (const u32 branch : {operation.first, operation.second}) {
      for (u32 i = 1; i < count(inputs); ++i) {
        if (narrows(inputs[i], data_.graphs[branch].inputs[i - 1]))
          writer_.ensure_in(inputs[i], host);
      }
    }
    Vector<u32> results;
    for (const u32 output : data_.writes[id])
      results.push_back(table().slot_to_write(output, host));
    const auto write_branch = [&](u32 index) {
      const GraphRecord& branch = data_.graphs[index];
      writer_.enter(index, runs / 2);
      for (u32 i = 0; i < count(branch.inputs); ++i) pass(inputs[i + 1], branch.inputs[i]);
      for (u32 i = 0; i < count(results); ++i) table().prefer_slot(branch.outputs[i], results[i]);
      write_graph(index, runs / 2);
      for (u32 i = 0; i < count(results); ++i) writer_.copy_to(branch.outputs[i], results[i]);
    };
    const u32 test = writer_.control(StepKind::if_then_else, CallKind::branch, id, control_cost,
                                     std::span(&condition, 1), {});
    write_branch(operation.first);
    const u32 skip = writer_.control(StepKind::go_to, CallKind::jump, id, {}, {}, {});
    out_.calls[test].target = writer_.next_call();
    write_branch(operation.second);
    out_.calls[skip].target = writer_.next_call();
    writer_.mark_barrier();
    writer_.enter(operation.graph, runs);
  }

  /// Whether anything reads `operand` in `space`, in its own graph or in one that it is passed to.
  constexpr bool is_read_in(u32 operand, u32 space) {
    if (data_.operands[operand].is_output && space == host) return true;
    u32 previous = none;
    for (const u32 reader : data_.readers[operand]) {
      if (reader == previous) continue;
      previous = reader;
      if (device_of(reader) == interpreted ? is_passed_to(reader, operand, space)
                                           : table().space_of(device_of(reader)) == space) {
        return true;
      }
    }
    return false;
  }

  constexpr bool is_passed_to(u32 control, u32 operand, u32 space) {
    const OperationRecord& operation = data_.operations[control];
    const u32 offset = data_.argument_offset(control);
    for (u32 i = 0; i < count(data_.reads[control]); ++i) {
      if (data_.reads[control][i] != operand) continue;
      const bool needed =
          i < offset + operation.carried
              ? space == host
              : is_read_in(data_.graphs[operation.first].inputs[i - offset], space) ||
                    is_read_in(data_.graphs[operation.second].inputs[i - offset], space);
      if (needed) return true;
    }
    return false;
  }

  /// What does not change in a loop goes to each space that needs it before the loop starts.
  constexpr void pass_invariants(u32 id, const GraphRecord& graph) {
    for (u32 i = data_.operations[id].carried; i < count(graph.inputs); ++i) {
      const u32 outer = data_.reads[id][i];
      const u32 inner = graph.inputs[i];
      if (data_.operands[inner].constant != none) continue;
      const bool shared = covers(type_of(inner), type_of(outer));
      if (!shared) pass(outer, inner);
      for (const u32 space : table().spaces()) {
        if (is_read_in(inner, space)) writer_.ensure_in(shared ? outer : inner, space);
      }
      if (shared) pass(outer, inner);
    }
  }

  /// A stack grows row by row, so it can only be written into a slot of its own type.
  constexpr Use stack_for(u32 output) {
    const u32 preferred = table().preferred_slot(output, host);
    const bool direct = preferred != none && out_.slots[preferred].operand == output;
    const u32 slot = direct ? preferred : table().make(output, host);
    out_.slots[slot].shared = true;
    table().record(output, slot);
    return {slot, output};
  }

  [[gnu::cold]] constexpr void write_while(u32 id, double runs) {
    const OperationRecord& loop = data_.operations[id];
    const GraphRecord& condition = data_.graphs[loop.first];
    const GraphRecord& body = data_.graphs[loop.second];
    const auto outputs = data_.writes[id];
    const double trips = runs * static_cast<double>(loop.expected_trips);

    pass_invariants(id, condition);
    pass_invariants(id, body);
    Vector<Use> carried;
    Vector<Use> swapped;
    for (u32 i = 0; i < loop.carried; ++i) {
      const bool changes = body.outputs[i] != body.inputs[i];
      const u32 slot =
          changes ? carry(body.inputs[i], body.outputs[i]) : table().make(body.inputs[i], host);
      writer_.copy_to(data_.reads[id][i], slot);
      table().record(body.inputs[i], slot);
      carried.push_back({slot, body.inputs[i]});
      if (changes) swapped.push_back(carried.back());
    }
    Vector<Use> stacks;
    for (u32 i = loop.carried; i < count(outputs); ++i) stacks.push_back(stack_for(outputs[i]));

    const u32 head = writer_.next_call();
    writer_.mark_barrier();
    writer_.enter(loop.first, trips + runs);
    for (u32 i = 0; i < loop.carried; ++i) pass(body.inputs[i], condition.inputs[i]);
    write_graph(loop.first, trips + runs);
    const Use goes_on{writer_.ensure_in(condition.outputs[0], host), condition.outputs[0]};
    const u32 test = writer_.control(StepKind::while_loop, CallKind::loop, id, control_cost,
                                     std::span(&goes_on, 1), stacks);
    write_graph(loop.second, trips);
    for (u32 i = 0; i < count(outputs); ++i) {
      const u32 result = body.outputs[i];
      if (i >= loop.carried) {
        writer_.copy({writer_.ensure_in(result, host), result}, stacks[i - loop.carried], test);
      } else if (result != body.inputs[i]) {
        writer_.copy_to(result, out_.slots[carried[i].slot].twin);
      }
    }
    const u32 back = writer_.control(StepKind::go_to, CallKind::jump, id, {}, {}, swapped);
    out_.calls[back].target = head;
    out_.calls[test].target = writer_.next_call();

    writer_.enter(loop.graph, runs);
    for (u32 i = 0; i < loop.carried; ++i) {
      if (data_.readers[outputs[i]].empty() && !data_.operands[outputs[i]].is_output) continue;
      writer_.copy(carried[i], {table().slot_to_write(outputs[i], host), outputs[i]});
    }
  }

  const GraphData& data_;
  const Partition& parts_;
  const Boundaries& boundaries_;
  const Needs& needs_;
  ScheduleData& out_;
  StepWriter writer_;
  JaggedArray parts_of_;
};

}  // namespace stepgraph::detail
