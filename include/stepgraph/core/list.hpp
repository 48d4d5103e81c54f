// A parameter that takes braces as well as containers.
#pragma once

#include <concepts>
#include <initializer_list>
#include <span>

namespace stepgraph {

/// Refers to its elements, so use it for parameters only.
template <class T>
class List : public std::span<const T> {
 public:
  constexpr List() = default;
  constexpr List(std::initializer_list<T> items)
      : std::span<const T>(items.begin(), items.size()) {}
  template <std::convertible_to<std::span<const T>> Range>
  constexpr List(Range&& items) : std::span<const T>(static_cast<Range&&>(items)) {}
};

}  // namespace stepgraph
