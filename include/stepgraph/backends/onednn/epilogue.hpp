// The elementwise nodes after a primitive, run as its post-operations.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "stepgraph/backends/onednn/builder.hpp"

namespace stepgraph::detail::dnn {

/// The kernels that make up a function. oneDNN's `exp` neither overflows nor reaches the smallest
/// numbers, but the square of exp(x / 2) does.
inline std::vector<Function> stages_of(const Function& function) {
  if (function.algorithm != Algorithm::eltwise_exp) return {function};
  return {linear(0.5F), function, {Algorithm::eltwise_square}};
}

/// With few registers, a kernel saves and restores its sums around each vector of these, which
/// takes several times as long as another pass.
inline bool is_slow_when_fused(const Function& function) {
  return has_few_registers() && function.algorithm == Algorithm::eltwise_gelu_erf;
}

class Epilogue {
 public:
  /// What the primitive can take on, from least to most.
  enum class Fuses : u8 { nothing, relu, activations, tensors };

  struct Step {
    Function function;
    std::optional<View> tensor{};  // Dense.
    bool in_place = false;         // The result is added to the tensor where it lies.
  };

  /// Absorbs the followers of `head`, whose result has these dimensions and is dense in `order`.
  /// That result is no larger than what `growth` makes of the dense `source`.
  Epilogue(Builder& builder, const Node& head, Dims dims, Order order, Fuses fuses, View source,
           std::vector<Step> growth)
      : builder_(builder),
        dims_(std::move(dims)),
        order_(std::move(order)),
        result_(head.outputs[0]),
        source_(std::move(source)),
        growth_(std::move(growth)) {
    // A scale that has moved needs finite values on its way. Without them, the run is strict.
    if ((head.peak != 0 || head.factor != 1) && !ensure_finite()) {
      builder.guard(source_, [](const float*) { return false; });
    }
    if (head.factor != 1) append({linear(head.factor)});
    if (fuses != Fuses::nothing) absorb(fuses);
  }

  /// Gives whether there was any follower to take.
  bool absorb(Fuses fuses) {
    const Operand before = result_;
    while (const Node* next = builder_.graph().sole_reader(result_)) {
      if (steps_.size() >= most_steps || builder_.is_absorbed(*next) || !take(*next, fuses)) break;
      builder_.absorb(*next);
      result_ = next->outputs[0];
    }
    return result_ != before;
  }

  /// `layout` is how the primitive describes its result.
  dnnl::primitive_attr attributes_for(const Descriptor& layout) const {
    dnnl::post_ops operations;
    for (const auto& [function, tensor, in_place] : steps_) {
      if (in_place) {
        operations.append_sum();
      } else if (tensor) {
        operations.append_binary(function.algorithm, layout_of(*tensor, layout));
      } else {
        operations.append_eltwise(function.algorithm, function.alpha, function.beta);
      }
    }
    return attributes(operations);
  }

  /// All that `attributes_for()` depends on.
  std::vector<i64> key() const {
    std::vector<i64> key;
    for (const auto& [function, tensor, in_place] : steps_) {
      key.insert(key.end(), {static_cast<i64>(function.algorithm),
                             std::bit_cast<u32>(function.alpha), std::bit_cast<u32>(function.beta),
                             in_place ? 1 : 0, tensor && tensor->rank() == 0 ? 1 : 0});
    }
    return key;
  }

  /// Adds the result and the post-operations' tensors to `arguments`. `spare` may be overwritten. A
  /// kernel for less than the whole result goes on from where the one before it ended.
  void emit(const Kernel& kernel, std::vector<Argument> arguments, const View* spare = nullptr) {
    const Descriptor layout = kernel.layout(DNNL_ARG_DST);
    for (int index = 0; const auto& [function, tensor, in_place] : steps_) {
      const int name = DNNL_ARG_ATTR_MULTIPLE_POST_OP(index++) | DNNL_ARG_SRC_1;
      if (in_place) {
        spare = &*tensor;
      } else if (tensor) {
        arguments.emplace_back(name, *tensor, layout_of(*tensor, layout));
        if (tensor->rank() != 0) arguments.back().offset += emitted_;
      }
    }
    if (emitted_ == 0) {
      guarded_ = bound();  // Before the result takes the place of one of its terms.
      target_ = spare != nullptr ? *spare : builder_.allocate(dims_, order_);
      builder_.define(result_, target_);
    }
    arguments.emplace_back(DNNL_ARG_DST, target_, layout).offset += emitted_;
    builder_.emit(kernel, std::move(arguments), guarded_);
    emitted_ += product(layout.get_dims());
  }

  /// For a head that fuses nothing, and applies its factor itself. The result is the last address.
  template <class Body>
  void emit_loop(std::vector<View> views, const Body& loop) {
    views.push_back(builder_.allocate(dims_, order_));
    builder_.emit_loop(views, bound(), loop);
    builder_.define(result_, views.back());
  }

 private:
  static constexpr std::size_t most_steps = 8;

