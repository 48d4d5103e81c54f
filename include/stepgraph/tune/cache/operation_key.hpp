// The part of a cache's key that depends on the type of the operations.
#pragma once

#include <concepts>
#include <cstddef>
#include <string_view>
#include <type_traits>
#include <typeinfo>
#include <variant>
#include <vector>

#include "stepgraph/model/operation_traits.hpp"
#include "stepgraph/model/variant_operation.hpp"
#include "stepgraph/tune/cache/hash.hpp"

namespace stepgraph::detail::tune {

/// Only the mangled name tells apart lambdas, and local classes of one name.
template <class T>
void hash_cpp_type(Hasher& hasher) {
#ifdef __cpp_rtti
  hasher.add_all(std::string_view(typeid(T).name()));
#else
  hasher.add_all(signature_with<T>());
#endif
}

/// With its type, since two types may hold equal bytes. False if what it holds cannot be known.
template <class Op>
bool hash_op(Hasher& hasher, const Op& op) {
  hash_cpp_type<Op>(hasher);
  bool known = std::is_empty_v<Op>;
  if constexpr (VariantOperation<Op>) {
    hasher.add(variant_of(op).index());
    known =
        std::visit([&](const auto& held) { return tune::hash_op(hasher, held); }, variant_of(op)) &&
        PlainVariant<Op>;
  }
  if constexpr (requires {
                  { op.encode() } -> std::same_as<std::vector<std::byte>>;
                }) {
    hasher.add_all(op.encode());
    known = true;
  } else if constexpr (std::is_enum_v<Op>) {
    hasher.add(op);
    known = true;
  }
  return known;
}

}  // namespace stepgraph::detail::tune
