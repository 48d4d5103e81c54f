// One run from start to end, and what happens when a device fails in it.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <utility>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/run/arguments.hpp"
#include "stepgraph/run/interpreter.hpp"
#include "stepgraph/run/rescue_plans.hpp"
#include "stepgraph/run/states.hpp"

namespace stepgraph::detail {

class Machine final : Rescuer {
  std::shared_ptr<const PlanData> plan_;

 public:
  static constexpr std::size_t most_causes = 16;

  RunControl control;
  Workspace space{*plan_, control};
  Arguments arguments{space, control};
  States states{space, control};
  Vector<Fallback> causes;  // Of the last run.
  u64 fallback_count = 0;

  explicit Machine(std::shared_ptr<const PlanData> plan) : plan_(std::move(plan)) {}

  const std::shared_ptr<const PlanData>& plan() const { return plan_; }

  /// `control.begin()` has been called.
  Status run() {
    causes.clear();
    caller_.effects_began.store(false, std::memory_order_relaxed);
    Status status = space.is_set_up() ? Status() : set_up();
    if (status || culprit_ != none) STEPGRAPH_TRY(arguments.begin_run());
    if (status) {
      space.unswap();
      status = interpreter_.run();
    }
    if (!status) [[unlikely]]
      STEPGRAPH_TRY(start_over(status.error()));
    STEPGRAPH_TRY(arguments.end_run(!status));
    states.commit();
    return {};
  }

  Status set_up() {
    culprit_ = none;
    return guarded(ErrorCode::device_failed, [&]() -> Status {
      arguments.invalidate();
      STEPGRAPH_TRY(states.set_up());
      return space.set_up(culprit_);
    });
  }

  /// Does now all that a run, or a fallback in it, would otherwise allocate for.
  Status reserve() {
    if (!space.is_set_up()) STEPGRAPH_TRY(set_up());
    STEPGRAPH_TRY(arguments.reserve());
    STEPGRAPH_TRY(states.reserve());
    causes.reserve(most_causes);
    for (u32 tick = 0; tick <= whole(); ++tick) {
      if (!can_rescue(tick)) continue;
      // What the fallback device cannot run stays without a fallback.
      Rescue& each = rescue_for(tick);
      if (each.machine) STEPGRAPH_TRY(each.machine->reserve());
    }
    return {};
  }

  void release_memory() {
    space.release_temporaries();
    arguments.release_memory();
    states.release_memory();
    rescues_.clear();
  }

 private:
  struct Rescue {
    std::unique_ptr<Machine> machine;  // Or else, why there is none:
    Status refusal;
    Vector<Use> reads;
    Vector<Use> writes;
  };

  u32 whole() const { return count(space.calls); }

  /// Whether the fallback device is of any use for a call, or for the whole model.
  bool can_rescue(u32 tick) const {
    const u32 fallback = plan_->job.fallback_device();
    if (fallback == none) return false;
    if (tick != whole()) {
      const CallRecord& call = space.records().calls[tick];
      return call.device != fallback && !plan_->operations_of(call).empty() &&
             !caller_.has_effects(tick);
    }
    for (const StepRecord& step : space.records().steps) {
      if (step.device != none && step.device != fallback) return true;
    }
    return false;
  }

  bool is_final(const Error& error) const {
    return error.code() == ErrorCode::loop_limit || error.code() == ErrorCode::cancelled ||
           !control.status();
  }

  Rescue& rescue_for(u32 tick) {
    rescues_.resize(whole() + 1);
    if (rescues_[tick]) return *rescues_[tick];
    auto made = std::make_unique<Rescue>();
    const Result<std::shared_ptr<const PlanData>> plan = rescue_plan(*plan_, tick);
    if (plan) {
      made->machine = std::make_unique<Machine>(*plan);
      made->machine->control.outer = &control;
    } else {
      made->refusal = plan.error();
    }
    if (tick != whole()) {
      made->reads = rescue_uses(*plan_, space.records().calls[tick].reads);
      made->writes = rescue_uses(*plan_, space.records().calls[tick].writes);
    }
    rescues_[tick] = std::move(made);
    return *rescues_[tick];
  }

