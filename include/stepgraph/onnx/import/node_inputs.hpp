// What the rules for sizes and for elements may ask about a node's inputs.
#pragma once

#include <cmath>
#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "stepgraph/onnx/import/graph.hpp"

namespace stepgraph::detail::onnx_import {

/// A float holds every integer up to this.
inline constexpr double exact_in_float = 0x1p24;

/// How many elements `value` has, if they are few enough to follow, and of a type that shapes are
/// computed in.
inline std::optional<std::size_t> short_length(const Value& value) {
  using T = pb::TensorProto;
  const int type = value.element();
  if (!value.has_rank() || (type != T::INT64 && type != T::INT32 && type != T::BOOL &&
                            type != T::FLOAT && type != T::DOUBLE)) {
    return std::nullopt;
  }
  u64 length = 1;
  for (const Dim& dim : value.dims()) {
    if (!dim.has_dim_value()) return std::nullopt;
    length = multiply(length, static_cast<u64>(dim.dim_value()));
  }
  return length <= 4 * limits::rank ? std::optional(to_size(length)) : std::nullopt;
}

/// A real number is followed only while it is an integer.
inline Size element_at(const onnx::TensorValue& tensor, std::size_t at) {
  const ElementType type = tensor.element_type();
  if (type == ElementType::i64) return tensor.values<i64>()[at];
  if (type == ElementType::i32) return tensor.values<std::int32_t>()[at];
  if (type == element_type_of<bool>) return tensor.values()[at] != std::byte{0} ? 1 : 0;
  const double real =
      type == ElementType::f32 ? tensor.values<float>()[at] : tensor.values<double>()[at];
  return std::abs(real) <= exact_in_float && real == std::trunc(real) ? static_cast<i64>(real)
                                                                      : Size();
}

/// Null unless `value` is short. An element that nothing has computed gets a symbol now.
inline const Sizes* elements_of(Value* value, Symbols& symbols) {
  if (value == nullptr) return nullptr;
  if (!value->elements) {
    const std::optional<std::size_t> length = short_length(*value);
    if (!length) return nullptr;
    value->elements.emplace(*length);
  }
  for (std::size_t at = 0; Size& element : *value->elements) {
    if (element.is_known()) {
      element = element.simplified();
    } else if (value->constant) {
      element = element_at(*value->constant, at);
    } else if (value->element() == pb::TensorProto::INT64) {
      element = symbols.data();
    } else if (value->element() == pb::TensorProto::BOOL) {
      element = symbols.unknown({0, 1});
    }
    ++at;
  }
  return &*value->elements;
}

using Numbers = std::vector<i64>;

inline std::optional<Numbers> constants_of(const Sizes& sizes) {
  Numbers numbers;
  for (const Size& each : sizes) {
    if (!each.constant()) return std::nullopt;
    numbers.push_back(*each.constant());
  }
  return numbers;
}

class NodeInputs {
 public:
  NodeInputs(const onnx::Op& node, const Values& values, Symbols& table)
      : op(node), inputs(values), symbols(table) {}

  Value* input(std::size_t position) const {
    return position < inputs.size() ? inputs[position] : nullptr;
  }
  const Sizes* elements(std::size_t position) const {
    return elements_of(input(position), symbols);
  }
  /// Unknown unless the input has one element.
  Size scalar(std::size_t position) const {
    const Sizes* all = elements(position);
    return all != nullptr && all->size() == 1 ? all->front() : Size();
  }

  /// Empty if the rank is unknown.
  Sizes shape(std::size_t position) const {
    Sizes sizes;
    if (input(position) == nullptr) return sizes;
    for (const Dim& dim : inputs[position]->dims()) sizes.push_back(symbols.size(dim));
    return sizes;
  }

  /// A list that is an attribute in old opsets and an input in new ones. Empty if it is left out,
  /// and nothing if its length is not known.
  std::optional<Sizes> list(std::string_view name, std::size_t position) const {
    if (input(position) != nullptr) {
      const Sizes* given = elements(position);
      return given != nullptr ? std::optional(*given) : std::nullopt;
    }
    const Numbers stated = op.get_ints(name);
    return Sizes(stated.begin(), stated.end());
  }
  /// The same, or nothing if an item is not known.
  std::optional<Numbers> numbers(std::string_view name, std::size_t position) const {
    const std::optional<Sizes> sizes = list(name, position);
    return sizes ? constants_of(*sizes) : std::nullopt;
  }

  /// The first input's axis that a position in `axes` stands for. With none listed, they are all
  /// in order.
  int axis_at(const Numbers& axes, std::size_t position) const {
    const i64 axis = position < axes.size() ? axes[position] : static_cast<i64>(position);
    return from_the_front(axis, inputs[0]->rank());
  }

  struct Cut {
    int axis;
    Size start;
    Size end;
    Size step;
  };
  /// Of a Slice. Nothing if its axes are not known.
  std::optional<std::vector<Cut>> cuts() const {
    const auto starts = list("starts", 1);
    const auto ends = list("ends", 2);
    const auto axes = numbers("axes", 3);
    const auto steps = list("steps", 4);
    if (!axes || (axes->empty() && !starts)) return std::nullopt;
    const auto item = [](const std::optional<Sizes>& items, std::size_t at) {
      return items && at < items->size() ? (*items)[at] : Size();
    };
    std::vector<Cut> all;
    for (std::size_t i = 0; i < (axes->empty() ? starts->size() : axes->size()); ++i) {
      all.push_back({axis_at(*axes, i), item(starts, i), item(ends, i),
                     steps && steps->empty() ? 1 : item(steps, i)});
      if (all.back().step == 0) reject("a step is 0");
    }
    return all;
  }

  const onnx::Op& op;
  const Values& inputs;
  Symbols& symbols;
};

}  // namespace stepgraph::detail::onnx_import
