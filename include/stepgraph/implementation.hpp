// With STEPGRAPH_SEPARATE_COMPILATION defined for every file of a program, one of them includes
// this, and so compiles the library's definitions.
#pragma once

#include "stepgraph/compile/implementation.hpp"
#include "stepgraph/report/impl/explain.hpp"
