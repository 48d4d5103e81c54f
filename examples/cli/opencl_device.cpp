// The device `opencl`: the first GPU, or else the first device of any platform.
#include "backends.hpp"

#ifdef STEPGRAPH_HAS_OPENCL
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "stepgraph/backends/opencl/device.hpp"
#include "stepgraph/host/file_descriptor.hpp"

cli::sg::Result<cli::Device> cli::opencl_device(int /*threads*/) {
  sg::Result<sg::opencl::Device> device = sg::opencl::Device::open();
  if (!device) return device.error();
  return Device(std::move(*device));
}

// Asking loads every driver, and one for the processor brings 50 MB that would stay. So a child
// asks.
bool cli::opencl_is_gpu() {
  std::array<int, 2> ends{};
  if (::pipe(ends.data()) != 0) return false;
  const sg::detail::FileDescriptor answer(ends[0]);
  const ::pid_t child = ::fork();
  if (child == 0) {
    const bool found = sg::opencl::Device::open({.gpu_only = true}).has_value();
    ::_exit(found && ::write(ends[1], "!", 1) == 1 ? 0 : 1);
  }
  ::close(ends[1]);
  if (child < 0) return false;
  ::waitpid(child, nullptr, 0);
  char byte = 0;
  return ::read(answer.get(), &byte, 1) == 1;
}
#else
cli::sg::Result<cli::Device> cli::opencl_device(int) { return not_built("OpenCL"); }
bool cli::opencl_is_gpu() { return false; }
#endif
