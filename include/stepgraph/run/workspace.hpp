// One executor's slots and memory, and its calls, bound to them.
#pragma once

#include <cstddef>
#include <memory>
#include <utility>

#include "stepgraph/core/compiler.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/run/growing_storage.hpp"
#include "stepgraph/run/plan_data.hpp"
#include "stepgraph/schedule/lifetimes.hpp"

namespace stepgraph::detail {

/// The tables are made at once, and never move. Memory and device state wait for `set_up()`.
class Workspace {
 public:
  const PlanData& plan;
  StoragePool& pool;
  Vector<Slot> slots;
  Vector<Invocation> calls;
  Vector<u8> fenced;   // For each call.
  Vector<u8> skipped;  // For each call: a copy that the user's binding has made needless.

  STEPGRAPH_COLD Workspace(const PlanData& of, StoragePool& from, const RunContext& context)
      : plan(of), pool(from), context_(context), replies_(of.input.devices.size()) {
    for (const SpaceRecord& space : records().spaces) {
      const ErasedDevice* device = erased(space.device);
      MemoryPreference preference = space.preference;
      preference.padding = 1;  // Each slot has its own, and more might not fit the bank.
      for (const BankRecord& bank : space.banks.of<BankRecord>(records().banks)) {
        banks_.push_back({pool.declare(device, preference, bank.bytes, {0, none}, bank.stated),
                          FixedStorage(device)});
      }
    }
    make_slots();
    make_calls();
  }
  ~Workspace() { end_burst(); }
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  const ScheduleData& records() const { return plan.records(); }
  const ErasedDevice* erased(u32 device) const {
    return device == none ? nullptr : &plan.device(device);
  }
  /// The device in whose own memory a slot is. Null on the host.
  const ErasedDevice* holder_of(u32 slot) const {
    return erased(plan.holder_of(records().slots[slot]));
  }
  static GrowingStorage& storage_of(const Slot& slot) {
    return *static_cast<GrowingStorage*>(slot.storage);
  }

  /// Points a temporary at its own place again.
  void restore(u32 index) {
    const SlotRecord& record = records().slots[index];
    slots[index].storage =
        storage_index_[index] == none ? nullptr : &storages_[storage_index_[index]];
    if (record.kind != LocationKind::static_temporary) return;
    Bank& bank = banks_[records().spaces[record.space.value()].banks.begin + record.bank];
    point(slots[index], bank.memory(), bank.memory() ? record.offset : 0, record.bytes);
    if (!record.is_on_host()) slots[index].storage = &bank.layout;
  }

  /// `position` is among the banks of the space that `memory` is in.
  Status set_arena(const Memory& memory, u32 position) {
    for (const SpaceRecord& space : records().spaces) {
      const ErasedDevice* device = erased(space.device);
      const bool here = device == nullptr
                            ? memory.is_on_host()
                            : device->space() != nullptr && device->space()->contains(memory);
      if (!here) continue;
      if (device != nullptr && memory.offset() != 0 && !device->space()->allows_offsets())
        return Error(ErrorCode::invalid_argument, "that arena's memory has no offsets");
      if (position >= space.banks.size())
        return Error(ErrorCode::invalid_argument, "that arena has no bank ", position);
      const u32 index = space.banks.begin + position;
      const u64 bytes = records().banks[index].bytes;
      const ByteRange extent = ByteRange::of(memory, bytes);
      if (!memory.is_writable() || memory.size() < bytes ||
          extent.start % space.preference.alignment != 0) {
        return Error(ErrorCode::invalid_argument, "the arena must be writable, of at least ", bytes,
                     " bytes, and aligned to ", space.preference.alignment);
      }
      if (pool.overlaps(extent) || is_in_users_arena(extent, index)) {
        return Error(ErrorCode::invalid_argument, "the arena lies in the execution's own memory");
      }
      banks_[index].users = memory;
      banks_[index].own.release();
      invalidate();
      return {};
    }
    return Error(ErrorCode::invalid_argument,
                 "the arena is in a memory that the plan does not use");
  }

  bool has_arena(const Memory& on_host) const {
    return banks_[0].users.pool_id() == on_host.pool_id() &&
           banks_[0].users.data() == on_host.data();
  }

