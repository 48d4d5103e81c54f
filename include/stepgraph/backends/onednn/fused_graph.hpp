// A step as nodes, and the fusions that do not depend on its shapes.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "stepgraph/backends/onednn/bounds.hpp"
#include "stepgraph/backends/onednn/patterns.hpp"

namespace stepgraph::detail::dnn {

/// The axis along which a node's `scale` and `shift` run.
struct Channels {
  std::size_t count;
  std::size_t axes_after;
  std::size_t least_rank;  // Of the node's result.
};

inline std::optional<Channels> channels_of(const Node& node) {
  const auto extent = [&](std::size_t axis) {
    return static_cast<std::size_t>(node.inputs[1].shape()[axis]);
  };
  if (has_packed_matrix(node)) {
    const std::size_t rank = node.outputs[0].type().rank();
    return Channels{extent(node.op().get_int("transB") != 0 ? 0 : 1), 0, rank > 1 ? rank : 1};
  }
  if (node.kind == Kind::convolution) {
    const std::size_t rank = node.inputs[1].type().rank();
    const auto groups = static_cast<std::size_t>(node.op().get_int("group", 1));
    return Channels{node.op().is("Conv") ? extent(0) : extent(1) * groups, rank - 2, rank};
  }
  const std::size_t rank = node.outputs[0].type().rank();
  if (node.kind != Kind::batch_norm || rank < 2) return {};
  return Channels{node.scale.size(), rank - 2, rank};
}

/// Folds `next`, which reads the result of `node`, into its scale and shift, if it only scales and
/// shifts each channel. Large constants stay apart: (x + 2^23) - 2^23 rounds x, and a mask
/// overflows.
inline bool fold(Node& node, const Node& next) {
  const std::optional<Channels> channels = channels_of(node);
  if (!channels || bound_of(node.shift) > 0x1p12F) return false;
  const auto apply = [&](auto scale_at, auto shift_at) {
    bool scales = false;
    for (std::size_t c = 0; c < channels->count; ++c) {
      if (!(std::abs(scale_at(c)) + std::abs(shift_at(c)) <= guarded_bound)) return false;
      scales = scales || scale_at(c) != 1;
    }
    if (scales) {
      node.peak = gain_of(node);
      node.scale.resize(channels->count, 1);
    }
    node.shift.resize(channels->count, 0);
    for (std::size_t c = 0; c < channels->count; ++c) {
      if (scales) node.scale[c] *= scale_at(c);
      node.shift[c] = (node.shift[c] * scale_at(c)) + shift_at(c);
    }
    node.outputs = next.outputs;
    return true;
  };
  if (next.kind == Kind::batch_norm) {
    const bool same_axis = node.outputs[0].type().rank() == channels->axes_after + 2;
    return same_axis && next.scale.size() == channels->count &&
           apply([&](std::size_t c) { return next.scale[c]; },
                 [&](std::size_t c) { return next.shift[c]; });
  }
  if (const auto function = function_of(next, node.outputs[0], channels->least_rank)) {
    // In the weights, a negative factor would not change the sign of a sum of 0.
    return function->algorithm == Algorithm::eltwise_linear && function->alpha >= 0 &&
           apply([&](std::size_t) { return function->alpha; },
                 [&](std::size_t) { return function->beta; });
  }
  if (next.kind != Kind::binary) return false;
  const Operand other = next.inputs[next.inputs[0] == node.outputs[0] ? 1 : 0];
  const auto values = other.values<float>();
  const std::size_t rank = other.type().rank();
  if (values.size() != channels->count || rank > channels->least_rank ||
      rank <= channels->axes_after ||
      other.shape()[rank - 1 - channels->axes_after] != std::ssize(values)) {
    return false;
  }
  const bool multiplies = next.function.algorithm == Algorithm::binary_mul;
  return (multiplies || next.function.algorithm == Algorithm::binary_add) &&
         apply([&](std::size_t c) { return multiplies ? values[c] : 1; },
               [&](std::size_t c) { return multiplies ? 0 : values[c]; });
}

class FusedGraph {
 public:
  explicit FusedGraph(OpStep step)
      : inputs_(step.inputs().begin(), step.inputs().end()),
        outputs_(step.outputs().begin(), step.outputs().end()) {
    read_nodes(step);
    extend_concatenations();
    count_uses();
  }

