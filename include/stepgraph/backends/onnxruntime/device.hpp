// ONNX Runtime's CPU kernels as a device. It runs any step, so it makes a good fallback.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "stepgraph/backends/erased_step.hpp"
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
};

/// Copies share an environment. Thread-safe.
class Device {
 public:
  Device() : Device(Options{}) {}
  STEPGRAPH_DECL explicit Device(Options options);

  std::string_view name() const { return "onnxruntime"; }
  std::string_view version() const { return version_; }
  Cost launch_cost() const { return Duration::from_microseconds(10); }
  std::uint32_t host_cores() const { return host_cores_; }

  /// ONNX Runtime cannot be asked which kernels it has: one that it lacks fails `prepare()`.
  STEPGRAPH_DECL Support supports(OperationView<onnx::Op> op) const;
  STEPGRAPH_DECL Support supports_control_flow(OperationView<onnx::Op> op) const;

  STEPGRAPH_DECL Result<detail::ErasedStep<Status>> prepare(StepModel<onnx::Op> step,
                                                            PrepareContext& context) const;

  /// For the importer.
  STEPGRAPH_DECL Result<std::vector<TensorType>> infer_output_types(
      StepModel<onnx::Op> model) const;

 private:
  std::shared_ptr<const detail::ort::Engine> engine_;
  std::string version_;
  std::uint32_t host_cores_;
};

static_assert(check_device<Device, onnx::Op>());

}  // namespace stepgraph::onnxruntime

#ifndef STEPGRAPH_SEPARATE_COMPILATION
#include "stepgraph/backends/onnxruntime/impl/device.hpp"  // NOLINT(misc-header-include-cycle)
#endif
