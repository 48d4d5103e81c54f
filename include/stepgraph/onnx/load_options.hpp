// What the caller may decide when a model is imported.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "stepgraph/core/tensor_type.hpp"
#include "stepgraph/onnx/op.hpp"
#include "stepgraph/onnx/shared_weights.hpp"
#include "stepgraph/run/any_device.hpp"

namespace stepgraph::onnx {

/// An input that takes the value that an output had in the run before: `past` and `present`.
struct StatePair {
  std::string input{};
  std::string output{};
};

struct LoadOptions {
  /// Fixes or bounds the inputs' named dimensions: `{{"batch", 1}, {"length",
  /// dynamic.up_to(512)}}`.
  std::map<std::string, Dimension> dimensions{};
  /// An input that has an initializer keeps that value, as a constant, unless it is named here.
  std::vector<std::string> inputs{};
  /// Each pair becomes a state with the input's name, and leaves the inputs and the outputs. It
  /// starts from the input's initializer, if there is one.
  std::vector<StatePair> states{};
  /// Computes the operations that read only constants. Without it, only arithmetic on shapes and
  /// the reshaping of constants are folded. ONNX Runtime's device also gives the types of operators
  /// that ONNX does not define.
  std::optional<AnyDevice<Op>> fold_on{};
  /// The bytes that folding may make in all. What would pass it is left to be computed when
  /// running.
  std::uint64_t fold_limit = std::uint64_t{256} << 20U;
  /// Keeps a file's large weights in a nameless file in the temporary folder, and not on the heap,
  /// so that those which a device has repacked need not stay in memory.
  bool page_weights = true;
  /// Where external data is, for a model given as bytes. Without it, such data is refused.
  std::filesystem::path folder{};

  /// Fixes the whole shapes of inputs, by their names.
  std::map<std::string, Shape> shapes{};
  /// Models that are loaded with the same one hold their equal weights once, folded ones too. A
  /// model may then read another's external data. Equal weights of one model always are held once.
  SharedWeights* shared_weights = nullptr;
};

}  // namespace stepgraph::onnx
