// One graph of a random model, with what is truly known of each operand's shape.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "stepgraph/model/model_builder.hpp"
#include "stepgraph/testing/dice.hpp"
#include "stepgraph/testing/test_op.hpp"

namespace stepgraph::testing {

/// Any value that `type` allows. A dimension with no maximum stays small.
inline Value random_value(const TensorType& type, Dice& dice) {
  Shape shape;
  for (int axis = type.has_rank() ? 0 : dice.between(0, 2); axis > 0; --axis) {
    shape.push_back(dice.between(0, 3));
  }
  for (std::size_t axis = 0; axis < type.rank(); ++axis) {
    const Dimension dimension = type.dimension(axis);
    const auto most = static_cast<int>(dimension.maximum().value_or(9));
    shape.push_back(dimension.size().value_or(dice.between(0, most)));
  }
  std::vector<std::int32_t> items(detail::to_size(shape.elements()));
  for (std::int32_t& item : items) item = dice.between(-1000, 1000);
  return Value::of(type.element_type(), shape, std::move(items));
}

}  // namespace stepgraph::testing

namespace stepgraph::detail {

/// Every value of the operand fits `truth`. The model may declare less than that.
struct SketchedOperand {
  OperandIndex index;
  TensorType truth;
};

class GraphSketch {
  using TestOp = testing::TestOp;
  using Known = SketchedOperand;

 public:
  ModelBuilder<TestOp> builder;
  std::vector<Known> operands;

  /// One declaration in `vagueness` says less than is known. With 0, all shapes are fixed.
  GraphSketch(testing::Dice& dice, std::size_t vagueness, bool objects)
      : dice_(dice), vagueness_(vagueness), objects_(objects) {}

  bool is_dynamic() const { return vagueness_ != 0; }

  ElementType random_element() {
    using enum ElementType;
    return dice_.one_in(4) ? dice_.pick(std::array{i64, u4, u8, boolean}) : i32;
  }

  TensorType random_type() {
    const ElementType element = random_element();
    const int length = dice_.one_in(2) ? 4 : dice_.between(0, 7);
    switch (dice_.below(is_dynamic() ? 9 : 5)) {
      case 0:
        return {element, {}};
      case 1:
        return {element, {2, length}};
      case 5:
        return TensorType(element);
      case 6:
        return {element, {dynamic.up_to(3), dynamic.up_to(length)}};
      case 7:
      case 8:
        return {element, {dynamic.up_to(4 * length)}};
      default:
        return {element, {length}};
    }
  }

  /// A type that covers `truth`.
  TensorType declared(const TensorType& truth) {
    if (!is_dynamic() || !truth.has_rank() || !dice_.one_in(vagueness_)) return truth;
    if (dice_.one_in(4)) return TensorType(truth.element_type());
    std::vector<Dimension> dimensions;
    for (std::size_t axis = 0; axis < truth.rank(); ++axis) {
      const Dimension known = truth.dimension(axis);
      const Dimension looser = known.maximum() ? dynamic.up_to(*known.maximum() + 1) : dynamic;
      dimensions.push_back(dice_.pick(std::array{known, looser, dynamic, dynamic.named("n")}));
    }
    return {truth.element_type(), dimensions};
  }

  Known keep(OperandIndex index, const TensorType& truth) {
    return operands.emplace_back(Known{index, truth});
  }

  Known input(const TensorType& truth) {
    return keep(builder.input(concat("x", operands.size()), declared(truth)), truth);
  }

  Known constant(const testing::Value& value) {
    const TensorType type = TensorType::of(value.element, value.shape);
    return keep(builder.constant(type, value.bytes()), type);
  }

  Known random_constant() { return constant(testing::random_value(random_type(), dice_)); }

  /// Recent operands are likelier, so that chains grow. An object only if `or_object`.
  Known pick(bool or_object = false) {
    if (operands.empty()) return random_constant();
    const std::size_t reach = dice_.one_in(2) ? operands.size() : 3;
    Known found = operands[operands.size() - 1 - dice_.below((std::min)(reach, operands.size()))];
    if (or_object || found.truth.element_type() != ElementType::object) return found;
    return apply({TestOp::sum}, {found}, tensor<std::int32_t>({}));
  }

  Known apply(TestOp op, const std::vector<Known>& inputs, const TensorType& truth) {
    if (op.kind == TestOp::add && inputs.size() == 1 && op.k % 2 == 0) op.kind = TestOp::shift;
    return keep(builder.add(op, indexes_of(inputs), declared(truth)), truth);
  }

