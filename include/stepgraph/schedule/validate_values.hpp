// Runs a schedule on symbols, to see that every read finds the value that the model says it should.
// Both branches of an `If` are run. A loop is run once on fresh symbols, which proves it for any
// number of trips.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "stepgraph/schedule/validate_contents.hpp"

namespace stepgraph::detail::validation {

class SymbolicRun {
 public:
  constexpr SymbolicRun(const Subject& subject, Contents& contents)
      : subject_(subject),
        data_(subject.data),
        calls_(subject.all.calls),
        contents_(contents),
        value_(data_.operands.size()),
        argument_(data_.operands.size(), none),
        known_in_(data_.operands.size(), none),
        turn_(data_.operations.size()),
        test_of_(data_.operations.size(), none) {
    for (u32 id = 0; id < count(value_); ++id) {
      const u32 constant = data_.operands[id].constant;
      value_[id] = constant == none ? id : count(value_) + constant;
    }
    for (const GraphRecord& graph : data_.graphs) {
      if (graph.parent == none) continue;
      const OperationRecord& parent = data_.operations[graph.parent];
      if (parent.kind != OperationKind::while_loop) continue;
      for (u32 i = parent.carried; i < count(graph.inputs); ++i) {
        argument_[graph.inputs[i]] = data_.reads[graph.parent][i];
      }
    }
    for (u32 tick = 0; tick < count(calls_); ++tick) {
      const CallRecord& call = calls_[tick];
      if (call.kind == CallKind::loop) test_of_[call.operation] = tick;
      if (call.kind == CallKind::jump && call.target <= tick) {
        loops_.push_back({call.target, tick + 1});
      }
    }
    std::sort(loops_.begin(), loops_.end(), [](Range a, Range b) {
      return a.begin != b.begin ? a.begin < b.begin : a.end > b.end;
    });
  }

  constexpr Status run() {
    const auto slots = subject_.all.slots;
    const std::vector<u32> arguments = subject_.argument_slots();
    const u32 inputs = count(data_.graphs[0].inputs);
    for (u32 i = 0; i < inputs; ++i) {
      contents_.preset(arguments[i], value_[slots[i].operand]);
      contents_.need(arguments[i], {0, 1});
    }
    for (u32 index = 0; index < count(slots); ++index) {
      const SlotRecord& slot = slots[index];
      if (slot.kind == LocationKind::constant ||
          (slot.kind == LocationKind::state && index < slot.twin)) {
        contents_.preset(index, value_[slot.operand]);
      }
    }
    STEPGRAPH_TRY(run_graph(0, {0, count(calls_)}));
    u32 slot = 0;
    for (; slot < count(arguments); ++slot) {
      if (slot < inputs && !slots[slot].kept) continue;
      const Use result{arguments[slot], slots[slot].operand};
      STEPGRAPH_TRY(compare(contents_.peek(result.slot), result, none));
      contents_.need(result.slot, {none, count(calls_)});
    }
    for (const StateRecord& state : data_.states) {
      STEPGRAPH_TRY(compare(contents_.peek(slot + 1), {slot + 1, state.next}, none));
      slot += 2;
    }
    return {};
  }

 private:
  template <class... Parts>
  constexpr Error wrong(u32 tick, const Parts&... parts) const {
    return fault(contents_.at(tick), " ", parts...);
  }

  constexpr Status compare(u32 found, Use use, u32 tick) const {
    if (found == value_[use.operand]) return {};
    return wrong(tick, "needs ", data_.describe_operand(use.operand), " in ",
                 subject_.name(use.slot), ", which does not hold it");
  }

  constexpr Status expect(u32 slot, u32 operand, u32 tick) {
    return compare(contents_.read(slot, tick), {slot, operand}, tick);
  }

  /// A nested graph's input is its argument under another name.
  constexpr void bind(u32 inner, u32 outer) {
    if (data_.operands[inner].constant == none) value_[inner] = value_[outer];
  }

  constexpr Status take_turn(u32 id, u32 graph, u32 tick) {
    if (data_.operations[id].graph != graph || turn_[id] != 0) {
      return wrong(tick, "runs ", data_.describe_operation(id), " twice, or in another graph");
    }
    turn_[id] = ++turns_;
    return {};
  }

