// Writes a step as an ONNX model.
#pragma once

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

#include "stepgraph/backends/onnxruntime/estimates.hpp"
#include "stepgraph/backends/onnxruntime/input_guard.hpp"
#include "stepgraph/backends/onnxruntime/node_edits.hpp"
#include "stepgraph/backends/onnxruntime/segments.hpp"
#include "stepgraph/onnx/attribute_proto.hpp"

namespace stepgraph::detail::ort {

/// What ONNX Runtime 1.24 accepts.
inline constexpr i64 newest_opset = 25;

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

class StepWriter {
 public:
  /// ONNX Runtime takes dimensions of one name to be equal, and some of its fusions need that.
  StepWriter(OpStep step, const Opsets& opsets, bool name_dimensions)
      : step_(step), name_dimensions_(name_dimensions), opsets_(opsets.versions()) {}

  WrittenStep write() && {
    Scope main{*result_.model.mutable_graph()};
    main.graph.set_name("step");
    for (const Operand input : step_.inputs()) {
      names_[input.id()] = add_input(main, input.type(), name_dimensions_);
    }
    add_operations(main, step_);
    for (int i = 0; const Operand input : step_.inputs()) {
      pb::ValueInfoProto& info = *main.graph.mutable_input(i++);
      result_.inputs.push_back(port(input, info.name()));
      if (is_object(input.type())) *info.mutable_type() = result_.inputs.back().object;
    }
    for (const Operand output : step_.outputs()) {
      const TensorType element(output.type().element_type());
      result_.outputs.push_back(port(output, add_output(main, name_of(main, output), element)));
    }
    write_versions();
    return std::move(result_);
  }

 private:
  using Names = std::vector<std::string>;

  struct Scope {
    pb::GraphProto& graph;
    i64 loop_depth = 0;
    std::set<std::string> may_give{};  // What can be an output with no Identity before it.
  };

  static bool is_object(const TensorType& type) {
    return type.element_type() == ElementType::object;
  }

  std::string fresh_name() { return "stepgraph:" + std::to_string(++named_); }

  Port port(Operand operand, const std::string& name) {
    if (is_object(operand.type()) && !object_types_.contains(operand.id())) {
      throw BadResultAccess(Error(ErrorCode::unsupported, "the object '", operand.name(),
                                  "' cannot enter or leave a step"));
    }
    return {name, object_types_[operand.id()]};
  }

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
    node.set_name(node_name(op));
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

  Names names_of(Scope& scope, Views<Operand> operands) {
    Names names;
    for (const Operand operand : operands) names.push_back(name_of(scope, operand));
    return names;
  }

  void add_operations(Scope& scope, OpStep model) {
    for (const OpView op : model.operations()) {
      Names inputs = names_of(scope, op.inputs());
      if (op.kind() == OperationKind::if_then_else) {
        add_if(scope, op, inputs);
      } else if (op.kind() == OperationKind::while_loop) {
        add_while(scope, op, std::move(inputs));
      } else if (op->domain() == own_onnx_domain) {
        names_[op.output(0).id()] = inputs.at(0);
        const Operand bytes = op->type() == "Parse" ? op.input(0) : op.output(0);
        for (const auto& type : op->attributes())
          object_types_[bytes.id()] = attribute_to_proto(type).tp();
      } else {
        add_ordinary(scope, op, std::move(inputs));
      }
    }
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
    for (const Operand output : op.outputs()) {
      if (!definition.defies_inference || !output || is_object(output.type())) continue;
      names_[output.id()] = add_guard(scope, Hazard::none, {names_[output.id()]}, op);
    }
    if (definition.domain.empty()) {
      needed_opset_ =
          std::max(needed_opset_, definition.since != 0 ? definition.since : definition.opset);
    }
  }

  std::string add_guard(Scope& scope, Hazard hazard, const Names& inputs, OpView op) {
    pb::NodeProto& guard = add_node(scope, "InputGuard", inputs);
    guard.set_domain(own_onnx_domain);
    guard.set_name(node_name(op));
    *guard.add_attribute() = attribute_to_proto({"hazard", static_cast<i64>(hazard)});
    opsets_[own_onnx_domain] = 1;
    return add_result(scope, guard);
  }

  void guard_inputs(Scope& scope, OpView op, Names& inputs) {
    if (may_divide_by_zero(op)) inputs[1] = add_guard(scope, Hazard::zero_divisor, {inputs[1]}, op);
    if (const Hazard hazard = pad_hazard(op); hazard != Hazard::none)
      guard_pad(scope, op, hazard, inputs);
    for (std::size_t i = 0; i < inputs.size() && op->definition().defies_inference; ++i) {
      if (!op.input(i) || is_object(op.input(i).type())) continue;
      inputs[i] = add_guard(scope, Hazard::none, {inputs[i]}, op);
    }
  }

