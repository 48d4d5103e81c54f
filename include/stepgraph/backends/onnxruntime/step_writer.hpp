// Writes a step as an ONNX model.
#pragma once

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "stepgraph/backends/onnxruntime/estimates.hpp"
#include "stepgraph/backends/onnxruntime/input_guard.hpp"
#include "stepgraph/backends/onnxruntime/loop_form.hpp"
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

/// Those that `wanted` depend on, in a runnable order.
inline std::vector<OpView> operations_for(OpStep model, const std::vector<Operand>& wanted) {
  std::unordered_set<u32> live;
  for (const Operand operand : wanted) live.insert(operand.id());
  const auto is_live = [&](u32 id) { return id != none && live.contains(id); };
  std::vector<OpView> needed;
  for (std::size_t i = model.operations().size(); i-- > 0;) {
    const OpView op = model.operations()[i];
    if (std::ranges::none_of(op.outputs().ids(), is_live)) continue;
    live.insert(op.inputs().ids().begin(), op.inputs().ids().end());
    needed.push_back(op);
  }
  std::ranges::reverse(needed);
  return needed;
}

class StepWriter {
 public:
  /// ONNX Runtime takes dimensions of one name to be equal, and some of its fusions need that.
  StepWriter(OpStep step, const Opsets& opsets, bool name_dimensions, bool for_cpu = true)
      : step_(step),
        name_dimensions_(name_dimensions),
        for_cpu_(for_cpu),
        opsets_(opsets.versions()) {}

