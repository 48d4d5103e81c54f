// The contents of tensors: comparing them, and making them up.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "settings.hpp"
#include "stepgraph/model/graph.hpp"
#include "stepgraph/onnx/tensor_value.hpp"

namespace cli {

namespace sg = stepgraph;
using Tensor = sg::onnx::TensorValue;

/// How two tensors of numbers differ. Empty if they match. NaN matches NaN, and integers are
/// allowed only the absolute tolerance.
std::string difference(const Tensor& actual, const Tensor& expected, Tolerance tolerance);

/// One value for each input of `graph`: those `given`, and seeded ones for the rest, with a note.
std::vector<Tensor> complete_inputs(sg::Graph graph, std::vector<std::optional<Tensor>> given,
                                    std::uint64_t seed);

}  // namespace cli
