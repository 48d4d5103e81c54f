// The devices `mpi:NAME`, and the further ranks that serve them. Only `stepgraph-mpi` links this.
#include <algorithm>

#include "console.hpp"
#include "devices.hpp"
#include "stepgraph/remote/mpi.hpp"

namespace cli {
namespace {

using Op = sg::onnx::Op;

/// Joined at its first use. On rank 0, the end of the program lets the further ranks go.
const sg::remote::MpiWorld& world() {
  static const sg::remote::MpiWorld joined = sg::remote::MpiWorld::join().value();
  return joined;
}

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
  const std::size_t colon =
      given.find(':', given.starts_with(provider_prefix) ? provider_prefix.size() : 0);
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

}  // namespace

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

std::optional<int> start_mpi(const Settings& settings, char** /*argv*/) {
  if (std::ranges::none_of(settings.devices, is_mpi) || world().rank() == 0) return std::nullopt;
  const auto served = rank_device(settings.devices[served_by(world().rank(), settings)]);
  if (!served) return exit_bad_input;  // Rank 0 says why.
  const Device device = accepted(local_device(served->name, settings.threads));
  sg::remote::serve<Op>(world(), device, served->options).value();
  return 0;
}

}  // namespace cli
