// Owning a POSIX file descriptor.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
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

/// `parts`, then what `errno` says.
template <class... Parts>
[[gnu::cold]] Error system_error(const Parts&... parts) {
  const int number = errno;
  return Error(number == ENOMEM ? ErrorCode::out_of_memory : ErrorCode::io, parts..., ": ",
               std::generic_category().message(number));
}

}  // namespace stepgraph::detail
