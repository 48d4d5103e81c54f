// The types of one node's outputs, and what is known of their elements, from libonnx's rules.
#pragma once

#include <onnx/defs/schema.h>

#include <algorithm>
#include <cstddef>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "stepgraph/onnx/attribute_proto.hpp"
#include "stepgraph/onnx/import/graph.hpp"

namespace stepgraph::detail::onnx_import {

/// The length of `value`, if it is a number or a list of integers that could be part of a shape.
inline std::optional<int> short_length(const Value& value) {
  const auto shape = fixed_shape(value);
  if (value.element() != pb::TensorProto::INT64 || !shape || shape->size() > 1) return std::nullopt;
  const u64 length = element_count(*shape);
  return length <= 4 * limits::rank ? std::optional(static_cast<int>(length)) : std::nullopt;
}

/// Answers libonnx's questions about one node.
class NodeFacts final : public pb::InferenceContext, pb::GraphInferencer {
 public:
  NodeFacts(pb::NodeProto& node, const Values& inputs)
      : node_(node), inputs_(inputs), outputs_(count(node.output())) {}

  std::vector<pb::TypeProto>& outputs() { return outputs_; }

  const pb::AttributeProto* getAttribute(const std::string& name) const override {
    return find_attribute(node_, name);
  }
  std::size_t getNumInputs() const override { return count(node_.input()); }
  std::size_t getNumOutputs() const override { return outputs_.size(); }
  pb::TypeProto* getOutputType(std::size_t index) override { return &outputs_.at(index); }
  const pb::TypeProto* getInputType(std::size_t index) const override {
    return inputs_.at(index) != nullptr ? &inputs_[index]->type : nullptr;
  }
  const pb::SparseTensorProto* getInputSparseData(std::size_t /*index*/) const override {
    return nullptr;
  }

  const pb::TensorProto* getInputData(std::size_t index) const override {
    const Value* input = inputs_.at(index);
    if (input == nullptr || !input->constant || input->constant->memory().size() > 65536) {
      return nullptr;
    }
    const onnx::TensorValue& tensor = *input->constant;
    return &data_.emplace_back(
        make_tensor_proto(tensor.element_type(), tensor.shape(), tensor.values()));
  }

  const pb::TensorShapeProto* getSymbolicInput(std::size_t index) const override {
    const Value* input = inputs_.at(index);
    if (input == nullptr) return nullptr;
    if (input->elements) return input->elements.get();
    const std::optional<int> length = short_length(*input);
    if (!length) return nullptr;
    pb::TensorShapeProto& elements = lists_.emplace_back();
    for (std::size_t i = 0; std::cmp_less(i, *length); ++i) {
      Dim& element = *elements.add_dim();
      if (input->constant) element.set_dim_value(input->constant->values<i64>()[i]);
    }
    return &elements;
  }

  /// A graph that is not lowered gives the types that it declares.
  pb::GraphInferencer* getGraphAttributeInferencer(const std::string& name) override {
    const pb::AttributeProto* attribute = getAttribute(name);
    if (attribute == nullptr) reject("it has no graph '", name, "'");
    graph_ = &attribute->g();
    return this;
  }

 private:
  std::vector<const pb::TypeProto*> doInferencing(
      const std::vector<const pb::TypeProto*>& /*types*/,
      const std::vector<const pb::TensorProto*>& /*data*/) override {
    std::vector<const pb::TypeProto*> types;
    for (const auto& output : graph_->output()) {
      types.push_back(&graph_types_.emplace_back(without_shapes(output.type())));
    }
    return types;
  }

  pb::NodeProto& node_;
  const Values& inputs_;
  std::vector<pb::TypeProto> outputs_;
  const pb::GraphProto* graph_ = nullptr;
  std::deque<pb::TypeProto> graph_types_;
  mutable std::deque<pb::TensorProto> data_;
  mutable std::deque<pb::TensorShapeProto> lists_;
};

/// The same for libonnx's data propagation. Its own context would make a list as long as any
/// one-dimensional input claims to be.
class ElementFacts final : public pb::DataPropagationContext {
 public:
  ElementFacts(const NodeFacts& node, const Value& output) : node_(node), output_(output) {}

  std::unique_ptr<pb::TensorShapeProto> result;

  const pb::AttributeProto* getAttribute(const std::string& name) const override {
    return node_.getAttribute(name);
  }
  std::size_t getNumInputs() const override { return node_.getNumInputs(); }
  std::size_t getNumOutputs() const override { return 1; }
  const pb::TypeProto* getInputType(std::size_t index) const override {
    return node_.getInputType(index);
  }
  const pb::TypeProto* getOutputType(std::size_t /*index*/) const override { return &output_.type; }
  const pb::TensorShapeProto* getInputData(std::size_t index) override {
    return node_.getSymbolicInput(index);
  }
  void addOutputData(std::size_t /*index*/, pb::TensorShapeProto&& elements) override {
    result = std::make_unique<pb::TensorShapeProto>(std::move(elements));
  }

 private:
  const NodeFacts& node_;
  const Value& output_;
};

inline const pb::OpSchema* find_schema(std::string_view type, i64 opset,
                                       std::string_view domain = {}) {
  const pb::OpSchema* schema = pb::OpSchemaRegistry::Instance()->GetSchema(
      std::string(type), static_cast<int>(opset), std::string(domain));
  return schema != nullptr && !schema->deprecated() ? schema : nullptr;
}

/// What is known of the elements of the node's one output. Null if nothing is.
inline std::unique_ptr<pb::TensorShapeProto> propagate_elements(const onnx::Op& op,
                                                                pb::NodeProto& node,
                                                                const Values& inputs,
                                                                const Value& output) {
  const std::optional<int> length = short_length(output);
  if (!length || inputs.empty()) return nullptr;
  const NodeFacts facts(node, inputs);
  ElementFacts elements(facts, output);
  const auto is_known = [](const Value* value) {
    return value != nullptr && value->constant && short_length(*value);
  };
  // libonnx's rules for these two take an unknown index for 0.
  const bool selects = op.is("Gather") || (op.is("Slice") && op.opset() >= 10);
  if (op.view_of() || op.is("Cast")) {
    const pb::TensorShapeProto* same = facts.getSymbolicInput(0);
    if (same != nullptr) elements.result = std::make_unique<pb::TensorShapeProto>(*same);
  } else if (selects ? std::all_of(inputs.begin() + 1, inputs.end(), is_known)
                     : op.is_any_of({"Shape", "Concat", "Add", "Sub", "Mul"})) {
    // Old versions of these have no rule, and mean the same.
    find_schema(op.type(), 21)->GetDataPropagationFunction()(elements);
  }
  if (!elements.result || elements.result->dim_size() != *length) return nullptr;
  return std::move(elements.result);
}

}  // namespace stepgraph::detail::onnx_import
