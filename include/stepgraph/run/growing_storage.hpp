// The storage behind a slot that is not in an arena.
#pragma once

#include "stepgraph/device/slot_calls.hpp"
#include "stepgraph/host/shared_allocator.hpp"
#include "stepgraph/run/dynamic_temporaries.hpp"
#include "stepgraph/run/erased_device.hpp"

namespace stepgraph::detail {

/// On the host, or in a device's own memory.
struct SpaceAllocator {
  const ErasedDevice* driver = nullptr;
  std::shared_ptr<SharedAllocator> shared{};  // For one that allocates many blocks.

  Result<Memory> allocate(u64 bytes, MemoryPreference preference) const {
    if (driver != nullptr) return allocate_on(*driver, bytes);
    if (shared && HostAllocator::is_shared(preference)) return shared->allocate(bytes);
    return HostAllocator::allocate(bytes, preference);
  }
};

using Temporaries = DynamicTemporaries<SpaceAllocator>;

/// Bytes in a device's own memory that cannot grow. A tensor takes there what the device says.
class FixedStorage final : public Storage {
 public:
  explicit FixedStorage(const ErasedDevice* driver) : driver_(driver) {}

  u64 stored(const Slot& slot) const override {
    return slot.sized ? driver_->stored_size(slot.info->element, slot.shape()) : 0;
  }

  Status fit(Slot& slot, u64 /*keep*/) override {
    return stored(slot) <= slot.capacity ? Status() : too_small(slot, slot.capacity);
  }

 private:
  const ErasedDevice* driver_;
};

/// A buffer of the caller's. Only a plain one on the host has no `memory`.
struct UserBuffer {
  bool bound = false;
  void* data = nullptr;
  u64 capacity = 0;
  Memory memory{};

  void place(Slot& slot) const {
    point(slot, memory, 0, capacity);
    slot.data = data;
  }
};

/// The caller's buffer while there is one and it is large enough; or else a dynamic temporary.
class GrowingStorage final : public Storage {
 public:
  Temporaries* temporaries = nullptr;  // If null, the caller's buffer is all there is.
  Temporaries::Handle handle;
  const ErasedDevice* driver = nullptr;  // Null on the host.
  const UserBuffer* given = nullptr;

  u64 stored(const Slot& slot) const override {
    if (driver == nullptr || !slot.sized) return slot.length;
    return driver->stored_size(slot.info->element, slot.shape());
  }

  Status fit(Slot& slot, u64 keep) override {
    const u64 bytes = stored(slot);
    if (given != nullptr && bytes <= given->capacity) {
      given->place(slot);
      return {};
    }
    if (temporaries == nullptr) return too_small(slot, given->capacity);
    const void* const old_data = slot.data;
    const bool moves = keep != 0 && bytes > memory().size();
    const Memory old_memory = moves ? memory() : Memory();
    const Status status = reserve(bytes);
    point(slot, memory(), 0, memory().size());
    if (status && slot.data != old_data) copy_bytes(slot.data, old_data, keep);
    return status;
  }

  Status reserve(u64 bytes) const {
    temporaries->redeclare(handle, bytes);
    return temporaries->allocate(handle);
  }
  const Memory& memory() const { return temporaries->lookup(handle); }
  void release() const { temporaries->release(handle); }
};

}  // namespace stepgraph::detail
