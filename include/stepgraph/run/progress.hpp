// How far one run has got, when its steps are given to threads.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <utility>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/run/dispatcher.hpp"

namespace stepgraph::detail {

/// What a run in a stream owes to the runs before it.
class RunOrder {
 public:
  /// Whether they let the step start. It is asked under the threads' lock, and does not wait.
  virtual bool admits(u32 step) = 0;
  /// Waits until they have ended, if the run has states or side effects. It is then about to keep
  /// its states if it has `succeeded`, and otherwise to start again on the fallback device.
  virtual Status take_turn(bool succeeded) = 0;

 protected:
  ~RunOrder() = default;
};

/// A stretch is the steps between two barriers. Within it, those of one lane run in order, and each
/// after those that it depends on. All but `run_step()` needs the threads' lock.
class Progress {
 public:
  RunOrder* const order;  // Null outside a stream.
  /// For the thread that drives the run.
  std::condition_variable changed;
  u32 own_lane = none;  // That thread runs this lane's steps itself.
  bool has_own_step = false;
  bool awaits_order = false;

  Progress(const PlanData& plan, Dispatcher& dispatcher, RunOrder* in_stream)
      : order(in_stream),
        records_(plan.records()),
        devices_(count(plan.input.devices)),
        dispatcher_(dispatcher),
        steps_(records_.steps.size()),
        lanes_(devices_ + 1) {
    Vector<u32> next(lanes_.size(), none);
    u32 loop_start = none;
    for (u32 step = count(steps_); step-- > 0;) {
      const Range calls = records_.steps[step].calls;
      if (calls.size() != 0 && records_.calls[calls.begin].kind == CallKind::jump)
        loop_start = (std::min)(loop_start, records_.calls[calls.begin].target);
      steps_[step] = {std::exchange(next[lane_of(step)], step), loop_start <= calls.begin};
    }
  }

  u32 lane_count() const { return count(lanes_); }
  u32 lane_of(u32 step) const { return detail::lane_of(records_.steps[step], devices_); }
  u32 step_of(u32 tick) const { return records_.calls[tick].step; }
  bool is_in_loop(u32 step) const { return steps_[step].in_loop; }
  bool has_work(u32 lane) const { return lanes_[lane].step < stretch_.end; }

  /// Whether the run will not come to the step again.
  bool has_passed(u32 step) const {
    return step < passed_ || (steps_[step].done && !is_in_loop(step));
  }
  void pass_all() { passed_ = none; }
  /// Every step before this one is over, or has been jumped over.
  void arrive(u32 step) { passed_ = is_in_loop(step) ? passed_ : step; }
  void restart() {
    passed_ = 0;
    for (StepFacts& step : steps_) step.done = false;
  }

  void begin_stretch(u32 first) {
    arrive(first);
    for (Lane& lane : lanes_) lane = {};
    for (stretch_ = {first, first}; stretch_.end < count(steps_); ++stretch_.end) {
      if (stretch_.end != first && records_.steps[stretch_.end].barrier) break;
      steps_[stretch_.end].done = false;
      Lane& lane = lanes_[lane_of(stretch_.end)];
      lane.step = (std::min)(lane.step, stretch_.end);
    }
    left_ = stretch_.size();
  }
  void resume() { stopped_ = false; }
  void stop() { stopped_ = true; }
  /// A failure stops every lane, between steps.
  bool is_at_rest() const { return running_ == 0 && (stopped_ || left_ == 0); }

  /// Whether the lane's next step can run, which then has to.
  bool try_start(u32 lane) {
    const u32 step = lanes_[lane].step;
    if (stopped_ || !has_work(lane) || !is_ready(step)) return false;
    if (order != nullptr && !order->admits(step)) return false;
    ++running_;
    return true;
  }

  Status run_step(u32 index) {
    Lane& lane = lanes_[index];
    const Range calls = records_.steps[lane.step].calls;
    lane.at.tick = (std::max)(lane.at.tick, calls.begin);
    return guarded(ErrorCode::device_failed, [&] { return dispatcher_.run(lane.at, calls.end); });
  }

  void end_step(u32 index, Status status) {
    Lane& lane = lanes_[index];
    --running_;
    if (status) {
      --left_;
      steps_[lane.step].done = true;
      lane.step = steps_[lane.step].next_in_lane;
    } else {
      stopped_ = true;
      lane.status = std::move(status);
    }
  }

  /// Calls that failed together are given one at a time, and each lane goes on after its own.
  Status next_failure(Cursor& at) {
    for (Lane& lane : lanes_) {
      if (lane.status) continue;
      at = std::exchange(lane.at, {lane.at.tick + 1});
      return std::exchange(lane.status, Status());
    }
    at = {records_.steps[stretch_.end - 1].calls.end};
    return {};
  }

 private:
  struct StepFacts {
    u32 next_in_lane = none;
    bool in_loop = false;
    bool done = false;
  };
  struct Lane {
    u32 step = none;
    Cursor at;
    Status status;
  };

  /// Without overlap, any two steps may share bytes.
  bool is_ready(u32 step) const {
    const auto is_over = [&](u32 other) { return other < stretch_.begin || steps_[other].done; };
    if (!records_.overlap) return step == stretch_.begin || is_over(step - 1);
    return std::ranges::all_of(records_.steps[step].dependencies.of<u32>(records_.ids), is_over);
  }

  const ScheduleData& records_;
  u32 devices_;
  Dispatcher& dispatcher_;
  Vector<StepFacts> steps_;
  Vector<Lane> lanes_;
  Range stretch_;
  u32 passed_ = 0;
  u32 left_ = 0;
  u32 running_ = 0;
  bool stopped_ = true;
};

}  // namespace stepgraph::detail
