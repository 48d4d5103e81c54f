// The definitions for run/stream.hpp.
#pragma once

#include <algorithm>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "stepgraph/run/pipeline.hpp"
#include "stepgraph/run/stream.hpp"  // NOLINT(misc-header-include-cycle)

namespace stepgraph {

/// The two ends of a pipeline. A result is copied out, so that its place is free at once.
class Stream::Impl {
  using Flight = detail::Pipeline::Flight;

 public:
  std::shared_ptr<const detail::PlanData> plan;
  detail::Vector<Fallback> fallbacks;
  detail::Vector<Timing> timings;
  std::uint64_t fallback_count = 0;

  Impl(std::shared_ptr<const detail::PlanData> of, std::uint32_t capacity)
      : plan(std::move(of)),
        pipeline_(std::make_unique<detail::Pipeline>(*plan, capacity)),
        given_(plan->input_count()),
        results_(plan->output_count()),
        counted_(capacity) {
    for (std::uint32_t i = 0; i < plan->output_count(); ++i) {
      const detail::Slot& output = pipeline_->flight(0).executor.workspace.slots[slot_of(i)];
      results_[i].declare(output, pool_);
    }
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl() {
    // NOLINTNEXTLINE(bugprone-unused-return-value): its threads are the parent's.
    if (origin_.is_inherited()) (void)pipeline_.release();
  }

  Status start() { return pipeline_->start(); }
  std::uint32_t capacity() const { return pipeline_->capacity(); }

  std::uint32_t size() {
    if (origin_.is_inherited()) return 0;
    const auto lock = pipeline_->lock();
    return static_cast<std::uint32_t>(pipeline_->begun() - popped_);
  }

  Status push(std::span<const StreamInput> inputs, const RunOptions& options, bool waits) {
    if (origin_.is_inherited()) return inherited();
    auto lock = pipeline_->lock();
    while (!closed_ && (pushing_ || pipeline_->begun() - popped_ == capacity())) {
      if (!waits) return Error(ErrorCode::busy, "the stream is full or in use; pop a result first");
      pipeline_->changed.wait(lock);
    }
    if (closed_) return Error(ErrorCode::invalid_argument, "the stream is closed");
    detail::Arguments& arguments = pipeline_->flight(pipeline_->begun()).executor.arguments;
    pushing_ = true;
    lock.unlock();
    Status status =
        detail::guarded(ErrorCode::device_failed, [&] { return bind(arguments, inputs); });
    lock.lock();
    pushing_ = false;
    if (status) pipeline_->begin(options);
    pipeline_->changed.notify_all();
    return status;
  }

  std::optional<Status> pop() {
    if (origin_.is_inherited()) return std::nullopt;
    auto lock = pipeline_->lock();
    while (pipeline_->ended() == popped_) {
      if (closed_ && !pushing_ && pipeline_->begun() == popped_) return std::nullopt;
      pipeline_->changed.wait(lock);
    }
    lock.unlock();
    Status status = detail::guarded(ErrorCode::device_failed, [&] { return take_result(); });
    has_results_ = status.has_value();
    lock.lock();
    ++popped_;
    pipeline_->changed.notify_all();
    return status;
  }

  void close() {
    if (origin_.is_inherited()) return;
    const auto lock = pipeline_->lock();
    closed_ = true;
    pipeline_->changed.notify_all();
  }

  void cancel() {
    if (origin_.is_inherited()) return;
    const auto lock = pipeline_->lock();
    pipeline_->cancel();
  }

  Result<const detail::Slot*> output(Argument which, ElementType element) const {
    const Result<std::uint32_t> index = plan->find_output(which);
    if (!index) return index.error();
    const detail::ArgumentName name = pipeline_->flight(0).executor.arguments.name(*index);
    if (!has_results_)
      return name.error(ErrorCode::invalid_argument, "has no value until a success is popped");
    const detail::Slot& slot = results_[*index - plan->input_count()].slot;
    STEPGRAPH_TRY(detail::check_element(name, slot.info->element, element));
    return &slot;
  }

  /// No input can be pushed meanwhile.
  template <class Function>
  auto when_empty(const Function& function) -> decltype(function()) {
    if (origin_.is_inherited()) return inherited();
    const auto lock = pipeline_->lock();
    if (pushing_ || pipeline_->begun() != popped_)
      return Error(ErrorCode::busy, "the stream has inputs in flight; pop their results first");
    return detail::guarded(ErrorCode::device_failed, function);
  }

  template <class Function>
  auto with_states(const Function& function) {
    return when_empty([&] { return pipeline_->flight(0).fallback.with_states(function); });
  }

  std::uint64_t allocated_bytes() const {
    std::uint64_t total = pool_.allocated_bytes();
    for (std::uint32_t i = 0; i < capacity(); ++i) {
      const Flight& flight = pipeline_->flight(i);
      total += flight.executor.workspace.allocated_bytes() + flight.fallback.allocated_bytes();
    }
    return total;
  }

 private:
  static Error inherited() {
    return Error(ErrorCode::invalid_argument,
                 "the stream's threads belong to another process; make one after fork()");
  }

  std::uint32_t slot_of(std::uint32_t output) const { return plan->input_count() + output; }

  Status bind(detail::Arguments& arguments, std::span<const StreamInput> inputs) {
    std::ranges::fill(given_, 0);
    for (const StreamInput& input : inputs) {
      const Result<std::uint32_t> index = plan->find_input(input.which);
      if (!index) return index.error();
      if (std::exchange(given_[*index], 1) != 0)
        return arguments.name(*index).error(ErrorCode::invalid_argument, "is given twice");
      const Shape* const shape = input.shape ? &*input.shape : nullptr;
      STEPGRAPH_TRY(input.memory ? arguments.set_memory(*index, *input.memory, shape)
                                 : arguments.copy_input(*index, input.buffer, shape));
    }
    for (std::uint32_t index = 0; index < plan->input_count(); ++index) {
      if (given_[index] == 0)
        return arguments.name(index).error(ErrorCode::invalid_argument, "is not given");
    }
    return {};
  }

  Status take_result() {
    Flight& flight = pipeline_->flight(popped_);
    const std::span<const Fallback> causes = flight.fallback.causes();
    fallbacks.assign(causes.data(), causes.data() + causes.size());
    std::uint64_t& counted = counted_[static_cast<std::size_t>(popped_ % capacity())];
    fallback_count += flight.fallback.total() - std::exchange(counted, flight.fallback.total());
    timings.clear();
    if (flight.control.timed) timings.swap(flight.control.timings);
    STEPGRAPH_TRY(std::exchange(flight.outcome, Status()));
    for (std::uint32_t i = 0; i < plan->output_count(); ++i) {
      STEPGRAPH_TRY(results_[i].storage.reserve(plan->records().slots[slot_of(i)].bytes));
      STEPGRAPH_TRY(
          detail::copy_on_host(flight.executor.workspace.slots[slot_of(i)], results_[i].slot));
    }
    return {};
  }

  detail::ForkWatch origin_;
  std::unique_ptr<detail::Pipeline> pipeline_;
  // Under the pipeline's lock.
  std::uint64_t popped_ = 0;
  bool pushing_ = false;
  bool closed_ = false;
  // For the thread that is pushing.
  detail::Vector<std::uint8_t> given_;
  // For the thread that pops.
  detail::StoragePool pool_;
  detail::Vector<detail::HostCopy> results_;
  detail::Vector<std::uint64_t> counted_;  // Of each flight's fallbacks.
  bool has_results_ = false;
};

STEPGRAPH_DECL Result<Stream> Stream::make(std::shared_ptr<const detail::PlanData> plan,
                                           StreamOptions options) {
  constexpr std::uint32_t most_in_flight = 1024;
  if (options.in_flight > most_in_flight) {
    return Error(ErrorCode::limit_exceeded, "a stream has at most ", most_in_flight,
                 " inputs in flight, not ", options.in_flight);
  }
  if (options.in_flight > plan->records().most_in_flight) {
    for (const detail::SpaceRecord& space : plan->records().spaces) {
      const std::uint64_t needed =
          detail::multiply(detail::add(space.bytes, space.reserved), options.in_flight);
      if (needed <= space.capacity) continue;
      return Error(ErrorCode::limit_exceeded, options.in_flight, " inputs in flight need ", needed,
                   " bytes on ",
                   space.device == detail::none
                       ? "the host"
                       : plan->text->costs.device(space.device).name.view(),
                   ", over the limit of ", space.capacity);
    }
    return Error(ErrorCode::limit_exceeded, "the banks hold ", plan->records().most_in_flight,
                 " inputs in flight, not ", options.in_flight);
  }
  if (plan->origin && plan->origin->is_inherited()) return detail::inherited_plan();
  return detail::guarded(ErrorCode::io, [&]() -> Result<Stream> {
    auto impl = std::make_unique<Impl>(plan, plan->stream_capacity(options.in_flight));
    STEPGRAPH_TRY(impl->start());
    return Stream(std::move(impl));
  });
}
STEPGRAPH_DECL Stream::Stream(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
STEPGRAPH_DECL Stream::Stream(Stream&& other) noexcept = default;
STEPGRAPH_DECL Stream& Stream::operator=(Stream&& other) noexcept = default;
STEPGRAPH_DECL Stream::~Stream() = default;

STEPGRAPH_DECL Status Stream::push(List<StreamInput> inputs, const RunOptions& options) {
  return impl_->push(inputs, options, true);
}
STEPGRAPH_DECL Status Stream::try_push(List<StreamInput> inputs, const RunOptions& options) {
  return impl_->push(inputs, options, false);
}
STEPGRAPH_DECL std::optional<Status> Stream::pop() { return impl_->pop(); }
STEPGRAPH_DECL void Stream::close() { impl_->close(); }
STEPGRAPH_DECL void Stream::cancel() { impl_->cancel(); }
STEPGRAPH_DECL std::uint32_t Stream::size() const { return impl_->size(); }
STEPGRAPH_DECL std::uint32_t Stream::capacity() const { return impl_->capacity(); }

STEPGRAPH_DECL Result<const detail::Slot*> Stream::read_output(Argument which,
                                                               ElementType element) const {
  return impl_->output(which, element);
}
STEPGRAPH_DECL Result<Shape> Stream::output_shape(Argument which) const {
  const Result<const detail::Slot*> slot = impl_->output(which, ElementType::opaque);
  if (!slot) return slot.error();
  return (*slot)->shape();
}
STEPGRAPH_DECL std::span<const Fallback> Stream::fallbacks() const { return impl_->fallbacks; }
STEPGRAPH_DECL std::span<const Timing> Stream::timings() const { return impl_->timings; }
STEPGRAPH_DECL std::uint64_t Stream::fallback_count() const { return impl_->fallback_count; }

STEPGRAPH_DECL Result<const detail::Slot*> Stream::read_state(Argument which, ElementType element) {
  return impl_->with_states([&](detail::States& states) { return states.read(which, element); });
}
STEPGRAPH_DECL Result<Shape> Stream::state_shape(Argument which) {
  return impl_->with_states([&](detail::States& states) { return states.shape(which); });
}
STEPGRAPH_DECL Status Stream::write_state(Argument which, detail::HostBuffer buffer,
                                          const Shape* shape) {
  return impl_->with_states(
      [&](detail::States& states) { return states.set(which, buffer, shape); });
}
STEPGRAPH_DECL Status Stream::reset_states() {
  return impl_->with_states([](detail::States& states) { return states.reset_all(); });
}
STEPGRAPH_DECL Result<std::uint64_t> Stream::allocated_bytes() const {
  return impl_->when_empty([&]() -> Result<std::uint64_t> { return impl_->allocated_bytes(); });
}

}  // namespace stepgraph
