// Memory that a file descriptor backs.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <utility>

#include "stepgraph/core/limits.hpp"
#include "stepgraph/core/memory.hpp"
#include "stepgraph/host/file_descriptor.hpp"
#include "stepgraph/host/scratch_files.hpp"

namespace stepgraph {

struct MapOptions {
  std::uint64_t offset = 0;          ///< Need not be a multiple of the page size.
  std::uint64_t length = unlimited;  ///< By default, to the end of the file.
  bool writable = false;             ///< Writes reach the file.
};

namespace detail {

struct Mapping {
  std::shared_ptr<const FileDescriptor> file;  // Null if it was not kept open.
  void* address = nullptr;
  std::size_t length = 0;

  ~Mapping() {
    if (address != nullptr) os::unmap(address, length);
  }
};

/// The memory has a file descriptor only if `kept` owns `file`.
inline Result<Memory> map(int file, MapOptions options,
                          std::shared_ptr<const FileDescriptor> kept = {}) {
  os::FileFacts facts;
  if (file < 0 || !os::describe(file, facts)) return system_error("cannot map a file");
  const u64 size = facts.size;
  if (options.length == unlimited && options.offset <= size) options.length = size - options.offset;
  if (add(options.offset, options.length) > size) {
    return Error(ErrorCode::invalid_argument, "the region at offset ", options.offset,
                 " lies outside a file of ", size, " bytes");
  }
  const u64 lead = options.offset % os::map_granularity();
  if (options.length + lead > most_host_bytes) {
    return Error(ErrorCode::out_of_memory, "cannot map ", options.length,
                 " bytes: that is more than this system can address");
  }
  const auto mapping = std::make_shared<Mapping>();
  mapping->file = std::move(kept);
  mapping->length = static_cast<std::size_t>(options.length + lead);
  std::byte* data = nullptr;
  if (options.length != 0) {
    mapping->address = os::map(file, options.offset - lead, mapping->length, options.writable);
    if (mapping->address == nullptr) return system_error("cannot map a file");
    data = static_cast<std::byte*>(mapping->address) + lead;
  }
  Memory memory = Memory::wrap(std::span(data, static_cast<std::size_t>(options.length)), mapping);
  memory.pool()->writable = options.writable;
  memory.pool()->is_mapped = true;
  memory.pool()->file = mapping->file ? file : -1;
  memory.pool()->file_offset = options.offset;
  return memory;
}

inline Result<Memory> map_and_keep(FileDescriptor file, MapOptions options) {
  const auto kept = std::make_shared<const FileDescriptor>(std::move(file));
  return map(kept->get(), options, kept);
}

/// Makes a nameless file of shared memory, or lengthens it. On Linux, no process can shorten it.
inline Status grow_shared_file(FileDescriptor& file, u64 bytes) {
  if (bytes > (std::min)(limits::tensor_bytes, most_host_bytes)) {
    return Error(ErrorCode::out_of_memory, "cannot allocate ", bytes, " bytes");
  }
  if (!file) file = FileDescriptor(os::open_in_memory());
  if (!file) {
    Result<FileDescriptor> scratch = open_scratch_file();
    STEPGRAPH_TRY(scratch);
    file = std::move(*scratch);
  }
  const FileSizeSignalBlock no_signal;
  if (!os::lengthen(file.get(), bytes)) {
    return system_error("cannot make ", bytes, " bytes of shared memory");
  }
  return {};
}

}  // namespace detail

/// The file must not shrink while it is mapped.
inline Result<Memory> map_file(const std::filesystem::path& path, MapOptions options = {}) {
  namespace os = detail::os;
  detail::FileDescriptor file(os::open(path, options.writable ? os::Open::update : os::Open::read));
  if (!file) return detail::system_error("cannot open ", os::to_utf8(path));
  return detail::map_and_keep(std::move(file), options);
}

/// Duplicates `descriptor`, so the caller may close it. On Windows it is the C runtime's.
inline Result<Memory> map_file_descriptor(int descriptor, MapOptions options = {}) {
  return detail::map_and_keep(detail::FileDescriptor::duplicate(descriptor), options);
}

/// Zeroed, page-aligned bytes that another process can map through `file_descriptor()`, and on
/// Linux cannot resize. They go away with their last user.
inline Result<Memory> shared_memory(std::uint64_t bytes) {
  detail::FileDescriptor file;
  STEPGRAPH_TRY(detail::grow_shared_file(file, bytes));
  detail::os::fix_length(file.get());
  return detail::map_and_keep(std::move(file), {.writable = true});
}

}  // namespace stepgraph
