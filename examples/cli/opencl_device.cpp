// The device `opencl`.
#include "backends.hpp"

namespace cli {

sg::Result<Device> opencl_device(int /*threads*/) { return not_built("OpenCL"); }
bool opencl_is_gpu() { return false; }

}  // namespace cli
