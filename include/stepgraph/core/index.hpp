// The names of operands, operations and memory spaces.
#pragma once

#include <compare>
#include <cstdint>

#include "stepgraph/core/arithmetic.hpp"

namespace stepgraph {

/// An index that converts to no other kind. A default one names nothing.
template <class Tag>
class Index {
 public:
  constexpr Index() = default;
  constexpr explicit Index(std::uint32_t value) : value_(value) {}
  constexpr std::uint32_t value() const { return value_; }
  friend constexpr auto operator<=>(Index, Index) = default;

 private:
  std::uint32_t value_ = detail::none;
};

/// One of a model's graphs. The main graph is 0; branches, conditions and bodies follow.
using SourceModelIndex = Index<struct SourceModelTag>;
/// Within one graph, in the order that the builder made them.
using OperandIndex = Index<struct OperandTag>;
using OperationIndex = Index<struct OperationTag>;

/// A memory that devices work in. The host's is the first, and the devices' own follow.
using SpaceId = Index<struct SpaceTag>;
inline constexpr SpaceId host_space{0};

/// An optional input or output that is left out.
inline constexpr OperandIndex omitted;

/// One operand's name across all the graphs of a model.
struct SourceOperandIndex {
  SourceModelIndex model{0};
  OperandIndex operand;
  friend constexpr auto operator<=>(SourceOperandIndex, SourceOperandIndex) = default;
};

struct SourceOperationIndex {
  SourceModelIndex model{0};
  OperationIndex operation;
  friend constexpr auto operator<=>(SourceOperationIndex, SourceOperationIndex) = default;
};

}  // namespace stepgraph
