// The devices `onnxruntime` and `ort:PROVIDER`.
#include "backends.hpp"

#ifdef STEPGRAPH_HAS_ONNXRUNTIME
#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <sstream>

#include "console.hpp"
#include "stepgraph/backends/onnxruntime/device.hpp"

namespace cli {
namespace {

std::vector<std::string> split_at_colons(std::string_view list) {
  std::vector<std::string> pieces;
  std::istringstream stream{std::string(list)};
  for (std::string piece; std::getline(stream, piece, ':');) pieces.push_back(piece);
  return pieces;
}

/// Those of `STEPGRAPH_ORT_PLUGINS`. `libonnxruntime_providers_NAME[_plugin].so` is NAME, and any
/// other goes by its file's stem.
std::map<std::string, std::filesystem::path> known_plugins() {
  const char* const list = std::getenv("STEPGRAPH_ORT_PLUGINS");  // NOLINT(concurrency-mt-unsafe)
  std::map<std::string, std::filesystem::path> plugins;
  for (const std::string& path : split_at_colons(list != nullptr ? list : "")) {
    std::string name = std::filesystem::path(path).stem();
    for (const std::string_view common : {"libonnxruntime_providers_", "_plugin"}) {
      if (const std::size_t at = name.find(common); at != std::string::npos)
        name.erase(at, common.size());
    }
    if (!name.empty()) plugins.emplace(name, path);
  }
  return plugins;
}

/// `PROVIDER[:KEY=VALUE]...`. A piece with no `=` belongs to the value before it.
sg::Result<sg::onnxruntime::Provider> parse_provider(std::string_view form) {
  sg::Error usage(sg::ErrorCode::invalid_argument,
                  "a provider is ort:NAME or ort:PLUGIN.so, and then any of :KEY=VALUE, "
                  ":hardware=NUMBER and :own_memory=0");
  const std::vector<std::string> pieces = split_at_colons(form);
  if (pieces.empty() || pieces[0].empty()) return usage;
  sg::onnxruntime::Provider provider;
  if (const auto plugins = known_plugins(); plugins.contains(pieces[0])) {
    provider.plugin = plugins.at(pieces[0]);
  } else if (pieces[0].find_first_of("/.") != std::string::npos) {
    provider.plugin = pieces[0];
  } else {
    provider.name = pieces[0];
  }
  std::string key;
  for (const std::string& piece : std::span(pieces).subspan(1)) {
    const std::size_t equals = piece.find('=');
    if (equals != std::string::npos) key = piece.substr(0, equals);
    if (key.empty()) return usage;
    std::string& value = provider.options[key];
    value = equals != std::string::npos ? piece.substr(equals + 1) : text(value, ":", piece);
  }
  const auto take = [&](const char* option, std::uint64_t otherwise) {
    const auto given = provider.options.extract(option);
    return given ? to_number(given.mapped()) : otherwise;
  };
  const std::optional<std::uint64_t> hardware = take("hardware", 0);
  const std::optional<std::uint64_t> own_memory = take("own_memory", 1);
  if (!hardware || !own_memory) return usage;
  provider.hardware = *hardware;
  provider.own_memory = *own_memory != 0;
  return provider;
}

}  // namespace

sg::Result<Device> onnxruntime_device(int threads) {
  return Device(sg::onnxruntime::Device({.threads = threads}));
}

sg::Result<Device> provider_device(std::string_view name, int threads, bool must_start) {
  const auto provider = parse_provider(name.substr(provider_prefix.size()));
  STEPGRAPH_TRY(provider);
  const sg::onnxruntime::Device device({.threads = threads, .provider = *provider});
  const sg::Status& status = device.status();
  if (!status && (must_start || status.error().code() == sg::ErrorCode::invalid_argument))
    return status.error();
  return Device(device);
}

std::vector<std::string> provider_names() {
  std::vector<std::string> found = sg::onnxruntime::built_in_providers();
  for (const auto& [name, path] : known_plugins()) found.push_back(name);
  found.insert(found.end(), {"webgpu", "cuda", "tensorrt", "openvino", "qnn", "coreml", "dml"});
  std::vector<std::string> names;
  for (const std::string& name : found) {
    // Azure's only serves operators that call a web service.
    if (name == "cpu" || name == "azure") continue;
    if (std::ranges::count(names, text(provider_prefix, name)) == 0)
      names.push_back(text(provider_prefix, name));
  }
  return names;
}

sg::Status use_onnxruntime_library(const std::string& path) {
  return sg::onnxruntime::use_library(path);
}

}  // namespace cli
#else
cli::sg::Result<cli::Device> cli::onnxruntime_device(int) { return not_built("ONNX Runtime"); }
cli::sg::Result<cli::Device> cli::provider_device(std::string_view, int, bool) {
  return not_built("ONNX Runtime");
}
std::vector<std::string> cli::provider_names() { return {}; }
cli::sg::Status cli::use_onnxruntime_library(const std::string&) {
  return not_built("ONNX Runtime");
}
#endif
