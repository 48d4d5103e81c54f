// A run from start to end, with the work of a failed device given to the fallback device.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <utility>

#include "stepgraph/core/compiler.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/run/device_health.hpp"
#include "stepgraph/run/executor.hpp"

namespace stepgraph::detail {

/// It drives the plan's executor, the primary, and has a standby executor for each call that has
/// failed and one for the whole model. Those of the calls take turns at one pool of scratch.
class FallbackHandler {
 public:
  static constexpr std::size_t most_causes = 16;

  /// The last two are a stream's, whose runs share one record of who holds the states.
  FallbackHandler(Executor& primary, RunControl& control, Executor** holder = nullptr,
                  RunOrder* order = nullptr)
      : primary_(primary),
        plan_(primary.plan),
        control_(control),
        health_(count(plan_.input.devices)),
        holder_(holder != nullptr ? *holder : own_holder_),
        order_(order) {}

  std::span<const Fallback> causes() const { return causes_; }
  u64 total() const { return total_; }
  u64 allocated_bytes() const { return scratch_.allocated_bytes() + model_pool_.allocated_bytes(); }

  /// With `borrows`, its stream lends it the states.
  STEPGRAPH_ALWAYS_INLINE Status run(bool borrows = false) {
    causes_.clear();
    const u64 left_out = health_.begin_run();
    if ((left_out | diverted_) != 0 && leave_out(left_out)) [[unlikely]]
      return run_model();
    Status status = primary_.run(borrows || holder_ == &primary_ ? nullptr : &holder_->states);
    if (!status) [[unlikely]]
      return recover(std::move(status));
    return finish();
  }

  /// The current values: with the executor that last ran the model, or that could hold them.
  Result<States*> states() {
    u32 failed_device = none;
    const Status status = holder_->states.set_up(failed_device);
    if (status) return &holder_->states;
    if (failed_device == none || holder_ != &primary_ || !standby(whole())) return status.error();
    holder_ = standby(whole())->executor.get();
    return states();
  }

  template <class Function>
  auto with_states(const Function& function) -> decltype(function(std::declval<States&>())) {
    const Result<States*> current = states();
    if (!current) return current.error();
    return function(**current);
  }

  /// Does now all that a fallback would otherwise allocate for.
  Status reserve() {
    causes_.reserve(most_causes);
    // Making a standby may empty a block of the scratch, so all are made first.
    for (u32 tick = 0; tick <= whole(); ++tick) standby(tick);
    for (u32 tick = 0; tick <= whole(); ++tick) {
      const Standby* const each = standby(tick);
      if (each == nullptr) continue;
      Executor& other = *each->executor;
      STEPGRAPH_TRY(lend_memory(tick));
      STEPGRAPH_TRY(other.set_up());
      STEPGRAPH_TRY(other.states.reserve());
      for (u32 i = 0; i < count(each->slots); ++i) {
        if (!is_lent(*each, i)) STEPGRAPH_TRY(other.arguments.reserve(i, false));
      }
    }
    return {};
  }

  void release_memory() {
    for (u32 tick = 0; tick < count(standbys_); ++tick) {
      if (standbys_[tick].executor.get() != holder_) standbys_[tick] = {};
    }
    scratch_ = {};
    if (holder_ == &primary_) model_pool_ = {};
    if (holder_ != &primary_) holder_->release_memory();
  }

  void end_burst() const {
    for (const Standby& each : standbys_) {
      if (each.executor) each.executor->workspace.end_burst();
    }
  }

 private:
  struct Standby {
    bool asked = false;
    std::unique_ptr<Executor> executor;
    Vector<u32> slots;  // For each of its arguments, the primary's slot.
  };

  /// In place of a call's tick, this stands for the whole model.
  u32 whole() const { return plan_.call_count(); }

  /// Whether the fallback device is of any use.
  bool can_help(u32 tick) const {
    const u32 fallback = plan_.input.fallback_device();
    if (fallback == none) return false;
    if (tick != whole()) {
      const CallRecord& call = plan_.records().calls[tick];
      return call.device != fallback && !call.overwrites && !plan_.operations_of(call).empty() &&
             !primary_.dispatcher.has_effects(tick);
    }
    for (const StepRecord& step : plan_.records().steps) {
      if (step.device != none && step.device != fallback) return true;
    }
    return false;
  }

