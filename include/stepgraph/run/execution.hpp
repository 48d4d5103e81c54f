// One thread's use of a plan.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <type_traits>

#include "stepgraph/core/config.hpp"
#include "stepgraph/core/list.hpp"
#include "stepgraph/device/argument.hpp"
#include "stepgraph/host/fence.hpp"
#include "stepgraph/run/options.hpp"

namespace stepgraph {
namespace detail {
struct PlanData;
}

class Execution;

/// Gives executions that never run together one arena in each memory space, as large as the largest
/// of theirs. They may be of different plans.
STEPGRAPH_DECL Status share_arenas(List<Execution*> executions);

/// Holds the arenas, the dynamic temporaries, the states and the bound arguments, and shares
/// ownership of its plan. It may be run any number of times, and after any failure.
///
/// One thread at a time: a call made while another is in progress, or while a started run has not
/// signalled, fails with `ErrorCode::busy`. Only `cancel()` is for any thread. Destroying it
/// cancels a run in flight, and waits until no device touches the user's buffers.
class Execution {
 public:
  /// For the library: use `ExecutionPlan::make_execution()`.
  STEPGRAPH_DECL explicit Execution(std::shared_ptr<const detail::PlanData> plan);
  STEPGRAPH_DECL Execution(Execution&& other) noexcept;
  STEPGRAPH_DECL Execution& operator=(Execution&& other) noexcept;
  STEPGRAPH_DECL ~Execution();

  /// Binds a contiguous range of the input's element type, or of `std::byte`, with no copy. It
  /// stays bound, is never written, and must outlive the runs that read it. Of the memory that a
  /// run writes, it may lie only in an `output()` of the library's.
  template <detail::BorrowedRange Range>
  Status set_input(Argument input, Range&& values, const Shape& shape) {
    return bind_input(input, detail::buffer_of(std::span(values)), &shape);
  }
  /// The shape follows from the length, if at most one dimension is unknown.
  template <detail::BorrowedRange Range>
  Status set_input(Argument input, Range&& values) {
    return bind_input(input, detail::buffer_of(std::span(values)), nullptr);
  }
  /// The region may be longer than the value, and may be in a device's own memory.
  Status set_input(Argument input, const Memory& region, const Shape& shape) {
    return bind_input(input, region, &shape);
  }
  Status set_input(Argument input, const Memory& region) {
    return bind_input(input, region, nullptr);
  }

  /// Without this, an output goes to the library's memory. A buffer that turns out too small fails
  /// the run with `ErrorCode::output_too_small`, and `output_shape()` then gives the shape needed.
  /// It may not overlap another argument's, an arena, or the execution's own memory.
  template <detail::BorrowedRange Range>
  Status set_output(Argument output, Range&& buffer) {
    static_assert(!std::is_const_v<typename decltype(std::span(buffer))::element_type>,
                  "stepgraph: an output's buffer must be writable");
    return bind_output(output, detail::buffer_of(std::span(buffer)));
  }
  STEPGRAPH_DECL Status set_output(Argument output, const Memory& region);
  /// Gives the output back to the library's memory.
  STEPGRAPH_DECL Status unset_output(Argument output);

  /// Supplies the arena of the memory space that `region` is in, or one of its banks. It holds
  /// nothing between runs, so executions that never run together may share it.
  STEPGRAPH_DECL Status set_arena(const Memory& region, std::uint32_t bank = 0);

  /// Runs the plan. After a failure the outputs are unspecified, and the states are as they were.
  STEPGRAPH_DECL Status compute(const RunOptions& options = {});

  /// Returns at once. The run takes place on a thread that this execution keeps, once every fence
  /// in `after` has signalled; if one of them fails, so does the run.
  STEPGRAPH_DECL Result<Fence> start(List<Fence> after = {}, const RunOptions& options = {});

  /// Ends the run in progress, if there is one, with `ErrorCode::cancelled`.
  STEPGRAPH_DECL void cancel();

  /// Valid until the next run, except that it may be bound as an input of that run.
  template <class T = std::byte>
  Result<std::span<const T>> output(Argument which) const {
    return detail::values_of<T>(read_output(which, element_type_of<T>));
  }
  STEPGRAPH_DECL Result<Shape> output_shape(Argument which) const;

  /// Valid until the next run, or the next change to a state.
  template <class T = std::byte>
  Result<std::span<const T>> state(Argument which) {
    return detail::values_of<T>(read_state(which, element_type_of<T>));
  }
  STEPGRAPH_DECL Result<Shape> state_shape(Argument which);
  /// Copies `values` in.
  template <class Range>
  Status set_state(Argument which, const Range& values, const Shape& shape) {
    return write_state(which, detail::buffer_of(std::span(values)), &shape);
  }
  template <class Range>
  Status set_state(Argument which, const Range& values) {
    return write_state(which, detail::buffer_of(std::span(values)), nullptr);
  }
  STEPGRAPH_DECL Status reset_states();

  /// Allocates all that runs can need, and makes every fallback ready. From then on, if all sizes
  /// are fixed or bounded, `compute()` and binding neither allocate nor lock, even when they fail.
  /// That does not hold with overlap, timing, or a device that returns fences.
  STEPGRAPH_DECL Status reserve();
  /// Gives back what has grown with the sizes seen so far, the library's outputs included.
  STEPGRAPH_DECL Status release_memory();

  /// Between these, a device may keep what makes a quick row of runs cheaper.
  STEPGRAPH_DECL Status begin_burst();
  STEPGRAPH_DECL Status end_burst();

  // These are for between runs.

  /// Arenas, dynamic temporaries, states and the library's outputs, in every memory space, with
  /// those of its fallbacks.
  STEPGRAPH_DECL std::uint64_t allocated_bytes() const;
  /// Over all its runs. A device that is left out counts once in each.
  STEPGRAPH_DECL std::uint64_t fallback_count() const;
  /// The first 16 of the last run.
  STEPGRAPH_DECL std::span<const Fallback> fallbacks() const;
  /// Of the last run with `RunOptions::timing`, in the order that they ended: the first 2^20. With
  /// `profile`, also as many kernels, and all in the order that they started.
  STEPGRAPH_DECL std::span<const Timing> timings() const;
  STEPGRAPH_DECL Duration total_time() const;

  // For the library.
  STEPGRAPH_DECL Status bind_input(Argument input, detail::HostBuffer buffer, const Shape* shape);
  STEPGRAPH_DECL Status bind_output(Argument output, detail::HostBuffer buffer);
  /// On the host. It has the value even if the user's buffer was too small for it.
  STEPGRAPH_DECL const detail::Slot& output_slot(std::uint32_t position) const;

 private:
  class Impl;
  friend Status share_arenas(List<Execution*> executions);

  STEPGRAPH_DECL Status bind_input(Argument input, const Memory& region, const Shape* shape);
  STEPGRAPH_DECL Result<const detail::Slot*> read_output(Argument which, ElementType element) const;
  STEPGRAPH_DECL Result<const detail::Slot*> read_state(Argument which, ElementType element);
  STEPGRAPH_DECL Status write_state(Argument which, detail::HostBuffer buffer, const Shape* shape);

  std::unique_ptr<Impl> impl_;
};

}  // namespace stepgraph

#ifndef STEPGRAPH_SEPARATE_COMPILATION
#include "stepgraph/run/impl/execution.hpp"  // NOLINT(misc-header-include-cycle)
#endif
