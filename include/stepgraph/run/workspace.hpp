// One execution's slots and memory, and its calls, bound to them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/run/growing_storage.hpp"
#include "stepgraph/run/plan_data.hpp"
#include "stepgraph/schedule/lifetimes.hpp"

namespace stepgraph::detail {

/// The tables are made at once, and never move. Memory and device state wait for `set_up()`.
class Workspace {
 public:
  const PlanData& plan;
  Vector<Slot> slots;
  Vector<Invocation> calls;
  Vector<u8> fenced;   // For each call.
  Vector<u8> skipped;  // For each call: a copy that the caller's binding has made needless.

  Workspace(const PlanData& of, const RunContext& context)
      : plan(of), replies_(of.job.drivers.size()), arenas_(of.records().arenas.size()) {
    for (const ArenaRecord& arena : records().arenas) {
      temporaries_.emplace_back(
          SpaceAllocator{driver_of(arena.device), std::make_shared<SharedAllocator>()});
      arena_rooms_.emplace_back(driver_of(arena.device));
    }
    make_slots();
    make_calls(context);
  }
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  const ScheduleData& records() const { return plan.records(); }
  const ErasedDevice* driver_of(u32 device) const {
    return device == none ? nullptr : &plan.driver(device);
  }
  static GrowingStorage& store_of(const Slot& slot) {
    return *static_cast<GrowingStorage*>(slot.room);
  }

  /// A store that shares with no other. Only before anything has been allocated.
  GrowingStorage own_store(MemoryPreference preference, u32 device = none) {
    GrowingStorage store;
    store.temporaries = &temporaries_[space_of(device)];
    store.driver = driver_of(device);
    store.handle = store.temporaries->declare({.preference = preference});
    return store;
  }

  /// Points a temporary at its own place again.
  void restore(u32 index) {
    const SlotRecord& record = records().slots[index];
    slots[index].room = store_index_[index] == none ? nullptr : &stores_[store_index_[index]];
    if (record.kind != LocationKind::static_temporary) return;
    const Memory& arena = arenas_[space_of(record.device)];
    point(slots[index], arena, arena ? record.offset : 0, record.bytes);
    if (record.device != none) slots[index].room = &arena_rooms_[space_of(record.device)];
  }

  Status set_arena(const Memory& memory) {
    for (u32 space = 0; space < count(arenas_); ++space) {
      const ArenaRecord& wanted = records().arenas[space];
      const ErasedDevice* driver = driver_of(wanted.device);
      const bool here = driver == nullptr
                            ? memory.is_on_host()
                            : driver->space() != nullptr && driver->space()->contains(memory);
      if (!here) continue;
      const u64 start =
          driver == nullptr ? reinterpret_cast<std::uintptr_t>(memory.data()) : memory.offset();
      if (!memory.is_writable() || memory.size() < wanted.bytes ||
          start % wanted.preference.alignment != 0) {
        return Error(ErrorCode::invalid_argument, "the arena must be writable, of at least ",
                     wanted.bytes, " bytes, and aligned to ", wanted.preference.alignment);
      }
      arenas_[space] = memory;
      placed_ = false;
      return {};
    }
    return Error(ErrorCode::invalid_argument,
                 "the arena is in a memory that the plan does not use");
  }

  bool is_set_up() const { return placed_; }

  /// May be tried again after a failure. `culprit` becomes the device at fault, if one is.
  Status set_up(u32& culprit) {
    for (const StepRecord& step : records().steps) {
      if (step.device == none || !plan.text->costs.device(step.device).link) continue;
      if (plan.driver(step.device).space() != nullptr) continue;
      culprit = step.device;
      return Error(ErrorCode::unsupported, plan.text->costs.device(step.device).name,
                   " can be planned for but not run: it has link(), but no memory_space()");
    }
    for (u32 space = 0; space < count(arenas_); ++space) {
      const ArenaRecord& arena = records().arenas[space];
      if (arenas_[space] || arena.bytes == 0) continue;
      culprit = arena.device;
      Result<Memory> memory =
          SpaceAllocator{driver_of(arena.device)}.allocate(arena.bytes, arena.preference);
      if (!memory) return std::move(memory).error();
      arenas_[space] = std::move(*memory);
    }
    STEPGRAPH_TRY(make_states(culprit));
    culprit = none;
    for (u32 index = 0; index < count(slots); ++index) {
      if (records().slots[index].kind == LocationKind::static_temporary) restore(index);
    }
    placed_ = true;
    return {};
  }

