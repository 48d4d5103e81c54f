// A thread that runs one task at a time.
#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

namespace stepgraph::detail {

/// It may be destroyed by its own task; otherwise destroying it waits for what has been posted.
class Worker {
 public:
  Worker() : thread_([inbox = inbox_] { serve(*inbox); }) {}
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() {
    {
      const std::scoped_lock lock(inbox_->mutex);
      inbox_->closed = true;
    }
    inbox_->changed.notify_one();
    if (thread_.get_id() == std::this_thread::get_id()) {
      thread_.detach();
    } else {
      thread_.join();
    }
  }

  /// The last task has at least started.
  void post(std::function<void()> task) {
    {
      const std::scoped_lock lock(inbox_->mutex);
      inbox_->task = std::move(task);
    }
    inbox_->changed.notify_one();
  }

 private:
  struct Inbox {
    std::mutex mutex;
    std::condition_variable changed;
    std::function<void()> task;
    bool closed = false;
  };

  static void serve(Inbox& inbox) {
    for (;;) {
      std::unique_lock lock(inbox.mutex);
      while (!inbox.task && !inbox.closed) inbox.changed.wait(lock);
      if (!inbox.task) return;
      const std::function<void()> task = std::exchange(inbox.task, nullptr);
      lock.unlock();
      task();
    }
  }

  std::shared_ptr<Inbox> inbox_ = std::make_shared<Inbox>();
  std::thread thread_;
};

}  // namespace stepgraph::detail
