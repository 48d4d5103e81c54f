// The one kind of loop that ONNX's Loop and Scan become.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "stepgraph/onnx/import/graph_maker.hpp"

namespace stepgraph::detail::onnx_import {

/// The value of a constant that has one element, of type `T`.
template <class T>
std::optional<T> single(const Value* value) {
  if (!value->constant || value->constant->element_type() != element_type_of<T> ||
      value->constant->shape().elements() != 1) {
    return std::nullopt;
  }
  if constexpr (std::same_as<T, bool>) return value->constant->values()[0] != std::byte{0};
  return value->constant->values<T>()[0];
}

struct LoopParts {
  /// The loop ends when its counter has reached all of these.
  Values trip_counts{};
  Value* condition = nullptr;
  Values initial{};
  /// Adds the body's nodes, and gives the next condition, the next carried values, and the rows
  /// to stack. It is called again whenever a carried value's shape proves to change.
  std::function<Values(Value* counter, const Values& carried)> body{};
  /// The graph whose last outputs declare the rows, if there is one.
  const pb::GraphProto* declares_rows = nullptr;
};

class LoopMaker {
 public:
  LoopMaker(GraphMaker& maker, LoopParts parts) : maker_(maker), parts_(std::move(parts)) {}

  /// The last carried values, then the stacks.
  Values make(std::string name) && {
    for (Value*& trips : parts_.trip_counts) trips = as_scalar(trips, pb::TensorProto::INT64);
    // Exporters write "while" as a trip count that is never reached.
    std::erase_if(parts_.trip_counts,
                  [](Value* trips) { return single<i64>(trips) >= i64{1} << 62; });
    Node node{.inputs = {goes_on(parts_.condition, maker_.scalar<i64>(0))},
              .name = std::move(name)};
    node.inputs.insert(node.inputs.end(), parts_.initial.begin(), parts_.initial.end());
    const Graph& body = *node.graphs.emplace_back(settled_body());
    if (body.inputs.size() > node.inputs.size()) node.inputs.push_back(maker_.scalar<i64>(0));

    const std::optional<i64> trips = exact_trips();
    if (trips)
      node.loop = {.expected_trips = static_cast<u64>(*trips),
                   .max_trips = static_cast<u64>(*trips)};
    const Size rows = trips ? Size() : counted_trips();
    if (rows.planned().most <= 0x1p24)
      node.loop.max_trips = static_cast<u64>((std::max)(rows.planned().most, 1.0));
    for (std::size_t i = 0; i < body.outputs.size(); ++i) {
      node.outputs.push_back(maker_.variable(output_type(body, i, rows)));
    }
    const bool surely_runs = single<bool>(node.inputs[0]) == true;
    const Values outputs = maker_.append(std::move(node));
    Values results(outputs.begin() + 1, outputs.begin() + 1 + count(types_));
    for (std::size_t i = body.inputs.size(); i < outputs.size(); ++i) {
      Value* stack =
          surely_runs ? outputs[i] : as_declared_if_empty(outputs[i], outputs.size() - i);
      results.push_back(trips ? with_rows(stack, *trips) : stack);
    }
    return results;
  }

 private:
  /// Makes the body until the carried types hold for every trip. Each pass repeats the passes of
  /// the loops within, so after a few, or deep down, nothing is assumed of the shapes.
  std::unique_ptr<Graph> settled_body() {
    for (const Value* value : parts_.initial) {
      types_.push_back(value->is_object() ? without_shapes(value->type) : value->type);
    }
    for (int pass = 0;; ++pass) {
      if (pass == 6 || maker_.depth() > 4) {
        for (pb::TypeProto& type : types_) type = without_shapes(type);
      }
      auto body = maker_.make_graph([&](Graph& graph) { fill_body(graph); });
      bool changed = false;
      for (std::size_t i = 0; i < types_.size(); ++i) {
        changed |= widen(types_[i], *body->outputs[i + 1], maker_.symbols(),
                         [&](const Size& now, const Size& next) { return over_trips(now, next); });
      }
      if (!changed) return body;
    }
  }

  /// A symbol for a carried dimension that changes. It keeps a bound only if no trip passes that.
  Size over_trips(const Size& now, const Size& next) {
    Symbols& symbols = maker_.symbols();
    const bool stays_within =
        next.range().most <= now.range().most && next.planned().most <= now.planned().most;
    const bool keeps_label =
        symbols.label(now).empty() || symbols.label(now) == symbols.label(next);
    if (stays_within && keeps_label && changing_.contains(now)) return now;
    const Size wider = !stays_within ? symbols.unknown()
                       : keeps_label ? symbols.like(now)
                                     : symbols.bounded(now.range().most, now.planned().most);
    return *changing_.insert(wider).first;
  }

  /// Carries whether to go on, the loop's own values, and the counter if anything reads it.
  void fill_body(Graph& graph) {
    Values carried;
    for (const pb::TypeProto& type : types_) carried.push_back(maker_.variable(type));
    Value* counter = maker_.variable(tensor_type_proto(pb::TensorProto::INT64, {}));
    graph.outputs = parts_.body(counter, carried);
    if (graph.outputs.size() <= carried.size()) {
      reject("its body gives too few outputs for ", carried.size(), " carried values");
    }
    never_stops_early_ =
        single<bool>(parts_.condition) == true && single<bool>(graph.outputs[0]) == true;
    graph.inputs = std::move(carried);
    graph.inputs.insert(graph.inputs.begin(),
                        maker_.variable(tensor_type_proto(pb::TensorProto::BOOL, {})));
    Value* next = maker_.add("Add", {counter, maker_.scalar<i64>(1)});
    graph.outputs[0] = goes_on(graph.outputs[0], next);
    if (parts_.trip_counts.empty() && !counter->named_by_a_node) return;
    graph.outputs.insert(graph.outputs.begin() + count(graph.inputs), next);
    graph.inputs.push_back(counter);
  }

