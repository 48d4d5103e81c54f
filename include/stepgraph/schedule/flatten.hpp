// Turns a partition of nested graphs into one flat list of steps.
//
//   If:     IfStep, then branch, GotoStep, else branch
//   While:  copies in, condition, WhileStep, body, appends, GotoStep, copies out
#pragma once

#include <cstddef>
#include <span>

#include "stepgraph/core/compiler.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/model/type_relations.hpp"
#include "stepgraph/schedule/operand_locations.hpp"
#include "stepgraph/schedule/options.hpp"
#include "stepgraph/schedule/parts.hpp"
#include "stepgraph/schedule/value_spaces.hpp"

namespace stepgraph::detail {

class Flattener {
 public:
  constexpr Flattener(const GraphData& data, const CostTable& costs, const Partition& parts,
                      const Boundaries& boundaries, const Needs& needs,
                      std::span<const SpaceId> arguments, ArgumentMemory memory, ScheduleData& out)
      : data_(data),
        parts_(parts),
        boundaries_(boundaries),
        needs_(needs),
        out_(out),
        arguments_(arguments),
        memory_(memory),
        writer_(data, costs, out),
        spaces_(data, costs, parts, boundaries, writer_, arguments) {
    JaggedArray graph_of;
    for (u32 part = 0; part < parts.size(); ++part) {
      graph_of.push(data.operations[parts.operations(part)[0]].graph);
      graph_of.close();
    }
    parts_of_ = graph_of.inverted(count(data.graphs));
  }

