// Measures pack() beside the greedy rule, on a folder of CSV problems or on generated ones.
// Needs: cli11
#include <CLI/CLI.hpp>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include "solve/packing_problems.hpp"
#include "stepgraph/host/files.hpp"
#include "stepgraph/report/packing_csv.hpp"
#include "stepgraph/solve/pack.hpp"
#include "stepgraph/solve/validate_packing.hpp"

namespace packing_bench {

namespace fs = std::filesystem;
namespace sg = stepgraph;
using Clock = std::chrono::steady_clock;
using Buffers = std::vector<sg::Buffer>;

struct Settings {
  std::uint64_t capacity = sg::unlimited;
  double time_limit = 0;
  std::string output{};
};

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

sg::Packing pack_within(const Buffers& buffers, const Settings& settings) {
  if (settings.time_limit == 0) return sg::pack(buffers, {.capacity = settings.capacity}).value();
  auto deadline = Clock::now() + std::chrono::duration<double>(settings.time_limit);
  const auto past = [](void* at) { return Clock::now() >= *static_cast<decltype(deadline)*>(at); };
  const sg::PackOptions options{.capacity = settings.capacity,
                                .effort = sg::unlimited,
                                .stop = past,
                                .stop_context = &deadline};
  return sg::pack(buffers, options).value();
}

/// 0 where the rule would take quadratic time.
std::uint64_t greedy_size(const Buffers& buffers) {
  namespace packing = sg::detail::packing;
  const packing::Timeline line = packing::make_timeline(buffers);
  packing::Budget budget({.effort = sg::unlimited});
  const auto offsets = packing::pack_greedily(line, budget);
  return offsets.empty() ? 0 : line.height(offsets);
}

/// Prints one row.
sg::Packing measure(const std::string& name, const Buffers& buffers, const Settings& settings) {
  const auto start = Clock::now();
  sg::Packing best = pack_within(buffers, settings);
  const double seconds = seconds_since(start);
  sg::validate_packing(buffers, best.offsets()).value();
  const auto over_bound = [&](std::uint64_t size) {
    return size == 0 ? "-" : std::to_string(double(size) / double(best.lower_bound()));
  };
  const bool optimal = best.outcome() == sg::PackOutcome::optimal;
  std::printf("%-20s %8zu %9s %9s %9s %10.1f  %s\n", name.c_str(), buffers.size(),
              over_bound(greedy_size(buffers)).c_str(),
              over_bound(sg::pack(buffers, {.effort = 0}).value().size()).c_str(),
              over_bound(best.size()).c_str(), seconds * 1e3,
              best.fits() ? (optimal ? "optimal" : "fits") : "no fit");
  return best;
}

void measure_folder(const fs::path& folder, const Settings& settings) {
  for (const fs::path& path : std::set<fs::path>(fs::directory_iterator(folder), {})) {
    if (path.extension() != ".csv") continue;
    std::ifstream file(path, std::ios::binary);
    const std::string text(std::istreambuf_iterator<char>(file), {});
    const auto table = sg::read_packing_csv(text);
    if (!table) throw std::runtime_error(path.string() + ": " + table.error().message());
    const sg::Packing packing = measure(path.stem().string(), table->buffers, settings);
    if (settings.output.empty()) continue;
    const std::string csv = sg::write_packing_csv(*table, packing.offsets()).value();
    sg::detail::write_file(settings.output / path.filename(), {std::as_bytes(std::span(csv))})
        .value();
  }
}

void measure_generated(const Settings& settings) {
  using packing_problems::short_lives;
  for (std::uint64_t seed = 1; seed <= 5; ++seed) {
    measure("tiling", packing_problems::tiling(100 * seed, 1024, seed), settings);
  }
  for (const std::uint64_t count : {2'000U, 20'000U, 1'000'000U}) {
    measure("short lives", short_lives(count, 1), settings);
    measure("1% long lives", short_lives(count, 1, 100), settings);
  }
}

}  // namespace packing_bench

int main(int argc, char** argv) try {
  packing_bench::Settings settings;
  std::string folder;
  CLI::App app("Packs problems, and prints each arena's size over its lower bound.");
  app.add_option("folder", folder, "CSV problems; without it, generated ones")
      ->check(CLI::ExistingDirectory);
  app.add_option("--capacity", settings.capacity, "Bytes to fit in");
  app.add_option("--time-limit", settings.time_limit,
                 "Seconds for each, in place of the default effort")
      ->check(CLI::PositiveNumber);
  app.add_option("--output", settings.output, "A folder for the packings")
      ->check(CLI::ExistingDirectory);
  CLI11_PARSE(app, argc, argv);
  std::printf("%-20s %8s %9s %9s %9s %10s\n", "problem", "buffers", "greedy", "effort 0", "pack",
              "ms");
  if (folder.empty()) {
    packing_bench::measure_generated(settings);
  } else {
    packing_bench::measure_folder(folder, settings);
  }
  return 0;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 2;
}
