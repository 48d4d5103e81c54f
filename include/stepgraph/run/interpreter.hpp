// The loop that runs a schedule.
#pragma once

#include <atomic>
#include <memory>
#include <utility>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/run/caller.hpp"
#include "stepgraph/run/lanes.hpp"

namespace stepgraph::detail {

class Interpreter {
 public:
  Interpreter(Workspace& workspace, RunControl& control, Caller& caller)
      : space_(workspace),
        plan_(workspace.plan),
        control_(control),
        caller_(caller),
        calls_(plan_.records().calls.data()),
        end_(count(workspace.calls)),
        bare_until_(end_),
        queues_(end_ + 1) {
    u32 queued = 0;
    for (u32 tick = end_; tick-- > 0;) {
      const bool bare = !plan_.records().overlap && caller.is_bare(tick);
      queues_[tick] = bare && workspace.fenced[tick] != 0 ? 1 : 0;
      queued += queues_[tick];
      bare_until_[tick] = tick;
      if (!bare || queues_[tick] != 0 || calls_[tick].kind == CallKind::copy) continue;
      bare_until_[tick] = tick + 1 < end_ ? bare_until_[tick + 1] : end_;
    }
    in_flight_.reserve(queued);
    if (plan_.records().overlap) lanes_ = std::make_unique<Lanes>(plan_, control, caller);
  }

  /// When this returns, no device is still at work.
  Status run() {
    const bool watched = control_.is_watched();
    for (u32 tick = 0; tick < end_;) {
      if (bare_until_[tick] != tick && !watched) {
        const u32 until = bare_until_[tick];
        tick = run_bare(tick, until);
        if (tick == until) [[likely]]
          continue;
        STEPGRAPH_TRY(resume(tick));
        continue;
      }
      if (watched || control_.cancelled.load(std::memory_order_relaxed)) {
        STEPGRAPH_TRY(control_.status());
      }
      STEPGRAPH_TRY(advance(tick));
    }
    return {};
  }

 private:
  struct InFlight {
    u32 tick;
    Fence fence;
  };

  /// The hot loop. Returns the call that failed or was cancelled, or `until`.
  [[gnu::always_inline]] u32 run_bare(u32 first, u32 until) {
    Invocation* const calls = space_.calls.data();
    Invocation* const end = calls + until;
    Invocation* call = calls + first;
    const std::atomic<bool>& cancelled = control_.cancelled;
    while (!cancelled.load(std::memory_order_relaxed) && call->invoke(*call)) {
      if (++call == end) return until;
    }
    return static_cast<u32>(call - calls);
  }

  Status resume(u32& tick) {
    const Status status = std::exchange(space_.calls[tick].reply->status, Status());
    return status ? control_.status() : caller_.fail(tick++, status.error());
  }

  Status advance(u32& tick) {
    const CallRecord& call = calls_[tick];
    if (call.kind == CallKind::branch || call.kind == CallKind::loop) return test(tick);
    if (call.kind == CallKind::jump) {
      const RequestData& request = space_.calls[tick].request.data();
      for (u32 i = 0; i < request.output_count; ++i) {
        std::swap(request.outputs[i].slot[0], request.outputs[i].slot[1]);  // Twins are neighbours.
      }
      tick = call.target;
      return {};
    }
    if (lanes_) return run_lanes(tick);
    if (queues_[tick] != 0 && !control_.timed) return run_queued(tick);
    return caller_.call(tick++);
  }

  Status test(u32& tick) {
    const CallRecord& call = calls_[tick];
    const RequestData& request = space_.calls[tick].request.data();
    const Result<bool> holds = read_condition(*request.inputs[0].slot);
    if (!holds) return plan_.located(holds.error(), tick);
    if (call.kind == CallKind::loop) {
      LoopWatch& watch = caller_.watch(tick);
      const Status status =
          *holds ? watch.count_trip(plan_.data().operations[call.operation].max_trips,
                                    control_.loop_limits)
                 : leave_loop(watch, request);
      if (!status) return plan_.located(status.error(), tick);
    }
    tick = *holds ? tick + 1 : call.target;
    return {};
  }

  static Status leave_loop(LoopWatch& watch, const RequestData& stacks) {
    if (std::exchange(watch.trips, 0) != 0) return {};
    for (u32 i = 0; i < stacks.output_count; ++i) {
      Slot& stack = *stacks.outputs[i].slot;
      STEPGRAPH_TRY(resize(stack, least_shape(stack.info->rule)));
    }
    return {};
  }

  Status run_lanes(u32& tick) {
    const Result<u32> next = lanes_->run(calls_[tick].step);
    if (!next) return next.error();
    tick = plan_.records().steps[*next - 1].calls.end;
    return {};
  }

  /// Starts a row of calls that return fences, each after the one before, and only then waits.
  /// Those after a failure have written nothing, so the run goes on from there.
  Status run_queued(u32& tick) {
    Status status;
    for (; queues_[tick] != 0 && status; ++tick) {
      if (space_.skipped[tick] != 0) continue;
      Invocation& call = space_.calls[tick];
      call.request.data().after = in_flight_.empty() ? nullptr : &in_flight_.back().fence;
      if (call.invoke(call)) {
        in_flight_.push_back({tick, std::exchange(call.reply->fence, Fence())});
      } else {
        status = std::exchange(call.reply->status, Status());
      }
    }
    for (; !in_flight_.empty(); in_flight_.pop_back()) {
      Status outcome = in_flight_.back().fence.wait();
      if (outcome) continue;
      status = std::move(outcome);
      tick = in_flight_.back().tick + 1;
    }
    return status ? Status() : caller_.fail(tick - 1, status.error());
  }

  Workspace& space_;
  const PlanData& plan_;
  RunControl& control_;
  Caller& caller_;
  const CallRecord* calls_;
  u32 end_;
  Vector<u32> bare_until_;  // The end of the row of bare calls that starts here.
  Vector<u8> queues_;
  Vector<InFlight> in_flight_;
  std::unique_ptr<Lanes> lanes_;
};

}  // namespace stepgraph::detail
