// A model, or one step of it, as bytes. read_model.hpp is the inverse.
#pragma once

#include <bit>
#include <functional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "stepgraph/model/model.hpp"
#include "stepgraph/remote/codec.hpp"

namespace stepgraph::detail::rpc {

/// A larger constant is a weight: it travels apart from the model.
inline constexpr u64 most_inline_bytes = u64{16} << 10U;

// How a graph refers to an operand. Those that it has met count on from `first_known`.
inline constexpr u64 left_out = 0;
inline constexpr u64 inline_constant = 1;
inline constexpr u64 next_weight = 2;
inline constexpr u64 first_known = 3;

struct EncodedModel {
  Bytes bytes;
  std::vector<Operand> weights;  // In the order that `bytes` mentions them.
};

inline void write_type(Writer& out, const TensorType& type) {
  out.choice(type.element_type()).choice(type.has_rank()).number(type.rank());
  for (std::size_t axis = 0; axis < type.rank(); ++axis) {
    const Dimension dimension = type.dimension(axis);
    out.choice(dimension.size().has_value()).choice(dimension.maximum().has_value());
    out.number(static_cast<u64>(dimension.maximum().value_or(0))).text(dimension.name());
  }
  const Quantization quantization = type.quantization();
  out.number(quantization.scales.size());
  for (const float scale : quantization.scales) out.number(std::bit_cast<u32>(scale));
  out.number(quantization.zero_points.size());
  for (const std::int32_t point : quantization.zero_points) out.number(static_cast<u32>(point));
  out.number(static_cast<u32>(quantization.axis));
}

class ModelWriter {
 public:
  /// Writes the `Op` at this place in the model's list.
  using WriteOp = std::function<void(Writer&, u32)>;
  using Ids = std::span<const u32>;

  ModelWriter(const GraphData& data, WriteOp write_op)
      : data_(data), write_op_(std::move(write_op)) {}

  EncodedModel write(Ids operations, Ids inputs, Ids outputs) && {
    graph(operations, inputs, outputs);
    return {std::move(out_).take(), std::move(weights_)};
  }

 private:
  /// The operands that one graph has met.
  using Known = std::unordered_map<u32, u64>;

  void graph(Ids operations, Ids inputs, Ids outputs) {
    Known known;
    // Temporaries may share a name, but not once they are a step's inputs.
    std::unordered_set<std::string_view> names;
    out_.number(inputs.size());
    for (const u32 id : inputs) declare(known, id, names.insert(data_.operands[id].name).second);
    out_.number(operations.size());
    for (const u32 id : operations) operation(known, id);
    refer(known, outputs);
  }

  void operation(Known& known, u32 id) {
    const OperationRecord& record = data_.operations[id];
    out_.choice(record.kind);
    refer(known, data_.reads[id]);
    out_.number(data_.writes[id].size());
    for (const u32 output : data_.writes[id]) {
      out_.choice(output != none);
      if (output != none) declare(known, output);
    }
    if (record.kind == OperationKind::ordinary) {
      write_op_(out_, record.op);
      return;
    }
    out_.number(record.carried).number(record.expected_trips).number(record.max_trips);
    for (const u32 index : {record.first, record.second}) {
      const GraphRecord& nested = data_.graphs[index];
      graph(nested.order, nested.inputs, nested.outputs);
    }
  }

  void declare(Known& known, u32 id, bool named = true) {
    known.emplace(id, known.size());
    out_.text(named ? data_.operands[id].name.view() : std::string_view());
    write_type(out_, data_.operands[id].type);
  }

  /// What has not been declared by now is a constant.
  void refer(Known& known, Ids ids) {
    out_.number(ids.size());
    for (const u32 id : ids) {
      const Operand operand(data_, id);
      if (!operand || known.contains(id)) {
        out_.number(operand ? first_known + known[id] : left_out);
      } else if (operand.values().size() <= most_inline_bytes) {
        out_.number(inline_constant);
        declare(known, id);
        out_.blob(operand.values());
      } else {
        out_.number(next_weight);
        declare(known, id);
        weights_.push_back(operand);
      }
    }
  }

  const GraphData& data_;
  WriteOp write_op_;
  Writer out_;
  std::vector<Operand> weights_;
};

template <class Op>
EncodedModel write_model(const StepModel<Op>& step) {
  const auto write_op = [&step](Writer& out, u32 op) {
    Codec<Op>::write(out, step.model().ops()[op]);
  };
  return ModelWriter(step.model().data(), write_op)
      .write(step.operations().ids(), step.inputs().ids(), step.outputs().ids());
}

/// Each state becomes one more input and one more output.
template <class Op>
EncodedModel write_model(const Model<Op>& model) {
  const GraphRecord& graph = model.data().graphs[0];
  std::vector<u32> inputs(graph.inputs.begin(), graph.inputs.end());
  std::vector<u32> outputs(graph.outputs.begin(), graph.outputs.end());
  for (const StateRecord& state : model.data().states) {
    inputs.push_back(state.current);
    outputs.push_back(state.next);
  }
  return write_model(StepModel<Op>(model, graph.order, inputs, outputs));
}

}  // namespace stepgraph::detail::rpc
