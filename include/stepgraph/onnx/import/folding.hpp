// Computing, once, the nodes whose results are known when the model is loaded.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <range/v3/view/enumerate.hpp>

#include "stepgraph/compile/compile.hpp"
#include "stepgraph/model/model_builder.hpp"
#include "stepgraph/onnx/import/graph.hpp"
#include "stepgraph/onnx/load_options.hpp"

namespace stepgraph::detail::onnx_import {

inline TensorType type_of(const onnx::TensorValue& tensor) {
  return TensorType::of(tensor.element_type(), tensor.shape());
}

/// Whether the node gives the same results in every run, and devices gain by having them instead.
inline bool is_foldable(const Node& node) {
  const onnx::Op& op = *node.op;
  const bool random = op.type().starts_with("Random") ||
                      op.is_any_of({"Bernoulli", "Multinomial", "Dropout"}) ||
                      !op.definition().imports.empty();  // Its graphs may hold any of those.
  // A dequantised weight is four times the size, and no longer reaches the integer kernels.
  return op.domain().empty() && !random && !op.is("DequantizeLinear") &&
         all_are_constant(node.inputs) && std::ranges::all_of(node.outputs, [](Value* out) {
           return out == nullptr || fixed_shape(*out);
         });
}

class ConstantFolder {
 public:
  using Results = std::vector<onnx::TensorValue>;

  explicit ConstantFolder(const onnx::LoadOptions& options)
      : device_(options.fold_on), budget_(options.fold_limit) {}

  /// One tensor for each output that is not left out. Nothing if they are too large, or no device
  /// supports the node. Throws if the device fails.
  std::optional<Results> fold(const Node& node) {
    Results results;
    for (const Value* output : node.outputs) {
      if (output == nullptr) continue;
      results.emplace_back(element_from_onnx(output->element()).value(), *fixed_shape(*output),
                           Memory());
    }
    if (node.op->view_of() && results.size() == 1)
      return view(*node.inputs[0]->constant, results[0]);
    u64 bytes = 0;
    for (const auto& result : results) bytes = add(bytes, type_of(result).nominal_bytes());
    if (!device_ || results.empty() || bytes > budget_) return std::nullopt;
    budget_ -= bytes;
    const Status computed = compute(node, results);
    if (!computed && computed.error().code() == ErrorCode::unsupported) return std::nullopt;
    computed.value();
    return results;
  }

 private:
  static std::optional<Results> view(const onnx::TensorValue& from, const onnx::TensorValue& to) {
    if (from.shape().elements() != to.shape().elements()) return std::nullopt;
    return Results{{from.element_type(), to.shape(), from.memory()}};
  }

  static Result<Model<onnx::Op>> model_of(const Node& node, const Results& results) {
    ModelBuilder<onnx::Op> builder;
    std::vector<OperandIndex> inputs;
    std::vector<OperandIndex> outputs;
    for (const Value* in : node.inputs) {
      inputs.push_back(in == nullptr
                           ? omitted
                           : builder.constant(type_of(*in->constant), in->constant->memory()));
    }
    for (auto result = results.begin(); const Value* out : node.outputs) {
      outputs.push_back(out == nullptr ? omitted : builder.temporary(type_of(*result++)));
      if (out != nullptr) builder.output("", outputs.back());
    }
    builder.add_operation(*node.op, inputs, outputs);
    return std::move(builder).finish();
  }

  Status compute(const Node& node, Results& results) const {
    Result<Model<onnx::Op>> model = model_of(node, results);
    STEPGRAPH_TRY(model);
    const auto plan = compile(std::move(*model), Devices<onnx::Op>{*device_}, {.fallback = false});
    STEPGRAPH_TRY(plan);
    auto execution = plan->make_execution();
    STEPGRAPH_TRY(execution.compute());
    for (auto&& [position, result] : ranges::views::enumerate(results)) {
      const auto bytes = execution.output<std::byte>(position);
      STEPGRAPH_TRY(bytes);
      result = onnx::TensorValue::copy(result.element_type(), result.shape(), *bytes).value();
    }
    return {};
  }

  std::optional<AnyDevice<onnx::Op>> device_;
  u64 budget_;
};

}  // namespace stepgraph::detail::onnx_import
