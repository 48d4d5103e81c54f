// What an operation needs in order to cross to another process:
//
//   std::vector<std::byte> encode() const;
//   static Result<Op> decode(std::span<const std::byte>);   // Refuses what encode() cannot give.
//
// An empty class needs neither, and a `std::variant` crosses if each of its alternatives does.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <type_traits>
#include <utility>
#include <variant>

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

template <class... Ops>
struct Codec<std::variant<Ops...>> {
  using Op = std::variant<Ops...>;
  static constexpr bool exists = (Codec<Ops>::exists && ...);

  static void write(Writer& out, const Op& op) {
    out.number(op.index());
    std::visit([&out]<class Held>(const Held& held) { Codec<Held>::write(out, held); }, op);
  }
  static Result<Op> read(Reader& in) {
    constexpr std::array readers{&read_as<Ops>...};
    return readers[static_cast<std::size_t>(in.number(readers.size() - 1))](in);
  }

 private:
  template <class Held>
  static Result<Op> read_as(Reader& in) {
    Result<Held> held = Codec<Held>::read(in);
    if (!held) return std::move(held).error();
    return Op(std::in_place_type<Held>, std::move(*held));
  }
};

}  // namespace detail::rpc

namespace remote {

template <class Op>
concept Encodable = detail::rpc::Codec<Op>::exists;

}  // namespace remote
}  // namespace stepgraph
