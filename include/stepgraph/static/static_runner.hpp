// A static plan's memory, and its schedule as direct calls.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <tuple>
#include <type_traits>
#include <utility>

#include "stepgraph/core/compiler.hpp"
#include "stepgraph/device/concepts.hpp"
#include "stepgraph/device/slot_calls.hpp"
#include "stepgraph/static/blueprint.hpp"
#include "stepgraph/static/static_banks.hpp"

namespace stepgraph::detail {

template <class D>
auto static_state(const D& device) {
  if constexpr (HasState<D>) {
    static_assert(std::is_same_v<decltype(device.make_state()), StateOf<D>>,
                  "stepgraph: in a static plan, make_state() cannot fail");
    return device.make_state();
  } else {
    return Nothing();
  }
}

template <class Plan, class... Ds>
class StaticRunner {
 public:
  /// The inputs, the outputs and the states come first, as in the schedule.
  std::array<Slot, Plan::homes.kept> slots;
  RunContext context;
  u32 failed_step = none;

  /// `given` is the user's banks, if there are any.
  template <class... Given>
  explicit StaticRunner(Ds... devices, Given... given)
      : devices_(std::move(devices)...),
        states_(
            std::apply([](const Ds&... each) { return States(static_state(each)...); }, devices_)),
        banks_(given...) {
    keep_slots(std::make_index_sequence<Plan::homes.kept>());
  }
  StaticRunner(const StaticRunner&) = delete;
  StaticRunner& operator=(const StaticRunner&) = delete;

  /// Whether a run may write any of those bytes.
  bool holds(const void* start, u64 length) const {
    return intersect(address_of(start), length, address_of(this), sizeof *this) ||
           banks_.holds(start, length);
  }

  STEPGRAPH_ALWAYS_INLINE Status run() {
    Status status;
    trips_ = {};
    run_blocks(status, std::make_index_sequence<Plan::blocks.size>());
    return status;
  }

 private:
  using States = std::tuple<decltype(static_state(std::declval<const Ds&>()))...>;
  static constexpr u32 end = count(Plan::calls);

  /// A slot as it is before anything is bound or swapped, if its bytes are at `data`.
  template <u32 Index>
  STEPGRAPH_ALWAYS_INLINE static constexpr Slot slot_at(void* data) {
    constexpr SlotRecord record = Plan::slots[Index];
    Slot slot;
    slot.data = data;
    slot.length = slot.capacity = record.bytes;
    if constexpr (record.operand != none) {
      constexpr OperandFacts facts = Plan::operands[record.operand];
      slot.info = &Plan::infos[record.operand];
      slot.length = facts.length;
      slot.sizes = Plan::numbers.data() + facts.sizes.begin;
      slot.rank = facts.sizes.size();
      if constexpr (record.kind == LocationKind::constant) slot.capacity = facts.length;
    }
    return slot;
  }

  /// Nothing writes the slot of an input, so this one can lie in flash.
  template <u32 Index>
  static constexpr Slot constant_slot =
      slot_at<Index>(const_cast<void*>(Plan::template constant_data<Plan::slots[Index].operand>()));

  template <u32 Index>
  STEPGRAPH_ALWAYS_INLINE Slot make_slot() {
    constexpr SlotRecord record = Plan::slots[Index];
    if constexpr (record.kind == LocationKind::static_temporary) {
      return slot_at<Index>(banks_.template data<record.bank>() + record.offset);
    } else if constexpr (record.kind == LocationKind::state) {
      constexpr u64 offset = Plan::homes.of[Index].offset;
      return slot_at<Index>(state_bytes_.data() + offset);
    } else {
      return slot_at<Index>(nullptr);
    }
  }

  template <u32 Index>
  void keep_slot() {
    constexpr SlotHome home = Plan::homes.of[Index];
    Slot& slot = slots[home.kept];
    slot = make_slot<Index>();
    if (slot.info->fixed) return;
    slot.sizes = slot.own_sizes = sizes_.data() + home.sizes;
    slot.sized = false;
  }
  template <std::size_t... Each>
  void keep_slots(std::index_sequence<Each...> /*each*/) {
    (keep_slot<Plan::homes.slot_of[Each]>(), ...);
  }

