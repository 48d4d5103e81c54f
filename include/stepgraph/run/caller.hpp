// Makes one call to a device, or one copy, with all the care that it may need.
#pragma once

#include <atomic>
#include <utility>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/run/run_control.hpp"
#include "stepgraph/run/workspace.hpp"

namespace stepgraph::detail {

/// Does a failed call's work elsewhere.
class Rescuer {
 public:
  virtual Status rescue(u32 tick, Error cause) = 0;

 protected:
  ~Rescuer() = default;
};

/// Calls of different devices may be made at the same time.
class Caller {
 public:
  std::atomic<bool> effects_began{false};

  Caller(Workspace& workspace, RunControl& control, Rescuer& rescuer)
      : space_(workspace),
        plan_(workspace.plan),
        control_(control),
        rescuer_(rescuer),
        watches_(1),
        watch_of_(workspace.calls.size()) {
    for (const CallRecord& call : plan_.records().calls) {
      effects_.push_back(has_side_effects(plan_.data(), plan_.operations_of(call)) ? 1 : 0);
      if (call.kind != CallKind::loop) continue;
      watch_of_[effects_.size() - 1] = count(watches_);
      watches_.emplace_back();
    }
  }

  bool has_effects(u32 tick) const { return effects_[tick] != 0; }
  LoopWatch& watch(u32 loop) { return watches_[watch_of_[loop]]; }
  void forget_loops() {
    for (LoopWatch& each : watches_) each.trips = 0;
  }

  /// Whether a call has nothing to be done for it before or after, so that it can simply be
  /// invoked.
  bool is_bare(u32 tick) const {
    const CallRecord& call = plan_.records().calls[tick];
    if (call.device == none || call.kind == CallKind::view || has_effects(tick)) return false;
    const RequestData& request = space_.calls[tick].request.data();
    for (u32 i = 0; i < request.output_count; ++i) {
      if (request.outputs[i].slot->own_sizes != nullptr) return false;
    }
    // A copy into a narrower type has a shape to check.
    return call.kind != CallKind::copy || request.inputs[0].slot->own_sizes == nullptr;
  }

  /// For any call but control flow.
  Status call(u32 tick) {
    if (!control_.timed) [[likely]]
      return call_or_rescue(tick);
    const CallRecord& record = plan_.records().calls[tick];
    Duration& on_device = space_.calls[tick].request.data().device_time;
    on_device = {};
    const Clock::time_point start = Clock::now();
    Status status = call_or_rescue(tick);
    const bool single = record.kind == CallKind::operation;
    control_.record({.step = record.step,
                     .operation = unless_none(single ? record.operation : none),
                     .on_device = on_device},
                    start);
    return status;
  }

  Status fail(u32 tick, const Error& error) {
    return rescuer_.rescue(tick, plan_.located(error, tick));
  }

 private:
  Status call_or_rescue(u32 tick) {
    const CallRecord& record = plan_.records().calls[tick];
    if (record.kind == CallKind::view || space_.skipped[tick] != 0) return {};
    const RequestData& request = space_.calls[tick].request.data();
    if (record.device != none) {
      // The library's own failure to make room is no reason to turn to another device.
      Status opened = open_outputs(tick);
      if (!opened && plan_.records().slots[first_output(record)].device == none) return opened;
      const Status status = opened ? run_until_it_fits(tick) : opened;
      return status ? Status() : fail(tick, status.error());
    }
    const Slot& from = *request.inputs[0].slot;
    Slot& to = *request.outputs[0].slot;
    const Status status = record.kind == CallKind::append
                              ? append_row(from, to, watch(record.target).trips - 1)
                              : copy_on_host(from, to);
    return status ? Status() : plan_.located(status.error(), tick);
  }

  u32 first_output(const CallRecord& record) const {
    u32 use = record.writes.begin;
    while (plan_.records().uses[use].slot == none) ++use;
    return plan_.records().uses[use].slot;
  }

  Error at_output(const Error& error, u32 tick, u32 position) const {
    const u32 use = plan_.records().calls[tick].writes.begin + position;
    return plan_.located(error, tick, plan_.records().uses[use].operand);
  }

  Status open_outputs(u32 tick) {
    const RequestData& request = space_.calls[tick].request.data();
    const bool is_copy = plan_.records().calls[tick].kind == CallKind::copy;
    for (u32 i = 0; i < request.output_count; ++i) {
      const Status status = is_copy
                                ? resize(*request.outputs[0].slot, request.inputs[0].slot->shape())
                                : open_output(request.outputs[i]);
      if (!status) return at_output(status.error(), tick, i);
    }
    return {};
  }

  Status run_until_it_fits(u32 tick) {
    Invocation& invocation = space_.calls[tick];
    const RequestData& request = invocation.request.data();
    if (has_effects(tick)) effects_began.store(true, std::memory_order_relaxed);
    for (u32 reruns = 0;; ++reruns) {
      Status status = complete(invocation, space_.fenced[tick] != 0);
      if (status) break;
      if (status.error().code() != ErrorCode::output_too_small) return status;
      STEPGRAPH_TRY(enlarge(tick, reruns));
    }
    for (u32 i = 0; i < request.output_count; ++i) {
      const Status status = check_output(*request.outputs[i].slot);
      if (!status) return at_output(status.error(), tick, i);
    }
    return {};
  }

  /// Makes room for what the device has reported.
  Status enlarge(u32 tick, u32 reruns) {
    const RequestData& request = space_.calls[tick].request.data();
    bool changed = false;
    for (u32 i = 0; i < request.output_count; ++i) {
      Slot& slot = *request.outputs[i].slot;
      if (slot.own_sizes == nullptr || !slot.sized || has_room(slot)) continue;
      const Status status = make_room(slot);
      if (!status) return at_output(status.error(), tick, i);
      changed = true;
    }
    if (!changed || reruns > request.output_count + 16) {
      return Error(ErrorCode::device_failed, "the device asks for more room for its outputs, but ",
                   changed ? "is never content" : "reports nothing that does not fit");
    }
    if (has_effects(tick) && plan_.operations_of(plan_.records().calls[tick]).size() > 1) {
      return Error(ErrorCode::device_failed,
                   "a step with a side effect cannot run again; it must use resize_output()");
    }
    return {};
  }

  Workspace& space_;
  const PlanData& plan_;
  RunControl& control_;
  Rescuer& rescuer_;
  Vector<u8> effects_;
  Vector<LoopWatch> watches_;
  Vector<u32> watch_of_;
};

}  // namespace stepgraph::detail
