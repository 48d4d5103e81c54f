// Where libonnx's shape rules say too little for a device, or differ from what ONNX Runtime does.
#pragma once

#include <algorithm>
#include <cmath>
#include <set>
#include <string>
#include <vector>

#include "stepgraph/onnx/import/inference.hpp"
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

/// Whatever its bounds, a Slice keeps the dimensions that it does not name.
inline void refine_slice(const Values& inputs, pb::TensorShapeProto& shape) {
  const Value* axes = inputs.size() > 3 ? inputs[3] : nullptr;
  if (axes == nullptr || !axes->constant || !short_length(*axes)) return;
  const int rank = inputs[0]->rank();
  for (int axis = 0; axis < rank && rank == shape.dim_size(); ++axis) {
    const auto is_this = [&](i64 each) { return each == axis || each == axis - rank; };
    if (std::ranges::none_of(axes->constant->values<i64>(), is_this)) {
      *shape.mutable_dim(axis) = inputs[0]->dims()[axis];
    }
  }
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

/// Whether 10 times 0.7 is 6 or 7 depends on the precision, so such a size is left to the device.
inline void refine_resize(const onnx::Op& op, const Values& inputs, pb::TensorShapeProto& shape) {
  const Value& input = *inputs[0];
  const Value* scales = inputs[std::min<std::size_t>(inputs.size() - 1, 2)];
  std::vector<float> factors = op.get_floats("scales");
  if (inputs.size() > 1 && scales != nullptr && scales->constant) {
    factors.assign(scales->constant->values<float>().begin(),
                   scales->constant->values<float>().end());
  }
  if (factors.size() != count(input.dims()) || input.rank() != shape.dim_size()) return;
  for (int axis = 0; const float factor : factors) {
    const auto from = static_cast<float>(input.dims()[axis].dim_value());
    Dim& dim = *shape.mutable_dim(axis++);
    if (std::floor(from * factor) != static_cast<float>(dim.dim_value())) dim.clear_value();
  }
}

/// Whether ONNX Runtime may give this dimension another size than libonnx does.
inline bool is_disputed(const onnx::Op& op, int axis, const Dim& dim) {
  if (op.is("Einsum")) return dim.dim_value() == 1;  // It may be broadcast.
  if (op.is("STFT")) return axis == 2 && !op.has("onesided");
  if (axis < 2 || !op.get_string("auto_pad").starts_with("SAME")) return false;
  return op.is("ConvTranspose") ||
         std::ranges::any_of(op.get_ints("dilations"), [](i64 each) { return each > 1; });
}

/// Throws if the inputs do not fit the node.
inline std::vector<pb::TypeProto> infer_types(const onnx::Op& op, const pb::OpSchema& schema,
                                              pb::NodeProto& node, const Values& inputs) {
  check_counts(node);
  check_before_inference(op, inputs);
  // Since opset 22, a window that would start in the padding is dropped. Runtimes always did that.
  const bool old_pool =
      op.is_any_of({"MaxPool", "AveragePool", "LpPool"}) && op.get_int("ceil_mode") != 0;
  NodeFacts facts(node, inputs);
  (old_pool ? *find_schema(op.type(), 22) : schema).GetTypeAndShapeInferenceFunction()(facts);
  schema.CheckInputOutputType(facts);
  std::vector<pb::TypeProto> types = std::move(facts.outputs());
  if (types.empty() || !types[0].tensor_type().has_shape()) return types;
  if (inputs.empty() || inputs[0] == nullptr || !inputs[0]->has_rank()) return types;

  pb::TensorShapeProto& shape = *types[0].mutable_tensor_type()->mutable_shape();
  if (op.is("Reshape") && inputs.size() == 2) {
    refine_reshape(*inputs[0], facts.getSymbolicInput(1), shape);
  } else if (op.is("Range")) {
    refine_range(facts, shape);
  } else if (op.is("Slice")) {
    refine_slice(inputs, shape);
  } else if (op.is_any_of({"Resize", "Upsample"})) {
    refine_resize(op, inputs, shape);
  }
  for (int axis = 0; Dim& dim : *shape.mutable_dim()) {
    if (is_disputed(op, axis++, dim)) dim.clear_value();
  }
  return types;
}

}  // namespace stepgraph::detail::onnx_import
