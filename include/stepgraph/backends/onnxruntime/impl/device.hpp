// The definitions of the ONNX Runtime device.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "stepgraph/backends/onnxruntime/device.hpp"  // NOLINT(misc-header-include-cycle)
#include "stepgraph/backends/onnxruntime/step.hpp"
#include "stepgraph/host/cores.hpp"

namespace stepgraph::onnxruntime {

STEPGRAPH_DECL Device::Device(Options options)
    : engine_(std::make_shared<detail::ort::Engine>(options.threads, std::move(options.env))),
      version_(detail::concat(Ort::GetVersionString(), ", threads: ", options.threads)),
      host_cores_(static_cast<std::uint32_t>(options.threads > 0 ? options.threads
                                                                 : detail::usable_cores())) {}

STEPGRAPH_DECL Support Device::supports(OperationView<onnx::Op> op) const {
  return detail::ort::support_for(op);
}

STEPGRAPH_DECL Support Device::supports_control_flow(OperationView<onnx::Op> op) const {
  if (!detail::ort::Opsets().admit(op)) return unsupported("its graphs need different opsets");
  return detail::ort::support_for(op);
}

STEPGRAPH_DECL Result<detail::ErasedStep<Status>> Device::prepare(StepModel<onnx::Op> step,
                                                                  PrepareContext& context) const {
  return detail::guarded(ErrorCode::device_failed, [&]() -> Result<detail::ErasedStep<Status>> {
    return detail::ErasedStep<Status>::of(detail::ort::Step(engine_, step, context));
  });
}

STEPGRAPH_DECL Result<std::vector<TensorType>> Device::infer_output_types(
    StepModel<onnx::Op> model) const {
  return detail::guarded(ErrorCode::device_failed, [&]() -> Result<std::vector<TensorType>> {
    return detail::ort::infer_output_types(*engine_, model);
  });
}

}  // namespace stepgraph::onnxruntime
