// The end of work that runs elsewhere.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "stepgraph/core/cost.hpp"
#include "stepgraph/core/result.hpp"
#include "stepgraph/host/clock.hpp"
#include "stepgraph/host/file_descriptor.hpp"

namespace stepgraph {
namespace detail {

struct FenceState {
  std::mutex mutex;
  std::condition_variable changed;
  std::optional<Status> outcome;  // Never changes once set.
  std::vector<std::function<void(const Status&)>> listeners;
  FileDescriptor file;
  FileDescriptor writer;  // Makes `file` readable, if that is not done through `file` itself.
  bool polled = false;    // `file` is the source of the signal, and not a copy of it.
  const void* native_kind = nullptr;
  std::shared_ptr<void> native;

  void signal(Status status) {
    std::unique_lock lock(mutex);
    if (outcome) return;
    const Status& settled = outcome.emplace(std::move(status));
    if (file && !polled) set_event();
    const auto waiting = std::exchange(listeners, {});
    lock.unlock();
    changed.notify_all();
    for (const auto& listener : waiting) listener(settled);
  }

  void set_event() const { os::set_event((writer ? writer : file).get()); }

  bool open_event() {
    int reading = -1;
    int writing = -1;
    if (!os::open_event(reading, writing)) return false;
    file = FileDescriptor(reading);
    if (writing != reading) writer = FileDescriptor(writing);
    if (outcome) set_event();
    return true;
  }

  void poll_file(Duration timeout) {
    const u64 milliseconds = round_up(timeout.picoseconds(), 1'000'000'000) / 1'000'000'000;
    const os::Readiness found =
        os::poll(file.get(), milliseconds < 1000 ? static_cast<int>(milliseconds) : 1000);
    if (found == os::Readiness::waiting) return;
    signal(found == os::Readiness::readable
               ? Status()
               : Error(ErrorCode::io, "a fence's file descriptor closed or failed"));
  }
};

inline Error no_polling() {
  return Error(ErrorCode::unsupported, "a fence has no file descriptor on this system");
}

/// Not const: a linker may give equal constants one address.
template <class T>
inline char type_key = 0;

}  // namespace detail

/// Signals once, with success or an error, which reaches every waiter. A default one has signalled
/// success. Copies share the signal. Thread-safe.
class Fence {
 public:
  Fence() = default;
  explicit Fence(std::shared_ptr<detail::FenceState> state) : state_(std::move(state)) {}

  /// Signals when `descriptor` becomes readable, as a sync file or an eventfd does; fails if it
  /// hangs up with nothing to read. The descriptor is duplicated, and never read. Not on Windows.
  static Result<Fence> from_file_descriptor(int descriptor) {
    if (!detail::os::can_poll()) return detail::no_polling();
    auto state = std::make_shared<detail::FenceState>();
    state->file = detail::FileDescriptor::duplicate(descriptor);
    if (!state->file) return detail::system_error("cannot make a fence from a file descriptor");
    state->polled = true;
    return Fence(std::move(state));
  }

  Status wait() const {
    for (;;) {
      if (std::optional<Status> outcome = wait_for(Duration::forever())) return std::move(*outcome);
    }
  }

  /// Nothing, if it has not signalled in that time.
  std::optional<Status> wait_for(Duration timeout) const {
    if (!state_) return Status();
    const detail::Deadline deadline(timeout);
    std::unique_lock lock(state_->mutex);
    for (bool first = true; !state_->outcome && (first || !deadline.passed()); first = false) {
      if (state_->polled) {
        lock.unlock();
        state_->poll_file(deadline.left());
        lock.lock();
      } else if (timeout != Duration()) {
        state_->changed.wait_until(lock, deadline.time());
      }
    }
    return state_->outcome;
  }

  bool has_signalled() const { return wait_for(Duration()).has_value(); }

  /// Calls `listener` once: at once if the fence has signalled, or else on the thread that signals
  /// it. It must not block or throw. A fence made from a file descriptor has no such thread, so for
  /// one of those this waits; the library never passes one to a device.
  void then(std::function<void(const Status&)> listener) const {
    if (state_ && !state_->polled) {
      const std::scoped_lock lock(state_->mutex);
      if (!state_->outcome) {
        state_->listeners.push_back(std::move(listener));
        return;
      }
    }
    listener(wait());
  }

  /// Readable once the fence has signalled, either way: `wait()` then gives the outcome. For
  /// `poll`; do not read or close it. It lasts as long as any copy of the fence. Not on Windows.
  Result<int> file_descriptor() {
    if (!detail::os::can_poll()) return detail::no_polling();
    if (!state_) {
      state_ = std::make_shared<detail::FenceState>();
      state_->signal({});
    }
    const std::scoped_lock lock(state_->mutex);
    if (!state_->file && !state_->open_event())
      return detail::system_error("cannot make a file descriptor for a fence");
    return state_->file.get();
  }

  /// The device's own event behind this fence, if it has one of type `T`. With it, a device waits
  /// in its own queue.
  template <class T>
  const T* native() const {
    if (!state_ || state_->native_kind != &detail::type_key<T>) return nullptr;
    return static_cast<const T*>(state_->native.get());
  }

 private:
  std::shared_ptr<detail::FenceState> state_;
};

/// The signalling end of a fence. If it goes away without signalling, the fence fails with
/// `ErrorCode::device_failed`, so the work must have stopped by then.
class FenceSource {
 public:
  FenceSource() = default;
  /// The fence carries `native`: see `Fence::native()`.
  template <class T>
  FenceSource(std::in_place_t /*tag*/, T native) {
    state_->native_kind = &detail::type_key<T>;
    state_->native = std::make_shared<T>(std::move(native));
  }
  FenceSource(FenceSource&&) = default;
  FenceSource& operator=(FenceSource other) noexcept {
    std::swap(state_, other.state_);
    return *this;
  }
  ~FenceSource() { signal(Error(ErrorCode::device_failed, "a fence was abandoned")); }

  Fence fence() const { return Fence(state_); }

  /// Only the first call counts.
  void signal(Status outcome = {}) const {
    // A waiter may destroy this source as soon as it wakes.
    if (const std::shared_ptr<detail::FenceState> state = state_) state->signal(std::move(outcome));
  }

 private:
  std::shared_ptr<detail::FenceState> state_ = std::make_shared<detail::FenceState>();
};

}  // namespace stepgraph
