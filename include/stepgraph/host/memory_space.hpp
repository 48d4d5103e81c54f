// The identity of a device's own memory, and the weights that are in it.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "stepgraph/core/memory.hpp"
#include "stepgraph/host/content.hpp"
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

  /// For a memory in which a tensor is a whole buffer: its `offset()` is always 0.
  static MemorySpace without_offsets(std::vector<std::uint64_t> capacities = {},
                                     std::uint64_t largest_allocation = unlimited) {
    MemorySpace space = with_banks(std::move(capacities), largest_allocation);
    space.state_->allows_offsets = false;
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
  bool allows_offsets() const { return state_->allows_offsets; }
  /// For the library.
  const void* identity() const { return state_.get(); }

  /// The copy of `constant` in this space. `upload()` returns it, as a whole new pool, and is not
  /// called while the copy of a constant with the same type and bytes is still held, from whichever
  /// model, unless that has fewer than `least_bytes`. Hold the result no longer than the model.
  template <class Upload>
  Result<Memory> resident(Operand constant, const Upload& upload,
                          std::uint64_t least_bytes = 0) const {
    const detail::Content content{constant.type().element_type(), constant.values()};
    const std::scoped_lock uploading(state_->uploading);
    Result<Memory> copy = Memory();
    if (Memory found = state_->find(content, constant.type(), least_bytes, *copy)) return found;
    if (!*copy) copy = upload();
    if (!copy || !*copy) return copy;
    // Each constant gets an entry and a pool of its own, since its bytes may go with its model.
    Memory result = adopt_resident(*copy, constant.memory());
    const auto entry = state_->remember(content, {constant.type(), *copy, result.pool()});
    result.on_release([state = state_, entry] { state->forget(entry); });
    return result;
  }

 private:
  struct Weight {
    TensorType type;
    Memory copy;
    detail::Pool* held;  // What `resident()` returned.
  };
  using Weights = std::multimap<detail::Content, Weight>;

  struct State : detail::Counted {
    std::uint64_t largest_allocation = unlimited;
    std::vector<std::uint64_t> banks;
    bool allows_offsets = true;
    std::mutex uploading;
    std::mutex mutex;
    Weights weights;

    /// What was returned for these very bytes. Failing that, it sets `copy` if equal ones have one.
    Memory find(const detail::Content& content, const TensorType& type, std::uint64_t least_bytes,
                Memory& copy) {
      const std::scoped_lock lock(mutex);
      for (auto [entry, end] = weights.equal_range(content); entry != end; ++entry) {
        const Weight& weight = entry->second;
        if (weight.type != type || weight.copy.size() < least_bytes) continue;
        if (!copy) copy = weight.copy;
        if (entry->first.bytes.data() != content.bytes.data() || !weight.held->try_retain())
          continue;
        Memory found(weight.held);
        weight.held->release();
        return found;
      }
      return {};
    }
    Weights::iterator remember(const detail::Content& content, Weight weight) {
      const std::scoped_lock lock(mutex);
      return weights.emplace(content, std::move(weight));
    }
    void forget(Weights::iterator entry) {
      const std::scoped_lock lock(mutex);
      weights.erase(entry);
    }
  };

  Memory adopt_resident(const Memory& copy, const Memory& original) const {
    const auto both = std::make_shared<std::pair<Memory, Memory>>(copy, original);
    return adopt(std::shared_ptr<void>(both, copy.handle()), copy.size());
  }

  detail::Shared<State> state_;
};

}  // namespace stepgraph
