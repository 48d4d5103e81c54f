// That an output has the bytes of an input only where it may.
#pragma once

#include <algorithm>
#include <vector>

#include "stepgraph/schedule/validate_form.hpp"

namespace stepgraph::detail::validation {

class SharingChecker {
 public:
  constexpr explicit SharingChecker(const Subject& subject)
      : subject_(subject), data_(subject.data), like_(data_.operands.size()) {
    for (u32 id = 0; id < count(like_); ++id) like_[id] = id;
    for (const GraphRecord& graph : data_.graphs) {
      for (const u32 id : graph.order) {
        if (data_.writes[id].size() != 1 || data_.writes[id][0] == none) continue;
        const auto inputs = data_.reads[id];
        const auto found = std::find_if(inputs.begin(), inputs.end(), [&](u32 input) {
          return input != none && is_broadcast_to(id, input);
        });
        if (found != inputs.end() && !subject.type(data_.writes[id][0]).is_fixed())
          like_[data_.writes[id][0]] = like_[*found];
      }
    }
  }

  constexpr Status check(const CallRecord& call) const {
    bool viewed = false;
    bool overwrites = false;
    for (const Use output : subject_.writes(call)) {
      if (output.slot == none) continue;
      const SlotRecord& slot = subject_.all.slots[output.slot];
      if (slot.alias == none && slot.overlaps == none) continue;
      if (!is_lone(call))
        return fault("step ", call.step, " writes ", subject_.name(output.slot), ", an alias");
      u32 position = 0;
      bool overlaps = false;
      for (const Use input : subject_.reads(call)) {
        const u32 root = input.slot == none ? none : subject_.root(input.slot);
        if (root != none && root == slot.overlaps) {
          if (subject_.costs.in_place(call.operation, call.device).input() != position)
            return fault("step ", call.step, " may not overlap ", subject_.name(input.slot));
          overlaps = true;
        } else if (root != none && root == slot.alias && call.kind == CallKind::view) {
          viewed =
              viewed || (input.slot == call.target && is_view(call, input.operand, output.operand));
        } else if (root != none && root == slot.alias) {
          if (!runs_in_place(call, input.operand, output.operand))
            return fault("step ", call.step, " cannot run in place on ", subject_.name(input.slot));
          overwrites = true;
        }
        ++position;
      }
      if (slot.overlaps != none && !overlaps)
        return fault(subject_.name(output.slot), " overlaps what is no input of its operation");
      overwrites = overwrites || overlaps;
    }
    if (call.kind == CallKind::view && !viewed) return fault("step ", call.step, " is no view");
    if (overwrites && !call.overwrites)
      return fault("step ", call.step, " overwrites an input, and could be redone alone");
    return {};
  }

 private:
  constexpr bool is_lone(const CallRecord& call) const {
    return call.kind != CallKind::copy && call.kind != CallKind::append &&
           call.writes.size() == 1 &&
           (!subject_.costs.device(call.device).takes_whole_steps ||
            subject_.all.steps[call.step].operations.size() == 1);
  }

  /// Whether the operation's other inputs cannot make its result larger or smaller than this one.
  constexpr bool is_broadcast_to(u32 operation, u32 input) const {
    const TensorType& kept = subject_.type(input);
    const auto leaves_it = [&](u32 id) {
      if (id == none || like_[id] == like_[input]) return true;
      const TensorType& other = subject_.type(id);
      return kept.has_rank() && other.has_rank() && other.rank() <= kept.rank() &&
             std::equal(other.shape().rbegin(), other.shape().rend(), kept.shape().rbegin(),
                        [](i64 theirs, i64 own) { return theirs == 1 || own == 0 || own > 1; });
    };
    return data_.operations[operation].traits.broadcasts &&
           std::all_of(data_.reads[operation].begin(), data_.reads[operation].end(), leaves_it);
  }

  constexpr bool ignores_shapes(u32 device) const {
    return subject_.space(device) == host_space || subject_.costs.device(device).allows_views;
  }

  /// Whether the two have the same bytes in every run.
  constexpr bool has_same_bytes(const CallRecord& call, u32 input, u32 output) const {
    const OperationTraits& traits = data_.operations[call.operation].traits;
    const auto inputs = data_.reads[call.operation];
    const TensorType& source = subject_.type(input);
    const TensorType& result = subject_.type(output);
    if (traits.side_effects || traits.view_of >= inputs.size() || inputs[traits.view_of] != input)
      return false;
    return ignores_shapes(call.device) && (source.is_fixed() && result.is_fixed()
                                               ? source.max_bytes() == result.max_bytes()
                                               : source.element_type() == result.element_type());
  }

  constexpr bool is_view(const CallRecord& call, u32 input, u32 output) const {
    const ShapeView shape = subject_.type(output).shape();
    return has_same_bytes(call, input, output) &&
           std::count_if(shape.begin(), shape.end(), [](i64 size) { return size < 0; }) <= 1;
  }

  constexpr bool runs_in_place(const CallRecord& call, u32 input, u32 output) const {
    const InPlace consent = subject_.costs.in_place(call.operation, call.device);
    if (!consent.is_allowed() || consent.input()) return false;
    if (has_same_bytes(call, input, output)) return true;
    const TensorType& source = subject_.type(input);
    const TensorType& result = subject_.type(output);
    if (!data_.operations[call.operation].traits.in_place) return false;
    if (!source.is_fixed() || !result.is_fixed()) return is_broadcast_to(call.operation, input);
    return source.max_bytes() == result.max_bytes() &&
           (ignores_shapes(call.device) || same_shape(source.shape(), result.shape()));
  }

  const Subject& subject_;
  const GraphData& data_;
  std::vector<u32> like_;  // For each operand: one that always has its shape.
};

}  // namespace stepgraph::detail::validation
