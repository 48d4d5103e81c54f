// Writes an `If` as ONNX's If, and a `While` as its Loop.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

#include "stepgraph/backends/onnxruntime/loop_form.hpp"
#include "stepgraph/backends/onnxruntime/node_writer.hpp"

namespace stepgraph::detail::ort {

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

class ControlFlowWriter : public NodeWriter {
 public:
  using NodeWriter::NodeWriter;

 protected:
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

 private:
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
};

}  // namespace stepgraph::detail::ort
