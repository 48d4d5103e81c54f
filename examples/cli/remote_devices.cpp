// The devices `isolated:NAME` and `mpi:NAME`, and this program as their driver.
#include <algorithm>
#include <filesystem>

#include "console.hpp"
#include "devices.hpp"
#include "stepgraph/remote/isolated.hpp"
#include "stepgraph/remote/serve.hpp"

#ifdef STEPGRAPH_HAS_MPI
#include "stepgraph/remote/mpi.hpp"
#endif

namespace cli {
namespace {

using Op = sg::onnx::Op;
constexpr std::string_view isolated_prefix = "isolated:";

sg::Result<std::vector<Device>> isolated_device(std::string_view name, int threads) {
  STEPGRAPH_TRY(check_local_name(name));
  const std::string program = std::filesystem::read_symlink("/proc/self/exe");
  auto device = sg::remote::IsolatedDevice<Op>::spawn(
      {program, "driver", std::string(name), "--threads", std::to_string(threads)});
  if (!device) return device.error();
  return std::vector<Device>{std::move(*device)};
}

#ifdef STEPGRAPH_HAS_MPI

constexpr std::string_view mpi_prefix = "mpi:";

/// Joined at its first use. On rank 0, the end of the program lets the further ranks go.
const sg::remote::MpiWorld& world() {
  static const sg::remote::MpiWorld joined = sg::remote::MpiWorld::join().value();
  return joined;
}

bool is_mpi(const std::string& name) { return name.starts_with(mpi_prefix); }

/// The position in `--devices` of what a further rank serves: ranks are dealt in turn to the names.
std::size_t served_by(int rank, const Settings& settings) {
  std::vector<std::size_t> positions;
  for (std::size_t i = 0; i < settings.devices.size(); ++i) {
    if (is_mpi(settings.devices[i])) positions.push_back(i);
  }
  return positions[static_cast<std::size_t>(rank - 1) % positions.size()];
}

struct RankDevice {
  std::string_view name;
  sg::remote::RankOptions options{};
};

/// Reads `mpi:NAME` or `mpi:NAME:BYTES`.
sg::Result<RankDevice> rank_device(std::string_view given) {
  given.remove_prefix(mpi_prefix.size());
  const std::size_t colon = given.find(':');
  RankDevice device{given.substr(0, colon)};
  STEPGRAPH_TRY(check_local_name(device.name));
  if (colon == std::string_view::npos) return device;
  const std::optional<std::uint64_t> bytes = to_number(given.substr(colon + 1));
  if (!bytes) {
    return sg::Error(sg::ErrorCode::invalid_argument,
                     "in mpi:NAME:BYTES, BYTES is a whole number: each rank's room for weights");
  }
  device.options.weight_capacity = *bytes;
  return device;
}

sg::Result<std::vector<Device>> mpi_devices(std::size_t position, const Settings& settings) {
  if (const auto parsed = rank_device(settings.devices[position]); !parsed) return parsed.error();
  std::vector<Device> devices;
  for (int rank = 1; rank < world().size(); ++rank) {
    if (served_by(rank, settings) != position) continue;
    auto device = sg::remote::MpiDevice<Op>::connect(world(), rank);
    if (!device) return device.error();
    devices.emplace_back(std::move(*device));
  }
  if (!devices.empty()) return devices;
  return sg::Error(sg::ErrorCode::invalid_argument,
                   "no rank is left to serve it; start the program with mpiexec -n ",
                   std::ranges::count_if(settings.devices, is_mpi) + 1, " or more");
}

#else

sg::Result<std::vector<Device>> mpi_devices(std::size_t, const Settings&) {
  return not_built("MPI");
}

#endif

}  // namespace

sg::Result<std::vector<Device>> remote_devices(std::size_t position, const Settings& settings) {
  const std::string_view name = settings.devices[position];
  return name.starts_with(isolated_prefix)
             ? isolated_device(name.substr(isolated_prefix.size()), settings.threads)
             : mpi_devices(position, settings);
}

int driver_command(const Settings& settings) {
  if (settings.driver_arguments.size() != 1) bad_input("a driver serves one device");
  const Device device = accepted(local_device(settings.driver_arguments[0], settings.threads));
  sg::remote::serve<Op>(device).value();
  return 0;
}

std::optional<int> serve_if_further_rank([[maybe_unused]] const Settings& settings) {
#ifdef STEPGRAPH_HAS_MPI
  if (std::ranges::any_of(settings.devices, is_mpi) && world().rank() != 0) {
    const auto served = rank_device(settings.devices[served_by(world().rank(), settings)]);
    if (!served) return exit_bad_input;  // Rank 0 says why.
    const Device device = accepted(local_device(served->name, settings.threads));
    sg::remote::serve<Op>(world(), device, served->options).value();
    return 0;
  }
#endif
  return std::nullopt;
}

}  // namespace cli
