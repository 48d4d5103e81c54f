// Many blocks of shared memory from few file descriptors.
#pragma once

#include <memory>
#include <mutex>

#include "stepgraph/host/mapped_memory.hpp"

namespace stepgraph::detail {

/// A file's bytes go back to the system with the last of its blocks. So the first blocks have a
/// file each, and only those of an unusually wide model share one. Thread-safe.
class SharedAllocator {
 public:
  Result<Memory> allocate(u64 bytes) {
    const std::scoped_lock lock(mutex_);
    if (++blocks_ <= own_files) return shared_memory(bytes);
    std::shared_ptr<FileDescriptor> file = file_.lock();
    if (!file || blocks_ % blocks_per_file == 0) {
      file_ = file = std::make_shared<FileDescriptor>();
      end_ = 0;
    }
    const u64 offset = round_up(end_, os::map_granularity());
    STEPGRAPH_TRY(grow_shared_file(*file, add(offset, bytes)));
    end_ = offset + bytes;
    return map(file->get(), {offset, bytes, true}, file);
  }

 private:
  static constexpr u64 own_files = 32;
  static constexpr u64 blocks_per_file = 64;

  std::mutex mutex_;
  u64 blocks_ = 0;
  std::weak_ptr<FileDescriptor> file_;
  u64 end_ = 0;
};

}  // namespace stepgraph::detail
