// Who may open a file, on each system.
#pragma once

#include <filesystem>

#ifdef _WIN32
#include <array>
#include <cstddef>

#include "stepgraph/host/os/headers.hpp"
#endif

namespace support {

#ifdef _WIN32

inline constexpr const char* null_device = "NUL";

/// Whether it has an access list, with no group of users in it.
inline bool is_private(const std::filesystem::path& path) {
  alignas(8) std::array<std::byte, 4096> descriptor{};
  DWORD length = 0;
  BOOL has_list = FALSE;
  BOOL is_default = FALSE;
  ACL* list = nullptr;
  if (!GetFileSecurityW(path.c_str(), DACL_SECURITY_INFORMATION, descriptor.data(), 4096,
                        &length) ||
      !GetSecurityDescriptorDacl(descriptor.data(), &has_list, &list, &is_default) || !list) {
    return false;
  }
  void* entry = nullptr;
  for (DWORD i = 0; GetAce(list, i, &entry); ++i) {
    for (const auto group : {WinWorldSid, WinAuthenticatedUserSid, WinBuiltinUsersSid}) {
      if (IsWellKnownSid(&static_cast<ACCESS_ALLOWED_ACE*>(entry)->SidStart, group)) return false;
    }
  }
  return true;
}

inline void open_to_all(const std::filesystem::path& path) {
  SECURITY_DESCRIPTOR descriptor{};
  InitializeSecurityDescriptor(&descriptor, SECURITY_DESCRIPTOR_REVISION);
  SetSecurityDescriptorDacl(&descriptor, TRUE, nullptr, FALSE);
  SetFileSecurityW(path.c_str(), DACL_SECURITY_INFORMATION, &descriptor);
}

#else

inline constexpr const char* null_device = "/dev/null";

inline bool is_private(const std::filesystem::path& path) {
  using std::filesystem::perms;
  return std::filesystem::status(path).permissions() ==
         (std::filesystem::is_directory(path) ? perms::owner_all
                                              : perms::owner_read | perms::owner_write);
}

inline void open_to_all(const std::filesystem::path& path) {
  std::filesystem::permissions(path, std::filesystem::perms::all);
}

#endif

}  // namespace support
