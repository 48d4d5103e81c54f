// The definitions for compiling and running, where they are compiled once.
#pragma once

#include "stepgraph/compile/impl/compile.hpp"
#include "stepgraph/compile/impl/phases.hpp"
#include "stepgraph/run/impl/execution.hpp"
#include "stepgraph/run/impl/execution_plan.hpp"
