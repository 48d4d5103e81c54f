// Adds nodes to the graph being imported: each is checked, given its types, and folded if it can
// be.
#pragma once

#include <algorithm>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "stepgraph/onnx/import/folding.hpp"
#include "stepgraph/onnx/import/opsets.hpp"
#include "stepgraph/onnx/import/shape_rules.hpp"

namespace stepgraph::detail::onnx_import {

class GraphMaker {
 public:
  GraphMaker(Opsets opsets, const onnx::LoadOptions& options)
      : opsets_(std::move(opsets)), folder_(options) {}

  i64 opset(const std::string& domain = {}) const {
    const auto found = opsets_.find(domain);
    if (found == opsets_.end()) reject("the model imports no opset for the domain '", domain, "'");
    return found->second;
  }
  /// How many graphs are being made: 1 in the main graph.
  std::size_t depth() const { return open_.size(); }

  /// A graph of the nodes that `fill(graph)` adds.
  template <class Fill>
  std::unique_ptr<Graph> make_graph(const Fill& fill) {
    auto graph = std::make_unique<Graph>();
    open_.push_back(graph.get());
    fill(*graph);
    open_.pop_back();
    return graph;
  }

  Value* variable(pb::TypeProto type) {
    Value& value = values_.emplace_back(Value{.type = std::move(type), .home = open_.back()});
    if (value.type.has_tensor_type() && value.element() == 0) value.type.Clear();
    if (!value.has_rank()) return &value;
    if (count(value.dims()) > limits::rank) {
      refuse(ErrorCode::limit_exceeded, "a tensor has rank ", value.rank(), "; the limit is ",
             limits::rank);
    }
    for (Dim& dim : *value.type.mutable_tensor_type()->mutable_shape()->mutable_dim()) {
      if (dim.has_dim_value() ? dim.dim_value() < 0 : dim.dim_param().empty()) {
        dim.set_dim_param(unnamed_mark + std::to_string(++unnamed_));
      }
    }
    if (const auto shape = fixed_shape(value)) {
      checked_length(element_from_onnx(value.element()).value(), *shape).value();
    }
    return &value;
  }

  /// Small constants that are equal are one value, so that equal nodes on them are folded once.
  Value* constant(onnx::TensorValue tensor) {
    Value* large = nullptr;
    const std::span<const char> bytes = tensor.values<char>();
    Value*& value =
        bytes.size() > 256
            ? large
            : small_[std::string(concat(type_of(tensor))).append(bytes.begin(), bytes.end())];
    if (value != nullptr) return value;
    pb::TypeProto type = tensor_type_proto(element_to_onnx(tensor.element_type()), tensor.shape());
    return value =
               &values_.emplace_back(Value{.type = std::move(type), .constant = std::move(tensor)});
  }
  template <class T>
  Value* constant(std::span<const T> values, const Shape& shape) {
    return constant(
        onnx::TensorValue::copy(element_type_of<T>, shape, std::as_bytes(values)).value());
  }
  template <class T>
  Value* scalar(T value) {
    return constant(std::span<const T>(&value, 1), {});
  }
  Value* list(ShapeView values) { return constant(values, {values.size()}); }

  /// Adds a node whose outputs are made already.
  Values append(Node node) {
    const Node& added = *open_.back()->nodes.emplace_back(std::make_unique<Node>(std::move(node)));
    for (Value* output : added.outputs) {
      if (output != nullptr) output->producer = &added;
    }
    return added.outputs;
  }

  /// `inputs` are the node's own, then the values of `captures`. `declared(i)` is the type of an
  /// output for which no rule gives one.
  template <class Declared>
  Values add(pb::NodeProto& proto, Values inputs, std::vector<std::string> captures,
             const Declared& declared) {
    const pb::OpSchema* schema =
        find_schema(proto.op_type(), opset(proto.domain()), proto.domain());
    if (schema != nullptr) schema->Verify(proto);
    OnnxDefinition definition = define(proto, schema, std::move(captures));
    Node node{.op = onnx::Op(definition), .inputs = std::move(inputs)};
    std::vector<pb::TypeProto> types = infer(node, schema, proto);
    for (int i = 0; i < proto.output_size(); ++i) {
      pb::TypeProto& type = types[static_cast<std::size_t>(i)];
      const bool known = type.has_tensor_type() ? type.tensor_type().elem_type() != 0
                                                : type.value_case() != pb::TypeProto::VALUE_NOT_SET;
      node.outputs.push_back(
          proto.output(i).empty() ? nullptr : variable(known ? std::move(type) : declared(i)));
    }
    const auto is_object = [](const Value* value) {
      return value != nullptr && value->is_object();
    };
    if (std::ranges::any_of(node.inputs, is_object) ||
        std::ranges::any_of(node.outputs, is_object)) {
      definition.on_objects = true;
      node.op = onnx::Op(std::move(definition));
    } else if (schema != nullptr) {
      if (std::optional<Values> folded = fold(node, proto)) return *folded;
    }
    for (Value*& input : node.inputs) input = own_dequantisation(input);
    return append(std::move(node));
  }

