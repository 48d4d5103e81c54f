// Turns an imported graph into a model: drops dead nodes, and passes outer values as arguments.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <range/v3/view/reverse.hpp>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "stepgraph/model/model_builder.hpp"
#include "stepgraph/onnx/import/folding.hpp"

namespace stepgraph::detail::onnx_import {

/// Also lists the outer values that what is left reads, other than constants.
inline void drop_dead_nodes(Graph& graph) {
  std::unordered_set<const Value*> live;
  const auto need = [&](const Values& values) {
    for (Value* value : values) {
      if (value == nullptr || !live.insert(value).second) continue;
      if (!value->constant && value->home != &graph) graph.captures.push_back(value);
    }
  };
  need(graph.outputs);
  Node* next = nullptr;
  for (auto& node : graph.nodes | ranges::views::reverse) {
    if (std::ranges::none_of(node->outputs, [&](Value* each) { return live.contains(each); })) {
      if (next != nullptr) next->follows_folded = true;
      node.reset();
      continue;
    }
    next = node.get();
    need(node->inputs);
    for (const auto& nested : node->graphs) {
      drop_dead_nodes(*nested);
      need(nested->captures);
    }
  }
  std::erase(graph.nodes, nullptr);
}

/// Builds one graph. A weight that a nested graph reads is a constant there too, on the same bytes.
class Emitter {
 public:
  explicit Emitter(const Symbols& symbols) : symbols_(symbols) {}

  ModelBuilder<onnx::Op>& builder() { return builder_; }
  void bind(const Value* value, OperandIndex operand) { operands_[value] = operand; }

  TensorType type(const Value& value) const {
    if (value.is_object()) return TensorType(ElementType::object);
    const ElementType element = element_from_onnx(value.element()).value();
    if (!value.has_rank()) return TensorType(element);
    std::vector<Dimension> dimensions;
    for (const Dim& dim : value.dims()) dimensions.push_back(dimension(dim));
    TensorType result(element, dimensions);
    if (value.producer == nullptr || !is_overstated(value, result)) return result;
    for (Dimension& each : dimensions) {
      if (!each.size()) each = dynamic.named(each.name());
    }
    return {element, dimensions};
  }

  OperandIndex operand(const Value* value) {
    if (value == nullptr) return omitted;
    const auto [entry, is_new] = operands_.try_emplace(value);
    if (!is_new) return entry->second;
    return entry->second =
               value->constant
                   ? builder_.constant(type(*value), value->constant->memory(), value->name)
                   : builder_.temporary(type(*value), value->name);
  }

  void add_nodes(const Graph& graph) {
    for (const auto& node : graph.nodes) {
      add_node(*node);
      builder_.annotate_last(node->name, node->follows_folded);
    }
  }

 private:
  void add_node(const Node& node) {
    const std::vector<OperandIndex> inputs = operands(node.inputs);
    if (node.op) {
      builder_.add_operation(*node.op, inputs, operands(node.outputs));
      return;
    }
    const auto outputs =
        node.graphs.size() == 2 ? add_if(node, inputs[0]) : add_while(node, inputs);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      bind(node.outputs[i], outputs[i]);
      builder_.set_name(outputs[i], node.outputs[i]->name);
    }
  }

  /// Whether the bounds, which need not all be reached at once, would ask for far too much memory.
  bool is_overstated(const Value& value, const TensorType& type) const {
    const u64 bytes = type.max_bytes().value_or(0);
    if (bytes <= u64{64} << 20U) return false;
    Sizes shape;
    for (const Dim& dim : value.dims()) shape.push_back(symbols_.size(dim));
    return bytes > limits::tensor_bytes ||
           static_cast<double>(type.nominal_elements()) > 16 * symbols_.most_elements(shape);
  }

  Dimension dimension(const Dim& dim) const {
    if (dim.has_dim_value()) return dim.dim_value();
    const Size size = symbols_.size(dim);
    if (size.constant() >= 0) return *size.constant();
    const double most = (std::max)(size.planned().most, 0.0);
    const Dimension unknown = dynamic.named(symbols_.label(size));
    return most < Interval::exact_limit ? unknown.up_to(static_cast<i64>(most)) : unknown;
  }

  std::vector<OperandIndex> operands(const Values& values) {
    std::vector<OperandIndex> result;
    for (const Value* value : values) result.push_back(operand(value));
    return result;
  }

  Model<onnx::Op> nested(const Graph& graph, const Values& captures) const {
    Emitter inner(symbols_);
    for (const Values* values : {&graph.inputs, &captures}) {
      for (const Value* value : *values) inner.bind(value, inner.builder_.input("", type(*value)));
    }
    inner.add_nodes(graph);
    for (const Value* value : graph.outputs) inner.builder_.output("", inner.operand(value));
    return std::move(inner.builder_).finish().value();
  }

  std::vector<OperandIndex> add_if(const Node& node, OperandIndex condition) {
    Values captures = node.graphs[0]->captures;
    const std::unordered_set<const Value*> of_the_first(captures.begin(), captures.end());
    for (Value* value : node.graphs[1]->captures) {
      if (!of_the_first.contains(value)) captures.push_back(value);
    }
    return builder_.add_if(condition, nested(*node.graphs[0], captures),
                           nested(*node.graphs[1], captures), operands(captures));
  }

  std::vector<OperandIndex> add_while(const Node& node, const std::vector<OperandIndex>& carried) {
    const Graph& body = *node.graphs[0];
    const Graph condition{.inputs = body.inputs, .outputs = {body.inputs[0]}};
    return builder_.add_while(nested(condition, body.captures), nested(body, body.captures),
                              carried, operands(body.captures), node.loop);
  }

  const Symbols& symbols_;
  ModelBuilder<onnx::Op> builder_;
  std::unordered_map<const Value*, OperandIndex> operands_;
};

}  // namespace stepgraph::detail::onnx_import
