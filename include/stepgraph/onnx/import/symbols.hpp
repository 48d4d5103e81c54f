// Sizes that are no polynomials, such as a minimum or a quotient, and what follows from a node's
// success. What is claimed of a size holds in every run in which no node fails.
#pragma once

#include <algorithm>
#include <cmath>
#include <iterator>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "stepgraph/onnx/import/symbol_table.hpp"

namespace stepgraph::detail::onnx_import {

class Symbols : public SymbolTable {
 public:
  /// Of a size that a run would refuse if it were negative.
  Dim dim(const Size& size) {
    return as_dim(size.range().least < 0 && !size.constant() ? maximum(size, 0) : size);
  }

  // New symbols, each equal to no other.
  Size unknown(Interval range = {0, infinity}, std::string_view label = {}) {
    return make({.range = range, .planned = range}, {}, label);
  }
  Size data() { return make({.is_data = true}, {}, {}); }
  Size either(const Size& a, const Size& b) {
    if (is_same(a, b)) return a;
    return make({.range = hull(a.range(), b.range()),
                 .planned = hull(a.planned(), b.planned()),
                 .is_data = a.is_data() || b.is_data()},
                {}, common_label(a, b));
  }
  /// From 0 to the bound of `size`, with its label.
  Size like(const Size& size) {
    return bounded(size.range().most, size.planned().most, label(size));
  }
  Size bounded(double most, double planned, std::string_view label = {}) {
    return make({.range = {0, most}, .planned = {0, planned}}, {}, label);
  }

  /// Of two dimensions. One that is too long to follow keeps its bound.
  Size sum(const Size& a, const Size& b) {
    const Size exact = a + b;
    return exact.is_known()
               ? exact
               : bounded(a.range().most + b.range().most, a.planned().most + b.planned().most);
  }

  // Functions. The same one of the same operands gives the same symbol.
  Size minimum(const Size& a, const Size& b) {
    if (is_at_most(a, b)) return a;
    if (is_at_most(b, a)) return b;
    return apply(Function::minimum, (std::min)(a, b), (std::max)(a, b), [](Interval x, Interval y) {
      return Interval{(std::min)(x.least, y.least), (std::min)(x.most, y.most)};
    });
  }
  Size maximum(const Size& a, const Size& b) {
    if (is_at_most(a, b)) return b;
    if (is_at_most(b, a)) return a;
    return apply(Function::maximum, (std::min)(a, b), (std::max)(a, b), [](Interval x, Interval y) {
      return Interval{(std::max)(x.least, y.least), (std::max)(x.most, y.most)};
    });
  }
  /// Rounded towards zero. `b` is positive.
  Size quotient(const Size& a, const Size& b) {
    const i64 rest =
        a.range().least >= 0 && b.constant() > 0 ? a.constant_term() % *b.constant() : 0;
    if (Size exact = exact_quotient(a - std::max<i64>(rest, 0), b); exact.is_known()) return exact;
    return apply(Function::quotient, a, b, [](Interval x, Interval y) { return x / y; });
  }
  /// Never negative. `b` is positive.
  Size remainder(const Size& a, const Size& b) {
    if (exact_quotient(a, b).is_known()) return 0;
    if (a.range().least >= 0 && is_at_most(a + 1, b)) return a;
    return apply(Function::remainder, a, b,
                 [](Interval /*x*/, Interval y) { return Interval{0, y.most - 1}; });
  }
  /// `a`, or `b` where `a` is 0. With `plans_for_b` off, the bound is that of `a`.
  Size nonzero_or(const Size& a, const Size& b, bool plans_for_b) {
    const auto range = [](Interval x, Interval y) { return hull({1, (std::max)(x.most, 1.0)}, y); };
    if (!a.is_known() || !b.is_known()) return {};
    return define({.range = range(a.range(), b.range()),
                   .planned = plans_for_b ? range(a.planned(), b.planned()) : a.planned()},
                  {plans_for_b ? Function::nonzero_or : Function::seldom_zero, {a, b}},
                  plans_for_b ? common_label(a, b) : label(a));
  }
  /// Broadcasting it with `size` gives `size`. It is a new symbol.
  Size one_or(const Size& size) {
    return make({.range = hull(size.range(), {1, 1}), .planned = hull(size.planned(), {1, 1})},
                {Function::one_or, {size}}, label(size));
  }

  /// Of two dimensions that are equal, or of which one is 1.
  Size broadcast(const Size& a, const Size& b) {
    if (!a.is_known() || !b.is_known()) return {};
    require_broadcast(a, b);
    require_broadcast(b, a);
    const auto absorbs = [&](const Size& x, const Size& y) {
      return x == y || y == 1 || x == 0 || x.range().least > 1 ||
             std::ranges::count(operands(y, Function::one_or), x) != 0 ||
             std::ranges::count(operands(x, Function::broadcast), y) != 0;
    };
    if (absorbs(a, b) && (a.constant() || !b.constant() || b == 1)) return a;
    if (absorbs(b, a)) return b;
    Sizes parts;
    std::ranges::set_union(broadcast_parts(a), broadcast_parts(b), std::back_inserter(parts));
    if (parts.size() > 8) parts = {(std::min)(a, b), (std::max)(a, b)};
    const auto within = [&](Interval Symbol::* which) {
      Interval all = hull(a.evaluate(which), b.evaluate(which));
      if (a.symbol() == nullptr) all.most = (std::min)(all.most, most_beside(a, b, which));
      if (b.symbol() == nullptr) all.most = (std::min)(all.most, most_beside(b, a, which));
      return all;
    };
    return define({.range = within(&Symbol::range), .planned = within(&Symbol::planned)},
                  {Function::broadcast, std::move(parts)}, common_label(a, b));
  }

