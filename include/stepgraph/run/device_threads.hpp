// A thread for each queue, which takes any step that is ready, of one run or of a stream's.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/run/progress.hpp"

namespace stepgraph::detail {

/// A queue runs one step at a time, and prefers the oldest run. Its thread starts at its first use.
class DeviceThreads {
 public:
  std::mutex mutex;
  /// A ring, from the oldest on.
  Vector<Progress*> runs;
  u32 oldest = 0;

  explicit DeviceThreads(const PlanData& plan) {
    while (queues_.size() <= plan.input.devices.size())
      queues_.push_back(std::make_unique<Queue>());
  }
  DeviceThreads(const DeviceThreads&) = delete;
  DeviceThreads& operator=(const DeviceThreads&) = delete;
  ~DeviceThreads() {
    std::unique_lock lock(mutex);
    closed_ = true;
    lock.unlock();
    for (const std::unique_ptr<Queue>& queue : queues_) {
      queue->changed.notify_one();
      if (queue->thread.joinable()) queue->thread.join();
    }
  }

  /// Runs the steps from `at` up to the next barrier. The calling thread takes the first one's
  /// lane, except in a stream: there a queue goes from input to input without waking a thread, and
  /// only a loop's many short stretches gain more by staying on this one.
  Status run(Progress& run, Cursor& at) {
    std::unique_lock lock(mutex);
    const u32 first = run.step_of(at.tick);
    run.begin_stretch(first);
    run.own_lane = run.order == nullptr || run.is_in_loop(first) ? run.lane_of(first) : none;
    for (u32 lane = 0; lane < run.lane_count(); ++lane) {
      std::thread& thread = queues_[lane]->thread;
      if (lane != run.own_lane && run.has_work(lane) && !thread.joinable())
        thread = std::thread([this, lane] { serve(lane); });
    }
    return finish_stretch(run, at, lock);
  }

  /// Goes on once the failed call has been done elsewhere.
  Status resume(Progress& run, Cursor& at) {
    std::unique_lock lock(mutex);
    STEPGRAPH_TRY(run.next_failure(at));
    return finish_stretch(run, at, lock);
  }

  /// Waits until a stream lets a run take a step of control flow, which needs no queue.
  void await_order(Progress& run, u32 step) {
    std::unique_lock lock(mutex);
    run.arrive(step);
    dispatch();
    run.awaits_order = true;
    while (!run.order->admits(step)) run.changed.wait(lock);
    run.awaits_order = false;
  }

  /// Gives each idle queue a step. Call it, under the lock, whenever one may have become ready.
  void dispatch() {
    for (u32 age = 0; age < count(runs); ++age) {
      Progress& run = *runs[(oldest + age) % count(runs)];
      if (run.awaits_order) run.changed.notify_one();
      for (u32 lane = 0; lane < run.lane_count(); ++lane) {
        Queue& queue = *queues_[lane];
        if (queue.busy || !run.try_start(lane)) continue;
        queue.busy = true;
        if (lane == run.own_lane) {
          run.has_own_step = true;
          run.changed.notify_one();
        } else {
          queue.run = &run;
          queue.changed.notify_one();
        }
      }
    }
  }

 private:
  struct Queue {
    bool busy = false;
    Progress* run = nullptr;  // Whose step its thread is to take.
    std::condition_variable changed;
    std::thread thread;
  };

  Status finish_stretch(Progress& run, Cursor& at, std::unique_lock<std::mutex>& lock) {
    run.resume();
    dispatch();
    while (!run.is_at_rest()) {
      if (std::exchange(run.has_own_step, false)) {
        take_step(run, run.own_lane, lock);
      } else {
        run.changed.wait(lock);
      }
    }
    run.stop();
    return run.next_failure(at);
  }

  void take_step(Progress& run, u32 lane, std::unique_lock<std::mutex>& lock) {
    lock.unlock();
    Status status = run.run_step(lane);
    lock.lock();
    run.end_step(lane, std::move(status));
    queues_[lane]->busy = false;
    dispatch();
    if (run.is_at_rest()) run.changed.notify_one();
  }

  void serve(u32 lane) {
    Queue& queue = *queues_[lane];
    std::unique_lock lock(mutex);
    while (!closed_) {
      if (Progress* const run = std::exchange(queue.run, nullptr)) {
        take_step(*run, lane, lock);
      } else {
        queue.changed.wait(lock);
      }
    }
  }

  Vector<std::unique_ptr<Queue>> queues_;
  bool closed_ = false;
};

}  // namespace stepgraph::detail
