// Walks a model's graphs and functions, node by node.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "stepgraph/onnx/import/control_flow.hpp"
#include "stepgraph/onnx/import/external_data.hpp"
#include "stepgraph/onnx/import/functions.hpp"

namespace stepgraph::detail::onnx_import {

/// A sparse tensor in full. `indexes` has one flat index, or one row of coordinates, for each
/// value. `total` counts the bytes made.
inline onnx::TensorValue dense(ShapeView shape, const onnx::TensorValue& values,
                               const onnx::TensorValue& indexes, u64& total) {
  const ElementType element = values.element_type();
  const u64 length = checked_length(element, shape).value();
  total += length;
  if (total > u64{256} << 20U) {
    refuse(ErrorCode::limit_exceeded, "its sparse tensors come to more than 256 MiB when dense");
  }
  const std::size_t unit = bits_of(element) / 8;
  const Shape extents = indexes.shape().size() == 2 ? Shape(shape) : Shape{element_count(shape)};
  if (unit == 0 || element == ElementType::object || indexes.element_type() != ElementType::i64 ||
      indexes.shape().elements() != values.shape().elements() * extents.size()) {
    reject("a sparse tensor must hold numbers of a byte or more, with an index for each");
  }
  std::string bytes(to_size(length), '\0');
  const i64* index = indexes.values<i64>().data();
  for (std::size_t i = 0; i < values.shape().elements(); ++i) {
    i64 at = 0;
    for (const i64 extent : extents) {
      if (*index < 0 || *index >= extent) reject("an index lies outside its sparse tensor");
      at = (at * extent) + *index++;
    }
    std::memcpy(&bytes[static_cast<std::size_t>(at) * unit], &values.values()[i * unit], unit);
  }
  return {element, shape, adopt_string(std::move(bytes))};
}

/// Moves the weights out of the model as it goes, so that they are never held twice.
class Reader {
 public:
  Reader(pb::ModelProto& model, GraphMaker& maker, ExternalData& files)
      : maker_(maker), files_(files), functions_(model) {
    charge(functions_.inlined_size(*model.mutable_graph()->mutable_node()));
    visited_ = 0;
  }

  /// Those whose names are `wanted`.
  template <class Wanted>
  std::vector<std::pair<std::string, Value*>> initializers(pb::GraphProto& graph,
                                                           const Wanted& wanted) {
    std::vector<std::pair<std::string, Value*>> values;
    std::set<std::string> seen;
    const auto take = [&](std::string name, const auto& make) {
      if (!seen.insert(name).second) reject("two initializers are named '", name, "'");
      if (!wanted(name)) return;
      Value* value = within([&] { return concat("initializer '", name, "'"); }, make);
      values.emplace_back(std::move(name), value);
    };
    for (pb::TensorProto& tensor : *graph.mutable_initializer()) {
      take(tensor.name(), [&] { return constant(tensor); });
    }
    for (const pb::SparseTensorProto& tensor : graph.sparse_initializer()) {
      take(tensor.values().name(), [&] { return sparse_constant(tensor); });
    }
    return values;
  }

  /// `scope` holds the graph's inputs already, and those win over initializers of the same name.
  Values read(pb::GraphProto& graph, Scope& scope) {
    for (const auto& [name, value] :
         initializers(graph, [&](const std::string& each) { return !scope.defines(each); })) {
      scope.define(name, value);
    }
    scope.declare(graph.value_info());
    scope.declare(graph.output());
    read(*graph.mutable_node(), scope);
    Values outputs;
    for (const auto& output : graph.output()) {
      outputs.push_back(scope.find(output.name()));
      if (outputs.back() == nullptr) reject("an output of a graph has no name, or no value");
    }
    return outputs;
  }

 private:
  void charge(u64 nodes) {
    visited_ = add(visited_, nodes);
    if (visited_ > limits::operations) {
      refuse(ErrorCode::limit_exceeded, "it has more than ", limits::operations,
             " nodes, with its functions inlined");
    }
  }

  void read(NodeProtos& nodes, Scope& scope) {
    if (depth_++ > limits::nesting) refuse_nesting();
    charge(count(nodes));
    for (pb::NodeProto* node : runnable_order(nodes)) {
      within([&] { return describe(*node); },
             [&] {
               const Values outputs = read(*node, scope);
               if (outputs.size() < count(node->output())) {
                 reject("it names ", node->output_size(), " outputs, but gives ", outputs.size());
               }
               for (std::size_t i = 0; const auto& name : node->output())
                 scope.define(name, outputs[i++]);
             });
    }
    --depth_;
  }

