// The OpenCL event behind a fence.
#pragma once

#include <memory>
#include <utility>

#include "stepgraph/host/fence.hpp"

// What `cl_event` and `cl_command_queue` point to.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): OpenCL's names
struct _cl_event;
struct _cl_command_queue;
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace stepgraph::detail::ocl {
class Queue;
}

namespace stepgraph::opencl {

/// What the device's fences carry: `fence.native<Event>()`.
class Event {
 public:
  /// The event of the last command; or a user event, for work that was held back. It lasts as long
  /// as the fence.
  _cl_event* get() const { return event_.get(); }

 private:
  friend class detail::ocl::Queue;
  Event(std::shared_ptr<_cl_event> event, _cl_command_queue* queue, Fence queued)
      : event_(std::move(event)), queue_(queue), queued_(std::move(queued)) {}

  std::shared_ptr<_cl_event> event_;
  _cl_command_queue* queue_;
  Fence queued_;  // Signals once the commands are in the queue, and fails if they never will be.
};

}  // namespace stepgraph::opencl
