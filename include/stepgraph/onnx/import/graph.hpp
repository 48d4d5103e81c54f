// A model halfway through its import: typed and folded, but with dead nodes, and with graphs that
// read outer values freely. libonnx reports failure by throwing, so the importer does too, and
// `load()` turns that into an `Error`.
#pragma once

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "stepgraph/model/graph_builder.hpp"
#include "stepgraph/onnx/import/symbols.hpp"
#include "stepgraph/onnx/op.hpp"
#include "stepgraph/onnx/tensor_proto.hpp"

namespace stepgraph::detail::onnx_import {

template <class... Parts>
[[noreturn]] void refuse(ErrorCode code, const Parts&... parts) {
  throw BadResultAccess(Error(code, parts...));
}

template <class... Parts>
[[noreturn]] void reject(const Parts&... parts) {
  refuse(ErrorCode::invalid_model, parts...);
}

/// Calls `function`. If that fails, the cause comes after the words that `place()` gives.
template <class Place, class Function>
auto within(const Place& place, const Function& function) {
  try {
    return function();
  } catch (...) {
    const Error error = current_error(ErrorCode::invalid_model);
    const bool in_model = error.code() == ErrorCode::invalid_argument;
    refuse(in_model ? ErrorCode::invalid_model : error.code(), place(), ": ", error.cause());
  }
}

inline int from_the_front(i64 axis, i64 rank) {
  if (axis < -rank || axis >= rank) reject("axis ", axis, " is outside a rank of ", rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

struct Graph;
struct Node;

struct Value {
  std::string name{};
  /// Empty if nothing says what it is. It is then kept on one device, as an object is.
  pb::TypeProto type{};
  const Graph* home = nullptr;  // Null for a constant.
  std::optional<onnx::TensorValue> constant{};
  /// Of a short tensor, in row-major order. See `elements_of()`.
  std::optional<Sizes> elements{};
  const Node* producer = nullptr;
  bool named_by_a_node = false;
  bool is_folded = false;  // A constant that the file computes.

  bool is_typed() const { return type.value_case() != pb::TypeProto::VALUE_NOT_SET; }
  bool is_object() const { return !type.has_tensor_type() || element() == pb::TensorProto::STRING; }
  int element() const { return type.tensor_type().elem_type(); }
  bool has_rank() const { return type.tensor_type().has_shape(); }
  int rank() const { return dims().size(); }
  const google::protobuf::RepeatedPtrField<Dim>& dims() const {
    return type.tensor_type().shape().dim();
  }
};

/// Null where an optional operand is left out.
using Values = std::vector<Value*>;
using Types = std::vector<pb::TypeProto>;

// Of those that are not left out.
inline bool any_is_object(const Values& values) {
  return std::ranges::any_of(values,
                             [](Value* each) { return each != nullptr && each->is_object(); });
}
inline bool any_lacks_rank(const Values& values) {
  return std::ranges::any_of(values,
                             [](Value* each) { return each != nullptr && !each->has_rank(); });
}
inline bool all_are_typed(const Values& values) {
  return std::ranges::all_of(values,
                             [](Value* each) { return each == nullptr || each->is_typed(); });
}
inline bool all_are_constant(const Values& values) {
  return std::ranges::all_of(values, [](Value* each) { return each == nullptr || each->constant; });
}

struct Graph {
  Values inputs{};
  Values outputs{};
  std::vector<std::unique_ptr<Node>> nodes{};  // In a runnable order.
  bool ends_in_folded = false;
  Values captures{};  // Set when dead nodes are dropped.
};

/// An operation, an `If` of two graphs, or a loop of one, which goes on while its first carried
/// value is true.
struct Node {
  std::optional<onnx::Op> op{};
  Values inputs{};
  Values outputs{};
  std::vector<std::unique_ptr<Graph>> graphs{};
  WhileOptions loop{};
  bool follows_folded = false;  // Nodes just before it were folded, or found dead.
  std::string name{};           // In the file.
};

inline pb::TypeProto tensor_type_proto(int element, ShapeView shape) {
  pb::TypeProto type;
  type.mutable_tensor_type()->set_elem_type(element);
  pb::TensorShapeProto& dims = *type.mutable_tensor_type()->mutable_shape();
  for (const i64 size : shape) dims.add_dim()->set_dim_value(size);
  return type;
}

inline std::optional<std::vector<i64>> fixed_sizes(const pb::TensorShapeProto& shape) {
  std::vector<i64> sizes;
  for (const Dim& dim : shape.dim()) {
    if (!dim.has_dim_value()) return std::nullopt;
    sizes.push_back(dim.dim_value());
  }
  return sizes;
}

inline std::optional<std::vector<i64>> fixed_shape(const Value& value) {
  if (value.is_object() || !value.has_rank()) return std::nullopt;
  return fixed_sizes(value.type.tensor_type().shape());
}

inline pb::TypeProto without_shapes(pb::TypeProto type) {
  for (pb::TypeProto* inner = &type;;) {
    if (inner->has_sequence_type()) {
      inner = inner->mutable_sequence_type()->mutable_elem_type();
    } else if (inner->has_optional_type()) {
      inner = inner->mutable_optional_type()->mutable_elem_type();
    } else {
      if (inner->has_tensor_type()) inner->mutable_tensor_type()->clear_shape();
      return type;
    }
  }
}

/// Stand-ins for a node's inputs, of which `edit(copy)` has changed what is known.
class EditedValues {
 public:
  template <class Edit>
  EditedValues(Values inputs, const Edit& edit) : values(std::move(inputs)) {
    for (Value*& value : values) {
      if (value == nullptr) continue;
      Value& copy = copies_.emplace_back(Value{.type = value->type,
                                               .constant = value->constant,
                                               .elements = value->elements,
                                               .is_folded = value->is_folded});
      edit(copy);
      value = &copy;
    }
  }

  Values values;

 private:
  std::deque<Value> copies_;
};

inline EditedValues shapeless(const Values& inputs) {
  return {inputs, [](Value& value) { value = {.type = without_shapes(value.type)}; }};
}

/// Widens `type` so that it also holds for `other`, and says whether that changed it.
/// `wider(own, others)` gives the size for two that differ.
template <class Wider>
bool widen(pb::TypeProto& type, const Value& other, Symbols& symbols, const Wider& wider) {
  if (!type.tensor_type().has_shape()) return false;
  pb::TensorShapeProto& shape = *type.mutable_tensor_type()->mutable_shape();
  if (!other.has_rank() || other.rank() != shape.dim_size()) {
    type.mutable_tensor_type()->clear_shape();
    return true;
  }
  bool changed = false;
  for (int axis = 0; axis < shape.dim_size(); ++axis) {
    Dim& dim = *shape.mutable_dim(axis);
    const Size own = symbols.size(dim);
    const Size others = symbols.size(other.dims()[axis]);
    if (is_same(own, others)) continue;
    const Size both = wider(own, others);
    changed = changed || both != own;
    dim = symbols.dim(both);
  }
  return changed;
}

}  // namespace stepgraph::detail::onnx_import
