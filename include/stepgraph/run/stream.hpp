// Several inputs in flight on one plan.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "stepgraph/core/config.hpp"
#include "stepgraph/core/list.hpp"
#include "stepgraph/device/argument.hpp"
#include "stepgraph/run/options.hpp"

namespace stepgraph {
namespace detail {
struct PlanData;

template <class Range>
concept ContiguousRange = requires(const Range& range) { std::span(range); };
}  // namespace detail

struct StreamOptions {
  /// The most inputs that have been pushed and not popped, up to 1,024. Each has arenas and a
  /// thread of its own. 0 is as many as keep the busiest queue at work, by the plan's estimates.
  std::uint32_t in_flight = 0;
};

/// The value of one of the model's inputs, for `Stream::push()`. For parameters only.
struct StreamInput {
  /// A contiguous range of the input's element type, or of `std::byte`. It is copied.
  template <detail::ContiguousRange Range>
  StreamInput(Argument input, const Range& values, const Shape& given)
      : which(input), buffer(detail::buffer_of(std::span(values))), shape(given) {}
  /// The shape follows from the length, if at most one dimension is unknown.
  template <detail::ContiguousRange Range>
  StreamInput(Argument input, const Range& values)
      : which(input), buffer(detail::buffer_of(std::span(values))) {}
  /// It is not copied, and must not change until its result has been popped.
  StreamInput(Argument input, Memory region, const Shape& given)
      : which(input), memory(std::move(region)), shape(given) {}
  StreamInput(Argument input, Memory region) : which(input), memory(std::move(region)) {}

  // For the library.
  Argument which;
  detail::HostBuffer buffer{};
  std::optional<Memory> memory{};
  std::optional<Shape> shape{};
};

/// Takes inputs and gives their results in the same order, while the devices work on several at
/// once. Results, states and side effects are those of single runs, one after another.
///
/// Any thread may push, close or cancel. One thread at a time may pop and read what it has popped,
/// or use the states. Destroying it cancels what is in flight, and waits until no device is at
/// work.
class Stream {
 public:
  /// For the library: use `ExecutionPlan::make_stream()`.
  STEPGRAPH_DECL static Result<Stream> make(std::shared_ptr<const detail::PlanData> plan,
                                            StreamOptions options);
  STEPGRAPH_DECL Stream(Stream&& other) noexcept;
  STEPGRAPH_DECL Stream& operator=(Stream&& other) noexcept;
  STEPGRAPH_DECL ~Stream();

  /// Gives a value for each of the model's inputs. While the stream is full, it waits for another
  /// thread to pop. An error means that nothing was pushed. A deadline counts from its return.
  STEPGRAPH_DECL Status push(List<StreamInput> inputs, const RunOptions& options = {});
  /// Fails with `ErrorCode::busy` where `push()` would wait.
  STEPGRAPH_DECL Status try_push(List<StreamInput> inputs, const RunOptions& options = {});

  /// Waits for the oldest input's run, or first for another thread to push, and gives its outcome.
  /// Nothing once the stream is closed and empty.
  STEPGRAPH_DECL std::optional<Status> pop();

  /// No more can be pushed. What is in flight runs on.
  STEPGRAPH_DECL void close();
  /// Ends the runs that are in flight with `ErrorCode::cancelled`. They are popped as usual.
  STEPGRAPH_DECL void cancel();

  /// The inputs that have been pushed and not popped, and the most that there can be.
  STEPGRAPH_DECL std::uint32_t size() const;
  STEPGRAPH_DECL std::uint32_t capacity() const;

  // These are of the input that was popped last, and are valid until the next `pop()`.

  template <class T = std::byte>
  Result<std::span<const T>> output(Argument which) const {
    return detail::values_of<T>(read_output(which, element_type_of<T>));
  }
  STEPGRAPH_DECL Result<Shape> output_shape(Argument which) const;
  STEPGRAPH_DECL std::span<const Fallback> fallbacks() const;
  STEPGRAPH_DECL std::span<const Timing> timings() const;
  /// Over all that have been popped.
  STEPGRAPH_DECL std::uint64_t fallback_count() const;

  // These are as for an `Execution`, and fail with `ErrorCode::busy` unless the stream is empty.

  template <class T = std::byte>
  Result<std::span<const T>> state(Argument which) {
    return detail::values_of<T>(read_state(which, element_type_of<T>));
  }
  STEPGRAPH_DECL Result<Shape> state_shape(Argument which);
  template <class Range>
  Status set_state(Argument which, const Range& values, const Shape& shape) {
    return write_state(which, detail::buffer_of(std::span(values)), &shape);
  }
  template <class Range>
  Status set_state(Argument which, const Range& values) {
    return write_state(which, detail::buffer_of(std::span(values)), nullptr);
  }
  STEPGRAPH_DECL Status reset_states();
  STEPGRAPH_DECL Result<std::uint64_t> allocated_bytes() const;

 private:
  class Impl;

  STEPGRAPH_DECL explicit Stream(std::unique_ptr<Impl> impl);
  STEPGRAPH_DECL Result<const detail::Slot*> read_output(Argument which, ElementType element) const;
  STEPGRAPH_DECL Result<const detail::Slot*> read_state(Argument which, ElementType element);
  STEPGRAPH_DECL Status write_state(Argument which, detail::HostBuffer buffer, const Shape* shape);

  std::unique_ptr<Impl> impl_;
};

}  // namespace stepgraph

#ifndef STEPGRAPH_SEPARATE_COMPILATION
#include "stepgraph/run/impl/stream.hpp"  // NOLINT(misc-header-include-cycle)
#endif
