// Trying something in a forked child.
#pragma once

#ifndef _WIN32
#include <sys/wait.h>
#include <unistd.h>
#endif

namespace support {

/// ThreadSanitizer does not allow it, nor does QEMU.
#if defined(__SANITIZE_THREAD__) || defined(STEPGRAPH_TESTS_EMULATED)
inline constexpr bool child_can_start_threads = false;
#else
inline constexpr bool child_can_start_threads = true;
#endif

#ifdef _WIN32

inline constexpr bool can_fork = false;

template <class Check>
bool holds_in_child(const Check& /*check*/) {
  return false;
}

#else

inline constexpr bool can_fork = true;

/// False too if the child hangs.
template <class Check>
bool holds_in_child(const Check& check) {
  const ::pid_t child = ::fork();
  if (child == 0) {
    ::alarm(60);
    ::_exit(check() ? 0 : 1);
  }
  int status = -1;
  return child > 0 && ::waitpid(child, &status, 0) == child && status == 0;
}

#endif

}  // namespace support