  /// Allocates it if need be. The host's banks are the first.
  Result<const Memory*> bank(u32 index) {
    Bank& bank = banks_[index];
    if (!bank.users) STEPGRAPH_TRY(bank.own.reserve(records().banks[index].bytes));
    return &bank.memory();
  }
  void release_bank(u32 index) {
    banks_[index].own.release();
    invalidate();
  }

  /// Whether a run writes there, in a bank of the user's.
  bool is_in_users_arena(ByteRange extent, u32 but_for = none) const {
    for (u32 index = 0; index < count(banks_); ++index) {
      const Memory& bank = banks_[index].users;
      if (bank && index != but_for &&
          extent.overlaps(ByteRange::of(bank, records().banks[index].bytes))) {
        return true;
      }
    }
    return false;
  }

  bool is_set_up() const { return placed_; }
  /// An arena may have moved.
  void invalidate() { placed_ = false; }

  /// Sets `failed_device` if a device that the plan needs has been described, and no more.
  STEPGRAPH_COLD Status check_devices(u32& failed_device) const {
    u64 needed = 0;
    for (const StepRecord& step : records().steps)
      needed |= step.device == none ? 0 : u64{1} << step.device;
    for (const SlotRecord& slot : records().slots)
      needed |= slot.is_on_host() ? 0 : u64{1} << plan.holder_of(slot);
    for (u32 device = 0; device < count(plan.input.devices); ++device) {
      const DeviceProfile& profile = plan.text->costs.device(device);
      if ((needed >> device & 1U) == 0 || !profile.link || plan.device(device).space() != nullptr)
        continue;
      failed_device = device;
      return Error(ErrorCode::unsupported, profile.name,
                   " can be planned for but not run: it has link(), but no upload()");
    }
    return {};
  }

  /// May be tried again after a failure, which sets `failed_device` if a device is at fault.
  STEPGRAPH_COLD Status set_up(u32& failed_device) {
    for (const SpaceRecord& space : records().spaces) {
      failed_device = space.device;
      for (u32 index = space.banks.begin; index < space.banks.end; ++index)
        STEPGRAPH_TRY(bank(index));
    }
    STEPGRAPH_TRY(make_states(failed_device));
    failed_device = none;
    for (u32 index = 0; index < count(slots); ++index) {
      if (records().slots[index].kind == LocationKind::static_temporary) restore(index);
    }
    placed_ = true;
    return {};
  }

  /// Every run starts with each twin in its first place, so that equal runs need equal room.
  void unswap() {
    for (const u32 index : dynamic_twins_) {
      if (slots[index].storage == &storages_[storage_index_[index]]) continue;
      std::swap(slots[index], slots[records().slots[index].twin]);
    }
  }

  void end_burst() const {
    for (const DeviceState& state : states_) {
      if (context_.burst != 0 && state.end_burst != nullptr) state.end_burst(state.value.get());
    }
  }

  void release_temporaries() {
    for (u32 index = 0; index < count(slots); ++index) {
      if (records().slots[index].kind != LocationKind::dynamic_temporary) continue;
      storages_[storage_index_[index]].release();
    }
  }

  u64 allocated_bytes() const {
    u64 total = pool.allocated_bytes();
    for (const Bank& bank : banks_) total += bank.users.size();
    return total;
  }

 private:
  struct Bank {
    GrowingStorage own;
    FixedStorage layout;  // For the slots in it, if it is in a device's own memory.
    Memory users{};

    const Memory& memory() const { return users ? users : own.memory(); }
  };
  struct DeviceState {
    std::shared_ptr<void> value;
    void (*end_burst)(void*) = nullptr;
  };

  static std::size_t most_sizes(const OperandInfo& info) {
    if (info.fixed) return 0;
    return info.rule.has_rank ? info.rule.sizes.size() : limits::rank;
  }

  void make_slots() {
    const Vector<SlotRecord>& all = records().slots;
    std::size_t sizes = 0;
    JaggedArray first_use;
    for (const SlotRecord& record : all) {
      if (record.operand != none) sizes += most_sizes(plan.infos[record.operand]);
      if (record.kind == LocationKind::dynamic_temporary || record.kind == LocationKind::state) {
        first_use.push(record.life.begin);
      }
      first_use.close();
    }
    sizes_.resize(sizes);
    slots.resize(all.size());
    storage_index_.resize(all.size(), none);
    const JaggedArray starting_at = first_use.inverted(count(records().calls) + 1);
    for (u32 tick = 0; tick < starting_at.size(); ++tick) {
      for (const u32 index : starting_at[tick]) make_storage(index);
    }
    i64* next_sizes = sizes_.data();
    for (u32 index = 0; index < count(all); ++index) make_slot(index, next_sizes);
  }

