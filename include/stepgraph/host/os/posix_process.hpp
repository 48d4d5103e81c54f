// Polling, memory and the processor on Linux, Android and macOS.
#pragma once

#ifndef _WIN32

#include <array>
#include <cerrno>
#include <cstdint>
#include <fstream>
#include <string>
#include <string_view>
#include <utility>

#include "stepgraph/host/os.hpp"  // NOLINT(misc-header-include-cycle)
#include "stepgraph/host/os/headers.hpp"

namespace stepgraph::detail::os {

STEPGRAPH_DECL bool open_event(int& reader, int& writer) {
#if STEPGRAPH_LINUX_CALLS
  reader = writer = ::eventfd(0, EFD_CLOEXEC);
  return reader >= 0;
#else
  std::array<int, 2> ends{};
  if (::pipe(ends.data()) != 0) return false;
  for (const int end : ends) ::fcntl(end, F_SETFD, FD_CLOEXEC);
  reader = ends[0];
  writer = ends[1];
  return true;
#endif
}

STEPGRAPH_DECL void set_event(int writer) {
  const u64 one = 1;
  os::write(writer, std::as_bytes(std::span(&one, 1)));
}

STEPGRAPH_DECL bool can_poll() { return true; }

STEPGRAPH_DECL Readiness poll(int file, int milliseconds) {
#if STEPGRAPH_LINUX_CALLS
  ::pollfd entry{file, POLLIN | POLLRDHUP, 0};
#else
  ::pollfd entry{file, POLLIN, 0};
#endif
  if (::poll(&entry, 1, milliseconds) <= 0) return Readiness::waiting;
  if ((entry.revents & POLLIN) == 0) return Readiness::closed;
  // A socket whose peer has left counts as readable, though there is nothing to read.
#if !STEPGRAPH_LINUX_CALLS
  if (char next = 0; ::recv(file, &next, 1, MSG_PEEK | MSG_DONTWAIT) == 0) return Readiness::closed;
#endif
  int unread = 1;
  if (entry.revents != POLLIN) ::ioctl(file, FIONREAD, &unread);
  return unread != 0 ? Readiness::readable : Readiness::closed;
}

STEPGRAPH_DECL u64 map_granularity() { return static_cast<u64>(::sysconf(_SC_PAGESIZE)); }

STEPGRAPH_DECL void* map(int file, u64 offset, std::size_t length, bool writable) {
  if (!std::in_range<::off_t>(offset)) {
    errno = EFBIG;
    return nullptr;
  }
  void* const address = ::mmap(nullptr, length, PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED,
                               file, static_cast<::off_t>(offset));
  return address != MAP_FAILED ? address : nullptr;
}

STEPGRAPH_DECL void* map_zeros(std::size_t length, bool writable) {
  void* const address = ::mmap(nullptr, length, PROT_READ | (writable ? PROT_WRITE : 0),
                               MAP_PRIVATE | MAP_ANON, -1, 0);
  return address != MAP_FAILED ? address : nullptr;
}

STEPGRAPH_DECL void unmap(void* address, std::size_t length) { ::munmap(address, length); }

STEPGRAPH_DECL void release_pages(std::span<std::byte> bytes) {
  const std::size_t lead =
      reinterpret_cast<std::uintptr_t>(bytes.data()) % to_size(map_granularity());
  ::madvise(bytes.data() - lead, lead + bytes.size(), MADV_DONTNEED);
}

STEPGRAPH_DECL void prefer_huge_pages([[maybe_unused]] std::span<std::byte> bytes) {
#if STEPGRAPH_LINUX_CALLS
  ::madvise(bytes.data(), bytes.size(), MADV_HUGEPAGE);
#endif
}

STEPGRAPH_DECL u64 process_id() { return static_cast<u64>(::getpid()); }

STEPGRAPH_DECL bool clear_on_fork([[maybe_unused]] void* address,
                                  [[maybe_unused]] std::size_t length) {
#if STEPGRAPH_LINUX_CALLS && defined(MADV_WIPEONFORK)
  // QEMU accepts any advice, and ignores it.
  return ::madvise(address, length, -1) != 0 && ::madvise(address, length, MADV_WIPEONFORK) == 0;
#else
  return false;
#endif
}

STEPGRAPH_DECL int allowed_cores() {
#if STEPGRAPH_LINUX_CALLS
  ::cpu_set_t allowed{};
  if (::sched_getaffinity(0, sizeof(allowed), &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return static_cast<int>(::sysconf(_SC_NPROCESSORS_ONLN));
}

/// An emulator may offer fewer instructions than the system lists, so both count.
STEPGRAPH_DECL Text processor_identity() {
  ::utsname system{};
  ::uname(&system);
  Text text(system.machine);
#if STEPGRAPH_LINUX_CALLS
  text.append(concat(" ", ::getauxval(AT_HWCAP), " ", ::getauxval(AT_HWCAP2)));
#endif
#ifdef STEPGRAPH_CPUID
  for (const unsigned leaf : {1U, 7U}) {
    unsigned model = 0;
    unsigned ebx = 0;
    unsigned ecx = 0;
    unsigned edx = 0;
    __get_cpuid_count(leaf, 0, &model, &ebx, &ecx, &edx);
    if (leaf == 1) ebx = 0;  // It says which core is asking.
    text.append(concat(" ", model, " ", ebx, " ", ecx, " ", edx));
  }
#endif
#ifdef __APPLE__
  for (const char* const name : {"machdep.cpu.brand_string", "hw.model"}) {
    std::array<char, 256> value{};
    std::size_t length = value.size() - 1;
    if (::sysctlbyname(name, value.data(), &length, nullptr, 0) == 0)
      text.append(concat(" ", value.data()));
  }
#endif
  std::ifstream processors("/proc/cpuinfo");
  for (std::string line; std::getline(processors, line) && !line.empty();) {
    for (const std::string_view field :
         {"vendor_id", "model", "cache size", "flags", "Features", "CPU ", "isa"}) {
      if (line.starts_with(field) && line.find("MHz") == std::string::npos) text.append(line);
    }
  }
  return text;
}

}  // namespace stepgraph::detail::os

#endif
