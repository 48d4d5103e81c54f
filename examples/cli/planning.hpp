// From a model to a plan, as the settings ask.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "onnx_files.hpp"
#include "stepgraph/run/execution_plan.hpp"

namespace cli {

struct Planned {
  sg::ExecutionPlan plan;
  bool cache_hit = false;
};

/// Gives one value for each input of the model. Only calibration calls it.
using Samples = std::function<std::vector<Tensor>(sg::Graph)>;

/// Throws if the settings hold a mistake that shows without a model.
void check_planning(const Settings& settings);

Planned make_plan(Model model, const DeviceList& devices, const Settings& settings,
                  const Samples& samples);

/// For `--calibrate` and `--cache`, in tuning.cpp.
Planned tuned_plan(Model model, const std::vector<Device>& devices,
                   const sg::CompileOptions& options, const Settings& settings,
                   const Samples& samples);

/// Says which device failed, why, and what became of its work.
std::string describe(const sg::Fallback& fallback, const DeviceList& devices);

}  // namespace cli
