// The system's headers.
//
// STEPGRAPH_LINUX_CALLS says whether Linux's own calls are used, on Android too. Defining it as 0
// gives the plain POSIX forms, which macOS gets.
#pragma once

#ifndef STEPGRAPH_LINUX_CALLS
#ifdef __linux__
#define STEPGRAPH_LINUX_CALLS 1
#else
#define STEPGRAPH_LINUX_CALLS 0
#endif
#endif

#ifdef _WIN32

// Without `min` and `max`, and without the old sockets that <winsock2.h> clashes with.
#pragma push_macro("NOMINMAX")
#pragma push_macro("WIN32_LEAN_AND_MEAN")
#undef NOMINMAX
#undef WIN32_LEAN_AND_MEAN
#define NOMINMAX
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
#pragma pop_macro("WIN32_LEAN_AND_MEAN")
#pragma pop_macro("NOMINMAX")

#include <fcntl.h>
#include <io.h>

#ifdef _MSC_VER
#pragma comment(lib, "advapi32")
#endif

#else

#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>  // NOLINT(modernize-deprecated-headers): POSIX adds to it.
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#if STEPGRAPH_LINUX_CALLS
#include <linux/memfd.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/eventfd.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#else
#include <sys/socket.h>
#endif

#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

#if (defined(__x86_64__) || defined(__i386__)) && __has_include(<cpuid.h>)
#include <cpuid.h>
#define STEPGRAPH_CPUID 1
#endif

#endif
