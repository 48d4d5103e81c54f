// The library's calls to the operating system. os/ has a POSIX and a Windows side of each, and only
// they include the system's headers.
//
// A file is a descriptor: on Windows, the C runtime's. A function that fails returns false, null or
// -1, and `last_error()` says why. All are thread-safe.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "stepgraph/core/config.hpp"
#include "stepgraph/core/error.hpp"

namespace stepgraph::detail::os {

using Path = std::filesystem::path;

/// Of this thread's last call that failed. `close()`, `remove()` and `to_utf8()` leave it as it is.
STEPGRAPH_DECL Error last_error();

// Paths.

/// For a message or a file. Unlike `string()`, it loses no character and never throws.
STEPGRAPH_DECL std::string to_utf8(const Path& path);
STEPGRAPH_DECL Path from_utf8(std::string_view text);
/// Absolute, with every link followed. Empty if nothing is there.
STEPGRAPH_DECL Path real_path(const Path& path);
/// The name that a new file must take to replace `path`: where links lead, even if nothing is there
/// yet. Empty if that cannot be replaced: a pipe, a terminal, a folder or a circle of links.
STEPGRAPH_DECL Path name_to_replace(const Path& path);
/// True too if nothing is there.
STEPGRAPH_DECL bool may_write(const Path& path);
/// In one step, over any file that is there.
STEPGRAPH_DECL bool rename(const Path& from, const Path& to);
STEPGRAPH_DECL void remove(const Path& file);
/// Fails if the name is taken. Only its owner can enter it.
STEPGRAPH_DECL bool make_private_folder(const Path& path);
/// Closes a file or a folder to all but its owner.
STEPGRAPH_DECL bool make_private(const Path& path);

// Files. No child process inherits one, and no byte is translated.

enum class Open : u8 {
  read,            ///< It does not wait for a pipe's other end.
  update,          ///< Likewise, to read and write.
  append,          ///< To a file, a pipe or a terminal that is there.
  create,          ///< A new file to write, with the usual permissions.
  create_private,  ///< One that only its owner can open.
  create_scratch,  ///< One to read and write, which goes with its last descriptor or mapping.
};

struct FileFacts {
  bool is_regular = false;
  u64 size = 0;
};

STEPGRAPH_DECL int open(const Path& path, Open how);
/// A file with no name at any time, if the system and `folder` allow that.
STEPGRAPH_DECL int open_nameless(const Path& folder);
/// An empty file in memory that no process can shorten, if the system has such files.
STEPGRAPH_DECL int open_in_memory();
/// A name by which this process can open such a file again.
STEPGRAPH_DECL Path name_of(int file);
STEPGRAPH_DECL int duplicate(int file);
STEPGRAPH_DECL void close(int file);
STEPGRAPH_DECL bool describe(int file, FileFacts& facts);
/// How many bytes it read. 0 at the end.
STEPGRAPH_DECL i64 read(int file, std::span<std::byte> bytes, u64 offset);
/// How many bytes it wrote, at the file's position.
STEPGRAPH_DECL i64 write(int file, std::span<const std::byte> bytes);
/// Like `write()` with bytes of `from`, if the system can copy them by itself.
STEPGRAPH_DECL i64 send(int file, int from, u64 offset, std::size_t length);
STEPGRAPH_DECL bool seek(int file, u64 offset);
/// To `size`, with zeros. It may be mapped.
STEPGRAPH_DECL bool lengthen(int file, u64 size);
/// Keeps a file of `open_in_memory()` from growing. Nothing happens to another.
STEPGRAPH_DECL void fix_length(int file);
/// As far as it may, if `from` is there.
STEPGRAPH_DECL void copy_permissions(const Path& from, int to);
/// Waits until the content would outlast a power cut.
STEPGRAPH_DECL bool flush(int file);
/// Between these, a write by this thread past the limit on a file's size (`ulimit -f`) fails, where
/// it would end the process. Call the second if the first returns true. It keeps `last_error()`.
STEPGRAPH_DECL bool block_file_size_signal();
STEPGRAPH_DECL void unblock_file_size_signal();

// Descriptors to poll. Windows has none.

enum class Readiness : u8 { waiting, readable, closed };

/// `reader` becomes readable at `set_event(writer)`. They may be the same descriptor.
STEPGRAPH_DECL bool open_event(int& reader, int& writer);
STEPGRAPH_DECL void set_event(int writer);
STEPGRAPH_DECL bool can_poll();
/// `closed` if it has hung up or failed, with nothing to read.
STEPGRAPH_DECL Readiness poll(int file, int milliseconds);

// Memory.

/// A mapping's offset is a multiple of this.
STEPGRAPH_DECL u64 map_granularity();
/// It outlasts the descriptor. Writes reach the file. `length` is not 0.
STEPGRAPH_DECL void* map(int file, u64 offset, std::size_t length, bool writable);
/// They take no memory until they are written.
STEPGRAPH_DECL void* map_zeros(std::size_t length, bool writable);
STEPGRAPH_DECL void unmap(void* address, std::size_t length);
/// Takes the pages under these bytes of a mapped file out of resident memory. They stay readable.
STEPGRAPH_DECL void release_pages(std::span<std::byte> bytes);
STEPGRAPH_DECL void prefer_huge_pages(std::span<std::byte> bytes);

// The process and its processor.

STEPGRAPH_DECL u64 process_id();
/// One that no other process can foresee.
STEPGRAPH_DECL u32 random_number();
/// Whether a forked child will find zeros in these bytes of `map_zeros()`.
STEPGRAPH_DECL bool clear_on_fork(void* address, std::size_t length);
/// How many this process may use. Below 1 if that is not known.
STEPGRAPH_DECL int allowed_cores();
/// The processor's model and features, as this process sees them.
STEPGRAPH_DECL Text processor_identity();

}  // namespace stepgraph::detail::os

#ifndef STEPGRAPH_SEPARATE_COMPILATION
#include "stepgraph/host/impl/os.hpp"  // NOLINT(misc-header-include-cycle)
#endif
