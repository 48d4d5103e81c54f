// The dimensions of a node's outputs as expressions, where libonnx can only pass a symbol on.
#pragma once

#include <algorithm>
#include <cstddef>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "stepgraph/onnx/import/reshape_rule.hpp"

namespace stepgraph::detail::onnx_import {

class SizeRules : NodeInputs {
 public:
  /// `types` are the outputs' as inferred so far. The first of them is a tensor's.
  SizeRules(const NodeInputs& node, Types& types) : NodeInputs(node), types_(types) {}

  void follow() {
    if (op.is("Reshape")) {
      if (const std::optional<Sizes> sizes = ReshapeRule(*this).result()) replace(*sizes);
      return;
    }
    if (op.is("Slice")) return slice();
    if (op.type().find("MatMul") != std::string_view::npos || op.is("Gemm")) multiply_matrices();
    if (op.is("Einsum")) return einsum();
    if (op.is("Split")) return split();
    if (!has_gaps()) return;
    if (op.is("ConstantOfShape")) return fill_all(list("", 0));
    if (op.is("Range")) return range();
    if (op.is_any_of({"Add",      "Sub",         "Mul",       "Div",           "Mod",
                      "Pow",      "Min",         "Max",       "Sum",           "Mean",
                      "Where",    "And",         "Or",        "Xor",           "PRelu",
                      "BitShift", "BitwiseAnd",  "BitwiseOr", "BitwiseXor",    "Equal",
                      "Less",     "LessOrEqual", "Greater",   "GreaterOrEqual"})) {
      Sizes all;
      for (std::size_t i = 0; i < inputs.size(); ++i) all = broadcast(all, shape(i));
      return fill_all(all);
    }
    if (op.type() == "QLinearAdd" || op.type() == "QLinearMul")
      return fill_all(broadcast(shape(0), shape(3)));
    if (op.is("AffineGrid")) return affine_grid();
    if (!inputs[0]->has_rank()) return;
    if (op.is("Expand") && elements(1) != nullptr) return expand();
    if (op.is("Flatten")) return flatten();
    if (op.is("Tile")) return tile();
    if (op.is("Pad")) return pad();
    if (op.is("Resize")) return resize();
    if (op.is("TopK")) return top_k();
    if (op.is("OneHot")) fill(from_the_front(op.get_int("axis", -1), rank()), scalar(1));
  }

 private:
  pb::TypeProto::Tensor& output(std::size_t position = 0) const {
    return *types_[position].mutable_tensor_type();
  }
  int rank() const { return output().shape().dim_size(); }
  static bool is_gap(const Dim& dim) { return dim.value_case() == Dim::VALUE_NOT_SET; }
  bool has_gaps() const { return std::ranges::any_of(output().shape().dim(), is_gap); }

  /// Leaves alone what is known already. A negative size is for the kernel to refuse.
  void fill(int axis, const Size& size, std::size_t position = 0) {
    const pb::TensorShapeProto& known = output(position).shape();
    if (axis >= known.dim_size() || !is_gap(known.dim(axis)) || size.range().most < 0) return;
    *output(position).mutable_shape()->mutable_dim(axis) = symbols.dim(size);
  }
  void fill_all(const std::optional<Sizes>& sizes) {
    if (!sizes || std::ssize(*sizes) != rank()) return;
    for (int axis = 0; const Size& size : *sizes) fill(axis++, size);
  }
  void replace(const Sizes& sizes) {
    pb::TensorShapeProto& result = *output().mutable_shape();
    result.clear_dim();
    for (const Size& size : sizes) *result.add_dim() = symbols.dim(size);
  }

  Sizes broadcast(Sizes a, Sizes b) const {
    if (a.size() < b.size()) a.swap(b);
    for (auto at = a.end() - std::ssize(b); const Size& size : b) {
      *at = symbols.broadcast(*at, size);
      ++at;
    }
    return a;
  }

  Size rounded_up(const Size& span, i64 step) const {
    const Size length = symbols.maximum(span, 0);
    if (step > i64{1} << 62) return symbols.minimum(length, 1);
    return symbols.quotient(length + (step - 1), step);
  }
  static i64 magnitude(i64 step) {
    return std::abs((std::max)(step, -(std::numeric_limits<i64>::max)()));
  }

