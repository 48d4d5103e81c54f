// A 128-bit hash of a row of values. It guards against accidents, not against forgery.
#pragma once

#include <xxhash.h>

#include <array>
#include <cstddef>
#include <iterator>
#include <memory>
#include <string>
#include <type_traits>

#include "stepgraph/core/arithmetic.hpp"

namespace stepgraph::detail::tune {

using Digest = std::array<unsigned char, sizeof(XXH128_canonical_t)>;

inline std::string to_hex(const Digest& digest) {
  std::string text;
  for (const unsigned byte : digest) {
    for (const unsigned digit : {byte >> 4U, byte & 15U}) text += "0123456789abcdef"[digit];
  }
  return text;
}

class Hasher {
 public:
  Hasher() { XXH3_128bits_reset(state_.get()); }

  template <class... Values>
    requires(std::is_scalar_v<Values> && ...)
  Hasher& add(Values... values) {
    (XXH3_128bits_update(state_.get(), &values, sizeof(values)), ...);
    return *this;
  }

  /// With its length, so that no item can pass for one of the next list. Items have no padding.
  template <class Range>
  Hasher& add_all(const Range& items) {
    add(u64{std::size(items)});
    if (!std::empty(items)) {
      XXH3_128bits_update(state_.get(), std::data(items), std::size(items) * sizeof(items[0]));
    }
    return *this;
  }

  Digest digest() const {
    XXH128_canonical_t canonical;
    XXH128_canonicalFromHash(&canonical, XXH3_128bits_digest(state_.get()));
    return std::to_array(canonical.digest);
  }

 private:
  std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state_{XXH3_createState(),
                                                                  &XXH3_freeState};
};

}  // namespace stepgraph::detail::tune
