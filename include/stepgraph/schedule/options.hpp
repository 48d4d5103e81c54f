// What the caller may ask of scheduling.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "stepgraph/core/cost.hpp"
#include "stepgraph/core/effort.hpp"
#include "stepgraph/core/index.hpp"

namespace stepgraph {

enum class Placement : std::uint8_t {
  cost,      ///< The cheapest plan: operations, launches and copies together.
  priority,  ///< The first device that supports an operation gets it.
  random,    ///< Any device that supports it, and control flow is interpreted. For testing.
};

/// Where a model's inputs and outputs are on the host. Only a static plan has them in its arena.
enum class ArgumentMemory : std::uint8_t {
  caller,                   ///< In buffers that the caller binds.
  arena,                    ///< A run leaves the inputs as they were.
  arena_overwriting_inputs  ///< An input's bytes are used again once it has been read.
};

struct OperationOnDevice {
  SourceOperationIndex operation{};
  std::size_t device = 0;
};

/// An input or an output that lives in a device's own memory.
struct Resident {
  std::string name{};
  std::size_t device = 0;
};

struct ScheduleOptions {
  Placement placement = Placement::cost;
  std::uint64_t seed = 0;  ///< For `Placement::random`.
  Objective objective = Objective::latency;
  std::vector<OperationOnDevice> pinned{};
  std::vector<OperationOnDevice> forbidden{};

  /// Independent steps on different devices run at the same time, on a thread for each queue.
  bool overlap = false;

  // Three ways to a smaller arena.
  bool views = true;
  bool in_place = true;
  bool reorder = true;
  /// The capacity of the host's space, in bytes.
  std::uint64_t arena_limit = unlimited;

  // In units of work, so that the same input gives the same plan on any machine.
  std::uint64_t placement_effort = detail::default_placement_effort;
  std::uint64_t packing_effort = detail::default_packing_effort;

  /// The capacities of the host's banks, fastest first. The last may be `unlimited`.
  std::vector<std::uint64_t> banks{};
  std::vector<Resident> resident{};
  ArgumentMemory arguments = ArgumentMemory::caller;

  /// Whether overlap is asked for, or implied by the objective.
  constexpr bool overlaps() const { return overlap || objective == Objective::throughput; }
};

}  // namespace stepgraph
