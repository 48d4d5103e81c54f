// Reading and writing one tensor: ONNX's TensorProto (.pb) and NumPy's .npy.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string_view>

#include "stepgraph/core/config.hpp"
#include "stepgraph/onnx/tensor_value.hpp"

namespace stepgraph::onnx {

/// Either format, told apart by content. A tensor of strings gives an `ElementType::object`.
STEPGRAPH_DECL Result<TensorValue> parse_tensor(std::span<const std::byte> bytes);

STEPGRAPH_DECL Result<TensorValue> read_tensor(const std::filesystem::path& path);

/// A file as it is, for an input of `ElementType::object`.
STEPGRAPH_DECL Result<TensorValue> read_object(const std::filesystem::path& path);

/// As .npy if the path ends so, and otherwise as a TensorProto. An object is written as it is.
STEPGRAPH_DECL Status write_tensor(const std::filesystem::path& path, const TensorValue& tensor,
                                   std::string_view name = {});

}  // namespace stepgraph::onnx

#ifndef STEPGRAPH_SEPARATE_COMPILATION
#include "stepgraph/onnx/impl/tensor_file.hpp"  // NOLINT(misc-header-include-cycle)
#endif
