// A 128-bit hash of a row of values. It guards against accidents, not against forgery.
#pragma once

#include <array>
#include <cstddef>
#include <iterator>
#include <memory>
#include <string>
#include <type_traits>

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/config.hpp"

namespace stepgraph::detail::tune {

using Digest = std::array<unsigned char, 16>;

inline std::string to_hex(const Digest& digest) {
  std::string text;
  for (const unsigned byte : digest) {
    for (const unsigned digit : {byte >> 4U, byte & 15U}) text += "0123456789abcdef"[digit];
  }
  return text;
}

class Hasher {
 public:
  STEPGRAPH_DECL Hasher();
  Hasher(const Hasher&) = delete;
  Hasher& operator=(const Hasher&) = delete;
  STEPGRAPH_DECL ~Hasher();

  template <class... Values>
    requires(std::is_scalar_v<Values> && ...)
  Hasher& add(Values... values) {
    (update(&values, sizeof(values)), ...);
    return *this;
  }

  /// With its length, so that no item can pass for one of the next list. Items have no padding.
  template <class Range>
  Hasher& add_all(const Range& items) {
    add(u64{std::size(items)});
    if (!std::empty(items)) {
      update(std::data(items), std::size(items) * sizeof(items[0]));
    }
    return *this;
  }

  STEPGRAPH_DECL Digest digest() const;

 private:
  struct State;

  STEPGRAPH_DECL void update(const void* data, std::size_t length);

  std::unique_ptr<State> state_;
};

}  // namespace stepgraph::detail::tune

#ifndef STEPGRAPH_SEPARATE_COMPILATION
#include "stepgraph/tune/cache/impl/hash.hpp"  // NOLINT(misc-header-include-cycle)
#endif
