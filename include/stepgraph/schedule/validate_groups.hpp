// Checks that a device gets each of its groups whole, and in one step unless that makes a cycle.
#pragma once

#include <span>
#include <vector>

#include "stepgraph/schedule/validate_form.hpp"

namespace stepgraph::detail::validation {

class GroupChecker {
 public:
  /// `step_of` gives the step that executes each operation, or `none`.
  constexpr GroupChecker(const Subject& subject, std::span<const u32> step_of)
      : subject_(subject), data_(subject.data), step_of_(step_of) {}

  constexpr Status run() {
    for (u32 group = 0; group < subject_.costs.group_count(); ++group) {
      if (!is_taken(group)) continue;
      const auto members = subject_.costs.group(group);
      bool cut = false;
      for (const u32 id : members) {
        if (device_of(id) != subject_.costs.group_device(group)) return cut_off(id);
        cut = cut || step_of_[id] != step_of_[members[0]];
      }
      if (cut && !waits_for_itself(group)) return cut_off(members[0]);
    }
    return {};
  }

 private:
  constexpr Error cut_off(u32 id) const {
    return fault(data_.describe_operation(id), " is cut off from its group");
  }

  constexpr u32 device_of(u32 id) const {
    return step_of_[id] == none ? none : subject_.all.steps[step_of_[id]].device;
  }

  constexpr bool is_taken(u32 group) const {
    for (const u32 id : subject_.costs.group(group)) {
      if (device_of(id) == subject_.costs.group_device(group)) return true;
    }
    return false;
  }

  /// An operation waits for its producers, for the side effect before its own, and for all that
  /// should share its step.
  constexpr void find_waits() {
    waits_.resize(step_of_.size());
    seen_by_.resize(2 * step_of_.size(), none);
    for (const GraphRecord& graph : data_.graphs) {
      u32 last_effect = none;
      for (const u32 id : graph.order) {
        for (const u32 input : data_.reads[id]) {
          const u32 producer = input == none ? none : data_.operands[input].producer;
          if (producer == none) continue;
          waits_[id].push_back(producer);
          const bool ties = subject_.type(input).element_type() == ElementType::object;
          if (ties) waits_[producer].push_back(id);
        }
        if (!data_.operations[id].traits.side_effects) continue;
        if (last_effect != none) waits_[id].push_back(last_effect);
        last_effect = id;
      }
    }
    for (u32 group = 0; group < subject_.costs.group_count(); ++group) {
      if (!is_taken(group)) continue;
      const auto members = subject_.costs.group(group);
      for (u32 i = 0; i < count(members); ++i) {
        waits_[members[i]].push_back(members[(i + 1) % members.size()]);
      }
    }
  }

  /// By way of work elsewhere. The search visits `2 * id + 1` once it has left the device.
  constexpr bool waits_for_itself(u32 group) {
    if (waits_.empty()) find_waits();
    const u32 start = subject_.costs.group(group)[0];
    std::vector<u32> queue(1, 2 * start);
    for (u32 next = 0; next < count(queue); ++next) {
      for (const u32 id : waits_[queue[next] / 2]) {
        const bool left = queue[next] % 2 == 1 || device_of(id) != device_of(start);
        if (left && id == start) return true;
        const u32 entry = (2 * id) + (left ? 1 : 0);
        if (seen_by_[entry] != group) queue.push_back(entry);
        seen_by_[entry] = group;
      }
    }
    return false;
  }

  const Subject& subject_;
  const GraphData& data_;
  std::span<const u32> step_of_;
  std::vector<std::vector<u32>> waits_;
  std::vector<u32> seen_by_;
};

}  // namespace stepgraph::detail::validation
