// What each device said about a model.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "stepgraph/core/cost.hpp"
#include "stepgraph/core/index.hpp"
#include "stepgraph/core/jagged_array.hpp"
#include "stepgraph/core/memory.hpp"
#include "stepgraph/core/support.hpp"
#include "stepgraph/core/text.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/sorted_indexes.hpp"

namespace stepgraph {

/// What holds for a device whatever the model.
struct DeviceProfile {
  detail::Text name{};
  detail::Text version{};
  Cost launch{};
  std::optional<Link> link{};  ///< Only if it has its own memory.
  std::uint64_t weight_capacity = unlimited;
  MemoryPreference preference{};
  bool takes_whole_steps = false;
  detail::Text driver_processor{};  ///< If it runs in another process: what that runs on.
  detail::Text cpp_type{};          ///< Tells it from other types of device, in a cache's key.
  std::uint32_t host_cores = 0;     ///< How many of the host's cores it keeps busy.
  /// The earlier device whose queue it shares. `CostTable::share_cores()` sets it.
  std::optional<std::uint32_t> shares_queue_with{};

  /// Of its space, which is the host's unless it has a link.
  std::uint64_t arena_capacity = unlimited;
  // Of its own memory.
  const void* space_identity = nullptr;  ///< Devices with the same one share the memory.
  detail::Vector<std::uint64_t> banks{};
  std::uint64_t largest_allocation = unlimited;
  bool allows_offsets = true;
  bool allows_views = true;
  bool copies_within = false;

  // Compiling sets these.
  bool may_be_redone = false;  ///< By a fallback, which then needs the inputs intact.
  bool is_left_out = false;    ///< It has failed, and supports nothing.
};

namespace detail {

/// What the devices that work in one memory say of it.
struct SpaceProfile {
  /// The one that allocates there and makes the copies: the first that is not left out. Nothing for
  /// the host.
  std::optional<std::uint32_t> device{};
  std::optional<Link> link{};
  std::uint64_t capacity = unlimited;
  std::span<const std::uint64_t> banks{};  ///< Fastest first. With none, it is all one bank.
  std::uint64_t largest_allocation = unlimited;
  bool allows_offsets = true;
};

}  // namespace detail

/// Operations are named by `Operation::id()`, and devices by their place in the set.
class CostTable {
 public:
  constexpr CostTable() = default;
  /// At first, no device supports anything.
  constexpr CostTable(std::size_t operations, std::span<const DeviceProfile> devices)
      : devices_(devices),
        costs_(operations * devices.size()),
        reasons_(operations * devices.size()),
        texts_(1, detail::Text("not asked")) {}

  constexpr std::uint32_t device_count() const { return detail::count(devices_); }
  constexpr std::size_t operation_count() const {
    return devices_.empty() ? 0 : costs_.size() / devices_.size();
  }
  constexpr const DeviceProfile& device(std::size_t index) const { return devices_[index]; }
  constexpr DeviceProfile& device(std::size_t index) { return devices_[index]; }

  /// The steps of one queue run one after another. A queue is named by its first device.
  constexpr std::uint32_t queue(std::size_t device) const {
    const auto own = static_cast<std::uint32_t>(device);
    const std::uint32_t first = devices_[device].shares_queue_with.value_or(own);
    return first < own ? first : own;
  }

  constexpr SpaceId space_of(std::size_t device) const {
    if (!devices_[device].link) return host_space;
    const std::size_t first = first_in_space(device);
    std::uint32_t spaces = 1;
    for (std::size_t earlier = 0; earlier < first; ++earlier)
      spaces += opens_space(earlier) ? 1U : 0U;
    return SpaceId(spaces);
  }
  /// With the host's.
  constexpr std::uint32_t space_count() const {
    std::uint32_t spaces = 1;
    for (std::size_t device = 0; device < devices_.size(); ++device)
      spaces += opens_space(device) ? 1U : 0U;
    return spaces;
  }
  /// For the library. Valid while no profile changes.
  constexpr detail::SpaceProfile space(SpaceId id) const {
    detail::SpaceProfile result;
    for (std::uint32_t device = 0; device < device_count(); ++device) {
      if (space_of(device) != id) continue;
      const DeviceProfile& each = devices_[device];
      if (each.arena_capacity < result.capacity) result.capacity = each.arena_capacity;
      if (id == host_space || (result.device && !devices_[*result.device].is_left_out)) continue;
      result = {device,
                each.link,
                result.capacity,
                each.banks,
                each.largest_allocation,
                each.allows_offsets};
    }
    return result;
  }

