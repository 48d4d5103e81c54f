// From the names after `--devices` to devices.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "backends.hpp"
#include "settings.hpp"

namespace cli {

struct DeviceList {
  std::vector<Device> devices;
  /// For each device: the name that the user gave, with `#2`, `#3`... after a repeat.
  std::vector<std::string> names;
  /// Computes constants while a model loads.
  std::optional<Device> folder;
};

enum class Use { planning, running };

/// Those of `settings`, or else the default list.
DeviceList open_devices(const Settings& settings, Use use);

/// The `isolated:NAME` or `mpi:NAME` at that position of `--devices`, in remote_devices.cpp. One
/// name may stand for several devices.
sg::Result<std::vector<Device>> remote_devices(std::size_t position, const Settings& settings);

/// A device that a JSON file describes.
Device described_device(const std::string& path);

}  // namespace cli
