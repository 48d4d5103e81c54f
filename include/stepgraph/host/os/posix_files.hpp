// Paths and files on Linux, Android and macOS.
#pragma once

#ifndef _WIN32

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <limits>
#include <string>
#include <system_error>
#include <utility>

#include "stepgraph/host/os.hpp"  // NOLINT(misc-header-include-cycle)
#include "stepgraph/host/os/headers.hpp"

namespace stepgraph::detail::os {

namespace posix {

/// macOS refuses 2 GiB in one call.
inline constexpr std::size_t most_in_one_call = std::size_t{1} << 30U;

/// `off_t` has 32 bits on a 32-bit system, unless `_FILE_OFFSET_BITS` is 64.
inline bool is_offset(u64 offset) {
  if (std::in_range<::off_t>(offset)) return true;
  errno = EFBIG;
  return false;
}

template <class Call>
auto uninterrupted(const Call& call) {
  for (;;) {
    if (const auto result = call(); result >= 0 || errno != EINTR) return result;
  }
}

inline int unsupported() {
  errno = ENOSYS;
  return -1;
}

inline ::sigset_t file_size_signal() {
  ::sigset_t set{};
  sigemptyset(&set);  // Macros on macOS.
  sigaddset(&set, SIGXFSZ);
  return set;
}

}  // namespace posix

STEPGRAPH_DECL Error last_error() {
  const int number = errno;
  return Error(number == ENOMEM ? ErrorCode::out_of_memory : ErrorCode::io,
               std::generic_category().message(number));
}

STEPGRAPH_DECL std::string to_utf8(const Path& path) { return path.native(); }
STEPGRAPH_DECL Path from_utf8(std::string_view text) { return text; }

STEPGRAPH_DECL Path real_path(const Path& path) {
  std::error_code failure;
  Path real = std::filesystem::canonical(path, failure);
  errno = failure.value();
  return real;
}

STEPGRAPH_DECL Path name_to_replace(const Path& path) {
  if (struct ::stat facts{}; ::stat(path.c_str(), &facts) == 0 && !S_ISREG(facts.st_mode))
    return {};
  Path name = path;
  for (int hops = 0; hops < 40; ++hops) {
    std::error_code no_link;
    const Path target = std::filesystem::read_symlink(name, no_link);
    const Path folder = real_path(name.parent_path() / ".");
    // These name an open descriptor, as /dev/stdout does.
    if (folder == "/dev/fd" || (!no_link && folder.native().starts_with("/proc/"))) break;
    if (no_link) return name;
    name = folder / target;
  }
  return {};
}

STEPGRAPH_DECL bool may_write(const Path& path) {
#ifdef __ANDROID__
  constexpr int as_whom = 0;  // It refuses AT_EACCESS, and has no set-user-ID programs.
#else
  constexpr int as_whom = AT_EACCESS;
#endif
  return ::faccessat(AT_FDCWD, path.c_str(), W_OK, as_whom) == 0 || errno == ENOENT;
}

STEPGRAPH_DECL bool rename(const Path& from, const Path& to) {
  return std::rename(from.c_str(), to.c_str()) == 0;
}

STEPGRAPH_DECL void remove(const Path& file) {
  const int number = errno;
  ::unlink(file.c_str());
  errno = number;
}

STEPGRAPH_DECL bool make_private_folder(const Path& path) {
  return ::mkdir(path.c_str(), 0700) == 0;
}

STEPGRAPH_DECL bool make_private(const Path& path) {
  struct ::stat facts{};
  return ::stat(path.c_str(), &facts) == 0 &&
         ::chmod(path.c_str(), S_ISDIR(facts.st_mode) ? 0700 : 0600) == 0;
}

STEPGRAPH_DECL int open(const Path& path, Open how) {
  const int flags = how == Open::read     ? O_RDONLY | O_NONBLOCK
                    : how == Open::update ? O_RDWR | O_NONBLOCK
                    : how == Open::append ? O_WRONLY | O_APPEND
                                          : O_RDWR | O_CREAT | O_EXCL;
  const int file = ::open(path.c_str(), flags | O_CLOEXEC, how == Open::create ? 0666 : 0600);
  if (file >= 0 && how == Open::create_scratch) os::remove(path);
  return file;
}

STEPGRAPH_DECL int open_nameless([[maybe_unused]] const Path& folder) {
#if STEPGRAPH_LINUX_CALLS
  return ::open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
#else
  return posix::unsupported();
#endif
}

STEPGRAPH_DECL int open_in_memory() {
#if STEPGRAPH_LINUX_CALLS
  // Android has the call long before it has the function.
  const auto file =
      static_cast<int>(::syscall(SYS_memfd_create, "stepgraph", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (file < 0 || ::fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK) == 0) return file;
  os::close(file);
  return -1;
#else
  return posix::unsupported();  // On macOS, what `shm_open()` gives can be sized only once.
#endif
}

STEPGRAPH_DECL Path name_of([[maybe_unused]] int file) {
#if STEPGRAPH_LINUX_CALLS
  return "/proc/self/fd/" + std::to_string(file);
#else
  return {};
#endif
}

STEPGRAPH_DECL int duplicate(int file) { return ::fcntl(file, F_DUPFD_CLOEXEC, 0); }

STEPGRAPH_DECL void close(int file) {
  const int number = errno;
  ::close(file);
  errno = number;
}

STEPGRAPH_DECL bool describe(int file, FileFacts& facts) {
  struct ::stat found{};
  if (::fstat(file, &found) != 0) return false;
  facts = {S_ISREG(found.st_mode), static_cast<u64>(found.st_size)};
  return true;
}

STEPGRAPH_DECL i64 read(int file, std::span<std::byte> bytes, u64 offset) {
  if (!posix::is_offset(offset)) return -1;
  return posix::uninterrupted([&] {
    return ::pread(file, bytes.data(), (std::min)(bytes.size(), posix::most_in_one_call),
                   static_cast<::off_t>(offset));
  });
}

STEPGRAPH_DECL i64 write(int file, std::span<const std::byte> bytes) {
  return posix::uninterrupted([&] {
    return ::write(file, bytes.data(), (std::min)(bytes.size(), posix::most_in_one_call));
  });
}

STEPGRAPH_DECL i64 send([[maybe_unused]] int file, [[maybe_unused]] int from,
                        [[maybe_unused]] u64 offset, [[maybe_unused]] std::size_t length) {
#if STEPGRAPH_LINUX_CALLS
  if (!posix::is_offset(offset)) return -1;
  auto position = static_cast<::off_t>(offset);
  return posix::uninterrupted([&] { return ::sendfile(file, from, &position, length); });
#else
  return posix::unsupported();
#endif
}

STEPGRAPH_DECL bool seek(int file, u64 offset) {
  return posix::is_offset(offset) && ::lseek(file, static_cast<::off_t>(offset), SEEK_SET) >= 0;
}

STEPGRAPH_DECL bool lengthen(int file, u64 size) {
  return posix::is_offset(size) && ::ftruncate(file, static_cast<::off_t>(size)) == 0;
}

STEPGRAPH_DECL void fix_length([[maybe_unused]] int file) {
#if STEPGRAPH_LINUX_CALLS
  ::fcntl(file, F_ADD_SEALS, F_SEAL_GROW);
#endif
}

STEPGRAPH_DECL void copy_permissions(const Path& from, int to) {
  struct ::stat old{};
  if (::stat(from.c_str(), &old) != 0) return;
  // Only a privileged writer can keep another's ownership.
  [[maybe_unused]] const bool owned = ::fchown(to, old.st_uid, old.st_gid) == 0;
  ::fchmod(to, static_cast<::mode_t>(old.st_mode & 0777U));
}

STEPGRAPH_DECL bool flush(int file) {
#ifdef F_FULLFSYNC
  if (::fcntl(file, F_FULLFSYNC) == 0) return true;  // On macOS, `fsync()` stops at the drive.
#endif
  return ::fsync(file) == 0 || errno == EINVAL;
}

STEPGRAPH_DECL bool block_file_size_signal() {
  const ::sigset_t signal = posix::file_size_signal();
  ::sigset_t before{};
  ::pthread_sigmask(SIG_BLOCK, &signal, &before);
  return sigismember(&before, SIGXFSZ) == 0;
}

STEPGRAPH_DECL void unblock_file_size_signal() {
  const int number = errno;
  const ::sigset_t signal = posix::file_size_signal();
#if STEPGRAPH_LINUX_CALLS
  const ::timespec no_wait{};
  ::sigtimedwait(&signal, nullptr, &no_wait);
#else
  ::sigset_t pending{};
  int taken = 0;
  if (::sigpending(&pending) == 0 && sigismember(&pending, SIGXFSZ) == 1)
    ::sigwait(&signal, &taken);
#endif
  ::pthread_sigmask(SIG_UNBLOCK, &signal, nullptr);
  errno = number;
}

}  // namespace stepgraph::detail::os

#endif
