// What the library refuses past, with `ErrorCode::limit_exceeded`.
#pragma once

#include <cstddef>
#include <cstdint>

namespace stepgraph::limits {

inline constexpr std::size_t rank = 16;
/// In all the graphs of a model. A graph counts once for each operation that refers to it.
inline constexpr std::size_t operations = 1U << 22U;
inline constexpr std::size_t operands = 1U << 24U;
/// Of `If` and `While` within each other.
inline constexpr std::size_t nesting = 32;
inline constexpr std::uint64_t tensor_bytes = std::uint64_t{1} << 48U;
inline constexpr std::size_t devices = 63;
/// Of a model that `bake()` writes as a header.
inline constexpr std::size_t baked_operations = 10'000;
inline constexpr std::uint64_t baked_constant_bytes = std::uint64_t{1} << 28U;

}  // namespace stepgraph::limits
