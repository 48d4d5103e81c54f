// Writes ordinary operations as ONNX nodes, with the guards that their kernels need.
#pragma once

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <cstddef>
#include <map>
#include <set>
#include <span>
#include <string>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

#include "stepgraph/backends/onnxruntime/hazards.hpp"
#include "stepgraph/backends/onnxruntime/node_edits.hpp"
#include "stepgraph/backends/onnxruntime/segments.hpp"

namespace stepgraph::detail::ort {

/// An input or an output of a session.
struct Port {
  std::string name{};
  pb::TypeProto object{};  // Set if the request has it as serialised bytes.
};

struct WrittenStep {
  pb::ModelProto model;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  /// The large constants. They are the last inputs of `model`, until the session is given them.
  std::map<std::string, Operand> weights;
  /// By the names of their results.
  std::unordered_map<std::string, u32> operations;
};

/// ONNX Runtime infers the types of objects, and those that it is asked for.
inline void describe(pb::ValueInfoProto& info, const std::string& name, const TensorType& type,
                     bool name_dimensions = false) {
  info.set_name(name);
  if (type.element_type() == ElementType::object || type.element_type() == ElementType::opaque)
    return;
  auto& tensor = *info.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(element_to_onnx(type.element_type()));
  if (type.has_rank()) tensor.mutable_shape();
  for (std::size_t axis = 0; axis < type.rank(); ++axis) {
    auto& dim = *tensor.mutable_shape()->add_dim();
    const Dimension given = type.dimension(axis);
    if (given.size()) dim.set_dim_value(*given.size());
    if (name_dimensions && !given.name().empty()) dim.set_dim_param(std::string(given.name()));
  }
}

/// Some of ONNX Runtime's inference reads an int32 only from its own field, and crashes on raw
/// data.
inline pb::TensorProto inline_constant(Operand constant) {
  const ElementType element = constant.type().element_type();
  pb::TensorProto tensor = make_tensor_proto(element, constant.shape(), constant.values());
  if (element == ElementType::i32 && constant.values().size() <= 1024) {
    tensor.clear_raw_data();
    tensor.mutable_int32_data()->Add(constant.values<std::int32_t>().begin(),
                                     constant.values<std::int32_t>().end());
  }
  return tensor;
}

class NodeWriter {
 public:
  /// ONNX Runtime takes dimensions of one name to be equal, and some of its fusions need that.
  NodeWriter(OpStep step, const Opsets& opsets, bool name_dimensions, bool for_cpu = true)
      : step_(step),
        name_dimensions_(name_dimensions),
        for_cpu_(for_cpu),
        opsets_(opsets.versions()) {}

 protected:
  using Names = std::vector<std::string>;

  struct Scope {
    pb::GraphProto& graph;
    i64 loop_depth = 0;
    std::set<std::string> may_give{};  // What can be an output with no Identity before it.
    std::map<i64, std::string> integers{};
  };

  static bool is_object(const TensorType& type) {
    return type.element_type() == ElementType::object;
  }

  std::string fresh_name() { return "stepgraph:" + std::to_string(++named_); }

  std::string add_input(Scope& scope, const TensorType& type, bool name_dimensions = false) {
    std::string name = fresh_name();
    describe(*scope.graph.add_input(), name, type, name_dimensions);
    if (is_object(type)) scope.may_give.insert(name);
    return name;
  }

  std::string add_output(Scope& scope, std::string name, const TensorType& type) {
    if (!scope.may_give.contains(name))
      name = add_result(scope, add_node(scope, "Identity", {name}));
    scope.may_give.erase(name);
    describe(*scope.graph.add_output(), name, type);
    return name;
  }

  static pb::NodeProto& add_node(Scope& scope, std::string_view type, const Names& inputs) {
    pb::NodeProto& node = *scope.graph.add_node();
    node.set_op_type(std::string(type));
    for (const std::string& input : inputs) node.add_input(input);
    return node;
  }

  std::string add_result(Scope& scope, pb::NodeProto& node) {
    node.add_output(fresh_name());
    return *scope.may_give.insert(*node.output().rbegin()).first;
  }

