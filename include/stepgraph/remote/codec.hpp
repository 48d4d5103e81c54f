// What an operation needs in order to cross to another process:
//
//   std::vector<std::byte> encode() const;
//   static Result<Op> decode(std::span<const std::byte>);   // Refuses what encode() cannot give.
//
// An empty class needs neither, and a `std::variant` crosses if each of its alternatives does. So
// does a class derived from one, if it adds no data and can be made from the variant.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <type_traits>
#include <utility>
#include <variant>

#include "stepgraph/model/variant_operation.hpp"
#include "stepgraph/remote/wire.hpp"

namespace stepgraph {
namespace detail::rpc {

template <class Op>
concept HasCodec = requires(const Op& op, ByteView bytes) {
  { op.encode() } -> std::same_as<Bytes>;
  { Op::decode(bytes) } -> std::same_as<Result<Op>>;
};

template <class Op>
struct Codec {
  static constexpr bool exists = HasCodec<Op> || std::is_empty_v<Op>;

  static void write([[maybe_unused]] Writer& out, [[maybe_unused]] const Op& op) {
    if constexpr (HasCodec<Op>) out.blob(op.encode());
  }
  static Result<Op> read([[maybe_unused]] Reader& in) {
    if constexpr (HasCodec<Op>) {
      return Op::decode(in.blob());
    } else {
      return Op{};
    }
  }
};

template <class Op, class Variant, class Indexes>
struct VariantCodec;

template <class Op, class... Ops, std::size_t... Index>
struct VariantCodec<Op, std::variant<Ops...>, std::index_sequence<Index...>> {
  using Variant = std::variant<Ops...>;
  static constexpr bool has_its_constructors =
      (std::constructible_from<Op, std::in_place_index_t<Index>, Ops> && ...);
  static constexpr bool exists =
      (Codec<Ops>::exists && ...) &&
      (has_its_constructors || requires(Variant held) { Op{std::move(held)}; });

  static void write(Writer& out, const Variant& op) {
    out.number(op.index());
    std::visit([&out]<class Held>(const Held& held) { Codec<Held>::write(out, held); }, op);
  }
  static Result<Op> read(Reader& in) {
    constexpr std::array readers{&read_as<Index, Ops>...};
    return readers[static_cast<std::size_t>(in.number(readers.size() - 1))](in);
  }

 private:
  template <std::size_t At, class Held>
  static Result<Op> read_as(Reader& in) {
    Result<Held> held = Codec<Held>::read(in);
    if (!held) return std::move(held).error();
    if constexpr (has_its_constructors) {
      return Op(std::in_place_index<At>, std::move(*held));
    } else {
      return Op{Variant(std::in_place_index<At>, std::move(*held))};
    }
  }
};

template <PlainVariant Op>
  requires(!HasCodec<Op>)
struct Codec<Op> : VariantCodec<Op, VariantOf<Op>,
                                std::make_index_sequence<std::variant_size_v<VariantOf<Op>>>> {};

}  // namespace detail::rpc

namespace remote {

template <class Op>
concept Encodable = detail::rpc::Codec<Op>::exists;

}  // namespace remote
}  // namespace stepgraph
