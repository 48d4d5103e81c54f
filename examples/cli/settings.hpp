// What the command line asked for, and the commands that carry it out.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace cli {

/// A value passes if it is within `absolute + relative * |expected| + of_peak * largest expected`.
struct Tolerance {
  double relative = 1e-3;
  double absolute = 1e-7;
  double of_peak = 0;
};

struct Settings {
  std::string file;  ///< The model, the problem or the buffers.
  bool json = false;

  // Loading and planning.
  std::vector<std::string> devices;
  std::vector<std::string> dimensions;
  std::vector<std::string> shapes;
  std::vector<std::string> states;
  std::vector<std::string> pins;
  std::vector<std::string> bans;
  std::vector<std::string> residents;
  std::string placement = "cost";
  std::string objective = "latency";
  std::optional<std::uint64_t> arena_limit;
  std::string ort_library;
  int threads = 0;
  bool no_fallback = false;
  bool overlap = false;
  bool no_views = false;
  bool no_in_place = false;
  bool no_reorder = false;

  // Tuning.
  bool calibrate = false;
  double calibration_seconds = 20;
  std::string cache;

  // plan
  std::string html;
  std::string dot;
  std::optional<double> rank_seconds;
  bool full = false;

  // run and check
  std::optional<double> timeout_seconds;

  // run
  std::string input_folder;
  std::vector<std::string> inputs;
  std::string output_folder;
  std::string trace;
  int repeat = 1;
  int streamed = 0;  ///< How many inputs.
  std::uint64_t seed = 0;

  // check
  std::vector<std::string> cases;
  Tolerance tolerance;
  bool stream = false;

  // pack
  std::optional<std::uint64_t> capacity;
  std::vector<std::uint64_t> banks;
  std::optional<double> time_limit;
  std::string output;

  // bake
  std::optional<std::string> baked_name;
  std::vector<std::uint64_t> baked_banks;
  bool external_arena = false;
  bool overwrite_input = false;

  /// What follows the hidden command `driver`.
  std::vector<std::string> driver_arguments;
};

// Each returns the exit status, or throws a `Failure`.
int devices_command(const Settings& settings);
int plan_command(const Settings& settings);
int run_command(const Settings& settings);
int check_command(const Settings& settings);
int pack_command(const Settings& settings);
int bake_command(const Settings& settings);

/// Before any device is opened.
void choose_onnxruntime(const Settings& settings);
/// Serves a device to the process that started this one.
int driver_command(const Settings& settings);
/// Does nothing unless an MPI device is named. A further rank then serves a device until rank 0 is
/// done, and gives its exit status.
std::optional<int> start_mpi(const Settings& settings, char** argv);

}  // namespace cli