  /// Makes devices that compete for the host's `cores` share queues. Until then, each has its own.
  /// The widest come first: each opens a queue while there are cores for it, and otherwise joins
  /// the one with the fewest devices.
  constexpr void share_cores(std::uint32_t cores) {
    detail::Vector<detail::u64> keys;
    for (const DeviceProfile& each : devices_) keys.push_back(unlimited - each.host_cores);
    detail::Vector<detail::u32> opener(devices_.size(), detail::none);
    detail::Vector<detail::u32> members(devices_.size());
    detail::u64 taken = 0;
    for (const detail::u32 device : detail::sorted_indexes(keys)) {
      const detail::u64 wanted = devices_[device].host_cores;
      detail::u32 chosen = device;
      for (detail::u32 other = 0; other < device_count(); ++other) {
        if (wanted == 0 || taken + wanted <= cores || members[other] == 0) continue;
        if (chosen == device || members[other] < members[chosen]) chosen = other;
      }
      if (chosen == device) taken += wanted;
      opener[device] = chosen;
      ++members[chosen];
    }
    for (detail::u32 device = 0; device < device_count(); ++device) {
      detail::u32 first = 0;
      while (opener[first] != opener[device]) ++first;
      devices_[device].shares_queue_with = first == device ? std::nullopt : std::optional(first);
    }
  }

  constexpr bool supports(std::size_t operation, std::size_t device) const {
    return reasons_[at(operation, device)] == detail::none;
  }
  /// A group costs the sum over its members; the member that claimed it bears it all at first.
  constexpr Cost cost(std::size_t operation, std::size_t device) const {
    return costs_[at(operation, device)];
  }
  /// Empty if it is supported.
  constexpr std::string_view reason(std::size_t operation, std::size_t device) const {
    return supports(operation, device) ? std::string_view()
                                       : texts_[reasons_[at(operation, device)]].view();
  }
  constexpr std::uint64_t scratch_bytes(std::size_t operation, std::size_t device) const {
    return scratch_.empty() ? 0 : scratch_[at(operation, device)];
  }
  constexpr InPlace in_place(std::size_t operation, std::size_t device) const {
    return in_place_.empty() ? InPlace::refused() : in_place_[at(operation, device)];
  }

  /// Groups of one device that share a member count as one.
  constexpr std::uint32_t group_count() const { return groups_.size(); }
  constexpr std::span<const std::uint32_t> group(std::uint32_t index) const {
    return groups_[index];
  }
  constexpr std::uint32_t group_device(std::uint32_t index) const { return group_devices_[index]; }

  constexpr void set_cost(std::size_t operation, std::size_t device, Cost value) {
    costs_[at(operation, device)] = value;
    reasons_[at(operation, device)] = detail::none;
  }

  constexpr void refuse(std::size_t operation, std::size_t device, std::string_view why) {
    // Alike operations come in runs, so the last few reasons catch nearly every repeat.
    detail::u32 text = detail::count(texts_);
    for (detail::u32 back = 1; back <= 16 && back <= texts_.size(); ++back) {
      if (texts_[texts_.size() - back].view() == why) text = detail::count(texts_) - back;
    }
    if (text == texts_.size()) texts_.emplace_back(why);
    reasons_[at(operation, device)] = text;
  }

  constexpr void set_scratch_bytes(std::size_t operation, std::size_t device, std::uint64_t bytes) {
    if (bytes != 0) scratch_.resize(costs_.size());
    if (!scratch_.empty()) scratch_[at(operation, device)] = bytes;
  }

  constexpr void set_in_place(std::size_t operation, std::size_t device, InPlace consent) {
    if (consent.is_allowed()) in_place_.resize(costs_.size());
    if (!in_place_.empty()) in_place_[at(operation, device)] = consent;
  }

  /// `members` are of one graph.
  constexpr void add_group(std::size_t device, std::span<const std::uint32_t> members) {
    groups_.add(members);
    group_devices_.push_back(static_cast<detail::u32>(device));
  }

 private:
  /// Of a device with a link.
  constexpr std::size_t first_in_space(std::size_t device) const {
    const void* const identity = devices_[device].space_identity;
    std::size_t first = identity == nullptr ? device : 0;
    while (devices_[first].space_identity != identity || !devices_[first].link) ++first;
    return first;
  }
  constexpr bool opens_space(std::size_t device) const {
    return devices_[device].link && first_in_space(device) == device;
  }

  constexpr std::size_t at(std::size_t operation, std::size_t device) const {
    return (operation * devices_.size()) + device;
  }

  detail::Vector<DeviceProfile> devices_;
  detail::Vector<Cost> costs_;
  detail::Vector<detail::u32> reasons_;
  detail::Vector<detail::Text> texts_;
  detail::Vector<detail::u64> scratch_;
  detail::Vector<InPlace> in_place_;
  detail::JaggedArray groups_;
  detail::Vector<detail::u32> group_devices_;
};

}  // namespace stepgraph
