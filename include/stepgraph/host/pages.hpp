// Advice to the kernel about the pages under a memory.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "stepgraph/core/memory.hpp"

namespace stepgraph::detail {

/// Takes a region out of resident memory, if a file can supply it again. It stays readable.
inline void release_pages(const Memory& region) {
  if (region.size() == 0 || !region.pool()->is_mapped || region.is_writable()) return;
  const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  const std::size_t lead = reinterpret_cast<std::uintptr_t>(region.data()) % page;
  ::madvise(region.data() - lead, lead + region.size(), MADV_DONTNEED);
}

/// On huge pages, as far as it fills them and the kernel has any: a large tensor then misses the
/// TLB far less often.
inline Result<Memory> allocate_for_tensors(u64 bytes, u64 alignment = 64) {
  constexpr u64 huge_page = u64{2} << 20U;
  if (bytes < huge_page) return Memory::allocate(bytes, alignment);
  Result<Memory> memory = Memory::allocate(bytes, (std::max)(alignment, huge_page));
  if (memory) ::madvise(memory->data(), bytes - (bytes % huge_page), MADV_HUGEPAGE);
  return memory;
}

}  // namespace stepgraph::detail
