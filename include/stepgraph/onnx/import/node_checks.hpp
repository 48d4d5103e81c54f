// What libonnx's shape rules take on trust. They would divide by zero, read out of bounds or
// allocate without end on the nodes that are refused here.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <string_view>

#include "stepgraph/onnx/import/graph.hpp"

namespace stepgraph::detail::onnx_import {

inline void check_counts(const pb::NodeProto& node) {
  static constexpr auto names = std::to_array<std::string_view>(
      {"q_num_heads", "kv_num_heads", "num_heads", "blocksize", "group", "num_outputs",
       "kernel_shape", "strides", "dilations"});
  for (const pb::AttributeProto& attribute : node.attribute()) {
    if (attribute.name().ends_with("pads") || attribute.name() == "output_padding") {
      for (const i64 pad : attribute.ints()) {
        if (pad <= -(i64{1} << 48) || pad >= i64{1} << 48) reject("a pad cannot be ", pad);
      }
    }
    if (std::ranges::count(names, attribute.name()) == 0) continue;
    const auto check = [&,
                        most = i64{1} << (attribute.name() == "blocksize" ? 15 : 31)](i64 number) {
      if (number < 1 || number >= most)
        reject("the attribute '", attribute.name(), "' cannot be ", number);
    };
    if (attribute.ints().empty() && attribute.type() != pb::AttributeProto::INTS)
      check(attribute.i());
    std::ranges::for_each(attribute.ints(), check);
  }
}

inline void check_before_inference(const onnx::Op& op, const Values& inputs) {
  static const Value absent;
  const auto input = [&](std::size_t position) -> const Value& {
    return position < inputs.size() && inputs[position] != nullptr ? *inputs[position] : absent;
  };
  const auto has_no_elements = [](const Value& value) {
    return value.constant && value.constant->values().empty();
  };

  if (op.is("LayerNormalization") && input(0).has_rank()) {
    const i64 axis = op.get_int("axis", -1);
    if (axis < -input(0).rank() || axis > input(0).rank())
      reject("axis ", axis, " is outside a rank of ", input(0).rank());
  }
  if (op.get_int("batch_dims") < 0) reject("batch_dims is negative");
  if (op.is("OneHot") && has_no_elements(input(1))) reject("its depth is empty");
  if (op.is("SplitToSequence") && input(1).constant && input(1).rank() == 0 &&
      std::ranges::all_of(input(1).constant->values<char>(), [](char byte) { return byte == 0; })) {
    reject("it cannot split into parts of size 0");
  }
  if (op.is_any_of({"ConstantOfShape", "Expand", "Reshape", "Col2Im", "AffineGrid"})) {
    for (const Dim& length : input(op.is("ConstantOfShape") ? 0 : 1).dims()) {
      if (std::cmp_less_equal(length.dim_value(), limits::rank)) continue;
      refuse(ErrorCode::limit_exceeded, "its result has rank ", length.dim_value(),
             "; the limit is ", limits::rank);
    }
  }
}

}  // namespace stepgraph::detail::onnx_import