  /// Whether the slot is made on the stack of each call that uses it.
  static constexpr bool needs_spare(u32 slot) {
    return slot == none ||
           (Plan::homes.of[slot].kept == none && Plan::slots[slot].kind != LocationKind::constant);
  }
  static constexpr u32 spares_for(u32 first_use, u32 end_use) {
    u32 spares = 0;
    for (u32 i = first_use; i < end_use; ++i) spares += needs_spare(Plan::uses[i].slot) ? 1U : 0U;
    return spares;
  }

  template <u32 Index>
  STEPGRAPH_ALWAYS_INLINE Slot* find_slot([[maybe_unused]] Slot* spare) {
    if constexpr (Index == none) {
      return spare;
    } else if constexpr (needs_spare(Index)) {
      *spare = make_slot<Index>();
      return spare;
    } else if constexpr (constexpr u32 kept = Plan::homes.of[Index].kept; kept != none) {
      return &slots[kept];
    } else {
      return const_cast<Slot*>(&constant_slot<Index>);
    }
  }

  template <u32 First, u32 At>
  STEPGRAPH_ALWAYS_INLINE Binding bind(Slot* spares) {
    constexpr Use use = Plan::uses[At];
    constexpr u32 spare = spares_for(First, At);
    if constexpr (use.slot == none) {
      return {spares + spare, nullptr};
    } else {
      return {find_slot<use.slot>(spares + spare), &Plan::infos[use.operand]};
    }
  }

  static constexpr bool has_fixed_size(u32 slot) {
    return slot == none || Plan::operands[Plan::slots[slot].operand].fixed;
  }
  static constexpr bool writes_unknown_sizes(const CallRecord& call) {
    for (u32 i = call.writes.begin; i < call.writes.end; ++i) {
      if (!has_fixed_size(Plan::uses[i].slot)) return true;
    }
    return false;
  }

  template <u32 Device, u32 Op>
  STEPGRAPH_ALWAYS_INLINE Status invoke(Request& request) {
    const auto& device = std::get<Device>(devices_);
    if constexpr (HasState<std::remove_cvref_t<decltype(device)>>) {
      return device.run(Plan::ops[Op], request, std::get<Device>(states_));
    } else {
      return device.run(Plan::ops[Op], request);
    }
  }

  template <u32 Tick>
  STEPGRAPH_ALWAYS_INLINE Status run_operation(const Binding* bindings) {
    constexpr CallRecord call = Plan::calls[Tick];
    const Binding* const outputs = bindings + call.reads.size();
    Slot scratch;
    Request request({bindings, outputs, call.reads.size(), call.writes.size(),
                     find_slot<call.scratch>(&scratch), &context});
    if constexpr (writes_unknown_sizes(call)) {
      for (u32 i = 0; i < call.writes.size(); ++i) STEPGRAPH_TRY(open_output(outputs[i]));
      STEPGRAPH_TRY(invoke<call.device, Plan::op_of[call.operation]>(request));
      for (u32 i = 0; i < call.writes.size(); ++i) STEPGRAPH_TRY(check_output(*outputs[i].slot));
      return {};
    } else {
      return invoke<call.device, Plan::op_of[call.operation]>(request);
    }
  }

  template <u32 Tick>
  Status test(const Binding* bindings, u32& next) {
    constexpr CallRecord call = Plan::calls[Tick];
    const Result<bool> holds = read_condition(*bindings[0].slot);
    if (!holds) return holds.error();
    if (!*holds) next = call.target;
    if constexpr (call.kind == CallKind::loop) {
      constexpr u64 most = Plan::max_trips[call.operation];
      const u64 limit = most < context.loop_limits.trips ? most : context.loop_limits.trips;
      u64& trips = std::get<Plan::blocks.loop_of[Tick]>(trips_);
      if (*holds) return trips++ < limit ? Status() : too_many_trips(limit);
      if (std::exchange(trips, 0) == 0) return empty_stacks({bindings + 1, call.writes.size()});
    }
    return {};
  }