  void note(Fallback::Scope scope, u32 device, const Error& cause) {
    ++fallback_count;
    if (causes.size() < most_causes) causes.push_back({scope, device, cause});
  }

  Status rescue(u32 tick, Error cause) override {
    std::unique_lock lock(mutex_, std::defer_lock);
    if (space.records().overlap) lock.lock();
    STEPGRAPH_TRY(control.status());
    if (is_final(cause)) return cause;
    const u32 device = space.records().calls[tick].device;
    if (can_rescue(tick) && rescue_for(tick).machine) {
      note(Fallback::Scope::step, device, cause);
      const Status redone = redo(rescue_for(tick));
      if (redone || is_final(redone.error())) return redone;
    }
    culprit_ = device;
    return cause;
  }

  /// The failed call's inputs are intact: nothing that may be redone runs in place.
  Status redo(const Rescue& rescue) {
    Machine& other = *rescue.machine;
    for (u32 i = 0; i < count(rescue.reads); ++i) {
      Slot& slot = space.slots[rescue.reads[i].slot];
      const ErasedDevice* driver =
          space.driver_of(space.records().slots[rescue.reads[i].slot].device);
      STEPGRAPH_TRY(driver == nullptr ? other.lend_input(i, slot)
                                      : other.arguments.download_input(i, *driver, slot));
    }
    STEPGRAPH_TRY(other.run_for(control));
    for (u32 i = 0; i < count(rescue.writes); ++i) {
      Slot& from = other.space.slots[count(rescue.reads) + i];
      Slot& to = space.slots[rescue.writes[i].slot];
      const ErasedDevice* driver =
          space.driver_of(space.records().slots[rescue.writes[i].slot].device);
      STEPGRAPH_TRY(driver == nullptr ? copy_on_host(from, to)
                                      : transfer(*driver, true, from, to, control));
    }
    return {};
  }

  Status lend_input(u32 index, const Slot& slot) {
    return arguments.bind_input(index, {true, slot.data, slot.length}, slot.shape());
  }

  Status run_for(const RunControl& served) {
    control.begin({.priority = served.priority, .loop_limits = served.loop_limits});
    return run();
  }

  /// Runs the whole model on the fallback device, if a device is at fault and that is safe.
  Status start_over(const Error& cause) {
    caller_.forget_loops();
    const u32 device = std::exchange(culprit_, none);
    if (device == none || !can_rescue(whole()) || !control.status()) return cause;
    if (caller_.effects_began.load(std::memory_order_relaxed)) {
      return cause.with_note("; a fallback would repeat a side effect");
    }
    Machine* const other = rescue_for(whole()).machine.get();
    if (other == nullptr) return cause;
    note(Fallback::Scope::model, device, cause);
    STEPGRAPH_TRY(arguments.fetch_inputs(true));
    for (u32 i = 0; i < plan_->input_count(); ++i)
      STEPGRAPH_TRY(other->lend_input(i, space.slots[i]));
    if (!other->space.is_set_up()) STEPGRAPH_TRY(other->set_up());
    STEPGRAPH_TRY(copy_states(states, other->states));
    other->states.commit();
    STEPGRAPH_TRY(other->run_for(control));
    for (u32 i = plan_->input_count(); i < plan_->state_slot(0); ++i) {
      STEPGRAPH_TRY(copy_on_host(other->space.slots[i], space.slots[i]));
    }
    return copy_states(other->states, states);
  }

  /// The values of `from` become the next values of `to`.
  static Status copy_states(States& from, States& to) {
    for (u32 state = 0; state < from.size(); ++state) {
      const Result<Slot*> value = from.read(state);
      if (!value) return value.error();
      STEPGRAPH_TRY(to.stage(state, **value));
    }
    return {};
  }

  Caller caller_{space, control, *this};
  Interpreter interpreter_{space, control, caller_};
  Vector<std::unique_ptr<Rescue>> rescues_;
  std::mutex mutex_;
  u32 culprit_ = none;  // The device whose failure ended this run.
};

}  // namespace stepgraph::detail