  // These recurse as deep as the model's control flow is nested.
  constexpr Status run_graph(u32 graph, Range range) {
    for (u32 tick = range.begin; tick < range.end;) {
      if (next_loop_ < loops_.size() && loops_[next_loop_].begin == tick) {
        const Range loop = loops_[next_loop_++];
        if (loop.end > range.end) return wrong(tick, "starts a loop that leaves its graph");
        STEPGRAPH_TRY(run_while(graph, loop));
        tick = loop.end;
      } else if (calls_[tick].kind == CallKind::branch) {
        STEPGRAPH_TRY(run_if(graph, tick, range.end));
        tick = calls_[calls_[tick].target - 1].target;
      } else {
        STEPGRAPH_TRY(run_call(graph, tick++));
      }
    }
    u32 last_effect = 0;
    for (const u32 id : data_.graphs[graph].order) {
      if (turn_[id] == 0) return fault(data_.describe_operation(id), " never runs");
      if (!data_.operations[id].traits.side_effects) continue;
      if (turn_[id] < last_effect) {
        return fault("the side effect of ", data_.describe_operation(id), " is out of order");
      }
      last_effect = turn_[id];
    }
    return {};
  }

  constexpr Status run_if(u32 graph, u32 test, u32 limit) {
    const u32 id = calls_[test].operation;
    const OperationRecord& operation = data_.operations[id];
    const u32 middle = calls_[test].target;
    if (operation.kind != OperationKind::if_then_else || middle < test + 2 || middle > limit ||
        calls_[middle - 1].kind != CallKind::jump || calls_[middle - 1].writes.size() != 0 ||
        calls_[middle - 1].target < middle || calls_[middle - 1].target > limit) {
      return wrong(test, "does not start two branches");
    }
    const u32 end = calls_[middle - 1].target;
    STEPGRAPH_TRY(take_turn(id, graph, test));
    STEPGRAPH_TRY(expect(subject_.reads(calls_[test])[0].slot, data_.reads[id][0], test));

    std::array<std::vector<Contents::Held>, 2> left;
    for (const u32 side : {0U, 1U}) {
      const u32 branch = side == 0 ? operation.first : operation.second;
      const auto& inputs = data_.graphs[branch].inputs;
      for (u32 i = 0; i < count(inputs); ++i) bind(inputs[i], data_.reads[id][i + 1]);
      contents_.open_scope();
      STEPGRAPH_TRY(
          run_graph(branch, side == 0 ? Range{test + 1, middle - 1} : Range{middle, end}));
      left[side] = contents_.close_scope();
    }
    merge(id, left[0], left[1]);
    return {};
  }

  /// A slot holds an `If`'s result if each branch has left its own result there.
  constexpr void merge(u32 id, std::span<const Contents::Held> first,
                       std::span<const Contents::Held> second) {
    const OperationRecord& operation = data_.operations[id];
    using Choice = std::array<u32, 3>;  // Each branch's value, then the result.
    std::vector<Choice> choices;
    for (u32 i = 0; i < count(data_.writes[id]); ++i) {
      choices.push_back({value_[data_.graphs[operation.first].outputs[i]],
                         value_[data_.graphs[operation.second].outputs[i]], data_.writes[id][i]});
    }
    std::sort(choices.begin(), choices.end());
    const auto value_of = [&](u32 a, u32 b) {
      if (a == b) return a;
      const auto found = std::lower_bound(choices.begin(), choices.end(), Choice{a, b, 0});
      return found != choices.end() && (*found)[0] == a && (*found)[1] == b ? (*found)[2] : none;
    };
    for (const Choice& choice : choices) value_[choice[2]] = value_of(choice[0], choice[1]);
    for (const Contents::Held held : first) {
      const auto other = std::lower_bound(second.begin(), second.end(), held);
      if (other == second.end() || other->slot != held.slot) continue;
      contents_.rename(held.slot, value_of(held.value, other->value));
    }
  }

