// The definitions of the oneDNN device.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include "stepgraph/backends/onednn/device.hpp"  // NOLINT(misc-header-include-cycle)
#include "stepgraph/backends/onednn/estimates.hpp"
#include "stepgraph/backends/onednn/step.hpp"

namespace stepgraph::onednn {

STEPGRAPH_DECL Device::Device(Options options)
    : context_(std::make_shared<detail::dnn::Context>(
          options.threads > 0 ? options.threads : detail::usable_cores(),
          std::max<std::size_t>(options.cached_shapes, 1))) {
  const dnnl::version_t& library = *dnnl::version();
  version_ = detail::concat(library.major, ".", library.minor, ".", library.patch, ", ",
                            context_->threads, " threads");
}

STEPGRAPH_DECL std::uint32_t Device::host_cores() const {
  return static_cast<std::uint32_t>(context_->threads);
}

STEPGRAPH_DECL Support Device::supports(OperationView<onnx::Op> op) const {
  Result<Support> answer = detail::guarded(ErrorCode::unsupported, [&] { return examine(op); });
  return answer ? std::move(*answer) : unsupported(answer.error().cause());
}

STEPGRAPH_DECL Result<detail::ErasedStep<Status>> Device::prepare(StepModel<onnx::Op> step,
                                                                  PrepareContext& context) const {
  return detail::guarded(ErrorCode::device_failed, [&]() -> Result<detail::ErasedStep<Status>> {
    return detail::ErasedStep<Status>::of(
        detail::dnn::Step(context_, step, context.is_only_step()));
  });
}

STEPGRAPH_DECL Statistics Device::statistics() const {
  return {context_->programs, context_->primitives, context_->reference_primitives,
          context_->packed_bytes, context_->strict_runs};
}

STEPGRAPH_DECL Result<Support> Device::examine(OperationView<onnx::Op> op) const {
  namespace dnn = detail::dnn;
  if (const std::optional<dnn::Pattern> pattern = dnn::match(op); pattern && pattern->claimed) {
    Support group = costs(dnn::estimate(pattern->node, pattern->members));
    for (const detail::OpView member : pattern->members) group.claim(member.index());
    return group;
  }
  const Result<dnn::Node> node = dnn::read(op);
  if (!node) return node.error();
  if ((dnn::has_packed_weights(*node) || node->kind == dnn::Kind::pooling) &&
      !context_->has_vectorised_kernel(*node)) {
    return unsupported("has no vectorised kernel for this ", op->type());
  }
  return costs(dnn::estimate(*node));
}

}  // namespace stepgraph::onednn
