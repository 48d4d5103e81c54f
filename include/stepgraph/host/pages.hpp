// Letting go of a weight that a device has repacked.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>

#include "stepgraph/core/memory.hpp"

namespace stepgraph::detail {

/// Takes a region out of resident memory, if a file can supply it again. It stays readable.
inline void release_pages(const Memory& region) {
  if (region.file_descriptor() < 0 || region.is_writable() || region.size() == 0) return;
  const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  const std::size_t lead = reinterpret_cast<std::uintptr_t>(region.data()) % page;
  ::madvise(region.data() - lead, lead + region.size(), MADV_DONTNEED);
}

}  // namespace stepgraph::detail
