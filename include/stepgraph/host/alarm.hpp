// Calls a function at a given time.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "stepgraph/host/clock.hpp"

namespace stepgraph::detail {

/// It has a thread only from the first `set()` on. Thread-safe.
class Alarm {
 public:
  explicit Alarm(std::function<void()> ring) : ring_(std::move(ring)) {}
  Alarm(const Alarm&) = delete;
  Alarm& operator=(const Alarm&) = delete;

  ~Alarm() {
    if (!thread_.joinable()) return;
    std::unique_lock lock(mutex_);
    closed_ = true;
    lock.unlock();
    changed_.notify_one();
    thread_.join();
  }

  /// Replaces the time that was set before.
  void set(Clock::time_point time) {
    const std::scoped_lock lock(mutex_);
    if (!thread_.joinable()) thread_ = std::thread([this] { serve(); });
    // A later time is seen when the thread wakes for the earlier one.
    if (!time_ || time < *time_) changed_.notify_one();
    time_ = time;
  }

 private:
  void serve() {
    for (std::unique_lock lock(mutex_); !closed_;) {
      if (!time_) {
        changed_.wait(lock);
      } else if (const Clock::time_point time = *time_; Clock::now() < time) {
        changed_.wait_until(lock, time);
      } else {
        time_.reset();
        ring_();
      }
    }
  }

  std::function<void()> ring_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<Clock::time_point> time_;
  bool closed_ = false;
  std::thread thread_;
};

}  // namespace stepgraph::detail
