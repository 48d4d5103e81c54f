// A dimension, or a number computed from dimensions, as a polynomial over symbols.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <compare>
#include <cstddef>
#include <functional>
#include <limits>
#include <optional>
#include <vector>

#include "stepgraph/core/arithmetic.hpp"

namespace stepgraph::detail::onnx_import {

inline constexpr double infinity = std::numeric_limits<double>::infinity();

/// Of integers, with both ends included. An end is exact while it is below `exact_limit`.
struct Interval {
  static constexpr double exact_limit = 0x1p52;

  double least = -infinity;
  double most = infinity;

  double magnitude() const { return (std::max)(std::abs(least), std::abs(most)); }
  bool is_point() const { return least == most && magnitude() < exact_limit; }
  bool covers(Interval other) const { return least <= other.least && other.most <= most; }

  friend Interval hull(Interval a, Interval b) {
    return {(std::min)(a.least, b.least), (std::max)(a.most, b.most)};
  }
  /// Rounded towards zero, by the positive part of `b`.
  friend Interval operator/(Interval a, Interval b) {
    const auto over = [&](double end, bool outwards) {
      const double by = (std::max)(outwards ? b.least : b.most, 1.0);
      return std::isinf(by) ? 0 : std::trunc(end / by);
    };
    return {over(a.least, a.least < 0), over(a.most, a.most > 0)};
  }
  friend Interval operator*(Interval a, Interval b) {
    const auto times = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
    const auto [low, high] = std::minmax({times(a.least, b.least), times(a.least, b.most),
                                          times(a.most, b.least), times(a.most, b.most)});
    return {low, high};
  }
};

/// An integer that is not known until run time.
struct Symbol {
  u32 id = 0;
  /// Certain. Sizes are compared by this.
  Interval range{};
  /// What memory is planned for. It has no end if the symbol follows from one that has none.
  Interval planned{};
  /// It is a tensor's element, so arithmetic on it may wrap around.
  bool is_data = false;
};

/// Unknown if it would be too long, if a coefficient would overflow, or if an operand is unknown.
/// So an operation on sizes takes a bounded time.
class Size {
 public:
  /// Unknown.
  Size() = default;
  Size(i64 number) : is_known_(true) {
    if (number != 0) terms_.push_back({{}, number});
  }
  explicit Size(const Symbol& symbol) : is_known_(true), terms_{{{Factor{&symbol}}, 1}} {}

  bool is_known() const { return is_known_; }
  std::optional<i64> constant() const {
    if (!is_known_ || (!terms_.empty() && terms_[0].factors[0].symbol != nullptr)) return {};
    return constant_term();
  }
  i64 constant_term() const {
    const bool has_one = !terms_.empty() && terms_.back().factors[0].symbol == nullptr;
    return has_one ? terms_.back().coefficient : 0;
  }
  /// Null unless it is one symbol and no more.
  const Symbol* symbol() const {
    const bool is_one =
        terms_.size() == 1 && terms_[0].coefficient == 1 && terms_[0].factors[1].symbol == nullptr;
    return is_one ? terms_[0].factors[0].symbol : nullptr;
  }
  /// Empty unless it is a product.
  std::vector<const Symbol*> factors() const {
    std::vector<const Symbol*> all;
    if (terms_.size() != 1) return all;
    for (const Factor each : terms_[0].factors) {
      if (each.symbol != nullptr) all.push_back(each.symbol);
    }
    return all;
  }

  /// Where each symbol is within `interval_of(symbol)`.
  template <class IntervalOf>
  Interval evaluate(const IntervalOf& interval_of) const {
    if (!is_known_) return {};
    Interval sum{0, 0};
    for (const Term& term : terms_) {
      const auto coefficient = static_cast<double>(term.coefficient);
      const Interval part = term.product(interval_of) * Interval{coefficient, coefficient};
      // An end that may have been rounded moves outwards.
      const auto slack = [](double end) {
        return std::abs(end) < Interval::exact_limit / most_terms ? 0 : std::abs(end) * 0x1p-40;
      };
      sum = {sum.least + part.least - slack(part.least), sum.most + part.most + slack(part.most)};
    }
    return sum;
  }
  Interval range() const { return evaluate(&Symbol::range); }
  Interval planned() const { return evaluate(&Symbol::planned); }
  bool is_data() const {
    return has([](const Symbol& each) { return each.is_data; });
  }

  /// Whether 64 bits may not hold it. A product that has no bound is taken to be below 2^40.
  bool may_overflow() const {
    double total = 0;
    for (const Term& term : terms_) {
      const double most = term.product(&Symbol::range).magnitude();
      total += std::abs(static_cast<double>(term.coefficient)) * (std::isinf(most) ? 0x1p40 : most);
    }
    return !constant() && total >= 0x1p62;
  }

  /// With numbers for the symbols that have turned out to have one value.
  Size simplified() const {
    if (!has([](const Symbol& each) { return each.range.is_point(); })) return *this;
    Size sum = 0;
    for (const Term& term : terms_) {
      Size product = term.coefficient;
      for (const auto [each] : term.factors) {
        if (each == nullptr) break;
        product = product * (each->range.is_point() ? Size(static_cast<i64>(each->range.least))
                                                    : Size(*each));
      }
      sum = sum + product;
    }
    return sum;
  }

