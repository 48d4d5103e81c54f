// The one place where a schedule's calls are made, stopped and timed.
#pragma once

#include <algorithm>
#include <atomic>
#include <utility>

#include "stepgraph/core/compiler.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/run/run_control.hpp"
#include "stepgraph/run/workspace.hpp"

namespace stepgraph::detail {

/// How far a run has got.
struct Cursor {
  u32 tick = 0;              // The next call, or the one that failed. `none` before the first.
  u32 failed_device = none;  // Set by a failure that is a device's fault.
};

/// `on_threads`, calls of different devices may be made at the same time.
class Dispatcher {
 public:
  /// The most fenced calls that are started and not over, which a stop has to wait for.
  static constexpr u32 queue_depth = 16;

  std::atomic<bool> effects_began{false};

  STEPGRAPH_COLD Dispatcher(Workspace& workspace, RunControl& control, bool on_threads)
      : workspace_(workspace),
        plan_(workspace.plan),
        control_(control),
        facts_(plan_.call_count()) {
    u32 longest_queue = 0;
    u32 loops = 0;
    Vector<bool (*)(Invocation&)> targets;
    for (u32 tick = count(facts_); tick-- > 0;) {
      Facts& facts = facts_[tick];
      facts.has_effects = has_side_effects(plan_.data(), plan_.operations_of(record(tick)));
      facts.way = way_of(tick, on_threads);
      if (facts.way == Way::bare) {
        Invocation& call = workspace.calls[tick];
        call.site = static_cast<u32>(std::find(targets.begin(), targets.end(), call.invoke) -
                                     targets.begin());
        if (call.site == targets.size()) targets.push_back(call.invoke);
      }
      const bool in_row = tick + 1 < count(facts_) && facts_[tick + 1].way == facts.way;
      facts.row_end = in_row ? facts_[tick + 1].row_end : tick + 1;
      if (facts.way == Way::queued) longest_queue = (std::max)(longest_queue, facts.row_end - tick);
      if (record(tick).kind == CallKind::loop) facts.loop = loops++;
    }
    in_flight_.reserve(longest_queue);
    watches_.resize(loops);
  }

  bool has_effects(u32 tick) const { return facts_[tick].has_effects; }
  LoopWatch& watch(u32 tick) { return watches_[facts_[tick].loop]; }

  /// A diverted call fails without reaching its device.
  bool is_diverted(u32 tick) const { return facts_[tick].diverted; }
  void divert(u32 tick, bool on) {
    diverted_ += static_cast<u32>(on) - static_cast<u32>(std::exchange(facts_[tick].diverted, on));
  }

  void begin_run() {
    effects_began.store(false, std::memory_order_relaxed);
    for (LoopWatch& each : watches_) each.trips = 0;
  }

  /// Makes the calls from `at` up to `end`, none of which is control flow. When it returns, none of
  /// them is still at work, and those after a failed one have written nothing.
  STEPGRAPH_ALWAYS_INLINE Status run(Cursor& at, u32 end) {
    const bool singly = control_.timed || diverted_ != 0;
    do {
      if (control_.must_stop()) [[unlikely]]
        return stop(at);
      if (at.tick == end) break;
      const Facts& facts = facts_[at.tick];
      if (singly || facts.way == Way::checked) {
        STEPGRAPH_TRY(call(at));
      } else if (facts.way == Way::queued) {
        STEPGRAPH_TRY(enqueue(at));
      } else if (!call_row(
                     at, control_.has_deadline() ? at.tick + 1 : (std::min)(facts.row_end, end))) {
        return blame(at, take_error(workspace_.calls[at.tick]));
      }
    } while (at.tick != end);
    return {};
  }

 private:
  enum class Way : u8 {
    bare,     // Nothing is to be done before or after it.
    queued,   // Likewise, but it returns a fence, for which the next one's device waits.
    checked,  // It has a shape to check, a side effect or no device.
  };
  struct Facts {
    Way way = Way::checked;
    bool has_effects = false;
    bool diverted = false;
    u32 row_end = 0;  // The next call that is made in another way.
    u32 loop = none;
  };
  struct InFlight {
    u32 tick;
    Fence fence;
  };

  const CallRecord& record(u32 tick) const { return plan_.records().calls[tick]; }
  const RequestData& request(u32 tick) const { return workspace_.calls[tick].request.data(); }

