// The storage behind slots, and the pool that it comes from.
#pragma once

#include <memory>

#include "stepgraph/device/argument.hpp"
#include "stepgraph/device/slot_calls.hpp"
#include "stepgraph/host/shared_allocator.hpp"
#include "stepgraph/run/dynamic_temporaries.hpp"
#include "stepgraph/run/erased_device.hpp"
#include "stepgraph/schedule/records.hpp"

namespace stepgraph::detail {

/// On the host, or in a device's own memory.
struct SpaceAllocator {
  const ErasedDevice* device = nullptr;
  std::shared_ptr<SharedAllocator> shared{};  // For one that allocates many blocks.
  u32 bank = none;

  Result<Memory> allocate(u64 bytes, MemoryPreference preference) const {
    if (device != nullptr) return allocate_on(*device, bytes, bank);
    if (shared && HostAllocator::is_shared(preference)) return shared->allocate(bytes);
    return HostAllocator::allocate(bytes, preference);
  }
};

using Temporaries = DynamicTemporaries<SpaceAllocator>;

/// Bytes in a device's own memory that cannot grow. A tensor takes there what the device says.
class FixedStorage final : public Storage {
 public:
  explicit FixedStorage(const ErasedDevice* device) : device_(device) {}

  u64 stored(const Slot& slot) const override {
    return slot.sized ? device_->stored_size(slot.info->element, slot.shape()) : 0;
  }

  Status fit(Slot& slot, u64 /*keep*/) override {
    return stored(slot) <= slot.capacity ? Status() : too_small(slot, slot.capacity);
  }

 private:
  const ErasedDevice* device_;
};

/// Only a plain one on the host has no `memory`.
struct UserBuffer {
  bool bound = false;
  void* data = nullptr;
  u64 capacity = 0;
  Memory memory{};

  void place(Slot& slot) const {
    point(slot, memory, 0, capacity);
    slot.data = data;
    if (memory.data() != nullptr) slot.offset += address_of(data) - address_of(memory.data());
  }
};

/// The user's buffer while there is one and it is large enough; or else a dynamic temporary.
class GrowingStorage final : public Storage {
 public:
  Temporaries* temporaries = nullptr;
  Temporaries::Handle handle;
  const ErasedDevice* device = nullptr;  // Null on the host.
  const UserBuffer* buffer = nullptr;

  u64 stored(const Slot& slot) const override {
    if (device == nullptr || !slot.sized) return slot.length;
    return device->stored_size(slot.info->element, slot.shape());
  }

  Status fit(Slot& slot, u64 keep) override {
    const u64 bytes = stored(slot);
    if (buffer != nullptr && bytes <= buffer->capacity) {
      buffer->place(slot);
      return {};
    }
    const void* const old_data = slot.data;
    const bool moves = keep != 0 && bytes > memory().size();
    const Memory old_memory = moves ? memory() : Memory();
    const Status status = reserve(bytes);
    point(slot, memory(), 0, memory().size());
    if (status && slot.data != old_data) copy_bytes(slot.data, old_data, keep);
    return status;
  }

  bool adopt(Slot& slot, const Memory& value) override {
    if (device != nullptr || buffer != nullptr) return false;
    temporaries->redeclare(handle, slot.length);
    if (!temporaries->adopt(handle, value)) return false;
    point(slot, memory(), 0, memory().size());
    return true;
  }

  Status reserve(u64 bytes) const {
    temporaries->redeclare(handle, bytes);
    return temporaries->allocate(handle);
  }
  const Memory& memory() const { return temporaries->lookup(handle); }
  void release() const { temporaries->release(handle); }
};

/// Bytes of the host's address space, or of one pool in a device's own memory.
struct ByteRange {
  const void* pool = nullptr;
  u64 start = 0;
  u64 length = 0;

  static ByteRange of(const Memory& memory, u64 bytes) {
    if (memory.is_on_host()) return {nullptr, address_of(memory.data()), bytes};
    return {memory.pool_id(), memory.offset(), bytes};
  }
  static ByteRange of(const UserBuffer& buffer, u64 bytes) {
    if (buffer.memory.is_on_host()) return {nullptr, address_of(buffer.data), bytes};
    return of(buffer.memory, bytes);
  }
  bool overlaps(ByteRange other) const {
    return pool == other.pool && intersect(start, length, other.start, other.length);
  }
};

/// All that the library allocates for an executor, in every memory space. Executors that take turns
/// may share one: each must then point its slots anew before it runs.
class StoragePool {
 public:
  /// What is declared from now on may use the blocks of what was declared before.
  void next_turn() {
    turn_start_ = turn_end_ == unlimited ? 0 : turn_end_;
    turn_end_ = turn_start_ + none;
  }

  /// `life` is in ticks; by default it is the whole turn. Declaring moves the blocks' `Memory`s.
  GrowingStorage declare(const ErasedDevice* device, MemoryPreference preference, u64 likely_length,
                         Range life = {0, none}, u32 bank = none) {
    GrowingStorage storage;
    storage.device = device;
    storage.temporaries = &space_of(device, device == nullptr ? none : bank);
    storage.handle = storage.temporaries->declare(
        {.preference = preference,
         .first_use = turn_start_ + life.begin,
         .end_of_use = life.end == none ? turn_end_ : turn_start_ + life.end,
         .likely_length = likely_length});
    return storage;
  }

  bool overlaps(ByteRange extent) const {
    const auto in = [&](const Memory& block) {
      return extent.overlaps(ByteRange::of(block, block.size()));
    };
    for (const Space& space : spaces_) {
      if (space.temporaries->any_block(in)) return true;
    }
    return false;
  }

  u64 allocated_bytes() const {
    u64 total = 0;
    for (const Space& space : spaces_) total += space.temporaries->allocated_bytes();
    return total;
  }

 private:
  struct Space {
    const ErasedDevice* device;
    u32 bank;
    std::unique_ptr<Temporaries> temporaries;
  };

  Temporaries& space_of(const ErasedDevice* device, u32 bank) {
    for (const Space& space : spaces_) {
      if (space.device == device && space.bank == bank) return *space.temporaries;
    }
    const SpaceAllocator allocator{device, std::make_shared<SharedAllocator>(), bank};
    spaces_.push_back({device, bank, std::make_unique<Temporaries>(allocator)});
    return *spaces_.back().temporaries;
  }

  Vector<Space> spaces_;
  u64 turn_start_ = 0;
  u64 turn_end_ = unlimited;
};

/// Room on the host for a copy of a slot's value. It must not move once it is declared.
struct HostCopy {
  Slot slot;
  GrowingStorage storage;
  Shape sizes;

  void declare(const Slot& original, StoragePool& pool) {
    storage = pool.declare(nullptr, {}, 0);
    slot = original;
    slot.storage = &storage;
    if (!slot.info->fixed) slot.sizes = slot.own_sizes = &sizes[0];
  }
};

}  // namespace stepgraph::detail