  void range() {
    const i64 step = scalar(2).constant().value_or(0);
    if (step != 0)
      fill(0, rounded_up((scalar(1) - scalar(0)) * (step < 0 ? -1 : 1), magnitude(step)));
  }

  /// Whatever its bounds, it keeps the dimensions that it does not name, and lengthens none.
  void slice() {
    if (!inputs[0]->has_rank()) return;
    const Sizes before = shape(0);
    const auto shorter = [&](const Size& size) { return symbols.either(0, size); };
    Sizes after = before;
    if (const auto all = cuts()) {
      for (const Cut& cut : *all) {
        const auto axis = static_cast<std::size_t>(cut.axis);
        after[axis] = slice_length(before[axis], cut);
        if (!after[axis].is_known()) after[axis] = shorter(before[axis]);
      }
    } else {
      std::ranges::transform(before, after.begin(), shorter);
    }
    replace(after);
  }

  /// To the kernel, the largest integer means "to the end", even backwards.
  Size slice_length(const Size& size, const Cut& cut) const {
    const i64 step = cut.step.constant().value_or(0);
    if (step == 0 || cut.start.is_data() || cut.end.is_data()) return {};
    const auto place = [&](const Size& index) {
      const Interval range = index.range();
      if (range.least >= 0x1p61) return size;
      if (range.most <= -0x1p61) return Size(-1);
      return range.least >= 0 ? index : range.most < 0 ? index + size : Size();
    };
    const bool to_the_end = cut.end == (std::numeric_limits<i64>::max)() ||
                            cut.end == (std::numeric_limits<std::int32_t>::max)();
    const Size start = place(cut.start);
    const Size end = !to_the_end ? place(cut.end) : step > 0 ? size : -1;
    if (step < 0) {
      const Size first = symbols.is_at_most(size - 1, start)
                             ? size - 1
                             : symbols.minimum(symbols.maximum(start, 0), size - 1);
      return rounded_up(first - symbols.maximum(end, -1), magnitude(step));
    }
    // Subtracting before clamping keeps a short slice short, wherever it starts.
    const Size span = symbols.minimum(end - start, size - start);
    return rounded_up(
        start.range().least >= 0 ? span : symbols.minimum(span, symbols.minimum(end, size)), step);
  }

  void multiply_matrices() {
    if (op.has("transBatchA") || op.has("transBatchB") || op.type().starts_with("MatMulN")) return;
    Sizes a = shape(0);
    Sizes b = shape(op.is("QLinearMatMul") ? 3 : 1);
    if (a.size() < 2 || b.size() < 2) return;
    if (op.domain().empty()) {
      symbols.require_equal(a[a.size() - (op.get_int("transA") != 0 ? 2 : 1)],
                            b[b.size() - (op.get_int("transB") != 0 ? 1 : 2)]);
    }
    if (!has_gaps()) return;
    a.resize(a.size() - 2);
    b.resize(b.size() - 2);
    for (int axis = 0; const Size& size : broadcast(a, b)) fill(axis++, size);
  }

  /// libonnx takes each letter's size from its first operand, and the kernel broadcasts them all.
  void einsum() {
    std::string equation(op.get_string("equation"));
    std::erase(equation, ' ');
    const std::size_t arrow = (std::min)(equation.find("->"), equation.size());
    std::map<char, Size> letters;
    Sizes dots;
    bool is_whole = true;
    std::string_view terms = std::string_view(equation).substr(0, arrow);
    for (std::size_t position = 0; position < inputs.size(); ++position) {
      const std::string_view term = terms.substr(0, terms.find(','));
      terms.remove_prefix((std::min)(term.size() + 1, terms.size()));
      const Sizes sizes = shape(position);
      const auto spare = std::ssize(sizes) - std::ssize(term) + std::ranges::count(term, '.');
      is_whole =
          is_whole && input(position) != nullptr && inputs[position]->has_rank() && spare >= 0;
      auto at = sizes.begin();
      for (std::size_t i = 0; is_whole && i < term.size(); ++i) {
        if (term[i] != '.') {
          Size& size = letters.try_emplace(term[i], 1).first->second;
          size = symbols.broadcast(size, *at++);
        } else if (i == term.find('.')) {
          dots = broadcast(dots, Sizes(at, at + spare));
          at += spare;
        }
      }
    }
    Sizes result = arrow == equation.size() ? dots : Sizes();
    for (const auto& [letter, size] : letters) {
      if (arrow == equation.size() && std::ranges::count(equation, letter) == 1)
        result.push_back(size);
    }
    for (std::size_t i = arrow + 2; i < equation.size(); ++i) {
      if (equation[i] != '.') result.push_back(letters[equation[i]]);
      if (i == equation.find('.', arrow)) result.insert(result.end(), dots.begin(), dots.end());
    }
    if (is_whole) replace(result);
    if (!is_whole && output().has_shape()) replace(Sizes(static_cast<std::size_t>(rank())));
  }

