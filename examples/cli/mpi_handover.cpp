// Hands a command that names an MPI device over to `stepgraph-mpi`. Merely loading MPI's libraries
// takes longer than starting a small model, so `stepgraph` does not link them.
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "console.hpp"
#include "devices.hpp"

namespace cli {

std::optional<int> start_mpi(const Settings& settings, char** argv) {
  if (std::ranges::any_of(settings.devices, is_mpi)) {
    const auto folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
    restore_standard_output();
    ::execv((folder / "stepgraph-mpi").c_str(), argv);
  }
  return std::nullopt;
}

sg::Result<std::vector<Device>> mpi_devices(std::size_t /*position*/,
                                            const Settings& /*settings*/) {
  return sg::Error(sg::ErrorCode::unsupported,
                   "it needs the program stepgraph-mpi beside this one, which is built with MPI");
}

}  // namespace cli
