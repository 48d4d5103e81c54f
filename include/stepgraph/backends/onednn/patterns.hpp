// Finds the runs of operations that exporters write for one of oneDNN's primitives.
#pragma once

#include <cmath>
#include <cstddef>
#include <numbers>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "stepgraph/backends/onednn/read.hpp"

namespace stepgraph::detail::dnn {

struct Pattern {
  Node node;
  std::vector<OpView> members;  // After the first. No other operation reads between them.
  bool claimed;                 // False if the device also runs each member alone.
};

/// Follows a result from reader to sole reader.
class Chain {
 public:
  explicit Chain(OpView first) : first_(first), last_(first) {}

  /// Moves on if the next operation has this type, and `accepts` its other input.
  template <class Test>
  bool next(std::string_view type, Test accepts) {
    const std::optional<OpView> reader = sole_consumer(last_);
    if (!is(reader, {type}) || (*reader)->has("broadcast")) return false;
    const bool first = reader->input(0) == last_.output(0);
    if (!accepts(reader->input(first ? 1 : 0))) return false;
    take(*reader);
    return true;
  }
  bool next(std::string_view type) {
    return next(type, [](Operand) { return true; });
  }
  bool next(std::string_view type, Operand other) {
    return next(type, [&](Operand given) { return given == other; });
  }
  bool next(std::string_view type, float value) {
    return next(type, [&](Operand given) { return is_near(given, value); });
  }

  void take(OpView op) {
    last_ = op;
    include(op);
  }
  void include(OpView op) { members_.push_back(op); }
  OpView last() const { return last_; }

  Pattern finish(Kind kind, Operand input, Function function, bool claimed) {
    return {{kind, first_, {input}, {last_.output(0)}, function}, std::move(members_), claimed};
  }

  static bool is_near(Operand operand, float value) {
    return std::abs(scalar_of(operand).value_or(0) - value) <= 1e-6F * value;
  }

 private:
  OpView first_;
  OpView last_;
  std::vector<OpView> members_;
};

/// x * Sigmoid(x) and x * HardSigmoid(x).
inline std::optional<Pattern> match_swish(OpView op) {
  Chain chain(op);
  if (!chain.next("Mul", op.input(0))) return {};
  Function function = *activation_of(op);
  function.algorithm = Algorithm::eltwise_hardswish;
  if (op->is("Sigmoid")) function = {Algorithm::eltwise_swish, 1};
  return chain.finish(Kind::activation, op.input(0), function, false);
}

/// x * Tanh(Softplus(x)). oneDNN's Softplus alone loses its digits below zero.
inline std::optional<Pattern> match_mish(OpView op) {
  Chain chain(op);
  if (!chain.next("Tanh") || !chain.next("Mul", op.input(0))) return {};
  return chain.finish(Kind::activation, op.input(0), {Algorithm::eltwise_mish}, true);
}

/// Moves on through a product with x and with 0.5, in any order.
inline bool match_half_of(Operand x, Chain& chain) {
  if (chain.next("Mul", 0.5F)) return chain.next("Mul", x);
  if (chain.next("Mul", x)) return chain.next("Mul", 0.5F);
  const Operand before = chain.last().output(0);
  if (!chain.next("Mul")) return false;
  const auto half = chain.last().producer(chain.last().input(0) == before ? 1 : 0);
  if (!is(half, {"Mul"}) || !sole_consumer(*half)) return false;
  chain.include(*half);
  const std::size_t at = half->input(0) == x ? 0 : 1;
  return half->input(at) == x && Chain::is_near(half->input(1 - at), 0.5F);
}

/// 0.5 x (1 + Erf(x / sqrt 2)), from its division. oneDNN has no Erf alone.
inline std::optional<Pattern> match_gelu(OpView op) {
  constexpr float root = std::numbers::sqrt2_v<float>;
  Chain chain(op);
  if (!Chain::is_near(op.input(1), op->is("Div") ? root : 1 / root) || !chain.next("Erf") ||
      !chain.next("Add", 1.0F) || !match_half_of(op.input(0), chain)) {
    return {};
  }
  return chain.finish(Kind::activation, op.input(0), {Algorithm::eltwise_gelu_erf}, true);
}

/// 0.5 x (1 + Tanh(sqrt(2 / pi) (x + 0.044715 x^3))), from its Pow.
inline std::optional<Pattern> match_tanh_gelu(OpView op) {
  const Operand x = op.input(0);
  Chain chain(op);
  if (!Chain::is_near(op.input(1), 3) || !chain.next("Mul", 0.044715F) || !chain.next("Add", x) ||
      !chain.next("Mul", 0.7978846F) || !chain.next("Tanh") || !chain.next("Add", 1.0F)) {
    return {};
  }
  if (!match_half_of(x, chain)) return {};
  return chain.finish(Kind::activation, x, {Algorithm::eltwise_gelu_tanh}, true);
}

inline bool is_mean_of_rows(OpView op) {
  const auto given = op.input(1).values<i64>();
  const Dims axes = op->get_ints("axes", given);
  const i64 rank = std::ssize(op.input(0).shape());
  return op->get_int("keepdims", 1) == 1 && axes.size() == 1 &&
         (axes[0] == -1 || axes[0] == rank - 1);
}

/// (x - mean) / Sqrt(variance + epsilon) * scale + bias, as opsets before 17 spell it.
inline std::optional<Pattern> match_layer_norm(OpView op) {
  const Operand x = op.input(0);
  Chain chain(op);
  if (!is_mean_of_rows(op) || !chain.next("Sub", x) || chain.last().input(0) != x) return {};
  const Operand centred = chain.last().output(0);
  const auto readers = chain.last().consumers();
  if (centred.is_output() || readers.size() != 2) return {};
  const OpView square = readers[is(readers[0], {"Pow"}) ? 0 : 1];
  if (!is(square, {"Pow"}) || scalar_of(square.input(1)) != 2.0F) return {};
  chain.take(square);
  std::optional<float> epsilon;
  const auto is_epsilon = [&](Operand given) { return (epsilon = scalar_of(given)).has_value(); };
  if (!chain.next("ReduceMean") || !is_mean_of_rows(chain.last()) ||
      !chain.next("Add", is_epsilon) || !chain.next("Sqrt") || !chain.next("Div", centred) ||
      chain.last().input(0) != centred) {
    return {};
  }
  const auto row_into = [](std::vector<float>& values) {
    return [&values](Operand given) {
      if (given.values<float>().size() > 1 && given.type().rank() == 1) values = floats_of(given);
      return !values.empty();
    };
  };
  std::vector<float> scale;
  std::vector<float> shift;
  if (!x.shape().empty() && x.shape().back() == 1) return {};
  if (chain.next("Mul", row_into(scale))) chain.next("Add", row_into(shift));
  Pattern pattern = chain.finish(Kind::layer_norm, x, {.alpha = *epsilon}, true);
  pattern.node.scale = std::move(scale);
  pattern.node.shift = std::move(shift);
  return pattern;
}

/// The pattern that starts at `op`, if one does.
inline std::optional<Pattern> match(OpView op) {
  if (!has_type(op.input(0), ElementType::f32) || !op.output(0)) return {};
  if (op->is_any_of({"Sigmoid", "HardSigmoid"})) return match_swish(op);
  if (op->is_any_of({"Div", "Mul"})) return match_gelu(op);
  if (op->is("Softplus")) return match_mish(op);
  if (op->is("Pow")) return match_tanh_gelu(op);
  if (op->is("ReduceMean")) return match_layer_norm(op);
  return {};
}

}  // namespace stepgraph::detail::dnn
