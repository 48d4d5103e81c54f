// What the core may learn from an operation. Each member is optional:
//
//   std::string_view label() const;              "Conv". By default, the type's name.
//   std::optional<std::size_t> view_of() const;  Its one output is that input's bytes, reshaped.
//   bool runs_in_place() const;                  Its one output may overwrite an input of the same
//                                                element type and length, if its device consents.
//   bool broadcasts() const;                     That output has its inputs' broadcast shape, so
//                                                it can run in place on bounded sizes too.
//   bool has_side_effects() const;               It keeps its order among such operations, and is
//                                                never repeated.
//   std::uint64_t weight_bytes() const;          Weights that it holds besides its constant inputs.
//
// For a `std::variant`, the alternative that it holds is asked. So it is for a class derived from
// one, for each member that the class lacks.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <variant>

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/compiler.hpp"
#include "stepgraph/core/text.hpp"
#include "stepgraph/model/variant_operation.hpp"

namespace stepgraph::detail {

struct OperationTraits {
  Text label;
  u32 view_of = none;
  bool in_place = false;
  bool side_effects = false;
  u64 weight_bytes = 0;
  bool broadcasts = false;
};

/// Has the type's name in it, with namespaces and template arguments.
template <class T>
constexpr std::string_view signature_with() {
  return STEPGRAPH_SIGNATURE;
}

/// Without namespaces and template arguments.
template <class T>
constexpr std::string_view type_name() {
  const std::string_view name = signature_with<T>();
  std::size_t first = signature_with<double>().find("double");
  std::size_t end = first;
  for (; std::string_view(";]<>").find(name[end]) == std::string_view::npos; ++end) {
    const std::string_view word = name.substr(first, end + 1 - first);
    if (name[end] == ':' || word == "struct " || word == "class " || word == "enum ")
      first = end + 1;
  }
  return name.substr(first, end - first);
}

template <class Op>
constexpr OperationTraits traits_of([[maybe_unused]] const Op& op) {
  OperationTraits traits;
  if constexpr (VariantOperation<Op>) {
    traits = std::visit([](const auto& held) { return detail::traits_of(held); }, variant_of(op));
  }
  if constexpr (requires { &Op::label; }) {
    static_assert(
        requires { std::string_view(op.label()); },
        "stepgraph: an operation's label must be `std::string_view label() const`");
    traits.label = Text(std::string_view(op.label()));
  } else if constexpr (!VariantOperation<Op>) {
    traits.label.append(type_name<Op>());
  }
  if constexpr (requires { &Op::view_of; }) {
    static_assert(
        requires { std::optional<std::size_t>{op.view_of()}; },
        "stepgraph: view_of must be `std::optional<std::size_t> view_of() const`");
    const std::optional<std::size_t> input = op.view_of();
    traits.view_of = input ? static_cast<u32>(*input) : none;
  }
  if constexpr (requires { &Op::runs_in_place; }) {
    static_assert(
        requires { bool{op.runs_in_place()}; },
        "stepgraph: runs_in_place must be `bool runs_in_place() const`");
    traits.in_place = op.runs_in_place();
  }
  if constexpr (requires { &Op::broadcasts; }) {
    static_assert(
        requires { bool{op.broadcasts()}; },
        "stepgraph: broadcasts must be `bool broadcasts() const`");
    traits.broadcasts = op.broadcasts();
  }
  if constexpr (requires { &Op::has_side_effects; }) {
    static_assert(
        requires { bool{op.has_side_effects()}; },
        "stepgraph: has_side_effects must be `bool has_side_effects() const`");
    traits.side_effects = op.has_side_effects();
  }
  if constexpr (requires { &Op::weight_bytes; }) {
    static_assert(
        requires { static_cast<std::uint64_t>(op.weight_bytes()); },
        "stepgraph: weight_bytes must be `std::uint64_t weight_bytes() const`");
    traits.weight_bytes = op.weight_bytes();
  }
  return traits;
}

}  // namespace stepgraph::detail
