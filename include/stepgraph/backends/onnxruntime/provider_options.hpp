// How a user names an execution provider.
#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <string>

namespace stepgraph::onnxruntime {

/// With neither a name nor a plugin, it is ONNX Runtime's own CPU kernels.
struct Provider {
  /// In any case, with or without `ExecutionProvider`: "cuda", "WebGpuExecutionProvider".
  std::string name{};
  /// The library of a provider that is not built in. It needs a name only if it has several.
  std::filesystem::path plugin{};
  /// The provider's own.
  std::map<std::string, std::string> options{};
  /// Among the hardware that a plugin offers, with accelerators first.
  std::size_t hardware = 0;
  /// Whether tensors stay in the provider's memory between steps, if it offers an allocator.
  bool own_memory = true;
};

}  // namespace stepgraph::onnxruntime
