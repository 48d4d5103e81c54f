// A chain of tiny kernels that cannot be inlined, on two devices that take turns.
#pragma once

#include <chrono>
#include <cstddef>
#include <string_view>
#include <utility>

#include "stepgraph/device/concepts.hpp"
#include "stepgraph/model/model_builder.hpp"

namespace bench {

namespace sg = stepgraph;

#if __has_cpp_attribute(gnu::noipa)
[[gnu::noipa]]
#else
[[gnu::noinline]]
#endif
inline void kernel(const float* in, float* out) {
  *out = *in + 1;
  asm volatile("" ::: "memory");
}

struct Increment {
  std::size_t device = 0;
};

template <std::size_t Index>
struct TinyDevice {
  static constexpr std::string_view name() { return Index == 0 ? "even" : "odd"; }
  static constexpr sg::Support supports(sg::OperationView<Increment> op) {
    if (op->device != Index) return sg::unsupported("not its turn");
    return sg::costs(std::chrono::nanoseconds(3));
  }
  static sg::Status run(const Increment& /*op*/, sg::Request& request) {
    kernel(request.input(0).values<float>().data(), request.output(0).values<float>().data());
    return {};
  }
};

template <std::size_t Length>
constexpr sg::Model<Increment> chain() {
  sg::ModelBuilder<Increment> builder;
  const sg::TensorType one = sg::f32({1});
  auto value = builder.input("x", one);
  for (std::size_t i = 0; i < Length; ++i) value = builder.add({i % 2}, {value}, one);
  builder.output("y", value);
  return std::move(builder).finish().value();
}

}  // namespace bench
