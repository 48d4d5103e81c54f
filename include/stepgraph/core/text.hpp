// Text that works during constant evaluation, where GCC 12's short strings do not.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <string_view>
#include <type_traits>

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/compiler.hpp"
#include "stepgraph/core/vector.hpp"

namespace stepgraph::detail {

template <class Sink>
constexpr void write_number(Sink& sink, u64 value) {
  std::array<char, 20> digits{};
  std::size_t first = digits.size();
  for (bool more = true; more; more = value != 0) {
    digits[--first] = static_cast<char>('0' + (value % 10));
    value /= 10;
  }
  sink.append(std::string_view(digits.data() + first, digits.size() - first));
}

/// Appends a string, an integer, or anything with a `write_to(sink)` member.
template <class Sink, class Part>
constexpr void write(Sink& sink, const Part& part) {
  if constexpr (std::convertible_to<const Part&, std::string_view>) {
    sink.append(std::string_view(part));
  } else if constexpr (std::unsigned_integral<Part>) {
    write_number(sink, part);
  } else if constexpr (std::signed_integral<Part>) {
    if (part < 0) sink.append("-");
    write_number(sink, part < 0 ? 0 - static_cast<u64>(part) : static_cast<u64>(part));
  } else {
    part.write_to(sink);
  }
}

class Text {
 public:
  constexpr Text() = default;
  constexpr explicit Text(std::string_view text) { append(text); }

  STEPGRAPH_NOINLINE constexpr void append(std::string_view text) {
    const std::size_t end = characters_.size();
    characters_.resize(end + text.size());
    for (std::size_t i = 0; i < text.size(); ++i) characters_[end + i] = text[i];
  }

  constexpr bool empty() const { return characters_.empty(); }
  constexpr std::string_view view() const {
    return empty() ? std::string_view() : std::string_view(characters_.data(), characters_.size());
  }
  constexpr operator std::string_view() const { return view(); }

  friend constexpr bool operator==(const Text& a, const Text& b) { return a.view() == b.view(); }

 private:
  Vector<char> characters_;
};

template <class... Parts>
STEPGRAPH_COLD constexpr Text concat(const Parts&... parts) {
  Text text;
  (write(text, parts), ...);
  return text;
}

}  // namespace stepgraph::detail
