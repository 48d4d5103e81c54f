// The backends. Each is in a file of its own, and gives an error if it was not built.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "stepgraph/onnx/op.hpp"
#include "stepgraph/run/any_device.hpp"

namespace cli {

namespace sg = stepgraph;
using Device = sg::AnyDevice<sg::onnx::Op>;

// A `threads` of 0 is one for each core.
sg::Result<Device> onnxruntime_device(int threads);
sg::Result<Device> onednn_device(int threads);
sg::Result<Device> opencl_device(int threads);
/// Whether `opencl_device()` is a GPU, and so belongs in the default list. Ask before opening it.
bool opencl_is_gpu();

inline constexpr std::string_view provider_prefix = "ort:";

/// The device `ort:PROVIDER[:KEY=VALUE]...`. One whose driver fails is given all the same, for a
/// plan to fall back from, unless it `must_start`.
sg::Result<Device> provider_device(std::string_view name, int threads, bool must_start = false);
/// The providers that are found, and the well-known ones, each with its prefix.
std::vector<std::string> provider_names();
/// Call it while no device is open.
sg::Status use_onnxruntime_library(const std::string& path);

/// Any of those above, by its name.
sg::Result<Device> local_device(std::string_view name, int threads);
/// Whether `local_device()` knows the name. It opens nothing.
sg::Status check_local_name(std::string_view name);

inline sg::Error not_built(std::string_view what) {
  return sg::Error(sg::ErrorCode::unsupported, "this program was built without ", what);
}

}  // namespace cli
