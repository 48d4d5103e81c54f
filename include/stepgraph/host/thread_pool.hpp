// Threads that help a caller with a loop, and that it never waits for unless they have begun.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <memory>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "stepgraph/host/clock.hpp"
#include "stepgraph/host/cores.hpp"
#include "stepgraph/host/fork_watch.hpp"

namespace stepgraph::detail {

/// Each thread has a share of a loop's tasks, which keeps its data in its own cache, and then takes
/// what is left of the others'. So a thread that has no core delays nobody, and the caller alone
/// is enough, as it must be in a forked child. For one caller at a time.
class ThreadPool {
 public:
  /// `threads` counts the caller's.
  explicit ThreadPool(int threads) : shares_(static_cast<std::size_t>(threads)) {}
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool() {
    for (Share& share : shares_) {
      share.left = closed;
      share.left.notify_one();
    }
    // NOLINTNEXTLINE(bugprone-unused-return-value): these threads are the parent's.
    if (fork_.is_inherited()) (void)workers_.release();
    if (!workers_) return;
    for (std::thread& worker : *workers_) worker.join();
  }

  /// Calls `task(i)` for each `i` below `count`. It must not throw.
  template <class Task>
  void run(int count, const Task& task) {
    if (count <= 1 || shares_.size() == 1 || is_within_task()) {
      for (int i = 0; i < count; ++i) task(i);
      return;
    }
    task_ = &task;
    call_ = [](const void* erased, int i) { (*static_cast<const Task*>(erased))(i); };
    share_out(count);
    work(0);
    if (!poll([&] { return unfinished_ == 0; })) {
      for (int seen = 0; (seen = unfinished_) != 0;) unfinished_.wait(seen);
    }
  }

  /// Sends the workers to sleep now, where they would poll for a while for the next loop.
  void rest() { resting_.store(true, std::memory_order_relaxed); }

  /// Whether a loop has been shared out, and has not ended.
  bool is_within_task() const { return unfinished_.load(std::memory_order_relaxed) != 0; }

 private:
  static constexpr int closed = -1;
  /// Longer than the gap between two kernels. A thread that polls for more takes a core's time from
  /// the one that it waits for.
  static constexpr std::chrono::microseconds patience{200};

  struct alignas(64) Share {
    std::atomic<int> left{0};
    int end = 0;
  };

  template <class Done>
  static bool poll(const Done& done) {
    for (const Deadline deadline(patience); !done(); relax_cpu()) {
      if (deadline.passed()) return false;
    }
    return true;
  }

  void share_out(int count) {
    if (!workers_) start();
    resting_.store(false, std::memory_order_relaxed);
    unfinished_ = count;
    const auto threads = static_cast<i64>(shares_.size());
    int first = 0;
    for (i64 index = 1; Share& share : shares_) {
      share.end = static_cast<int>(((index++ * count) + threads - 1) / threads);
      share.left = share.end - first;
      if (std::exchange(first, share.end) != share.end) share.left.notify_one();
    }
  }

  void start() {
    workers_ = std::make_unique<std::vector<std::thread>>();
    try {
      for (std::size_t own = 1; own < shares_.size(); ++own)
        workers_->emplace_back([this, own] { serve(own); });
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the others do its share
    }
  }

  /// While a thread holds a task, its loop cannot end, so `end`, `task_` and `call_` stay.
  void work(std::size_t own) {
    for (std::size_t turn = 0; turn < shares_.size(); ++turn) {
      Share& share = shares_[(own + turn) % shares_.size()];
      for (int left = share.left; left > 0;) {
        if (!share.left.compare_exchange_weak(left, left - 1)) continue;
        call_(task_, share.end - left);
        if (--unfinished_ == 0) {
          if (own != 0) unfinished_.notify_one();
          return;
        }
        left = share.left;
      }
    }
  }

  void serve(std::size_t own) {
    const std::atomic<int>& left = shares_[own].left;
    for (;;) {
      poll([&] { return left != 0 || resting_.load(std::memory_order_relaxed); });
      left.wait(0);
      if (left == closed) return;
      work(own);
    }
  }

  std::vector<Share> shares_;  // The caller's is first.
  const void* task_ = nullptr;
  void (*call_)(const void*, int) = nullptr;
  std::atomic<bool> resting_ = false;
  alignas(64) std::atomic<int> unfinished_ = 0;
  ForkWatch fork_;
  std::unique_ptr<std::vector<std::thread>> workers_;  // From the first loop on.
};

}  // namespace stepgraph::detail
