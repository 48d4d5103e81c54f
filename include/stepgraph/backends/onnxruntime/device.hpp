// ONNX Runtime's CPU kernels as a device. It runs any step, so it makes a good fallback.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "stepgraph/backends/onnxruntime/step.hpp"
#include "stepgraph/device/check_device.hpp"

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
  explicit Device(Options options)
      : engine_(std::make_shared<detail::ort::Engine>(options.threads, std::move(options.env))),
        version_(detail::concat(Ort::GetVersionString(), ", threads: ", options.threads)) {}

  std::string_view name() const { return "onnxruntime"; }
  std::string_view version() const { return version_; }
  Cost launch_cost() const { return Duration::from_microseconds(10); }

  /// ONNX Runtime cannot be asked which kernels it has: one that it lacks fails `prepare()`.
  Support supports(OperationView<onnx::Op> op) const { return detail::ort::support_for(op); }
  Support supports_control_flow(OperationView<onnx::Op> op) const {
    return detail::ort::support_for(op);
  }

  Result<detail::ort::Step> prepare(StepModel<onnx::Op> step, PrepareContext& context) const {
    return detail::guarded(ErrorCode::device_failed, [&]() -> Result<detail::ort::Step> {
      return detail::ort::Step(engine_, step, context);
    });
  }

  /// For the importer.
  Result<std::vector<TensorType>> infer_output_types(StepModel<onnx::Op> model) const {
    return detail::guarded(ErrorCode::device_failed, [&]() -> Result<std::vector<TensorType>> {
      return detail::ort::infer_output_types(*engine_, model);
    });
  }

 private:
  std::shared_ptr<const detail::ort::Engine> engine_;
  std::string version_;
};

static_assert(check_device<Device, onnx::Op>());

}  // namespace stepgraph::onnxruntime
