// Models and tensors in files. This keeps protobuf in one translation unit.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "devices.hpp"
#include "stepgraph/onnx/tensor_value.hpp"

namespace cli {

using Model = sg::Model<sg::onnx::Op>;
using Tensor = sg::onnx::TensorValue;

/// The `inputs` stay inputs even if the file has initializers for them.
Model load_model(const std::string& path, const Settings& settings, const DeviceList& devices,
                 const std::vector<std::string>& inputs = {});

/// For an operand of the type `declared`: an object's file is taken as it is.
Tensor read_value(const std::string& path, sg::ElementType declared);
void write_value(const std::string& path, const Tensor& value, std::string_view name);

/// How two values of a model's output differ, when it is a sequence, an optional or text.
/// Empty if they match.
std::string object_difference(const std::string& model_path, std::string_view output,
                              const Tensor& actual, const Tensor& expected, Tolerance tolerance);

}  // namespace cli
