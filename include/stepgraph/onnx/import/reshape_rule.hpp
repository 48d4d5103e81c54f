// The shape that a Reshape gives, when its target or its input is known only as expressions.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <vector>

#include "stepgraph/onnx/import/node_inputs.hpp"

namespace stepgraph::detail::onnx_import {

class ReshapeRule : NodeInputs {
 public:
  explicit ReshapeRule(const NodeInputs& node) : NodeInputs(node) {}

  /// Nothing if the rank is not known. Throws if the element counts are sure to differ.
  std::optional<Sizes> result() const {
    std::optional<Sizes> target = input(1) != nullptr ? list("", 1) : std::nullopt;
    if (!target || target->size() > limits::rank) return std::nullopt;
    const Size total = inputs[0]->has_rank() ? product_of(shape(0)) : Size();
    Sizes sizes = *target;
    const auto free = std::ranges::find(sizes, Size(-1));
    const bool has_free = free != sizes.end();
    if (has_free) *free = 1;
    for (Size& size : sizes) {
      if (size.range().least < 0) size = {};  // It may be the -1.
    }
    if (op.get_int("allowzero") == 0) copy_for_zeros(sizes, total, has_free);
    if (has_free) {
      *free = divide(total, sizes);
    } else {
      const auto from = constants_of(shape(0));
      const auto to = constants_of(sizes);
      if (inputs[0]->has_rank() && from && to && element_count(*from) != element_count(*to))
        reject("it cannot reshape ", Shape(*from), " to ", Shape(*to));
      symbols.require_equal(total, product_of(sizes));
    }
    return sizes;
  }

 private:
  /// A 0 in a Reshape's target stands for the input's dimension, even one that was computed.
  void copy_for_zeros(Sizes& sizes, const Size& total, bool has_free) const {
    const Sizes before = shape(0);
    std::vector<std::size_t> doubtful;
    for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
      Size& size = sizes[axis];
      if (size.range().least > 0 || (inputs[0]->has_rank() && axis >= before.size())) continue;
      const Size copied = axis < before.size() ? before[axis] : Size();
      if (size == 0 || !copied.is_known()) {
        size = copied;
      } else if (size.is_known() && !symbols.is_zero_with(size, copied)) {
        doubtful.push_back(axis);
      }
    }
    const Sizes asked = sizes;
    for (const std::size_t axis : doubtful) {
      // Where a 0 here leaves the input empty, some other dimension of the result must be 0.
      Sizes others = asked;
      others[axis] = before[axis];
      const auto is_zero_too = [&](const Size& other) {
        return !other.is_known() || symbols.is_zero_with(asked[axis], other);
      };
      const bool needs_second_zero = !has_free && symbols.is_zero_with(asked[axis], total) &&
                                     std::ranges::none_of(others, is_zero_too);
      if (needs_second_zero && product_of(others).range().least > 0) {
        symbols.require_nonzero(asked[axis]);
      } else {
        // Planning for a tensor that is empty twice over would make a length as large as a width.
        sizes[axis] = symbols.nonzero_or(asked[axis], before[axis], !needs_second_zero);
      }
    }
  }

  /// The -1 of a Reshape. The kernel refuses one that stands beside a 0.
  Size divide(Size total, const Sizes& sizes) const {
    Size divisor = 1;
    for (const Size& size : sizes) {
      if (size == 0) return {};
      symbols.require_nonzero(size);
      const Size exact = exact_quotient(total, size);
      if (exact.is_known()) total = exact;
      if (!exact.is_known()) divisor = divisor * size;
    }
    if (total.constant() && divisor.constant() && divisor != 1) return {};
    return symbols.quotient(total, divisor);
  }
};

}  // namespace stepgraph::detail::onnx_import