  bool is_at_most(const Size& a, const Size& b) const {
    const auto holds = [](const Size& x, const Size& y) {
      if (x.constant() && y.constant()) return x.constant() <= y.constant();
      const Interval left = x.range();
      const Interval right = y.range();
      return left.most <= right.least ||
             (!x.constant() && !y.constant() && (y - x).range().least >= 0);
    };
    return holds(a, b) ||
           std::ranges::any_of(operands(a, Function::minimum),
                               [&](const Size& each) { return holds(each, b); }) ||
           std::ranges::any_of(operands(b, Function::maximum),
                               [&](const Size& each) { return holds(a, each); });
  }

  /// Whether the dimension `b` is 0 whenever the dimension `a` is.
  bool is_zero_with(const Size& a, const Size& b) const {
    const auto empties_b = [&](const Symbol* factor) {
      const Size size(*factor);
      return factor->range.least > 0 || exact_quotient(b, size).is_known() ||
             std::ranges::any_of(b.factors(), [&](const Symbol* each) {
               return std::ranges::includes(broadcast_parts(Size(*each)), broadcast_parts(size));
             });
    };
    return exact_quotient(b, a).is_known() ||
           (!a.factors().empty() && std::ranges::all_of(a.factors(), empties_b));
  }

  /// The bound of a tensor's element count. A quotient and its divisor are not both at their
  /// largest at once, so this may be far below the product of the bounds.
  double most_elements(const Sizes& shape) const {
    Size all = product_of(shape);
    for (const Size& size : shape) {
      const std::span<const Size> parts = operands(size, Function::quotient);
      if (parts.empty()) continue;
      const Size rest = exact_quotient(all, size * parts[1]);
      if (rest.is_known()) all = rest * parts[0];
    }
    return all.planned().most;
  }

  // What a node needs in order to run. It holds in the node's graph, and not outside.
  void require_nonzero(const Size& size) {
    for (const Symbol* factor : size.factors()) {
      for (const Size& part : broadcast_parts(Size(*factor))) raise_to_one(part.symbol());
      raise_to_one(factor);
    }
  }
  /// Only the result of a function gets fixed so: an input keeps its type.
  void require_equal(const Size& a, const Size& b) {
    const Size difference = a - b;
    const i64 constant = difference.constant_term();
    const Size product = difference - constant;
    const std::vector<const Symbol*> factors = product.factors();
    if (factors.size() != 1 || entry(*factors[0]).definition.first == Function::none) return;
    const Size value =
        exact_quotient(Size(0) - constant, exact_quotient(product, Size(*factors[0])));
    if (value.constant() && factors[0]->range.covers(value.range()))
      narrow(*factors[0], value.range(), value.range().most);
  }

 private:
  std::string_view common_label(const Size& a, const Size& b) const {
    return label(a) == label(b) ? label(a) : std::string_view();
  }

  Sizes broadcast_parts(const Size& size) const {
    const std::span<const Size> parts = operands(size, Function::broadcast);
    return parts.empty() ? Sizes{size} : Sizes(parts.begin(), parts.end());
  }

  /// A table of a million rows, cut to a length that has no bound, should not be planned for whole.
  Size apply(Function function, const Size& a, const Size& b,
             Interval (*rule)(Interval, Interval)) {
    if (!a.is_known() || !b.is_known()) return {};
    Symbol symbol{.range = rule(a.range(), b.range()), .planned = rule(a.planned(), b.planned())};
    if (std::isinf(hull(a.planned(), b.planned()).magnitude())) symbol.planned.most = infinity;
    const bool selects = function == Function::minimum || function == Function::maximum;
    return define(symbol, {function, {a, b}}, selects ? common_label(a, b) : std::string_view());
  }

  /// The most that `size` can be when broadcast with `other`: it passes that only where that is 1.
  double most_beside(const Size& size, const Size& other, Interval Symbol::* which) const {
    const Interval others = other.evaluate(which);
    if (others.least > 1) return others.most;
    Sizes ones = broadcast_parts(other);
    ones.push_back(other);
    return (std::max)(others.most, evaluate(size, which, ones, 2).most);
  }
  /// The -1 of a Reshape may take in a batch that a mask has widened. Unless the residual sum then
  /// limits it, its bound doubles with each layer.
  void require_broadcast(const Size& size, const Size& other) {
    if (operands(size, Function::quotient).empty() || other == 1) return;
    const auto most = [&](Interval Symbol::* which) {
      return (std::min)(size.evaluate(which).most,
                        (std::max)(most_beside(size, other, which), 1.0));
    };
    const Interval range{size.range().least, most(&Symbol::range)};
    if (range.least < range.most) narrow(*size.symbol(), range, most(&Symbol::planned));
  }
  /// With each of `ones` at 1, looking into `depth` levels of quotients and broadcasts.
  Interval evaluate(const Size& size, Interval Symbol::* which, const Sizes& ones,
                    int depth) const {
    return size.evaluate([&](const Symbol& symbol) {
      if (std::ranges::count(ones, &symbol, &Size::symbol) != 0) return Interval{1, 1};
      const auto& [function, parts] = entry(symbol).definition;
      const auto part = [&](const Size& each) { return evaluate(each, which, ones, depth - 1); };
      if (depth > 0 && function == Function::quotient) return part(parts[0]) / part(parts[1]);
      if (depth == 0 || function != Function::broadcast) return symbol.*which;
      Interval all = part(parts[0]);
      for (const Size& each : parts) all = hull(all, part(each));
      return all;
    });
  }

  void raise_to_one(const Symbol* symbol) {
    if (symbol != nullptr && symbol->range.least == 0 && symbol->range.most > 1)
      narrow(*symbol, {1, symbol->range.most}, symbol->planned.most);
  }
};

}  // namespace stepgraph::detail::onnx_import
