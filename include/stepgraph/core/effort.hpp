// How many units of work the searches may spend, unless they are told otherwise.
#pragma once

#include <cstdint>

namespace stepgraph::detail {

inline constexpr std::uint64_t default_placement_effort = 100'000'000;
inline constexpr std::uint64_t default_packing_effort = 300'000'000;

}  // namespace stepgraph::detail
