// What a driver says of its device and of a model's operations, as bytes and back.
#pragma once

#include <bit>
#include <cstddef>
#include <vector>

#include "stepgraph/core/support.hpp"
#include "stepgraph/model/graph.hpp"
#include "stepgraph/remote/wire.hpp"
#include "stepgraph/schedule/cost_table.hpp"

namespace stepgraph::detail::rpc {

/// Every pool starts on a page, so it can meet no stricter preference.
inline constexpr u64 most_alignment = 4096;

inline void write_profile(Writer& out, const DeviceProfile& profile) {
  out.text(profile.name).text(profile.version).cost(profile.launch).number(profile.weight_capacity);
  for (const u64 bytes : {profile.preference.alignment, profile.preference.padding}) {
    out.number(bytes < most_alignment ? bytes : most_alignment);
  }
  out.text(profile.driver_processor).text(profile.cpp_type).number(profile.host_cores);
}

inline DeviceProfile read_profile(Reader& in) {
  DeviceProfile profile{.name = Text(in.text()),
                        .version = Text(in.text()),
                        .launch = in.cost(),
                        .weight_capacity = in.number()};
  for (u64* bytes : {&profile.preference.alignment, &profile.preference.padding}) {
    *bytes = in.number(most_alignment);
    if (!std::has_single_bit(*bytes)) in.fail();
  }
  profile.driver_processor.append(in.text());
  profile.cpp_type.append(in.text());
  profile.host_cores = static_cast<u32>(in.number(none));
  return profile;
}

/// Lists a graph's operations in the order that `ModelWriter` sends them. The two sides number
/// operations differently, but agree on this.
inline void list_as_sent(const GraphData& data, u32 graph, std::vector<u32>& ids) {
  for (const u32 id : data.graphs[graph].order) {
    ids.push_back(id);
    if (data.operations[id].kind == OperationKind::ordinary) continue;
    list_as_sent(data, data.operations[id].first, ids);
    list_as_sent(data, data.operations[id].second, ids);
  }
}

/// `costs` are those of one device.
inline void write_answers(Writer& out, const GraphData& data, const CostTable& costs) {
  std::vector<u32> ids;
  list_as_sent(data, 0, ids);
  std::vector<u32> position(ids.size());
  for (u32 i = 0; i < count(ids); ++i) {
    position[ids[i]] = i;
    out.choice(costs.supports(ids[i], 0));
    if (costs.supports(ids[i], 0)) {
      out.cost(costs.cost(ids[i], 0));
    } else {
      out.text(costs.reason(ids[i], 0));
    }
  }
  out.number(costs.group_count());
  for (u32 group = 0; group < costs.group_count(); ++group) {
    out.number(costs.group(group).size());
    for (const u32 id : costs.group(group)) out.number(position[id]);
  }
}

/// By `Operation::id()`. The model has at least one operation.
inline std::vector<Support> read_answers(Reader& in, const GraphData& data) {
  std::vector<u32> ids;
  list_as_sent(data, 0, ids);
  std::vector<Support> answers(ids.size(), costs({}));
  for (const u32 id : ids) answers[id] = in.flag() ? costs(in.cost()) : unsupported(in.text());
  const auto member = [&] { return ids[static_cast<std::size_t>(in.number(ids.size() - 1))]; };
  for (std::size_t groups = in.count(); groups != 0 && in; --groups) {
    const std::size_t size = in.count();
    const u32 claimer = member();
    for (std::size_t i = 1; i < size && in; ++i) {
      const u32 other = member();
      if (data.operations[other].graph != data.operations[claimer].graph) in.fail();
      answers[claimer].claim(Operation(data, other).index());
    }
  }
  return answers;
}

}  // namespace stepgraph::detail::rpc
