// A second translation unit, in which anything that the library defines twice would clash.
#include "model.hpp"

#include <utility>

stepgraph::Model<Arithmetic> negated_squares() {
  stepgraph::ModelBuilder<Arithmetic> builder;
  const auto x = builder.input("x", stepgraph::f32({4}));
  const auto squares = builder.add(Arithmetic::square, {x}, stepgraph::f32({4}));
  builder.output("y", builder.add(Arithmetic::negate, {squares}, stepgraph::f32({4})));
  return std::move(builder).finish().value();
}
