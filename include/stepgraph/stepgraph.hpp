// The core in one include.
#pragma once

#include "stepgraph/compile/compile.hpp"
#include "stepgraph/host/fence.hpp"
#include "stepgraph/host/mapped_memory.hpp"
#include "stepgraph/host/memory_space.hpp"
#include "stepgraph/model/excerpt.hpp"
#include "stepgraph/model/model_builder.hpp"
#include "stepgraph/report/explain.hpp"
#include "stepgraph/run/dynamic_temporaries.hpp"
#include "stepgraph/static/static_plan.hpp"
