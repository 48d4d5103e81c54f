// Puts one node before libonnx's rules for the types of its outputs.
#pragma once

#include <onnx/defs/schema.h>

#include <algorithm>
#include <cstddef>
#include <deque>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "stepgraph/onnx/attribute_proto.hpp"
#include "stepgraph/onnx/import/node_inputs.hpp"

namespace stepgraph::detail::onnx_import {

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

  /// Only numbers: a symbol might be a 0 or a -1, which libonnx would take for a size.
  const pb::TensorShapeProto* getSymbolicInput(std::size_t index) const override {
    const Value* input = inputs_.at(index);
    if (input == nullptr || input->element() != pb::TensorProto::INT64 || input->rank() > 1)
      return nullptr;
    const std::optional<std::size_t> length = short_length(*input);
    if (!length) return nullptr;
    pb::TensorShapeProto& elements = lists_.emplace_back();
    for (std::size_t i = 0; i < *length; ++i) {
      Dim& element = *elements.add_dim();
      if (input->constant) {
        element.set_dim_value(input->constant->values<i64>()[i]);
      } else if (input->elements && (*input->elements)[i].constant()) {
        element.set_dim_value(*(*input->elements)[i].constant());
      }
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

/// libonnx checks element types by their names, which is slow, and a model repeats a few cases.
class TypeChecks {
 public:
  /// Throws if the schema does not take these types. It also types outputs that have no type yet.
  void check(const pb::OpSchema& schema, NodeFacts& facts) {
    std::vector<int> elements;
    for (std::size_t i = 0; i < facts.getNumInputs(); ++i) {
      const pb::TypeProto* type = facts.getInputType(i);
      elements.push_back(type != nullptr ? type->tensor_type().elem_type() : -1);
    }
    elements.push_back(-2);
    for (const pb::TypeProto& type : facts.outputs())
      elements.push_back(type.tensor_type().elem_type());
    const bool all_tensors = std::ranges::count(elements, 0) == 0;
    std::pair key(&schema, std::move(elements));
    if (passed_.contains(key)) return;
    schema.CheckInputOutputType(facts);
    if (all_tensors) passed_.insert(std::move(key));
  }

 private:
  std::set<std::pair<const pb::OpSchema*, std::vector<int>>> passed_;
};

inline const pb::OpSchema* find_schema(std::string_view type, i64 opset,
                                       std::string_view domain = {}) {
  const pb::OpSchema* schema = pb::OpSchemaRegistry::Instance()->GetSchema(
      std::string(type), static_cast<int>(opset), std::string(domain));
  return schema != nullptr && !schema->deprecated() ? schema : nullptr;
}

}  // namespace stepgraph::detail::onnx_import
