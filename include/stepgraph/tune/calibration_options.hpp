// What the caller may ask of calibration, and what it reports.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "stepgraph/core/cost.hpp"
#include "stepgraph/core/shape.hpp"
#include "stepgraph/device/argument.hpp"

namespace stepgraph {

/// A typical value of one input. What it refers to must outlive the calibration.
struct Sample {
  Argument input = 0;
  std::span<const std::byte> bytes{};
  Shape shape{};
};

enum class CalibrationClock : std::uint8_t {
  host,
  /// Only what devices pass to `Request::report_device_time()` counts, towards the budget too.
  /// For simulated devices.
  devices,
};

struct CalibrationProgress {
  std::string_view activity{};
  Duration spent{};  ///< Of the budget.
};

struct CalibrationOptions {
  /// An input that has none gets seeded values, if each of its dimensions has a size or a maximum.
  std::vector<Sample> samples{};
  /// A slow call overruns this, unless its device uses `Request::on_stop()`.
  Duration budget = std::chrono::seconds(20);
  /// Called on the calling thread, before each plan is prepared.
  std::function<void(const CalibrationProgress&)> progress{};
  CalibrationClock clock = CalibrationClock::host;
};

/// A whole plan that was timed.
struct Trial {
  std::string name{};
  std::uint32_t parts = 0;
  /// Of one run, corrected for changes in the machine's speed between trials.
  Duration time{};
  bool chosen = false;
};

}  // namespace stepgraph
