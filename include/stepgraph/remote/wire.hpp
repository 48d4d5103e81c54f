// The protocol's vocabulary, and how values become bytes. docs/remote.md lists the messages.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "stepgraph/core/cost.hpp"
#include "stepgraph/core/result.hpp"
#include "stepgraph/core/shape.hpp"

namespace stepgraph::detail::rpc {

using Bytes = std::vector<std::byte>;
using ByteView = std::span<const std::byte>;

/// Raise it with any change to a message, other than to the start of `hello`, which never changes.
inline constexpr u64 protocol_version = 3;
/// Sent as it lies in memory, as tensors are, so it also tells byte orders apart.
inline constexpr auto signature = std::bit_cast<std::array<std::byte, 4>>(u32{0x53475250});

inline constexpr u64 most_message_bytes = (u64{1} << 31U) - 1;
/// A compiled step that is larger is not cached.
inline constexpr u64 most_compiled_bytes = u64{1} << 30U;
/// Of one `write` or `read`.
inline constexpr u64 chunk_bytes = u64{1} << 20U;

/// A request is a call, a sequence number and the call's fields. A reply is that number, then 0 and
/// the results, or 1 + an `ErrorCode` and a text. `release` and `end_burst` have no reply.
enum class Call : u8 {
  hello,
  ask,
  map,
  allocate,
  write,
  read,
  prepare,
  run,
  deliver,
  release,
  end_burst,
};

/// Bytes of a pool that the driver holds. The client numbers pools, steps and executions from one
/// counter; pool 0 is empty.
struct Place {
  u64 pool = 0;
  u64 offset = 0;
  u64 length = 0;
};

/// Numbers take seven bits to a byte, so that a small request fits one cache line.
class Writer {
 public:
  void clear() { bytes_.clear(); }
  ByteView view() const { return bytes_; }
  Bytes take() && { return std::move(bytes_); }

  Writer& number(u64 value) {
    for (; value >= 128; value >>= 7U) bytes_.push_back(static_cast<std::byte>(value | 128U));
    bytes_.push_back(static_cast<std::byte>(value));
    return *this;
  }
  template <class Enum>
  Writer& choice(Enum value) {
    return number(static_cast<u64>(value));
  }
  Writer& raw(ByteView bytes) {
    bytes_.insert(bytes_.end(), bytes.begin(), bytes.end());
    return *this;
  }
  Writer& blob(ByteView bytes) { return number(bytes.size()).raw(bytes); }
  Writer& text(std::string_view value) { return blob(std::as_bytes(std::span(value))); }
  Writer& real(double value) { return number(std::bit_cast<u64>(value)); }
  Writer& duration(Duration value) { return number(value.picoseconds()); }
  Writer& cost(Cost value) { return duration(value.time()).number(value.picojoules()); }
  Writer& place(Place at) { return number(at.pool).number(at.offset).number(at.length); }
  Writer& shape(ShapeView sizes) {
    number(sizes.size());
    for (const i64 size : sizes) number(static_cast<u64>(size));
    return *this;
  }

 private:
  Bytes bytes_;
};

/// Reads bytes that no other process can change. After the first bad value it gives only zeros, so
/// a caller reads a whole record and then tests it once.
class Reader {
 public:
  explicit Reader(ByteView bytes) : rest_(bytes) {}

  explicit operator bool() const { return good_; }
  /// Whether all was good, and nothing is left over.
  bool finished() const { return good_ && rest_.empty(); }
  u64 fail() {
    good_ = false;
    rest_ = {};
    return 0;
  }

  u64 number(u64 most = unlimited) {
    u64 value = 0;
    for (unsigned shift = 0; shift < 64 && !rest_.empty(); shift += 7) {
      const auto byte = std::to_integer<u64>(rest_.front());
      rest_ = rest_.subspan(1);
      value |= (byte & 127U) << shift;
      if (byte < 128) return value <= most ? value : fail();
    }
    return fail();
  }
  /// Of items that follow, each of at least a byte: a message cannot claim more than it holds.
  std::size_t count() {
    const u64 value = number();
    return static_cast<std::size_t>(value <= rest_.size() ? value : fail());
  }
  bool flag() { return number(1) != 0; }
  template <class Enum>
  Enum choice(Enum last) {
    return static_cast<Enum>(number(static_cast<u64>(last)));
  }
  ByteView blob() {
    const std::size_t length = count();
    return std::exchange(rest_, rest_.subspan(length)).first(length);
  }
  std::string_view text() {
    const ByteView bytes = blob();
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }
  double real() { return std::bit_cast<double>(number()); }
  Duration duration() { return Duration::from_picoseconds(number()); }
  Cost cost() {
    const Duration time = duration();
    return {time, number()};
  }
  Place place() { return {number(), number(), number()}; }
  i64 size() { return static_cast<i64>(number(unlimited / 2)); }
  Shape shape() {
    Shape sizes;
    for (u64 left = number(limits::rank); left != 0; --left) sizes.push_back(size());
    return sizes;
  }

 private:
  ByteView rest_;
  bool good_ = true;
};

inline void write_greeting(Writer& out) { out.blob(signature).number(protocol_version); }

inline Status read_greeting(Reader& in, std::string_view peer) {
  const ByteView given = in.blob();
  const u64 version = in.number();
  if (!in || Bytes(given.begin(), given.end()) != Bytes(signature.begin(), signature.end())) {
    return Error(ErrorCode::device_failed, peer,
                 " does not speak stepgraph's protocol, or has another byte order");
  }
  if (version == protocol_version) return {};
  return Error(ErrorCode::device_failed, peer, " speaks version ", version,
               " of the protocol, not version ", protocol_version);
}

}  // namespace stepgraph::detail::rpc