  static Descriptor layout_of(const View& tensor, const Descriptor& result) {
    if (tensor.rank() != 0) return result;
    return describe_rows(Dims(static_cast<std::size_t>(result.get_ndims()), 1));
  }

  /// Before AVX2, oneDNN's depthwise kernel adds from addresses that it takes to be aligned.
  bool can_add_in_place() const {
    const dnnl::cpu_isa isa = dnnl::get_effective_cpu_isa();
    return (isa != dnnl::cpu_isa::sse41 && isa != dnnl::cpu_isa::avx) ||
           dims_[order_.back()] % 8 == 0;
  }

  /// Of the result so far, if no tensor exceeds `most`.
  float bound(float most) const {
    float result = (std::min)(builder_.bound(source_), most);
    for (const Step& step : growth_) {
      const float other = step.tensor ? (std::min)(builder_.bound(*step.tensor), most) : 0;
      result = bound_after(step.function, result, other);
    }
    return result;
  }
  float bound() const { return (std::min)(bound(unbounded), guarded_); }

  /// Whether the result so far is finite. Guards the tensors that it comes from, if that helps.
  bool ensure_finite() {
    if (is_safe(bound())) return true;
    if (builder_.mode() == Mode::strict || !is_safe(bound(guarded_bound))) return false;
    builder_.guard(source_);
    for (const Step& step : growth_) {
      if (step.tensor) builder_.guard(*step.tensor);
    }
    guarded_ = bound(guarded_bound);
    return true;
  }

  void append(const Step& step) {
    guarded_ = bound_after(step.function, guarded_, step.tensor ? builder_.bound(*step.tensor) : 0);
    growth_.push_back(step);
    steps_.push_back(step);
  }

  bool take(const Node& next, Fuses fuses) {
    if (const std::optional<Function> function = function_of(next, result_, dims_.size())) {
      const bool relu = function->algorithm == Algorithm::eltwise_relu && function->alpha == 0;
      if (fuses == Fuses::relu && !(relu && steps_.empty())) return false;
      if (is_slow_when_fused(*function)) return false;
      if (!has_usable_kernel(*function) || (needs_finite(*function) && !ensure_finite()))
        return false;
      for (const Function& stage : stages_of(*function)) append({stage});
      return true;
    }
    if (fuses == Fuses::relu || next.kind != Kind::binary) return false;
    const Algorithm algorithm = next.function.algorithm;
    const std::optional<float> divisor = scalar_of(next.inputs[1], dims_.size());
    if (algorithm == Algorithm::binary_div && divisor) {
      append({next.function, builder_.constant({*divisor}, {})});
      return true;
    }
    const bool adds = algorithm == Algorithm::binary_add;
    if (fuses != Fuses::tensors || (!adds && algorithm != Algorithm::binary_mul)) return false;
    const Operand other = next.inputs[next.inputs[0] == result_ ? 1 : 0];
    if (!builder_.is_ready(other) || builder_.view(other).dims != dims_) return false;
    const View tensor = builder_.dense(builder_.view(other), order_);
    append({next.function, tensor,
            adds && steps_.empty() && builder_.is_spare(tensor) && can_add_in_place()});
    return true;
  }

  Builder& builder_;
  Dims dims_;
  Order order_;
  Operand result_;
  View source_;
  std::vector<Step> growth_;   // The head's, and then the post-operations.
  std::vector<Step> steps_;    // The post-operations.
  float guarded_ = unbounded;  // The bound that guards give, also those on a part of a region.
  View target_{};
  i64 emitted_ = 0;  // Elements of `target_`.
};

/// How a node grows its input, if that is multiplied by weights with this norm and then scaled.
inline std::vector<Epilogue::Step> growth_of(const Node& node, float norm) {
  return {{linear(norm * gain_of(node), bound_of(node.shift))}};
}

/// The inputs of a kernel that has packed weights.
inline std::vector<Argument> weighted_arguments(Builder& builder, const Node& node,
                                                const Kernel& kernel, const View& source) {
  std::vector<Argument> arguments{
      {DNNL_ARG_SRC, source, kernel.layout(DNNL_ARG_SRC)},
      {DNNL_ARG_WEIGHTS, builder.refer_to(kernel.weights), kernel.layout(DNNL_ARG_WEIGHTS)}};
  if (!node.shift.empty())
    arguments.emplace_back(DNNL_ARG_BIAS, builder.refer_to(node.shift.data()),
                           kernel.layout(DNNL_ARG_BIAS));
  return arguments;
}

/// Defines the node's result if it has no elements, and so needs no primitive.
inline bool define_if_empty(Builder& builder, const Node& node, const Dims& dims) {
  if (product(dims) != 0) return false;
  builder.define(node.outputs[0], builder.allocate(dims, row_major(dims.size())));
  return true;
}

inline constexpr dnnl::prop_kind inference = dnnl::prop_kind::forward_inference;

}  // namespace stepgraph::detail::dnn
