// Whether a listing keeps each taken group in one step.
#pragma once

#include <span>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/place/listing.hpp"

namespace stepgraph::detail::placing {

class GroupSteps {
 public:
  /// The groups that `listing` cuts may stay cut.
  constexpr GroupSteps(const Graph& graph, const Listing& listing)
      : graph_(graph), step_of_(graph.nodes), may_cut_(graph.problem.groups.size()) {
    number(listing, 0, graph.nodes);
    for (u32 group = 0; group < count(may_cut_); ++group) {
      for (const u32 node : graph.problem.groups[group]) {
        if (is_cut(listing, group, node)) may_cut_[group] = 1;
      }
      any_cut_ = any_cut_ || may_cut_[group] != 0;
    }
  }

  constexpr bool any_cut() const { return any_cut_; }

  /// For the nodes from `begin` to `end`. Those before `begin`, or from `horizon` on, are taken to
  /// be where they were last seen.
  constexpr bool are_whole(const Listing& listing, u32 begin, u32 end, u32 horizon) {
    if (may_cut_.empty()) return true;
    number(listing, begin, horizon);
    for (u32 position = begin; position < end; ++position) {
      const u32 node = listing.order[position];
      for (const u32 group : graph_.groups_of[node]) {
        if (may_cut_[group] == 0 && is_cut(listing, group, node)) return false;
      }
    }
    return true;
  }

 private:
  constexpr void number(const Listing& listing, u32 begin, u32 end) {
    for (u32 position = begin; position < end; ++position) {
      step_of_[listing.order[position]] =
          listing.starts_step(position) ? position : step_of_[listing.order[position - 1]];
    }
  }

  constexpr bool is_cut(const Listing& listing, u32 group, u32 node) const {
    const std::span<const u32> members = graph_.problem.groups[group];
    return listing.device[node] == graph_.problem.group_device[group] &&
           (step_of_[node] != step_of_[members.front()] ||
            step_of_[node] != step_of_[members.back()]);
  }

  const Graph& graph_;
  Vector<u32> step_of_;  // The position of the step's first node.
  Vector<u8> may_cut_;
  bool any_cut_ = false;
};

}  // namespace stepgraph::detail::placing
