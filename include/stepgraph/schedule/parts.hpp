// Which operations run together, where, and in what order.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "stepgraph/core/compiler.hpp"
#include "stepgraph/core/dense_source_operand_map.hpp"
#include "stepgraph/core/jagged_array.hpp"
#include "stepgraph/core/limits.hpp"
#include "stepgraph/core/result.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/model/graph.hpp"
#include "stepgraph/schedule/cost_table.hpp"
#include "stepgraph/schedule/nodes.hpp"

namespace stepgraph {

/// Stands for the library in place of a device: it interprets an `If` or a `While`.
inline constexpr std::uint32_t interpreted = detail::none;

/// A model cut into parts, each of which becomes one step. The parts of one graph are in running
/// order. A graph has none if a device takes the operation around it whole.
class Partition {
 public:
  /// `operations` are of one graph, by `Operation::id()`, in running order.
  constexpr void add(std::uint32_t on_device, std::span<const std::uint32_t> members) {
    devices_.push_back(on_device);
    operations_.add(members);
  }

  constexpr std::uint32_t size() const { return operations_.size(); }
  /// A device's index, or `interpreted`.
  constexpr std::uint32_t device(std::uint32_t part) const { return devices_[part]; }
  constexpr std::span<const std::uint32_t> operations(std::uint32_t part) const {
    return operations_[part];
  }

  friend constexpr bool operator==(const Partition&, const Partition&) = default;

 private:
  detail::Vector<std::uint32_t> devices_;
  detail::JaggedArray operations_;
};

namespace detail {

/// The library's own work for one test of a condition.
inline constexpr Cost control_cost = Duration::from_picoseconds(20'000);

/// What crosses the edge of each part.
struct Boundaries {
  Vector<u32> part_of;  // For each operation.
  JaggedArray inputs;
  JaggedArray outputs;
};

constexpr Status check_costs(const GraphData& data, const CostTable& costs) {
  if (costs.device_count() == 0 || costs.device_count() > limits::devices) {
    return Error(ErrorCode::invalid_argument, "a plan needs from 1 to ", limits::devices,
                 " devices, but has ", costs.device_count());
  }
  if (costs.operation_count() == data.operations.size()) return {};
  return Error(ErrorCode::invalid_argument, "the costs are those of another model");
}

template <class... Parts>
constexpr Error bad_partition(const Parts&... parts) {
  return Error(ErrorCode::invalid_argument, "the partition does not fit the model: ", parts...);
}

constexpr Status check_part(const GraphData& data, const CostTable& costs, const Partition& parts,
                            u32 part, Vector<u32>& part_of) {
  const u32 device = parts.device(part);
  const auto members = parts.operations(part);
  if (members.empty()) return bad_partition("part ", part, " is empty");
  if (device != interpreted && device >= costs.device_count()) {
    return bad_partition("there is no device ", device);
  }
  for (const u32 id : members) {
    if (id >= data.operations.size()) return bad_partition("there is no operation ", id);
    const bool runs = device == interpreted ? members.size() == 1 && is_interpretable(data, id)
                                            : costs.supports(id, device);
    if (!runs || part_of[id] != none ||
        data.operations[id].graph != data.operations[members[0]].graph) {
      return bad_partition(data.describe_operation(id), " cannot be in part ", part);
    }
    for (const u32 input : data.reads[id]) {
      const u32 producer = input == none ? none : data.operands[input].producer;
      if (producer == none) continue;
      if (part_of[producer] == none || (is_object(data, input) && part_of[producer] != part)) {
        return bad_partition(data.describe_operation(id), " cannot read ",
                             data.describe_operand(input), " there");
      }
    }
    part_of[id] = part;
  }
  return {};
}

/// That every operation that runs has one part, and that side effects keep their order.
constexpr Status check_cover(const GraphData& data, const Partition& parts,
                             std::span<const u32> part_of) {
  Vector<u32> turn(data.operations.size());
  u32 turns = 0;
  for (u32 part = 0; part < parts.size(); ++part) {
    for (const u32 id : parts.operations(part)) turn[id] = ++turns;
  }
  for (const GraphRecord& graph : data.graphs) {
    const u32 outer = graph.parent == none ? none : part_of[graph.parent];
    const bool runs = graph.parent == none || (outer != none && parts.device(outer) == interpreted);
    u32 last_effect = 0;
    for (const u32 id : graph.order) {
      const bool effect = data.operations[id].traits.side_effects;
      if ((part_of[id] != none) != runs || (effect && turn[id] < last_effect)) {
        return bad_partition(data.describe_operation(id), " is missing or out of place");
      }
      if (effect) last_effect = turn[id];
    }
  }
  return {};
}

/// An operation whose results nothing reads gives them as outputs, so that it has some.
constexpr void add_outputs(const GraphData& data, u32 operation, Boundaries& found) {
  bool needed = false;
  for (const u32 id : data.writes[operation]) {
    needed = needed || (id != none && (data.operands[id].is_output || !data.readers[id].empty()));
  }
  for (const u32 id : data.writes[operation]) {
    if (id == none) continue;
    bool leaves = data.operands[id].is_output || (!needed && !is_object(data, id));
    for (const u32 reader : data.readers[id]) {
      leaves = leaves || found.part_of[reader] != found.part_of[operation];
    }
    if (leaves) found.outputs.push(id);
  }
}

/// Checks the partition, which may come from a file.
STEPGRAPH_COLD constexpr Result<Boundaries> boundaries_of(const GraphData& data,
                                                          const CostTable& costs,
                                                          const Partition& parts) {
  STEPGRAPH_TRY(check_costs(data, costs));
  Boundaries found;
  found.part_of.resize(data.operations.size(), none);
  for (u32 part = 0; part < parts.size(); ++part) {
    STEPGRAPH_TRY(check_part(data, costs, parts, part, found.part_of));
  }
  STEPGRAPH_TRY(check_cover(data, parts, found.part_of));
  SourceOperandMap<u32> listed_in(data, none);
  for (u32 part = 0; part < parts.size(); ++part) {
    for (const u32 operation : parts.operations(part)) {
      for (const u32 id : data.reads[operation]) {
        if (id == none || listed_in.by_id(id) == part) continue;
        listed_in.by_id(id) = part;
        const OperandRecord& operand = data.operands[id];
        const bool inside = operand.producer != none && found.part_of[operand.producer] == part;
        if (operand.constant == none && !inside) found.inputs.push(id);
      }
      add_outputs(data, operation, found);
    }
    found.inputs.close();
    found.outputs.close();
  }
  return found;
}

}  // namespace detail
}  // namespace stepgraph
