// What each command prints, as text or as JSON.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "planning.hpp"
#include "stepgraph/report/plan_view.hpp"

namespace cli {

struct ListedDevice {
  std::string name;
  sg::Result<sg::DeviceProfile> profile;  ///< Or why it is absent.
  bool is_default = false;
};

struct RunResult {
  double load_ms = 0;
  double compile_ms = 0;
  double first_run_ms = 0;
  std::vector<double> times_ms{};  ///< Ascending.
  double inputs_per_s = 0;         ///< With --stream.
  std::uint32_t in_flight = 0;
  std::uint64_t fallbacks = 0;
  std::vector<std::string> fallback_causes{};
  std::uint64_t allocated_bytes = 0;
  std::vector<sg::Timing> timings{};                              ///< With --trace or --html.
  std::vector<std::pair<std::string, sg::TensorType>> outputs{};  ///< With their names.
};

struct CaseResult {
  std::string path;
  std::string status = "passed";  ///< Or "failed" or "skipped".
  std::string message{};
  std::uint32_t steps = 0;
  std::uint64_t fallbacks = 0;
};

void report_devices(const std::vector<ListedDevice>& devices, const Settings& settings);
/// Also writes the files of `--html` and `--dot`.
void report_plan(const Planned& planned, const std::vector<std::string>& names,
                 const sg::Ranking& ranking, const Settings& settings);
void report_run(const Planned& planned, const DeviceList& devices, const RunResult& result,
                const Settings& settings);
void write_timings(const Planned& planned, const DeviceList& devices,
                   std::span<const sg::Timing> timings, std::span<const sg::Timing> trace,
                   const Settings& settings);
void report_cases(const std::vector<CaseResult>& cases, const Settings& settings);

}  // namespace cli
