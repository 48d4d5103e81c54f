// The definitions for host/os.hpp. Each file of os/ is empty on the other kind of system.
#pragma once

#include <random>

// NOLINTBEGIN(misc-header-include-cycle)
#include "stepgraph/host/os.hpp"
#include "stepgraph/host/os/posix_files.hpp"
#include "stepgraph/host/os/posix_process.hpp"
#include "stepgraph/host/os/windows_files.hpp"
#include "stepgraph/host/os/windows_process.hpp"
// NOLINTEND(misc-header-include-cycle)

namespace stepgraph::detail::os {

STEPGRAPH_DECL u32 random_number() { return std::random_device()(); }

}  // namespace stepgraph::detail::os
