// A provider's kernels are seldom tried on empty tensors: WebGPU's Softmax fails on no rows, and
// its MatMul crashes over an axis of length 0. This keeps from them what dimensions' names
// foretell.
#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <string_view>

#include "stepgraph/backends/operations.hpp"
#include "stepgraph/device/request.hpp"

namespace stepgraph::detail::ort {

inline bool has_empty_input(const Request& request) {
  for (std::size_t i = 0; i < request.input_count(); ++i) {
    if (request.input(i).length() == 0) return true;
  }
  return false;
}

/// The shapes within a step, as far as its request's inputs settle them.
class KnownShapes {
 public:
  KnownShapes(OpStep step, const Request& request) {
    for (std::size_t i = 0; const Operand input : step.inputs()) {
      const ShapeView shape = inputs_[input.id()] = request.input(i++).shape();
      for (std::size_t axis = 0; axis < input.type().rank(); ++axis) {
        i64& size = sizes_.emplace(input.type().dimension(axis).name(), shape[axis]).first->second;
        if (size != shape[axis]) size = -1;
      }
    }
    sizes_.erase("");
  }

  /// With -1 where it is unknown; `[-1]` for an unknown rank.
  Shape of(Operand operand) const {
    if (inputs_.contains(operand.id())) return inputs_.at(operand.id());
    if (!operand.type().has_rank()) return {-1};
    Shape shape = operand.shape();
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const auto named = sizes_.find(operand.type().dimension(axis).name());
      if (shape[axis] < 0 && named != sizes_.end()) shape[axis] = named->second;
    }
    return shape;
  }

 private:
  std::map<u32, ShapeView> inputs_;
  std::map<std::string_view, i64> sizes_;
};

/// True if every output is empty, and now has its shape, so that nothing is left to run.
inline Result<bool> settle_empty_inputs(OpStep step, Request& request) {
  if (!has_empty_input(request)) return false;
  const KnownShapes shapes(step, request);
  const auto is_empty = [&](Operand output) {
    const Shape shape = shapes.of(output);
    return shape.size() != 0 && (std::ranges::min)(shape) == 0;
  };
  if (std::ranges::all_of(step.outputs(), is_empty)) {
    for (std::size_t i = 0; const Operand output : step.outputs())
      STEPGRAPH_TRY(request.resize_output(i++, shapes.of(output)));
    return true;
  }
  for (const OpView op : step.operations()) {
    if (!is(op, {"MatMul"})) continue;
    const Shape a = shapes.of(op.input(0));
    const Shape b = shapes.of(op.input(1));
    if (a.size() == 0 || b.size() == 0) continue;
    if (a[a.size() - 1] == 0 || b[b.size() - std::min<std::size_t>(b.size(), 2)] == 0)
      return declined("a provider takes no MatMul over an axis of length 0");
  }
  return false;
}

}  // namespace stepgraph::detail::ort
