// An operation type that is a `std::variant`, or a class derived from one.
#pragma once

#include <array>
#include <cstddef>
#include <type_traits>
#include <utility>
#include <variant>

namespace stepgraph::detail {

template <class... Ops>
constexpr const std::variant<Ops...>& variant_of(const std::variant<Ops...>& op) {
  return op;  // NOLINT(bugprone-return-const-ref-from-parameter): a cast.
}

template <class Op>
concept VariantOperation = requires(const Op& op) { detail::variant_of(op); };

template <VariantOperation Op>
using VariantOf = std::remove_cvref_t<decltype(detail::variant_of(std::declval<const Op&>()))>;

template <class T, std::size_t Bytes>
struct Followed {
  [[no_unique_address]] T value;
  std::array<char, Bytes> rest;
};

/// A derived class may keep a member in its base's tail padding, so equal sizes prove nothing.
template <class A, class B, std::size_t... Bytes>
constexpr bool end_alike(std::index_sequence<Bytes...> /*bytes*/) {
  return ((sizeof(Followed<A, Bytes + 1>) == sizeof(Followed<B, Bytes + 1>)) && ...);
}

/// It holds nothing but its alternative.
template <class Op>
concept PlainVariant =
    VariantOperation<Op> && end_alike<Op, VariantOf<Op>>(std::make_index_sequence<alignof(Op)>());

}  // namespace stepgraph::detail
