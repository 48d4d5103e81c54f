// Imports an ONNX model. docs/onnx.md says what becomes of each of its parts.
#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "stepgraph/core/config.hpp"
#include "stepgraph/onnx/load_options.hpp"

namespace stepgraph::detail::onnx_import {

/// What a model's file lists, whatever became a state or a constant.
struct Signature {
  std::vector<std::string> inputs;    ///< Those with no initializer, in order.
  std::set<std::string> initialized;  ///< The other inputs.
  std::vector<std::string> outputs;
  /// For each input, the name of each dimension.
  std::map<std::string, std::vector<std::string>> dimensions;
  /// The model's file, and its external data, in UTF-8.
  std::vector<std::string> files;
};

STEPGRAPH_DECL Result<Model<onnx::Op>> load_file(const std::filesystem::path& path,
                                                 const onnx::LoadOptions& options,
                                                 Signature& signature);

}  // namespace stepgraph::detail::onnx_import

namespace stepgraph::onnx {

/// External data is mapped, so those files must not change while the model or a plan of it lives.
inline Result<Model<Op>> load(const std::filesystem::path& path, const LoadOptions& options = {}) {
  detail::onnx_import::Signature unused;
  return detail::onnx_import::load_file(path, options, unused);
}

/// The model does not refer to `bytes`.
STEPGRAPH_DECL Result<Model<Op>> load(std::span<const std::byte> bytes,
                                      const LoadOptions& options = {});

}  // namespace stepgraph::onnx

#ifndef STEPGRAPH_SEPARATE_COMPILATION
#include "stepgraph/onnx/impl/load.hpp"  // NOLINT(misc-header-include-cycle)
#endif