  Value* goes_on(Value* condition, Value* counter) {
    condition = as_scalar(condition, pb::TensorProto::BOOL);
    Value* below = nullptr;
    for (Value* trips : parts_.trip_counts) {
      Value* less = is_less(counter, trips);
      below = below == nullptr ? less : maker_.add("Or", {below, less});
    }
    if (below == nullptr || single<bool>(below) == true) return condition;
    return single<bool>(condition) == true ? below : maker_.add("And", {condition, below});
  }

  Value* is_less(Value* a, Value* b) {
    if (single<i64>(a) && single<i64>(b)) return maker_.scalar(single<i64>(a) < single<i64>(b));
    if (maker_.opset() >= 9) return maker_.add("Less", {a, b});
    const onnx::Attribute to_double{"to", i64{pb::TensorProto::DOUBLE}};
    return maker_.add("Less",
                      {maker_.add("Cast", {a}, {to_double}), maker_.add("Cast", {b}, {to_double})});
  }

  Value* as_scalar(Value* value, int element) {
    if (value->element() != element)
      reject("its trip count must be an int64, and its condition a bool");
    if (value->has_rank() && value->rank() == 0) return value;
    Value* scalar = maker_.add("Reshape", {value, maker_.list({})});
    if (!scalar->constant) scalar->type = tensor_type_proto(element, {});
    return scalar;
  }

  std::optional<i64> exact_trips() const {
    std::optional<i64> most;
    for (const Value* trips : parts_.trip_counts) {
      if (!single<i64>(trips)) return std::nullopt;
      most = (std::max)(most, single<i64>(trips));
    }
    return never_stops_early_ && most > 0 ? most : std::nullopt;
  }

  /// Unknown if the body may stop the loop.
  Size counted_trips() const {
    Size most = never_stops_early_ && !parts_.trip_counts.empty() ? 0 : Size();
    for (Value* trips : parts_.trip_counts) {
      const Sizes* count = elements_of(trips, maker_.symbols());
      most = maker_.symbols().maximum(most, count != nullptr ? count->at(0) : Size());
    }
    return most.constant() ? Size() : most;
  }

  pb::TypeProto output_type(const Graph& body, std::size_t position, const Size& rows) const {
    const Value& output = *body.outputs[position];
    if (position >= body.inputs.size()) return stack_type(output, rows);
    if (output.is_object()) return without_shapes(output.type);
    return position >= 1 && position <= types_.size() ? types_[position - 1] : output.type;
  }

  /// With no trips, a row's unknown dimensions are 0, whatever they would have been.
  pb::TypeProto stack_type(const Value& row, const Size& rows) const {
    Symbols& symbols = maker_.symbols();
    pb::TypeProto type = row.type;
    if (!row.has_rank()) return type;
    pb::TensorShapeProto& shape = *type.mutable_tensor_type()->mutable_shape();
    shape.clear_dim();
    *shape.add_dim() = symbols.dim(rows);
    for (const Dim& dim : row.dims())
      *shape.add_dim() = dim.has_dim_value() ? dim : symbols.dim(symbols.like(symbols.size(dim)));
    return type;
  }

  /// A stack with no rows takes what is not known of their shape from the body's declaration. Rows
  /// that are made need not keep to that, so it cannot go into their type.
  Value* as_declared_if_empty(Value* stack, std::size_t from_the_end) {
    const pb::GraphProto* body = parts_.declares_rows;
    if (body == nullptr || stack->is_object()) return stack;
    const auto& row =
        body->output(body->output_size() - static_cast<int>(from_the_end)).type().tensor_type();
    const int rank = row.shape().dim_size() + 1;
    if (stack->has_rank() && stack->rank() != rank) return stack;
    Shape shape{0};
    bool tells_more = !stack->has_rank() && rank > 1;
    for (int axis = 1; axis < rank && std::cmp_less_equal(rank, limits::rank); ++axis) {
      const bool known = stack->has_rank() && stack->dims()[axis].has_dim_value();
      shape.push_back(
          std::max<i64>((known ? stack->dims()[axis] : row.shape().dim(axis - 1)).dim_value(), 0));
      tells_more = tells_more || (!known && shape[shape.size() - 1] != 0);
    }
    if (!tells_more) return stack;
    Value* empty = maker_.constant(
        onnx::TensorValue::copy(element_from_onnx(stack->element()).value(), shape, {}).value());
    Value* rows = maker_.add("Gather", {maker_.add("Shape", {stack}), maker_.scalar<i64>(0)});
    return maker_.add_if(maker_.add("Cast", {rows}, {{"to", i64{pb::TensorProto::BOOL}}}),
                         [&](bool has_rows) { return Values{has_rows ? stack : empty}; })[0];
  }

  /// To the core a stack has up to so many rows. A reshape, which copies nothing, says exactly.
  Value* with_rows(Value* stack, i64 rows) {
    if (!stack->has_rank()) return stack;
    std::vector<i64> shape(count(stack->dims()), 0);
    shape[0] = rows;
    return maker_.add("Reshape", {stack, maker_.list(shape)});
  }

  GraphMaker& maker_;
  LoopParts parts_;
  std::vector<pb::TypeProto> types_;
  std::set<Size> changing_;
  bool never_stops_early_ = false;
};

}  // namespace stepgraph::detail::onnx_import
