// The definitions of the OpenCL device.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "stepgraph/backends/opencl/device.hpp"  // NOLINT(misc-header-include-cycle)
#include "stepgraph/backends/opencl/step.hpp"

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

inline Text describe_build(cl_device_id device) {
  const auto text = [&](cl_device_info what) { return text_of(clGetDeviceInfo, device, what); };
  return concat(text(CL_DEVICE_NAME), ", ", text(CL_DEVICE_VERSION), ", driver ",
                text(CL_DRIVER_VERSION), ", CLBlast ", CLBLAST_VERSION_MAJOR, ".",
                CLBLAST_VERSION_MINOR, ".", CLBLAST_VERSION_PATCH, ", kernels ",
                std::hash<std::string_view>()(kernel_source));
}

/// A processor's rates are those of PoCL on two cores, and do not grow with more: a native
/// library on the same cores always beats it. A GPU's are a cautious guess, for calibration to
/// correct: 32 operations in a cycle of each compute unit.
inline onnx::Throughput estimate_rates(cl_device_id device, bool is_gpu) {
  if (!is_gpu) return {3'000, 1'000, Duration::from_microseconds(20)};
  const double megahertz =
      (std::max)(device_number<cl_uint>(device, CL_DEVICE_MAX_CLOCK_FREQUENCY), 300U);
  return {32 * megahertz * device_number<cl_uint>(device, CL_DEVICE_MAX_COMPUTE_UNITS), 40'000,
          Duration::from_microseconds(10)};
}

template <class Enqueue, class Pointer>
Result<Fence> submit_copy(Queue& queue, Request& request, Enqueue enqueue, ConstTensor on_device,
                          Pointer other) {
  std::vector<Command> commands;
  if (const std::size_t length = to_size(request.input(0).length()); length != 0) {
    commands.emplace_back(
        [=, buffer = buffer_of(on_device.pool()), offset = to_size(on_device.offset())](
            cl_command_queue to, cl_event* event) {
          return checked(enqueue(to, buffer, CL_FALSE, offset, length, other, 0U, nullptr, event),
                         "a copy");
        });
  }
  return queue.submit(request, std::move(commands));
}

}  // namespace stepgraph::detail::ocl

namespace stepgraph::opencl {

STEPGRAPH_DECL Result<Device> Device::open(const Options& options) {
  namespace ocl = detail::ocl;
  std::vector<cl_device_id> found = ocl::list_devices(CL_DEVICE_TYPE_GPU);
  if (!options.gpu_only) {
    const auto others = ocl::list_devices(CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_ACCELERATOR);
    found.insert(found.end(), others.begin(), others.end());
  }
  if (options.index >= found.size()) {
    return Error(ErrorCode::unsupported, "there is no OpenCL ", options.gpu_only ? "GPU" : "device",
                 " at index ", options.index, ": found ", found.size());
  }
  auto context = ocl::Context::open(found[options.index], options.largest_allocation);
  if (!context) return context.error();
  return Device(std::move(*context));
}

STEPGRAPH_DECL Device::Device(std::shared_ptr<detail::ocl::Context> context)
    : context_(std::move(context)),
      gpu_((detail::ocl::device_number<cl_device_type>(context_->device, CL_DEVICE_TYPE) &
            CL_DEVICE_TYPE_GPU) != 0),
      rates_(detail::ocl::estimate_rates(context_->device, gpu_)),
      version_(detail::ocl::describe_build(context_->device)) {}

STEPGRAPH_DECL Support Device::supports(OperationView<onnx::Op> op) const {
  const Status status =
      detail::ocl::examine(op, context_->hardware, memory_space().largest_allocation());
  if (!status) return unsupported(status.error().cause());
  onnx::Workload work = onnx::workload_of(op);
  if (op->view_of()) work.bytes = 2 * static_cast<double>(op.output(0).type().nominal_bytes());
  return costs(work.time(rates_));
}

STEPGRAPH_DECL std::uint64_t Device::weight_capacity() const {
  return detail::ocl::device_number<cl_ulong>(context_->device, CL_DEVICE_GLOBAL_MEM_SIZE) / 4 * 3;
}

STEPGRAPH_DECL MemoryPreference Device::memory_preference() const {
  return {.alignment = detail::ocl::alignment};
}

STEPGRAPH_DECL Result<detail::ErasedStep<Result<Fence>>> Device::prepare(
    StepModel<onnx::Op> step, PrepareContext& context) const {
  STEPGRAPH_TRY(context_->program.prepare(context));
  Result<detail::ocl::Step> prepared = detail::ocl::Step::prepare(context_, step);
  if (!prepared) return std::move(prepared).error();
  return detail::ErasedStep<Result<Fence>>::of(std::move(*prepared));
}

STEPGRAPH_DECL const MemorySpace& Device::memory_space() const { return context_->space; }

STEPGRAPH_DECL Result<Memory> Device::allocate(std::uint64_t bytes) const {
  return context_->allocate(bytes);
}

STEPGRAPH_DECL Result<Fence> Device::upload(Request& request) const {
  const ConstTensor from = request.input(0);
  context_->uploaded_bytes += from.length();
  return detail::ocl::submit_copy(context_->queue, request, clEnqueueWriteBuffer, request.output(0),
                                  from.data());
}

STEPGRAPH_DECL Result<Fence> Device::download(Request& request) const {
  const ConstTensor from = request.input(0);
  context_->downloaded_bytes += from.length();
  return detail::ocl::submit_copy(context_->queue, request, clEnqueueReadBuffer, from,
                                  request.output(0).data());
}

STEPGRAPH_DECL Result<Fence> Device::copy_within(Request& request) const {
  const auto enqueue = [offset = detail::to_size(request.output(0).offset())](
                           cl_command_queue queue, cl_mem from, cl_bool /*blocks*/, std::size_t at,
                           std::size_t length, cl_mem to, auto... events) {
    return clEnqueueCopyBuffer(queue, from, to, at, offset, length, events...);
  };
  return detail::ocl::submit_copy(context_->queue, request, enqueue, request.input(0),
                                  detail::ocl::buffer_of(request.output(0).pool()));
}

STEPGRAPH_DECL cl_command_queue Device::queue() const { return context_->queue.get(); }

STEPGRAPH_DECL Statistics Device::statistics() const {
  return {context_->operations, context_->uploaded_bytes, context_->downloaded_bytes,
          context_->program.was_loaded()};
}

}  // namespace stepgraph::opencl
