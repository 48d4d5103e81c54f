// What ONNX Runtime infers of a session's outputs.
#pragma once

#include <cstddef>
#include <vector>

#include "stepgraph/backends/onnxruntime/engine.hpp"
#include "stepgraph/backends/onnxruntime/step_writer.hpp"

namespace stepgraph::detail::ort {

/// An object, unless it is a tensor of numbers.
inline TensorType output_type(const Ort::Session& session, std::size_t position) {
  const Ort::TypeInfo type = session.GetOutputTypeInfo(position);
  if (type.GetONNXType() != ONNX_TYPE_TENSOR) return TensorType(ElementType::object);
  const auto tensor = type.GetTensorTypeAndShapeInfo();
  const ElementType element = element_from_onnx(tensor.GetElementType()).value();
  if (!tensor.HasShape()) return TensorType(element);
  const std::vector<const char*> names = tensor.GetSymbolicDimensions();
  std::vector<Dimension> dimensions;
  for (const i64 size : tensor.GetShape()) {
    dimensions.push_back(size >= 0 ? size : dynamic.named(names[dimensions.size()]));
  }
  return {element, dimensions};
}

/// The model is only read: no kernel is made, and nothing is optimised.
inline std::vector<TensorType> infer_output_types(const Engine& engine, OpStep model) {
  Ort::SessionOptions options;
  Opsets opsets;
  for (const OpView op : model.operations()) opsets.admit(op);
  const Ort::Session session = engine.load(
      StepWriter(model, opsets, true).write().model.SerializeAsString(), options, Spinning::never);
  std::vector<TensorType> types;
  while (types.size() < model.outputs().size()) types.push_back(output_type(session, types.size()));
  return types;
}

}  // namespace stepgraph::detail::ort
