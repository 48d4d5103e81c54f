// Memory for operands whose size is known only when running.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "stepgraph/core/memory.hpp"
#include "stepgraph/core/source_operand_map.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/host/mapped_memory.hpp"
#include "stepgraph/host/pages.hpp"

namespace stepgraph {

template <class A>
concept MemoryAllocator = requires(A& allocator, std::uint64_t bytes, MemoryPreference preference) {
  { allocator.allocate(bytes, preference) } -> std::same_as<Result<Memory>>;
};

struct HostAllocator {
  /// Shared memory starts on a page, and so can meet no stricter alignment.
  static bool is_shared(MemoryPreference preference) {
    return preference.shareable && preference.alignment <= 4096;
  }

  static Result<Memory> allocate(std::uint64_t bytes, MemoryPreference preference) {
    if (is_shared(preference)) return shared_memory(bytes);
    return detail::allocate_for_tensors(bytes,
                                        (preference | MemoryPreference{.alignment = 64}).alignment);
  }
};

struct TemporaryOptions {
  std::uint64_t length = 0;  ///< To begin with.
  MemoryPreference preference{};
  /// It is alive over [first_use, end_of_use), in any unit of time.
  std::uint64_t first_use = 0;
  std::uint64_t end_of_use = unlimited;
  /// Only to choose which temporaries share memory.
  std::uint64_t likely_length = 0;
};

/// Temporaries that are never alive together share a block, which is chosen when they are declared
/// and only ever grows. So lengths that have been seen once need no allocation again, in whatever
/// order they come. Temporaries of different blocks may be used from different threads.
template <MemoryAllocator Allocator = HostAllocator>
class DynamicTemporaries {
 public:
  /// Names a temporary without a search.
  using Handle = Index<struct HandleTag>;

  explicit DynamicTemporaries(Allocator allocator = {}) : allocator_(std::move(allocator)) {}

  /// Declaring them in order of first use gives the most sharing.
  Result<Handle> declare(SourceOperandIndex operand, const TemporaryOptions& options = {}) {
    if (find(operand)) return Error(ErrorCode::invalid_argument, "a temporary is declared twice");
    return handles_[operand] = declare(options);
  }

  /// A temporary that has no operand of its own.
  Handle declare(const TemporaryOptions& options) {
    const std::size_t index = choose_block(options);
    if (index == blocks_.size()) blocks_.emplace_back();
    Block& block = blocks_[index];
    if ((block.preference | options.preference) != block.preference) block.clear();
    block.preference = block.preference | options.preference;
    block.free_from = options.end_of_use;
    if (options.likely_length > block.likely_length) block.likely_length = options.likely_length;
    temporaries_.push_back({index, options.length});
    return Handle(detail::count(temporaries_) - 1);
  }

  std::optional<Handle> find(SourceOperandIndex operand) const {
    const Handle* handle = handles_.find(operand);
    return handle != nullptr ? std::optional(*handle) : std::nullopt;
  }

  /// Returns whether the length changed. Call `allocate()` before using it.
  bool redeclare(Handle handle, std::uint64_t length) {
    return std::exchange(temporaries_[handle.value()].length, length) != length;
  }

  /// Makes room for the declared length. A block that grows loses its contents, and grows by at
  /// least half, so that many small increases take linear time.
  Status allocate(Handle handle) {
    const Temporary& temporary = temporaries_[handle.value()];
    Block& block = blocks_[temporary.block];
    if (block.adopted) block.adopted = {};
    return temporary.length <= block.memory.size() ? Status() : grow(block, temporary.length);
  }

  /// In place of `allocate()`: lets `value`, which is on the host, stand for the block until that
  /// is next allocated. So a block holds at most one, and keeps its own room for later. Returns
  /// false unless `value` meets the block's preference.
  bool adopt(Handle handle, const Memory& value) {
    const Temporary& temporary = temporaries_[handle.value()];
    Block& block = blocks_[temporary.block];
    const MemoryPreference wanted = block.preference;
    const bool suits = reinterpret_cast<std::uintptr_t>(value.data()) % wanted.alignment == 0 &&
                       value.size() >= detail::round_up(temporary.length, wanted.padding) &&
                       !wanted.shareable;
    if (suits) block.adopted = value;
    return suits;
  }

  /// Its block: at least its length, padded, after `allocate()`. The reference lasts until the
  /// next `declare()`.
  const Memory& lookup(Handle handle) const {
    const Block& block = blocks_[temporaries_[handle.value()].block];
    return block.adopted ? block.adopted : block.memory;
  }
  /// Null unless it is declared, and has room for its length.
  const Memory* lookup(SourceOperandIndex operand) const {
    const std::optional<Handle> handle = find(operand);
    return handle && length(*handle) <= lookup(*handle).size() ? &lookup(*handle) : nullptr;
  }
  std::uint64_t length(Handle handle) const { return temporaries_[handle.value()].length; }

  /// Gives its block back to the allocator.
  void release(Handle handle) { blocks_[temporaries_[handle.value()].block].clear(); }

  std::uint64_t allocated_bytes() const {
    std::uint64_t total = 0;
    for (const Block& block : blocks_) total += block.memory.size() + block.adopted.size();
    return total;
  }

  /// Whether `holds(memory)` for one of the blocks.
  template <class Predicate>
  bool any_block(const Predicate& holds) const {
    for (const Block& block : blocks_) {
      if (holds(block.memory) || (block.adopted && holds(block.adopted))) return true;
    }
    return false;
  }

 private:
  struct Block {
    Memory memory;
    Memory adopted;
    MemoryPreference preference;
    std::uint64_t free_from = 0;
    std::uint64_t likely_length = 0;

    void clear() { memory = adopted = {}; }
  };
  struct Temporary {
    std::size_t block;
    std::uint64_t length;
  };

  /// The free block nearest in likely length. One that lives for good shares with none.
  std::size_t choose_block(const TemporaryOptions& options) const {
    std::size_t best = blocks_.size();
    std::uint64_t best_distance = unlimited;
    for (std::size_t i = 0; i < blocks_.size() && options.end_of_use != unlimited; ++i) {
      const std::uint64_t a = blocks_[i].likely_length;
      const std::uint64_t b = options.likely_length;
      const std::uint64_t distance = a > b ? a - b : b - a;
      if (blocks_[i].free_from > options.first_use || distance >= best_distance) continue;
      best = i;
      best_distance = distance;
    }
    return best;
  }

  Status grow(Block& block, std::uint64_t length) {
    const std::uint64_t generous = block.memory.size() + (block.memory.size() / 2);
    const auto request = [&](std::uint64_t bytes) {
      return detail::guarded(ErrorCode::out_of_memory, [&] {
        return allocator_.allocate(detail::round_up(bytes, block.preference.padding),
                                   block.preference);
      });
    };
    block.memory = {};
    Result<Memory> memory = request(generous > length ? generous : length);
    if (!memory && generous > length) memory = request(length);
    if (!memory) return std::move(memory).error();
    block.memory = std::move(*memory);
    return {};
  }

  Allocator allocator_;
  detail::Vector<Block> blocks_;
  detail::Vector<Temporary> temporaries_;
  SourceOperandMap<Handle, SparseStorage> handles_;
};

}  // namespace stepgraph
