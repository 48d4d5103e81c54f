// Owning a POSIX file descriptor.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <ctime>
#include <system_error>
#include <utility>

#include "stepgraph/core/error.hpp"

namespace stepgraph::detail {

class FileDescriptor {
 public:
  FileDescriptor() = default;
  explicit FileDescriptor(int descriptor) : descriptor_(descriptor) {}
  FileDescriptor(FileDescriptor&& other) noexcept
      : descriptor_(std::exchange(other.descriptor_, -1)) {}
  FileDescriptor& operator=(FileDescriptor other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~FileDescriptor() {
    if (descriptor_ >= 0) ::close(descriptor_);
  }

  static FileDescriptor duplicate(int descriptor) {
    return FileDescriptor(::fcntl(descriptor, F_DUPFD_CLOEXEC, 0));
  }

  explicit operator bool() const { return descriptor_ >= 0; }
  int get() const { return descriptor_; }

 private:
  int descriptor_ = -1;
};

/// While this lives, a write by this thread past the limit on a file's size (`ulimit -f`) fails
/// with an error. Otherwise it would end the process.
class FileSizeSignalBlock {
 public:
  FileSizeSignalBlock() {
    ::sigemptyset(&signal_);
    ::sigaddset(&signal_, SIGXFSZ);
    ::pthread_sigmask(SIG_BLOCK, &signal_, &before_);
  }
  FileSizeSignalBlock(const FileSizeSignalBlock&) = delete;
  FileSizeSignalBlock& operator=(const FileSizeSignalBlock&) = delete;

  ~FileSizeSignalBlock() {
    if (::sigismember(&before_, SIGXFSZ) != 0) return;
    const int number = errno;
    const ::timespec no_wait{};
    ::sigtimedwait(&signal_, nullptr, &no_wait);
    ::pthread_sigmask(SIG_UNBLOCK, &signal_, nullptr);
    errno = number;
  }

 private:
  ::sigset_t signal_{};
  ::sigset_t before_{};
};

/// `parts`, then what `errno` says.
template <class... Parts>
Error system_error(const Parts&... parts) {
  const int number = errno;
  return Error(number == ENOMEM ? ErrorCode::out_of_memory : ErrorCode::io, parts..., ": ",
               std::generic_category().message(number));
}

}  // namespace stepgraph::detail
