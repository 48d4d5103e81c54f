// ONNX Runtime as a device: one of its execution providers, or its CPU kernels. Those run any step,
// so they make a good fallback.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "stepgraph/backends/erased_step.hpp"
#include "stepgraph/backends/onnxruntime/provider_options.hpp"
#include "stepgraph/core/config.hpp"
#include "stepgraph/device/check_device.hpp"
#include "stepgraph/onnx/op.hpp"

namespace Ort {  // NOLINT(readability-identifier-naming): ONNX Runtime's name
struct Env;
}

namespace stepgraph::detail::ort {
class Engine;
}

namespace stepgraph::onnxruntime {

struct Options {
  /// Counting the caller's. 0 is one for each core. The pool that small steps share belongs to the
  /// process's one environment, and so has the size that its first maker gave it.
  int threads = 0;
  /// The application's environment, if it has one. Give that global thread pools.
  std::shared_ptr<Ort::Env> env{};
  Provider provider{};
};

/// Makes the process use that `libonnxruntime` in place of the one that it links. This fails while
/// a device exists, and the application must hold no object of ONNX Runtime's either.
STEPGRAPH_DECL Status use_library(const std::filesystem::path& path);

/// Of the library in use, in lower case: "cuda", "cpu".
STEPGRAPH_DECL std::vector<std::string> built_in_providers();

/// Copies share an environment. Thread-safe.
class Device {
 public:
  Device() : Device(Options{}) {}
  STEPGRAPH_DECL explicit Device(Options options);

  /// Why its provider did not start: `invalid_argument` if there is no such provider. Compiling
  /// meets the same error, and with fallback on it leaves the device out.
  const Status& status() const { return status_; }

  std::string_view name() const { return name_; }
  std::string_view version() const { return version_; }
  STEPGRAPH_DECL Cost launch_cost() const;
  std::uint32_t host_cores() const { return host_cores_; }

  STEPGRAPH_DECL Result<std::vector<Support>> supports_model(const Model<onnx::Op>& model,
                                                             PrepareContext& context) const;
  /// For the CPU kernels, which cannot be asked: one that is missing fails `prepare()`.
  STEPGRAPH_DECL Support supports(OperationView<onnx::Op> op) const;
  STEPGRAPH_DECL Support supports_control_flow(OperationView<onnx::Op> op) const;

  STEPGRAPH_DECL Result<detail::ErasedStep<Status>> prepare(StepModel<onnx::Op> step,
                                                            PrepareContext& context) const;

  /// For the importer.
  STEPGRAPH_DECL Result<std::vector<TensorType>> infer_output_types(
      StepModel<onnx::Op> model) const;

  /// The rest is for a device that has one.
  STEPGRAPH_DECL std::optional<Link> link() const;
  STEPGRAPH_DECL MemoryPreference memory_preference() const;
  STEPGRAPH_DECL const MemorySpace& memory_space() const;
  STEPGRAPH_DECL Result<Memory> allocate(std::uint64_t bytes) const;
  STEPGRAPH_DECL Status upload(Request& request) const;
  STEPGRAPH_DECL Status download(Request& request) const;
  STEPGRAPH_DECL Status copy_within(Request& request) const;

 private:
  std::shared_ptr<const detail::ort::Engine> engine_;
  Status status_;
  std::string name_ = "onnxruntime";
  std::string version_;
  std::uint32_t host_cores_;
};

static_assert(check_device<Device, onnx::Op>() && detail::HasOwnMemory<Device>);

}  // namespace stepgraph::onnxruntime

#ifndef STEPGRAPH_SEPARATE_COMPILATION
#include "stepgraph/backends/onnxruntime/impl/device.hpp"  // NOLINT(misc-header-include-cycle)
#endif
