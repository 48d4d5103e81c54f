// The stop callbacks of the calls in progress.
#pragma once

#include <atomic>
#include <functional>
#include <thread>
#include <utility>

#include "stepgraph/device/request.hpp"

namespace stepgraph::detail {

/// Thread-safe. `notify()` never waits: it leaves its work to a thread that is at the list.
class StopListeners {
 public:
  explicit StopListeners(std::function<bool()> must_stop) : must_stop_(std::move(must_stop)) {}

  void add(StopListener& listener) {
    enter();
    listener.next = std::exchange(first_, &listener);
    busy_ = false;
    notify();
  }

  void remove(StopListener& listener) {
    enter();
    StopListener** link = &first_;
    while (*link != nullptr && *link != &listener) link = &(*link)->next;
    if (*link != nullptr) *link = listener.next;
    busy_ = false;
    serve();
  }

  /// Calls each listener and forgets it, if the run that they belong to must stop. So a signal
  /// that comes too late for one run does not stop the next.
  void notify() {
    pending_ = true;
    serve();
  }

 private:
  void enter() {
    while (busy_.exchange(true)) std::this_thread::yield();
  }

  void serve() {
    for (; pending_ && !busy_.exchange(true); busy_ = false) {
      pending_ = false;
      if (first_ == nullptr || !must_stop_()) continue;
      for (; first_ != nullptr; first_ = first_->next) first_->stop(*first_);
    }
  }

  std::function<bool()> must_stop_;
  std::atomic<bool> busy_{false};
  std::atomic<bool> pending_{false};
  StopListener* first_ = nullptr;
};

}  // namespace stepgraph::detail
