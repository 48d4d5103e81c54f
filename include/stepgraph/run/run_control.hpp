// One run's deadline, cancellation and timing.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <mutex>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/device/slot_calls.hpp"
#include "stepgraph/host/alarm.hpp"
#include "stepgraph/host/clock.hpp"
#include "stepgraph/run/options.hpp"
#include "stepgraph/run/stop_listeners.hpp"

namespace stepgraph::detail {

class RunControl : public RunContext {
 public:
  static constexpr std::size_t most_timings = 1U << 20U;

  std::atomic<bool> cancelled{false};
  const RunControl* outer = nullptr;  // In a fallback, the run that it serves.
  bool timed = false;
  Vector<Timing> timings;
  Duration total_time;

  RunControl() {
    check = [](const RunContext& self) { return static_cast<const RunControl&>(self).status(); };
    time_left = [](const RunContext& self) { return static_cast<const RunControl&>(self).left(); };
    listen = [](const RunContext& self, StopListener& listener, bool on) {
      static_cast<const RunControl&>(self).set_listening(listener, on);
    };
  }

  void cancel() {
    cancelled.store(true, std::memory_order_relaxed);
    listeners_.notify();
  }

  void begin(const RunOptions& options) {
    loop_limits = options.loop_limits;
    priority = options.priority;
    timed = options.timing;
    has_deadline_ = false;
    tighten(options.deadline);
    if (!timed) return;
    timings.clear();
    started_ = Clock::now();
  }

  /// Copies that are made between runs are subject to none of a run's limits.
  void end() {
    has_deadline_ = false;
    cancelled.store(false, std::memory_order_relaxed);
    if (timed) total_time = Clock::now() - started_;
  }

  void tighten(Duration from_now) {
    if (from_now == Duration::forever()) return;
    const Clock::time_point time = Deadline(from_now).time();
    if (!has_deadline_ || time < deadline_) deadline_ = time;
    has_deadline_ = true;
  }

  /// Whether anything but `cancelled` must be looked at between calls.
  bool is_watched() const { return timed || has_deadline_ || outer != nullptr; }

  Status status() const {
    if (outer != nullptr) return outer->status();
    if (cancelled.load(std::memory_order_relaxed)) {
      return Error(ErrorCode::cancelled, "the run was cancelled");
    }
    if (is_late()) return Error(ErrorCode::deadline_missed, "the run missed its deadline");
    return {};
  }

  Duration left() const {
    if (outer != nullptr) return outer->left();
    return has_deadline_ ? Duration(deadline_ - Clock::now()) : Duration::forever();
  }

  void record(Timing timing, Clock::time_point start) {
    timing.duration = Clock::now() - start;
    timing.start = start - started_;
    const std::scoped_lock lock(mutex_);
    if (timings.size() < most_timings) timings.push_back(timing);
  }

 private:
  bool is_late() const { return has_deadline_ && Clock::now() >= deadline_; }

  void set_listening(StopListener& listener, bool on) const {
    if (outer != nullptr) return outer->set_listening(listener, on);
    if (on && has_deadline_) alarm_.set(deadline_);
    on ? listeners_.add(listener) : listeners_.remove(listener);
  }

  bool has_deadline_ = false;
  Clock::time_point deadline_;
  Clock::time_point started_;
  std::mutex mutex_;
  mutable StopListeners listeners_{[this] { return cancelled || is_late(); }};
  mutable Alarm alarm_{[this] { listeners_.notify(); }};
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
