// Telling a forked copy of an object from the original.
#pragma once

#include <memory>
#include <utility>

#include "stepgraph/host/os.hpp"

namespace stepgraph::detail {

/// It keeps a page that the kernel clears in a child, so asking takes no system call. Without such
/// a page it compares process ids. Thread-safe.
class ForkWatch {
 public:
  ForkWatch() {
    void* const page = os::map_zeros(1, true);
    if (page == nullptr) return;
    if (!os::clear_on_fork(page, 1)) {
      os::unmap(page, 1);
      return;
    }
    mark_ = static_cast<char*>(page);
    *mark_ = 1;
  }
  ForkWatch(const ForkWatch&) = delete;
  ForkWatch& operator=(const ForkWatch&) = delete;
  ~ForkWatch() {
    if (mark_ != nullptr) os::unmap(mark_, 1);
  }

  /// Whether this was made by another process than the one that asks.
  bool is_inherited() const { return mark_ != nullptr ? *mark_ == 0 : os::process_id() != maker_; }

 private:
  char* mark_ = nullptr;
  u64 maker_ = os::process_id();
};

/// Owns a `T` that has threads. A forked child has none of them, and would wait for them for ever.
/// So there the `T` is neither used nor destroyed, and another is made. Not thread-safe.
template <class T>
class PerProcess {
 public:
  PerProcess() = default;
  PerProcess(const PerProcess&) = delete;
  PerProcess& operator=(const PerProcess&) = delete;
  ~PerProcess() {
    if (!is_made()) abandon();
  }

  /// By this process.
  bool is_made() const { return held_ && !held_->origin.is_inherited(); }

  /// This process's own, which is made of `arguments` at first need.
  template <class... Arguments>
  T& get(const Arguments&... arguments) {
    if (!is_made()) {
      abandon();
      held_.reset(new Held{{}, T(arguments...)});
    }
    return held_->value;
  }

 private:
  struct Held {
    ForkWatch origin;
    T value;
  };

  void abandon() { (void)held_.release(); }  // NOLINT(bugprone-unused-return-value)

  std::unique_ptr<Held> held_;
};

}  // namespace stepgraph::detail
