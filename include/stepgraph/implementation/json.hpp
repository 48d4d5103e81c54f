// The definitions of the part `json`, for the one file that compiles them.
#pragma once

#include "stepgraph/report/impl/html.hpp"
#include "stepgraph/report/impl/json.hpp"
#include "stepgraph/tune/impl/schedule_file.hpp"
