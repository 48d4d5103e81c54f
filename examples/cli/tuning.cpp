// `--calibrate` and `--cache`.
#include "console.hpp"
#include "planning.hpp"

#ifdef STEPGRAPH_HAS_CACHE
#include <chrono>
#include <iomanip>

#include "stepgraph/tune/compile_tuned.hpp"

namespace cli {
namespace {

/// Refers to `values`.
sg::CalibrationOptions calibration_options(const std::vector<Tensor>& values, double seconds) {
  sg::CalibrationOptions options{.budget = std::chrono::duration<double>(seconds)};
  for (const Tensor& value : values) {
    options.samples.push_back({options.samples.size(), value.values(), value.shape()});
  }
  options.progress = [](const sg::CalibrationProgress& now) {
    progress(text("calibrating: ", now.activity));
  };
  return options;
}

std::string describe(const sg::Trial& trial) {
  return text("timed ", std::fixed, std::setprecision(3), trial.time.microseconds() / 1000,
              " ms in ", trial.parts, trial.parts == 1 ? " step: " : " steps: ", trial.name,
              trial.chosen ? " (chosen)" : "");
}

}  // namespace

Planned tuned_plan(Model model, const std::vector<Device>& devices,
                   const sg::CompileOptions& options, const Settings& settings,
                   const Samples& samples) {
  sg::TuningOptions tuning{.cache = settings.cache};
  std::vector<Tensor> values;
  if (settings.calibrate) {
    values = samples(model.graph());
    tuning.calibration = calibration_options(values, settings.calibration_seconds);
  }
  const sg::TunedPlan tuned = sg::compile_tuned(std::move(model), devices, tuning, options).value();
  for (const sg::Trial& trial : tuned.trials()) note(describe(trial));
  for (const std::string& each : tuned.notes()) note(each);
  return {tuned.plan(), tuned.cache_hit()};
}

}  // namespace cli
#else
cli::Planned cli::tuned_plan(Model, const std::vector<Device>&, const sg::CompileOptions&,
                             const Settings&, const Samples&) {
  bad_input(not_built("xxHash, which calibration and caches need").message());
}
#endif
