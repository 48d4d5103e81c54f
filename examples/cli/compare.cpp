// Comparing two tensors of any element type.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <iomanip>
#include <limits>

#include "console.hpp"
#include "values.hpp"

namespace cli {
namespace {

using enum sg::ElementType;
/// Holds every 64-bit integer exactly on x86-64 and AArch64.
using Number = long double;
constexpr Number not_a_number = std::numeric_limits<Number>::quiet_NaN();

/// A floating-point format of at most 16 bits.
struct SmallFloat {
  /// Which patterns are not numbers.
  enum Special { ieee, all_ones, negative_zero, none };
  int exponent_bits;
  int fraction_bits;
  int bias;
  Special special;

  Number decode(std::uint64_t bits) const {
    const std::uint64_t sign = std::uint64_t{1} << (exponent_bits + fraction_bits);
    const std::uint64_t one = std::uint64_t{1} << fraction_bits;
    const std::uint64_t fraction = bits % one;
    const int exponent = static_cast<int>(bits % sign / one);
    if (special == all_ones && bits % sign == sign - 1) return not_a_number;
    if (special == negative_zero && bits == sign) return not_a_number;
    Number size = std::ldexp(static_cast<Number>(exponent == 0 ? fraction : one + fraction),
                             std::max(exponent, 1) - bias - fraction_bits);
    if (special == ieee && exponent == (1 << exponent_bits) - 1) {
      size = fraction == 0 ? std::numeric_limits<Number>::infinity() : not_a_number;
    }
    return bits >= sign ? -size : size;
  }
};

std::optional<SmallFloat> small_float(sg::ElementType type) {
  if (type == f16) return SmallFloat{5, 10, 15, SmallFloat::ieee};
  if (type == bf16) return SmallFloat{8, 7, 127, SmallFloat::ieee};
  if (type == f8_e5m2) return SmallFloat{5, 2, 15, SmallFloat::ieee};
  if (type == f8_e5m2fnuz) return SmallFloat{5, 2, 16, SmallFloat::negative_zero};
  if (type == f8_e4m3fn) return SmallFloat{4, 3, 7, SmallFloat::all_ones};
  if (type == f8_e4m3fnuz) return SmallFloat{4, 3, 8, SmallFloat::negative_zero};
  if (type == f4_e2m1) return SmallFloat{2, 1, 1, SmallFloat::none};
  return std::nullopt;
}

/// A tensor as a list of real numbers. A complex element gives two.
class Numbers {
 public:
  explicit Numbers(const Tensor& tensor)
      : tensor_(tensor), type_(tensor.element_type()), format_(small_float(type_)) {}

  std::size_t parts() const { return type_ == c64 || type_ == c128 ? 2 : 1; }
  std::size_t size() const { return tensor_.shape().elements() * parts(); }
  bool is_whole() const {
    return !format_ && parts() == 1 && type_ != f32 && type_ != f64 && type_ != f8_e8m0;
  }

  Number operator[](std::size_t i) const {
    if (type_ == f32 || type_ == c64) return tensor_.values<float>()[i];
    if (type_ == f64 || type_ == c128) return tensor_.values<double>()[i];
    const std::uint64_t bits = bits_at(i);
    if (format_) return format_->decode(bits);
    if (type_ == f8_e8m0) {
      return bits == 255 ? not_a_number : std::ldexp(Number{1}, static_cast<int>(bits) - 127);
    }
    if (type_ == boolean) return bits != 0 ? 1 : 0;
    if (!sg::name_of(type_).starts_with('i')) return static_cast<Number>(bits);
    const unsigned unused = 64 - sg::bits_of(type_);
    return static_cast<Number>(static_cast<std::int64_t>(bits << unused) >> unused);
  }

 private:
  std::uint64_t bits_at(std::size_t i) const {
    const unsigned width = sg::bits_of(type_);
    if (width == 64) return tensor_.values<std::uint64_t>()[i];
    if (width == 32) return tensor_.values<std::uint32_t>()[i];
    if (width == 16) return tensor_.values<std::uint16_t>()[i];
    const unsigned byte = tensor_.values<std::uint8_t>()[i * width / 8];
    return (byte >> (i * width % 8)) & ((1U << width) - 1);
  }

  const Tensor& tensor_;
  sg::ElementType type_;
  std::optional<SmallFloat> format_;
};

Number peak_of(const Numbers& numbers) {
  Number peak = 0;
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    if (std::isfinite(numbers[i])) peak = std::max(peak, std::abs(numbers[i]));
  }
  return peak;
}

sg::Shape position_of(std::size_t element, sg::Shape shape) {
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    const auto size = static_cast<std::size_t>(shape[axis]);
    shape[axis] = static_cast<std::int64_t>(element % size);
    element /= size;
  }
  return shape;
}

}  // namespace

std::string difference(const Tensor& actual, const Tensor& expected, Tolerance tolerance) {
  if (actual.element_type() != expected.element_type() || actual.shape() != expected.shape()) {
    return text("it is ", name_of(actual.element_type()), to_string(actual.shape()), ", expected ",
                name_of(expected.element_type()), to_string(expected.shape()));
  }
  const Numbers got(actual);
  const Numbers wanted(expected);
  if (wanted.is_whole()) tolerance = {.relative = 0, .absolute = tolerance.absolute};
  const Number floor = tolerance.absolute + (tolerance.of_peak * peak_of(wanted));
  std::size_t wrong = 0;
  std::size_t worst = 0;
  Number largest = 0;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    const Number a = got[i];
    const Number b = wanted[i];
    if (a == b || (std::isnan(a) && std::isnan(b))) continue;
    const Number gap = std::abs(a - b);
    if (std::isfinite(gap) && gap <= floor + (tolerance.relative * std::abs(b))) continue;
    ++wrong;
    if (std::isnan(largest) || gap <= largest) continue;
    largest = gap;
    worst = i;
  }
  if (wrong == 0) return {};
  return text(std::setprecision(wanted.is_whole() ? 20 : 8), wrong, " of ", wanted.size(),
              " values differ; the worst, at ",
              to_string(position_of(worst / wanted.parts(), expected.shape())), ", is ", got[worst],
              ", expected ", wanted[worst]);
}

}  // namespace cli
