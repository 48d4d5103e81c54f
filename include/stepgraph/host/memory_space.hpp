// The identity of a device's own memory, and the weights that are in it.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "stepgraph/core/memory.hpp"
#include "stepgraph/model/graph.hpp"

namespace stepgraph {

/// A device with its own memory holds one. Copies are the same space, so a `Memory` or a weight in
/// it serves every plan and every device that has a copy. Thread-safe.
class MemorySpace {
 public:
  /// An arena that is larger than `largest_allocation` is split into several banks.
  explicit MemorySpace(std::uint64_t largest_allocation = unlimited) : state_(new State) {
    state_->largest_allocation = largest_allocation;
  }

  /// With banks of these capacities, fastest first. The last may be `unlimited`.
  static MemorySpace with_banks(std::vector<std::uint64_t> capacities,
                                std::uint64_t largest_allocation = unlimited) {
    MemorySpace space(largest_allocation);
    space.state_->banks = std::move(capacities);
    return space;
  }

  /// `bytes` of this space, which `Memory::handle()` names as `buffer.get()`. The device makes
  /// every `Memory` that `allocate()` returns this way; a caller may do so for a buffer of theirs.
  Memory adopt(std::shared_ptr<void> buffer, std::uint64_t bytes) const {
    auto* pool = new detail::Pool;
    pool->size = bytes;
    pool->handle = buffer.get();
    pool->owner = std::move(buffer);
    pool->space = detail::Shared<const detail::Counted>(state_.get());
    return Memory(pool);
  }

  bool contains(const Memory& memory) const {
    return memory && memory.pool()->space.get() == state_.get();
  }
  std::uint64_t largest_allocation() const { return state_->largest_allocation; }
  std::span<const std::uint64_t> banks() const { return state_->banks; }
  /// For the library.
  const void* identity() const { return state_.get(); }

  /// The copy of `constant` in this space. `upload()` returns it, as a whole new pool, and
  /// is not called while an earlier copy is still held. Hold the result no longer than the model.
  template <class Upload>
  Result<Memory> resident(Operand constant, const Upload& upload) const {
    const ShapeView shape = constant.shape();
    Key key{constant.values().data(), constant.type().element_type(), {shape.begin(), shape.end()}};
    const std::scoped_lock uploading(state_->uploading);
    if (Memory found = state_->find(key)) return found;
    Result<Memory> made = upload();
    if (!made || !*made) return made;
    // The entry goes with a pool of its own, which also keeps the constant's address from reuse.
    Memory result = adopt_resident(*made, constant.memory());
    state_->remember(key, result.pool());
    result.on_release(
        [state = state_, key = std::move(key), pool = result.pool()] { state->forget(key, pool); });
    return result;
  }

 private:
  using Key = std::tuple<const void*, ElementType, std::vector<std::int64_t>>;

  struct State : detail::Counted {
    std::uint64_t largest_allocation = unlimited;
    std::vector<std::uint64_t> banks;
    std::mutex uploading;
    std::mutex mutex;
    std::map<Key, detail::Pool*> weights;

    Memory find(const Key& key) {
      const std::scoped_lock lock(mutex);
      const auto entry = weights.find(key);
      if (entry == weights.end() || !entry->second->try_retain()) return {};
      Memory found(entry->second);
      entry->second->release();
      return found;
    }
    void remember(const Key& key, detail::Pool* pool) {
      const std::scoped_lock lock(mutex);
      weights[key] = pool;
    }
    void forget(const Key& key, const detail::Pool* pool) {
      const std::scoped_lock lock(mutex);
      const auto entry = weights.find(key);
      if (entry != weights.end() && entry->second == pool) weights.erase(entry);
    }
  };

  Memory adopt_resident(const Memory& copy, const Memory& original) const {
    const auto both = std::make_shared<std::pair<Memory, Memory>>(copy, original);
    return adopt(std::shared_ptr<void>(both, copy.handle()), copy.size());
  }

  detail::Shared<State> state_;
};

}  // namespace stepgraph
