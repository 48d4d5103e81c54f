// The types of a node's outputs: libonnx's rules, made to say more where a device needs that, and
// corrected to what the kernels make.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "stepgraph/onnx/import/kernel_shapes.hpp"
#include "stepgraph/onnx/import/node_checks.hpp"
#include "stepgraph/onnx/import/size_rules.hpp"

namespace stepgraph::detail::onnx_import {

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
                           const Values& inputs, TypeChecks& checks) {
  NodeFacts facts(node, inputs);
  const pb::OpSchema* rule = &schema;
  // The old rule for Reshape reads no target that is only partly known.
  if (op.is("Reshape") && op.opset() < 14) rule = find_schema("Reshape", 14);
  // The kernel for PRelu broadcasts both ways.
  if (op.is("PRelu") && inputs.size() == 2 && inputs[1] != nullptr) rule = find_schema("Add", 14);
  // These had no rule for shapes at first.
  if (op.is_any_of({"LessOrEqual", "GreaterOrEqual"})) rule = find_schema(op.type(), 16);
  rule->GetTypeAndShapeInferenceFunction()(facts);
  checks.check(schema, facts);
  return std::move(facts.outputs());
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

/// For an operator whose outputs grow with its inputs, what is unknown of `types` is bounded by the
/// shapes that the largest inputs give.
inline void bound_by_largest(const NodeInputs& given, const pb::OpSchema& schema,
                             pb::NodeProto& node, TypeChecks& checks, Types& types) {
  const onnx::Op& op = given.op;
  const Values& inputs = given.inputs;
  Symbols& symbols = given.symbols;
  if (!op.is_any_of({"Conv", "ConvInteger", "QLinearConv", "ConvTranspose", "MaxPool",
                     "AveragePool", "LpPool", "MaxUnpool", "Resize", "Upsample", "DepthToSpace",
                     "SpaceToDepth", "DFT", "STFT", "Attention"}) ||
      op.get_string("keep_aspect_ratio_policy", "stretch") != "stretch") {
    return;
  }
  bool is_certain = true;
  bool varies = false;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    for (const Size& size : given.shape(i)) {
      // A larger window gives fewer results.
      const bool may_be_window = i != 0 && !op.is("Attention") && !size.constant();
      if (may_be_window || size.planned().most > 0x1p31) return;
      is_certain = is_certain && size.range().most <= size.planned().most;
      varies = varies || !size.constant();
    }
  }
  if (!varies) return;
  const EditedValues largest(inputs, [&](Value& value) {
    if (!value.has_rank()) return;
    for (Dim& dim : *value.type.mutable_tensor_type()->mutable_shape()->mutable_dim())
      dim.set_dim_value(static_cast<i64>(symbols.size(dim).planned().most));
  });
  Types most;
  try {
    most = libonnx_types(op, schema, node, largest.values, checks);
    correct_shapes({op, largest.values, symbols}, most);
  } catch (const std::exception&) {
    return;  // Smaller inputs may still fit.
  }
  for (std::size_t i = 0; i < types.size(); ++i) {
    const pb::TensorShapeProto& bounds = most[i].tensor_type().shape();
    if (bounds.dim_size() != types[i].tensor_type().shape().dim_size()) continue;
    for (int axis = 0; const Dim& bound : bounds.dim()) {
      Dim& dim = *types[i].mutable_tensor_type()->mutable_shape()->mutable_dim(axis++);
      if (dim.value_case() != Dim::VALUE_NOT_SET || bound.dim_value() < 1) continue;
      const auto size = static_cast<double>(bound.dim_value());
      dim = symbols.dim(symbols.bounded(is_certain ? size : infinity, size));
    }
  }
}

/// Throws if the inputs do not fit the node.
inline Inference infer_types(const NodeInputs& given, const pb::OpSchema& schema,
                             pb::NodeProto& node, TypeChecks& checks) {
  const onnx::Op& op = given.op;
  const Values& inputs = given.inputs;
  if (op.is_any_of({"Concat", "Range"}) && std::ranges::count(inputs, nullptr) != 0) {
    reject("an input that it needs is left out");
  }
  check_counts(node);
  check_before_inference(op, inputs);
  const auto has_rank_one = [](const Value* value) { return value->rank() == 1; };
  if (op.is("Range") && std::ranges::any_of(inputs, has_rank_one)) {
    return {infer_types({op, as_scalars(inputs).values, given.symbols}, schema, node, checks).types,
            true};
  }
  Inference result;
  try {
    result.types = libonnx_types(op, schema, node, inputs, checks);
  } catch (const pb::InferenceError&) {
    if (!is_lenient(op, inputs)) throw;
    result = {libonnx_types(op, schema, node, shapeless(inputs).values, checks), true};
  }
  if (inputs.empty() || inputs[0] == nullptr || !result.types.at(0).has_tensor_type())
    return result;

  const Types claimed = result.types;
  correct_shapes(given, result.types);
  SizeRules(given, result.types).follow();
  bound_by_largest(given, schema, node, checks, result.types);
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