  void add_results(Scope& scope, pb::NodeProto& node, OpView op) {
    for (const Operand output : op.outputs()) {
      if (output) names_[output.id()] = add_result(scope, node);
      if (!output) node.add_output("");
    }
    stand_for(node, op);
  }

  void stand_for(pb::NodeProto& node, OpView op) {
    node.set_name(node_name(op));
    for (const std::string& output : node.output()) result_.operations[output] = op.id();
  }

  /// ONNX Runtime's messages name the node, and no two may have the same name.
  std::string node_name(OpView op) {
    return std::string(concat(op.output(0) ? op.output(0).name() : "", "#", ++named_));
  }

  std::string add_initializer(pb::GraphProto& graph, pb::TensorProto tensor) {
    tensor.set_name(fresh_name());
    return (*graph.add_initializer() = std::move(tensor)).name();
  }

  /// Shape inference reads small constants, so they go in the graph that uses them.
  std::string name_of(Scope& scope, Operand operand) {
    if (!operand) return {};
    std::string& name = names_[operand.id()];
    if (!name.empty()) return name;
    const ElementType element = operand.type().element_type();
    const ShapeView shape = operand.shape();
    // Weights come with a new list of inputs, and ONNX Runtime ignores an empty one.
    if (operand.values().size() <= 1024 || step_.inputs().empty()) {
      return name = add_initializer(scope.graph, inline_constant(operand));
    }
    std::string& shared =
        weight_names_[{operand.values().data(), element, {shape.begin(), shape.end()}}];
    if (shared.empty()) {
      shared = fresh_name();
      describe(*result_.model.mutable_graph()->add_input(), shared, operand.type());
      result_.weights.emplace(shared, operand);
    }
    return name = shared;
  }

  template <class Operands>
  Names names_of(Scope& scope, const Operands& operands) {
    Names names;
    for (const Operand operand : operands) names.push_back(name_of(scope, operand));
    return names;
  }

  void add_ordinary(Scope& scope, OpView op, Names inputs) {
    const OnnxDefinition& definition = op->definition();
    Renaming captured;
    for (auto name = definition.captures.rbegin();
         name != definition.captures.rend() && !inputs.empty(); ++name) {
      captured[*name] = inputs.back();
      inputs.pop_back();
    }
    // Some of the optimiser's rules take every input that is listed to be there.
    while (definition.imports.empty() && !inputs.empty() && inputs.back().empty())
      inputs.pop_back();
    guard_inputs(scope, op, inputs);
    pb::NodeProto& node = add_node(scope, op->type(), inputs);
    node.set_domain(definition.domain);
    for (const auto& attribute : op->attributes())
      *node.add_attribute() = attribute_to_proto(attribute);
    if (op->is("Resize")) count_axes_from_the_front(node, op.input(0).type());
    rename_within(node, captured, [this] { return fresh_name(); });
    add_results(scope, node, op);
    if (for_cpu_ && may_leave_product_unwritten(op, name_dimensions_))
      guard_product(scope, op, node);
    if (hides_inputs(op) && !definition.defies_inference && op.output(0))
      describe(*scope.graph.add_value_info(), node.output(0), op.output(0).type());
    for (const Operand output : op.outputs()) {
      if (!definition.defies_inference || !output || is_object(output.type())) continue;
      names_[output.id()] = add_guard(scope, Hazard::none, {names_[output.id()]}, op);
    }
    if (definition.domain.empty()) {
      needed_opset_ =
          (std::max)(needed_opset_, definition.since != 0 ? definition.since : definition.opset);
    }
  }

  pb::NodeProto& add_own_node(Scope& scope, std::string_view type, const Names& inputs) {
    pb::NodeProto& node = add_node(scope, type, inputs);
    node.set_domain(own_onnx_domain);
    opsets_[own_onnx_domain] = 1;
    return node;
  }

  pb::NodeProto& add_guard_node(Scope& scope, Hazard hazard, const Names& inputs) {
    pb::NodeProto& guard = add_own_node(scope, "InputGuard", inputs);
    *guard.add_attribute() = attribute_to_proto({"hazard", static_cast<i64>(hazard)});
    return guard;
  }