  /// A node of the importer's own making, with one output.
  Value* add(const std::string& type, Values inputs, List<onnx::Attribute> attributes = {}) {
    pb::NodeProto proto;
    proto.set_op_type(type);
    for (std::size_t i = 0; i < inputs.size(); ++i) proto.add_input("input");
    proto.add_output("output");
    for (const auto& each : attributes) *proto.add_attribute() = attribute_to_proto(each);
    return add(proto, std::move(inputs), {}, [](int) { return pb::TypeProto(); })[0];
  }

 private:
  OnnxDefinition define(pb::NodeProto& proto, const pb::OpSchema* schema,
                        std::vector<std::string> captures) const {
    OnnxDefinition definition{.type = proto.op_type(),
                              .domain = proto.domain(),
                              .opset = opset(proto.domain()),
                              .captures = std::move(captures),
                              .since = schema != nullptr ? schema->since_version() : 0};
    for (const auto& each : proto.attribute()) {
      definition.attributes.push_back(attribute_from_proto(each));
    }
    for_each_graph(proto,
                   [&](auto&) { definition.imports.assign(opsets_.begin(), opsets_.end()); });
    return definition;
  }

  std::vector<pb::TypeProto> infer(const Node& node, const pb::OpSchema* schema,
                                   pb::NodeProto& proto) const {
    const auto is_typed = [](const Value* value) { return value == nullptr || value->is_typed(); };
    if (schema == nullptr || !std::ranges::all_of(node.inputs, is_typed)) {
      return std::vector<pb::TypeProto>(count(proto.output()));
    }
    try {
      return infer_types(*node.op, *schema, proto, node.inputs);
    } catch (const pb::InferenceError&) {
      if (depth() == 1) throw;
    }
    // A branch may be meant for other shapes than these, and never be taken.
    std::deque<Value> shapeless;
    Values inputs = node.inputs;
    for (Value*& input : inputs) {
      if (input != nullptr)
        input = &shapeless.emplace_back(Value{.type = without_shapes(input->type)});
    }
    return infer_types(*node.op, *schema, proto, inputs);
  }

  std::optional<Values> fold(const Node& node, pb::NodeProto& proto) {
    if (node.outputs.size() == 1 && node.outputs[0] != nullptr) {
      Value& output = *node.outputs[0];
      output.elements = propagate_elements(*node.op, proto, node.inputs, output);
      if (const auto known = output.elements ? fixed_sizes(*output.elements) : std::nullopt) {
        return Values{constant<i64>(*known, *fixed_shape(output))};
      }
    }
    if (!is_foldable(node)) return std::nullopt;
    std::vector<bool> wanted;
    for (const Value* output : node.outputs) wanted.push_back(output != nullptr);
    const auto [entry, is_new] = folded_.try_emplace({node.inputs, node.op->encode(), wanted});
    if (!is_new) return entry->second;
    if (std::optional<Folder::Results> results = folder_.fold(node)) {
      Values& values = entry->second.emplace();
      auto result = results->begin();
      for (const bool each : wanted) values.push_back(each ? constant(*result++) : nullptr);
    }
    return entry->second;
  }

  /// Each reader of a dequantised tensor gets a DequantizeLinear of its own, so that the group of
  /// dequantise, operate and quantise around it shares no node with another.
  Value* own_dequantisation(Value* value) {
    const Node* producer = value != nullptr ? value->producer : nullptr;
    if (producer == nullptr || !producer->op || !producer->op->is("DequantizeLinear")) return value;
    Value* copy = variable(value->type);
    copy->name = value->name;
    return append({.op = producer->op, .inputs = producer->inputs, .outputs = {copy}})[0];
  }

  Opsets opsets_;
  Folder folder_;
  std::vector<Graph*> open_;
  std::deque<Value> values_;
  std::map<std::string, Value*> small_;
  std::map<std::tuple<Values, std::vector<std::byte>, std::vector<bool>>, std::optional<Values>>
      folded_;
  u64 unnamed_ = 0;
};

}  // namespace stepgraph::detail::onnx_import
