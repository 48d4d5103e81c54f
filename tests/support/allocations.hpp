// Counts, and can refuse, every allocation of the program. Include it in one file of a program.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <new>

namespace support {

inline std::atomic<std::uint64_t> allocations{0};
/// The allocation of this number fails.
inline std::atomic<std::uint64_t> refused_allocation{0};

[[gnu::noinline]] inline void* counted_allocation(std::size_t bytes, std::size_t alignment) {
  if (++allocations == refused_allocation) return nullptr;
#ifdef _WIN32
  return _aligned_malloc(bytes + 1, alignment);
#else
  return std::aligned_alloc(alignment, ((bytes / alignment) + 1) * alignment);
#endif
}

inline void* or_throw(void* block) { return block != nullptr ? block : throw std::bad_alloc(); }

[[gnu::noinline]] inline void give_back(void* block) {
#ifdef _WIN32
  _aligned_free(block);
#else
  std::free(block);
#endif
}

template <class Function>
std::uint64_t allocations_in(const Function& function) {
  const std::uint64_t before = allocations;
  function();
  return allocations - before;
}

}  // namespace support

// NOLINTBEGIN(misc-definitions-in-headers): replacements cannot be inline
void* operator new(std::size_t bytes) {
  return support::or_throw(support::counted_allocation(bytes, 16));
}
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return support::counted_allocation(bytes, 16);
}
void* operator new(std::size_t bytes, std::align_val_t alignment) {
  return support::or_throw(support::counted_allocation(bytes, static_cast<std::size_t>(alignment)));
}
void* operator new(std::size_t bytes, std::align_val_t alignment,
                   const std::nothrow_t& /*tag*/) noexcept {
  return support::counted_allocation(bytes, static_cast<std::size_t>(alignment));
}
void operator delete(void* block) noexcept { support::give_back(block); }
void operator delete(void* block, std::size_t /*bytes*/) noexcept { support::give_back(block); }
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept {
  support::give_back(block);
}
void operator delete(void* block, std::size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept {
  support::give_back(block);
}
// NOLINTEND(misc-definitions-in-headers)
