// The elements of the short tensors in which a model computes shapes. libonnx's data propagation
// does no arithmetic on symbols, and takes an unknown index for 0.
#pragma once

#include <algorithm>
#include <cstddef>
#include <limits>
#include <optional>
#include <string_view>
#include <vector>

#include "stepgraph/onnx/attribute_proto.hpp"
#include "stepgraph/onnx/import/node_inputs.hpp"

namespace stepgraph::detail::onnx_import {

/// Follows one node, whose outputs have their shapes already.
class ElementRules : NodeInputs {
 public:
  using NodeInputs::NodeInputs;

  /// Throws if an index is sure to be out of range.
  void follow(const Values& outputs) {
    if (!op.domain().empty() || input(0) == nullptr) return;
    for (Value* output : outputs) {
      if (output == nullptr || !short_length(*output)) return;
      shape_ = *fixed_shape(*output);
      element_ = output->element();
      std::optional<Sizes> result = is_on_data() ? std::nullopt : compute();
      if (!result || result->size() != element_count(shape_)) return;
      for (Size& each : *result) {
        if (!fits(each)) each = {};
      }
      if (std::ranges::any_of(*result, &Size::is_known)) output->elements = std::move(result);
      if (!op.is("Split")) return;
    }
  }

 private:
  using T = pb::TensorProto;
  using Index = Numbers;

  bool is_real() const { return element_ == T::FLOAT || element_ == T::DOUBLE; }

  /// Whether it computes on a model's data, of which only single integers are worth following.
  bool is_on_data() const {
    if (!is_real() && (element_count(shape_) == 1 || op.is_any_of({"Shape", "Concat"})))
      return false;
    return std::ranges::any_of(inputs, [](const Value* each) {
      return each != nullptr && !each->constant && !each->elements;
    });
  }

  /// Sums of data wrap around as polynomials do, and nothing else is concluded from data.
  bool fits(const Size& size) const {
    if (element_ == T::INT64) return !size.may_overflow();
    const double most = is_real() ? exact_in_float : (std::numeric_limits<std::int32_t>::max)();
    return size.range().magnitude() <= most;
  }

  std::optional<Sizes> compute() {
    if (op.is_any_of({"Shape", "Size"})) return measure();
    if (op.is("Range"))
      return each([&](const Index& at) { return scalar(0) + (scalar(2) * at[0]); });
    if (op.is("ConstantOfShape")) return filled();
    if (op.is("Concat")) return concatenate();
    if (!short_length(*inputs[0])) return std::nullopt;
    if (op.view_of()) return *elements(0);
    if (op.is("Gather")) return gather();
    if (op.is("Slice")) return slice();
    if (op.is("Split")) return split();
    if (op.is("Transpose")) return transpose();
    if (op.is_any_of({"Expand", "Tile"})) return map(1, [](const Sizes& x) { return x[0]; });
    if (op.is_any_of({"ReduceProd", "ReduceSum", "ReduceMin", "ReduceMax"})) return reduce();
    if (op.is_any_of({"Cast", "CastLike", "Floor", "Ceil"})) return convert();
    if (op.is_any_of({"Neg", "Abs", "Not", "Sign", "Relu"}))
      return map(1, [&](const Sizes& x) { return unary(x[0]); });
    if (op.is("Where")) return map(3, [&](const Sizes& x) { return choose(x[0], x[1], x[2]); });
    if (op.is_any_of({"Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "And", "Or", "Equal", "Less",
                      "LessOrEqual", "Greater", "GreaterOrEqual"})) {
      return map(inputs.size(), [&](const Sizes& x) { return fold(op.type(), x); });
    }
    return std::nullopt;
  }

  /// `element(index)` for each index of the output, in order.
  template <class Element>
  Sizes each(const Element& element) const {
    Sizes result;
    Index index(shape_.size());
    for (u64 left = element_count(shape_); left != 0; --left) {
      result.push_back(element(index));
      for (std::size_t axis = index.size(); axis-- > 0; index[axis] = 0) {
        if (++index[axis] < shape_[axis]) break;
      }
    }
    return result;
  }

  /// The last axes of `index` count, and each wraps around: that is to broadcast, and to tile.
  static Size read(const Value& value, const Index& index) {
    if (std::ssize(index) < value.rank() || value.elements->empty()) return {};
    i64 flat = 0;
    for (auto at = index.end() - value.rank(); const Dim& dim : value.dims())
      flat = (flat * dim.dim_value()) + (*at++ % dim.dim_value());
    return (*value.elements)[static_cast<std::size_t>(flat)];
  }

