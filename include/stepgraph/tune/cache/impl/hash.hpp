// The calls to xxHash.
#pragma once

#include <xxhash.h>
#include <array>
#include <cstddef>
#include <memory>

#include "stepgraph/tune/cache/hash.hpp"  // NOLINT(misc-header-include-cycle)

namespace stepgraph::detail::tune {

struct Hasher::State {
  std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> xxh3{XXH3_createState(),
                                                                &XXH3_freeState};
};

STEPGRAPH_DECL Hasher::Hasher() : state_(std::make_unique<State>()) {
  XXH3_128bits_reset(state_->xxh3.get());
}

STEPGRAPH_DECL Hasher::~Hasher() = default;

STEPGRAPH_DECL void Hasher::update(const void* data, std::size_t length) {
  XXH3_128bits_update(state_->xxh3.get(), data, length);
}

STEPGRAPH_DECL Digest Hasher::digest() const {
  XXH128_canonical_t canonical;
  XXH128_canonicalFromHash(&canonical, XXH3_128bits_digest(state_->xxh3.get()));
  return std::to_array(canonical.digest);
}

}  // namespace stepgraph::detail::tune
