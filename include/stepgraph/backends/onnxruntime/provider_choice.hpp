// Finds the execution provider that a user named, and adds it to sessions.
#pragma once

#include <onnxruntime/core/session/onnxruntime_cxx_api.h>

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "stepgraph/backends/onnxruntime/provider_options.hpp"
#include "stepgraph/core/result.hpp"
#include "stepgraph/host/os.hpp"

namespace stepgraph::detail::ort {

/// "webgpu", of "WebGpuExecutionProvider".
inline std::string short_name(std::string name) {
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return name.substr(0, name.find("executionprovider"));
}

/// ONNX Runtime's message, without the place in its sources and the condition that failed there.
inline std::string_view plain_cause(std::string_view message) {
  constexpr std::string_view marker = " was false. ";
  const std::size_t at = message.rfind(marker);
  if (at != std::string_view::npos && at + marker.size() + 1 < message.size())
    message.remove_prefix(at + marker.size());
  return message.substr(0, message.find_last_not_of(" \n") + 1);
}

class ProviderChoice {
 public:
  /// Throws `invalid_argument` if there is no such provider, and `device_failed` if it has no
  /// hardware.
  ProviderChoice(Ort::Env& env, const onnxruntime::Provider& wanted)
      : env_(env), name_(short_name(wanted.name)), options_(wanted.options) {
    const os::Path plugin = wanted.plugin.empty() ? os::Path() : register_plugin(wanted.plugin);
    std::vector<Ort::ConstEpDevice> offered =
        plugin.empty() ? env.GetEpDevices() : offered_by(plugin);
    if (offered.empty()) {
      throw BadResultAccess(Error(ErrorCode::device_failed, os::to_utf8(plugin),
                                  " finds no hardware, or no driver for it"));
    }
    if (name_.empty()) name_ = short_name(offered[0].EpName());
    std::erase_if(offered, [&](auto each) { return short_name(each.EpName()) != name_; });
    std::ranges::stable_partition(
        offered, [](auto each) { return each.Device().Type() != OrtHardwareDeviceType_CPU; });
    if (wanted.hardware < offered.size()) {
      device_ = offered[wanted.hardware];
      full_name_ = device_.EpName();
      return;
    }
    if (offered.empty() && !plugin.empty())
      refuse(os::to_utf8(plugin), " has no provider named '", name_, "'");
    if (wanted.hardware != 0)
      refuse("there is no hardware ", wanted.hardware, ": the provider lists ", offered.size());
    for (const std::string& built_in : Ort::GetAvailableProviders()) {
      if (short_name(built_in) == name_) full_name_ = built_in;
    }
    if (full_name_.empty())
      refuse("'", name_, "' is not built into this ONNX Runtime, and no plugin is given for it");
  }

  const std::string& name() const { return name_; }
  const std::string& full_name() const { return full_name_; }
  /// Null unless the provider lists its hardware.
  const OrtMemoryInfo* memory_info() const {
    if (device_ == nullptr) return nullptr;
    const Ort::ConstMemoryInfo info = device_.GetMemoryInfo(OrtDeviceMemoryType_DEFAULT);
    if (info == nullptr || info.GetDeviceType() == OrtMemoryInfoDeviceType_CPU) return nullptr;
    return info;
  }

  /// By its own account, or else by its name.
  bool claims_an_accelerator() const {
    if (device_ != nullptr) return device_.Device().Type() != OrtHardwareDeviceType_CPU;
    const auto type = options_.find("device_type");
    if (name_ == "openvino") return type != options_.end() && type->second != "CPU";
    return name_ != "xnnpack" && name_ != "dnnl" && name_ != "acl";
  }

  void add_to(Ort::SessionOptions& session) const {
    const std::unordered_map<std::string, std::string> options(options_.begin(), options_.end());
    if (device_ != nullptr) {
      session.AppendExecutionProvider_V2(env_, {device_}, options);
    } else if (name_ == "cuda") {
      Ort::CUDAProviderOptions cuda;
      cuda.Update(options);
      session.AppendExecutionProvider_CUDA_V2(*cuda);
    } else if (name_ == "tensorrt") {
      Ort::TensorRTProviderOptions tensorrt;
      tensorrt.Update(options);
      session.AppendExecutionProvider_TensorRT_V2(*tensorrt);
    } else {
      session.AppendExecutionProvider(full_name_, options);
    }
  }

  /// Its version, its options and its hardware; or all the hardware, if it does not say which.
  std::string describe() const {
    std::string text = name_;
    if (device_ != nullptr) append(text, device_.EpMetadata());
    for (const auto& [key, value] : options_) text += concat(", ", key, "=", value).view();
    for (const OrtHardwareDevice* each : hardware()) {
      const Ort::ConstHardwareDevice one(each);
      const char* type = one.Type() == OrtHardwareDeviceType_CPU   ? "CPU"
                         : one.Type() == OrtHardwareDeviceType_GPU ? "GPU"
                                                                   : "NPU";
      text +=
          concat(", on ", one.Vendor(), " ", type, " ", one.VendorId(), ":", one.DeviceId()).view();
      append(text, one.Metadata());
    }
    return text;
  }

 private:
  template <class... Parts>
  [[noreturn]] static void refuse(const Parts&... parts) {
    throw BadResultAccess(Error(ErrorCode::invalid_argument, parts...));
  }

  /// The environment may have it from another device. Registering WebGPU again would unload it.
  os::Path register_plugin(const os::Path& given) const {
    if (std::error_code ignored; !std::filesystem::is_regular_file(given, ignored))
      refuse("there is no plugin ", os::to_utf8(given));
    os::Path path = os::real_path(given);
    if (!offered_by(path).empty()) return path;
    try {
      env_.RegisterExecutionProviderLibrary(os::to_utf8(path.stem()).c_str(), path.native());
    } catch (const Ort::Exception& failure) {
      const std::string_view cause = plain_cause(failure.what());
      if (cause.find("already registered") == std::string_view::npos)
        refuse("ONNX Runtime cannot use the plugin ", os::to_utf8(path), ": ", cause);
    }
    return path;
  }

  std::vector<Ort::ConstEpDevice> offered_by(const os::Path& plugin) const {
    std::vector<Ort::ConstEpDevice> offered = env_.GetEpDevices();
    std::erase_if(offered, [&](Ort::ConstEpDevice each) {
      const char* path = each.EpMetadata().GetValue("library_path");
      std::error_code ignored;
      return path == nullptr || !std::filesystem::equivalent(os::from_utf8(path), plugin, ignored);
    });
    return offered;
  }

  std::vector<const OrtHardwareDevice*> hardware() const {
    if (device_ != nullptr) return {device_.Device()};
    std::size_t size = 0;
    Ort::ThrowOnError(Ort::GetApi().GetNumHardwareDevices(env_, &size));
    std::vector<const OrtHardwareDevice*> all(size);
    if (size != 0) Ort::ThrowOnError(Ort::GetApi().GetHardwareDevices(env_, all.data(), size));
    return all;
  }

  static void append(std::string& text, Ort::ConstKeyValuePairs metadata) {
    const auto pairs = metadata.GetKeyValuePairs();
    for (const auto& [key, value] : std::map(pairs.begin(), pairs.end())) {
      if (key != "library_path") text += concat(", ", key, " ", value).view();
    }
  }

  Ort::Env& env_;
  std::string name_;
  std::string full_name_;
  std::map<std::string, std::string> options_;
  Ort::ConstEpDevice device_{nullptr};
};

}  // namespace stepgraph::detail::ort