  /// With scales and shifts folded into other nodes, which is right only for bounded values.
  FusedGraph folded() const {
    FusedGraph result = *this;
    result.fold_followers();
    result.count_uses();
    return result;
  }

  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<Operand>& inputs() const { return inputs_; }
  const std::vector<Operand>& outputs() const { return outputs_; }

  /// Being an output of the step counts as one.
  u32 use_count(Operand operand) const {
    const auto found = uses_.find(operand.id());
    return found == uses_.end() ? 0 : found->second.count;
  }
  const Node* sole_reader(Operand operand) const {
    const u32 reader = use_count(operand) == 1 ? uses_.at(operand.id()).reader : none;
    return reader == none ? nullptr : &nodes_[reader];
  }

 private:
  struct Uses {
    u32 count = 0;
    u32 reader = none;
  };

  void read_nodes(OpStep step) {
    const auto ids = step.operations().ids();
    const std::unordered_set<u32> present(ids.begin(), ids.end());
    std::unordered_map<u32, Pattern> patterns;
    std::unordered_set<u32> covered;
    const auto is_free = [&](OpView op) {
      return present.contains(op.id()) && !covered.contains(op.id());
    };
    for (const OpView op : step.operations()) {
      std::optional<Pattern> pattern = is_free(op) ? match(op) : std::nullopt;
      if (!pattern || !std::ranges::all_of(pattern->members, is_free)) continue;
      for (const OpView member : pattern->members) covered.insert(member.id());
      patterns.emplace(op.id(), std::move(*pattern));
    }
    for (const OpView op : step.operations()) {
      if (covered.contains(op.id())) continue;
      const auto found = patterns.find(op.id());
      nodes_.push_back(found != patterns.end() ? std::move(found->second.node) : read(op).value());
    }
  }

  /// A densely connected block joins an ever longer list. Two long parts copy faster than many
  /// short ones, so each list starts from the result of the one before.
  void extend_concatenations() {
    std::unordered_map<u32, OpView> latest;  // By first input.
    for (Node& node : nodes_) {
      if (node.kind != Kind::concat) continue;
      OpView& earlier = latest.try_emplace(node.inputs[0].id(), node.operation).first->second;
      const std::size_t shared = earlier.inputs().size();
      if (shared > 1 && shared < node.inputs.size() &&
          earlier->get_int("axis", 1) == node.op().get_int("axis", 1) &&
          std::equal(earlier.inputs().begin(), earlier.inputs().end(), node.inputs.begin())) {
        node.inputs.erase(node.inputs.begin() + 1, node.inputs.begin() + static_cast<i64>(shared));
        node.inputs[0] = earlier.output(0);
      }
      earlier = node.operation;
    }
  }

  void count_uses() {
    uses_.clear();
    for (u32 index = 0; index < count(nodes_); ++index) {
      for (const Operand input : nodes_[index].inputs) {
        if (!input) continue;
        ++uses_[input.id()].count;
        uses_[input.id()].reader = index;
      }
    }
    for (const Operand output : outputs_) ++uses_[output.id()].count;
  }

  Node* follower(const Node& node) { return const_cast<Node*>(sole_reader(node.outputs[0])); }

  void fold_followers() {
    for (Node& node : nodes_) {
      if (node.outputs.empty()) continue;
      Node* next = follower(node);
      for (; next != nullptr && fold(node, *next); next = follower(node)) next->outputs.clear();
      if (next != nullptr && defer_factor(node, *next)) node.outputs.clear();
    }
    std::erase_if(nodes_, [](const Node& node) { return node.outputs.empty(); });
  }

  /// Attention scales its queries and keys. Scaling their product instead saves two passes.
  static bool defer_factor(const Node& node, Node& next) {
    if (node.kind != Kind::binary || next.kind != Kind::matmul || has_packed_matrix(next)) {
      return false;
    }
    const Operand source = node.inputs[node.inputs[0].is_constant() ? 1 : 0];
    const std::optional<Function> function = function_of(node, source, 0);
    if (!function || function->beta != 0 || source.is_constant()) return false;
    const float size = std::abs(function->alpha);
    if (!(size <= 1 && size >= 0x1p-20F)) return false;
    next.factor *= function->alpha;
    std::ranges::replace(next.inputs, node.outputs[0], source);
    return true;
  }

  std::vector<Operand> inputs_;
  std::vector<Operand> outputs_;
  std::vector<Node> nodes_;
  std::unordered_map<u32, Uses> uses_;
};

}  // namespace stepgraph::detail::dnn
