// Runs one plan.
#pragma once

#include <memory>
#include <utility>

#include "stepgraph/core/compiler.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/host/fork_watch.hpp"
#include "stepgraph/run/arguments.hpp"
#include "stepgraph/run/device_threads.hpp"
#include "stepgraph/run/states.hpp"

namespace stepgraph::detail {

/// It follows the control flow, and gives the calls between to its dispatcher. It knows nothing of
/// fallback: at a failure it stops, with no device still at work, and can be told to go on.
class Executor {
 public:
  const PlanData& plan;
  Workspace workspace;
  Arguments arguments;
  States states;
  Dispatcher dispatcher;
  std::unique_ptr<Progress> progress;  // With overlap, or in a stream.

  /// The last two are a stream's.
  Executor(const PlanData& of, StoragePool& pool, RunControl& control,
           DeviceThreads* threads = nullptr, RunOrder* order = nullptr)
      : plan(of),
        workspace(of, pool, control),
        arguments(workspace, control),
        states(workspace, control),
        dispatcher(workspace, control, threads != nullptr || of.records().overlap),
        control_(control),
        block_end_(of.call_count() + 1, of.call_count()),
        shared_threads_(threads) {
    for (u32 tick = of.call_count(); tick-- > 0;) {
      const CallKind kind = of.records().calls[tick].kind;
      const bool steers =
          kind == CallKind::branch || kind == CallKind::loop || kind == CallKind::jump;
      block_end_[tick] = steers ? tick : block_end_[tick + 1];
    }
    if (threads == nullptr && !of.records().overlap) return;
    progress = std::make_unique<Progress>(of, dispatcher, order);
    (threads != nullptr ? *threads : own_threads_.get(of)).runs.push_back(progress.get());
  }

  /// After a failure: where, and whose fault it was.
  Cursor position() const { return at_; }

  /// Allocates what is missing. With `values`, the states take those.
  STEPGRAPH_COLD Status set_up(const States* values = nullptr) {
    at_ = {none};
    return guarded(ErrorCode::device_failed, [&]() -> Status {
      if (!workspace.is_set_up()) {
        arguments.invalidate();
        STEPGRAPH_TRY(workspace.check_devices(at_.failed_device));
        STEPGRAPH_TRY(states.set_up(at_.failed_device));
        STEPGRAPH_TRY(workspace.set_up(at_.failed_device));
      }
      return values != nullptr ? states.load(*values, at_.failed_device) : Status();
    });
  }

  /// Leaves the states' next values for `states.commit()`.
  Status run(const States* values = nullptr) {
    at_ = {none};
    dispatcher.begin_run();
    if (!workspace.is_set_up() || values != nullptr) [[unlikely]]
      STEPGRAPH_TRY(set_up(values));
    STEPGRAPH_TRY(arguments.begin_run(at_.failed_device));
    workspace.unswap();
    at_ = {};
    return go_on();
  }

  /// Once the call that failed has been done elsewhere.
  Status resume() {
    at_ = {at_.tick + 1};
    if (progress) STEPGRAPH_TRY(device_threads().resume(*progress, at_));
    return go_on();
  }

  void release_memory() {
    workspace.release_temporaries();
    arguments.release_memory();
    states.release_memory();
  }

 private:
  DeviceThreads& device_threads() {
    if (shared_threads_ != nullptr) return *shared_threads_;
    DeviceThreads& own = own_threads_.get(plan);
    if (own.runs.empty()) own.runs.push_back(progress.get());  // They are new after a fork.
    return own;
  }

  Status go_on() {
    for (const u32 end = count(block_end_) - 1; at_.tick != end;) {
      const u32 until = block_end_[at_.tick];
      if (until == at_.tick) {
        STEPGRAPH_TRY(steer(at_.tick));
      } else {
        STEPGRAPH_TRY(progress ? device_threads().run(*progress, at_) : dispatcher.run(at_, until));
      }
    }
    return {};
  }

  Status steer(u32& tick) {
    const CallRecord& call = plan.records().calls[tick];
    const RequestData& request = workspace.calls[tick].request.data();
    const std::span<const Binding> written(request.outputs, request.output_count);
    if (call.kind == CallKind::jump) {
      swap_twins(written);
      tick = call.target;
      return control_.status();  // A loop may have no call in it.
    }
    if (progress && progress->order != nullptr) [[unlikely]] {
      device_threads().await_order(*progress, call.step);
      STEPGRAPH_TRY(control_.status());
    }
    const Result<bool> holds = read_condition(*request.inputs[0].slot);
    if (!holds) return plan.located(holds.error(), tick);
    if (call.kind == CallKind::loop) {
      LoopWatch& watch = dispatcher.watch(tick);
      const u64 most = plan.data().operations[call.operation].max_trips;
      const Status status = *holds ? watch.count_trip(most, control_.loop_limits)
                            : std::exchange(watch.trips, 0) == 0 ? empty_stacks(written)
                                                                 : Status();
      if (!status) return plan.located(status.error(), tick);
    }
    tick = *holds ? tick + 1 : call.target;
    return {};
  }

  const RunControl& control_;
  Vector<u32> block_end_;  // For each call: the first from there on that is control flow.
  Cursor at_;
  DeviceThreads* shared_threads_;
  PerProcess<DeviceThreads> own_threads_;
};

}  // namespace stepgraph::detail
