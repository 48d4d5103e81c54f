// From the names after `--devices` to devices.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backends.hpp"
#include "settings.hpp"

namespace cli {

struct DeviceList {
  std::vector<Device> devices;
  /// For each device: the name that the user gave, with `#2`, `#3`... after a repeat.
  std::vector<std::string> names;
  /// The files that describe devices.
  std::vector<std::string> files;
  /// Computes constants while a model loads.
  std::optional<Device> folder;
};

enum class Use { planning, running };

/// Those of `settings`, or else the default list.
DeviceList open_devices(const Settings& settings, Use use);

/// The local device of that name, in a process of its own.
sg::Result<Device> isolated_device(std::string_view name, const Settings& settings);

inline constexpr std::string_view mpi_prefix = "mpi:";
inline bool is_mpi(const std::string& name) { return name.starts_with(mpi_prefix); }

/// For the `mpi:NAME` at that position of `--devices`, a device for each rank that serves it.
sg::Result<std::vector<Device>> mpi_devices(std::size_t position, const Settings& settings);

/// A device that a JSON file describes.
Device described_device(const std::string& path);

}  // namespace cli