  constexpr void run() {
    const GraphRecord& main = data_.graphs[0];
    Vector<u32> homes;  // For each input and output.
    for (u32 i = 0; i < count(arguments_); ++i) {
      homes.push_back(argument(i, host_space));
      if (arguments_[i] != host_space) continue;
      use_argument(i, homes[i]);
      if (memory_ != ArgumentMemory::caller) move_to_arena(out_.slots[homes[i]]);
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
    for (u32 i = 0; i < count(arguments_); ++i) {
      if (arguments_[i] != host_space) use_argument(i, homes[i] = argument(i, arguments_[i]));
    }
    write_graph(0, 1);
    for (u32 i = 0; i < count(main.outputs); ++i) {
      writer_.copy_to(main.outputs[i], homes[count(main.inputs) + i]);
    }
    for (u32 i = 0; i < count(data_.states); ++i) {
      writer_.copy_to(data_.states[i].next, first_state + (2 * i) + 1);
    }
    list_operand_slots(data_, table(), out_);
  }

 private:
  constexpr SlotTable& table() { return writer_.table(); }
  constexpr const TensorType& type_of(u32 operand) const { return data_.operands[operand].type; }

  /// Counts the inputs, and then the outputs.
  constexpr u32 argument(u32 index, SpaceId space) {
    const GraphRecord& main = data_.graphs[0];
    const bool is_input = index < main.inputs.size();
    const u32 position = is_input ? index : index - count(main.inputs);
    const u32 slot = table().make((is_input ? main.inputs : main.outputs)[position], space);
    out_.slots[slot].kind = is_input ? LocationKind::model_input : LocationKind::model_output;
    out_.slots[slot].position = position;
    return slot;
  }

  constexpr void use_argument(u32 index, u32 slot) {
    if (index < data_.graphs[0].inputs.size())
      return table().record(out_.slots[slot].operand, slot);
    table().prefer_slot(out_.slots[slot].operand, slot);
  }

  /// It becomes a temporary that the caller writes before the first call, or reads after the last.
  constexpr void move_to_arena(SlotRecord& slot) const {
    const bool is_input = slot.kind == LocationKind::model_input;
    slot.kind = LocationKind::static_temporary;
    slot.shared = false;
    slot.kept = !is_input || memory_ == ArgumentMemory::arena;
    if (is_input) slot.life = {0, 1};
  }

  constexpr SpaceId carried_in(u32 current, u32 next) {
    const SpaceId space = spaces_.source(next);
    return table().can_prefer_slot(next, space) && spaces_.may_hold(space, current) ? space
                                                                                    : host_space;
  }

  /// Twin slots, in the space where the next value is made. Returns the first, which is read.
  constexpr u32 carry(u32 current, u32 next) {
    const SpaceId space = carried_in(current, next);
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
      if (parts_.device(part) == interpreted) prefer_carried_slots(parts_.operations(part)[0]);
    }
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

  /// A first value that nothing needs once the loop has started is written where the loop carries
  /// it, if that is in a device's own memory.
  constexpr void prefer_carried_slots(u32 id) {
    const GraphRecord& body = data_.graphs[data_.operations[id].second];
    for (u32 i = 0; i < data_.operations[id].carried; ++i) {
      const u32 first = data_.reads[id][i];
      const SpaceId space = carried_in(body.inputs[i], body.outputs[i]);
      if (space == host_space || !table().can_prefer_slot(first, space)) continue;
      u32 late_reads = data_.operands[first].is_output ? 1 : 0;
      for (const u32 reader : data_.readers[first])
        late_reads +=
            reader != id && boundaries_.part_of[reader] > boundaries_.part_of[id] ? 1U : 0U;
      for (const u32 input : data_.reads[id]) late_reads += input == first ? 1U : 0U;
      if (late_reads != 1 || !covers(type_of(body.inputs[i]), type_of(first))) continue;
      table().record(body.inputs[i], carry(body.inputs[i], body.outputs[i]));
      table().prefer_slot(first, table().any_slot(body.inputs[i]));
    }
  }

  constexpr bool narrows(u32 outer, u32 inner) const {
    return data_.operands[inner].constant == none && !covers(type_of(inner), type_of(outer));
  }

  /// An input that is declared narrower than its argument gets a copy, which checks the shape.
  constexpr void pass(u32 outer, u32 inner) {
    if (narrows(outer, inner)) {
      const u32 from = writer_.ensure_in(outer, host_space);
      writer_.copy({from, outer}, {table().slot_to_write(inner, host_space), inner});
    } else if (data_.operands[inner].constant == none) {
      table().inherit(inner, outer);
    }
  }

  STEPGRAPH_COLD constexpr void write_if(u32 id, double runs) {
    const OperationRecord& operation = data_.operations[id];
    const auto inputs = data_.reads[id];
    const Use condition{writer_.ensure_in(inputs[0], host_space), inputs[0]};
    // Later steps rely on any copy of an outer operand, so none may be made within a branch.
    for (const u32 branch : {operation.first, operation.second}) {
      for (u32 i = 1; i < count(inputs); ++i) {
        if (narrows(inputs[i], data_.graphs[branch].inputs[i - 1]))
          writer_.ensure_in(inputs[i], host_space);
      }
    }
    Vector<u32> results;
    for (const u32 output : data_.writes[id])
      results.push_back(table().slot_to_write(output, spaces_.home(output)));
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

  /// What does not change in a loop goes to each space that needs it before the loop starts.
  constexpr void pass_invariants(u32 id, const GraphRecord& graph) {
    for (u32 i = data_.operations[id].carried; i < count(graph.inputs); ++i) {
      const u32 outer = data_.reads[id][i];
      const u32 inner = graph.inputs[i];
      if (data_.operands[inner].constant != none) continue;
      const bool shared = covers(type_of(inner), type_of(outer));
      if (!shared) pass(outer, inner);
      for (const SpaceId space : table().spaces()) {
        if (spaces_.is_read_in(inner, space)) writer_.ensure_in(shared ? outer : inner, space);
      }
      if (shared) pass(outer, inner);
    }
  }

  /// A stack grows row by row, so it can only be written into a slot of its own type.
  constexpr Use stack_for(u32 output) {
    const u32 preferred = table().preferred_slot(output, host_space);
    const bool direct = preferred != none && out_.slots[preferred].operand == output;
    const u32 slot = direct ? preferred : table().make(output, host_space);
    out_.slots[slot].shared = true;
    table().record(output, slot);
    return {slot, output};
  }

  STEPGRAPH_COLD constexpr void write_while(u32 id, double runs) {
    const OperationRecord& loop = data_.operations[id];
    const GraphRecord& condition = data_.graphs[loop.first];
    const GraphRecord& body = data_.graphs[loop.second];
    const auto outputs = data_.writes[id];
    const double trips = rounded_product(runs, static_cast<double>(loop.expected_trips));

    pass_invariants(id, condition);
    pass_invariants(id, body);
    Vector<Use> carried;
    Vector<Use> swapped;
    for (u32 i = 0; i < loop.carried; ++i) {
      const bool changes = body.outputs[i] != body.inputs[i];
      u32 slot = table().any_slot(body.inputs[i]);
      if (slot == none) {
        slot = changes ? carry(body.inputs[i], body.outputs[i])
                       : table().make(body.inputs[i], host_space);
      }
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
    const Use goes_on{writer_.ensure_in(condition.outputs[0], host_space), condition.outputs[0]};
    const u32 test = writer_.control(StepKind::while_loop, CallKind::loop, id, control_cost,
                                     std::span(&goes_on, 1), stacks);
    write_graph(loop.second, trips);
    for (u32 i = 0; i < count(outputs); ++i) {
      const u32 result = body.outputs[i];
      if (i >= loop.carried) {
        writer_.copy({writer_.ensure_in(result, host_space), result}, stacks[i - loop.carried],
                     test);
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
      // On the host, a copy is cheap, and frees both twins.
      if (!out_.slots[carried[i].slot].is_on_host() &&
          covers(type_of(outputs[i]), type_of(body.inputs[i]))) {
        table().record(outputs[i], carried[i].slot);
      } else {
        writer_.copy(carried[i], {table().slot_to_write(outputs[i], host_space), outputs[i]});
      }
    }
  }

  const GraphData& data_;
  const Partition& parts_;
  const Boundaries& boundaries_;
  const Needs& needs_;
  ScheduleData& out_;
  std::span<const SpaceId> arguments_;
  ArgumentMemory memory_;
  StepWriter writer_;
  ValueSpaces spaces_;
  JaggedArray parts_of_;
};

}  // namespace stepgraph::detail
