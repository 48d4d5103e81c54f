// The devices `isolated:NAME` and `mpi:NAME`, and this program as their driver.
#include "console.hpp"
#include "devices.hpp"

namespace cli {

sg::Result<std::vector<Device>> remote_devices(std::string_view /*name*/,
                                               const Settings& /*settings*/) {
  return not_built("remote devices");
}

int driver_command(const Settings& /*settings*/) { bad_input(not_built("a driver").message()); }

std::optional<int> serve_if_further_rank(const Settings& /*settings*/) { return std::nullopt; }

}  // namespace cli
