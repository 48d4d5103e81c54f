// A device that runs float32 ONNX operations on OpenCL 1.2, with CLBlast. See docs/opencl.md.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "stepgraph/backends/erased_step.hpp"
#include "stepgraph/backends/opencl/event.hpp"
#include "stepgraph/core/config.hpp"
#include "stepgraph/host/memory_space.hpp"
#include "stepgraph/onnx/workload.hpp"

namespace stepgraph::detail::ocl {
struct Context;
}

namespace stepgraph::opencl {

struct Options {
  /// Among the devices of all platforms, with the GPUs first.
  std::size_t index = 0;
  bool gpu_only = false;
  /// In bytes. It can only lower the device's own limit.
  std::uint64_t largest_allocation = unlimited;
};

/// Totals since the device was opened.
struct Statistics {
  std::uint64_t operations = 0;      ///< Submitted, in all runs.
  std::uint64_t uploaded_bytes = 0;  ///< Weights included.
  std::uint64_t downloaded_bytes = 0;
  bool loaded_binary = false;  ///< Whether its kernels came from a cache, and not from source.
};

/// Thread-safe. Copies are the same device, with one queue and one memory space.
class Device {
 public:
  /// Fails with `ErrorCode::unsupported` if there is no such device, or no platform at all.
  STEPGRAPH_DECL static Result<Device> open(const Options& options = {});

  std::string_view name() const { return "opencl"; }
  /// The hardware, the driver, CLBlast's version, and a hash of the kernels' source.
  std::string_view version() const { return version_; }
  bool is_gpu() const { return gpu_; }

  STEPGRAPH_DECL Support supports(OperationView<onnx::Op> op) const;
  Cost launch_cost() const { return Duration::from_microseconds(30); }
  Link link() const { return {Duration::from_microseconds(30), 6'000}; }
  /// A quarter of the memory is left for tensors.
  STEPGRAPH_DECL std::uint64_t weight_capacity() const;
  STEPGRAPH_DECL MemoryPreference memory_preference() const;

  STEPGRAPH_DECL Result<detail::ErasedStep<Result<Fence>>> prepare(StepModel<onnx::Op> step,
                                                                   PrepareContext& context) const;

  /// The `Memory::handle()` of its memory is a `cl_mem`, with elements in the host's layout.
  STEPGRAPH_DECL const MemorySpace& memory_space() const;
  STEPGRAPH_DECL Result<Memory> allocate(std::uint64_t bytes) const;
  STEPGRAPH_DECL Result<Fence> upload(Request& request) const;
  STEPGRAPH_DECL Result<Fence> download(Request& request) const;
  STEPGRAPH_DECL Result<Fence> copy_within(Request& request) const;

  /// A `cl_command_queue`, in order. For the caller's own commands on the device's memory, between
  /// runs.
  STEPGRAPH_DECL _cl_command_queue* queue() const;

  STEPGRAPH_DECL Statistics statistics() const;

 private:
  STEPGRAPH_DECL explicit Device(std::shared_ptr<detail::ocl::Context> context);

  std::shared_ptr<detail::ocl::Context> context_;
  bool gpu_;
  onnx::Throughput rates_;
  detail::Text version_;
};

static_assert(StepDevice<Device, onnx::Op> && detail::HasOwnMemory<Device>);

}  // namespace stepgraph::opencl

#ifndef STEPGRAPH_SEPARATE_COMPILATION
#include "stepgraph/backends/opencl/impl/device.hpp"  // NOLINT(misc-header-include-cycle)
#endif
