// What the copies of a device and its steps share: the queue, the memory and the program.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <memory>
#include <span>
#include <utility>

#include "stepgraph/backends/opencl/hardware.hpp"
#include "stepgraph/backends/opencl/program.hpp"
#include "stepgraph/backends/opencl/queue.hpp"
#include "stepgraph/backends/opencl/tasks.hpp"
#include "stepgraph/host/memory_space.hpp"

namespace stepgraph::detail::ocl {

inline cl_mem buffer_of(const Memory& memory) { return static_cast<cl_mem>(memory.handle()); }

/// Thread-safe.
struct Context {
  Context(cl_device_id id, Hardware abilities, Queue commands, u64 largest_allocation)
      : device(id),
        hardware(abilities),
        queue(std::move(commands)),
        space((std::min)({largest_allocation, most_elements * sizeof(float), most_host_bytes,
                          u64{device_number<cl_ulong>(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE)}})),
        program(queue.context(), id, abilities.exact_division) {}

  static Result<std::shared_ptr<Context>> open(cl_device_id id, u64 largest_allocation) {
    const Result<Hardware> hardware = set_up_hardware(id);
    if (!hardware) return hardware.error();
    const std::array<cl_context_properties, 3> properties{
        CL_CONTEXT_PLATFORM, device_number<cl_context_properties>(id, CL_DEVICE_PLATFORM), 0};
    cl_int code = CL_SUCCESS;
    const auto context =
        own(clCreateContext(properties.data(), 1, &id, nullptr, nullptr, &code), clReleaseContext);
    STEPGRAPH_TRY(checked(code, "clCreateContext"));
    const auto commands =
        own(clCreateCommandQueue(context.get(), id, CL_QUEUE_PROFILING_ENABLE, &code),
            clReleaseCommandQueue);
    STEPGRAPH_TRY(checked(code, "clCreateCommandQueue"));
    return std::make_shared<Context>(id, *hardware, Queue(context, commands), largest_allocation);
  }

  Result<Memory> allocate(u64 bytes) const {
    if (bytes > space.largest_allocation()) {
      return Error(ErrorCode::out_of_memory, "cannot allocate ", bytes,
                   " bytes: the device allocates at most ", space.largest_allocation());
    }
    cl_int code = CL_SUCCESS;
    const std::size_t length = to_size(std::max<u64>(bytes, 1));  // OpenCL has no empty buffer.
    const auto buffer =
        own(clCreateBuffer(queue.context(), CL_MEM_READ_WRITE, length, nullptr, &code),
            clReleaseMemObject);
    STEPGRAPH_TRY(checked(code, "clCreateBuffer"));
    return space.adopt(buffer, bytes);
  }

  /// The device's one copy of a constant.
  Result<Memory> weight(Operand constant) {
    return space.resident(constant, [&]() -> Result<Memory> {
      const std::span<const std::byte> bytes = constant.values();
      Result<Memory> memory = allocate(bytes.size());
      if (!memory || bytes.empty()) return memory;
      STEPGRAPH_TRY(checked(clEnqueueWriteBuffer(queue.get(), buffer_of(*memory), CL_TRUE, 0,
                                                 bytes.size(), bytes.data(), 0, nullptr, nullptr),
                            "clEnqueueWriteBuffer"));
      uploaded_bytes += bytes.size();
      return memory;
    });
  }

  cl_device_id device;
  Hardware hardware;
  Queue queue;
  MemorySpace space;
  Program program;
  std::atomic<u64> operations{0};
  std::atomic<u64> uploaded_bytes{0};
  std::atomic<u64> downloaded_bytes{0};
};

}  // namespace stepgraph::detail::ocl
