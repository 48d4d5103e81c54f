// A tensor in a pool of its own, between margins that show a stray write.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>

#include "stepgraph/run/growing_storage.hpp"
#include "stepgraph/testing/conformance/values.hpp"

namespace stepgraph::detail::conformance {

struct Guarding {
  const ErasedDevice* device = nullptr;  ///< Whose own memory it is in. Null for the host.
  MemoryPreference preference{};
  bool barely_aligned = false;  ///< At an odd multiple of the alignment.
  bool plain_buffer = false;    ///< As a caller's: with no pool, and null when it is empty.
  std::byte poison{};
  ElementType filler = ElementType::u8;  ///< One that the device can copy.
};

/// A device's own memory is reached only through its copies, and its layout is unknown. So the
/// whole pool is copied as one long tensor, and compared after the same bytes have been wiped in
/// it.
class GuardedTensor final : public Storage {
 public:
  Slot slot;

  GuardedTensor(const OperandInfo& info, const Guarding& how) : how_(how) {
    slot.info = &info;
    slot.sizes = sizes_.data();
    slot.storage = this;
  }
  GuardedTensor(const GuardedTensor&) = delete;
  GuardedTensor& operator=(const GuardedTensor&) = delete;

  bool is_on_host() const { return how_.device == nullptr; }

  void fix_shape(ShapeView shape) {
    std::ranges::copy(shape, sizes_.begin());
    slot.rank = count(shape);
    slot.length = byte_count(slot.info->element, element_count(shape));
  }
  void forget_shape() {
    fix_shape({});
    slot.own_sizes = sizes_.data();
    slot.length = 0;
    slot.sized = false;
  }
  /// Scratch has bytes, but no layout.
  void make_scratch(u64 bytes) {
    slot.length = bytes;
    is_scratch_ = true;
  }

  u64 stored(const Slot& /*slot*/) const override {
    if (is_on_host() || is_scratch_ || !slot.sized) return slot.length;
    return how_.device->stored_size(slot.info->element, slot.shape());
  }

  /// A device may call this in the middle of its work, so it makes no copy on the device.
  Status fit(Slot& /*slot*/, u64 /*keep*/) override {
    if (pool_ && stored(slot) <= slot.capacity) return {};
    const u64 capacity = padded(stored(slot));
    const u64 step =
        std::max<u64>(how_.preference.alignment, natural_alignment(slot.info->element));
    const u64 unit = (std::max)(2 * step, margin);
    offset_ = unit + (how_.barely_aligned ? step : 0);
    if (!is_on_host() && !how_.device->space()->allows_offsets()) offset_ = 0;
    u64 total = offset_ + capacity + margin;
    if (!is_on_host()) total = filler_bytes(offset_ + filler_bytes(capacity) + margin);
    Result<Memory> pool = SpaceAllocator{how_.device}.allocate(
        total, {.alignment = unit, .shareable = how_.preference.shareable});
    STEPGRAPH_TRY(pool);
    pool_ = std::move(*pool);
    point(slot, pool_, offset_, capacity);
    if (how_.plain_buffer) {
      slot.pool = &no_memory;
      slot.offset = 0;
      if (capacity == 0) slot.data = nullptr;
    }
    if (is_on_host()) std::fill_n(pool_.data(), pool_.size(), how_.poison);
    armed_ = is_on_host();
    return {};
  }

  /// Whether its margins have been poisoned since it last moved.
  bool is_armed() const { return armed_; }

  /// Makes room, and poisons it unless it is armed already.
  Status arm() {
    STEPGRAPH_TRY(fit(slot, 0));
    if (armed_) return {};
    Bytes poison;
    STEPGRAPH_TRY(copy_filler(true, 0, offset_ + filler_bytes(slot.capacity) + margin, poison));
    STEPGRAPH_TRY(read_margins(margins_));
    armed_ = true;
    return {};
  }

  /// On the host, with its padding.
  Result<Bytes> contents() {
    if (is_on_host()) return Bytes(pool_.data() + offset_, pool_.data() + offset_ + slot.capacity);
    Bytes bytes(to_size(slot.length));
    Slot from = slot;
    STEPGRAPH_TRY(copy(false, from, bytes));
    return bytes;
  }

  /// This may spoil the contents.
  Result<bool> margins_are_intact() {
    if (!is_on_host()) {
      Bytes now;
      STEPGRAPH_TRY(read_margins(now));
      return now == margins_;
    }
    const auto is_poison = [&](std::byte byte) { return byte == how_.poison; };
    std::byte* const start = pool_.data();
    return std::all_of(start, start + offset_, is_poison) &&
           std::all_of(start + offset_ + slot.capacity, start + pool_.size(), is_poison);
  }

 private:
  static constexpr u64 margin = 1024;

  u64 padded(u64 bytes) const { return round_up(bytes, how_.preference.padding); }
  u64 stored_filler(i64 length) const {
    return how_.device->stored_size(how_.filler, {&length, 1});
  }

  /// The fewest elements that take `bytes` on the device.
  i64 filler_length(u64 bytes) const {
    i64 low = 0;
    auto high = static_cast<i64>(8 * bytes);
    while (low < high) {
      const i64 middle = low + ((high - low) / 2);
      if (stored_filler(middle) < bytes) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }
  u64 filler_bytes(u64 bytes) const { return padded(stored_filler(filler_length(bytes))); }

  Status copy(bool upload, Slot& there, Bytes& bytes) const {
    Slot here = there;
    here.storage = nullptr;
    point(here, no_memory, 0, bytes.size());
    here.data = bytes.data();
    FixedStorage room(how_.device);
    there.storage = &room;
    const Status status =
        transfer(*how_.device, upload, upload ? here : there, upload ? there : here, RunContext());
    there.storage = nullptr;
    return status;
  }

  /// Uploads poison, or downloads to `bytes`, over at least `extent` bytes of the pool.
  Status copy_filler(bool upload, u64 offset, u64 extent, Bytes& bytes) const {
    const i64 length = filler_length(extent);
    const OperandInfo info{slot.info->source, how_.filler, true, {true, {&length, 1}, &length}};
    bytes.assign(to_size(byte_count(how_.filler, static_cast<u64>(length))), how_.poison);
    Slot there{.length = bytes.size(), .sizes = &length, .rank = 1, .info = &info};
    point(there, pool_, offset, filler_bytes(extent));
    return copy(upload, there, bytes);
  }

  Status read_margins(Bytes& bytes) const {
    if (slot.capacity != 0) STEPGRAPH_TRY(copy_filler(true, offset_, slot.capacity, bytes));
    return copy_filler(false, 0, offset_ + filler_bytes(slot.capacity) + margin, bytes);
  }

  Guarding how_;
  std::array<i64, limits::rank> sizes_{};
  Memory pool_;
  u64 offset_ = 0;
  Bytes margins_;  // Of a pool on a device.
  bool is_scratch_ = false;
  bool armed_ = false;
};

}  // namespace stepgraph::detail::conformance