  std::string add_guard(Scope& scope, Hazard hazard, const Names& inputs, OpView op) {
    pb::NodeProto& guard = add_guard_node(scope, hazard, inputs);
    guard.set_name(node_name(op));
    return add_result(scope, guard);
  }

  OpStep step_;
  bool name_dimensions_;
  bool for_cpu_;
  std::map<std::string, i64> opsets_;
  WrittenStep result_;
  u64 named_ = 0;
  std::unordered_map<u32, std::string> names_;  // By operand.
  std::unordered_map<u32, pb::TypeProto> object_types_;
  i64 needed_opset_ = 0;

 private:
  std::string add_list(Scope& scope, std::span<const i64> items) {
    return add_initializer(scope.graph, make_tensor_proto(ElementType::i64, Shape{items.size()},
                                                          std::as_bytes(items)));
  }

  std::string add_as_int64(Scope& scope, const std::string& name) {
    pb::NodeProto& cast = add_node(scope, "Cast", {name});
    *cast.add_attribute() = attribute_to_proto({"to", i64{pb::TensorProto::INT64}});
    return add_result(scope, cast);
  }

  void guard_inputs(Scope& scope, OpView op, Names& inputs) {
    if (may_trap_in_division(op)) {
      Names facts{inputs[1]};
      if (may_overflow_in_division(op)) facts.push_back(add_as_int64(scope, inputs[0]));
      inputs[1] = add_guard(scope, Hazard::division, facts, op);
    }
    if (const Hazard hazard = pad_hazard(op); hazard != Hazard::none)
      guard_pad(scope, op, hazard, inputs);
    if (for_cpu_ && may_split_negatively(op))
      inputs[1] = add_guard(scope, Hazard::negative_size, {inputs[1]}, op);
    for (std::size_t i = 0; i < inputs.size() && for_cpu_; ++i) {
      const std::vector<i64> axes = axes_needing_elements(op, i);
      if (axes.empty()) continue;
      Names facts{inputs[i], add_list(scope, axes)};
      if (op->is("TopK") && op.input(1)) facts.push_back(inputs[1]);
      inputs[i] = add_guard(scope, Hazard::empty_axis, facts, op);
      describe(*scope.graph.add_value_info(), inputs[i], op.input(i).type());
    }
    for (std::size_t i = 0; i < inputs.size() && hides_inputs(op); ++i) {
      if (!op.input(i) || is_object(op.input(i).type())) continue;
      inputs[i] = add_guard(scope, Hazard::none, {inputs[i]}, op);
    }
  }

  /// A pool whose input has no known shape keeps its layout.
  bool hides_inputs(OpView op) const {
    return op->definition().defies_inference || (for_cpu_ && may_pool_to_nothing(op));
  }

  /// It takes no fresh name, since a step's ports must not depend on `name_dimensions_`.
  void guard_product(Scope& scope, OpView op, pb::NodeProto& product) {
    const std::string result = product.output(0);
    product.set_output(0, result + " unchecked");
    result_.operations[product.output(0)] = op.id();
    Names facts{product.output(0)};
    for (int factor = 0; factor < (op->is("MatMul") ? 2 : 1); ++factor) {
      facts.push_back(result + " factor " + std::to_string(factor));
      add_node(scope, "Shape", {product.input(factor)}).add_output(facts.back());
    }
    add_guard_node(scope, Hazard::empty_product, facts).add_output(result);
  }

  /// The guard copies what it passes on, so that is the pads, unless they are an attribute.
  void guard_pad(Scope& scope, OpView op, Hazard hazard, Names& inputs) {
    std::string& passed = inputs[op.input(1) ? 1 : 0];
    Names facts{passed, add_result(scope, add_node(scope, "Shape", {inputs[0]})),
                op.input(1) ? inputs[1] : add_list(scope, op->get_ints("pads"))};
    if (op.input(3)) facts.push_back(add_as_int64(scope, inputs[3]));
    passed = add_guard(scope, hazard, facts, op);
  }

  std::map<std::tuple<const void*, ElementType, std::vector<i64>>, std::string> weight_names_;
};

}  // namespace stepgraph::detail::ort
