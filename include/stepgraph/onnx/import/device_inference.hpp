// The types of the outputs of an operator that ONNX does not define, from the device that folds.
#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "stepgraph/model/model_builder.hpp"
#include "stepgraph/onnx/import/shape_rules.hpp"
#include "stepgraph/onnx/load_options.hpp"

namespace stepgraph::detail::onnx_import {

/// For how many of the operator's first outputs ONNX Runtime infers the shape that its kernel
/// makes. Each of these is in tests/onnx/shape_sweep.txt.
inline std::size_t outputs_with_sure_shapes(const onnx::Op& op, const Values& inputs) {
  if (op.type().ends_with("Attention")) {
    // These rules take an unknown width for 0, and an input of unknown rank for one left out.
    const Value* query = inputs.at(0);
    if (any_lacks_rank(inputs) || query == nullptr || query->rank() == 0 ||
        !query->dims().rbegin()->has_dim_value()) {
      return 0;
    }
  }
  static constexpr auto sure = std::to_array<std::pair<std::string_view, std::size_t>>({
      {"Attention", 1},
      {"BiasGelu", 1},
      {"DequantizeLinear", 1},
      {"DynamicQuantizeMatMul", 1},
      {"EmbedLayerNormalization", 3},
      {"FastGelu", 1},
      {"FusedConv", 1},
      {"FusedGemm", 1},
      {"FusedMatMul", 1},
      {"Gelu", 1},
      {"GroupNormalization", 1},
      {"GroupQueryAttention", 1},
      {"LayerNormalization", 1},
      {"MatMulIntegerToFloat", 1},
      {"MatMulNBits", 1},
      {"MultiHeadAttention", 1},
      {"QAttention", 1},
      {"QLinearAdd", 1},
      {"QLinearLeakyRelu", 1},
      {"QLinearMul", 1},
      {"QLinearSigmoid", 1},
      {"QuantizeLinear", 1},
      {"QuickGelu", 1},
      {"RotaryEmbedding", 1},
      {"SimplifiedLayerNormalization", 1},
      {"SkipLayerNormalization", 4},
      {"SkipSimplifiedLayerNormalization", 4},
  });
  const auto found = std::ranges::find(sure, op.type(), [](auto each) { return each.first; });
  const bool is_runtimes = op.domain().empty() || op.domain() == "com.microsoft";
  return is_runtimes && found != sure.end() ? found->second : 0;
}

class DeviceInference {
 public:
  explicit DeviceInference(const onnx::LoadOptions& options) : device_(options.fold_on) {}

  /// Nothing if the device cannot say. An output that is left out, or is no tensor of numbers, has
  /// an empty type.
  std::optional<Types> infer(const NodeInputs& given, const pb::NodeProto& node) {
    if (!device_ || any_is_object(given.inputs)) return std::nullopt;
    check_counts(node);
    std::optional<Types> types = ask(given.op, node, given.inputs);
    if (types && !types->empty() && types->front().tensor_type().has_shape() &&
        given.input(0) != nullptr)
      SizeRules(given, *types).follow();
    return types;
  }

 private:
  /// Numbers the symbols from 0, so that the layers of a model ask the same question.
  class Question {
   public:
    Question(const onnx::Op& op, const pb::NodeProto& node, const Values& inputs) {
      const std::vector<std::byte> bytes = op.encode();
      key.assign(reinterpret_cast<const char*>(bytes.data()), bytes.size());
      std::vector<OperandIndex> reads;
      std::vector<OperandIndex> writes;
      for (const Value* input : inputs) {
        reads.push_back(input != nullptr ? operand_for(*input) : omitted);
        key += ';';
      }
      for (const std::string& name : node.output()) {
        writes.push_back(name.empty() ? omitted
                                      : builder.temporary(TensorType(ElementType::opaque)));
        if (!name.empty()) builder.output("", writes.back());
        key += name.empty() ? '-' : '+';
      }
      builder.add_operation(op, reads, writes);
    }

    Dim dim_for(const Dimension& answer) const {
      const auto is_named = [&](const auto& symbol) { return symbol.second == answer.name(); };
      const auto symbol = std::ranges::find_if(names_, is_named);
      Dim dim = answer.size() ? sized(*answer.size()) : Dim();
      if (symbol != names_.end()) dim.set_dim_param(symbol->first);
      return dim;
    }

    std::string key;
    ModelBuilder<onnx::Op> builder;

   private:
    OperandIndex operand_for(const Value& value) {
      std::vector<Dimension> dimensions;
      for (const Dim& dim : value.dims()) {
        dimensions.push_back(dim.has_dim_value() ? dim.dim_value() : dynamic.named(name_for(dim)));
      }
      const ElementType element = element_from_onnx(value.element()).value();
      const TensorType type =
          value.has_rank() ? TensorType(element, dimensions) : TensorType(element);
      key += to_string(type);
      // A shape depends on no constant but a few integers.
      const bool is_integer = element == ElementType::i32 || element == ElementType::i64;
      if (!value.constant || !is_integer || value.constant->memory().size() > 256) {
        return builder.input("", type);
      }
      key.append("=").append(value.constant->values<char>().begin(),
                             value.constant->values<char>().end());
      return builder.constant(type, value.constant->memory());
    }

    const std::string& name_for(const Dim& dim) {
      return names_.emplace(dim.dim_param(), "d" + std::to_string(names_.size())).first->second;
    }

    std::map<std::string, std::string> names_;  // By symbol.
  };

  using Answer = Result<std::vector<TensorType>>;

  std::optional<Types> ask(const onnx::Op& op, const pb::NodeProto& node, const Values& inputs) {
    Question question(op, node, inputs);
    auto known = answers_.find(question.key);
    if (known == answers_.end()) {
      Answer answer = guarded(ErrorCode::device_failed, [&] {
        const ErasedModelOf<onnx::Op> source(std::move(question.builder).finish().value());
        return device_->erased()->infer_output_types(source);
      });
      known = answers_.emplace(question.key, std::move(answer)).first;
    }
    if (!known->second) return std::nullopt;
    Types types(count(node.output()));
    for (std::size_t i = 0, answered = 0; i < types.size(); ++i) {
      if (node.output(static_cast<int>(i)).empty()) continue;
      const TensorType& type = known->second->at(answered++);
      if (type.element_type() == ElementType::object) continue;
      pb::TypeProto::Tensor& tensor = *types[i].mutable_tensor_type();
      tensor.set_elem_type(element_to_onnx(type.element_type()));
      if (!type.has_rank() || i >= outputs_with_sure_shapes(op, inputs)) continue;
      pb::TensorShapeProto& shape = *tensor.mutable_shape();
      for (std::size_t axis = 0; axis < type.rank(); ++axis) {
        *shape.add_dim() = question.dim_for(type.dimension(axis));
      }
    }
    return types;
  }

  std::optional<AnyDevice<onnx::Op>> device_;
  std::map<std::string, Answer> answers_;
};

}  // namespace stepgraph::detail::onnx_import
