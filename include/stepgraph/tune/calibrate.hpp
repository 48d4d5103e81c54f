// Measures the real devices, and chooses a partition by timing whole plans. See docs/tuning.md.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "stepgraph/compile/compile.hpp"
#include "stepgraph/tune/calibration/calibrator.hpp"
#include "stepgraph/tune/calibration_options.hpp"

namespace stepgraph {

/// Give `costs()` and `partition()` to `Compiler::prepare()`.
class Calibration {
 public:
  /// For the library: use `calibrate()`.
  explicit Calibration(detail::tune::Findings findings) : findings_(std::move(findings)) {}

  const CostTable& costs() const { return findings_.costs; }
  const Partition& partition() const { return findings_.parts; }
  /// In the order that they ran. With none, the costs are the devices' estimates.
  std::span<const Trial> trials() const { return findings_.trials; }
  /// What could not be measured, and why.
  std::span<const std::string> notes() const { return findings_.notes; }
  /// Whether something was measured, and no device failed.
  bool is_complete() const { return findings_.complete; }

 private:
  detail::tune::Findings findings_;
};

namespace detail::tune {

inline Result<Findings> measure(const Compiler& compiler, const CostTable& estimates,
                                const CalibrationOptions& options) {
  const auto skipped = [](std::string_view why) {
    return Findings{.notes = {std::string(concat("nothing was calibrated: ", why))}};
  };
  if (compiler.options().schedule.placement != Placement::cost) {
    return skipped("only placement by cost can use measurements");
  }
  if (options.budget == Duration()) return skipped("the budget is 0");
  const Result<Samples> samples = Samples::of(compiler.graph(), options.samples);
  if (!samples && samples.error().code() == ErrorCode::invalid_argument) return samples.error();
  if (!samples) return skipped(samples.error().cause());
  return Calibrator(compiler.input(), estimates, *samples, options).run();
}

inline Result<Calibration> calibrate(const Compiler& compiler, const CostTable& estimates,
                                     const CalibrationOptions& options) {
  Result<Findings> findings =
      guarded(ErrorCode::device_failed, [&] { return measure(compiler, estimates, options); });
  STEPGRAPH_TRY(findings);
  if (findings->trials.empty()) findings->costs = estimates;
  if (findings->trials.empty() || compiler.options().schedule.objective == Objective::energy) {
    Result<Partition> parts = compiler.partition(findings->costs);
    STEPGRAPH_TRY(parts);
    findings->parts = std::move(*parts);
    for (Trial& trial : findings->trials) trial.chosen = false;
  }
  return Calibration(std::move(*findings));
}

}  // namespace detail::tune

/// Runs the model many times on its samples, but never an operation that has side effects. Every
/// plan that it prepares is gone when it returns. What cannot be measured gives a note; a device
/// that fails gives an error only if fallback is off.
inline Result<Calibration> calibrate(const Compiler& compiler,
                                     const CalibrationOptions& options = {}) {
  const Result<CostTable> estimates = compiler.ask();
  STEPGRAPH_TRY(estimates);
  return detail::tune::calibrate(compiler, *estimates, options);
}

}  // namespace stepgraph