  /// Null if the fallback device cannot do that work.
  const Standby* standby(u32 tick) {
    standbys_.resize(whole() + 1);
    if (!standbys_[tick].asked) standbys_[tick] = make_standby(tick);
    return standbys_[tick].executor ? &standbys_[tick] : nullptr;
  }

  STEPGRAPH_COLD Standby make_standby(u32 tick) {
    Standby made{true, nullptr, {}};
    if (!can_help(tick)) return made;
    const Result<std::shared_ptr<const PlanData>> plan = plan_.fallback_plan(tick);
    if (!plan) return made;
    if (tick == whole()) {
      for (u32 slot = 0; slot < plan_.state_slot(0); ++slot) made.slots.push_back(slot);
    } else {
      scratch_.next_turn();
      const CallRecord& call = plan_.records().calls[tick];
      for (const Range uses : {call.reads, call.writes}) {
        for (const Use use : plan_.fallback_arguments(uses)) made.slots.push_back(use.slot);
      }
    }
    made.executor =
        std::make_unique<Executor>(**plan, tick == whole() ? model_pool_ : scratch_, control_);
    return made;
  }

  void note(const Fallback& fallback) {
    ++total_;
    if (causes_.size() < most_causes) causes_.push_back(fallback);
  }

  /// Returns whether the whole model goes to the fallback device. If it cannot, each of those
  /// devices' calls goes there that can.
  bool leave_out(u64 devices) {
    const bool all = devices != 0 && standby(whole()) != nullptr;
    const u64 wanted = all ? 0 : devices;
    if (wanted != diverted_) {
      diverted_ = ~u64{0};  // Until it is done, as making a standby may throw.
      reached_ = 0;
      for (u32 tick = 0; tick < whole(); ++tick) {
        const u32 device = plan_.records().calls[tick].device;
        const bool diverts = device != none && DeviceHealth::has(wanted, device) && standby(tick);
        primary_.dispatcher.divert(tick, diverts);
        if (diverts) reached_ |= u64{1} << device;
      }
      diverted_ = wanted;
    }
    for (u32 device = 0; device < count(plan_.input.devices); ++device) {
      if (!DeviceHealth::has(all ? devices : reached_, device)) continue;
      note({all ? Fallback::Scope::model : Fallback::Scope::step, device, health_.cause(device),
            true});
    }
    return all;
  }

  /// Whatever code a device gives, the run's own control says whether it was stopped.
  bool is_final(const Error& error) const {
    return error.code() == ErrorCode::loop_limit || control_.must_stop();
  }

  /// Redoes each failed call if it can, and else the whole model.
  STEPGRAPH_COLD Status recover(Status status) {
    for (; !status; status = primary_.resume()) {
      const auto [tick, device] = primary_.position();
      const Error& cause = status.error();
      if (device == none || is_final(cause)) return give_up(status);
      const bool diverted = tick != none && primary_.dispatcher.is_diverted(tick);
      if (!diverted && device != plan_.input.fallback_device() && plan_.input.options.fallback) {
        health_.note_failure(device, tick, cause);
      }
      if (tick == none || standby(tick) == nullptr) return start_over(device, cause);
      if (!diverted) note({Fallback::Scope::step, device, cause});
      const Status redone = run_standby(tick);
      control_.prolong(plan_.records().calls[tick].step);
      if (redone) continue;
      if (is_final(redone.error())) return give_up(redone);
      return diverted ? start_over(device, redone.error()) : start_over(device, cause);
    }
    return finish();
  }

  STEPGRAPH_ALWAYS_INLINE Status finish() {
    health_.end_run(true);
    STEPGRAPH_TRY(primary_.arguments.end_run(false));
    if (primary_.states.size() == 0) return {};
    if (order_ != nullptr) STEPGRAPH_TRY(order_->take_turn(true));
    primary_.states.commit();
    holder_ = &primary_;
    return {};
  }

  Status give_up(const Status& status) {
    health_.end_run(false);
    STEPGRAPH_TRY(control_.status());
    return status;
  }