  Way way_of(u32 tick, bool on_threads) const {
    const CallRecord& call = record(tick);
    const RequestData& uses = request(tick);
    bool plain = call.device != none && call.kind != CallKind::view && !has_effects(tick);
    for (u32 i = 0; i < uses.output_count; ++i) plain &= uses.outputs[i].slot->own_sizes == nullptr;
    // A copy into a narrower type has a shape to check.
    if (call.kind == CallKind::copy) plain &= uses.inputs[0].slot->own_sizes == nullptr;
    if (!plain) return Way::checked;
    if (workspace_.fenced[tick] != 0) return on_threads ? Way::checked : Way::queued;
    return call.kind == CallKind::copy ? Way::checked : Way::bare;  // A copy may be skipped.
  }

  Error blame(Cursor& at, const Error& error) const {
    at.failed_device = record(at.tick).device;
    return plan_.located(error, at.tick);
  }

  /// An indirect call that has had several targets costs some processors two calls more, even when
  /// they predict it. So three types of kernel get a call instruction each, and the rest share one.
  template <int Site>
  STEPGRAPH_ALWAYS_INLINE static bool invoke_at(Invocation& call) {
    STEPGRAPH_KEEP_APART(Site);  // These keep the compiler from merging the four.
    const bool succeeded = call.invoke(call);
    STEPGRAPH_KEEP_APART(Site);
    return succeeded;
  }

  /// The hot loop. Returns false if a call failed.
  STEPGRAPH_ALWAYS_INLINE bool call_row(Cursor& at, u32 until) {
    const RunControl& control = control_;
    Invocation* const calls = workspace_.calls.data();
    Invocation* const end = calls + until;
    Invocation* next = calls + at.tick;
    do {
      const u32 site = next->site;
      const bool succeeded = site == 0   ? invoke_at<0>(*next)
                             : site == 1 ? invoke_at<1>(*next)
                             : site == 2 ? invoke_at<2>(*next)
                                         : invoke_at<3>(*next);
      if (!succeeded) [[unlikely]] {
        at.tick = static_cast<u32>(next - calls);
        return false;
      }
    } while (++next != end && !control.is_cancelled());
    at.tick = static_cast<u32>(next - calls);
    return true;
  }

  Status stop(Cursor& at) {
    STEPGRAPH_TRY(drain(at));
    return control_.status();
  }

  Status enqueue(Cursor& at) {
    if (workspace_.skipped[at.tick] == 0) {
      Invocation& next = workspace_.calls[at.tick];
      next.request.data().after = in_flight_.empty() ? nullptr : &in_flight_.back().fence;
      if (!next.invoke(next)) {
        const Error error = take_error(next);
        STEPGRAPH_TRY(drain(at));
        return blame(at, error);
      }
      in_flight_.push_back({at.tick, std::exchange(next.reply->fence, Fence())});
    }
    const u32 row_end = facts_[at.tick].row_end;
    const u32 started = count(in_flight_);
    const bool goes_on = ++at.tick != row_end &&
                         (started < queue_depth || in_flight_[started - queue_depth].fence.wait());
    return goes_on ? Status() : drain(at);
  }

  /// Waits for all that is in flight, and goes back to the first call that failed.
  Status drain(Cursor& at) {
    Status status;
    for (; !in_flight_.empty(); in_flight_.pop_back()) {
      const Status outcome = in_flight_.back().fence.wait();
      if (outcome) continue;
      at.tick = in_flight_.back().tick;
      status = blame(at, outcome.error());
    }
    return status;
  }

  /// Makes any one call, to its end.
  Status call(Cursor& at) {
    Status status = control_.timed && !plan_.input.is_excerpt ? call_timed(at) : call_untimed(at);
    if (status) ++at.tick;
    return status;
  }

  Status call_timed(Cursor& at) {
    const CallRecord& next = record(at.tick);
    TimedCall timed(control_, workspace_.calls[at.tick].request.data(), next.step, has_parts(next));
    Status status = call_untimed(at);
    timed.finish(unless_none(next.kind == CallKind::operation ? next.operation : none));
    return status;
  }