  bool are_short(std::size_t operands) const {
    for (std::size_t i = 0; i < operands; ++i) {
      if (elements(i) == nullptr) return false;
    }
    return true;
  }

  /// Applies `function` to the first `operands` inputs, broadcast.
  template <class Function>
  std::optional<Sizes> map(std::size_t operands, const Function& function) const {
    if (!are_short(operands)) return std::nullopt;
    Sizes arguments(operands);
    return each([&](const Index& index) {
      for (std::size_t i = 0; i < operands; ++i) arguments[i] = read(*inputs[i], index);
      return function(arguments);
    });
  }

  std::optional<Sizes> measure() const {
    if (!inputs[0]->has_rank()) return std::nullopt;
    const Sizes all = shape(0);
    if (op.is("Size")) return Sizes{product_of(all)};
    const i64 rank = std::ssize(all);
    const auto at = [&](i64 axis) {
      return all.begin() +
             static_cast<int>(std::clamp<i64>(axis < 0 ? axis + rank : axis, 0, rank));
    };
    const auto first = at(op.get_int("start"));
    return Sizes(first, (std::max)(first, at(op.get_int("end", rank))));
  }

  std::optional<Sizes> filled() const {
    if (element_ != T::INT64 || op.attributes().size() != 1) return std::nullopt;
    pb::AttributeProto value = attribute_to_proto(op.attributes()[0]);
    const Result<onnx::TensorValue> tensor = take_tensor(*value.mutable_t());
    if (!tensor || tensor->shape().elements() != 1) return std::nullopt;
    return Sizes(to_size(element_count(shape_)), element_at(*tensor, 0));
  }

  std::size_t axis_of_input(i64 otherwise) const {
    return static_cast<std::size_t>(axis_at({op.get_int("axis", otherwise)}, 0));
  }

  std::optional<Sizes> concatenate() const {
    const auto fits_output = [&](Value* part) { return part->rank() == std::ssize(shape_); };
    if (!are_short(inputs.size()) || !std::ranges::all_of(inputs, fits_output)) return std::nullopt;
    const std::size_t axis = axis_of_input(1);
    return each([&](Index index) {
      for (const Value* part : inputs) {
        const i64 length = part->dims()[static_cast<int>(axis)].dim_value();
        if (index[axis] < length) return read(*part, index);
        index[axis] -= length;
      }
      return Size();
    });
  }

  std::optional<Sizes> gather() const {
    if (!are_short(2)) return std::nullopt;
    const auto axis = static_cast<int>(axis_of_input(0));
    const i64 length = inputs[0]->dims()[axis].dim_value();
    return each([&](Index index) {
      const auto first = index.begin() + axis;
      const auto last = first + inputs[1]->rank();
      const std::optional<i64> chosen = read(*inputs[1], Index(first, last)).constant();
      if (!chosen) return Size();
      index.insert(index.erase(first, last), from_the_front(*chosen, length));
      return read(*inputs[0], index);
    });
  }

  std::optional<Sizes> slice() const {
    const auto all = cuts();
    if (!all || !are_short(1)) return std::nullopt;
    return each([&](const Index& at) {
      Index index = at;
      for (const Cut& cut : *all) {
        const std::optional<i64> start = cut.start.constant();
        if (!start || !cut.step.constant()) return Size();
        const i64 size = inputs[0]->dims()[cut.axis].dim_value();
        const auto axis = static_cast<std::size_t>(cut.axis);
        index[axis] = std::max<i64>((std::min)(*start < 0 ? *start + size : *start, size - 1), 0) +
                      (at[axis] * *cut.step.constant());
      }
      return read(*inputs[0], index);
    });
  }

  Sizes split() {
    elements(0);
    const std::size_t axis = axis_of_input(0);
    const i64 first = std::exchange(split_so_far_, split_so_far_ + shape_.at(axis));
    return each([&](Index index) {
      index[axis] += first;
      return read(*inputs[0], index);
    });
  }

  std::optional<Sizes> transpose() const {
    if (!are_short(1) || inputs[0]->rank() != std::ssize(shape_)) return std::nullopt;
    const Numbers order = op.get_ints("perm");
    return each([&](const Index& at) {
      Index index(at.rbegin(), at.rend());
      for (std::size_t i = 0; i < order.size(); ++i)
        index[static_cast<std::size_t>(axis_at(order, i))] = at.at(i);
      return read(*inputs[0], index);
    });
  }