  constexpr Status run_while(u32 graph, Range range) {
    const u32 back = range.end - 1;
    const u32 id = calls_[back].operation;
    const OperationRecord& loop = data_.operations[id];
    const u32 test = test_of_[id];
    if (loop.kind != OperationKind::while_loop || test < range.begin || test >= back ||
        calls_[test].target != range.end ||
        calls_[test].writes.size() != data_.writes[id].size() - loop.carried) {
      return wrong(back, "does not end a loop");
    }
    STEPGRAPH_TRY(take_turn(id, graph, test));
    const GraphRecord& condition = data_.graphs[loop.first];
    const GraphRecord& body = data_.graphs[loop.second];
    const Result<std::vector<u32>> carried = enter_while(id, range);
    if (!carried) return carried.error();

    for (u32 i = 0; i < count(body.inputs); ++i) {
      bind(condition.inputs[i], i < loop.carried ? body.inputs[i] : data_.reads[id][i]);
    }
    STEPGRAPH_TRY(run_graph(loop.first, {range.begin, test}));
    STEPGRAPH_TRY(expect(subject_.reads(calls_[test])[0].slot, condition.outputs[0], test));
    // The loop ends here, and a trip starts here, so a body may not spoil what it was given.
    for (const u32 slot : *carried) {
      if (slot != none) contents_.freeze(slot, range);
    }
    contents_.open_scope();
    trips_.push_back({test, 0});
    STEPGRAPH_TRY(run_graph(loop.second, {test + 1, back}));
    return leave_while(id, *carried, back);
  }

  /// Returns the slot of each carried value, or `none` for one that is not swapped.
  constexpr Result<std::vector<u32>> enter_while(u32 id, Range range) {
    const OperationRecord& loop = data_.operations[id];
    const auto& inputs = data_.graphs[loop.second].inputs;
    const auto swapped = subject_.writes(calls_[range.end - 1]);
    std::vector<u32> carried(loop.carried, none);
    u32 next = 0;
    for (u32 i = 0; i < count(inputs); ++i) {
      if (i >= loop.carried || next == swapped.size() || swapped[next].operand != inputs[i]) {
        bind(inputs[i], data_.reads[id][i]);
        continue;
      }
      carried[i] = swapped[next++].slot;
      STEPGRAPH_TRY(expect(carried[i], data_.reads[id][i], range.begin));
    }
    if (next != swapped.size()) return wrong(range.end - 1, "swaps what its loop does not carry");

    contents_.enter_loop(range);
    for (const Use use : swapped) {
      const u32 twin = subject_.all.slots[use.slot].twin;
      if (twin != use.slot + 1) return wrong(range.end - 1, "swaps a location that has no twin");
      STEPGRAPH_TRY(contents_.write(use.slot, value_[use.operand], range.begin));
      STEPGRAPH_TRY(contents_.write(twin, none, range.begin));
    }
    for (const Use stack : subject_.writes(calls_[test_of_[id]])) {
      STEPGRAPH_TRY(contents_.write(stack.slot, none, range.begin));
      contents_.freeze(stack.slot, range);
    }
    return carried;
  }

  constexpr Status leave_while(u32 id, std::span<const u32> carried, u32 back) {
    const GraphRecord& body = data_.graphs[data_.operations[id].second];
    const auto stacks = subject_.writes(calls_[test_of_[id]]);
    if (trips_.back().rows != stacks.size()) return wrong(back, "ends a trip that lacks a row");
    for (u32 i = 0; i < count(carried); ++i) {
      if (carried[i] != none) {
        STEPGRAPH_TRY(expect(carried[i] + 1, body.outputs[i], back));
      } else if (value_[body.outputs[i]] != value_[body.inputs[i]]) {
        return wrong(back, "does not carry ", data_.describe_operand(body.outputs[i]));
      }
      value_[data_.writes[id][i]] = value_[body.inputs[i]];
    }
    trips_.pop_back();
    contents_.close_scope();
    contents_.leave_loop();
    for (u32 i = 0; i < count(stacks); ++i) {
      contents_.rename(stacks[i].slot, data_.writes[id][carried.size() + i]);
    }
    return {};
  }

