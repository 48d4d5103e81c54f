// The device `opencl`: the first GPU, or else the first device of any platform.
#include "backends.hpp"

#ifdef STEPGRAPH_HAS_OPENCL
#include "stepgraph/backends/opencl/device.hpp"

cli::sg::Result<cli::Device> cli::opencl_device(int /*threads*/) {
  sg::Result<sg::opencl::Device> device = sg::opencl::Device::open();
  if (!device) return device.error();
  return Device(std::move(*device));
}
bool cli::opencl_is_gpu() { return sg::opencl::Device::open({.gpu_only = true}).has_value(); }
#else
cli::sg::Result<cli::Device> cli::opencl_device(int) { return not_built("OpenCL"); }
bool cli::opencl_is_gpu() { return false; }
#endif
