// Floating-point products that are the same on every processor.
#pragma once

namespace stepgraph::detail {

/// For a product that is then added to something. A compiler may fuse `a * b + c` into one
/// instruction that rounds only once, but not past this comparison, which no cost reaches.
constexpr double rounded_product(double a, double b) {
  const double product = a * b;
  return product < 1e300 ? product : 1e300;
}

}  // namespace stepgraph::detail