  void split() {
    const std::optional<Sizes> given = list("split", 1);
    if (!inputs[0]->has_rank()) return;
    const int axis = axis_at({op.get_int("axis")}, 0);
    const Size whole = symbols.size(inputs[0]->dims()[axis]);
    const i64 parts = std::ssize(types_);
    for (std::size_t i = 0; i < types_.size(); ++i) {
      if (!output(i).has_shape()) {
        *output(i).mutable_shape() = inputs[0]->type.tensor_type().shape();
        output(i).mutable_shape()->mutable_dim(axis)->Clear();
      }
      if (given && given->size() == types_.size() && !(*given)[i].is_data()) {
        fill(axis, (*given)[i], i);
      } else if (given && given->empty() && op.get_int("num_outputs", parts) == parts) {
        // Of uneven parts, the last is the short one.
        const bool is_even = !op.has("num_outputs") || exact_quotient(whole, parts).is_known();
        const Size part = is_even ? symbols.quotient(whole, parts) : rounded_up(whole, parts);
        fill(axis, is_even || i + 1 < types_.size() ? part : symbols.either(0, part), i);
      }
      if (is_gap(output(i).shape().dim(axis))) fill(axis, symbols.either(0, whole), i);
    }
  }

  void expand() {
    Sizes target = *elements(1);
    for (Size& size : target) {
      if (size.range().least < 0) size = {};
    }
    fill_all(broadcast(shape(0), target));
  }

  void flatten() {
    const Sizes all = shape(0);
    const i64 axis = op.get_int("axis", 1);
    const auto middle =
        all.begin() + (axis == std::ssize(all) ? std::ssize(all) : axis_at({axis}, 0));
    fill_all(Sizes{product_of({all.begin(), middle}), product_of({middle, all.end()})});
  }

  void tile() {
    Sizes sizes = shape(0);
    const Sizes* repeats = elements(1);
    if (repeats == nullptr || repeats->size() != sizes.size()) return;
    for (std::size_t i = 0; i < sizes.size(); ++i)
      sizes[i] = sizes[i] * symbols.maximum((*repeats)[i], 0);
    fill_all(sizes);
  }

  void pad() {
    Sizes sizes = shape(0);
    const auto pads = list("pads", 1);
    const auto axes = numbers("", 3);
    if (!pads || !axes || pads->size() != 2 * (axes->empty() ? sizes.size() : axes->size())) return;
    for (std::size_t i = 0, half = pads->size() / 2; i < half; ++i) {
      Size& size = sizes[static_cast<std::size_t>(axis_at(*axes, i))];
      size = size + (*pads)[i] + (*pads)[half + i];
    }
    fill_all(sizes);
  }

  void resize() {
    const Sizes* sizes = elements(3);
    if (sizes == nullptr || op.get_string("keep_aspect_ratio_policy", "stretch") != "stretch")
      return;
    for (std::size_t i = 0; i < sizes->size(); ++i)
      fill(axis_at(op.get_ints("axes"), i), (*sizes)[i]);
  }

  void top_k() {
    const int axis = axis_at({op.get_int("axis", -1)}, 0);
    Sizes sizes = shape(0);
    Size& kept = sizes[static_cast<std::size_t>(axis)];
    kept = scalar(1).is_known() && !scalar(1).is_data() ? scalar(1) : symbols.either(0, kept);
    fill_all(sizes);
    if (types_.size() == 2) *output(1).mutable_shape() = output().shape();
  }

  /// From (N, C, H, W) to (N, H, W, 2).
  void affine_grid() {
    const Sizes* sizes = elements(1);
    for (int axis = 0; sizes != nullptr && axis + 1 < std::ssize(*sizes); ++axis)
      fill(axis, (*sizes)[static_cast<std::size_t>(axis == 0 ? 0 : axis + 1)]);
  }

  Types& types_;
};

}  // namespace stepgraph::detail::onnx_import
