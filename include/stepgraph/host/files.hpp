// Reading a whole file within a limit, and writing one whole or not at all.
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
#include <system_error>
#include <vector>

#include "stepgraph/core/list.hpp"
#include "stepgraph/core/result.hpp"
#include "stepgraph/host/file_descriptor.hpp"
#include "stepgraph/host/mapped_memory.hpp"

namespace stepgraph::detail {

inline Error too_long(const std::filesystem::path& path, u64 limit) {
  return Error(ErrorCode::limit_exceeded, path.string(), " is longer than the limit of ", limit,
               " bytes");
}

struct OpenFile {
  FileDescriptor descriptor;
  u64 size;
};

/// Refuses a file over the limit by its size, and anything that could block or never end.
inline Result<OpenFile> open_regular_file(const std::filesystem::path& path, u64 limit) {
  FileDescriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct ::stat facts{};
  if (!file || ::fstat(file.get(), &facts) != 0) return system_error("cannot read ", path.string());
  if (!S_ISREG(facts.st_mode)) {
    return Error(ErrorCode::invalid_argument, path.string(), " is not a regular file");
  }
  if (static_cast<u64>(facts.st_size) > limit) return too_long(path, limit);
  return OpenFile{std::move(file), static_cast<u64>(facts.st_size)};
}

inline Result<Memory> map_regular_file(const std::filesystem::path& path, u64 limit) {
  Result<OpenFile> file = open_regular_file(path, limit);
  if (!file) return file.error();
  return map_and_keep(std::move(file->descriptor), {});
}

/// It is read and not mapped, since another process may cut the file short meanwhile.
inline Result<std::vector<std::byte>> read_whole(const std::filesystem::path& path, u64 limit) {
  const Result<OpenFile> file = open_regular_file(path, limit);
  STEPGRAPH_TRY(file);
  std::vector<std::byte> bytes(static_cast<std::size_t>(file->size));
  for (std::span rest(bytes); !rest.empty();) {
    const ::ssize_t got = ::read(file->descriptor.get(), rest.data(), rest.size());
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) return system_error("cannot read ", path.string());
    if (got == 0) return Error(ErrorCode::io, path.string(), " shrank while it was read");
    rest = rest.subspan(static_cast<std::size_t>(got));
  }
  return bytes;
}

using Pieces = List<std::span<const std::byte>>;

inline bool write_all(int file, Pieces pieces) {
  const FileSizeSignalBlock no_signal;
  for (std::span<const std::byte> rest : pieces) {
    while (!rest.empty()) {
      const ::ssize_t put = ::write(file, rest.data(), rest.size());
      if (put < 0 && errno != EINTR) return false;
      if (put > 0) rest = rest.subspan(static_cast<std::size_t>(put));
    }
  }
  return true;
}

/// Writes a new file beside `path`, with the mode given less the umask. If `seal(descriptor)` then
/// succeeds, it takes that name. A reader sees the old file or the new one, whole.
template <class Seal>
bool replace_file(const std::filesystem::path& path, Pieces pieces, ::mode_t mode,
                  const Seal& seal) {
  const std::filesystem::path draft =
      path.parent_path() / concat(".stepgraph-", ::getpid(), "-", std::random_device()()).view();
  const FileDescriptor file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (!file) return false;
  if (write_all(file.get(), pieces) && seal(file.get()) &&
      std::rename(draft.c_str(), path.c_str()) == 0) {
    return true;
  }
  const int number = errno;
  ::unlink(draft.c_str());
  errno = number;
  return false;
}

/// Where links lead, even if nothing is there yet. Empty for a name of an open descriptor, such as
/// /dev/stdout, and for a circle of links.
inline std::filesystem::path follow_links(std::filesystem::path path) {
  std::error_code no_link;
  for (int hops = 0; hops < 40; ++hops) {
    const std::filesystem::path target = std::filesystem::read_symlink(path, no_link);
    if (no_link) return path;
    const auto folder = std::filesystem::canonical(path.parent_path() / ".", no_link);
    if (folder.string().starts_with("/proc/")) break;
    path = folder / target;
  }
  return {};
}

/// A file that the user named. It is whole or as it was, even after a power cut. It keeps its
/// permissions, and a link to it stays a link. A pipe or a terminal is simply written to.
inline Status write_file(const std::filesystem::path& path, Pieces pieces) {
  struct ::stat old{};
  const bool exists = ::stat(path.c_str(), &old) == 0;
  const std::filesystem::path target = follow_links(path);
  const auto seal = [&](int file) {
    // Only a privileged writer can keep another's ownership.
    [[maybe_unused]] const bool owned = exists && ::fchown(file, old.st_uid, old.st_gid) == 0;
    if (exists) ::fchmod(file, old.st_mode & 0777U);
    return ::fsync(file) == 0 || errno == EINVAL;
  };
  if (target.empty() || (exists && !S_ISREG(old.st_mode))) {
    const FileDescriptor stream(::open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
    if (stream && write_all(stream.get(), pieces)) return {};
  } else if (!exists || ::faccessat(AT_FDCWD, target.c_str(), W_OK, AT_EACCESS) == 0) {
    if (replace_file(target, pieces, exists ? 0600 : 0666, seal)) return {};
  }
  return system_error("cannot write ", path.string());
}

}  // namespace stepgraph::detail
