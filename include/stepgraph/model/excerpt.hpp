// Part of a graph, as a model of its own.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/model/model.hpp"

namespace stepgraph::detail {

/// An excerpt's structure, and for each of its `Op`s, where the source model has it.
struct Excerpt {
  GraphData data;
  Vector<u32> ops;
};

class ExcerptMaker {
 public:
  explicit ExcerptMaker(const GraphData& source)
      : source_(source), renamed_(source.operands.size(), none) {}

  Excerpt make(std::span<const u32> operations, std::span<const u32> inputs,
               std::span<const u32> outputs) && {
    add_graph(none, operations, inputs, outputs);
    // Nested graphs add operations as they come, and those are visited in turn.
    for (u32 id = 0; id < count(data().operations); ++id) {
      if (data().operations[id].kind == OperationKind::ordinary) continue;
      const u32 first = add_nested(id, data().operations[id].first);
      const u32 second = add_nested(id, data().operations[id].second);
      data().operations[id].first = first;
      data().operations[id].second = second;
    }
    data().readers = data().reads.inverted(count(data().operands));
    data().depth = data().graphs.size() > 1 ? source_.depth : 0;
    return std::move(result_);
  }

 private:
  GraphData& data() { return result_.data; }

  u32 add_nested(u32 parent, u32 graph) {
    const GraphRecord& record = source_.graphs[graph];
    add_graph(parent, record.order, record.inputs, record.outputs);
    return count(data().graphs) - 1;
  }

  void add_graph(u32 parent, std::span<const u32> operations, std::span<const u32> inputs,
                 std::span<const u32> outputs) {
    GraphRecord graph{.first_operand = count(data().operands),
                      .first_operation = count(data().operations),
                      .parent = parent};
    for (const u32 id : inputs) graph.inputs.push_back(rename(id, OperandRole::input));
    for (const u32 id : operations) {
      graph.order.push_back(count(data().operations));
      add_operation(id);
    }
    for (const u32 id : outputs) {
      graph.outputs.push_back(rename(id, OperandRole::constant));
      graph.output_names.emplace_back();
      data().operands[graph.outputs.back()].is_output = true;
    }
    graph.operand_count = count(data().operands) - graph.first_operand;
    data().graphs.push_back(std::move(graph));
  }

  void add_operation(u32 id) {
    for (const u32 input : source_.reads[id])
      data().reads.push(rename(input, OperandRole::constant));
    for (const u32 output : source_.writes[id]) {
      const u32 written = rename(output, OperandRole::temporary);
      if (written != none) data().operands[written].producer = count(data().operations);
      data().writes.push(written);
    }
    data().reads.close();
    data().writes.close();
    OperationRecord record = source_.operations[id];
    record.graph = count(data().graphs);
    if (record.op != none) result_.ops.push_back(std::exchange(record.op, count(result_.ops)));
    data().operations.push_back(std::move(record));
  }

  /// An operand takes `role` when it is first met.
  u32 rename(u32 id, OperandRole role) {
    if (id == none) return none;
    if (renamed_[id] != none) return renamed_[id];
    OperandRecord record = source_.operands[id];
    record.role = role;
    record.graph = count(data().graphs);
    record.producer = none;
    record.is_output = false;
    if (record.constant != none) {
      data().constants.push_back(source_.constants[record.constant]);
      record.constant = count(data().constants) - 1;
    }
    data().operands.push_back(std::move(record));
    return renamed_[id] = count(data().operands) - 1;
  }

  const GraphData& source_;
  Vector<u32> renamed_;
  Excerpt result_;
};

/// A step as a model with the same inputs and outputs, by position. It shares the constants, and
/// its operands keep their `SourceOperandIndex`.
template <class Op>
Model<Op> extract(const StepModel<Op>& step) {
  Excerpt excerpt = ExcerptMaker(step.model().data())
                        .make(step.operations().ids(), step.inputs().ids(), step.outputs().ids());
  std::vector<Op> ops;
  ops.reserve(excerpt.ops.size());
  for (const u32 op : excerpt.ops) ops.push_back(step.model().ops()[op]);
  return {std::move(excerpt.data), std::move(ops)};
}

}  // namespace stepgraph::detail
