// The cores that this process may use, and waiting on one.
#pragma once

#include <algorithm>

#include "stepgraph/core/compiler.hpp"
#include "stepgraph/host/os.hpp"

namespace stepgraph::detail {

inline int usable_cores() { return (std::max)(1, os::allowed_cores()); }

/// For each turn of a loop that polls.
inline void relax_cpu() { STEPGRAPH_PAUSE(); }

/// As far as compiled code and timings depend on it.
inline Text describe_processor() { return concat(usable_cores(), " ", os::processor_identity()); }

}  // namespace stepgraph::detail