  WrittenStep write() && {
    Scope main{*result_.model.mutable_graph()};
    main.graph.set_name("step");
    for (const Operand input : step_.inputs()) {
      names_[input.id()] = add_input(main, input.type(), name_dimensions_);
    }
    for (const OpView op : step_.operations()) add_operation(main, op);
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
    std::map<i64, std::string> integers{};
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

  void add_operation(Scope& scope, OpView op) {
    if (op.kind() == OperationKind::if_then_else) {
      add_if(scope, op, names_of(scope, op.inputs()));
    } else if (op.kind() == OperationKind::while_loop) {
      add_while(scope, op);
    } else if (op->domain() == own_onnx_domain) {
      names_[op.output(0).id()] = name_of(scope, op.input(0));
      const Operand bytes = op->type() == "Parse" ? op.input(0) : op.output(0);
      for (const auto& type : op->attributes())
        object_types_[bytes.id()] = attribute_to_proto(type).tp();
    } else {
      add_ordinary(scope, op, names_of(scope, op.inputs()));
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
    if (for_cpu_ && may_leave_product_unwritten(op)) guard_product(scope, op, inputs);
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

  std::string add_guard(Scope& scope, Hazard hazard, const Names& inputs, OpView op) {
    pb::NodeProto& guard = add_own_node(scope, "InputGuard", inputs);
    guard.set_name(node_name(op));
    *guard.add_attribute() = attribute_to_proto({"hazard", static_cast<i64>(hazard)});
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

  void guard_product(Scope& scope, OpView op, const Names& factors) {
    std::string& product = names_[op.output(0).id()];
    Names facts{product, add_result(scope, add_node(scope, "Shape", {factors[0]}))};
    if (op->is("MatMul"))
      facts.push_back(add_result(scope, add_node(scope, "Shape", {factors[1]})));
    product = add_guard(scope, Hazard::empty_product, facts, op);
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

  /// Writes into `scope` those of `model`'s operations that `wanted` need, and gives their names.
  Names add_inline(Scope& scope, OpStep model, std::span<const std::string> arguments,
                   const std::vector<Operand>& wanted) {
    for (std::size_t i = 0; const Operand input : model.inputs())
      names_[input.id()] = arguments[i++];
    for (const OpView op : operations_for(model, wanted)) add_operation(scope, op);
    return names_of(scope, wanted);
  }

  Names add_inline(Scope& scope, OpStep model, std::span<const std::string> arguments) {
    return add_inline(scope, model, arguments, {model.outputs().begin(), model.outputs().end()});
  }

  pb::GraphProto& add_graph(pb::NodeProto& node, const char* name) {
    pb::AttributeProto& attribute = *node.add_attribute();
    attribute.set_name(name);
    attribute.set_type(pb::AttributeProto::GRAPH);
    attribute.mutable_g()->set_name(fresh_name());
    return *attribute.mutable_g();
  }

  bool opset_is_below(i64 version) const {
    return opsets_.contains("") && opsets_.at("") < version;
  }

  void add_if(Scope& scope, OpView op, const Names& inputs) {
    pb::NodeProto& node = add_node(scope, "If", {inputs[0]});
    for (const auto& [name, model] :
         {std::pair("then_branch", op.then_branch()), std::pair("else_branch", op.else_branch())}) {
      Scope branch{add_graph(node, name), scope.loop_depth};
      for (std::size_t i = 0;
           std::string output : add_inline(branch, model, std::span(inputs).subspan(1))) {
        const TensorType& type = op.output(i++).type();
        // Before opset 11, inference takes both branches to give one shape.
        if (!type.is_fixed() && !is_object(type) && opset_is_below(11))
          output = add_guard(branch, Hazard::none, {output}, op);
        add_output(branch, output, TensorType(type.element_type()));
      }
    }
    add_results(scope, node, op);
  }

  std::string add_trip_count(Scope& scope, const LoopForm& form) {
    std::string most;
    for (const Operand count : form.trip_counts()) {
      std::string name = count.is_constant() ? add_integer(scope, count) : name_of(scope, count);
      if (!most.empty() && most != name) {
        const std::string is_less = add_result(scope, add_node(scope, "Less", {most, name}));
        name = add_result(scope, add_node(scope, "Where", {is_less, name, most}));
      }
      most = std::move(name);
    }
    return most;
  }

  /// Once for each value, since each name in a graph slows the loading of every graph within it.
  std::string add_integer(Scope& scope, Operand constant) {
    std::string& name = scope.integers[constant.values<i64>()[0]];
    if (name.empty()) name = add_initializer(scope.graph, inline_constant(constant));
    return name;
  }

  /// Loop's kernel reads one element, whatever the shape. This fails unless there is just one.
  std::string add_as_scalar(Scope& scope, const std::string& name) {
    const std::string shape =
        add_initializer(scope.graph, make_tensor_proto(ElementType::i64, Shape{0}, {}));
    return add_result(scope, add_node(scope, "Reshape", {name, shape}));
  }

  /// ONNX's Loop takes its condition as a value. So one that the loop does not carry is computed
  /// before the loop, and again at the end of each trip.
  void add_while(Scope& scope, OpView op) {
    using enum LoopForm::Role;
    const LoopForm form(op, opset_is_below(11));
    const std::optional<Operand> first = form.first_condition();
    const std::optional<Operand> next = form.next_condition();
    Names values(op.inputs().size());
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (form.role(i) == carried) values[i] = name_of(scope, op.input(i));
    }
    const Operand computed = op.condition().outputs()[0];
    const auto condition_in = [&](Scope& in, std::optional<Operand> given, bool needs_scalar) {
      const std::string name =
          given ? name_of(in, *given) : add_inline(in, op.condition(), values)[0];
      const Operand value = given.value_or(computed);
      const bool suits = needs_scalar ? is_scalar(value) : is_single(value);
      return suits ? name : add_as_scalar(in, name);
    };
    const bool always = first && !next;
    const std::string starts =
        always && constant_scalar<bool>(*first) == true ? "" : condition_in(scope, first, true);
    pb::NodeProto& node = add_node(scope, "Loop", {add_trip_count(scope, form), starts});

    Scope body{add_graph(node, "body"), scope.loop_depth + 1};
    const std::string trip = add_input(body, tensor<i64>({}));
    const std::string going = add_input(body, tensor<bool>({}));
    std::vector<Operand> given;
    for (std::size_t i = 0; i < op.outputs().size(); ++i) {
      if (form.role(i) == counter) values[i] = trip;
      if (form.role(i) != carried) continue;
      given.push_back(op.body().outputs()[i]);
      node.add_output(names_[op.output(i).id()] = fresh_name());
      scope.may_give.insert(names_[op.output(i).id()]);
      if (i < op.carried_count())
        node.add_input(std::exchange(values[i], add_input(body, op.body().inputs()[i].type())));
    }
    stand_for(node, op);

    pb::NodeProto& guard = add_own_node(body, "LoopGuard", {trip});
    *guard.add_attribute() = attribute_to_proto({"depth", scope.loop_depth});
    *guard.add_attribute() = attribute_to_proto({"max_trips", static_cast<i64>(op.max_trips())});
    std::vector<Operand> wanted = given;
    if (next) wanted.push_back(*next);
    const Names results = add_inline(body, op.body(), values, wanted);
    if (!first) std::copy_n(results.begin(), op.carried_count(), values.begin());
    body.may_give.insert(going);
    add_output(body, always ? going : condition_in(body, next, false),
               TensorType(ElementType::boolean));
    for (std::size_t i = 0; i < given.size(); ++i) add_output(body, results[i], given[i].type());
  }

  /// A model may import a newer opset than ONNX Runtime knows, and use nothing that is new in it.
  void write_versions() {
    i64& standard = opsets_.try_emplace("", newest_opset).first->second;
    standard = (std::min)(standard, (std::max)(newest_opset, needed_opset_));
    result_.model.set_ir_version(11);
    for (const auto& [domain, version] : opsets_) {
      auto& import = *result_.model.add_opset_import();
      import.set_domain(domain);
      import.set_version(version);
    }
  }

  OpStep step_;
  bool name_dimensions_;
  bool for_cpu_;
  std::map<std::string, i64> opsets_;
  WrittenStep result_;
  u64 named_ = 0;
  std::unordered_map<u32, std::string> names_;  // By operand.
  std::unordered_map<u32, pb::TypeProto> object_types_;
  std::map<std::tuple<const void*, ElementType, std::vector<i64>>, std::string> weight_names_;
  i64 needed_opset_ = 0;
};

}  // namespace stepgraph::detail::ort