  /// Control flow sets `next`.
  template <u32 Tick, std::size_t... Each>
  STEPGRAPH_ALWAYS_INLINE Status run_call([[maybe_unused]] u32& next,
                                          std::index_sequence<Each...> /*each*/) {
    constexpr CallRecord call = Plan::calls[Tick];
    [[maybe_unused]] std::array<Slot, spares_for(call.reads.begin, call.writes.end)> spares;
    [[maybe_unused]] const std::array<Binding, sizeof...(Each)> bindings{
        bind<call.reads.begin, call.reads.begin + Each>(spares.data())...};
    if constexpr (call.kind == CallKind::operation) {
      return run_operation<Tick>(bindings.data());
    } else if constexpr (call.kind == CallKind::copy) {
      return copy_on_host(*bindings[0].slot, *bindings[1].slot);
    } else if constexpr (call.kind == CallKind::view) {
      if constexpr (!has_fixed_size(call.target) || writes_unknown_sizes(call)) {
        Slot source;
        return shape_view(*find_slot<call.target>(&source), *bindings.back().slot);
      }
    } else if constexpr (call.kind == CallKind::append) {
      const u64 trips = std::get<Plan::blocks.loop_of[call.target]>(trips_);
      return append_row(*bindings[0].slot, *bindings[1].slot, trips - 1);
    } else if constexpr (call.kind == CallKind::branch || call.kind == CallKind::loop) {
      return test<Tick>(bindings.data(), next);
    } else if constexpr (call.kind == CallKind::jump) {
      swap_twins(bindings);
      next = call.target;
    }
    return {};
  }

  STEPGRAPH_COLD STEPGRAPH_NOINLINE void fail(Status& status, Status& cause, u32 step) {
    status = std::move(cause);
    failed_step = step;
  }

  /// A function of its own, so that a device's `run` is inlined here, where the request is
  /// constant, and so that the requests of a whole block are never on the stack together.
  template <u32 Tick>
  bool call_succeeds(Status& status, u32& next) {
    constexpr CallRecord call = Plan::calls[Tick];
    Status outcome =
        run_call<Tick>(next, std::make_index_sequence<call.writes.end - call.reads.begin>());
    if (outcome) [[likely]]
      return true;
    fail(status, outcome, call.step);
    return false;
  }

  static constexpr u32 batch = 12;

  /// GCC weighs a call before it optimises the request away. It would not inline the calls into a
  /// long function, into one with a small frame, or where it takes them to be seldom reached.
  template <u32 First, std::size_t... Each>
  STEPGRAPH_NOINLINE bool batch_succeeds(Status& status, u32& next,
                                         std::index_sequence<Each...> /*each*/) {
#ifndef __OPTIMIZE_SIZE__
    std::array<std::byte, 128> frame;
    STEPGRAPH_KEEP_IN_MEMORY(frame);
#endif
    return (STEPGRAPH_CERTAIN(call_succeeds<First + Each>(status, next)) && ...);
  }

  template <u32 First, u32 Size, u32... Each>
  STEPGRAPH_ALWAYS_INLINE bool block_succeeds(Status& status, u32& next,
                                              std::integer_sequence<u32, Each...> /*each*/) {
    return (
        batch_succeeds<First + (Each * batch)>(
            status, next, std::make_index_sequence<(std::min)(batch, Size - (Each * batch))>()) &&
        ...);
  }

  /// Leaves `tick` at the call to go on with.
  template <std::size_t Block>
  STEPGRAPH_ALWAYS_INLINE void run_block_if_next(Status& status, u32& tick) {
    constexpr u32 first = Plan::blocks.begin[Block];
    constexpr u32 size = Plan::blocks.begin[Block + 1] - first;
    if (tick != first) return;
    tick = first + size;
    const auto batches = std::make_integer_sequence<u32, (size + batch - 1) / batch>();
    if (!block_succeeds<first, size>(status, tick, batches)) tick = end;
  }

  template <std::size_t... Each>
  STEPGRAPH_ALWAYS_INLINE void run_blocks([[maybe_unused]] Status& status,
                                          std::index_sequence<Each...> /*each*/) {
    for (u32 tick = 0; tick != end;) (run_block_if_next<Each>(status, tick), ...);
  }

  static constexpr auto state_alignment = static_cast<std::size_t>(Plan::homes.state_alignment);

  [[no_unique_address]] std::tuple<Ds...> devices_;
  [[no_unique_address]] States states_;
  std::array<u64, Plan::blocks.loops> trips_{};
  std::array<i64, Plan::homes.sizes + 1> sizes_{};
  alignas(state_alignment) std::array<std::byte, Plan::homes.state_bytes> state_bytes_;
  std::conditional_t<Plan::has_banks, UsersBanks<Plan>, OwnBank<Plan>> banks_;
};

}  // namespace stepgraph::detail