  /// Every run starts with each twin in its first place, so that equal runs need equal room.
  void unswap() {
    for (const u32 index : dynamic_twins_) {
      if (slots[index].room == &stores_[store_index_[index]]) continue;
      std::swap(slots[index], slots[records().slots[index].twin]);
    }
  }

  void end_burst() const {
    for (const DeviceState& state : states_) {
      if (state.end_burst != nullptr) state.end_burst(state.value.get());
    }
  }

  void release_temporaries() {
    for (u32 index = 0; index < count(slots); ++index) {
      if (records().slots[index].kind != LocationKind::dynamic_temporary) continue;
      stores_[store_index_[index]].release();
    }
  }

  u64 allocated_bytes() const {
    u64 total = 0;
    for (const Memory& arena : arenas_) total += arena.size();
    for (const Temporaries& each : temporaries_) total += each.allocated_bytes();
    return total;
  }

 private:
  struct DeviceState {
    std::shared_ptr<void> value;
    void (*end_burst)(void*) = nullptr;
  };

  u32 space_of(u32 device) const {
    u32 space = 0;
    while (records().arenas[space].device != device) ++space;
    return space;
  }

  static std::size_t room_for_sizes(const OperandInfo& info) {
    if (info.fixed) return 0;
    return info.rule.has_rank ? info.rule.sizes.size() : limits::rank;
  }

  void make_slots() {
    const Vector<SlotRecord>& all = records().slots;
    std::size_t sizes = 0;
    JaggedArray first_use;
    for (const SlotRecord& record : all) {
      if (record.operand != none) sizes += room_for_sizes(plan.infos[record.operand]);
      if (record.kind == LocationKind::dynamic_temporary || record.kind == LocationKind::state) {
        first_use.push(record.life.begin);
      }
      first_use.close();
    }
    sizes_.resize(sizes);
    slots.resize(all.size());
    store_index_.resize(all.size(), none);
    const JaggedArray starting_at = first_use.inverted(count(records().calls) + 1);
    for (u32 tick = 0; tick < starting_at.size(); ++tick) {
      for (const u32 index : starting_at[tick]) make_store(index);
    }
    i64* next_sizes = sizes_.data();
    for (u32 index = 0; index < count(all); ++index) make_slot(index, next_sizes);
  }

  void make_store(u32 index) {
    const SlotRecord& record = records().slots[index];
    const OperandRecord& operand = plan.data().operands[record.operand];
    const bool temporary = record.kind == LocationKind::dynamic_temporary;
    const TemporaryOptions options{.preference = record.preference,
                                   .first_use = record.life.begin,
                                   .end_of_use = temporary ? record.life.end : unlimited,
                                   .likely_length = operand.type.nominal_bytes()};
    GrowingStorage store;
    store.temporaries = &temporaries_[space_of(record.device)];
    store.driver = driver_of(record.device);
    store.handle = store.temporaries->find(operand.source)
                       ? store.temporaries->declare(options)
                       : *store.temporaries->declare(operand.source, options);
    store_index_[index] = count(stores_);
    stores_.push_back(store);
    if (temporary && record.swapped && index < record.twin) dynamic_twins_.push_back(index);
  }

