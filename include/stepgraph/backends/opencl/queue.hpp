// Puts commands into the device's one in-order queue, behind a fence, and gives a fence back.
//
// OpenCL 1.2 leaves a whole context undefined once a command has been terminated by a failed event,
// and CLBlast takes no events to wait for. So no command ever waits for an event that may fail:
// work behind a foreign fence is held back, and queued by the thread that signals success.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "stepgraph/backends/opencl/api.hpp"
#include "stepgraph/backends/opencl/event.hpp"
#include "stepgraph/device/request.hpp"
#include "stepgraph/host/fence.hpp"

namespace stepgraph::detail::ocl {

/// Enqueues something without blocking, and gives the event of its end.
using Command = std::function<Status(cl_command_queue, cl_event*)>;

/// Thread-safe. Copies are the same queue.
class Queue {
 public:
  Queue(Owned<cl_context> context, Owned<cl_command_queue> queue)
      : context_(std::move(context)), queue_(std::move(queue)) {}

  cl_context context() const { return context_.get(); }
  cl_command_queue get() const { return queue_.get(); }

  /// `request`, and what `commands` touch, must last until the fence signals.
  Result<Fence> submit(Request& request, std::vector<Command> commands) const {
    auto job = std::make_shared<Job>();
    job->request = &request;
    job->commands = std::move(commands);
    if (request.after() != nullptr) job->after = *request.after();
    const Fence gate = gate_of(job->after);
    if (const std::optional<Status> open = gate.wait_for({}); !open || !*open) {
      return hold_back(job, gate);
    }
    if (const Status status = enqueue(*job); !status) {
      clFinish(get());  // Nothing may still write once the call has failed.
      return status.error();
    }
    job->done = FenceSource(std::in_place, opencl::Event(job->events.back(), get(), Fence()));
    Fence fence = job->done.fence();
    watch(job);
    return fence;
  }

 private:
  struct Job {
    Request* request = nullptr;
    std::vector<Command> commands;
    Fence after;
    std::vector<Owned<cl_event>> events;
    Owned<cl_event> user_event;
    Status status;
    FenceSource done;
  };

  /// What must have succeeded before work may be queued behind `after`. For earlier work in this
  /// queue it is enough that it is there: the queue's order does the waiting.
  Fence gate_of(const Fence& after) const {
    const auto* event = after.native<opencl::Event>();
    return event != nullptr && event->queue_ == get() && !after.has_signalled() ? event->queued_
                                                                                : after;
  }

  Result<Fence> hold_back(const std::shared_ptr<Job>& job, const Fence& gate) const {
    cl_int code = CL_SUCCESS;
    job->user_event = own(clCreateUserEvent(context(), &code), clReleaseEvent);
    STEPGRAPH_TRY(checked(code, "clCreateUserEvent"));
    const auto queued = std::make_shared<FenceSource>();
    job->done = FenceSource(std::in_place, opencl::Event(job->user_event, get(), queued->fence()));
    Fence fence = job->done.fence();
    gate.then([queue = *this, job, queued](const Status& open) {
      const Status status =
          open ? guarded(ErrorCode::device_failed, [&] { return queue.enqueue(*job); }) : open;
      job->status = status;
      queue.watch(job);
      queued->signal(status);
    });
    return fence;
  }

  Status enqueue(Job& job) const {
    if (job.commands.empty()) {
      job.commands.emplace_back([](cl_command_queue queue, cl_event* event) {
        return checked(clEnqueueMarkerWithWaitList(queue, 0, nullptr, event), "a marker");
      });
    }
    job.events.reserve(job.commands.size());
    for (const Command& command : std::exchange(job.commands, {})) {
      cl_event event = nullptr;
      const Status status = command(get(), &event);
      if (event != nullptr) job.events.push_back(own(event, clReleaseEvent));
      STEPGRAPH_TRY(status);
    }
    return {};
  }

  /// Has `finish()` called once whatever was queued has ended.
  void watch(const std::shared_ptr<Job>& job) const {
    if (!job->events.empty()) {
      auto held = std::make_unique<std::shared_ptr<Job>>(job);
      cl_int code = clFlush(get());
      if (code == CL_SUCCESS) {
        code = clSetEventCallback(job->events.back().get(), CL_COMPLETE, &on_end, held.get());
      }
      if (code == CL_SUCCESS) {
        std::ignore = held.release();
        return;
      }
      job->status = checked(code, "starting the queue");
      clFinish(get());
    }
    finish(job);
  }

  static void CL_CALLBACK on_end(cl_event /*event*/, cl_int /*status*/, void* job) {
    const std::unique_ptr<std::shared_ptr<Job>> held(static_cast<std::shared_ptr<Job>*>(job));
    finish(*held);
  }

  /// Callbacks come in any order, so this waits its turn, and takes on an earlier failure.
  static void finish(const std::shared_ptr<Job>& job) {
    job->after.then([job](const Status& earlier) {
      Status status = earlier ? job->status : earlier;
      if (status) status = outcome_of(job->events);
      if (status) job->request->report_device_time(time_of(job->events));
      if (job->user_event) {
        clSetUserEventStatus(job->user_event.get(),
                             status ? CL_COMPLETE : CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
      }
      job->done.signal(std::move(status));
    });
  }

  /// PoCL tells a callback `CL_COMPLETE` even after a failure, so the events are asked.
  static Status outcome_of(const std::vector<Owned<cl_event>>& events) {
    for (const Owned<cl_event>& event : events) {
      cl_int state = CL_COMPLETE;
      STEPGRAPH_TRY(checked(clGetEventInfo(event.get(), CL_EVENT_COMMAND_EXECUTION_STATUS,
                                           sizeof state, &state, nullptr),
                            "clGetEventInfo"));
      if (state < 0) return checked(state, "a command");
    }
    return {};
  }

  static Duration time_of(const std::vector<Owned<cl_event>>& events) {
    const auto nanoseconds = [](const Owned<cl_event>& event, cl_profiling_info what) {
      cl_ulong value = 0;
      clGetEventProfilingInfo(event.get(), what, sizeof value, &value, nullptr);
      return value;
    };
    const cl_ulong start = nanoseconds(events.front(), CL_PROFILING_COMMAND_START);
    const cl_ulong end = nanoseconds(events.back(), CL_PROFILING_COMMAND_END);
    return Duration::from_picoseconds(start != 0 && end > start ? multiply(end - start, 1000) : 0);
  }

  Owned<cl_context> context_;
  Owned<cl_command_queue> queue_;
};

}  // namespace stepgraph::detail::ocl
