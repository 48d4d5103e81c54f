// Reading a whole file within a limit, and writing one whole or not at all.
#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <system_error>
#include <utility>
#include <vector>

#include "stepgraph/core/list.hpp"
#include "stepgraph/core/result.hpp"
#include "stepgraph/host/file_descriptor.hpp"
#include "stepgraph/host/mapped_memory.hpp"
#include "stepgraph/host/scratch_files.hpp"

namespace stepgraph::detail {

struct OpenFile {
  FileDescriptor descriptor;
  u64 size;
};

/// Refuses a file over the limit by its size, and anything that could block or never end.
inline Result<OpenFile> open_regular_file(const std::filesystem::path& path, u64 limit) {
  FileDescriptor file(os::open(path, os::Open::read));
  os::FileFacts facts;
  if (!file || !os::describe(file.get(), facts))
    return system_error("cannot read ", os::to_utf8(path));
  if (!facts.is_regular)
    return Error(ErrorCode::invalid_argument, os::to_utf8(path), " is not a regular file");
  if (facts.size > limit) {
    return Error(ErrorCode::limit_exceeded, os::to_utf8(path), " is longer than the limit of ",
                 limit, " bytes");
  }
  return OpenFile{std::move(file), facts.size};
}

inline Result<Memory> map_regular_file(const std::filesystem::path& path, u64 limit) {
  Result<OpenFile> file = open_regular_file(path, (std::min)(limit, most_host_bytes));
  if (!file) return file.error();
  return map_and_keep(std::move(file->descriptor), {});
}

/// It is read and not mapped, since another process may cut the file short meanwhile.
inline Result<std::vector<std::byte>> read_whole(const std::filesystem::path& path, u64 limit) {
  const Result<OpenFile> file = open_regular_file(path, (std::min)(limit, most_host_bytes));
  STEPGRAPH_TRY(file);
  std::vector<std::byte> bytes(to_size(file->size));
  for (std::size_t done = 0; done < bytes.size();) {
    const i64 got = os::read(file->descriptor.get(), std::span(bytes).subspan(done), done);
    if (got < 0) return system_error("cannot read ", os::to_utf8(path));
    if (got == 0) return Error(ErrorCode::io, os::to_utf8(path), " shrank while it was read");
    done += static_cast<std::size_t>(got);
  }
  return bytes;
}

using Pieces = List<std::span<const std::byte>>;

inline bool write_all(int file, Pieces pieces) {
  const FileSizeSignalBlock no_signal;
  for (std::span<const std::byte> rest : pieces) {
    while (!rest.empty()) {
      const i64 put = os::write(file, rest);
      if (put < 0) return false;
      rest = rest.subspan(static_cast<std::size_t>(put));
    }
  }
  return true;
}

/// Writes bytes of the file `from`, and brings no page of a mapping of it into memory.
inline bool copy_all(int file, int from, u64 offset, std::size_t length) {
  const FileSizeSignalBlock no_signal;
  std::vector<std::byte> buffer;
  while (length != 0) {
    i64 copied = os::send(file, from, offset, length);
    if (copied < 0) {
      buffer.resize((std::min)(length, std::size_t{1} << 18U));
      copied = os::read(from, buffer, offset);
      if (copied > 0) copied = os::write(file, {buffer.data(), static_cast<std::size_t>(copied)});
    }
    if (copied <= 0) return false;
    offset += static_cast<u64>(copied);
    length -= static_cast<std::size_t>(copied);
  }
  return true;
}

/// Writes a new file beside `path`. If `seal(descriptor)` then succeeds, it takes that name. A
/// reader sees the old file or the new one, whole.
template <class Seal>
bool replace_file(const std::filesystem::path& path, Pieces pieces, os::Open how,
                  const Seal& seal) {
  const std::filesystem::path draft = fresh_name(path.parent_path());
  FileDescriptor file(os::open(draft, how));
  if (!file) return false;
  const bool is_whole = write_all(file.get(), pieces) && seal(file.get());
  file = {};
  if (is_whole && os::rename(draft, path)) return true;
  os::remove(draft);
  return false;
}

/// A file that the user named. It is whole or as it was, even after a power cut. It keeps its
/// permissions, and a link to it stays a link. A pipe or a terminal is simply written to.
inline Status write_file(const std::filesystem::path& path, Pieces pieces) {
  const std::filesystem::path target = os::name_to_replace(path);
  const auto seal = [&](int file) {
    os::copy_permissions(target, file);
    return os::flush(file);
  };
  if (target.empty()) {
    const FileDescriptor stream(os::open(path, os::Open::append));
    if (stream && write_all(stream.get(), pieces)) return {};
  } else if (std::error_code ignored; os::may_write(target)) {
    const bool exists = std::filesystem::exists(target, ignored);
    if (replace_file(target, pieces, exists ? os::Open::create_private : os::Open::create, seal))
      return {};
  }
  return system_error("cannot write ", os::to_utf8(path));
}

/// What `write(path)` writes to that path: for a library that can only save to a file.
template <class Write>
Result<Memory> capture_file(const Write& write) {
  const FileSizeSignalBlock no_signal;
  if (FileDescriptor file(os::open_in_memory()); file) {
    write(os::name_of(file.get()));
    return map_and_keep(std::move(file), {});
  }
  const Result<PrivateFolder> folder = PrivateFolder::make();
  STEPGRAPH_TRY(folder);
  const os::Path path = folder->path() / "captured";
  write(path);
  // Windows would not delete a file that is mapped.
  Result<std::vector<std::byte>> bytes = read_whole(path, unlimited);
  STEPGRAPH_TRY(bytes);
  const auto kept = std::make_shared<const std::vector<std::byte>>(std::move(*bytes));
  return Memory::wrap(std::span(*kept), kept);
}

}  // namespace stepgraph::detail