  void make_slot(u32 index, i64*& next_sizes) {
    const SlotRecord& record = records().slots[index];
    Slot& slot = slots[index];
    restore(index);
    if (record.operand == none) {
      slot.length = record.bytes;
      return;
    }
    const OperandRecord& operand = plan.data().operands[record.operand];
    slot.info = &plan.infos[record.operand];
    if (!slot.info->fixed) {
      slot.sizes = slot.own_sizes =
          std::exchange(next_sizes, next_sizes + room_for_sizes(*slot.info));
      slot.sized = false;
      return;
    }
    slot.sizes = slot.info->rule.sizes.data();
    slot.rank = count(slot.info->rule.sizes);
    slot.length = operand.type.nominal_bytes();
    if (record.kind != LocationKind::constant) return;
    if (record.device == none) {
      const ConstantRecord& constant = plan.data().constants[operand.constant];
      point(slot, constant.memory, 0, constant.length);
      slot.data = const_cast<void*>(constant.data());
    } else if (!plan.weights.empty()) {
      point(slot, plan.weights[index], 0, plan.weights[index].size());
    }
  }

  bool is_stable(u32 index) const {
    const SlotRecord& record = records().slots[index];
    return !record.swapped &&
           (slots[index].own_sizes == nullptr || record.kind == LocationKind::model_input);
  }

  void make_calls(const RunContext& context) {
    bindings_.reserve(records().uses.size());
    for (const Use use : records().uses) {
      bindings_.push_back(use.slot == none ? Binding{&empty_slot(), nullptr}
                                           : Binding{&slots[use.slot], &plan.infos[use.operand]});
    }
    calls.resize(records().calls.size());
    fenced.resize(calls.size());
    skipped.resize(calls.size());
    for (u32 tick = 0; tick < count(calls); ++tick) {
      const CallRecord& record = records().calls[tick];
      Invocation& call = calls[tick];
      RequestData& request = call.request.data();
      request = {bindings_.data() + record.reads.begin,
                 bindings_.data() + record.writes.begin,
                 record.reads.size(),
                 record.writes.size(),
                 record.scratch == none ? nullptr : &slots[record.scratch],
                 &context};
      request.stable = true;
      for_each_slot(records(), record, [&](u32 slot) { request.stable &= is_stable(slot); });
      if (record.device == none) continue;
      const auto bind = [&](const Kernel& kernel) {
        call.invoke = kernel.invoke;
        call.target = kernel.target;
        fenced[tick] = kernel.fenced ? 1 : 0;
      };
      if (record.kind == CallKind::copy) {
        const bool upload = records().slots[records().uses[record.reads.begin].slot].device == none;
        bind(plan.driver(record.device).copier(upload));
      } else {
        bind(plan.kernels[records().steps[record.step].part]);
      }
      if (record.kind == CallKind::operation) call.op = plan.job.source->op(record.operation);
      call.reply = &replies_[record.device];
    }
  }

  /// A prepared step has a state of its own; the operations of one device share one.
  Status make_states(u32& culprit) {
    states_.resize(plan.job.drivers.size() + plan.parts.size());
    for (u32 tick = 0; tick < count(calls); ++tick) {
      const CallRecord& record = records().calls[tick];
      if (record.kind != CallKind::operation && record.kind != CallKind::step) continue;
      const u32 part = records().steps[record.step].part;
      const Kernel& kernel = plan.kernels[part];
      if (kernel.make_state == nullptr) continue;
      DeviceState& state =
          states_[record.kind == CallKind::step ? count(plan.job.drivers) + part : record.device];
      if (!state.value) {
        culprit = record.device;
        Result<std::shared_ptr<void>> made =
            guarded(ErrorCode::device_failed, [&] { return kernel.make_state(kernel.target); });
        if (!made) return plan.located(made.error(), tick);
        state = {std::move(*made), kernel.end_burst};
      }
      calls[tick].state = state.value.get();
    }
    return {};
  }

  Vector<Reply> replies_;  // For each device, so that lanes share none.
  Vector<Memory> arenas_;
  Vector<FixedStorage> arena_rooms_;
  Vector<Temporaries> temporaries_;
  Vector<GrowingStorage> stores_;
  Vector<u32> store_index_;
  Vector<u32> dynamic_twins_;
  Vector<i64> sizes_;
  Vector<Binding> bindings_;
  Vector<DeviceState> states_;
  bool placed_ = false;
};

}  // namespace stepgraph::detail
