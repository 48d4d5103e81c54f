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
  std::vector<std::uint64_t> banks{};  ///< Each is the lower bound over this.
};

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

sg::Packing pack_within(const Buffers& buffers, const Settings& settings) {
  std::vector<std::uint64_t> banks = settings.banks;
  for (std::uint64_t& bank : banks) bank = sg::detail::packing::lower_bound_of(buffers) / bank;
  sg::PackOptions options{.capacity = settings.capacity, .banks = banks};
  auto deadline = Clock::now() + std::chrono::duration<double>(settings.time_limit);
  if (settings.time_limit != 0) {
    options.effort = sg::unlimited;
    options.stop = [](void* at) { return Clock::now() >= *static_cast<decltype(deadline)*>(at); };
    options.stop_context = &deadline;
  }
  return sg::pack(buffers, options).value();
}

std::string last_bank_text(const Buffers& buffers, const sg::Packing& packing) {
  const std::size_t last = packing.bank_sizes().size() - 1;
  std::uint64_t sum = 0;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (packing.banks()[i] == last) sum += buffers[i].size * buffers[i].uses;
  }
  return last == 0 ? "" : ", " + std::to_string(sum) + " bytes used in the last bank";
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
  sg::validate_packing(buffers, best.offsets(), best.banks()).value();
  const auto over_bound = [&](std::uint64_t size) {
    return size == 0 ? "-" : std::to_string(double(size) / double(best.lower_bound()));
  };
  const bool optimal = best.outcome() == sg::PackOutcome::optimal;
  std::printf("%-20s %8zu %9s %9s %9s %10.1f  %s%s\n", name.c_str(), buffers.size(),
              over_bound(greedy_size(buffers)).c_str(),
              over_bound(sg::pack(buffers, {.effort = 0}).value().size()).c_str(),
              over_bound(best.size()).c_str(), seconds * 1e3,
              best.fits() ? (optimal ? "optimal" : "fits") : "no fit",
              last_bank_text(buffers, best).c_str());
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
    const auto banks = packing.banks().first(settings.banks.empty() ? 0 : packing.banks().size());
    const std::string csv = sg::write_packing_csv(*table, packing.offsets(), banks).value();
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
  measure("keyword spotting", packing_problems::keyword_spotting(), settings);
  measure("visual wake words", packing_problems::visual_wake_words(), settings);
  for (const std::size_t blocks : {50U, 5000U}) {
    measure("residual network", packing_problems::residual_network(blocks, 1), settings);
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
  app.add_option("--bank", settings.banks, "Adds a faster bank of the lower bound over this number")
      ->allow_extra_args(false)
      ->check(CLI::PositiveNumber);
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
