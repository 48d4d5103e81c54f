// Names for unknown dimensions, by which the importer follows them through a graph.
//
// Dimensions with one symbol are equal. A symbol starts with a label, which is the name that the
// file gave, if any. Dimensions with one label share its bound, but need not be equal.
#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>

#include "stepgraph/onnx/tensor_proto.hpp"

namespace stepgraph::detail::onnx_import {

using Dim = pb::TensorShapeProto::Dimension;

/// Between a symbol's label and its number.
inline constexpr char symbol_mark = '\1';
/// Starts a label that is no name, but a bound.
inline constexpr char bound_mark = '\2';

inline std::string_view label_of(const Dim& dim) {
  return std::string_view(dim.dim_param()).substr(0, dim.dim_param().rfind(symbol_mark));
}

/// Some dimension with this label. It gets its number when it becomes part of a value.
inline Dim labelled(std::string_view label) {
  Dim dim;
  if (!label.empty()) dim.set_dim_param(std::string(label) + symbol_mark);
  return dim;
}

inline bool needs_symbol(const Dim& dim) {
  if (dim.has_dim_value()) return dim.dim_value() < 0;
  return dim.dim_param().empty() || dim.dim_param().ends_with(symbol_mark);
}

inline Dim sized(i64 size) {
  Dim dim;
  dim.set_dim_value(size);
  return dim;
}

inline Dim at_most(i64 bound) { return labelled(bound_mark + std::to_string(bound)); }

/// Of a label that `at_most()` made.
inline std::optional<i64> bound_in(std::string_view label) {
  if (!label.starts_with(bound_mark)) return std::nullopt;
  i64 bound = 0;
  std::from_chars(&*label.begin() + 1, std::to_address(label.end()), bound);
  return bound;
}

inline bool is_same(const Dim& a, const Dim& b) {
  return a.value_case() == b.value_case() && a.dim_value() == b.dim_value() &&
         a.dim_param() == b.dim_param();
}

/// What holds for a dimension that is one of these two.
inline Dim either(const Dim& a, const Dim& b) {
  if (is_same(a, b)) return a;
  return labelled(label_of(a) == label_of(b) ? label_of(a) : "");
}

}  // namespace stepgraph::detail::onnx_import
