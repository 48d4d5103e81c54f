// The OpenCL device's calls behind fences, its own and foreign ones.
#include <array>

#include "backends/opencl/trial.hpp"

namespace opencl_fences_test {

using namespace opencl_support;

/// A copy of three floats to the device and back, as two requests.
class RoundTrip {
 public:
  Floats source{1, 2, 3};
  Floats target{0, 0, 0};

  RoundTrip() : memory_(shared_device().allocate(12).value()) {
    slots_[0].data = source.data();
    slots_[1].pool = &memory_;
    slots_[2].data = target.data();
    for (sg::detail::Slot& slot : slots_) slot.length = slot.capacity = 12;
  }
  RoundTrip(const RoundTrip&) = delete;
  RoundTrip& operator=(const RoundTrip&) = delete;

  sg::Fence upload(const sg::Fence& after = {}) {
    up_.data().after = &after;
    return shared_device().upload(up_).value();
  }
  sg::Fence download(const sg::Fence& after = {}) {
    down_.data().after = &after;
    return shared_device().download(down_).value();
  }

 private:
  sg::Memory memory_;
  sg::detail::OperandInfo info_;
  sg::detail::RunContext context_;
  std::array<sg::detail::Slot, 3> slots_;
  sg::detail::Binding first_{slots_.data(), &info_};
  sg::detail::Binding second_{&slots_[1], &info_};
  sg::detail::Binding third_{&slots_[2], &info_};
  sg::Request up_{{&first_, &second_, 1, 1, nullptr, &context_}};
  sg::Request down_{{&second_, &third_, 1, 1, nullptr, &context_}};
};

cl_int event_status(const sg::Fence& fence) {
  const auto* event = fence.native<sg::opencl::Event>();
  REQUIRE(event != nullptr);
  cl_int status = CL_QUEUED;
  clGetEventInfo(event->get(), CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, nullptr);
  return status;
}

TEST_CASE("opencl: behind its own fence, work waits in the queue") {
  RoundTrip trip;
  cl_context context = nullptr;
  clGetCommandQueueInfo(shared_device().queue(), CL_QUEUE_CONTEXT, sizeof(cl_context),
                        static_cast<void*>(&context), nullptr);
  cl_event stall = clCreateUserEvent(context, nullptr);
  REQUIRE(clEnqueueBarrierWithWaitList(shared_device().queue(), 1, &stall, nullptr) == CL_SUCCESS);
  const sg::Fence end = trip.download(trip.upload());
  cl_command_type type = 0;
  clGetEventInfo(end.native<sg::opencl::Event>()->get(), CL_EVENT_COMMAND_TYPE, sizeof type, &type,
                 nullptr);
  CHECK(type == CL_COMMAND_READ_BUFFER);
  CHECK(!end.has_signalled());
  clSetUserEventStatus(stall, CL_COMPLETE);
  clReleaseEvent(stall);
  CHECK(end.wait());
  CHECK(event_status(end) == CL_COMPLETE);
  CHECK(trip.target == trip.source);
}

TEST_CASE("opencl: a foreign fence holds back its own work, and no other") {
  RoundTrip held;
  const sg::FenceSource foreign;
  const sg::Fence end = held.download(held.upload(foreign.fence()));
  RoundTrip other;
  CHECK(other.download(other.upload()).wait());
  CHECK(!end.has_signalled());
  held.source[0] = 9;
  foreign.signal();
  CHECK(end.wait());
  CHECK(event_status(end) == CL_COMPLETE);
  CHECK(held.target == Floats{9, 2, 3});
}

TEST_CASE("opencl: after a failed fence it writes nothing, and fails its own") {
  for (const bool failed_already : {false, true}) {
    RoundTrip trip;
    REQUIRE(trip.upload().wait());
    trip.source[0] = 9;
    const sg::Error cause(sg::ErrorCode::io, "the camera is gone");
    const sg::FenceSource foreign;
    if (failed_already) foreign.signal(cause);
    const sg::Fence end = trip.download(trip.upload(foreign.fence()));
    foreign.signal(cause);
    const sg::Status outcome = end.wait();
    REQUIRE(!outcome);
    CHECK(outcome.error().cause() == cause.cause());
    CHECK(event_status(end) < 0);
    CHECK(trip.target == Floats{0, 0, 0});
    CHECK(trip.download().wait());
    CHECK(trip.target == Floats{1, 2, 3});
  }
}

TEST_CASE("opencl: a fence passes from one OpenCL device to another") {
  const auto model =
      support::onnx_model("g (float[9] x) => (float[9] y) { a = Neg(x) b = Abs(a) y = Neg(b) }");
  const sg::opencl::Device second = open_or_skip();
  const sg::SourceOperationIndex middle = model.operation(1).source();
  const sg::CompileOptions options{
      .schedule = {.placement = sg::Placement::priority, .pinned = {{middle, 1}}},
      .fallback = false};
  sg::Execution execution = sg::compile(model, sg::Devices<Op>{shared_device(), second}, options)
                                .value()
                                .make_execution();
  for (int run = 1; run <= 50; ++run) {
    const Floats input(9, static_cast<float>(run));
    execution.set_input("x", input).value();
    CHECK(execution.start().value().wait());
    CHECK(output_of(execution) == Floats(9, static_cast<float>(-run)));
  }
  CHECK(second.statistics().operations == 50);
}

}  // namespace opencl_fences_test
