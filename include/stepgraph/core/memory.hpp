// Bytes with a shared owner, on the host or on a device.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <span>
#include <type_traits>
#include <utility>

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/result.hpp"
#include "stepgraph/core/shared.hpp"

namespace stepgraph {

/// What a device wants of the memory that the library lays out for it. The caller's buffers and
/// the model's constants are passed as they are.
struct MemoryPreference {
  std::uint64_t alignment = 1;  ///< A power of two.
  std::uint64_t padding = 1;    ///< Lengths are rounded up to a multiple of this power of two.
  bool shareable = false;       ///< With a file descriptor, so that another process can map it.

  /// The preference that meets both.
  friend constexpr MemoryPreference operator|(MemoryPreference a, MemoryPreference b) {
    return {a.alignment > b.alignment ? a.alignment : b.alignment,
            a.padding > b.padding ? a.padding : b.padding, a.shareable || b.shareable};
  }
  friend constexpr bool operator==(MemoryPreference, MemoryPreference) = default;
};

namespace detail {

/// What every region of one allocation shares.
class Pool : public Counted {
 public:
  struct Listener {
    virtual ~Listener() = default;
    virtual void released() = 0;
    Listener* next = nullptr;
  };

  std::byte* data = nullptr;
  u64 size = 0;
  bool writable = true;
  bool is_mapped = false;  // From a file, whether or not that is still open.
  int file = -1;
  u64 file_offset = 0;
  void* handle = nullptr;
  Shared<const Counted> space;  // Null for the host.
  std::shared_ptr<const void> owner;
  std::atomic<Listener*> listeners{nullptr};

  ~Pool() override {
    for (Listener* next = listeners.load(); next != nullptr;) {
      const std::unique_ptr<Listener> listener(std::exchange(next, next->next));
      listener->released();
    }
  }
};

}  // namespace detail

/// A region of a pool: the caller's buffer, the heap, a mapped file, shared memory, or a device's
/// own memory. Copies share the pool, which goes away with the last of them. Thread-safe.
class Memory {
 public:
  constexpr Memory() = default;
  explicit Memory(detail::Pool* pool) : pool_(pool), size_(pool->size) {}

  /// Uninitialised bytes from the heap. `alignment` is a power of two.
  static Result<Memory> allocate(std::uint64_t bytes, std::uint64_t alignment = 64) {
    const auto aligned = static_cast<std::align_val_t>(alignment);
    constexpr std::uint64_t most = sizeof(void*) < 8 ? detail::most_host_bytes : unlimited / 4;
    void* data = detail::add(bytes, alignment) <= most
                     ? ::operator new(static_cast<std::size_t>(bytes), aligned, std::nothrow)
                     : nullptr;
    if (data == nullptr)
      return Error(ErrorCode::out_of_memory, "cannot allocate ", bytes, " bytes");
    return wrap(std::span(static_cast<std::byte*>(data), static_cast<std::size_t>(bytes)),
                std::shared_ptr<void>(data, [aligned](void* p) { ::operator delete(p, aligned); }));
  }

  /// The caller's buffer, which `owner` keeps alive, or else the caller. Read-only if `T` is const.
  template <class T, std::size_t Extent>
  static Memory wrap(std::span<T, Extent> buffer, std::shared_ptr<const void> owner = {}) {
    auto* pool = new detail::Pool;
    pool->data =
        static_cast<std::byte*>(const_cast<void*>(static_cast<const void*>(buffer.data())));
    pool->size = buffer.size_bytes();
    pool->writable = !std::is_const_v<T>;
    pool->owner = std::move(owner);
    return Memory(pool);
  }

  Result<Memory> region(std::uint64_t offset, std::uint64_t length) const {
    if (offset > size_ || length > size_ - offset) {
      return Error(ErrorCode::invalid_argument, length, " bytes at offset ", offset,
                   " lie outside a memory of ", size_, " bytes");
    }
    Memory result = *this;
    result.offset_ += offset;
    result.size_ = length;
    return result;
  }

  constexpr explicit operator bool() const { return static_cast<bool>(pool_); }
  constexpr std::uint64_t size() const { return size_; }
  /// Where this region starts in its pool.
  constexpr std::uint64_t offset() const { return offset_; }
  /// The region's first byte. Null for a device's own memory.
  constexpr std::byte* data() const {
    return pool_ && pool_->data != nullptr ? pool_->data + offset_ : nullptr;
  }
  bool is_writable() const { return pool_ && pool_->writable; }
  bool is_on_host() const { return !pool_ || !pool_->space; }

  /// The whole pool that this is a region of.
  Memory whole() const { return pool_ ? Memory(pool_.get()) : Memory(); }
  /// The same for all regions of a pool. Another pool may take it once this one is released.
  const void* pool_id() const { return pool_.get(); }
  /// The pool's file descriptor, or -1, and where in that file the pool starts.
  int file_descriptor() const { return pool_ ? pool_->file : -1; }
  std::uint64_t file_offset() const { return pool_ ? pool_->file_offset : 0; }
  /// What a device gave to `MemorySpace::adopt()`.
  void* handle() const { return pool_ ? pool_->handle : nullptr; }

  /// Calls `function()` just before the pool goes away, on the thread that lets go of it last. A
  /// device that has mapped the pool unmaps it there. `function` must not hold the pool, or throw.
  template <class Function>
  void on_release(Function function) const {
    struct Call : detail::Pool::Listener {
      explicit Call(Function&& given) : call(std::move(given)) {}
      void released() override { call(); }
      Function call;
    };
    if (!pool_) return;
    detail::Pool::Listener* listener = new Call(std::move(function));
    listener->next = pool_->listeners.load();
    while (!pool_->listeners.compare_exchange_weak(listener->next, listener)) {
    }
  }

  /// For the library.
  detail::Pool* pool() const { return pool_.get(); }

 private:
  detail::Shared<detail::Pool> pool_;
  std::uint64_t offset_ = 0;
  std::uint64_t size_ = 0;
};

namespace detail {

/// `memory` is on the host.
inline std::span<std::byte> bytes_in(const Memory& memory) {
  return {memory.data(), static_cast<std::size_t>(memory.size())};
}

}  // namespace detail

}  // namespace stepgraph
