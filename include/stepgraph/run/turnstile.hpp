// Lets one caller at a time into an execution, and turns names into positions.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <span>
#include <thread>
#include <utility>
#include <vector>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/host/worker.hpp"
#include "stepgraph/run/machine.hpp"

namespace stepgraph::detail {

inline Result<u32> find_input(const GraphData& data, Argument input) {
  const Vector<u32>& inputs = data.graphs[0].inputs;
  return input.find("input", inputs.size(),
                    [&](u32 i) { return data.operands[inputs[i]].name.view(); });
}

/// Counted after the inputs, as its slot is.
inline Result<u32> find_output(const GraphData& data, Argument output) {
  const Vector<Text>& names = data.graphs[0].output_names;
  Result<u32> found = output.find("output", names.size(), [&](u32 i) { return names[i].view(); });
  if (found) *found += count(data.graphs[0].inputs);
  return found;
}

class Turnstile {
 public:
  Machine machine;

  explicit Turnstile(std::shared_ptr<const PlanData> plan) : machine(std::move(plan)) {}
  Turnstile(const Turnstile&) = delete;
  Turnstile& operator=(const Turnstile&) = delete;
  ~Turnstile() {
    if (is_inherited()) {
      (void)worker_.release();  // NOLINT(bugprone-unused-return-value): its thread is the parent's.
      return;
    }
    while (!try_enter()) {
      cancel();
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
    worker_.reset();
    if (machine.control.burst != 0) machine.space.end_burst();
  }

  Status set_input(Argument input, HostBuffer buffer, const Shape* shape) {
    return with(find_input(data(), input),
                [&](u32 index) { return machine.arguments.set_input(index, buffer, shape); });
  }
  Status set_input(Argument input, const Memory& region, const Shape* shape) {
    return with(find_input(data(), input),
                [&](u32 index) { return machine.arguments.set_memory(index, region, shape); });
  }
  Status set_output(Argument output, HostBuffer buffer) {
    return rebind(output, [&](u32 index) { return machine.arguments.set_output(index, buffer); });
  }
  Status set_output(Argument output, const Memory& region) {
    return rebind(output,
                  [&](u32 index) { return machine.arguments.set_memory(index, region, nullptr); });
  }
  Status unset_output(Argument output) {
    return rebind(output,
                  [&](u32 index) { return machine.arguments.bind_output(index, {}, none); });
  }
  Status set_arena(const Memory& region) {
    return alone([&] { return machine.space.set_arena(region); });
  }

  Status compute(const RunOptions& options) {
    if (!try_enter()) return refusal();
    begin(options);
    machine.control.tighten(options.timeout);
    return finish(guarded(ErrorCode::device_failed, [&] { return machine.run(); }));
  }

  Result<Fence> start(std::span<const Fence> after, const RunOptions& options) {
    if (!try_enter()) return refusal();
    begin(options);
    Result<Fence> started = guarded(ErrorCode::io, [&]() -> Result<Fence> {
      if (!worker_) worker_ = std::make_unique<Worker>();
      const auto done = std::make_shared<FenceSource>();
      worker_->post([this, done, fences = std::vector(after.begin(), after.end()),
                     timeout = options.timeout] {
        done->signal(finish(guarded(ErrorCode::device_failed, [&]() -> Status {
          for (const Fence& fence : fences) STEPGRAPH_TRY(wait_for(fence));
          machine.control.tighten(timeout);
          return machine.run();
        })));
      });
      return done->fence();
    });
    if (!started) return finish(started.error()).error();
    return started;
  }

  void cancel() { machine.control.cancel(); }

  Result<const Slot*> output(Argument which, ElementType element) {
    return with(find_output(data(), which), [&](u32 index) -> Result<const Slot*> {
      const ArgumentName name = machine.arguments.name(index);
      if (outcome_ != Outcome::values) return no_result(name);
      if (!machine.arguments.is_on_host(index)) {
        return name.error(ErrorCode::invalid_argument, "is in a device's own memory");
      }
      STEPGRAPH_TRY(check_element(name, machine.space.slots[index].info->element, element));
      return &machine.space.slots[index];
    });
  }

  Result<Shape> output_shape(Argument which) {
    return with(find_output(data(), which), [&](u32 index) -> Result<Shape> {
      const Slot& slot = machine.arguments.result(index);
      if (slot.info->fixed || (outcome_ != Outcome::nothing && slot.sized)) return slot.shape();
      return no_result(machine.arguments.name(index));
    });
  }

  Result<const Slot*> state(Argument which, ElementType element) {
    return with_state(which, [&](u32 index) -> Result<const Slot*> {
      const ElementType declared = machine.states.current(index).info->element;
      STEPGRAPH_TRY(check_element(machine.states.name(index), declared, element));
      const Result<Slot*> slot = machine.states.read(index);
      if (!slot) return slot.error();
      return *slot;
    });
  }
  Result<Shape> state_shape(Argument which) {
    return with_state(
        which, [&](u32 index) -> Result<Shape> { return machine.states.current(index).shape(); });
  }
  Status set_state(Argument which, HostBuffer buffer, const Shape* shape) {
    return with_state(which, [&](u32 index) { return machine.states.write(index, buffer, shape); });
  }
  Status reset_states() {
    return alone([&]() -> Status {
      STEPGRAPH_TRY(machine.states.set_up());
      for (u32 i = 0; i < machine.states.size(); ++i) STEPGRAPH_TRY(machine.states.reset(i));
      return {};
    });
  }

  Status reserve() {
    return alone([&] {
      outcome_ = Outcome::nothing;
      return machine.reserve();
    });
  }
  Status release_memory() {
    return alone([&] {
      outcome_ = Outcome::nothing;
      machine.release_memory();
      return Status();
    });
  }

  Status set_burst(bool on) {
    return alone([&] {
      if (std::exchange(machine.control.burst, on ? ++bursts_ : 0) != 0) machine.space.end_burst();
      return Status();
    });
  }

 private:
  /// What the last run left in the outputs.
  enum class Outcome : u8 { nothing, shapes, values };

  const GraphData& data() const { return machine.plan()->data(); }

  bool is_inherited() const {
    const std::optional<ForkWatch>& origin = machine.plan()->origin;
    return origin && origin->is_inherited();
  }

  bool try_enter() { return !is_inherited() && !busy_.exchange(true, std::memory_order_acquire); }
  void leave() { busy_.store(false, std::memory_order_release); }

  Error refusal() const {
    if (is_inherited()) {
      return Error(ErrorCode::invalid_argument,
                   "the plan shares its memory with another process's driver; spawn the device and "
                   "compile after fork()");
    }
    return Error(ErrorCode::busy, "the execution is in use; give each thread one of its own");
  }
  static Error no_result(ArgumentName name) {
    return name.error(ErrorCode::invalid_argument, "has no value until a run succeeds");
  }

  template <class Function>
  auto alone(const Function& function) -> decltype(function()) {
    if (!try_enter()) return refusal();
    auto result = guarded(ErrorCode::device_failed, function);
    leave();
    return result;
  }

  template <class Function>
  auto with(const Result<u32>& index, const Function& function) -> decltype(function(0U)) {
    if (!index) return index.error();
    return alone([&] { return function(*index); });
  }

  /// The last result may be in the buffer that is being replaced.
  template <class Function>
  Status rebind(Argument output, const Function& function) {
    return with(find_output(data(), output), [&](u32 index) {
      if (machine.arguments.is_callers(index)) outcome_ = Outcome::nothing;
      return function(index);
    });
  }

  template <class Function>
  auto with_state(Argument which, const Function& function) -> decltype(function(0U)) {
    const auto name_at = [&](u32 i) { return machine.states.name(i).name; };
    return with(which.find("state", machine.states.size(), name_at),
                [&](u32 index) -> decltype(function(0U)) {
                  STEPGRAPH_TRY(machine.states.set_up());
                  return function(index);
                });
  }

  void begin(const RunOptions& options) {
    machine.control.cancelled.store(false, std::memory_order_relaxed);
    machine.control.begin(options);
  }

  Status finish(Status status) {
    machine.control.end();
    outcome_ = Outcome::values;
    if (!status) {
      const bool sized = status.error().code() == ErrorCode::output_too_small;
      outcome_ = sized ? Outcome::shapes : Outcome::nothing;
    }
    leave();
    return status;
  }

  /// Looks up now and then, for a cancellation or the deadline.
  Status wait_for(const Fence& fence) const {
    for (;;) {
      STEPGRAPH_TRY(machine.control.status());
      if (std::optional<Status> outcome = fence.wait_for(std::chrono::milliseconds(2))) {
        return std::move(*outcome);
      }
    }
  }

  std::atomic<bool> busy_{false};
  Outcome outcome_ = Outcome::nothing;
  u64 bursts_ = 0;
  std::unique_ptr<Worker> worker_;
};

}  // namespace stepgraph::detail