  constexpr Status run_call(u32 graph, u32 tick) {
    const CallRecord& call = calls_[tick];
    if (is_control(call.kind)) return wrong(tick, "jumps where the model has no control flow");
    if (call.kind == CallKind::append) return append(graph, tick);
    for (const Use use : subject_.reads(call)) {
      if (use.slot == none) continue;
      // An invariant is copied under its inner name, before its loop starts.
      if (argument_[use.operand] != none) bind(use.operand, argument_[use.operand]);
      STEPGRAPH_TRY(expect(use.slot, use.operand, tick));
    }
    if (call.kind == CallKind::copy) {
      const u32 value = value_[subject_.reads(call)[0].operand];
      return contents_.write(subject_.writes(call)[0].slot, value, tick);
    }
    const bool whole = subject_.costs.device(call.device).takes_whole_steps;
    STEPGRAPH_TRY(whole ? check_step(graph, tick) : check_operation(graph, tick));
    if (call.scratch != none) contents_.need(call.scratch, {tick, tick + 1});
    for (const Use use : subject_.writes(call)) {
      if (use.slot == none) continue;
      if (call.kind == CallKind::view) {
        contents_.rename(use.slot, use.operand);
      } else {
        STEPGRAPH_TRY(contents_.write(use.slot, use.operand, tick));
      }
    }
    for (const Use use : subject_.writes(call)) {
      if (use.slot != none) STEPGRAPH_TRY(compare(contents_.peek(use.slot), use, tick));
    }
    return {};
  }

  /// A trip adds one row to each stack, in their order.
  constexpr Status append(u32 graph, u32 tick) {
    const CallRecord& call = calls_[tick];
    if (trips_.empty() || call.target != trips_.back().test) {
      return wrong(tick, "adds a row outside its loop");
    }
    const OperationRecord& loop = data_.operations[calls_[call.target].operation];
    const auto stacks = subject_.writes(calls_[call.target]);
    const u32 row = trips_.back().rows++;
    if (graph != loop.second || row >= stacks.size() ||
        subject_.writes(call)[0].slot != stacks[row].slot) {
      return wrong(tick, "adds a row to the wrong stack");
    }
    return expect(subject_.reads(call)[0].slot, data_.graphs[graph].outputs[loop.carried + row],
                  tick);
  }

  constexpr Status check_operation(u32 graph, u32 tick) {
    const CallRecord& call = calls_[tick];
    const auto same = [](std::span<const Use> uses, std::span<const u32> operands) {
      return std::equal(uses.begin(), uses.end(), operands.begin(), operands.end(),
                        [](Use use, u32 operand) { return use.operand == operand; });
    };
    if (!same(subject_.reads(call), data_.reads[call.operation]) ||
        !same(subject_.writes(call), data_.writes[call.operation])) {
      return wrong(tick, "gives other operands to ", data_.describe_operation(call.operation));
    }
    return take_turn(call.operation, graph, tick);
  }

  /// That a whole step is given all that it reads, and makes all that it gives.
  constexpr Status check_step(u32 graph, u32 tick) {
    const CallRecord& call = calls_[tick];
    const u32 earlier_turns = turns_;
    for (const Use use : subject_.reads(call)) known_in_[use.operand] = tick;
    for (const u32 id : subject_.operations(subject_.all.steps[call.step])) {
      STEPGRAPH_TRY(take_turn(id, graph, tick));
      for (const u32 input : data_.reads[id]) {
        if (input == none || data_.operands[input].constant != none) continue;
        if (known_in_[input] != tick) return wrong(tick, "lacks ", data_.describe_operand(input));
      }
      for (const u32 output : data_.writes[id]) {
        if (output != none) known_in_[output] = tick;
      }
    }
    for (const Use use : subject_.writes(call)) {
      const u32 producer = data_.operands[use.operand].producer;
      if (producer != none && turn_[producer] > earlier_turns) continue;
      return wrong(tick, "does not make ", data_.describe_operand(use.operand));
    }
    return {};
  }

  struct Trip {
    u32 test;
    u32 rows;
  };

  const Subject& subject_;
  const GraphData& data_;
  std::span<const CallRecord> calls_;
  Contents& contents_;
  std::vector<u32> value_;     // For each operand.
  std::vector<u32> argument_;  // For each operand that is a loop's invariant: the outer one.
  std::vector<u32> known_in_;  // For each operand: the last whole step that had it.
  std::vector<u32> turn_;      // For each operation: when it ran, from 1.
  std::vector<u32> test_of_;   // For each `While`.
  std::vector<Range> loops_;   // As they are met.
  std::vector<Trip> trips_;    // The bodies that the run is in.
  u32 next_loop_ = 0;
  u32 turns_ = 0;
};

}  // namespace stepgraph::detail::validation
