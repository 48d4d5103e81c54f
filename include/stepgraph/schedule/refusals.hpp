// What a device supports, and still may not have: by the limits of its memory, or by a pin.
#pragma once

#include <optional>
#include <span>

#include "stepgraph/core/compiler.hpp"
#include "stepgraph/schedule/nodes.hpp"
#include "stepgraph/schedule/pins.hpp"
#include "stepgraph/schedule/spaces.hpp"

namespace stepgraph::detail {

/// A device that prepares steps decides for itself which operands it makes.
constexpr u64 largest_operand(const DeviceProfile& device) {
  return device.takes_whole_steps ? unlimited : device.largest_allocation;
}

/// Refuses an operand that is too large for one allocation, and one with no bound where the
/// device's own memory has a capacity.
constexpr void refuse_operands(const GraphData& data, const ScheduleOptions& options,
                               CostTable& costs, u32 device) {
  const SpaceId space = costs.space_of(device);
  const bool needs_bounds =
      space != host_space && arena_capacity(costs, options, space) != unlimited;
  const u64 largest = largest_operand(costs.device(device));
  if (!needs_bounds && largest == unlimited) return;
  for (u32 id = 0; id < count(data.operations); ++id) {
    for (const std::span<const u32> operands : {data.reads[id], data.writes[id]}) {
      for (const u32 operand : operands) {
        if (operand == none || is_object(data, operand) || !costs.supports(id, device)) continue;
        const TensorType& type = data.operands[operand].type;
        const std::optional<u64> bytes = type.max_bytes();
        if (!bytes && needs_bounds) {
          costs.refuse(id, device, "its memory has a capacity, and an operand's size has no bound");
        } else if (bytes && *bytes > largest) {
          costs.refuse(id, device,
                       concat(type, " is larger than the ", largest, " bytes of one allocation"));
        }
      }
    }
  }
}

/// If not, `add_refusals()` would change nothing.
constexpr bool may_refuse(const CostTable& costs, const ScheduleOptions& options) {
  for (u32 device = 0; device < costs.device_count(); ++device) {
    if (largest_operand(costs.device(device)) != unlimited) return true;
  }
  return has_capacity(costs, options) || !options.pinned.empty() || !options.forbidden.empty();
}

/// A table may have come from anywhere, and have these already.
STEPGRAPH_COLD constexpr Status add_refusals(const GraphData& data, const ScheduleOptions& options,
                                             CostTable& costs) {
  for (u32 device = 0; device < costs.device_count(); ++device)
    refuse_operands(data, options, costs, device);
  return apply_pins(data, options, costs);
}

}  // namespace stepgraph::detail
