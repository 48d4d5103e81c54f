// Runs independent steps on different devices at the same time.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <utility>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/host/worker.hpp"
#include "stepgraph/run/dispatcher.hpp"

namespace stepgraph::detail {

/// Each device's steps run in order, in its lane. The calling thread takes one lane, and each
/// other lane has a thread from its first use on.
class DeviceThreads {
 public:
  DeviceThreads(const PlanData& plan, Dispatcher& dispatcher)
      : records_(plan.records()),
        devices_(count(plan.input.devices)),
        dispatcher_(dispatcher),
        done_(records_.steps.size()),
        lanes_(devices_ + 1) {}

  /// Runs the steps from `at` up to the next barrier. A failure stops every lane, between steps.
  Status run(Cursor& at) {
    const u32 first = records_.calls[at.tick].step;
    for (Lane& lane : lanes_) lane.reset(first);
    for (stretch_ = {first, first}; stretch_.end < count(records_.steps); ++stretch_.end) {
      if (stretch_.end != first && records_.steps[stretch_.end].barrier) break;
      done_[stretch_.end] = 0;
      lanes_[lane_of(records_.steps[stretch_.end], devices_)].has_steps = true;
    }
    return resume(at);
  }

  /// Goes on once the failed call has been done elsewhere. Calls that failed together are given
  /// one at a time.
  Status resume(Cursor& at) {
    STEPGRAPH_TRY(next_failure(at));
    const u32 own = lane_of(records_.steps[stretch_.begin], devices_);
    const auto is_other = [&](u32 lane) { return lane != own && lanes_[lane].has_steps; };
    stopped_ = false;
    running_ = 1;
    for (u32 lane = 0; lane <= devices_; ++lane) {
      if (is_other(lane) && !lanes_[lane].worker) lanes_[lane].worker = std::make_unique<Worker>();
      if (is_other(lane)) ++running_;
    }
    for (u32 lane = 0; lane <= devices_; ++lane) {
      if (is_other(lane)) lanes_[lane].worker->post([this, lane] { run_lane(lane); });
    }
    run_lane(own);
    std::unique_lock lock(mutex_);
    while (running_ != 0) changed_.wait(lock);
    at = {records_.steps[stretch_.end - 1].calls.end};
    return next_failure(at);
  }

 private:
  struct Lane {
    bool has_steps = false;
    u32 step = 0;
    Cursor at;
    Status status;
    std::unique_ptr<Worker> worker;

    void reset(u32 first) {
      has_steps = false;
      step = first;
      at = {};
      status = {};
    }
  };

  Status next_failure(Cursor& at) {
    for (Lane& lane : lanes_) {
      if (lane.status) continue;
      at = std::exchange(lane.at, {lane.at.tick + 1});
      return std::exchange(lane.status, Status());
    }
    return {};
  }

  void run_lane(u32 index) {
    Lane& lane = lanes_[index];
    std::unique_lock lock(mutex_);
    for (; lane.step < stretch_.end; ++lane.step) {
      const StepRecord& step = records_.steps[lane.step];
      if (lane_of(step, devices_) != index) continue;
      for (const u32 other : step.dependencies.of<u32>(records_.ids)) {
        while (other >= stretch_.begin && done_[other] == 0 && !stopped_) changed_.wait(lock);
      }
      if (stopped_) break;
      lock.unlock();
      lane.at.tick = std::max(lane.at.tick, step.calls.begin);
      lane.status = guarded(ErrorCode::device_failed,
                            [&] { return dispatcher_.run(lane.at, step.calls.end); });
      lock.lock();
      stopped_ = stopped_ || !lane.status;
      if (!lane.status) break;
      done_[lane.step] = 1;
      changed_.notify_all();
    }
    --running_;
    changed_.notify_all();
  }

  const ScheduleData& records_;
  u32 devices_;
  Dispatcher& dispatcher_;
  std::mutex mutex_;
  std::condition_variable changed_;
  Range stretch_;
  Vector<u8> done_;
  u32 running_ = 0;
  bool stopped_ = false;
  Vector<Lane> lanes_;
};

}  // namespace stepgraph::detail
