// What the Windows side shares: handles, text and access lists.
#pragma once

#ifdef _WIN32

#include <array>
#include <cstddef>
#include <string>
#include <string_view>

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/host/os/headers.hpp"

namespace stepgraph::detail::os::windows {

/// The last error is the same after this goes as when it was made.
class KeptError {
 public:
  KeptError() = default;
  KeptError(const KeptError&) = delete;
  KeptError& operator=(const KeptError&) = delete;
  ~KeptError() { ::SetLastError(number_); }

 private:
  ::DWORD number_ = ::GetLastError();
};

inline int fail(::DWORD number) {
  ::SetLastError(number);
  return -1;
}

inline void close_handle(::HANDLE handle) {
  const KeptError kept;
  ::CloseHandle(handle);
}

/// Null unless the descriptor is open: INVALID_HANDLE_VALUE means something to several calls.
inline ::HANDLE handle_of(int file) {
  const std::intptr_t handle = file < 0 ? -1 : ::_get_osfhandle(file);
  return handle < 0 ? nullptr : reinterpret_cast<::HANDLE>(handle);
}

/// The descriptor owns the handle.
inline int descriptor_of(::HANDLE handle) {
  if (handle == INVALID_HANDLE_VALUE) return -1;
  const int file = ::_open_osfhandle(reinterpret_cast<std::intptr_t>(handle), _O_NOINHERIT);
  if (file >= 0) return file;
  close_handle(handle);
  return fail(ERROR_TOO_MANY_OPEN_FILES);
}

/// Others may then rename or delete the file, as on POSIX.
inline constexpr ::DWORD share_all = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

inline ::DWORD high_half(u64 value) { return static_cast<::DWORD>(value >> 32U); }
inline ::DWORD low_half(u64 value) { return static_cast<::DWORD>(value); }

/// Half a surrogate pair becomes U+FFFD.
inline std::string narrow(std::wstring_view text) {
  const KeptError kept;
  std::string bytes(3 * text.size(), '\0');
  bytes.resize(static_cast<std::size_t>(
      ::WideCharToMultiByte(CP_UTF8, 0, text.data(), static_cast<int>(text.size()), bytes.data(),
                            static_cast<int>(bytes.size()), nullptr, nullptr)));
  return bytes;
}

/// Access for the process's user, and none that the folder above would pass on.
class OwnerOnly {
 public:
  /// What is made in a folder inherits it.
  explicit OwnerOnly(bool is_folder) {
    ::HANDLE token = nullptr;
    if (!::OpenProcessToken(::GetCurrentProcess(), TOKEN_QUERY, &token)) return;
    alignas(::TOKEN_USER) std::array<std::byte, most_bytes> user{};
    ::DWORD length = 0;
    auto* const list = reinterpret_cast<::ACL*>(list_.data());
    is_made_ = ::GetTokenInformation(token, ::TokenUser, user.data(), most_bytes, &length) &&
               ::InitializeAcl(list, most_bytes, ACL_REVISION) &&
               ::AddAccessAllowedAceEx(
                   list, ACL_REVISION, is_folder ? OBJECT_INHERIT_ACE | CONTAINER_INHERIT_ACE : 0,
                   FILE_ALL_ACCESS, reinterpret_cast<::TOKEN_USER*>(user.data())->User.Sid) &&
               ::InitializeSecurityDescriptor(&descriptor_, SECURITY_DESCRIPTOR_REVISION) &&
               ::SetSecurityDescriptorDacl(&descriptor_, TRUE, list, FALSE) &&
               ::SetSecurityDescriptorControl(&descriptor_, SE_DACL_PROTECTED, SE_DACL_PROTECTED);
    close_handle(token);
  }
  OwnerOnly(const OwnerOnly&) = delete;
  OwnerOnly& operator=(const OwnerOnly&) = delete;

  explicit operator bool() const { return is_made_; }
  ::SECURITY_ATTRIBUTES* attributes() { return &attributes_; }

 private:
  static constexpr ::DWORD most_bytes = 256;  // A user's identifier has at most 68.

  alignas(::DWORD) std::array<std::byte, most_bytes> list_{};
  ::SECURITY_DESCRIPTOR descriptor_{};
  ::SECURITY_ATTRIBUTES attributes_{sizeof(::SECURITY_ATTRIBUTES), &descriptor_, FALSE};
  bool is_made_ = false;
};

}  // namespace stepgraph::detail::os::windows

#endif
