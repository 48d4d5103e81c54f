// Small ONNX models for tests, written in ONNX's text syntax.
#pragma once

// The parser has an enumerator with the name of a macro of <sys/mman.h>.
#pragma push_macro("MAP_TYPE")
#undef MAP_TYPE
#include <onnx/defs/parser.h>
#pragma pop_macro("MAP_TYPE")

#include <span>
#include <stdexcept>
#include <string>

#include "stepgraph/onnx/load.hpp"
#include "stepgraph/onnx/tensor_proto.hpp"

namespace support {

/// `text` is a graph, such as `g (float[2] x) => (float[2] y) { y = Relu(x) }`, and any functions.
/// Unless it starts with a header of its own, it imports `opset`.
inline onnx::ModelProto onnx_proto(const std::string& text, int opset = 21) {
  const std::string header =
      "<ir_version: 10, opset_import: [\"\": " + std::to_string(opset) + "]>";
  const std::string whole = text[text.find_first_not_of(" \n")] == '<' ? text : header + text;
  onnx::ModelProto proto;
  const auto status = onnx::OnnxParser::Parse(proto, whole.c_str());
  if (!status.IsOK()) throw std::invalid_argument(status.ErrorMessage());
  return proto;
}

inline stepgraph::Result<stepgraph::Model<stepgraph::onnx::Op>> load_proto(
    const onnx::ModelProto& proto, const stepgraph::onnx::LoadOptions& options = {}) {
  const std::string bytes = proto.SerializeAsString();
  return stepgraph::onnx::load(std::as_bytes(std::span(bytes)), options);
}

inline stepgraph::Model<stepgraph::onnx::Op> onnx_model(
    const std::string& text, const stepgraph::onnx::LoadOptions& options = {}) {
  return load_proto(onnx_proto(text), options).value();
}

}  // namespace support
