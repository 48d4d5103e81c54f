// Advice to the kernel about the pages under a memory.
#pragma once

#include <algorithm>

#include "stepgraph/core/memory.hpp"
#include "stepgraph/host/os.hpp"

namespace stepgraph::detail {

/// Takes a region out of resident memory, if a file can supply it again. It stays readable.
inline void release_pages(const Memory& region) {
  if (region.size() == 0 || !region.pool()->is_mapped || region.is_writable()) return;
  os::release_pages(bytes_in(region));
}

/// On huge pages, as far as it fills them and the kernel has any: a large tensor then misses the
/// TLB far less often.
inline Result<Memory> allocate_for_tensors(u64 bytes, u64 alignment = 64) {
  constexpr u64 huge_page = u64{2} << 20U;
  if (bytes < huge_page) return Memory::allocate(bytes, alignment);
  Result<Memory> memory = Memory::allocate(bytes, (std::max)(alignment, huge_page));
  if (memory) os::prefer_huge_pages({memory->data(), to_size(bytes - (bytes % huge_page))});
  return memory;
}

}  // namespace stepgraph::detail
