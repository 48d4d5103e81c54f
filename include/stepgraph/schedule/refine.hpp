// Changes to placed steps that leave each operation on its device.
#pragma once

#include <span>

#include "stepgraph/core/dense_source_operand_map.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/schedule/nodes.hpp"
#include "stepgraph/solve/order.hpp"
#include "stepgraph/solve/placement_problem.hpp"

namespace stepgraph::detail {

/// Orders the operations of one step so that few bytes are alive at once.
class StepOrderer {
 public:
  constexpr explicit StepOrderer(const GraphData& data) : data_(data) {}

  [[gnu::cold]] constexpr void reorder(Vector<u32>& operations) {
    if (operations.size() < 3) return;
    if (value_of_.size() == 0) value_of_ = {data_, none};
    OrderProblem problem;
    Vector<u32> operands;
    Vector<u32> uses;
    const auto value = [&](u32 operand) {
      if (operand != none && value_of_.by_id(operand) != none) return value_of_.by_id(operand);
      if (operand != none) value_of_.by_id(operand) = count(operands);
      operands.push_back(operand);
      uses.push_back(0);
      return count(operands) - 1;
    };
    u32 last_effect = none;
    for (const u32 id : operations) {
      for (const u32 input : data_.reads[id]) {
        if (input == none || data_.operands[input].producer == none) continue;
        problem.reads.push(value(input));
        ++uses[value_of_.by_id(input)];
      }
      for (const u32 output : data_.writes[id]) {
        if (output != none) problem.writes.push(value(output));
      }
      if (data_.operations[id].traits.side_effects) {
        if (last_effect != none) problem.reads.push(last_effect);
        last_effect = value(none);
        problem.writes.push(last_effect);
      }
      problem.reads.close();
      problem.writes.close();
    }
    for (u32 i = 0; i < count(operands); ++i) {
      const u32 id = operands[i];
      const bool counts = id != none && !data_.operands[id].is_output;
      problem.value_bytes.push_back(counts ? data_.operands[id].type.nominal_bytes() : 0);
      problem.kept.push_back(counts && uses[i] < data_.readers[id].size() ? 1 : 0);
      if (id != none) value_of_.by_id(id) = none;
    }
    const Vector<u32> before = operations;
    operations.clear();
    for (const u32 position : order_for_memory(problem)) operations.push_back(before[position]);
  }

 private:
  const GraphData& data_;
  SourceOperandMap<u32> value_of_;
};

/// The fewest steps make a chain in which each waits for the one before. This cuts off the work of
/// a step that could run beside its neighbour, where that work is worth more than a launch.
class OverlapSplitter {
 public:
  constexpr OverlapSplitter(const PlacementProblem& problem, const PlacementSolution& placed)
      : problem_(problem),
        placed_(placed),
        step_of_(problem.reads.size()),
        piece_(problem.reads.size(), middle) {
    for (u32 step = 0; step < placed.steps.size(); ++step) {
      for (const u32 node : placed.steps[step]) step_of_[node] = step;
    }
  }

  [[gnu::cold]] constexpr PlacementSolution split() {
    for (u32 step = 0; step < placed_.steps.size(); ++step) {
      if (step + 1 < placed_.steps.size()) mark_late(step);
      if (step > 0) mark_early(step);
    }
    const Vector<u8> whole = steps_with_cut_groups();
    PlacementSolution result;
    result.cost = placed_.cost;
    for (u32 step = 0; step < placed_.steps.size(); ++step) {
      const bool early_apart = whole[step] == 0 && is_worth_a_launch(step, early);
      const bool late_apart = whole[step] == 0 && is_worth_a_launch(step, late);
      for (const u8 piece : {early, middle, late}) {
        bool any = false;
        for (const u32 node : placed_.steps[step]) {
          const bool apart = piece_[node] == early ? early_apart : late_apart;
          if ((apart ? piece_[node] : middle) != piece) continue;
          result.steps.push(node);
          any = true;
        }
        if (!any) continue;
        result.steps.close();
        result.step_device.push_back(placed_.step_device[step]);
      }
    }
    return result;
  }

 private:
  static constexpr u8 early = 0;
  static constexpr u8 middle = 1;
  static constexpr u8 late = 2;

  /// Late nodes are those that the next step does not need.
  constexpr void mark_late(u32 step) {
    const auto need_inputs = [&](u32 node) {
      for (const u32 value : problem_.reads[node]) {
        const u32 producer = problem_.values[value].producer;
        if (producer != none && step_of_[producer] == step) piece_[producer] = middle;
      }
    };
    const auto nodes = placed_.steps[step];
    for (const u32 node : nodes) piece_[node] = late;
    for (const u32 node : placed_.steps[step + 1]) need_inputs(node);
    for (u32 i = count(nodes); i-- > 0;) {
      if (piece_[nodes[i]] == middle) need_inputs(nodes[i]);
    }
  }

  /// Early nodes are those that do not need the step before.
  constexpr void mark_early(u32 step) {
    for (const u32 node : placed_.steps[step]) {
      bool waits = false;
      for (const u32 value : problem_.reads[node]) {
        const u32 producer = problem_.values[value].producer;
        if (producer == none) continue;
        waits = waits || step_of_[producer] + 1 == step ||
                (step_of_[producer] == step && piece_[producer] != early);
      }
      if (!waits) piece_[node] = early;
    }
  }

  constexpr Vector<u8> steps_with_cut_groups() const {
    Vector<u8> cut(placed_.steps.size());
    for (u32 group = 0; group < problem_.groups.size(); ++group) {
      for (const u32 node : problem_.groups[group]) {
        const bool taken = placed_.step_device[step_of_[node]] == problem_.group_device[group];
        if (taken && piece_[node] != piece_[problem_.groups[group][0]]) cut[step_of_[node]] = 1;
      }
    }
    return cut;
  }

  constexpr bool is_worth_a_launch(u32 step, u8 piece) const {
    const u32 device = placed_.step_device[step];
    u64 work = 0;
    for (const u32 node : placed_.steps[step]) {
      if (piece_[node] != piece) continue;
      work = add(work, problem_.node_cost[(node * problem_.devices.size()) + device]);
    }
    return work > problem_.devices[device].launch;
  }

  const PlacementProblem& problem_;
  const PlacementSolution& placed_;
  Vector<u32> step_of_;
  Vector<u8> piece_;
};

}  // namespace stepgraph::detail
