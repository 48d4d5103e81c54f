// Whether an execution is in use, and its run's deadline, cancellation and timing.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <memory>
#include <mutex>
#include <utility>

#include "stepgraph/core/compiler.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/device/slot_calls.hpp"
#include "stepgraph/host/alarm.hpp"
#include "stepgraph/host/clock.hpp"
#include "stepgraph/host/fork_watch.hpp"
#include "stepgraph/run/options.hpp"
#include "stepgraph/run/profiler.hpp"
#include "stepgraph/run/stop_listeners.hpp"

namespace stepgraph::detail {

/// An execution's executors share one, so its limits hold in a fallback too.
class RunControl : public RunContext {
 public:
  static constexpr std::size_t most_timings = 1U << 20U;

  enum class Phase : u8 { idle, in_use, running, cancelled };

  bool timed = false;
  bool profiled = false;
  Vector<Timing> timings;
  Duration total_time;

  RunControl() {
    check = [](const RunContext& self) { return static_cast<const RunControl&>(self).status(); };
    time_left = [](const RunContext& self) { return static_cast<const RunControl&>(self).left(); };
    listen = [](const RunContext& self, StopListener& listener, bool on) {
      static_cast<const RunControl&>(self).set_listening(listener, on);
    };
  }

  /// Fails unless it is idle.
  bool try_enter(Phase phase) {
    Phase idle = Phase::idle;
    return phase_.compare_exchange_strong(idle, phase, std::memory_order_acquire);
  }
  void leave() { phase_.store(Phase::idle, std::memory_order_release); }

  /// From any thread. It changes nothing unless a run is in progress.
  void cancel() {
    Phase running = Phase::running;
    if (phase_.compare_exchange_strong(running, Phase::cancelled)) listeners_.notify();
  }

  /// Takes a cancellation back, once all that it stopped has stopped.
  void go_on() { phase_ = Phase::running; }

  void begin(const RunOptions& options) {
    loop_limits = options.loop_limits;
    priority = options.priority;
    timed = options.timing || options.profile;
    profiled = options.profile;
    if (profiled) [[unlikely]]
      begin_profile();
    has_deadline_ = false;
    tighten(options.deadline);
    if (!timed) return;
    timings.clear();
    started_ = Clock::now();
  }

  /// Copies that are made between runs are subject to none of a run's limits.
  void end() {
    has_deadline_ = false;
    if (!timed) return;
    total_time = Clock::now() - started_;
    if (profiled) end_profile();
  }

  void tighten(Duration from_now) {
    if (from_now == Duration::forever()) return;
    const Clock::time_point time = Deadline(from_now).time();
    if (!has_deadline_ || time < deadline_) deadline_ = time;
    has_deadline_ = true;
  }

  bool has_deadline() const { return has_deadline_; }
  bool is_cancelled() const { return phase_.load(std::memory_order_relaxed) == Phase::cancelled; }
  bool must_stop() const { return is_cancelled() || (has_deadline_ && Clock::now() >= deadline_); }

  Status status() const {
    if (!must_stop()) return {};
    if (is_cancelled()) return Error(ErrorCode::cancelled, "the run was cancelled");
    return Error(ErrorCode::deadline_missed, "the run missed its deadline");
  }

  Duration left() const {
    return has_deadline_ ? Duration(deadline_ - Clock::now()) : Duration::forever();
  }

  void record(Timing timing, Clock::time_point start) {
    timing.duration = Clock::now() - start;
    timing.start = start - started_;
    const std::scoped_lock lock(mutex_);
    if (timings.size() < most_timings) timings.push_back(std::move(timing));
  }

  /// The kernel's start counts from `origin`.
  void record(u32 step, const KernelTime& kernel, Clock::time_point origin) {
    Timing timing{.step = step,
                  .start = Duration(origin - started_) + kernel.start,
                  .duration = kernel.duration,
                  .on_device = kernel.duration,
                  .is_kernel = true,
                  .kernel = std::string(kernel.name)};
    if (!kernel.operations.empty()) {
      timing.operation = kernel.operations.front();
      timing.fused.assign(kernel.operations.begin() + 1, kernel.operations.end());
    }
    const std::scoped_lock lock(mutex_);
    if (kernels_.size() < most_timings) kernels_.push_back(std::move(timing));
  }

  /// It serves `step` for as long as someone else holds it.
  void attach(u32 step, const std::shared_ptr<Profiler>& profiler) {
    const std::scoped_lock lock(mutex_);
    profilers_.push_back({step, profiler});
  }

