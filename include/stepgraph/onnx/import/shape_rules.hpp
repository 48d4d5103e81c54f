// The types of a node's outputs: libonnx's rules, made to say more where a device needs that, and
// corrected to what the kernels make.
#pragma once

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "stepgraph/onnx/import/kernel_shapes.hpp"
#include "stepgraph/onnx/import/node_checks.hpp"

namespace stepgraph::detail::onnx_import {

/// Finds the -1 of a Reshape when the unknown dimensions on its two sides cancel.
inline void refine_reshape(const Value& input, const pb::TensorShapeProto* target,
                           pb::TensorShapeProto& shape) {
  if (target == nullptr || target->dim_size() != shape.dim_size()) return;
  const auto free = std::ranges::find(target->dim(), -1, &Dim::dim_value);
  if (free == target->dim().end()) return;
  Dim& result = *shape.mutable_dim(static_cast<int>(free - target->dim().begin()));
  std::multiset<std::string> names;
  u64 size = 1;
  for (const Dim& dim : input.dims()) {
    if (dim.has_dim_value()) size = multiply(size, static_cast<u64>(dim.dim_value()));
    if (dim.has_dim_param()) names.insert(dim.dim_param());
  }
  if (size == unlimited || result.has_dim_value()) return;
  for (const Dim& dim : shape.dim()) {
    if (&dim == &result) continue;
    if (const auto name = names.find(dim.dim_param()); name != names.end()) {
      names.erase(name);
    } else if (dim.dim_value() > 0 && size % static_cast<u64>(dim.dim_value()) == 0) {
      size /= static_cast<u64>(dim.dim_value());
    } else {
      return;
    }
  }
  if (names.empty()) result.set_dim_value(static_cast<i64>(size));
  if (names.size() == 1 && size == 1) result.set_dim_param(*names.begin());
}

/// Counting from 0 to a dimension gives that dimension.
inline void refine_range(const NodeFacts& facts, pb::TensorShapeProto& shape) {
  const auto number = [&](std::size_t input) -> const Dim& {
    const pb::TensorShapeProto* known = facts.getSymbolicInput(input);
    return known != nullptr && known->dim_size() == 1 ? known->dim(0) : Dim::default_instance();
  };
  if (number(0).has_dim_value() && number(0).dim_value() == 0 && number(1).has_dim_param() &&
      number(2).dim_value() == 1 && shape.dim_size() == 1) {
    *shape.mutable_dim(0) = number(1);
  }
}

/// The kernel takes lists of one element for its three numbers.
inline EditedValues as_scalars(const Values& inputs) {
  return {inputs, [](Value& value) {
            if (value.rank() != 1) return;
            value.type = tensor_type_proto(value.element(), {});
            if (!value.constant) return;
            if (value.constant->shape().elements() != 1) reject("it takes single numbers");
            value.constant = {value.constant->element_type(), {}, value.constant->memory()};
          }};
}

inline Types libonnx_types(const onnx::Op& op, const pb::OpSchema& schema, pb::NodeProto& node,
                           const Values& inputs) {
  NodeFacts facts(node, inputs);
  const pb::OpSchema* rule = &schema;
  // The old rule for Reshape reads no target that is only partly known.
  if (op.is("Reshape") && op.opset() < 14) rule = find_schema("Reshape", 14);
  // The kernel for PRelu broadcasts both ways.
  if (op.is("PRelu") && inputs.size() == 2 && inputs[1] != nullptr) rule = find_schema("Add", 14);
  rule->GetTypeAndShapeInferenceFunction()(facts);
  schema.CheckInputOutputType(facts);
  return std::move(facts.outputs());
}

inline void refine(const onnx::Op& op, pb::NodeProto& node, const Values& inputs,
                   pb::TensorShapeProto& shape) {
  const NodeFacts facts(node, inputs);
  if (op.is("Reshape") && inputs.size() == 2) {
    refine_reshape(*inputs[0], facts.getSymbolicInput(1), shape);
    const auto before = fixed_shape(*inputs[0]);
    const auto after = fixed_sizes(shape);
    if (before && after && element_count(*before) != element_count(*after)) {
      reject("it cannot reshape ", Shape(*before), " to ", Shape(*after));
    }
  } else if (op.is("Range")) {
    refine_range(facts, shape);
  }
}

/// Whether two different symbols among the inputs have one label.
inline bool has_namesakes(const Values& inputs) {
  std::map<std::string_view, std::string_view> symbols;
  bool found = false;
  const auto note = [&](const auto& dims) {
    for (const Dim& dim : dims) {
      if (label_of(dim).empty()) continue;
      found |= symbols.emplace(label_of(dim), dim.dim_param()).first->second != dim.dim_param();
    }
  };
  for (const Value* input : inputs) {
    if (input != nullptr) note(input->dims());
    if (input != nullptr && input->elements) note(input->elements->dim());
  }
  return found;
}

/// Broadcasting two dimensions of one label gives one or the other, and so keeps their bound.
/// `infer(inputs)` is asked what it would give if they were equal, and only the labels are taken.
template <class Infer>
void keep_labels(const Values& inputs, Types& types, const Infer& infer) {
  if (!has_namesakes(inputs)) return;
  const auto to_labels = [](pb::TensorShapeProto& shape) {
    for (Dim& dim : *shape.mutable_dim()) {
      if (!label_of(dim).empty()) dim = labelled(label_of(dim));
    }
  };
  const EditedValues equal(inputs, [&](Value& value) {
    if (value.has_rank()) to_labels(*value.type.mutable_tensor_type()->mutable_shape());
    if (value.elements) to_labels(*value.elements);
  });
  const Types others = infer(equal.values);
  for (std::size_t i = 0; i < types.size(); ++i) {
    const pb::TensorShapeProto& other = others[i].tensor_type().shape();
    if (other.dim_size() != types[i].tensor_type().shape().dim_size()) continue;
    for (int axis = 0; axis < other.dim_size(); ++axis) {
      Dim& dim = *types[i].mutable_tensor_type()->mutable_shape()->mutable_dim(axis);
      if (dim.value_case() == Dim::VALUE_NOT_SET) dim = labelled(label_of(other.dim(axis)));
    }
  }
}

/// Whether whoever believes `claimed` would be misled. With `exactly`, doubt counts too.
inline bool contradicts(const pb::TypeProto::Tensor& made, const pb::TypeProto::Tensor& claimed,
                        bool exactly) {
  if (!claimed.has_shape()) return false;
  if (!made.has_shape()) return exactly;
  return !std::ranges::equal(
      made.shape().dim(), claimed.shape().dim(), [&](const Dim& a, const Dim& b) {
        return !b.has_dim_value() || (a.has_dim_value() ? is_same(a, b) : !exactly);
      });
}

struct Inference {
  Types types;
  bool defies_libonnx = false;
};

/// Throws if the inputs do not fit the node.
inline Inference infer_types(const onnx::Op& op, const pb::OpSchema& schema, pb::NodeProto& node,
                             const Values& inputs) {
  if (op.is_any_of({"Concat", "Range"}) && std::ranges::count(inputs, nullptr) != 0) {
    reject("an input that it needs is left out");
  }
  check_counts(node);
  check_before_inference(op, inputs);
  const auto has_rank_one = [](const Value* value) { return value->rank() == 1; };
  if (op.is("Range") && std::ranges::any_of(inputs, has_rank_one)) {
    return {infer_types(op, schema, node, as_scalars(inputs).values).types, true};
  }
  const auto infer = [&](const Values& given) { return libonnx_types(op, schema, node, given); };
  Inference result;
  try {
    result.types = infer(inputs);
    keep_labels(inputs, result.types, infer);
  } catch (const pb::InferenceError&) {
    if (!is_lenient(op, inputs)) throw;
    result = {infer(shapeless(inputs).values), true};
  }
  if (inputs.empty() || inputs[0] == nullptr || !result.types.at(0).has_tensor_type())
    return result;

  const Types claimed = result.types;
  pb::TypeProto::Tensor& first = *result.types[0].mutable_tensor_type();
  if (first.has_shape() && inputs[0]->has_rank()) refine(op, node, inputs, *first.mutable_shape());
  correct_shapes(op, inputs, result.types);
  // Older releases of libonnx, such as ONNX Runtime's, take these scores for a scalar.
  const bool gives_scores = op.is("Attention") && node.output_size() > 3 && !node.output(3).empty();
  result.defies_libonnx |= gives_scores;
  for (std::size_t i = 0; i < claimed.size(); ++i) {
    // A shape that is claimed whole gets folded into whatever reads it.
    const bool is_whole = fixed_sizes(claimed[i].tensor_type().shape()).has_value();
    result.defies_libonnx |= contradicts(result.types[i].tensor_type(), claimed[i].tensor_type(),
                                         is_whole || op.is("Squeeze"));
  }
  return result;
}

}  // namespace stepgraph::detail::onnx_import
