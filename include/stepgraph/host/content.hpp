// The key by which equal weights are found.
#pragma once

#include <cstddef>
#include <cstring>
#include <span>

#include "stepgraph/core/element_type.hpp"

namespace stepgraph::detail {

/// Refers to a tensor's bytes, and is ordered by them. Unlike a hash, that is exact, and reads two
/// weights only as far as their first difference.
struct Content {
  ElementType element;
  std::span<const std::byte> bytes;

  friend bool operator<(const Content& a, const Content& b) {
    if (a.element != b.element) return a.element < b.element;
    if (a.bytes.size() != b.bytes.size()) return a.bytes.size() < b.bytes.size();
    return !a.bytes.empty() && a.bytes.data() != b.bytes.data() &&
           std::memcmp(a.bytes.data(), b.bytes.data(), a.bytes.size()) < 0;
  }
};

}  // namespace stepgraph::detail
