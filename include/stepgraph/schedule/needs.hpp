// What the devices need of memory, once they have prepared their steps.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "stepgraph/core/memory.hpp"
#include "stepgraph/core/shape.hpp"

namespace stepgraph {
namespace detail {

struct StepNeeds {
  std::uint64_t scratch_bytes = 0;
  MemoryPreference preference{};  ///< Beyond the device's.
};

}  // namespace detail

struct Needs {
  /// For each part of the partition. If there are none, no step needs anything.
  std::vector<detail::StepNeeds> steps{};
  /// The bytes that a tensor takes in a device's own memory. If null, as many as on the host.
  std::uint64_t (*stored_size)(const void* context, std::uint32_t device, ElementType,
                               ShapeView) = nullptr;
  const void* context = nullptr;
  /// `Location::offset()` for every location, from an earlier schedule. Where they make a valid
  /// packing within the limit, it is kept, and no search is made.
  std::span<const std::uint64_t> known_offsets{};
  /// Likewise `Location::bank()`, unless all are 0.
  std::span<const std::uint32_t> known_banks{};
};

}  // namespace stepgraph
