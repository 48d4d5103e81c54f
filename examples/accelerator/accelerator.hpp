// A whole device with its own memory, banks and fences. docs/devices.md walks through it.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "command_queue.hpp"
#include "stepgraph/stepgraph.hpp"

namespace demo {

namespace sg = stepgraph;

/// Of two `f32` tensors of one shape, element by element.
enum class Op : std::uint8_t { add, multiply };

class Accelerator {
 public:
  static std::string_view name() { return "accelerator"; }
  static sg::Support supports(sg::OperationView<Op> op) {
    if (!op.output(0).type().is_fixed())
      return sg::unsupported(op.output(0), " varies, but it needs fixed shapes");
    return sg::costs(std::chrono::microseconds(2));
  }

  static sg::Link link() {
    return {.latency = std::chrono::microseconds(5), .bytes_per_microsecond = 8000};
  }
  const sg::MemorySpace& memory_space() const { return space_; }
  sg::Result<sg::Memory> allocate(std::uint64_t bytes) const {
    const auto buffer = std::make_shared<std::vector<std::byte>>(static_cast<std::size_t>(bytes));
    return space_.adopt({buffer, buffer->data()}, bytes);
  }
  /// A real device would take bank 0 from its on-chip memory.
  sg::Result<sg::Memory> allocate_in_bank(std::uint64_t bytes, std::size_t /*bank*/) const {
    return allocate(bytes);
  }

  sg::Result<sg::Fence> upload(sg::Request& request) const {
    return submit(request, [from = request.input(0), to = request.output(0)] {
      if (from.length() != 0) std::memcpy(address(to), from.data(), from.length());
    });
  }
  sg::Result<sg::Fence> download(sg::Request& request) const {
    return submit(request, [from = request.input(0), to = request.output(0)] {
      if (from.length() != 0) std::memcpy(to.data(), address(from), from.length());
    });
  }
  sg::Result<sg::Fence> run(const Op& op, sg::Request& request) const {
    return submit(request, [op, a = request.input(0), b = request.input(1), y = request.output(0)] {
      for (std::size_t i = 0; i < y.length() / sizeof(float); ++i) {
        address(y)[i] =
            op == Op::add ? address(a)[i] + address(b)[i] : address(a)[i] * address(b)[i];
      }
    });
  }

 private:
  static float* address(sg::ConstTensor tensor) {
    return static_cast<float*>(tensor.pool().handle()) + (tensor.offset() / sizeof(float));
  }

  /// The request and its tensors stay valid until the fence signals.
  template <class Work>
  sg::Fence submit(const sg::Request& request, Work work) const {
    const auto done = std::make_shared<sg::FenceSource>();
    const sg::Fence after = request.after() != nullptr ? *request.after() : sg::Fence();
    queue_->push([&request, work, done, after] {
      sg::Status status = after.wait();
      if (status) status = request.check();
      if (status) work();
      done->signal(std::move(status));
    });
    return done->fence();
  }

  sg::MemorySpace space_ = sg::MemorySpace::with_banks({4096, sg::unlimited});
  std::shared_ptr<CommandQueue> queue_ = std::make_shared<CommandQueue>();
};
static_assert(sg::check_device<Accelerator, Op>());

}  // namespace demo