  Status start_over(u32 device, const Error& cause) {
    if (!can_help(whole())) return give_up(cause);
    if (primary_.dispatcher.effects_began.load(std::memory_order_relaxed)) {
      return give_up(cause.with_note("; a fallback would repeat a side effect"));
    }
    if (standby(whole()) == nullptr) return give_up(cause);
    note({Fallback::Scope::model, device, cause});
    Status status = run_model();
    if (!status && !control_.must_stop()) health_.excuse(device);
    health_.end_run(false);
    return status;
  }

  /// The states stay with the standby until the primary next succeeds.
  Status run_model() {
    Executor& other = *standby(whole())->executor;
    if (order_ != nullptr) STEPGRAPH_TRY(order_->take_turn(false));
    STEPGRAPH_TRY(primary_.arguments.begin_fallback());
    STEPGRAPH_TRY(run_standby(whole()));
    STEPGRAPH_TRY(primary_.arguments.end_run(true));
    other.states.commit();
    if (other.states.size() != 0) holder_ = &other;
    return {};
  }

  /// Whether a standby uses the primary's own bytes for an argument, and needs none.
  bool is_lent(const Standby& standby, u32 argument) const {
    const u32 slot = standby.slots[argument];
    const Executor& other = *standby.executor;
    if (!plan_.records().slots[slot].is_on_host()) return false;
    return argument < other.plan.input_count() || (primary_.workspace.slots[slot].info->fixed &&
                                                   other.workspace.slots[argument].info->fixed);
  }

  /// A call's standby finds the scratch as the last one left it. The model's takes the primary's
  /// arena on the host, if that serves.
  Status lend_memory(u32 tick) {
    Workspace& other = standbys_[tick].executor->workspace;
    if (tick != whole()) {
      other.invalidate();
      return {};
    }
    const MemoryPreference offered = plan_.records().spaces[0].preference;
    const u64 wanted = other.records().banks[0].bytes;
    const bool suits = (offered | other.records().spaces[0].preference) == offered;
    if (!suits || wanted == 0 || wanted > plan_.records().banks[0].bytes) return {};
    const Result<const Memory*> arena = primary_.workspace.bank(0);
    if (!arena) return arena.error();
    return other.has_arena(**arena) ? Status() : other.set_arena(**arena, 0);
  }

  /// The inputs are intact: a call that overwrites one has no standby.
  Status run_standby(u32 tick) {
    const Standby& each = standbys_[tick];
    Executor& other = *each.executor;
    const u32 inputs = other.plan.input_count();
    const auto device_of = [&](u32 argument) {
      return primary_.workspace.holder_of(each.slots[argument]);
    };
    STEPGRAPH_TRY(lend_memory(tick));
    for (u32 i = 0; i < count(each.slots); ++i) {
      Slot& slot = primary_.workspace.slots[each.slots[i]];
      const UserBuffer bytes{true, slot.data, slot.length};
      if (is_lent(each, i)) {
        STEPGRAPH_TRY(i < inputs ? other.arguments.bind_input(i, bytes, slot.shape())
                                 : other.arguments.bind_output(i, bytes, none));
      } else if (i < inputs) {
        STEPGRAPH_TRY(other.arguments.download_input(i, *device_of(i), slot));
      }
    }
    const bool loads = tick == whole() && holder_ != &other && holder_->states.is_set_up();
    STEPGRAPH_TRY(other.run(loads ? &holder_->states : nullptr));
    for (u32 i = inputs; i < count(each.slots); ++i) {
      if (is_lent(each, i)) continue;
      Slot& from = other.workspace.slots[i];
      Slot& to = primary_.workspace.slots[each.slots[i]];
      STEPGRAPH_TRY(device_of(i) == nullptr ? copy_on_host(from, to)
                                            : transfer(*device_of(i), true, from, to, control_));
    }
    return {};
  }

  Executor& primary_;
  const PlanData& plan_;
  RunControl& control_;
  DeviceHealth health_;
  StoragePool scratch_;
  StoragePool model_pool_;
  Vector<Standby> standbys_;
  Executor* own_holder_ = &primary_;
  Executor*& holder_;  // Of the states' values.
  RunOrder* order_;
  u64 diverted_ = 0;         // The devices whose calls are diverted where they can be...
  u64 reached_ = 0;          // ...and those of them that have such a call.
  Vector<Fallback> causes_;  // Of the last run.
  u64 total_ = 0;
};

}  // namespace stepgraph::detail