  void make_storage(u32 index) {
    const SlotRecord& record = records().slots[index];
    const OperandRecord& operand = plan.data().operands[record.operand];
    const bool temporary = record.kind == LocationKind::dynamic_temporary;
    storage_index_[index] = count(storages_);
    storages_.push_back(pool.declare(holder_of(index), record.preference,
                                     operand.type.nominal_bytes(),
                                     temporary ? record.life : Range{0, none}));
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
      slot.sizes = slot.own_sizes = std::exchange(next_sizes, next_sizes + most_sizes(*slot.info));
      slot.sized = false;
      return;
    }
    slot.sizes = slot.info->rule.sizes.data();
    slot.rank = count(slot.info->rule.sizes);
    slot.length = operand.type.nominal_bytes();
    if (record.kind != LocationKind::constant) return;
    if (record.is_on_host()) {
      const ConstantRecord& constant = plan.data().constants[operand.constant];
      point(slot, constant.memory, 0, constant.length);
      slot.data = const_cast<void*>(constant.data());
    } else if (!plan.weights.empty()) {
      point(slot, plan.weights[index], 0, plan.weights[index].size());
    }
  }

  bool is_stable(u32 index) const {
    const SlotRecord& record = records().slots[index];
    return !record.swapped && (slots[index].own_sizes == nullptr ||
                               (record.kind == LocationKind::model_input && record.is_on_host()));
  }

  void make_calls() {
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
                 &context_};
      request.stable = true;
      for_each_slot(records(), record, [&](u32 slot) { request.stable &= is_stable(slot); });
      if (record.device == none) continue;
      const auto bind = [&](const Kernel& kernel) {
        call.invoke = kernel.invoke;
        call.target = kernel.target;
        fenced[tick] = kernel.fenced ? 1 : 0;
      };
      if (record.kind == CallKind::copy) {
        const auto is_on_host = [&](Range use) {
          return records().slots[records().uses[use.begin].slot].is_on_host();
        };
        bind(plan.device(record.device)
                 .copier(is_on_host(record.reads)    ? Direction::upload
                         : is_on_host(record.writes) ? Direction::download
                                                     : Direction::within));
      } else {
        bind(plan.kernels[records().steps[record.step].part]);
      }
      if (record.kind == CallKind::operation) call.op = plan.input.model->op(record.operation);
      call.reply = &replies_[record.device];
    }
  }

  /// A prepared step has a state of its own; the operations of one device share one.
  Status make_states(u32& failed_device) {
    states_.resize(plan.input.devices.size() + plan.parts.size());
    for (u32 tick = 0; tick < count(calls); ++tick) {
      const CallRecord& record = records().calls[tick];
      if (record.kind != CallKind::operation && record.kind != CallKind::step) continue;
      const u32 part = records().steps[record.step].part;
      const Kernel& kernel = plan.kernels[part];
      if (kernel.make_state == nullptr) continue;
      DeviceState& state =
          states_[record.kind == CallKind::step ? count(plan.input.devices) + part : record.device];
      if (!state.value) {
        failed_device = record.device;
        Result<std::shared_ptr<void>> made =
            guarded(ErrorCode::device_failed, [&] { return kernel.make_state(kernel.target); });
        if (!made) return plan.located(made.error(), tick);
        state = {std::move(*made), kernel.end_burst};
      }
      calls[tick].state = state.value.get();
    }
    return {};
  }

  const RunContext& context_;
  Vector<Reply> replies_;  // For each device, so that their threads share none.
  Vector<Bank> banks_;
  Vector<GrowingStorage> storages_;
  Vector<u32> storage_index_;
  Vector<u32> dynamic_twins_;
  Vector<i64> sizes_;
  Vector<Binding> bindings_;
  Vector<DeviceState> states_;
  bool placed_ = false;
};

}  // namespace stepgraph::detail
