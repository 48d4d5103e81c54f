// The definitions of the ONNX Runtime device.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "stepgraph/backends/onnxruntime/device.hpp"  // NOLINT(misc-header-include-cycle)
#include "stepgraph/backends/onnxruntime/provider_support.hpp"
#include "stepgraph/backends/onnxruntime/step.hpp"
#include "stepgraph/host/cores.hpp"

namespace stepgraph::detail::ort {

inline Status copy(const Provider& provider, Location from, Location to, const Request& request) {
  return guarded(ErrorCode::device_failed, [&] {
    provider.copy(from, to, request.input(0).length());
    return Status();
  });
}

}  // namespace stepgraph::detail::ort

namespace stepgraph::onnxruntime {

STEPGRAPH_DECL Status use_library(const std::filesystem::path& path) {
  return detail::ort::Library::choose(path);
}

STEPGRAPH_DECL std::vector<std::string> built_in_providers() {
  const auto library = detail::ort::Library::hold();
  std::vector<std::string> names = Ort::GetAvailableProviders();
  for (std::string& name : names) name = detail::ort::short_name(name);
  return names;
}

STEPGRAPH_DECL Device::Device(Options options)
    : host_cores_(static_cast<std::uint32_t>(options.threads > 0 ? options.threads
                                                                 : detail::usable_cores())) {
  const auto engine =
      std::make_shared<detail::ort::Engine>(options.threads, std::move(options.env));
  engine_ = engine;
  version_ = detail::concat(engine->version(), ", threads: ", options.threads);
  const Provider& wanted = options.provider;
  const std::string given = detail::ort::short_name(wanted.name);
  if (wanted.plugin.empty() && (given.empty() || given == "cpu")) return;
  const std::string file = detail::os::to_utf8(wanted.plugin.stem());
  name_ = "ort:" + (given.empty() ? file.substr(file.rfind('_') + 1) : given);
  status_ = detail::guarded(ErrorCode::device_failed, [&] {
    engine->start(wanted);
    return Status();
  });
  if (!status_) return;
  const detail::ort::Provider& provider = *engine->provider();
  name_ = "ort:" + provider.choice().name();
  version_ = detail::concat(engine->version(), ", ", provider.choice().describe(),
                            provider.is_accelerator() ? "" : ", in software");
  host_cores_ = provider.is_accelerator() ? 0 : static_cast<std::uint32_t>(detail::usable_cores());
}

STEPGRAPH_DECL Cost Device::launch_cost() const {
  if (engine_->provider() != nullptr) return detail::ort::ProviderEstimates::launch();
  return Duration::from_microseconds(10);
}

STEPGRAPH_DECL Result<std::vector<Support>> Device::supports_model(const Model<onnx::Op>& model,
                                                                   PrepareContext& context) const {
  STEPGRAPH_TRY(status_);
  return detail::guarded(ErrorCode::device_failed, [&]() -> Result<std::vector<Support>> {
    if (engine_->provider() != nullptr)
      return detail::ort::provider_support(*engine_, model, context);
    std::vector<Support> answers;
    for (std::uint32_t id = 0; id < model.graph().operation_count(); ++id) {
      const OperationView<onnx::Op> op = model.operation(id);
      answers.push_back(op.kind() == OperationKind::ordinary ? supports(op)
                                                             : supports_control_flow(op));
    }
    return answers;
  });
}

STEPGRAPH_DECL Support Device::supports(OperationView<onnx::Op> op) const {
  if (!status_ || engine_->provider() != nullptr)
    return unsupported("a provider answers only for a whole model");
  return detail::ort::support_for(op);
}

STEPGRAPH_DECL Support Device::supports_control_flow(OperationView<onnx::Op> op) const {
  if (!detail::ort::Opsets().admit(op)) return unsupported("its graphs need different opsets");
  return supports(op);
}

STEPGRAPH_DECL Result<detail::ErasedStep<Status>> Device::prepare(StepModel<onnx::Op> step,
                                                                  PrepareContext& context) const {
  STEPGRAPH_TRY(status_);
  return detail::guarded(ErrorCode::device_failed, [&]() -> Result<detail::ErasedStep<Status>> {
    const auto lock = engine_->exclusive();
    return detail::ErasedStep<Status>::of(detail::ort::Step(engine_, step, context));
  });
}

STEPGRAPH_DECL Result<std::vector<TensorType>> Device::infer_output_types(
    StepModel<onnx::Op> model) const {
  return detail::guarded(ErrorCode::device_failed, [&]() -> Result<std::vector<TensorType>> {
    const auto lock = engine_->exclusive();
    return detail::ort::infer_output_types(*engine_, model);
  });
}

STEPGRAPH_DECL std::optional<Link> Device::link() const {
  return engine_->has_own_memory() ? engine_->provider()->link() : std::nullopt;
}

STEPGRAPH_DECL MemoryPreference Device::memory_preference() const {
  return {.padding = engine_->has_own_memory() ? detail::ort::Provider::padding : 1};
}

STEPGRAPH_DECL const MemorySpace& Device::memory_space() const {
  return engine_->provider()->space();
}

STEPGRAPH_DECL Result<Memory> Device::allocate(std::uint64_t bytes) const {
  if (!engine_->has_own_memory())
    return Error(ErrorCode::unsupported, name_, " has no memory of its own");
  return detail::guarded(ErrorCode::out_of_memory,
                         [&]() -> Result<Memory> { return engine_->provider()->allocate(bytes); });
}

STEPGRAPH_DECL Status Device::upload(Request& request) const {
  const detail::ort::Provider& provider = *engine_->provider();
  return copy(provider, provider.on_host(request.input(0).data()),
              provider.in_own_memory(request.output(0)), request);
}

STEPGRAPH_DECL Status Device::download(Request& request) const {
  const detail::ort::Provider& provider = *engine_->provider();
  return copy(provider, provider.in_own_memory(request.input(0)),
              provider.on_host(request.output(0).data()), request);
}

STEPGRAPH_DECL Status Device::copy_within(Request& request) const {
  const detail::ort::Provider& provider = *engine_->provider();
  return copy(provider, provider.in_own_memory(request.input(0)),
              provider.in_own_memory(request.output(0)), request);
}

}  // namespace stepgraph::onnxruntime
