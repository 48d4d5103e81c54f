// Imports an int8 TensorFlow Lite model. docs/firmware.md says what it may hold.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>

#include "stepgraph/core/config.hpp"
#include "stepgraph/model/model.hpp"
#include "stepgraph/static/bake.hpp"
#include "stepgraph/tflite/op.hpp"

namespace stepgraph::tflite {

/// The file's first subgraph, with its operators in their order.
STEPGRAPH_DECL Result<Model<Op>> load(const std::filesystem::path& path);
/// The model does not refer to `bytes`.
STEPGRAPH_DECL Result<Model<Op>> load(std::span<const std::byte> bytes);

/// For `bake()`.
inline OperationSyntax<Op> syntax() {
  return {"::stepgraph::tflite::Op", {"stepgraph/tflite/int8_device.hpp"}, [](const Op& op) {
            const auto window = [](const Window& w) {
              return detail::concat(", {", w.size, ", ", w.stride, ", ", w.dilation, ", ",
                                    w.padding, "}");
            };
            return std::string(detail::concat("Op{::stepgraph::tflite::Code{", int(op.code), "}, ",
                                              int{op.least}, ", ", int{op.most}, window(op.rows),
                                              window(op.columns), "} /* ", op.label(), " */"));
          }};
}

}  // namespace stepgraph::tflite

#ifndef STEPGRAPH_SEPARATE_COMPILATION
#include "stepgraph/tflite/impl/load.hpp"  // NOLINT(misc-header-include-cycle)
#endif
