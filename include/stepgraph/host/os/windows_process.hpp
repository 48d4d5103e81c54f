// Memory and the processor on Windows.
#pragma once

#ifdef _WIN32

#include <array>

#include "stepgraph/host/os.hpp"  // NOLINT(misc-header-include-cycle)
#include "stepgraph/host/os/windows_handles.hpp"

namespace stepgraph::detail::os {

namespace windows {

/// Of a file, or of the paging file if `file` is INVALID_HANDLE_VALUE.
inline void* map_view(::HANDLE file, u64 offset, std::size_t length, bool writable) {
  const u64 end = offset + length;
  const ::HANDLE mapping =
      ::CreateFileMappingW(file, nullptr, writable ? PAGE_READWRITE : PAGE_READONLY, high_half(end),
                           low_half(end), nullptr);
  if (mapping == nullptr) return nullptr;
  void* const address = ::MapViewOfFile(mapping, writable ? FILE_MAP_WRITE : FILE_MAP_READ,
                                        high_half(offset), low_half(offset), length);
  close_handle(mapping);
  return address;
}

}  // namespace windows

STEPGRAPH_DECL bool open_event(int& /*reader*/, int& /*writer*/) {
  ::SetLastError(ERROR_NOT_SUPPORTED);
  return false;
}
STEPGRAPH_DECL void set_event(int /*writer*/) {}
STEPGRAPH_DECL bool can_poll() { return false; }
STEPGRAPH_DECL Readiness poll(int /*file*/, int /*milliseconds*/) { return Readiness::closed; }

STEPGRAPH_DECL u64 map_granularity() {
  ::SYSTEM_INFO system{};
  ::GetSystemInfo(&system);
  return system.dwAllocationGranularity;
}

STEPGRAPH_DECL void* map(int file, u64 offset, std::size_t length, bool writable) {
  return windows::map_view(windows::handle_of(file), offset, length, writable);
}

STEPGRAPH_DECL void* map_zeros(std::size_t length, bool writable) {
  return windows::map_view(INVALID_HANDLE_VALUE, 0, length, writable);
}

STEPGRAPH_DECL void unmap(void* address, std::size_t /*length*/) { ::UnmapViewOfFile(address); }

/// Unlocking pages that are not locked takes them out of the working set.
STEPGRAPH_DECL void release_pages(std::span<std::byte> bytes) {
  ::VirtualUnlock(bytes.data(), bytes.size());
}

/// Large pages need a privilege, and must be asked for when allocating.
STEPGRAPH_DECL void prefer_huge_pages(std::span<std::byte> /*bytes*/) {}

STEPGRAPH_DECL u64 process_id() { return ::GetCurrentProcessId(); }

/// There is no fork.
STEPGRAPH_DECL bool clear_on_fork(void* /*address*/, std::size_t /*length*/) { return true; }

STEPGRAPH_DECL int allowed_cores() {
  ::DWORD_PTR allowed = 0;
  ::DWORD_PTR all = 0;
  ::GetProcessAffinityMask(::GetCurrentProcess(), &allowed, &all);
  // A process with threads in several groups of 64 processors has no mask.
  return static_cast<int>(allowed != 0 ? bits_set(allowed)
                                       : ::GetActiveProcessorCount(ALL_PROCESSOR_GROUPS));
}

STEPGRAPH_DECL Text processor_identity() {
  u64 features = 0;
  for (::DWORD feature = 0; feature < 64; ++feature) {
    if (::IsProcessorFeaturePresent(feature)) features |= u64{1} << feature;
  }
  ::SYSTEM_INFO system{};
  ::GetSystemInfo(&system);
  Text text = concat("Windows ", system.wProcessorArchitecture, " ", features);
  for (const wchar_t* const name : {L"Identifier", L"ProcessorNameString"}) {
    std::array<wchar_t, 256> value{};
    ::DWORD bytes = sizeof(value);
    if (::RegGetValueW(HKEY_LOCAL_MACHINE, LR"(HARDWARE\DESCRIPTION\System\CentralProcessor\0)",
                       name, RRF_RT_REG_SZ, nullptr, value.data(), &bytes) == ERROR_SUCCESS) {
      text.append(" " + windows::narrow(value.data()));
    }
  }
  return text;
}

}  // namespace stepgraph::detail::os

#endif