  /// The guard copies what it passes on, so that is the pads, unless they are an attribute.
  void guard_pad(Scope& scope, OpView op, Hazard hazard, Names& inputs) {
    const std::vector<i64> stated = op->get_ints("pads");
    const auto bytes = std::as_bytes(std::span(stated));
    std::string& passed = inputs[op.input(1) ? 1 : 0];
    Names facts{passed, add_result(scope, add_node(scope, "Shape", {inputs[0]})),
                op.input(1)
                    ? inputs[1]
                    : add_initializer(scope.graph, make_tensor_proto(ElementType::i64,
                                                                     Shape{stated.size()}, bytes))};
    if (op.input(3)) {
      pb::NodeProto& axes = add_node(scope, "Cast", {inputs[3]});
      *axes.add_attribute() = attribute_to_proto({"to", i64{pb::TensorProto::INT64}});
      facts.push_back(add_result(scope, axes));
    }
    passed = add_guard(scope, hazard, facts, op);
  }

  /// Writes `model`'s operations into `scope`, and gives the names of its outputs.
  Names add_inline(Scope& scope, OpStep model, std::span<const std::string> arguments) {
    for (std::size_t i = 0; const Operand input : model.inputs())
      names_[input.id()] = arguments[i++];
    add_operations(scope, model);
    return names_of(scope, model.outputs());
  }

  pb::GraphProto& add_graph(pb::NodeProto& node, const char* name) {
    pb::AttributeProto& attribute = *node.add_attribute();
    attribute.set_name(name);
    attribute.set_type(pb::AttributeProto::GRAPH);
    attribute.mutable_g()->set_name(fresh_name());
    return *attribute.mutable_g();
  }

  /// Before opset 11, inference takes both branches to give one shape.
  bool merges_branches() const { return opsets_.contains("") && opsets_.at("") < 11; }

  void add_if(Scope& scope, OpView op, const Names& inputs) {
    pb::NodeProto& node = add_node(scope, "If", {inputs[0]});
    for (const auto& [name, model] :
         {std::pair("then_branch", op.then_branch()), std::pair("else_branch", op.else_branch())}) {
      Scope branch{add_graph(node, name), scope.loop_depth};
      for (std::size_t i = 0;
           std::string output : add_inline(branch, model, std::span(inputs).subspan(1))) {
        const TensorType& type = op.output(i++).type();
        if (!type.is_fixed() && !is_object(type) && merges_branches())
          output = add_guard(branch, Hazard::none, {output}, op);
        add_output(branch, output, TensorType(type.element_type()));
      }
    }
    add_results(scope, node, op);
  }

  /// ONNX's Loop takes its condition as a value, so that is computed before the loop, and again at
  /// the end of each trip.
  void add_while(Scope& scope, OpView op, Names values) {
    const auto add_condition = [&, depth = scope.loop_depth](Scope& in, const std::string& trip) {
      pb::NodeProto& guard =
          add_node(in, "LoopGuard", {add_inline(in, op.condition(), values)[0], trip});
      guard.set_domain(own_onnx_domain);
      *guard.add_attribute() = attribute_to_proto({"depth", depth});
      *guard.add_attribute() = attribute_to_proto({"max_trips", static_cast<i64>(op.max_trips())});
      opsets_[own_onnx_domain] = 1;
      return add_result(in, guard);
    };
    const i64 before_the_first = -1;
    const auto bytes = std::as_bytes(std::span(&before_the_first, 1));
    const std::string first = add_condition(
        scope, add_initializer(scope.graph, make_tensor_proto(ElementType::i64, {}, bytes)));
    pb::NodeProto& node = add_node(scope, "Loop", {"", first});

    Scope body{add_graph(node, "body"), scope.loop_depth + 1};
    const std::string trip = add_input(body, tensor<i64>({}));
    add_input(body, tensor<bool>({}));
    for (std::size_t i = 0; i < op.carried_count(); ++i) {
      node.add_input(std::exchange(values[i], add_input(body, op.body().inputs()[i].type())));
    }
    const Names results = add_inline(body, op.body(), values);
    std::copy_n(results.begin(), op.carried_count(), values.begin());
    add_output(body, add_condition(body, trip), tensor<bool>({}));
    for (std::size_t i = 0; i < results.size(); ++i)
      add_output(body, results[i], op.body().outputs()[i].type());
    add_results(scope, node, op);
  }

  /// A model may import a newer opset than ONNX Runtime knows, and use nothing that is new in it.
  void write_versions() {
    i64& standard = opsets_.try_emplace("", newest_opset).first->second;
    standard = std::min(standard, std::max(newest_opset, needed_opset_));
    result_.model.set_ir_version(11);
    for (const auto& [domain, version] : opsets_) {
      auto& import = *result_.model.add_opset_import();
      import.set_domain(domain);
      import.set_version(version);
    }
  }

  OpStep step_;
  bool name_dimensions_;
  std::map<std::string, i64> opsets_;
  WrittenStep result_;
  u64 named_ = 0;
  std::unordered_map<u32, std::string> names_;  // By operand.
  std::unordered_map<u32, pb::TypeProto> object_types_;
  std::map<std::tuple<const void*, ElementType, std::vector<i64>>, std::string> weight_names_;
  i64 needed_opset_ = 0;
};

}  // namespace stepgraph::detail::ort
