// Runs independent steps on different devices at the same time.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <utility>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/host/worker.hpp"
#include "stepgraph/run/caller.hpp"

namespace stepgraph::detail {

/// Each device's steps run in order, in its lane. The calling thread takes one lane, and each
/// other lane has a thread from its first use on.
class Lanes {
 public:
  Lanes(const PlanData& plan, const RunControl& control, Caller& caller)
      : records_(plan.records()),
        devices_(count(plan.job.drivers)),
        control_(control),
        caller_(caller),
        done_(records_.steps.size()),
        workers_(devices_ + 1) {}

  /// Runs the steps from `first` up to the next barrier, and returns the step after them. After a
  /// failure too, it returns only when every lane has stopped.
  Result<u32> run(u32 first) {
    stretch_ = {first, first};
    u64 lanes = 0;
    for (; stretch_.end < count(records_.steps); ++stretch_.end) {
      if (stretch_.end != first && records_.steps[stretch_.end].barrier) break;
      done_[stretch_.end] = 0;
      lanes |= u64{1} << lane_of(records_.steps[stretch_.end], devices_);
    }
    const u32 own = lane_of(records_.steps[first], devices_);
    const auto is_other = [&](u32 lane) { return lane != own && ((lanes >> lane) & 1U) != 0; };
    running_ = 1;
    for (u32 lane = 0; lane <= devices_; ++lane) {
      if (is_other(lane) && !workers_[lane]) workers_[lane] = std::make_unique<Worker>();
      if (is_other(lane)) ++running_;
    }
    for (u32 lane = 0; lane <= devices_; ++lane) {
      if (is_other(lane)) workers_[lane]->post([this, lane] { run_lane(lane); });
    }
    run_lane(own);
    std::unique_lock lock(mutex_);
    while (running_ != 0) changed_.wait(lock);
    STEPGRAPH_TRY(std::exchange(status_, Status()));
    return stretch_.end;
  }

 private:
  void run_lane(u32 lane) {
    std::unique_lock lock(mutex_);
    for (u32 index = stretch_.begin; index < stretch_.end && status_; ++index) {
      const StepRecord& step = records_.steps[index];
      if (lane_of(step, devices_) != lane) continue;
      for (const u32 other : step.dependencies.of<u32>(records_.ids)) {
        while (other >= stretch_.begin && done_[other] == 0 && status_) changed_.wait(lock);
      }
      if (!status_) break;
      lock.unlock();
      Status outcome = guarded(ErrorCode::device_failed, [&] { return run_step(step); });
      lock.lock();
      if (status_) status_ = std::move(outcome);
      done_[index] = 1;
      changed_.notify_all();
    }
    --running_;
    changed_.notify_all();
  }

  Status run_step(const StepRecord& step) {
    for (u32 tick = step.calls.begin; tick < step.calls.end; ++tick) {
      STEPGRAPH_TRY(control_.status());
      STEPGRAPH_TRY(caller_.call(tick));
    }
    return {};
  }

  const ScheduleData& records_;
  u32 devices_;
  const RunControl& control_;
  Caller& caller_;
  std::mutex mutex_;
  std::condition_variable changed_;
  Range stretch_;
  Vector<u8> done_;
  u32 running_ = 0;
  Status status_;
  Vector<std::unique_ptr<Worker>> workers_;
};

}  // namespace stepgraph::detail
