// The cores that this process may use, and waiting on one.
#pragma once

#include <sched.h>

#include <algorithm>

namespace stepgraph::detail {

inline int usable_cores() {
  ::cpu_set_t allowed{};
  ::sched_getaffinity(0, sizeof(allowed), &allowed);
  return (std::max)(1, CPU_COUNT(&allowed));
}

/// For each turn of a loop that polls.
inline void relax_cpu() {
#if defined(__x86_64__) || defined(__i386__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ __volatile__("yield");
#endif
}

}  // namespace stepgraph::detail
