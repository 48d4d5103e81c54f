// Memory that a file descriptor backs.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "stepgraph/core/limits.hpp"
#include "stepgraph/core/memory.hpp"
#include "stepgraph/host/file_descriptor.hpp"

namespace stepgraph {

struct MapOptions {
  std::uint64_t offset = 0;          ///< Need not be a multiple of the page size.
  std::uint64_t length = unlimited;  ///< By default, to the end of the file.
  bool writable = false;             ///< Writes reach the file.
};

namespace detail {

struct Mapping {
  std::shared_ptr<const FileDescriptor> file;  // Null if it was not kept open.
  void* address = MAP_FAILED;
  std::size_t length = 0;

  ~Mapping() {
    if (address != MAP_FAILED) ::munmap(address, length);
  }
};

/// The memory has a file descriptor only if `kept` owns `file`.
inline Result<Memory> map(int file, MapOptions options,
                          std::shared_ptr<const FileDescriptor> kept = {}) {
  struct ::stat facts{};
  if (file < 0 || ::fstat(file, &facts) != 0) return system_error("cannot map a file");
  const auto size = static_cast<u64>(facts.st_size);
  if (options.length == unlimited && options.offset <= size) options.length = size - options.offset;
  if (add(options.offset, options.length) > size) {
    return Error(ErrorCode::invalid_argument, "the region at offset ", options.offset,
                 " lies outside a file of ", size, " bytes");
  }
  const u64 lead = options.offset % static_cast<u64>(::sysconf(_SC_PAGESIZE));
  const auto mapping = std::make_shared<Mapping>();
  mapping->file = std::move(kept);
  mapping->length = static_cast<std::size_t>(options.length + lead);
  std::byte* data = nullptr;
  if (options.length != 0) {
    mapping->address =
        ::mmap(nullptr, mapping->length, options.writable ? PROT_READ | PROT_WRITE : PROT_READ,
               MAP_SHARED, file, static_cast<::off_t>(options.offset - lead));
    if (mapping->address == MAP_FAILED) return system_error("cannot map a file");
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

/// Makes a nameless file of shared memory, or lengthens it. No process can shorten it.
inline Status grow_shared_file(FileDescriptor& file, u64 bytes) {
  if (bytes > limits::tensor_bytes) {
    return Error(ErrorCode::out_of_memory, "cannot allocate ", bytes, " bytes");
  }
  if (!file) file = FileDescriptor(::memfd_create("stepgraph", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  const FileSizeSignalBlock no_signal;
  if (!file || ::fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK) != 0 ||
      ::ftruncate(file.get(), static_cast<::off_t>(bytes)) != 0) {
    return system_error("cannot make ", bytes, " bytes of shared memory");
  }
  return {};
}

}  // namespace detail

/// The file must not shrink while it is mapped.
inline Result<Memory> map_file(const std::string& path, MapOptions options = {}) {
  const int access = options.writable ? O_RDWR : O_RDONLY;
  detail::FileDescriptor file(::open(path.c_str(), access | O_CLOEXEC | O_NONBLOCK));
  if (!file) return detail::system_error("cannot open ", path);
  return detail::map_and_keep(std::move(file), options);
}

/// Duplicates `descriptor`, so the caller may close it.
inline Result<Memory> map_file_descriptor(int descriptor, MapOptions options = {}) {
  return detail::map_and_keep(detail::FileDescriptor::duplicate(descriptor), options);
}

/// Zeroed, page-aligned bytes that another process can map through `file_descriptor()`, but not
/// resize. They have no name, so they go away with their last user.
inline Result<Memory> shared_memory(std::uint64_t bytes) {
  detail::FileDescriptor file;
  STEPGRAPH_TRY(detail::grow_shared_file(file, bytes));
  ::fcntl(file.get(), F_ADD_SEALS, F_SEAL_GROW);
  return detail::map_and_keep(std::move(file), {.writable = true});
}

}  // namespace stepgraph
