// Which operations ONNX Runtime's CPU kernels may crash on or get wrong, for some inputs.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "stepgraph/backends/operations.hpp"
#include "stepgraph/onnx/window_axis.hpp"

namespace stepgraph::detail::ort {

/// What an `InputGuard` checks, and what its further inputs hold, all as int64.
enum class Hazard : u8 {
  none,
  division,         // It passes on the divisor. Perhaps the dividend.
  long_reflection,  // The shape, the pads, and perhaps their axes.
  long_wrap,        // The same.
  empty_product,    // The first factor's shape, and perhaps the second's. It gives zeros if empty.
  empty_axis,       // The result of `axes_needing_elements()`, and perhaps TopK's k.
  negative_size,    // It passes on a Split's sizes.
};

/// Whether the kernel would read out of bounds, here or in a graph within.
inline bool has_faulty_kernel(OpView op) {
  const auto within = [](OpStep graph) {
    return std::ranges::any_of(graph.operations(), has_faulty_kernel);
  };
  if (op.kind() == OperationKind::if_then_else)
    return within(op.then_branch()) || within(op.else_branch());
  if (op.kind() == OperationKind::while_loop) return within(op.condition()) || within(op.body());
  if (!op->is("ConvTranspose") || op->has("output_shape") ||
      op->get_string("auto_pad").starts_with("SAME"))
    return false;
  const std::vector<i64> extra = op->get_ints("output_padding");
  std::vector<i64> strides = op->get_ints("strides");
  strides.resize(extra.size(), 1);
  return !std::ranges::equal(extra, strides, std::less());
}

/// Whether one of `integers`, which have `size` bytes each, has only bytes of this value.
inline bool has_integer_of(std::byte filler, std::span<const std::byte> integers,
                           std::size_t size) {
  for (; !integers.empty(); integers = integers.subspan(size)) {
    if (std::ranges::count(integers.first(size), filler) == static_cast<i64>(size)) return true;
  }
  return false;
}

/// The processor traps on the lowest integer divided by -1, as it does on a divisor of 0.
inline bool may_overflow_in_division(OpView op) {
  const Operand divisor = op.input(1);
  if (op->get_int("fmod") != 0 ||
      (!has_type(divisor, ElementType::i32) && !has_type(divisor, ElementType::i64)))
    return false;
  const std::size_t size = natural_alignment(divisor.type().element_type());
  return !divisor.is_constant() || has_integer_of(std::byte{0xFF}, divisor.values(), size);
}

inline bool may_trap_in_division(OpView op) {
  if (!op->is_any_of({"Div", "Mod"}) || !op.input(1)) return false;
  const ElementType element = op.input(1).type().element_type();
  if (!name_of(element).starts_with('i') && !name_of(element).starts_with('u')) return false;
  return !op.input(1).is_constant() || may_overflow_in_division(op) ||
         has_integer_of(std::byte{0}, op.input(1).values(), natural_alignment(element));
}

/// Empty if the kernel for Pad stays within its input.
inline Text pad_fault(Hazard hazard, ShapeView shape, std::span<const i64> pads,
                      std::span<const i64> axes) {
  const std::size_t listed = pads.size() / 2;
  for (std::size_t i = 0; i < listed; ++i) {
    const i64 given = i < axes.size() ? axes[i] : static_cast<i64>(i);
    const auto axis = static_cast<std::size_t>(given < 0 ? given + std::ssize(shape) : given);
    if (axis >= shape.size()) continue;
    const i64 size = shape[axis];
    const i64 kept =
        size + std::clamp<i64>(pads[i], -size, 0) + std::clamp<i64>(pads[listed + i], -size, 0);
    const bool reflects = hazard == Hazard::long_reflection;
    const i64 pad = reflects ? (std::max)(pads[i], pads[listed + i]) : pads[i];
    if (pad <= 0 || pad < kept + (reflects ? 0 : 1)) continue;
    return concat("Pad cannot ", reflects ? "reflect " : "wrap ", pad, " elements from axis ", axis,
                  " of ", Shape(shape), ", which is too short");
  }
  return {};
}

/// None if the operation is surely safe.
inline Hazard pad_hazard(OpView op) {
  const std::string_view mode = op->get_string("mode");
  if (!op->is("Pad") || (mode != "reflect" && mode != "wrap")) return Hazard::none;
  const Hazard hazard = mode == "reflect" ? Hazard::long_reflection : Hazard::long_wrap;
  const bool known =
      op.input(0).type().is_fixed() && (!op.input(1) || op.input(1).is_constant()) && !op.input(3);
  const std::vector<i64> pads = op->get_ints("pads", op.input(1).values<i64>());
  return known && pad_fault(hazard, op.input(0).shape(), pads, {}).empty() ? Hazard::none : hazard;
}

/// Whether the optimiser may fuse a Transpose, perhaps with a scale or a cast after it, into the
/// product that reads this input. It does for the last two axes, and for the first one moved back.
inline bool may_be_fused_transposed(OpView op, std::size_t input, int depth = 3) {
  const auto from = op.producer(input);
  if (!from || from->kind() != OperationKind::ordinary) return false;
  if ((*from)->is("Transpose")) {
    const std::vector<i64> order = (*from)->get_ints("perm");
    return order.empty() || order.front() != 0 || order.back() != std::ssize(order) - 1;
  }
  return depth != 0 && (*from)->is_any_of({"Mul", "Div", "Cast", "Identity"}) &&
         (may_be_fused_transposed(*from, 0, depth - 1) ||
          may_be_fused_transposed(*from, 1, depth - 1));
}

/// Whether the second factor's batch may have an axis that the first one lacks.
inline bool may_repeat_first_factor(const TensorType& a, const TensorType& b, bool names_agree) {
  for (std::size_t back = 3; back <= b.rank(); ++back) {
    if (back > a.rank()) return true;
    const Dimension first = a.dimension(a.rank() - back);
    const Dimension second = b.dimension(b.rank() - back);
    if (names_agree && !first.name().empty() && first.name() == second.name()) continue;
    if (first.size().value_or(1) == 1 && second.maximum() != 1) return true;
  }
  return !b.has_rank();
}

/// Over an axis of length 0, the kernel is right only if it can take the batch for one matrix.
/// Otherwise it clears just the first matrix, or makes too few.
inline bool may_leave_product_unwritten(OpView op, bool names_agree) {
  const bool is_fused = op->type() == "FusedMatMul" || op->type() == "TransposeMatMul";
  if ((!op->is("MatMul") && !is_fused) || !op.input(1) || !op.output(0)) return false;
  const TensorType& a = op.input(0).type();
  const TensorType& b = op.input(1).type();
  const auto has_elements = [](const TensorType& type) {
    return type.is_fixed() && type.nominal_bytes() != 0;
  };
  if (has_elements(a) || has_elements(b)) return false;
  if (a.has_rank() && b.has_rank() && (std::max)(a.rank(), b.rank()) <= 2) return false;
  if (is_fused) return true;
  if (a.rank() >= 1 && a.shape().back() > 0) return false;
  if (b.rank() >= 2 && b.shape()[b.rank() - 2] > 0) return false;
  return may_repeat_first_factor(a, b, names_agree) || may_be_fused_transposed(op, 0) ||
         may_be_fused_transposed(op, 1);
}

/// Whether no spatial axis of that input can be 0. A convolution fails before it makes one so.
inline bool has_pixels(OpView op, std::size_t input, int& visits_left) {
  const ShapeView shape = op.input(input).shape();
  const auto is_positive = [](i64 size) { return size > 0; };
  if (op.input(input).type().has_rank() &&
      std::ranges::all_of(shape.subspan(shape.size() < 2 ? 0 : 2), is_positive))
    return true;
  const std::optional<OpView> from = op.producer(input);
  if (!from || from->kind() != OperationKind::ordinary || --visits_left < 0) return false;
  if (is(from, {"Conv", "QLinearConv", "GlobalAveragePool", "GlobalMaxPool"})) return true;
  if (is(from, {"BatchNormalization", "QuantizeLinear", "DequantizeLinear"}))
    return has_pixels(*from, 0, visits_left);
  if (!(*from)->runs_in_place() && !is(from, {"Concat"})) return false;
  for (std::size_t i = 0; i < from->inputs().size(); ++i) {
    if (from->input(i) && !has_pixels(*from, i, visits_left)) return false;
  }
  return true;
}

/// The optimiser gives a pool another layout, whose kernel divides by 0 if the result has no rows
/// or, for quantised values, no pixels. The ordinary kernel gives an empty tensor.
inline bool may_pool_to_nothing(OpView op) {
  const bool is_global = op->is_any_of({"GlobalAveragePool", "GlobalMaxPool"});
  if ((!is_global && !op->is_any_of({"AveragePool", "MaxPool"})) || !op.input(0)) return false;
  const ShapeView shape = op.input(0).shape();
  const bool is_quantised =
      !has_type(op.input(0), ElementType::f32) || is(op.producer(0), {"DequantizeLinear"});
  if (!is_quantised && op.input(0).type().has_rank() && shape.size() != 4) return false;
  // The kernels refuse an input with no pixels, unless its batch is empty too.
  int visits_left = 64;
  const i64 least = (!shape.empty() && shape[0] > 0) || has_pixels(op, 0, visits_left) ? 1 : 0;
  if (is_global) return least == 0;
  const std::size_t axes = is_quantised ? op->get_ints("kernel_shape").size() : 1;
  for (std::size_t axis = 0; axis < axes; ++axis) {
    const i64 size = axis + 2 < shape.size() ? shape[axis + 2] : -1;
    if (pooled_size(*op, axis, size < 0 ? least : size) <= 0) return true;
  }
  return false;
}

/// The axes from `range[0]` up to `range[1]`, which counts from the end if it is negative.
inline ShapeView axes_in(ShapeView shape, std::span<const i64> range) {
  const i64 rank = std::ssize(shape);
  const i64 end = std::clamp<i64>(range[1] < 0 ? range[1] + rank : range[1], 0, rank);
  return shape.first(static_cast<std::size_t>(end))
      .subspan(static_cast<std::size_t>((std::min)(range[0], end)));
}

/// Whether `Split` may be given a negative size, which its kernel does not always notice.
inline bool may_split_negatively(OpView op) {
  if (!op->is("Split") || !op.input(1) || !has_type(op.input(1), ElementType::i64)) return false;
  return !op.input(1).is_constant() ||
         std::ranges::any_of(op.input(1).values<i64>(), [](i64 size) { return size < 0; });
}

/// The range of an input's axes of which the kernel crashes if one is 0. Empty if none can be.
inline std::vector<i64> axes_needing_elements(OpView op, std::size_t input) {
  const bool is_left_factor = op->is("Einsum") && input + 1 < op.inputs().size();
  if (input != 0 && !is_left_factor) return {};
  const i64 axis = op->get_int("axis", -1);
  std::vector<i64> range;
  if (is_left_factor) range = {0, i64{limits::rank}};
  if (op->is("TopK")) range = {0, axis};
  if (op->is("OneHot")) range = {0, axis >= 0 ? axis : axis == -1 ? i64{limits::rank} : axis + 1};
  if (op->is("RNN")) range = {0, 1};
  if (op->is("LSTM")) range = {1, 2};
  if (op->is("GRU")) range = {0, 3};
  if (range.empty() || !op.input(input)) return {};
  const bool may_be_empty = !op.input(input).type().has_rank() ||
                            std::ranges::any_of(axes_in(op.input(input).shape(), range),
                                                [](i64 size) { return size <= 0; });
  return may_be_empty ? range : std::vector<i64>();
}

}  // namespace stepgraph::detail::ort
