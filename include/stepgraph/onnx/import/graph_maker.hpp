// Adds nodes to the graph being imported: each is checked, typed, and folded if it can be.
#pragma once

#include <algorithm>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <range/v3/view/zip.hpp>
#include "stepgraph/onnx/import/device_inference.hpp"
#include "stepgraph/onnx/import/elements.hpp"
#include "stepgraph/onnx/import/folding.hpp"
#include "stepgraph/onnx/import/opsets.hpp"

namespace stepgraph::detail::onnx_import {

class GraphMaker {
 public:
  GraphMaker(Opsets opsets, const onnx::LoadOptions& options)
      : opsets_(std::move(opsets)), folder_(options), device_inference_(options) {}

  i64 opset(const std::string& domain = {}) const {
    if (const auto found = opsets_.find(domain); found != opsets_.end()) return found->second;
    return implied_opset(domain);
  }
  /// How many graphs are being made: 1 in the main graph.
  std::size_t depth() const { return open_.size(); }

  Symbols& symbols() { return symbols_; }
  const Symbols& symbols() const { return symbols_; }

  /// Whether knowing more or less of the shapes and types could give other nodes than these.
  bool depends_on_inference() const { return depends_on_inference_; }

  /// A graph of the nodes that `fill(graph)` adds.
  template <class Fill>
  std::unique_ptr<Graph> make_graph(const Fill& fill) {
    auto graph = std::make_unique<Graph>();
    depends_on_inference_ |= !open_.empty();
    open_.push_back(graph.get());
    symbols_.enter();
    fill(*graph);
    symbols_.leave();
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
      if (dim.has_dim_value() && dim.dim_value() >= 0) continue;
      const Size size = symbols_.size(dim);
      if (size.constant() || !size.is_known())
        dim = symbols_.dim(size.is_known() ? size : symbols_.unknown());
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
    node.follows_folded = std::exchange(open_.back()->ends_in_folded, false);
    const Node& added = *open_.back()->nodes.emplace_back(std::make_unique<Node>(std::move(node)));
    for (Value* output : added.outputs) {
      if (output != nullptr) output->producer = &added;
    }
    return added.outputs;
  }

  /// `branch(taken_if)` adds the nodes of each branch, and gives its outputs.
  template <class Branch>
  Values add_if(Value* condition, const Branch& branch, std::string name = {}) {
    Node node{.inputs = {condition}, .name = std::move(name)};
    for (const bool taken_if : {true, false}) {
      node.graphs.push_back(make_graph([&](Graph& graph) { graph.outputs = branch(taken_if); }));
    }
    const Values& first = node.graphs[0]->outputs;
    const Values& second = node.graphs[1]->outputs;
    if (first.size() != second.size()) {
      reject("its branches have ", first.size(), " and ", second.size(), " outputs");
    }
    for (const auto& [one, other] : ranges::views::zip(first, second)) {
      pb::TypeProto type = one->is_object() ? without_shapes(one->type) : one->type;
      widen(type, *other, symbols_,
            [&](const Size& a, const Size& b) { return symbols_.either(a, b); });
      node.outputs.push_back(variable(std::move(type)));
    }
    return append(std::move(node));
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
    Node node{.op = onnx::Op(definition), .inputs = std::move(inputs), .name = proto.name()};
    depends_on_inference_ |=
        schema == nullptr || node.op->is_any_of({"Shape", "Size"}) || all_are_constant(node.inputs);
    auto [types, defies_libonnx] = infer(node, schema, proto);
    const auto defy_inference = [&] {
      definition.defies_inference = true;
      node.op = onnx::Op(definition);
    };
    // A device would fold this from a shape that it infers, and that the importer did not believe.
    const bool reads_unsure_shape = has_unsure_shapes_ && node.op->is_any_of({"Shape", "Size"}) &&
                                    node.inputs[0] != nullptr && !node.inputs[0]->has_rank();
    if (defies_libonnx || reads_unsure_shape) defy_inference();
    for (int i = 0; i < proto.output_size(); ++i) {
      pb::TypeProto& type = types[static_cast<std::size_t>(i)];
      const bool known = type.has_tensor_type() ? type.tensor_type().elem_type() != 0
                                                : type.value_case() != pb::TypeProto::VALUE_NOT_SET;
      node.outputs.push_back(
          proto.output(i).empty() ? nullptr : variable(known ? std::move(type) : declared(i)));
      has_unsure_shapes_ |=
          schema == nullptr && node.outputs.back() != nullptr && !node.outputs.back()->has_rank();
    }
    if (any_is_object(node.inputs) || any_is_object(node.outputs)) {
      definition.on_objects = true;
      node.op = onnx::Op(std::move(definition));
    } else if (schema != nullptr) {
      try {
        if (std::optional<Values> results = fold(node)) {
          open_.back()->ends_in_folded = true;
          return *results;
        }
      } catch (const BadResultAccess&) {
        defy_inference();  // It fails if it ever runs. Until then, no device may fold it either.
      }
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
    proto.set_doc_string(added_mark);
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
                              .since = schema != nullptr ? schema->since_version() : 0,
                              .is_added = proto.doc_string() == added_mark};
    for (const auto& each : proto.attribute()) {
      definition.attributes.push_back(attribute_from_proto(each));
    }
    for_each_graph(proto,
                   [&](auto&) { definition.imports.assign(opsets_.begin(), opsets_.end()); });
    return definition;
  }