  /// Only to one element. It is not done for reals, whose partial results might be rounded.
  std::optional<Sizes> reduce() const {
    if (is_real() || elements(0)->empty()) return std::nullopt;
    const std::string_view kind = op.type().substr(std::string_view("Reduce").size());
    const Size result = fold(kind == "Prod" ? "Mul" : kind == "Sum" ? "Add" : kind, *elements(0));
    // The kernels may compute in doubles.
    const auto is_large = [](const Size& size) {
      const double most = size.range().magnitude();
      return size.is_data() || (most >= 0x1p46 && !std::isinf(most));
    };
    return Sizes{is_large(result) || std::ranges::any_of(*elements(0), is_large) ? Size() : result};
  }

  /// A real quotient of exact integers rounds to an integer as the true one does.
  std::optional<Sizes> convert() const {
    const Node* source = inputs[0]->producer;
    const bool of_reals = inputs[0]->element() == T::FLOAT || inputs[0]->element() == T::DOUBLE;
    const bool rounds = op.is_any_of({"Floor", "Ceil"}) || element_ == T::INT64;
    if (of_reals && rounds && source != nullptr && source->op && source->op->is("Div")) {
      const NodeInputs division(*source->op, source->inputs, symbols);
      const Size a = division.scalar(0);
      const Size b = division.scalar(1);
      if (a.range().least >= 0 && b.range().least > 0)
        return Sizes{symbols.quotient(op.is("Ceil") ? a + b - 1 : a, b)};
    }
    return map(1, [&](const Sizes& x) { return element_ == T::BOOL ? differ(x[0], 0) : x[0]; });
  }

  /// 1 if `yes`, 0 if `no`, and otherwise unknown.
  static Size truth(bool yes, bool no) { return yes ? 1 : no ? 0 : Size(); }
  Size at_most(const Size& a, const Size& b) const {
    return truth(symbols.is_at_most(a, b), symbols.is_at_most(b + 1, a));
  }
  Size differ(const Size& a, const Size& b) const {
    return truth(symbols.is_at_most(a + 1, b) || symbols.is_at_most(b + 1, a), is_same(a, b));
  }

  Size choose(const Size& condition, const Size& a, const Size& b) const {
    if (condition.constant()) return condition == 0 ? b : a;
    return a.is_known() && b.is_known() ? symbols.either(a, b) : Size();
  }

  Size unary(const Size& x) const {
    if (op.is("Not")) return Size(1) - x;
    if (op.is("Neg")) return x * -1;
    if (x.is_data()) return {};
    if (op.is("Sign")) return symbols.minimum(symbols.maximum(x, -1), 1);
    return symbols.maximum(x, op.is("Abs") ? x * -1 : 0);
  }

  Size fold(std::string_view type, const Sizes& operands) const {
    Size result = operands[0];
    for (std::size_t i = 1; i < operands.size(); ++i) result = binary(type, result, operands[i]);
    return result;
  }

  Size binary(std::string_view type, const Size& a, const Size& b) const {
    if (type == "Add") return a + b;
    if (type == "Sub") return a - b;
    if (a.is_data() || b.is_data() || !a.is_known() || !b.is_known()) return {};
    if (type == "Mul") return a * b;
    if (type == "Min" || type == "And") return symbols.minimum(a, b);
    if (type == "Max" || type == "Or") return symbols.maximum(a, b);
    if (type == "Div" || type == "Mod") return divide(a, b);
    if (type == "Equal") return Size(1) - differ(a, b);
    if (type == "Less") return at_most(a + 1, b);
    if (type == "Greater") return at_most(b + 1, a);
    return type == "LessOrEqual" ? at_most(a, b) : at_most(b, a);
  }

  Size divide(const Size& a, const Size& b) const {
    if (b.range().least < 1) return {};
    if (op.is("Div") && is_real()) return exact_quotient(a, b);
    const bool is_signed = op.is("Mod") && op.get_int("fmod") != 0;
    if (is_signed && (a.range().least < 0 || a.range().most > Interval::exact_limit)) return {};
    if (!a.constant() || !b.constant())
      return op.is("Div") ? symbols.quotient(a, b) : symbols.remainder(a, b);
    const i64 rest = *a.constant() % *b.constant();
    return op.is("Div") ? *a.constant() / *b.constant() : rest + (rest < 0 ? *b.constant() : 0);
  }

  Numbers shape_;  // Of the output in hand.
  int element_ = 0;
  i64 split_so_far_ = 0;
};

}  // namespace stepgraph::detail::onnx_import
