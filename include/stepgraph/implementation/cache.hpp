// The definitions of the part `cache`, for the one file that compiles them.
#pragma once

#include "stepgraph/tune/cache/impl/hash.hpp"
#include "stepgraph/tune/impl/compile_tuned.hpp"