  Inference infer(const Node& node, const pb::OpSchema* schema, pb::NodeProto& proto) {
    Inference result{Types(count(proto.output()))};
    if (!all_are_typed(node.inputs)) return result;
    const bool has_graphs = !node.op->definition().imports.empty();
    if (schema == nullptr || has_graphs) {
      if (auto types = device_inference_.infer({*node.op, node.inputs, symbols_}, proto)) {
        const auto is_tensor = [](const pb::TypeProto& type) { return type.has_tensor_type(); };
        if (schema == nullptr || std::ranges::all_of(*types, is_tensor)) return {*types};
      } else if (auto bare = device_inference_.infer(
                     {*node.op, shapeless(node.inputs).values, symbols_}, proto)) {
        return {*bare, true};
      }
    }
    return schema != nullptr ? infer_by_schema(node, *schema, proto) : result;
  }

  /// A node is not refused for what only the importer knows. A branch may be meant for other shapes
  /// and never be taken, and a kernel may take a computed value that libonnx would not.
  Inference infer_by_schema(const Node& node, const pb::OpSchema& schema, pb::NodeProto& proto) {
    try {
      return infer_types({*node.op, node.inputs, symbols_}, schema, proto, type_checks_);
    } catch (const std::exception&) {
      const auto is_folded = [](const Value* value) {
        return value != nullptr && value->is_folded;
      };
      if (depth() == 1 && std::ranges::none_of(node.inputs, is_folded)) throw;
    }
    const auto forget = [&](Value& value) {
      if (depth() > 1) value = {.type = without_shapes(value.type)};
      if (value.is_folded) value = {.type = value.type};
    };
    return {infer_types({*node.op, EditedValues(node.inputs, forget).values, symbols_}, schema,
                        proto, type_checks_)
                .types,
            true};
  }

  static Value* folded(Value* constant) {
    constant->is_folded = true;
    return constant;
  }

  /// Throws if the node cannot be computed from the constants that it reads.
  std::optional<Values> fold(const Node& node) {
    within([] { return "folding"; },
           [&] { ElementRules(*node.op, node.inputs, symbols_).follow(node.outputs); });
    // Tests and casts stay, for the devices whose fusions look for them.
    const Value* only = node.outputs.size() == 1 ? node.outputs[0] : nullptr;
    if (only != nullptr && only->elements && only->element() == pb::TensorProto::INT64) {
      if (const std::optional<Numbers> known = constants_of(*only->elements)) {
        depends_on_inference_ = true;
        return Values{folded(constant<i64>(*known, *fixed_shape(*only)))};
      }
    }
    if (!is_foldable(node)) return std::nullopt;
    std::vector<bool> wanted;
    for (const Value* output : node.outputs) wanted.push_back(output != nullptr);
    const std::tuple key(node.inputs, node.op->encode(), wanted);
    if (const auto known = folded_.find(key); known != folded_.end()) return known->second;
    std::optional<ConstantFolder::Results> results = folder_.fold(node);
    std::optional<Values>& outputs = folded_[key];
    if (results) {
      Values& values = outputs.emplace();
      auto result = results->begin();
      for (const bool each : wanted) values.push_back(each ? folded(constant(*result++)) : nullptr);
    }
    return outputs;
  }

  /// Each reader of a dequantised tensor gets a DequantizeLinear of its own, so that the group of
  /// dequantise, operate and quantise around it shares no node with another.
  Value* own_dequantisation(Value* value) {
    const Node* producer = value != nullptr ? value->producer : nullptr;
    if (producer == nullptr || !producer->op || !producer->op->is("DequantizeLinear")) return value;
    Value* copy = variable(value->type);
    copy->name = value->name;
    return append({.op = producer->op,
                   .inputs = producer->inputs,
                   .outputs = {copy},
                   .name = producer->name})[0];
  }

  Opsets opsets_;
  ConstantFolder folder_;
  DeviceInference device_inference_;
  std::vector<Graph*> open_;
  std::deque<Value> values_;
  std::map<std::string, Value*> small_;
  std::map<std::tuple<Values, std::vector<std::byte>, std::vector<bool>>, std::optional<Values>>
      folded_;
  Symbols symbols_;
  TypeChecks type_checks_;
  bool depends_on_inference_ = false;
  bool has_unsure_shapes_ = false;
};

}  // namespace stepgraph::detail::onnx_import
