// Paths and files on Windows.
#pragma once

#ifdef _WIN32

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "stepgraph/host/os.hpp"  // NOLINT(misc-header-include-cycle)
#include "stepgraph/host/os/windows_handles.hpp"

namespace stepgraph::detail::os {

namespace windows {

inline ::DWORD in_one_call(std::size_t length) {
  return static_cast<::DWORD>((std::min)(length, std::size_t{1} << 24U));
}

inline bool is_folder(const Path& path) {
  const ::DWORD attributes = ::GetFileAttributesW(path.c_str());
  return attributes != INVALID_FILE_ATTRIBUTES && (attributes & FILE_ATTRIBUTE_DIRECTORY) != 0;
}

/// `get(buffer, room)` gives the length of a path, or 0.
template <class Get>
std::wstring path_from(const Get& get) {
  constexpr ::DWORD room = 32768;  // No path is longer.
  std::wstring text(room, L'\0');
  const ::DWORD length = get(text.data(), room);
  return text.substr(0, length < room ? length : 0);
}

}  // namespace windows

STEPGRAPH_DECL Error last_error() {
  const ::DWORD number = ::GetLastError();
  std::array<wchar_t, 512> words{};
  const ::DWORD length = ::FormatMessageW(
      FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK,
      nullptr, number, 0, words.data(), static_cast<::DWORD>(words.size()), nullptr);
  std::string text = windows::narrow({words.data(), length});
  text.erase(text.find_last_not_of(" .\r\n") + 1);
  const bool lacks_memory = number == ERROR_NOT_ENOUGH_MEMORY || number == ERROR_OUTOFMEMORY ||
                            number == ERROR_COMMITMENT_LIMIT;
  return Error(lacks_memory ? ErrorCode::out_of_memory : ErrorCode::io, text, " (error ", number,
               ")");
}

STEPGRAPH_DECL std::string to_utf8(const Path& path) { return windows::narrow(path.native()); }

STEPGRAPH_DECL Path from_utf8(std::string_view text) {
  std::wstring wide(text.size(), L'\0');
  const auto length = static_cast<int>(text.size());
  wide.resize(static_cast<std::size_t>(
      ::MultiByteToWideChar(CP_UTF8, 0, text.data(), length, wide.data(), length)));
  return wide;
}

/// MinGW's `canonical()` follows no link.
STEPGRAPH_DECL Path real_path(const Path& path) {
  const ::HANDLE file = ::CreateFileW(path.c_str(), 0, windows::share_all, nullptr, OPEN_EXISTING,
                                      FILE_FLAG_BACKUP_SEMANTICS, nullptr);
  if (file == INVALID_HANDLE_VALUE) return {};
  const std::wstring real = windows::path_from(
      [&](wchar_t* to, ::DWORD room) { return ::GetFinalPathNameByHandleW(file, to, room, 0); });
  windows::close_handle(file);
  if (real.starts_with(LR"(\\?\UNC\)")) return LR"(\\)" + real.substr(8);
  return real.starts_with(LR"(\\?\)") ? real.substr(4) : real;
}

/// A link that leads to nothing yet is itself replaced.
STEPGRAPH_DECL Path name_to_replace(const Path& path) {
  // NUL, CON and pipes have such a full name.
  const std::wstring full = windows::path_from([&](wchar_t* to, ::DWORD room) {
    return ::GetFullPathNameW(path.c_str(), room, to, nullptr);
  });
  if (full.starts_with(LR"(\\.\)") || windows::is_folder(path)) return {};
  const Path real = real_path(path);
  return real.empty() ? path : real;
}

STEPGRAPH_DECL bool may_write(const Path& path) {
  const int file = os::open(path, Open::append);
  if (file < 0) return ::GetLastError() == ERROR_FILE_NOT_FOUND;
  os::close(file);
  return true;
}

/// A file cannot be replaced while it is open, as a reader or a virus scanner has it for a moment.
STEPGRAPH_DECL bool rename(const Path& from, const Path& to) {
  for (::DWORD pause = 1;; pause *= 2) {
    if (::MoveFileExW(from.c_str(), to.c_str(), MOVEFILE_REPLACE_EXISTING)) return true;
    const ::DWORD number = ::GetLastError();
    if (pause > 256 || (number != ERROR_ACCESS_DENIED && number != ERROR_SHARING_VIOLATION))
      return false;
    ::Sleep(pause);
  }
}

STEPGRAPH_DECL void remove(const Path& file) {
  const windows::KeptError kept;
  ::DeleteFileW(file.c_str());
}

STEPGRAPH_DECL bool make_private_folder(const Path& path) {
  windows::OwnerOnly access(true);
  return access && ::CreateDirectoryW(path.c_str(), access.attributes());
}

STEPGRAPH_DECL bool make_private(const Path& path) {
  windows::OwnerOnly access(windows::is_folder(path));
  return access && ::SetFileSecurityW(path.c_str(), DACL_SECURITY_INFORMATION,
                                      access.attributes()->lpSecurityDescriptor);
}

STEPGRAPH_DECL int open(const Path& path, Open how) {
  const auto open_with = [&](::DWORD rights, ::DWORD disposition, ::DWORD flags,
                             ::SECURITY_ATTRIBUTES* access = nullptr) {
    return windows::descriptor_of(::CreateFileW(path.c_str(), rights, windows::share_all, access,
                                                disposition, flags, nullptr));
  };
  constexpr ::DWORD both = GENERIC_READ | GENERIC_WRITE;
  // With this flag a folder opens too, so that `describe()` can say what is wrong.
  if (how == Open::read) return open_with(GENERIC_READ, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
  if (how == Open::update) return open_with(both, OPEN_EXISTING, 0);
  if (how == Open::append) return open_with(GENERIC_WRITE, OPEN_EXISTING, 0);
  if (how == Open::create) return open_with(both, CREATE_NEW, 0);
  windows::OwnerOnly access(false);
  constexpr ::DWORD scratch = FILE_ATTRIBUTE_TEMPORARY | FILE_FLAG_DELETE_ON_CLOSE;
  return !access ? -1
                 : open_with(both | WRITE_DAC, CREATE_NEW,
                             how == Open::create_scratch ? scratch : 0, access.attributes());
}

STEPGRAPH_DECL int open_nameless(const Path& /*folder*/) {
  return windows::fail(ERROR_NOT_SUPPORTED);
}
STEPGRAPH_DECL int open_in_memory() { return windows::fail(ERROR_NOT_SUPPORTED); }
STEPGRAPH_DECL Path name_of(int /*file*/) { return {}; }

STEPGRAPH_DECL int duplicate(int file) {
  const ::HANDLE self = ::GetCurrentProcess();
  ::HANDLE copy = nullptr;
  return ::DuplicateHandle(self, windows::handle_of(file), self, &copy, 0, FALSE,
                           DUPLICATE_SAME_ACCESS)
             ? windows::descriptor_of(copy)
             : -1;
}

STEPGRAPH_DECL void close(int file) {
  const windows::KeptError kept;
  ::_close(file);
}

STEPGRAPH_DECL bool describe(int file, FileFacts& facts) {
  const ::HANDLE handle = windows::handle_of(file);
  const ::DWORD type = ::GetFileType(handle);
  facts = {};
  if (type == FILE_TYPE_CHAR || type == FILE_TYPE_PIPE) return true;
  ::BY_HANDLE_FILE_INFORMATION found{};
  if (!::GetFileInformationByHandle(handle, &found)) return false;
  facts = {(found.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) == 0,
           (u64{found.nFileSizeHigh} << 32U) | found.nFileSizeLow};
  return true;
}

STEPGRAPH_DECL i64 read(int file, std::span<std::byte> bytes, u64 offset) {
  ::OVERLAPPED position{};
  position.Offset = windows::low_half(offset);
  position.OffsetHigh = windows::high_half(offset);
  ::DWORD got = 0;
  const bool done = ::ReadFile(windows::handle_of(file), bytes.data(),
                               windows::in_one_call(bytes.size()), &got, &position);
  return done || ::GetLastError() == ERROR_HANDLE_EOF ? i64{got} : -1;
}

STEPGRAPH_DECL i64 write(int file, std::span<const std::byte> bytes) {
  ::DWORD put = 0;
  const bool done = ::WriteFile(windows::handle_of(file), bytes.data(),
                                windows::in_one_call(bytes.size()), &put, nullptr);
  return done ? i64{put} : -1;
}

STEPGRAPH_DECL i64 send(int /*file*/, int /*from*/, u64 /*offset*/, std::size_t /*length*/) {
  return windows::fail(ERROR_NOT_SUPPORTED);
}

STEPGRAPH_DECL bool seek(int file, u64 offset) {
  ::LARGE_INTEGER position{};
  position.QuadPart = static_cast<i64>(offset);
  return ::SetFilePointerEx(windows::handle_of(file), position, nullptr, FILE_BEGIN);
}

/// A mapping lengthens its file. Unlike `SetEndOfFile()`, that is allowed while there are others.
STEPGRAPH_DECL bool lengthen(int file, u64 size) {
  if (size == 0) return true;
  const ::HANDLE mapping =
      ::CreateFileMappingW(windows::handle_of(file), nullptr, PAGE_READWRITE,
                           windows::high_half(size), windows::low_half(size), nullptr);
  if (mapping != nullptr) windows::close_handle(mapping);
  return mapping != nullptr;
}

STEPGRAPH_DECL void fix_length(int /*file*/) {}

STEPGRAPH_DECL void copy_permissions(const Path& from, int to) {
  ::DWORD length = 0;
  ::GetFileSecurityW(from.c_str(), DACL_SECURITY_INFORMATION, nullptr, 0, &length);
  std::vector<std::byte> descriptor(length);
  if (::GetFileSecurityW(from.c_str(), DACL_SECURITY_INFORMATION, descriptor.data(), length,
                         &length)) {
    ::SetKernelObjectSecurity(windows::handle_of(to), DACL_SECURITY_INFORMATION, descriptor.data());
  }
}

STEPGRAPH_DECL bool flush(int file) { return ::FlushFileBuffers(windows::handle_of(file)); }

STEPGRAPH_DECL bool block_file_size_signal() { return false; }
STEPGRAPH_DECL void unblock_file_size_signal() {}

}  // namespace stepgraph::detail::os

#endif
