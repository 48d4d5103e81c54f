// What the conformance kit is given, and what it gives back.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "stepgraph/core/shape.hpp"

namespace stepgraph::testing {

/// A value for one input, in the host's layout.
struct SampleInput {
  Shape shape{};
  std::vector<std::byte> bytes{};

  template <class Range>
  static SampleInput of(const Shape& shape, const Range& values) {
    const auto bytes = std::as_bytes(std::span(values));
    return {shape, {bytes.begin(), bytes.end()}};
  }
};

struct ConformanceOptions {
  /// For real numbers, as a share of the largest value in the reference's output. Others are exact.
  double tolerance = 1e-4;
  /// Whether samples without runs of their own also get NaN, infinities and the like.
  bool special_values = true;
};

enum class Check : std::uint8_t {
  samples,          ///< The reference runs each sample, and the device supports and prepares it.
  results,          ///< They match, though outputs and scratch start as garbage.
  bounds,           ///< Nothing is written outside a tensor and its stated padding.
  inputs,           ///< No input is written.
  alignment,        ///< The least alignment and padding that the library may give are enough.
  empty_sizes,      ///< A tensor may have no elements.
  unknown_sizes,    ///< Outputs get their shapes, and shapes may change between runs.
  fences,           ///< A call waits for `Request::after()`, and fails with it.
  repeated_runs,    ///< One execution runs again, with new values, new buffers and in a burst.
  concurrent_runs,  ///< Several executions of one plan run at once.
  special_values,   ///< Results match on NaN, infinities, zeros, extremes and exact quotients.
  in_place,         ///< Results match where the device has consented to overwrite an input.
};

constexpr std::string_view name_of(Check check) {
  constexpr std::array<std::string_view, 12> names{
      "samples",       "results",         "bounds",         "inputs",
      "alignment",     "empty sizes",     "unknown sizes",  "fences",
      "repeated runs", "concurrent runs", "special values", "in place"};
  return names[static_cast<std::size_t>(check)];
}

struct Finding {
  Check check = Check::samples;
  std::string sample{};
  std::string message{};
};

struct ConformanceReport {
  /// The first of each sample that has any.
  std::vector<Finding> findings{};
  /// Those of `empty_sizes` and `unknown_sizes` that no sample has.
  std::vector<Check> untested{};

  bool passed() const { return findings.empty(); }
};

/// A line for each finding, and for each check that was not tested.
inline std::string to_string(const ConformanceReport& report) {
  std::string text;
  for (const Finding& finding : report.findings) {
    text.append("sample '").append(finding.sample).append("' fails '");
    text.append(name_of(finding.check)).append("': ").append(finding.message).append("\n");
  }
  for (const Check check : report.untested) {
    text.append("no sample tests '").append(name_of(check)).append("'\n");
  }
  return text;
}

}  // namespace stepgraph::testing