  /// An operand that `truth` covers, as it covers `sample`.
  Known fitting(const TensorType& truth, const Known& sample) {
    std::vector<Known> ready;
    for (const Known& each : operands) {
      if (each.truth.element_type() != truth.element_type()) continue;
      if (covers(truth, each.truth)) ready.push_back(each);
    }
    if (dice_.one_in(2)) return dice_.pick(ready);
    const Known other = pick();
    if (truth.rank() != 1 || truth.is_fixed() || !truth.max_bytes()) {
      return apply({TestOp::add, digit()}, {sample, other}, sample.truth);
    }
    return apply({TestOp::concat, static_cast<int>(truth.maxima()[0])}, {sample, other}, truth);
  }

  /// An operand of a fixed shape, or any that has the element type.
  Known with_element(ElementType element) {
    Known found = pick();
    if (found.truth.element_type() == element) return found;
    return apply({TestOp::add, digit()}, {found}, recast(found.truth, element));
  }

  Known with_fixed_shape() {
    Known found = pick();
    return found.truth.is_fixed() ? found : add_fill({found});
  }

  Known condition() {
    const Known input = pick();  // Apart, since compilers evaluate arguments in different orders.
    return apply({TestOp::sum, digit()}, {input}, tensor<bool>({}));
  }

  void add_random_operation(bool side_effects) {
    std::vector<Known> inputs{pick(true)};
    while (dice_.one_in(2) && inputs.size() < 4) {
      inputs.push_back(dice_.one_in(8) ? Known{omitted, inputs[0].truth} : pick(true));
    }
    const TensorType& first = inputs[0].truth;
    const bool casts = dice_.one_in(6) || first.element_type() == ElementType::object;
    const ElementType element = casts ? random_element() : first.element_type();
    const std::size_t choice = dice_.below(is_dynamic() ? 18 : 14);
    if (choice < 2) {
      add_pair(inputs, recast(first, element));
    } else if (choice < 5) {
      add_view(inputs[0]);
    } else if (choice == 5) {
      add_fill(dice_.one_in(2) ? inputs : std::vector<Known>());
    } else if (choice == 6) {
      add_total(inputs, side_effects);
    } else if (choice < 14) {
      apply({TestOp::add, digit()}, inputs, recast(first, element));
    } else {
      add_dynamic(inputs, objects_ && dice_.one_in(2) ? ElementType::object : element);
    }
  }

  static std::vector<OperandIndex> indexes_of(const std::vector<Known>& list) {
    std::vector<OperandIndex> indexes;
    for (const Known& each : list) indexes.push_back(each.index);
    return indexes;
  }

 private:
  int digit() { return dice_.between(0, 9); }

  static TensorType recast(const TensorType& type, ElementType element) {
    if (!type.has_rank()) return TensorType(element);
    std::vector<Dimension> dimensions;
    for (std::size_t i = 0; i < type.rank(); ++i) dimensions.push_back(type.dimension(i));
    return {element, dimensions};
  }

  /// The count of a type's elements, or a bound on it.
  static Dimension length_of(const TensorType& type, bool exact) {
    if (!type.max_bytes()) return dynamic;
    const u64 most = element_count(type.maxima());
    return exact && type.is_fixed() ? Dimension(most) : dynamic.up_to(most);
  }

  Known add_fill(const std::vector<Known>& inputs) {
    const int length = dice_.one_in(2) ? 4 : digit();
    return apply({TestOp::fill, length}, inputs, {random_element(), {length}});
  }

  void add_pair(const std::vector<Known>& inputs, const TensorType& truth) {
    std::array<OperandIndex, 2> outputs;
    for (OperandIndex& output : outputs) {
      if (!dice_.one_in(5)) output = keep(builder.temporary(declared(truth)), truth).index;
    }
    builder.add_operation({TestOp::pair, digit()}, indexes_of(inputs), outputs);
  }

  void add_view(const Known& source) {
    const int ones = dice_.between(0, 1);
    std::vector<Dimension> dimensions(static_cast<std::size_t>(ones), 1);
    dimensions.push_back(length_of(source.truth, true));
    apply({TestOp::flatten, ones}, {source}, {source.truth.element_type(), dimensions});
  }

  void add_total(const std::vector<Known>& inputs, bool logs) {
    if (logs && dice_.one_in(2)) {
      builder.add_operation({TestOp::log, digit()}, indexes_of(inputs), {});
    } else {
      apply({logs ? TestOp::log : TestOp::sum, digit()}, inputs, tensor<std::int32_t>({}));
    }
  }

  void add_dynamic(const std::vector<Known>& inputs, ElementType element) {
    const int most = dice_.between(1, 40);
    if (dice_.one_in(2)) {
      apply({TestOp::concat, most}, inputs, {element, {dynamic.up_to(most)}});
    } else if (dice_.one_in(2)) {
      apply({TestOp::odds}, {inputs[0]}, {element, {length_of(inputs[0].truth, false)}});
    } else {
      apply({TestOp::morph}, inputs, TensorType(element));
    }
  }

  testing::Dice& dice_;
  std::size_t vagueness_;
  bool objects_;
};

}  // namespace stepgraph::detail
