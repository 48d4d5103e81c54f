// A device that runs float32 ONNX operations on oneDNN's CPU kernels. See docs/onednn.md.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "stepgraph/backends/erased_step.hpp"
#include "stepgraph/core/config.hpp"
#include "stepgraph/onnx/op.hpp"

namespace stepgraph::detail::dnn {
struct Context;
}

namespace stepgraph::onednn {

struct Options {
  /// 0 is one for each core that the process may use.
  int threads = 0;
  /// How many sets of input shapes each step keeps a program for. At least 1.
  std::size_t cached_shapes = 16;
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
  STEPGRAPH_DECL explicit Device(Options options = {});

  std::string_view name() const { return "onednn"; }
  std::string_view version() const { return version_; }

  /// Waking its threads, and what a cut costs the devices on both sides of it.
  Cost launch_cost() const { return Duration::from_microseconds(100); }
  STEPGRAPH_DECL std::uint32_t host_cores() const;

  STEPGRAPH_DECL Support supports(OperationView<onnx::Op> op) const;
  STEPGRAPH_DECL Result<detail::ErasedStep<Status>> prepare(StepModel<onnx::Op> step,
                                                            PrepareContext& context) const;

  STEPGRAPH_DECL Statistics statistics() const;

 private:
  STEPGRAPH_DECL Result<Support> examine(OperationView<onnx::Op> op) const;

  std::shared_ptr<detail::dnn::Context> context_;
  detail::Text version_;
};

static_assert(StepDevice<Device, onnx::Op>);

}  // namespace stepgraph::onednn

#ifndef STEPGRAPH_SEPARATE_COMPILATION
#include "stepgraph/backends/onednn/impl/device.hpp"  // NOLINT(misc-header-include-cycle)
#endif
