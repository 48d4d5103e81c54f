// The elementwise nodes after a primitive, run as its post-operations.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "stepgraph/backends/onednn/builder.hpp"

namespace stepgraph::detail::dnn {

class Tail {
 public:
  /// What the primitive can take on, from least to most.
  enum class Fuses : u8 { relu, activations, tensors };

  /// Absorbs the followers of `head`, whose result has these dimensions and is dense in `order`.
  Tail(Builder& builder, const Node& head, Dims dims, Order order, Fuses fuses)
      : builder_(builder),
        dims_(std::move(dims)),
        order_(std::move(order)),
        result_(head.outputs[0]) {
    if (head.factor != 1) steps_.push_back({{Algorithm::eltwise_linear, head.factor}});
    while (const Node* next = builder.recipe().sole_reader(result_)) {
      if (steps_.size() == most_steps || builder.is_absorbed(*next) || !take(*next, fuses)) break;
      builder.absorb(*next);
      result_ = next->outputs[0];
    }
  }

  bool empty() const { return steps_.empty(); }

  /// `layout` is how the primitive describes its result.
  dnnl::primitive_attr attributes_for(const Descriptor& layout) const {
    dnnl::post_ops operations;
    for (const auto& [function, tensor] : steps_) {
      if (function.algorithm == Algorithm::undef) {
        operations.append_sum();
      } else if (tensor) {
        operations.append_binary(function.algorithm, layout);
      } else {
        operations.append_eltwise(function.algorithm, function.alpha, function.beta);
      }
    }
    return attributes(operations);
  }

  /// Adds the result and the tail's tensors to `arguments`. `spare` may be overwritten.
  void emit(const dnnl::primitive_desc& primitive, std::vector<Argument> arguments,
            const View* spare = nullptr) {
    const Descriptor layout = primitive.dst_desc(0);
    for (int index = 0; const auto& [function, tensor] : steps_) {
      const int name = DNNL_ARG_ATTR_MULTIPLE_POST_OP(index++) | DNNL_ARG_SRC_1;
      if (function.algorithm == Algorithm::undef) {
        spare = &*tensor;
      } else if (tensor) {
        arguments.emplace_back(name, *tensor, layout);
      }
    }
    const View target = spare != nullptr ? *spare : builder_.allocate(dims_, order_);
    arguments.emplace_back(DNNL_ARG_DST, target, layout);
    builder_.emit(primitive, std::move(arguments));
    builder_.define(result_, target);
  }

 private:
  static constexpr std::size_t most_steps = 8;

  /// With a tensor and no algorithm, the result is added to that tensor where it lies.
  struct Step {
    Function function;
    std::optional<View> tensor{};
  };

  bool take(const Node& next, Fuses fuses) {
    if (const std::optional<Function> function = function_of(next, result_, dims_.size())) {
      const bool relu = function->algorithm == Algorithm::eltwise_relu && function->alpha == 0;
      if (fuses == Fuses::relu && !(relu && steps_.empty())) return false;
      steps_.push_back({*function});
      return true;
    }
    if (fuses != Fuses::tensors || next.kind != Kind::binary) return false;
    const bool adds = next.function.algorithm == Algorithm::binary_add;
    if (!adds && next.function.algorithm != Algorithm::binary_mul) return false;
    const Operand other = next.inputs[next.inputs[0] == result_ ? 1 : 0];
    if (!builder_.is_ready(other) || builder_.view(other).dims != dims_) return false;
    const View tensor = builder_.dense(builder_.view(other), order_);
    const bool in_place = adds && steps_.empty() && builder_.is_spare(tensor);
    steps_.push_back({in_place ? Function{} : next.function, tensor});
    return true;
  }

  Builder& builder_;
  Dims dims_;
  Order order_;
  Operand result_;
  std::vector<Step> steps_;
};

/// Defines the node's result if it has no elements, and so needs no primitive.
inline bool define_if_empty(Builder& builder, const Node& node, const Dims& dims) {
  if (product(dims) != 0) return false;
  builder.define(node.outputs[0], builder.allocate(dims, row_major(dims.size())));
  return true;
}

inline constexpr dnnl::prop_kind inference = dnnl::prop_kind::forward_inference;

}  // namespace stepgraph::detail::dnn
