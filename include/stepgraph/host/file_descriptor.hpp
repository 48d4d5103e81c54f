// Owning a file descriptor, and saying why a call on one failed.
#pragma once

#include <utility>

#include "stepgraph/core/error.hpp"
#include "stepgraph/host/os.hpp"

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
    if (descriptor_ >= 0) os::close(descriptor_);
  }

  static FileDescriptor duplicate(int descriptor) {
    return FileDescriptor(os::duplicate(descriptor));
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
  FileSizeSignalBlock() = default;
  FileSizeSignalBlock(const FileSizeSignalBlock&) = delete;
  FileSizeSignalBlock& operator=(const FileSizeSignalBlock&) = delete;
  ~FileSizeSignalBlock() {
    if (has_blocked_) os::unblock_file_size_signal();
  }

 private:
  bool has_blocked_ = os::block_file_size_signal();
};

/// `parts`, then what the system says of its last failure.
template <class... Parts>
Error system_error(const Parts&... parts) {
  const Error cause = os::last_error();
  return Error(cause.code(), parts..., ": ", cause.cause());
}

}  // namespace stepgraph::detail
