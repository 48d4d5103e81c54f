// Models and tensors in files. This keeps protobuf in one translation unit.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "devices.hpp"
#include "stepgraph/onnx/load.hpp"
#include "stepgraph/onnx/tensor_value.hpp"

namespace cli {

using Model = sg::Model<sg::onnx::Op>;
using Tensor = sg::onnx::TensorValue;

using Signature = sg::detail::onnx_import::Signature;

struct Loaded {
  Model model;
  Signature signature;
};

/// The `inputs` stay inputs even if the file has initializers for them.
Loaded load_model(const std::string& path, const Settings& settings, const DeviceList& devices,
                  const std::vector<std::string>& inputs = {});

/// The name that the value in a .pb file carries. Empty if it has none, or cannot be read.
std::string stored_name(const std::string& path);

/// For an operand of the type `declared`: an object's file is taken as it is.
Tensor read_value(const std::string& path, sg::ElementType declared);
void write_value(const std::string& path, const Tensor& value, std::string_view name);

/// How two values of a model's output differ, when it is a sequence, an optional or text.
/// Empty if they match.
std::string object_difference(const std::string& model_path, std::string_view output,
                              const Tensor& actual, const Tensor& expected, Tolerance tolerance);

}  // namespace cli
