// A device that runs float32 ONNX operations on OpenCL 1.2, with CLBlast. See docs/opencl.md.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "stepgraph/backends/opencl/step.hpp"
#include "stepgraph/device/concepts.hpp"
#include "stepgraph/onnx/workload.hpp"

namespace stepgraph::detail::ocl {

/// Of every platform. With none, the loader answers with an error, and this is empty.
inline std::vector<cl_device_id> list_devices(cl_device_type type) {
  cl_uint size = 0;
  if (clGetPlatformIDs(0, nullptr, &size) != CL_SUCCESS || size == 0) return {};
  std::vector<cl_platform_id> platforms(size);
  if (clGetPlatformIDs(size, platforms.data(), nullptr) != CL_SUCCESS) return {};
  std::vector<cl_device_id> all;
  for (cl_platform_id platform : platforms) {
    if (clGetDeviceIDs(platform, type, 0, nullptr, &size) != CL_SUCCESS) continue;
    std::vector<cl_device_id> some(size);
    if (clGetDeviceIDs(platform, type, size, some.data(), nullptr) != CL_SUCCESS) continue;
    all.insert(all.end(), some.begin(), some.end());
  }
  return all;
}

}  // namespace stepgraph::detail::ocl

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
  static Result<Device> open(const Options& options = {}) {
    namespace ocl = detail::ocl;
    std::vector<cl_device_id> found = ocl::list_devices(CL_DEVICE_TYPE_GPU);
    if (!options.gpu_only) {
      const auto others = ocl::list_devices(CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_ACCELERATOR);
      found.insert(found.end(), others.begin(), others.end());
    }
    if (options.index >= found.size()) {
      return Error(ErrorCode::unsupported, "there is no OpenCL ",
                   options.gpu_only ? "GPU" : "device", " at index ", options.index, ": found ",
                   found.size());
    }
    auto context = ocl::Context::open(found[options.index], options.largest_allocation);
    if (!context) return context.error();
    return Device(std::move(*context));
  }

  std::string_view name() const { return "opencl"; }
  /// The hardware, the driver, CLBlast's version, and a hash of the kernels' source.
  std::string_view version() const { return version_; }
  bool is_gpu() const { return gpu_; }

  Support supports(OperationView<onnx::Op> op) const {
    const Status status =
        detail::ocl::examine(op, context_->hardware, memory_space().largest_allocation());
    if (!status) return unsupported(status.error().cause());
    onnx::Workload work = onnx::workload_of(op);
    if (op->view_of()) work.bytes = 2 * static_cast<double>(op.output(0).type().nominal_bytes());
    return costs(work.time(rates_));
  }
  Cost launch_cost() const { return Duration::from_microseconds(30); }
  Link link() const { return {Duration::from_microseconds(30), 6'000}; }
  /// A quarter of the memory is left for tensors.
  std::uint64_t weight_capacity() const {
    return number<cl_ulong>(CL_DEVICE_GLOBAL_MEM_SIZE) / 4 * 3;
  }
  MemoryPreference memory_preference() const { return {.alignment = detail::ocl::alignment}; }

  Result<detail::ocl::Step> prepare(StepModel<onnx::Op> step, PrepareContext& context) const {
    STEPGRAPH_TRY(context_->program.prepare(context));
    return detail::ocl::Step::prepare(context_, step);
  }

  /// The `Memory::handle()` of its memory is a `cl_mem`, with elements in the host's layout.
  const MemorySpace& memory_space() const { return context_->space; }
  Result<Memory> allocate(std::uint64_t bytes) const { return context_->allocate(bytes); }

  Result<Fence> upload(Request& request) const {
    const ConstTensor from = request.input(0);
    context_->uploaded_bytes += from.length();
    return copy(request, clEnqueueWriteBuffer, request.output(0), from.data());
  }
  Result<Fence> download(Request& request) const {
    const ConstTensor from = request.input(0);
    context_->downloaded_bytes += from.length();
    return copy(request, clEnqueueReadBuffer, from, request.output(0).data());
  }

  /// In order. For the caller's own commands on the device's memory, between runs.
  cl_command_queue queue() const { return context_->queue.get(); }

  Statistics statistics() const {
    return {context_->operations, context_->uploaded_bytes, context_->downloaded_bytes,
            context_->program.was_loaded()};
  }

 private:
  explicit Device(std::shared_ptr<detail::ocl::Context> context)
      : context_(std::move(context)),
        gpu_((number<cl_device_type>(CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0),
        rates_(estimate_rates()),
        version_(detail::concat(text(CL_DEVICE_NAME), ", ", text(CL_DEVICE_VERSION), ", driver ",
                                text(CL_DRIVER_VERSION), ", CLBlast ", CLBLAST_VERSION_MAJOR, ".",
                                CLBLAST_VERSION_MINOR, ".", CLBLAST_VERSION_PATCH, ", kernels ",
                                std::hash<std::string_view>()(detail::ocl::kernel_source))) {}

  template <class Number>
  Number number(cl_device_info what) const {
    return detail::ocl::device_number<Number>(context_->device, what);
  }
  std::string text(cl_device_info what) const {
    return detail::ocl::text_of(clGetDeviceInfo, context_->device, what);
  }

  /// A processor's rates are those of PoCL on two cores, and do not grow with more: a native
  /// library on the same cores always beats it. A GPU's are a cautious guess, for calibration to
  /// correct: 32 operations in a cycle of each compute unit.
  onnx::Throughput estimate_rates() const {
    if (!gpu_) return {3'000, 1'000, Duration::from_microseconds(20)};
    const double megahertz = std::max(number<cl_uint>(CL_DEVICE_MAX_CLOCK_FREQUENCY), 300U);
    return {32 * megahertz * number<cl_uint>(CL_DEVICE_MAX_COMPUTE_UNITS), 40'000,
            Duration::from_microseconds(10)};
  }

  template <class Enqueue, class Pointer>
  Result<Fence> copy(Request& request, Enqueue enqueue, ConstTensor on_device, Pointer host) const {
    std::vector<detail::ocl::Command> commands;
    if (const std::uint64_t length = request.input(0).length(); length != 0) {
      commands.emplace_back([=, buffer = detail::ocl::buffer_of(on_device.pool()),
                             offset = on_device.offset()](cl_command_queue queue, cl_event* event) {
        return detail::ocl::checked(
            enqueue(queue, buffer, CL_FALSE, offset, length, host, 0, nullptr, event), "a copy");
      });
    }
    return context_->queue.submit(request, std::move(commands));
  }

  std::shared_ptr<detail::ocl::Context> context_;
  bool gpu_;
  onnx::Throughput rates_;
  detail::Text version_;
};

static_assert(StepDevice<Device, onnx::Op> && detail::HasOwnMemory<Device>);

}  // namespace stepgraph::opencl
