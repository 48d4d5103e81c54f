// The contents of tensors: comparing them, and making them up.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "onnx_files.hpp"
#include "stepgraph/model/graph.hpp"

namespace cli {

/// How two tensors of numbers differ. Empty if they match. NaN matches NaN, and integers are
/// allowed only the absolute tolerance.
std::string difference(const Tensor& actual, const Tensor& expected, Tolerance tolerance);

/// By the name of an input or a state.
using NamedValues = std::map<std::string, Tensor, std::less<>>;

/// One value for each input of `graph`: those `given`, and seeded ones for the rest, with a note.
std::vector<Tensor> complete_inputs(sg::Graph graph, const Signature& signature,
                                    const NamedValues& given, std::uint64_t seed);

}  // namespace cli
