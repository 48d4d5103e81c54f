// Which operations may give their output the bytes of an input, and how many.
#pragma once

#include <cstddef>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/model/graph_data.hpp"
#include "stepgraph/schedule/cost_table.hpp"
#include "stepgraph/schedule/options.hpp"

namespace stepgraph::detail {

/// It answers for an operation that is a call by itself, and an input that is a temporary. All but
/// a view overwrite that input, so it has to die there.
class Sharing {
 public:
  constexpr Sharing(const GraphData& data, const CostTable& costs, const ScheduleOptions& options)
      : data_(data), costs_(costs), views_(options.views), in_place_(options.in_place) {
    for (const GraphRecord& graph : data.graphs) {
      for (const u32 id : graph.order) follow_shape(id);
    }
  }

  /// Nothing runs for a view, so its shape has to follow from its count of elements.
  constexpr bool is_view(u32 operation, u32 device, u32 input) const {
    if (!views_ || !is_candidate(operation, input) || !is_viewed(operation, input)) return false;
    const TensorType& from = type(input);
    const TensorType& to = type(result(operation));
    const DeviceProfile& profile = costs_.device(device);
    const bool alike = from.element_type() == to.element_type();
    if (profile.link && !(profile.allows_views && alike)) return false;
    if (from.is_fixed() && to.is_fixed()) return from.max_bytes() == to.max_bytes();
    u32 unknown = 0;
    for (const i64 size : to.shape()) unknown += size < 0 ? 1U : size == 0 ? 2U : 0U;
    return alike && unknown <= 1;
  }

  /// At the same address.
  constexpr bool runs_in_place(u32 operation, u32 device, u32 input) const {
    const InPlace consent = costs_.in_place(operation, device);
    if (!in_place_ || !consent.is_allowed() || consent.input()) return false;
    if (!is_candidate(operation, input)) return false;
    const TensorType& from = type(input);
    const TensorType& to = type(result(operation));
    if (from.element_type() != to.element_type()) return false;
    const DeviceProfile& profile = costs_.device(device);
    const bool any_shape = !profile.link || profile.allows_views;
    const bool viewed = any_shape && is_viewed(operation, input);
    if (!viewed && !data_.operations[operation].traits.in_place) return false;
    if (!from.is_fixed() || !to.is_fixed()) return viewed || keeps_shape(operation, input);
    return any_shape ? from.max_bytes() == to.max_bytes() : same_shape(from.shape(), to.shape());
  }

  /// If the output starts early enough.
  constexpr bool may_overlap(u32 operation, u32 device, u32 input) const {
    if (!costs_.device(device).allows_offsets) return false;
    const u32 position = costs_.in_place(operation, device).input().value_or(none);
    const auto inputs = data_.reads[operation];
    if (!in_place_ || position >= inputs.size() || !is_candidate(operation, input)) return false;
    for (u32 i = 0; i < count(inputs); ++i) {
      if ((inputs[i] == input) != (i == position)) return false;
    }
    return true;
  }

  /// How much less than their sum the input and the output take, in the host's layout.
  constexpr u64 shared_bytes(u32 operation, u32 device, u32 input) const {
    const bool whole = is_view(operation, device, input) || runs_in_place(operation, device, input);
    if (!whole && !may_overlap(operation, device, input)) return 0;
    const u64 lead = whole ? 0 : costs_.in_place(operation, device).lead();
    const u64 from = type(input).max_bytes().value_or(0);
    const u64 to = type(result(operation)).max_bytes().value_or(0);
    const u64 rest = to > lead ? to - lead : 0;
    return from < rest ? from : rest;
  }

 private:
  constexpr const TensorType& type(u32 operand) const { return data_.operands[operand].type; }
  constexpr u32 result(u32 operation) const { return data_.writes[operation][0]; }

  constexpr bool has_one_result(u32 operation) const {
    return data_.writes[operation].size() == 1 && result(operation) != none;
  }
  constexpr bool is_candidate(u32 operation, u32 input) const {
    return input != none && data_.operands[input].constant == none && has_one_result(operation) &&
           !data_.operations[operation].traits.side_effects && type(input).max_bytes() &&
           type(result(operation)).max_bytes();
  }
  constexpr bool is_viewed(u32 operation, u32 input) const {
    const u32 position = data_.operations[operation].traits.view_of;
    return position < data_.reads[operation].size() && data_.reads[operation][position] == input;
  }

  /// The earliest operand that is sure to have this one's shape in every run.
  constexpr u32 shape_source(u32 operand) const {
    return shape_source_.empty() || shape_source_[operand] == none ? operand
                                                                   : shape_source_[operand];
  }

  static constexpr bool may_stretch(const TensorType& other, const TensorType& kept) {
    if (!other.has_rank() || !kept.has_rank() || other.rank() > kept.rank()) return true;
    for (std::size_t back = 1; back <= other.rank(); ++back) {
      const i64 size = kept.shape()[kept.rank() - back];
      if (other.shape()[other.rank() - back] != 1 && (size < 0 || size == 1)) return true;
    }
    return false;
  }

  /// Whether the result is sure to have that input's shape.
  constexpr bool keeps_shape(u32 operation, u32 input) const {
    if (!data_.operations[operation].traits.broadcasts) return false;
    for (const u32 other : data_.reads[operation]) {
      if (other == none || shape_source(other) == shape_source(input)) continue;
      if (may_stretch(type(other), type(input))) return false;
    }
    return true;
  }

  constexpr void follow_shape(u32 operation) {
    if (!data_.operations[operation].traits.broadcasts || !has_one_result(operation)) return;
    if (type(result(operation)).is_fixed()) return;
    for (const u32 input : data_.reads[operation]) {
      if (input == none || !keeps_shape(operation, input)) continue;
      shape_source_.resize(data_.operands.size(), none);
      shape_source_[result(operation)] = shape_source(input);
      return;
    }
  }

  const GraphData& data_;
  const CostTable& costs_;
  bool views_;
  bool in_place_;
  Vector<u32> shape_source_;  // Empty while all sizes are fixed.
};

}  // namespace stepgraph::detail
