// The definitions of the core, for the one file that compiles them.
#pragma once

#include "stepgraph/compile/impl/compile.hpp"
#include "stepgraph/compile/impl/phases.hpp"
#include "stepgraph/compile/impl/planner.hpp"
#include "stepgraph/host/impl/os.hpp"
#include "stepgraph/report/impl/explain.hpp"
#include "stepgraph/run/impl/execution.hpp"
#include "stepgraph/run/impl/execution_plan.hpp"
#include "stepgraph/run/impl/stream.hpp"
#include "stepgraph/static/impl/bake.hpp"
