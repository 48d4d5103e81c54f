// The definitions for run/execution.hpp.
#pragma once

#include <algorithm>
#include <chrono>
#include <memory>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "stepgraph/host/worker.hpp"
#include "stepgraph/run/execution.hpp"  // NOLINT(misc-header-include-cycle)
#include "stepgraph/run/fallback_handler.hpp"
#include "stepgraph/run/shared_arenas.hpp"

namespace stepgraph {

/// Owns an execution's parts, and lets one thread at a time at them.
class Execution::Impl {
  using Phase = detail::RunControl::Phase;

 public:
  /// What the last run left in the outputs.
  enum class Outcome : std::uint8_t { nothing, shape, value };

  std::shared_ptr<const detail::PlanData> plan;
  detail::RunControl control;
  detail::StoragePool pool;
  detail::Executor executor{*plan, pool, control};
  detail::FallbackHandler fallback{executor, control};
  Outcome outcome = Outcome::nothing;
  detail::Vector<std::uint32_t> replaced;  // The outputs whose buffers have gone since that run.

  explicit Impl(std::shared_ptr<const detail::PlanData> of) : plan(std::move(of)) {
    replaced.reserve(plan->output_count());
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl() {
    if (is_inherited()) control.burst = 0;  // It is the parent's.
    // In a forked child, a run that the parent had begun never ends.
    if (maker_ != detail::os::process_id() && !worker_.is_made()) {
      // NOLINTNEXTLINE(bugprone-unused-return-value): the parent's thread may be waiting on it.
      if (!control.try_enter(Phase::in_use)) (void)executor.progress.release();
      return;
    }
    while (!control.try_enter(Phase::in_use)) {
      control.cancel();
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
  }

  template <class Function>
  auto alone(const Function& function) -> decltype(function()) {
    if (!try_enter(Phase::in_use)) return refusal();
    auto result = detail::guarded(ErrorCode::device_failed, function);
    control.leave();
    return result;
  }

  template <class Function>
  auto with(const Result<std::uint32_t>& index, const Function& function)
      -> decltype(function(0U)) {
    if (!index) return index.error();
    return alone([&] { return function(*index); });
  }

  template <class Function>
  Status rebind(Argument output, const Function& function) {
    return with(plan->find_output(output), [&](std::uint32_t index) {
      const bool in_old_buffer = executor.arguments.is_users(index);
      Status status = function(index);
      if (status && in_old_buffer && outcome_of(index) != Outcome::nothing)
        replaced.push_back(index);
      return status;
    });
  }

  template <class Function>
  auto with_states(const Function& function) {
    return alone([&] { return fallback.with_states(function); });
  }

  Outcome outcome_of(std::uint32_t index) const {
    return std::find(replaced.begin(), replaced.end(), index) == replaced.end() ? outcome
                                                                                : Outcome::nothing;
  }

  Error no_result(std::uint32_t index) const {
    return executor.arguments.name(index).error(ErrorCode::invalid_argument,
                                                "has no value until a run succeeds");
  }

  Status compute(const RunOptions& options) {
    if (!try_enter(Phase::running)) return refusal();
    control.begin(options);
    return run({}, options.timeout);
  }

  Result<Fence> start(std::span<const Fence> after, const RunOptions& options) {
    if (!try_enter(Phase::running)) return refusal();
    control.begin(options);
    Result<Fence> started = detail::guarded(ErrorCode::io, [&]() -> Result<Fence> {
      const auto done = std::make_shared<FenceSource>();
      worker_.get().post([this, done, fences = std::vector(after.begin(), after.end()),
                          timeout = options.timeout] { done->signal(run(fences, timeout)); });
      return done->fence();
    });
    if (!started) finish(Outcome::nothing);
    return started;
  }

  Status set_burst(bool on) {
    return alone([&] {
      executor.workspace.end_burst();
      fallback.end_burst();
      control.burst = on ? ++bursts_ : 0;
      return Status();
    });
  }

 private:
  bool is_inherited() const { return plan->origin && plan->origin->is_inherited(); }
  bool try_enter(Phase phase) { return !is_inherited() && control.try_enter(phase); }

  Error refusal() const {
    if (is_inherited()) return detail::inherited_plan();
    return Error(ErrorCode::busy, "the execution is in use; give each thread one of its own");
  }

  Status run(std::span<const Fence> after, Duration timeout) {
    Status status = detail::guarded(ErrorCode::device_failed, [&]() -> Status {
      for (const Fence& fence : after) STEPGRAPH_TRY(wait_for(fence));
      control.tighten(timeout);
      return fallback.run();
    });
    finish(status                                                 ? Outcome::value
           : status.error().code() == ErrorCode::output_too_small ? Outcome::shape
                                                                  : Outcome::nothing);
    return status;
  }

  void finish(Outcome left) {
    control.end();
    outcome = left;
    replaced.clear();
    control.leave();
  }

  /// Looks up now and then, for a cancellation or the deadline.
  Status wait_for(const Fence& fence) const {
    for (;;) {
      STEPGRAPH_TRY(control.status());
      if (std::optional<Status> ended = fence.wait_for(std::chrono::milliseconds(2))) {
        return std::move(*ended);
      }
    }
  }

  std::uint64_t bursts_ = 0;
  std::uint64_t maker_ = detail::os::process_id();
  detail::PerProcess<detail::Worker> worker_;
};

STEPGRAPH_DECL Execution::Execution(std::shared_ptr<const detail::PlanData> plan)
    : impl_(std::make_unique<Impl>(std::move(plan))) {}
STEPGRAPH_DECL Execution::Execution(Execution&& other) noexcept = default;
STEPGRAPH_DECL Execution& Execution::operator=(Execution&& other) noexcept = default;
STEPGRAPH_DECL Execution::~Execution() = default;

STEPGRAPH_DECL Status Execution::bind_input(Argument input, detail::HostBuffer buffer,
                                            const Shape* shape) {
  return impl_->with(impl_->plan->find_input(input), [&](std::uint32_t index) {
    return impl_->executor.arguments.set_input(index, buffer, shape);
  });
}
STEPGRAPH_DECL Status Execution::bind_input(Argument input, const Memory& region,
                                            const Shape* shape) {
  return impl_->with(impl_->plan->find_input(input), [&](std::uint32_t index) {
    return impl_->executor.arguments.set_memory(index, region, shape);
  });
}
STEPGRAPH_DECL Status Execution::bind_output(Argument output, detail::HostBuffer buffer) {
  return impl_->rebind(output, [&](std::uint32_t index) {
    return impl_->executor.arguments.set_output(index, buffer);
  });
}
STEPGRAPH_DECL Status Execution::set_output(Argument output, const Memory& region) {
  return impl_->rebind(output, [&](std::uint32_t index) {
    return impl_->executor.arguments.set_memory(index, region, nullptr);
  });
}
STEPGRAPH_DECL Status Execution::unset_output(Argument output) {
  return impl_->rebind(output, [&](std::uint32_t index) {
    return impl_->executor.arguments.bind_output(index, {}, detail::none);
  });
}
STEPGRAPH_DECL Status Execution::set_arena(const Memory& region, std::uint32_t bank) {
  return impl_->alone([&] {
    impl_->executor.arguments.invalidate();
    return impl_->executor.workspace.set_arena(region, bank);
  });
}

STEPGRAPH_DECL Status share_arenas(List<Execution*> executions) {
  detail::SharedArenas arenas;
  for (Execution* each : executions) {
    if (each == nullptr) return Error(ErrorCode::invalid_argument, "an execution is null");
    STEPGRAPH_TRY(
        each->impl_->alone([&] { return arenas.include(each->impl_->executor.workspace); }));
  }
  for (Execution* each : executions)
    STEPGRAPH_TRY(each->impl_->alone([&] { return arenas.give(each->impl_->executor.workspace); }));
  return {};
}

STEPGRAPH_DECL Status Execution::compute(const RunOptions& options) {
  return impl_->compute(options);
}
STEPGRAPH_DECL Result<Fence> Execution::start(List<Fence> after, const RunOptions& options) {
  return impl_->start(after, options);
}
STEPGRAPH_DECL void Execution::cancel() { impl_->control.cancel(); }

STEPGRAPH_DECL const detail::Slot& Execution::output_slot(std::uint32_t position) const {
  return impl_->executor.workspace.slots[impl_->plan->input_count() + position];
}
STEPGRAPH_DECL Result<const detail::Slot*> Execution::read_output(Argument which,
                                                                  ElementType element) const {
  const auto read = [&](std::uint32_t index) -> Result<const detail::Slot*> {
    const detail::Arguments& arguments = impl_->executor.arguments;
    const detail::Slot& slot = impl_->executor.workspace.slots[index];
    if (impl_->outcome_of(index) != Impl::Outcome::value) return impl_->no_result(index);
    if (!arguments.is_on_host(index)) {
      return arguments.name(index).error(ErrorCode::invalid_argument,
                                         "is in a device's own memory");
    }
    STEPGRAPH_TRY(detail::check_element(arguments.name(index), slot.info->element, element));
    return &slot;
  };
  return impl_->with(impl_->plan->find_output(which), read);
}
STEPGRAPH_DECL Result<Shape> Execution::output_shape(Argument which) const {
  return impl_->with(impl_->plan->find_output(which), [&](std::uint32_t index) -> Result<Shape> {
    const detail::Slot& slot = impl_->executor.arguments.result(index);
    const bool known = impl_->outcome_of(index) != Impl::Outcome::nothing && slot.sized;
    if (slot.info->fixed || known) return slot.shape();
    return impl_->no_result(index);
  });
}

STEPGRAPH_DECL Result<const detail::Slot*> Execution::read_state(Argument which,
                                                                 ElementType element) {
  return impl_->with_states([&](detail::States& states) { return states.read(which, element); });
}
STEPGRAPH_DECL Result<Shape> Execution::state_shape(Argument which) {
  return impl_->with_states([&](detail::States& states) { return states.shape(which); });
}
STEPGRAPH_DECL Status Execution::write_state(Argument which, detail::HostBuffer buffer,
                                             const Shape* shape) {
  return impl_->with_states(
      [&](detail::States& states) { return states.set(which, buffer, shape); });
}
STEPGRAPH_DECL Status Execution::reset_states() {
  return impl_->with_states([](detail::States& states) { return states.reset_all(); });
}

STEPGRAPH_DECL Status Execution::reserve() {
  return impl_->alone([&]() -> Status {
    impl_->outcome = Impl::Outcome::nothing;
    STEPGRAPH_TRY(impl_->executor.set_up());
    STEPGRAPH_TRY(impl_->executor.states.reserve());
    for (std::uint32_t i = impl_->plan->input_count(); i < impl_->plan->state_slot(0); ++i) {
      STEPGRAPH_TRY(impl_->executor.arguments.reserve(i, true));
    }
    return impl_->fallback.reserve();
  });
}
STEPGRAPH_DECL Status Execution::release_memory() {
  return impl_->alone([&] {
    impl_->outcome = Impl::Outcome::nothing;
    impl_->executor.release_memory();
    impl_->fallback.release_memory();
    return Status();
  });
}

STEPGRAPH_DECL Status Execution::begin_burst() { return impl_->set_burst(true); }
STEPGRAPH_DECL Status Execution::end_burst() { return impl_->set_burst(false); }

STEPGRAPH_DECL std::uint64_t Execution::allocated_bytes() const {
  return impl_->executor.workspace.allocated_bytes() + impl_->fallback.allocated_bytes();
}
STEPGRAPH_DECL std::uint64_t Execution::fallback_count() const { return impl_->fallback.total(); }
STEPGRAPH_DECL std::span<const Fallback> Execution::fallbacks() const {
  return impl_->fallback.causes();
}
STEPGRAPH_DECL std::span<const Timing> Execution::timings() const { return impl_->control.timings; }
STEPGRAPH_DECL Duration Execution::total_time() const { return impl_->control.total_time; }

}  // namespace stepgraph
