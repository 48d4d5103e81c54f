// A device that runs float32 ONNX operations on oneDNN's CPU kernels. See docs/onednn.md.
#pragma once

#include <omp.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "stepgraph/backends/onednn/estimate.hpp"
#include "stepgraph/backends/onednn/step.hpp"
#include "stepgraph/device/concepts.hpp"

namespace stepgraph::onednn {

struct Options {
  /// 0 takes OpenMP's default, which is one for each processor.
  int threads = 0;
  /// How many sets of input shapes each step keeps a program for. At least 1.
  std::size_t cached_shapes = 32;
};

/// Totals since the device was made.
struct Statistics {
  std::uint64_t programs = 0;              ///< Built: one for a step at one set of shapes.
  std::uint64_t primitives = 0;            ///< In those programs.
  std::uint64_t reference_primitives = 0;  ///< Those of them that are not vectorised.
  std::uint64_t packed_bytes = 0;          ///< Of weights.
  std::uint64_t strict_runs = 0;  ///< Runs of a step that met a NaN, an infinity or a huge value.
};

/// Thread-safe. Copies share their statistics.
class Device {
 public:
  explicit Device(Options options = {})
      : context_(std::make_shared<detail::dnn::Context>(
            options.threads > 0 ? options.threads : omp_get_max_threads(),
            std::max<std::size_t>(options.cached_shapes, 1))) {
    const dnnl::version_t& library = *dnnl::version();
    version_ = detail::concat(library.major, ".", library.minor, ".", library.patch, ", ",
                              context_->threads, " threads");
  }

  std::string_view name() const { return "onednn"; }
  std::string_view version() const { return version_; }

  /// Changes of layout at a step's edges, and waking its threads.
  Cost launch_cost() const { return Duration::from_microseconds(40); }

  Support supports(OperationView<onnx::Op> op) const {
    Result<Support> answer = detail::guarded(ErrorCode::unsupported, [&] { return examine(op); });
    return answer ? std::move(*answer) : unsupported(answer.error().cause());
  }

  Result<detail::dnn::Step> prepare(StepModel<onnx::Op> step, PrepareContext& /*context*/) const {
    return detail::guarded(ErrorCode::device_failed, [&]() -> Result<detail::dnn::Step> {
      return detail::dnn::Step(context_, step);
    });
  }

  Statistics statistics() const {
    return {context_->programs, context_->primitives, context_->reference_primitives,
            context_->packed_bytes, context_->strict_runs};
  }

 private:
  Result<Support> examine(OperationView<onnx::Op> op) const {
    namespace dnn = detail::dnn;
    if (const std::optional<dnn::Pattern> pattern = dnn::match(op); pattern && pattern->claimed) {
      Support group = costs(dnn::estimate(pattern->node, pattern->members));
      for (const dnn::OnnxOperation member : pattern->members) group.claim(member.index());
      return group;
    }
    const Result<dnn::Node> node = dnn::read(op);
    if (!node) return node.error();
    if (node->kind == dnn::Kind::convolution || node->kind == dnn::Kind::pooling) {
      const dnn::ThreadCount threads(context_->threads);
      if (!dnn::has_vectorised_window(context_->engine, *node)) {
        return unsupported("has no vectorised kernel for this ", op->type());
      }
    }
    return costs(dnn::estimate(*node));
  }

  std::shared_ptr<detail::dnn::Context> context_;
  detail::Text version_;
};

static_assert(StepDevice<Device, onnx::Op>);

}  // namespace stepgraph::onednn