  /// Whether a profile could say more of the call than its own time does.
  bool has_parts(const CallRecord& call) const {
    const auto operations = plan_.operations_of(call);
    return call.kind == CallKind::step &&
           (operations.size() > 1 ||
            plan_.data().operations[operations[0]].kind != OperationKind::ordinary);
  }

  Status call_untimed(Cursor& at) {
    const CallRecord& next = record(at.tick);
    if (workspace_.skipped[at.tick] != 0) return {};
    if (next.kind == CallKind::view) return view(at.tick);
    return next.device == none ? call_host(at.tick) : call_device(at);
  }

  Status view(u32 tick) {
    const Status status =
        shape_view(workspace_.slots[record(tick).target], *request(tick).outputs[0].slot);
    return status ? Status() : plan_.located(status.error(), tick);
  }

  Status call_host(u32 tick) {
    const Slot& from = *request(tick).inputs[0].slot;
    Slot& to = *request(tick).outputs[0].slot;
    const Status status = record(tick).kind == CallKind::append
                              ? append_row(from, to, watch(record(tick).target).trips - 1)
                              : copy_on_host(from, to);
    return status ? Status() : plan_.located(status.error(), tick);
  }

  Status call_device(Cursor& at) {
    if (is_diverted(at.tick)) return blame(at, Error(ErrorCode::device_failed, "it is left out"));
    u32 unopened = none;
    const Status status = guarded(ErrorCode::device_failed, [&]() -> Status {
      STEPGRAPH_TRY(open_outputs(at.tick, unopened));
      return run_until_it_fits(at.tick);
    });
    if (status) return {};
    // The library's own failure to make room on the host is no reason to turn to another device.
    if (unopened != none && plan_.records().slots[unopened].is_on_host()) return status.error();
    return blame(at, status.error());
  }

  Use output(u32 tick, u32 position) const {
    return plan_.records().uses[record(tick).writes.begin + position];
  }

  Status open_outputs(u32 tick, u32& unopened_slot) {
    const RequestData& uses = request(tick);
    for (u32 i = 0; i < uses.output_count; ++i) {
      const Status status = record(tick).kind == CallKind::copy
                                ? resize(*uses.outputs[0].slot, uses.inputs[0].slot->shape())
                                : open_output(uses.outputs[i]);
      if (status) continue;
      unopened_slot = output(tick, i).slot;
      return plan_.located(status.error(), tick, output(tick, i).operand);
    }
    return {};
  }

  Status run_until_it_fits(u32 tick) {
    if (has_effects(tick)) effects_began.store(true, std::memory_order_relaxed);
    for (u32 reruns = 0;; ++reruns) {
      Status status = complete(workspace_.calls[tick], workspace_.fenced[tick] != 0);
      if (status) break;
      if (status.error().code() != ErrorCode::output_too_small) return status;
      STEPGRAPH_TRY(enlarge(tick, reruns));
    }
    for (u32 i = 0; i < request(tick).output_count; ++i) {
      const Status status = check_output(*request(tick).outputs[i].slot);
      if (!status) return plan_.located(status.error(), tick, output(tick, i).operand);
    }
    return {};
  }

  /// Makes room for what the device has reported.
  Status enlarge(u32 tick, u32 reruns) {
    const RequestData& uses = request(tick);
    bool changed = false;
    for (u32 i = 0; i < uses.output_count; ++i) {
      Slot& slot = *uses.outputs[i].slot;
      if (slot.own_sizes == nullptr || !slot.sized || has_room(slot)) continue;
      const Status status = make_room(slot);
      if (!status) return plan_.located(status.error(), tick, output(tick, i).operand);
      changed = true;
    }
    if (!changed || reruns > uses.output_count + 16) {
      return Error(ErrorCode::device_failed, "the device asks for more room for its outputs, but ",
                   changed ? "is never content" : "reports nothing that does not fit");
    }
    if (!has_effects(tick)) return {};
    return Error(ErrorCode::device_failed,
                 "a step with a side effect cannot run again; it must use resize_output()");
  }

  Workspace& workspace_;
  const PlanData& plan_;
  RunControl& control_;
  Vector<Facts> facts_;
  Vector<InFlight> in_flight_;  // It never moves: devices refer to its fences.
  Vector<LoopWatch> watches_;
  u32 diverted_ = 0;
};

}  // namespace stepgraph::detail
