// Lowers ONNX's If, Loop and Scan, so that their graphs are placed like any other.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "stepgraph/onnx/import/loop.hpp"

namespace stepgraph::detail::onnx_import {

class ControlFlow {
 public:
  /// Adds the nodes of a graph that takes these arguments, and gives its outputs.
  using Inline = std::function<Values(pb::GraphProto&, const Values&)>;

  ControlFlow(GraphMaker& maker, pb::NodeProto& node, Inline inline_graph)
      : maker_(maker), node_(node), inline_(std::move(inline_graph)) {}

  /// The node's outputs; or nothing, if it is to stay one operation.
  std::optional<Values> lower(const Values& inputs) {
    const std::string& type = node_.op_type();
    if (!node_.domain().empty() || (type != "If" && type != "Loop" && type != "Scan")) return {};
    const pb::OpSchema* schema = find_schema(type, maker_.opset());
    if (schema != nullptr) schema->Verify(node_);
    if (type == "If") return lower_if(required(inputs, 0).at(0));
    if (type == "Loop") return lower_loop(inputs);
    if (maker_.opset() >= 9) return lower_scan(required(inputs, 0));
    if (inputs.at(0) != nullptr) return {};  // Each sequence of the batch has its own length.
    return lower_batched_scan(required(inputs, 1));
  }

 private:
  static Values required(const Values& inputs, std::size_t first) {
    Values rest(inputs.begin() + static_cast<std::ptrdiff_t>((std::min)(first, inputs.size())),
                inputs.end());
    if (std::ranges::count(rest, nullptr) != 0) reject("an input that it needs is left out");
    return rest;
  }

  const pb::AttributeProto& attribute(std::string_view name) const {
    const pb::AttributeProto* found = find_attribute(node_, name);
    return found != nullptr ? *found : pb::AttributeProto::default_instance();
  }
  /// Lists of directions and axes default to zeros.
  i64 item(std::string_view name, std::size_t position) const {
    const auto& items = attribute(name).ints();
    return position < count(items) ? items[static_cast<int>(position)] : 0;
  }
  pb::GraphProto& graph(std::string_view name) const {
    if (!attribute(name).has_g()) reject("it has no graph '", name, "'");
    return *find_attribute(node_, name)->mutable_g();
  }

  Values lower_if(Value* condition) {
    const auto branch = [&](bool taken_if) {
      return inline_(graph(taken_if ? "then_branch" : "else_branch"), {});
    };
    const Sizes* test = condition->element() == pb::TensorProto::BOOL
                            ? elements_of(condition, maker_.symbols())
                            : nullptr;
    const bool is_known = test != nullptr && test->size() == 1 && test->front().constant();
    return is_known ? branch(test->front() != 0) : maker_.add_if(condition, branch, node_.name());
  }

  /// With no condition input, the body's condition still ends the loop, as in ONNX Runtime.
  Values lower_loop(const Values& inputs) {
    pb::GraphProto& body = graph("body");
    if (body.input_size() < 2) reject("its body must take a counter and a condition");
    const auto as_declared = [&](Value* scalar, int position) {
      const bool is_list = body.input(position).type().tensor_type().shape().dim_size() == 1;
      return is_list ? maker_.add("Reshape", {scalar, maker_.list(Shape{1})}) : scalar;
    };
    LoopParts parts{.initial = required(inputs, 2), .declares_rows = &body};
    if (inputs.at(0) != nullptr) parts.trip_counts = {inputs[0]};
    parts.condition = inputs.at(1) != nullptr ? inputs[1] : maker_.scalar(true);
    parts.body = [&](Value* counter, Values arguments) {
      arguments.insert(arguments.begin(),
                       {as_declared(counter, 0), as_declared(maker_.scalar(true), 1)});
      counter->named_by_a_node = arguments[0] != counter;
      return inline_(body, arguments);
    };
    return LoopMaker(maker_, std::move(parts)).make(node_.name());
  }

