// The consumer's own operations, and its model.
#pragma once

#include <stepgraph/stepgraph.hpp>

enum class Arithmetic { square, negate };

/// y = -(x * x), over four floats.
stepgraph::Model<Arithmetic> negated_squares();
