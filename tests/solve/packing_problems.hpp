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

/// The int8 tensors of a network, laid out row by row with the channels last. Each layer's output
/// may overlap an input that dies there, by as much as working pixel after pixel allows.
class Network {
 public:
  struct Tensor {
    std::uint32_t buffer;
    std::uint64_t rows;
    std::uint64_t columns;
    std::uint64_t channels;
  };

  Tensor input(std::uint64_t rows, std::uint64_t columns, std::uint64_t channels) {
    buffers_.push_back({.lower = time_, .upper = time_ + 1, .size = rows * columns * channels});
    return {static_cast<std::uint32_t>(buffers_.size() - 1), rows, columns, channels};
  }

  /// With a square kernel, and padding that keeps the size at a stride of 1.
  Tensor convolve(Tensor x, std::uint64_t channels, std::uint64_t kernel,
                  std::uint64_t stride = 1) {
    const Tensor y =
        input((x.rows + stride - 1) / stride, (x.columns + stride - 1) / stride, channels);
    const auto first_read = [&](std::uint64_t at) {
      return std::max(at * stride, (kernel - stride) / 2) - ((kernel - stride) / 2);
    };
    std::uint64_t lead = 0;
    std::uint64_t needed = stepgraph::unlimited;
    for (std::uint64_t pixel = y.rows * y.columns; pixel-- > 0;) {
      const std::uint64_t read =
          (first_read(pixel / y.columns) * x.columns) + first_read(pixel % y.columns);
      needed = std::min(needed, read * x.channels);
      lead = std::max(lead + needed, (pixel + 1) * channels) - needed;
    }
    return finish(x, y, lead);
  }

  Tensor add(Tensor x, Tensor shortcut) {
    buffers_[shortcut.buffer].upper = time_ + 1;
    return finish(x, input(x.rows, x.columns, x.channels), 0);
  }

  std::vector<Buffer> buffers() const {
    std::vector<Buffer> result = buffers_;
    for (Buffer& buffer : result) {
      if (buffer.overlap && result[buffer.overlap->buffer].upper != buffer.lower + 1) {
        buffer.overlap.reset();
      }
    }
    return result;
  }

 private:
  Tensor finish(Tensor x, Tensor y, std::uint64_t lead) {
    buffers_[x.buffer].upper = ++time_;
    buffers_[y.buffer].overlap = stepgraph::Overlap{.buffer = x.buffer, .lead = lead};
    return y;
  }

  std::vector<Buffer> buffers_;
  std::uint64_t time_ = 0;
};

/// The shapes of MLPerf Tiny's keyword spotting, a DS-CNN.
inline std::vector<Buffer> keyword_spotting() {
  Network net;
  Network::Tensor x = net.convolve(net.input(49, 10, 1), 64, 4, 2);
  for (int block = 0; block < 4; ++block) x = net.convolve(net.convolve(x, 64, 3), 64, 1);
  return net.buffers();
}

/// The shapes of MLPerf Tiny's visual wake words, a MobileNetV1 of width 0.25.
inline std::vector<Buffer> visual_wake_words() {
  Network net;
  Network::Tensor x = net.convolve(net.input(96, 96, 3), 8, 3, 2);
  for (const unsigned channels :
       {16U, 32U, 32U, 64U, 64U, 128U, 128U, 128U, 128U, 128U, 128U, 256U, 256U}) {
    const bool halves = channels != x.channels && channels != 16;
    x = net.convolve(net.convolve(x, x.channels, 3, halves ? 2 : 1), channels, 1);
  }
  return net.buffers();
}

/// Blocks of two to four convolutions of random widths. Most have a shortcut around them.
inline std::vector<Buffer> residual_network(std::size_t blocks, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  Network net;
  Network::Tensor x = net.input(12, 12, 16);
  for (std::size_t block = 0; block < blocks; ++block) {
    Network::Tensor y = x;
    for (std::uint64_t layers = 1 + (random() % 3); layers != 0; --layers) {
      y = net.convolve(y, 8 * (1 + (random() % 8)), random() % 2 == 0 ? 1 : 3);
    }
    const bool shortcut = random() % 4 != 0;
    y = net.convolve(y, shortcut ? x.channels : 8 * (1 + (random() % 4)), 3);
    x = shortcut ? net.add(y, x) : y;
  }
  return net.buffers();
}

}  // namespace packing_problems
