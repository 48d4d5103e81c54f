// What every backend asks about an ONNX operation and its neighbours.
#pragma once

#include <optional>
#include <string_view>

#include "stepgraph/model/model.hpp"
#include "stepgraph/onnx/op.hpp"

namespace stepgraph::detail {

using OpView = OperationView<onnx::Op>;
using OpStep = StepModel<onnx::Op>;

/// Whether there is an operation, and it has one of these types in ONNX's own domain.
inline bool is(const std::optional<OpView>& op, List<std::string_view> types) {
  return op && op->kind() == OperationKind::ordinary && (*op)->is_any_of(types);
}

/// The reader of an operation's result, if there is exactly one.
inline std::optional<OpView> sole_consumer(OpView op) {
  if (!op.output(0) || op.output(0).is_output() || op.consumers().size() != 1) return {};
  return op.consumers()[0];
}

inline bool has_type(Operand operand, ElementType type) {
  return operand && operand.type().element_type() == type;
}

/// For what a device would not run at any size.
template <class... Parts>
Error declined(const Parts&... parts) {
  return Error(ErrorCode::unsupported, parts...);
}

}  // namespace stepgraph::detail