  friend Size operator+(Size a, const Size& b) {
    if (!b.is_known_) return {};
    for (const Term& term : b.terms_) a.add(term);
    return a;
  }
  friend Size operator-(const Size& a, const Size& b) { return a + (b * -1); }
  friend Size operator*(const Size& a, const Size& b) {
    if (!a.is_known_ || !b.is_known_) return {};
    Size product = 0;
    for (const Term& x : a.terms_) {
      for (const Term& y : b.terms_) {
        std::array<Factor, 2 * most_factors> all{};
        std::ranges::merge(x.factors, y.factors, all.begin(), std::greater());
        Term term;
        std::copy_n(all.begin(), most_factors, term.factors.begin());
        if (all[most_factors].symbol != nullptr ||
            !multiply_into(term.coefficient, x.coefficient, y.coefficient)) {
          return {};
        }
        product.add(term);
      }
    }
    return product;
  }

  /// Unknown unless the polynomials divide with no remainder.
  friend Size exact_quotient(Size rest, const Size& divisor) {
    if (divisor.terms_.empty()) return {};
    const Term& by = divisor.terms_[0];
    Size quotient = 0;
    while (!rest.terms_.empty() && quotient.is_known_) {
      const Term& first = rest.terms_[0];
      Size part = 1;
      Term& term = part.terms_[0];
      const auto end = std::ranges::find(by.factors, Factor());
      if (first.coefficient == (std::numeric_limits<i64>::min)() ||
          first.coefficient % by.coefficient != 0 ||
          !std::includes(first.factors.begin(), first.factors.end(), by.factors.begin(), end,
                         std::greater())) {
        return {};
      }
      std::set_difference(first.factors.begin(), first.factors.end(), by.factors.begin(), end,
                          term.factors.begin(), std::greater());
      term.coefficient = first.coefficient / by.coefficient;
      quotient = quotient + part;
      rest = rest - (part * divisor);
    }
    return rest.is_known_ ? quotient : Size();
  }

  /// Whether they are equal in every run.
  friend bool is_same(const Size& a, const Size& b) { return a.is_known_ && a == b; }
  /// By form, for keys.
  friend std::strong_ordering operator<=>(const Size&, const Size&) = default;
  friend bool operator==(const Size&, const Size&) = default;

 private:
  static constexpr std::size_t most_factors = 6;
  static constexpr std::size_t most_terms = 16;

  struct Factor {
    const Symbol* symbol = nullptr;

    u32 id() const { return symbol != nullptr ? symbol->id : 0; }
    friend std::strong_ordering operator<=>(Factor a, Factor b) { return a.id() <=> b.id(); }
    friend bool operator==(Factor, Factor) = default;
  };

  struct Term {
    std::array<Factor, most_factors> factors{};  // Descending, so the unused ones are last.
    i64 coefficient = 0;

    template <class IntervalOf>
    Interval product(const IntervalOf& interval_of) const {
      Interval result{1, 1};
      for (const auto [each] : factors) {
        if (each != nullptr) result = result * std::invoke(interval_of, *each);
      }
      return result;
    }
    friend std::strong_ordering operator<=>(const Term&, const Term&) = default;
    friend bool operator==(const Term&, const Term&) = default;
  };

  static constexpr i64 largest = (std::numeric_limits<i64>::max)();

  // These two are false if the result's magnitude is past `largest`.
  static bool multiply_into(i64& product, i64 a, i64 b) {
    const auto magnitude = [](i64 n) {
      return n < 0 ? 0 - static_cast<u64>(n) : static_cast<u64>(n);
    };
    if (multiply(magnitude(a), magnitude(b)) > u64{largest}) return false;
    product = a * b;
    return true;
  }

  static bool add_to(i64& sum, i64 more) {
    if (more > 0 ? sum > largest - more : sum < -largest - more) return false;
    sum += more;
    return true;
  }

  void add(const Term& term) {
    if (!is_known_) return;
    const auto at = std::ranges::lower_bound(terms_, term.factors, std::greater(), &Term::factors);
    if (at == terms_.end() || at->factors != term.factors) {
      terms_.insert(at, term);
      if (terms_.size() > most_terms) *this = {};
    } else if (!add_to(at->coefficient, term.coefficient)) {
      *this = {};
    } else if (at->coefficient == 0) {
      terms_.erase(at);
    }
  }

  template <class Predicate>
  bool has(const Predicate& holds) const {
    return std::ranges::any_of(terms_, [&](const Term& term) {
      return std::ranges::any_of(
          term.factors, [&](Factor each) { return each.symbol != nullptr && holds(*each.symbol); });
    });
  }

  bool is_known_ = false;
  std::vector<Term> terms_;  // In descending lexicographic order, so a constant is last.
};

using Sizes = std::vector<Size>;

inline Size product_of(const Sizes& sizes) {
  Size product = 1;
  for (const Size& each : sizes) product = product * each;
  return product;
}

}  // namespace stepgraph::detail::onnx_import
