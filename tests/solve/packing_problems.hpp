// Seeded packing problems, for the tests and the benchmark.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <random>
#include <vector>

#include "stepgraph/solve/packing_problem.hpp"

namespace packing_problems {

using stepgraph::Buffer;

/// One buffer is born at each step. One in `long_every` may live for a quarter of the whole time.
inline std::vector<Buffer> short_lives(std::uint64_t count, std::uint64_t seed,
                                       std::uint64_t long_every = 0) {
  std::mt19937_64 random(seed);
  std::vector<Buffer> buffers;
  for (std::uint64_t i = 0; i < count; ++i) {
    const bool lasting = long_every != 0 && random() % long_every == 0;
    const std::uint64_t life = 1 + (random() % (lasting ? 1 + (count / 4) : 20));
    buffers.push_back({.lower = i, .upper = i + life, .size = 1 + (random() % 65'536)});
  }
  return buffers;
}

/// Tiles that fill `capacity` at every moment, so a packing with no spare byte exists. At each step
/// a few adjacent tiles die, and their room is cut anew.
inline std::vector<Buffer> tiling(std::size_t count, std::uint64_t capacity, std::uint64_t seed) {
  constexpr std::size_t alive_at_once = 10;
  std::mt19937_64 random(seed);
  std::vector<Buffer> buffers;
  std::vector<Buffer> alive{{.size = capacity}};
  std::uint64_t time = 1;
  for (; buffers.size() + alive.size() < count; ++time) {
    const std::size_t dying = 1 + (random() % std::min<std::size_t>(3, alive.size()));
    auto at = alive.begin() + static_cast<std::ptrdiff_t>(random() % (alive.size() - dying + 1));
    std::uint64_t room = 0;
    for (std::size_t i = 0; i < dying; ++i, at = alive.erase(at)) {
      room += at->size;
      buffers.push_back({.lower = at->lower, .upper = time, .size = at->size});
    }
    for (std::uint64_t born = alive.size() < alive_at_once ? 3 : 1 + (random() % 2); room != 0;
         --born) {
      const std::uint64_t size = born == 1 ? room : 1 + (random() % room);
      at = alive.insert(at, {.lower = time, .size = size});
      room -= size;
    }
  }
  for (const Buffer& tile : alive) {
    buffers.push_back({.lower = tile.lower, .upper = time, .size = tile.size});
  }
  // The order of birth must not give the answer away.
  for (std::size_t i = buffers.size(); i > 1; --i) std::swap(buffers[i - 1], buffers[random() % i]);
  return buffers;
}

}  // namespace packing_problems