  Value* extent(Value* tensor, i64 axis) {
    if (tensor->has_rank()) axis = from_the_front(axis, tensor->rank());
    return maker_.add("Gather", {maker_.add("Shape", {tensor}), maker_.scalar(axis)});
  }
  Value* slice(Value* tensor, Value* index, i64 axis) {
    return maker_.add("Gather", {tensor, index}, {{"axis", axis}});
  }
  /// The loop runs to the end of the longest input, so that a shorter one is an error.
  std::optional<Values> lower_scan(const Values& inputs) {
    const i64 scanned = attribute("num_scan_inputs").i();
    if (scanned < 1 || std::cmp_greater(scanned, inputs.size())) {
      reject("num_scan_inputs is ", scanned, ", but it has ", inputs.size(), " inputs");
    }
    const auto first_sequence = inputs.end() - static_cast<std::ptrdiff_t>(scanned);
    const Values sequences(first_sequence, inputs.end());
    LoopParts parts{.condition = maker_.scalar(true), .initial = {inputs.begin(), first_sequence}};
    const std::size_t states = parts.initial.size();
    for (std::size_t i = 0; i < sequences.size(); ++i) {
      parts.trip_counts.push_back(extent(sequences[i], item("scan_input_axes", i)));
    }
    Value* last = maker_.add("Sub", {parts.trip_counts[0], maker_.scalar<i64>(1)});
    const auto& directions = attribute("scan_output_directions").ints();
    const bool reverses = std::ranges::any_of(directions, [](i64 each) { return each != 0; });
    parts.body = [&](Value* counter, Values arguments) {
      Value* backwards = maker_.add("Sub", {last, counter});
      for (std::size_t i = 0; i < sequences.size(); ++i) {
        const bool reversed = item("scan_input_directions", i) != 0 || item("directions", i) != 0;
        arguments.push_back(
            slice(sequences[i], reversed ? backwards : counter, item("scan_input_axes", i)));
      }
      Values results = inline_(graph("body"), arguments);
      if (results.size() < states) reject("its body gives fewer outputs than it has states");
      results.insert(results.begin(), maker_.scalar(true));
      if (reverses) results.push_back(backwards);  // Stacked, these indexes reverse an output.
      return results;
    };
    Values results = LoopMaker(maker_, std::move(parts)).make(node_.name());
    Value* reversal = reverses ? results.back() : nullptr;
    if (reverses) results.pop_back();
    for (std::size_t i = 0; states + i < results.size(); ++i) {
      Value*& stack = results[states + i];
      if (item("scan_output_directions", i) != 0) stack = slice(stack, reversal, 0);
      if (item("scan_output_axes", i) != 0 && !stack->has_rank()) return std::nullopt;
      stack = with_rows_along(stack, item("scan_output_axes", i));
    }
    return results;
  }

  Value* with_rows_along(Value* stack, i64 axis) {
    if (axis == 0) return stack;
    std::vector<i64> order(count(stack->dims()));
    std::iota(order.begin(), order.end(), 0);
    std::rotate(order.begin(), order.begin() + 1,
                order.begin() + 1 + from_the_front(axis, stack->rank()));
    return maker_.add("Transpose", {stack}, {{"perm", order}});
  }

  /// In opset 8, every input and output has a batch dimension first.
  Values lower_batched_scan(const Values& inputs) {
    LoopParts parts{.condition = maker_.scalar(true)};
    for (Value* input : inputs) parts.trip_counts.push_back(extent(input, 0));
    parts.body = [&](Value* counter, const Values& /*carried*/) {
      Values rows;
      for (Value* input : inputs) rows.push_back(slice(input, counter, 0));
      Values results = lower_scan(rows).value();  // Opset 8 has no scan_output_axes.
      results.insert(results.begin(), maker_.scalar(true));
      return results;
    };
    return LoopMaker(maker_, std::move(parts)).make(node_.name());
  }

  GraphMaker& maker_;
  pb::NodeProto& node_;
  Inline inline_;
};

}  // namespace stepgraph::detail::onnx_import
