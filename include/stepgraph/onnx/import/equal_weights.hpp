// Makes equal constants one, whether the file holds them or folding has made them.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "stepgraph/onnx/import/graph.hpp"
#include "stepgraph/onnx/shared_weights.hpp"

namespace stepgraph::detail::onnx_import {

/// Constants with the same elements get the same memory. If their shapes are equal too, nodes read
/// just the first of them, so that the planner counts it once.
class EqualWeights {
 public:
  explicit EqualWeights(onnx::SharedWeights* shared)
      : weights_(shared != nullptr ? *shared : own_) {}

  void merge(Graph& main, const std::map<std::string, Value*>& initial_states) && {
    merge_within(main);
    for (const auto& [name, value] : initial_states) first_like(value);
    weights_.release_pages();
  }

 private:
  void merge_within(Graph& graph) {
    for (const auto& node : graph.nodes) {
      for (Value*& input : node->inputs) input = first_like(input);
      for (const auto& nested : node->graphs) merge_within(*nested);
    }
    for (Value* output : graph.outputs) first_like(output);
  }

  Value* first_like(Value* value) {
    if (value == nullptr || !value->constant || value->constant->values().empty()) return value;
    Value*& first = firsts_[value];
    if (first != nullptr) return first;
    const onnx::TensorValue own = *value->constant;
    const Memory memory = weights_.share(own.element_type(), own.memory());
    if (memory.data() != own.memory().data()) release_pages(own.memory());
    value->constant.emplace(own.element_type(), own.shape(), memory);
    const std::vector<i64> shape(own.shape().begin(), own.shape().end());
    return first = by_memory_.try_emplace({memory.data(), own.element_type(), shape}, value)
                       .first->second;
  }

  onnx::SharedWeights own_;
  onnx::SharedWeights& weights_;
  std::unordered_map<const Value*, Value*> firsts_;
  std::map<std::tuple<const void*, ElementType, std::vector<i64>>, Value*> by_memory_;
};

}  // namespace stepgraph::detail::onnx_import
