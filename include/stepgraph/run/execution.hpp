// One caller's use of a plan.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>

#include "stepgraph/core/list.hpp"
#include "stepgraph/run/turnstile.hpp"

namespace stepgraph {

/// Holds the arenas, the dynamic temporaries, the states and the bound arguments, and shares
/// ownership of its plan. It may be run any number of times, and after any failure.
///
/// One thread at a time: a call made while another is in progress, or while a started run has not
/// signalled, fails with `ErrorCode::busy`. Only `cancel()` is for any thread. Destroying it
/// cancels a run in flight, and waits until no device touches the caller's buffers.
class Execution {
 public:
  /// For the library: use `ExecutionPlan::make_execution()`.
  explicit Execution(std::shared_ptr<const detail::PlanData> plan)
      : gate_(std::make_unique<detail::Turnstile>(std::move(plan))) {}

  /// Binds a contiguous range of the input's element type, or of `std::byte`, with no copy. It
  /// stays bound, is never written, and must outlive the runs that read it.
  template <detail::BorrowedRange Range>
  Status set_input(Argument input, Range&& values, const Shape& shape) {
    return gate_->set_input(input, detail::buffer_of(std::span(values)), &shape);
  }
  /// The shape follows from the length, if at most one dimension is unknown.
  template <detail::BorrowedRange Range>
  Status set_input(Argument input, Range&& values) {
    return gate_->set_input(input, detail::buffer_of(std::span(values)), nullptr);
  }
  /// The region may be longer than the value, and may be in a device's own memory.
  Status set_input(Argument input, const Memory& region, const Shape& shape) {
    return gate_->set_input(input, region, &shape);
  }
  Status set_input(Argument input, const Memory& region) {
    return gate_->set_input(input, region, nullptr);
  }

  /// Without this, an output goes to the library's memory. A buffer that turns out too small fails
  /// the run with `ErrorCode::output_too_small`, and `output_shape()` then gives the shape needed.
  /// It may not overlap another argument's.
  template <detail::BorrowedRange Range>
  Status set_output(Argument output, Range&& buffer) {
    static_assert(!std::is_const_v<typename decltype(std::span(buffer))::element_type>,
                  "stepgraph: an output's buffer must be writable");
    return gate_->set_output(output, detail::buffer_of(std::span(buffer)));
  }
  Status set_output(Argument output, const Memory& region) {
    return gate_->set_output(output, region);
  }
  /// Gives the output back to the library's memory.
  Status unset_output(Argument output) { return gate_->unset_output(output); }

  /// Supplies the arena of the memory space that `region` is in. It holds nothing between runs, so
  /// executions that never run together may share it.
  Status set_arena(const Memory& region) { return gate_->set_arena(region); }

  /// Runs the plan. After a failure the outputs are unspecified, and the states are as they were.
  Status compute(const RunOptions& options = {}) { return gate_->compute(options); }

  /// Returns at once. The run takes place on a thread that this execution keeps, once every fence
  /// in `after` has signalled; if one of them fails, so does the run.
  Result<Fence> start(List<Fence> after = {}, const RunOptions& options = {}) {
    return gate_->start(after, options);
  }

  /// Ends the run in progress, if there is one, with `ErrorCode::cancelled`.
  void cancel() { gate_->cancel(); }

  /// Valid until the next run, except that it may be bound as an input of that run.
  template <class T = std::byte>
  Result<std::span<const T>> output(Argument which) const {
    return values<T>(gate_->output(which, element_type_of<T>));
  }
  Result<Shape> output_shape(Argument which) const { return gate_->output_shape(which); }

  /// Valid until the next run, or the next change to a state.
  template <class T = std::byte>
  Result<std::span<const T>> state(Argument which) {
    return values<T>(gate_->state(which, element_type_of<T>));
  }
  Result<Shape> state_shape(Argument which) { return gate_->state_shape(which); }
  /// Copies `values` in.
  template <class Range>
  Status set_state(Argument which, const Range& values, const Shape& shape) {
    return gate_->set_state(which, detail::buffer_of(std::span(values)), &shape);
  }
  template <class Range>
  Status set_state(Argument which, const Range& values) {
    return gate_->set_state(which, detail::buffer_of(std::span(values)), nullptr);
  }
  Status reset_states() { return gate_->reset_states(); }

  /// Allocates all that runs can need, and makes every fallback ready. From then on, if all sizes
  /// are fixed or bounded, `compute()` and binding neither allocate nor lock, even when they fail.
  /// That does not hold with overlap, timing, or a device that returns fences.
  Status reserve() { return gate_->reserve(); }
  /// Gives back what has grown with the sizes seen so far, the library's outputs included.
  Status release_memory() { return gate_->release_memory(); }

  /// Between these, a device may keep what makes a quick row of runs cheaper.
  Status begin_burst() { return gate_->set_burst(true); }
  Status end_burst() { return gate_->set_burst(false); }

  // These are for between runs.

  /// Arenas, dynamic temporaries, states and the library's outputs, in every memory space.
  std::uint64_t allocated_bytes() const { return gate_->machine.space.allocated_bytes(); }
  /// Over all its runs.
  std::uint64_t fallback_count() const { return gate_->machine.fallback_count; }
  /// The first 16 of the last run.
  std::span<const Fallback> fallbacks() const { return gate_->machine.causes; }
  /// Of the last run with `RunOptions::timing`, in the order that they ended: the first 2^20.
  std::span<const Timing> timings() const { return gate_->machine.control.timings; }
  Duration total_time() const { return gate_->machine.control.total_time; }

 private:
  template <class T>
  static Result<std::span<const T>> values(const Result<const detail::Slot*>& slot) {
    if (!slot) return slot.error();
    return std::span(static_cast<const T*>((*slot)->data),
                     static_cast<std::size_t>((*slot)->length / sizeof(T)));
  }

  std::unique_ptr<detail::Turnstile> gate_;
};

}  // namespace stepgraph
