// Opening devices by name, and the command that lists them.
#include "devices.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <span>

#include "console.hpp"
#include "reports.hpp"

namespace cli {
namespace {

struct Backend {
  std::string_view name;
  sg::Result<Device> (*open)(int threads);
};

/// Most preferred first.
constexpr std::array<Backend, 3> backends{
    {{"opencl", opencl_device}, {"onednn", onednn_device}, {"onnxruntime", onnxruntime_device}}};

bool is_default(std::string_view name) { return name != "opencl" || opencl_is_gpu(); }

bool is_provider(std::string_view name) { return name.starts_with(provider_prefix); }

/// The user's library, or else the one that is set for providers.
sg::Status use_library(const Settings& settings, bool for_providers) {
  const char* const preset = std::getenv("STEPGRAPH_ORT_LIBRARY");  // NOLINT(concurrency-mt-unsafe)
  std::string path = settings.ort_library;
  if (path.empty() && for_providers && preset != nullptr) path = preset;
  return path.empty() ? sg::Status() : use_onnxruntime_library(path);
}

ListedDevice listed_backend(const Backend& backend, int threads) {
  const sg::Result<Device> device = backend.open(threads);
  return {std::string(backend.name),
          device ? sg::Result<sg::DeviceProfile>(device->profile()) : device.error(),
          device && is_default(backend.name)};
}

ListedDevice listed_provider(const std::string& name, int threads) {
  const sg::Result<Device> device = provider_device(name, threads, true);
  return {name, device ? sg::Result<sg::DeviceProfile>(device->profile()) : device.error(), false};
}

std::vector<Device> open_one_name(std::size_t position, const Settings& settings, Use use) {
  const std::string& name = settings.devices[position];
  if (is_json(name)) {
    if (use == Use::running) bad_input(name, ": a described device can only be planned for");
    return {described_device(name)};
  }
  if (is_mpi(name)) return accepted(mpi_devices(position, settings), name);
  if (constexpr std::string_view prefix = "isolated:"; name.starts_with(prefix)) {
    return {accepted(isolated_device(name.substr(prefix.size()), settings), name)};
  }
  return {accepted(local_device(name, settings.threads))};
}

DeviceList open_named(const Settings& settings, Use use) {
  DeviceList list;
  std::vector<std::string> given;
  if (settings.devices.size() > sg::limits::devices) {
    bad_input("--devices takes at most ", sg::limits::devices, " names");
  }
  // OpenCL comes last: PoCL makes its LLVM global, which crashes a later driver that has another.
  std::vector<std::vector<Device>> opened(settings.devices.size());
  for (const bool opencl : {false, true}) {
    for (std::size_t position = 0; position < opened.size(); ++position) {
      if ((settings.devices[position] == "opencl") == opencl)
        opened[position] = open_one_name(position, settings, use);
    }
  }
  for (std::size_t position = 0; position < opened.size(); ++position) {
    const std::string& name = settings.devices[position];
    if (is_json(name)) list.files.push_back(name);
    for (Device& device : opened[position]) {
      given.push_back(name);
      const auto count = std::ranges::count(given, name);
      list.names.push_back(count == 1 ? name : text(name, "#", count));
      list.devices.push_back(std::move(device));
    }
  }
  return list;
}

DeviceList open_defaults(int threads) {
  DeviceList list;
  for (const Backend& backend : backends) {
    if (!is_default(backend.name)) continue;
    if (sg::Result<Device> device = backend.open(threads)) {
      list.names.emplace_back(backend.name);
      list.devices.push_back(std::move(*device));
    }
  }
  if (list.devices.empty()) bad_input("this program was built with no default device");
  return list;
}

}  // namespace

sg::Status check_local_name(std::string_view name) {
  if (is_provider(name) || std::ranges::count(backends, name, &Backend::name) != 0) return {};
  return sg::Error(sg::ErrorCode::invalid_argument, "no device is named '", name,
                   "'; there are onnxruntime, onednn, opencl, ort:PROVIDER, isolated:NAME, "
                   "mpi:NAME and FILE.json");
}

sg::Result<Device> local_device(std::string_view name, int threads) {
  STEPGRAPH_TRY(check_local_name(name));
  if (is_provider(name)) return provider_device(name, threads);
  return std::ranges::find(backends, name, &Backend::name)->open(threads);
}

void choose_onnxruntime(const Settings& settings) {
  const auto runs_provider = [](const std::string& name) {
    return is_provider(std::string_view(name).substr(is_mpi(name) ? mpi_prefix.size() : 0));
  };
  const sg::Status chosen =
      use_library(settings, std::ranges::any_of(settings.devices, runs_provider) ||
                                std::ranges::any_of(settings.driver_arguments, runs_provider));
  if (!chosen) bad_input(chosen.error().message());
}

DeviceList open_devices(const Settings& settings, Use use) {
  progress("opening the devices");
  DeviceList list =
      settings.devices.empty() ? open_defaults(settings.threads) : open_named(settings, use);
  if (sg::Result<Device> folder = onnxruntime_device(settings.threads)) list.folder = *folder;
  return list;
}

int devices_command(const Settings& settings) {
  std::vector<ListedDevice> listed;
  if (settings.devices.empty()) {
    for (const Backend& backend : std::span(backends).subspan(1))
      listed.push_back(listed_backend(backend, settings.threads));
    const sg::Status library = use_library(settings, true);
    for (const std::string& name : provider_names()) {
      listed.push_back(library ? listed_provider(name, settings.threads)
                               : ListedDevice{name, library.error(), false});
    }
    // OpenCL is opened last, as in `open_named()`.
    listed.insert(listed.begin(), listed_backend(backends[0], settings.threads));
  }
  const DeviceList named = open_named(settings, Use::planning);
  for (std::size_t i = 0; i < named.devices.size(); ++i) {
    listed.push_back({named.names[i], named.devices[i].profile(), false});
    if (const std::string name = named.names[i].substr(0, named.names[i].rfind('#'));
        is_provider(name))
      listed.back().profile = listed_provider(name, settings.threads).profile;
  }
  report_devices(listed, settings);
  return 0;
}

}  // namespace cli
