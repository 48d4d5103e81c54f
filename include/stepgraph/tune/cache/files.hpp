// Reading a whole file within a limit, and replacing one atomically.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "stepgraph/core/list.hpp"
#include "stepgraph/core/result.hpp"
#include "stepgraph/host/file_descriptor.hpp"

namespace stepgraph::detail::tune {

/// It is read and not mapped, since another process may cut the file short meanwhile.
inline Result<std::vector<std::byte>> read_whole(const std::filesystem::path& path, u64 limit) {
  const FileDescriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct ::stat facts{};
  if (!file || ::fstat(file.get(), &facts) != 0) return system_error("cannot read ", path.string());
  if (!S_ISREG(facts.st_mode)) return Error(ErrorCode::io, path.string(), " is not a regular file");
  if (static_cast<u64>(facts.st_size) > limit) {
    return Error(ErrorCode::limit_exceeded, path.string(), " is longer than the limit of ", limit,
                 " bytes");
  }
  std::vector<std::byte> bytes(static_cast<std::size_t>(facts.st_size));
  for (std::span rest(bytes); !rest.empty();) {
    const ::ssize_t got = ::read(file.get(), rest.data(), rest.size());
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) return system_error("cannot read ", path.string());
    if (got == 0) return Error(ErrorCode::io, path.string(), " shrank while it was read");
    rest = rest.subspan(static_cast<std::size_t>(got));
  }
  return bytes;
}

inline bool write_all(int file, std::span<const std::byte> rest) {
  while (!rest.empty()) {
    const ::ssize_t put = ::write(file, rest.data(), rest.size());
    if (put < 0 && errno != EINTR) return false;
    if (put > 0) rest = rest.subspan(static_cast<std::size_t>(put));
  }
  return true;
}

/// A reader sees the old file or the new one, whole. Of several writers, the last wins.
inline Status replace_file(const std::filesystem::path& path,
                           List<std::span<const std::byte>> pieces) {
  const std::string draft(
      concat(path.string(), ".", ::getpid(), "-", std::random_device()(), ".tmp"));
  const FileDescriptor file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file) return system_error("cannot write ", path.string());
  bool written = true;
  for (const std::span<const std::byte> piece : pieces)
    written = written && write_all(file.get(), piece);
  if (written && std::rename(draft.c_str(), path.c_str()) == 0) return {};
  Error error = system_error("cannot write ", path.string());
  ::unlink(draft.c_str());
  return error;
}

}  // namespace stepgraph::detail::tune
