// The devices `isolated:NAME`, and this program as their driver.
#include <filesystem>

#include "console.hpp"
#include "devices.hpp"
#include "stepgraph/remote/isolated.hpp"
#include "stepgraph/remote/serve.hpp"

namespace cli {

sg::Result<Device> isolated_device(std::string_view name, const Settings& settings) {
  STEPGRAPH_TRY(check_local_name(name));
  const std::string program = std::filesystem::read_symlink("/proc/self/exe");
  auto device = sg::remote::IsolatedDevice<sg::onnx::Op>::spawn(
      {program, "driver", std::string(name), "--threads", std::to_string(settings.threads),
       "--ort-library", settings.ort_library});
  if (!device) return device.error();
  return Device(std::move(*device));
}

int driver_command(const Settings& settings) {
  if (settings.driver_arguments.size() != 1) bad_input("a driver serves one device");
  const Device device = accepted(local_device(settings.driver_arguments[0], settings.threads));
  sg::remote::serve<sg::onnx::Op>(device).value();
  return 0;
}

}  // namespace cli