  Values read(pb::NodeProto& node, const Scope& scope) {
    Values inputs;
    for (const std::string& name : node.input()) inputs.push_back(scope.find(name));
    if (const pb::FunctionProto* function = functions_.called_by(node)) {
      return call(*function, node, inputs);
    }
    if (node.domain() == own_onnx_domain) reject("the domain '", node.domain(), "' is reserved");
    if (node.domain() == "ai.onnx") node.clear_domain();
    for (int i = 0; i < node.input_size(); ++i) {
      // A function's parameter that its caller left out.
      if (inputs[static_cast<std::size_t>(i)] == nullptr) node.mutable_input(i)->clear();
    }
    if (node.op_type() == "Constant" && node.domain().empty() && node.attribute_size() == 1) {
      if (Value* value = literal(*node.mutable_attribute(0))) return {value};
    }
    const std::set<std::string> captures = captured_names(node);
    Values all = inputs;
    for (const std::string& name : captures) all.push_back(scope.find(name));
    // Graphs can be lowered only if the types that enter them are known.
    if (all_are_typed(all)) {
      // Lowering takes the weights out of a node, and such a Scan may have to stay whole after all.
      const bool may_stay = find_attribute(node, "scan_output_axes") != nullptr;
      ControlFlow control_flow(maker_, may_stay ? functions_.keep_copy(node) : node,
                               [&](pb::GraphProto& graph, const Values& arguments) {
                                 return read_nested(graph, arguments, scope);
                               });
      if (std::optional<Values> outputs = control_flow.lower(inputs)) return *outputs;
    }
    for (pb::AttributeProto& attribute : *node.mutable_attribute()) files_.embed(attribute);
    return maker_.add(node, std::move(all), {captures.begin(), captures.end()},
                      [&](int output) { return scope.declared_type(node.output(output)); });
  }

  Values read_nested(pb::GraphProto& graph, const Values& arguments, const Scope& outer) {
    if (count(graph.input()) < arguments.size()) {
      reject("its graph takes ", graph.input_size(), " inputs, but is given ", arguments.size());
    }
    Scope scope(&outer);
    for (int i = 0; Value* argument : arguments) scope.define(graph.input(i++).name(), argument);
    return read(graph, scope);
  }

  Values call(const pb::FunctionProto& function, const pb::NodeProto& node, Values arguments) {
    if (arguments.size() > count(function.input())) {
      reject("the function takes ", function.input_size(), " inputs, but is given ",
             arguments.size());
    }
    arguments.resize(count(function.input()));
    Scope scope(nullptr);
    for (int i = 0; Value* argument : arguments) scope.define(function.input(i++), argument);
    scope.declare(function.value_info());
    read(functions_.instantiate(function, node), scope);
    Values outputs;
    for (const std::string& name : function.output()) outputs.push_back(scope.find(name));
    return outputs;
  }

  /// A loop's body is read more than once, and its tensors are empty after the first time.
  Value* constant(pb::TensorProto& tensor) {
    if (tensor.data_type() == pb::TensorProto::STRING) {
      // The library has no constants of strings, so a device makes them.
      pb::AttributeProto value;
      value.set_name("value");
      value.set_type(pb::AttributeProto::TENSOR);
      *value.mutable_t() = tensor;
      files_.embed(value);
      return maker_.add("Constant", {}, {attribute_from_proto(value)});
    }
    Value*& value = taken_[&tensor];
    if (value != nullptr) return value;
    const std::string name = tensor.name();
    value = maker_.constant(files_.take(tensor));
    tensor.set_name(name);
    return value;
  }

  Value* sparse_constant(const pb::SparseTensorProto& tensor) {
    Value*& value = taken_[&tensor];
    if (value != nullptr) return value;
    pb::SparseTensorProto parts = tensor;
    return value = maker_.constant(dense(tensor.dims(), files_.take(*parts.mutable_values()),
                                         files_.take(*parts.mutable_indices()), dense_bytes_));
  }

  /// The value of a Constant node. Null for one that stays a node.
  Value* literal(pb::AttributeProto& value) {
    switch (value.type()) {
      case pb::AttributeProto::TENSOR:
        return constant(*value.mutable_t());
      case pb::AttributeProto::SPARSE_TENSOR:
        return sparse_constant(value.sparse_tensor());
      case pb::AttributeProto::INT:
        return maker_.scalar(value.i());
      case pb::AttributeProto::FLOAT:
        return maker_.scalar(value.f());
      case pb::AttributeProto::INTS:
        return maker_.list(value.ints());
      case pb::AttributeProto::FLOATS:
        return maker_.constant<float>(value.floats(), {value.floats_size()});
      default:
        return nullptr;
    }
  }

  GraphMaker& maker_;
  ExternalData& files_;
  Functions functions_;
  std::map<const void*, Value*> taken_;
  u64 dense_bytes_ = 0;
  std::size_t depth_ = 0;
  u64 visited_ = 0;
};

}  // namespace stepgraph::detail::onnx_import
