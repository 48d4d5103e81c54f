// The consumer's way to its model.
#pragma once

#include <stepgraph/onnx/load.hpp>

/// The onnx package's test of Relu: from `x` to `y`, both of shape 3x4x5.
stepgraph::Model<stepgraph::onnx::Op> load_relu(const char* test_data);