  /// The last timing of `step` lasts until now: a fallback has finished its work.
  void prolong(u32 step) {
    if (!timed || timings.size() == most_timings) return;
    for (std::size_t i = timings.size(); i-- > 0;) {
      if (timings[i].step != step) continue;
      timings[i].duration = Duration::from_picoseconds(
          Duration(Clock::now() - started_).picoseconds() - timings[i].start.picoseconds());
      return;
    }
  }

 private:
  struct Attached {
    u32 step;
    std::weak_ptr<Profiler> profiler;
  };

  STEPGRAPH_COLD void begin_profile() {
    for (const Attached& each : profilers_) {
      if (const auto profiler = each.profiler.lock()) profiler->begin();
    }
  }

  STEPGRAPH_COLD void end_profile() {
    for (const Attached& each : profilers_) {
      if (const auto profiler = each.profiler.lock()) {
        profiler->end(started_,
                      [&](const KernelTime& kernel) { record(each.step, kernel, started_); });
      }
    }
    attempt([&] {
      for (Timing& kernel : kernels_) timings.push_back(std::move(kernel));
    });
    kernels_ = {};
    // Of two that start together, the one that holds the other comes first.
    std::ranges::stable_sort(timings, [](const Timing& a, const Timing& b) {
      return a.start != b.start ? a.start < b.start
                                : b.is_kernel && (!a.is_kernel || a.duration > b.duration);
    });
  }

  void set_listening(StopListener& listener, bool on) const {
    if (on && has_deadline_) {
      const std::scoped_lock lock(mutex_);
      alarm_.get([this] { listeners_.notify(); }).set(deadline_);
    }
    on ? listeners_.add(listener) : listeners_.remove(listener);
  }

  std::atomic<Phase> phase_{Phase::idle};
  bool has_deadline_ = false;
  Clock::time_point deadline_;
  Clock::time_point started_;
  mutable std::mutex mutex_;
  Vector<Timing> kernels_;  // Apart until the run ends, so that they crowd out no step.
  Vector<Attached> profilers_;
  mutable StopListeners listeners_{[this] { return phase_ == Phase::cancelled || must_stop(); }};
  mutable PerProcess<Alarm> alarm_;
};

/// Times one call, and takes what its device reports meanwhile.
class TimedCall final : public CallTimes {
 public:
  TimedCall(RunControl& control, RequestData& request, u32 step, bool has_parts)
      : control_(control), request_(request), step_(step) {
    is_profiled = control.profiled && has_parts;
    request.times = this;
  }
  TimedCall(const TimedCall&) = delete;
  TimedCall& operator=(const TimedCall&) = delete;
  ~TimedCall() { request_.times = nullptr; }

  /// `request` is profiled.
  static TimedCall& of(Request& request) { return static_cast<TimedCall&>(*request.data().times); }

  void add(const KernelTime& kernel) override { control_.record(step_, kernel, start_); }
  void attach(const std::shared_ptr<Profiler>& profiler) { control_.attach(step_, profiler); }
  Duration elapsed() const { return Clock::now() - start_; }
  void finish(std::optional<u32> operation) {
    control_.record({.step = step_, .operation = operation, .on_device = on_device}, start_);
  }

 private:
  RunControl& control_;
  RequestData& request_;
  u32 step_;
  Clock::time_point start_ = Clock::now();
};

/// Counts a loop's trips. It reads the clock the less often, the faster they are.
class LoopWatch {
 public:
  u64 trips = 0;

  Status count_trip(u64 max_trips, const LoopLimits& limits) {
    const u64 limit = max_trips < limits.trips ? max_trips : limits.trips;
    if (trips >= limit) [[unlikely]]
      return too_many_trips(limit);
    if (trips != 0 && trips != next_look_) [[likely]] {
      ++trips;
      return {};
    }
    return look(limits.time);
  }

 private:
  Status look(Duration limit) {
    const Clock::time_point now = Clock::now();
    if (trips == 0) started_ = now;
    const bool fast = trips != 0 && now - last_look_ < std::chrono::microseconds(50);
    stride_ = !fast ? 1 : stride_ * (stride_ < 256 ? 2 : 1);
    last_look_ = now;
    next_look_ = trips + stride_;
    ++trips;
    if (Duration(now - started_) <= limit) return {};
    return Error(ErrorCode::loop_limit, "the loop did not end within its limit of ",
                 limit.picoseconds() / 1'000'000, " microseconds");
  }

  u64 next_look_ = 0;
  u64 stride_ = 1;
  Clock::time_point started_;
  Clock::time_point last_look_;
};

}  // namespace stepgraph::detail
