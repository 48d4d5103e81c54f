// The caller's pins, as refusals in a cost table.
#pragma once

#include <string_view>

#include "stepgraph/core/result.hpp"
#include "stepgraph/model/graph_data.hpp"
#include "stepgraph/schedule/cost_table.hpp"
#include "stepgraph/schedule/options.hpp"

namespace stepgraph::detail {

/// `none` if the model has no such operation.
constexpr u32 id_of(const GraphData& data, SourceOperationIndex index) {
  if (index.model.value() >= data.graphs.size()) return none;
  const GraphRecord& graph = data.graphs[index.model.value()];
  if (index.operation.value() >= graph.order.size()) return none;
  return graph.first_operation + index.operation.value();
}

/// A device that may not run an operation may not take the control flow around it either.
constexpr void refuse_outward(const GraphData& data, CostTable& costs, u32 operation, u32 device,
                              std::string_view reason) {
  for (u32 id = operation; id != none; id = data.graphs[data.operations[id].graph].parent) {
    if (costs.supports(id, device)) costs.refuse(id, device, reason);
  }
}

constexpr Status apply_pins(const GraphData& data, const ScheduleOptions& options,
                            CostTable& costs) {
  for (const auto* rules : {&options.pinned, &options.forbidden}) {
    const bool pins = rules == &options.pinned;
    for (const OperationOnDevice& rule : *rules) {
      const u32 id = id_of(data, rule.operation);
      if (id == none || rule.device >= costs.device_count()) {
        return Error(ErrorCode::invalid_argument, "cannot ", pins ? "pin" : "forbid", " operation ",
                     rule.operation.operation.value(), " of graph ", rule.operation.model.value(),
                     " on device ", rule.device, ": there is no such ",
                     id == none ? "operation" : "device");
      }
      // GCC 12 could not evaluate a conditional expression of texts.
      Text reason(pins ? "pinned to " : "forbidden by the caller");
      if (pins) reason.append(costs.device(rule.device).name);
      for (u32 device = 0; device < costs.device_count(); ++device) {
        if ((device == rule.device) != pins) refuse_outward(data, costs, id, device, reason);
      }
    }
  }
  return {};
}

}  // namespace stepgraph::detail
