// The operands that keep their value from one run to the next.
#pragma once

#include <cstddef>
#include <cstring>
#include <utility>

#include "stepgraph/core/compiler.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/device/argument.hpp"
#include "stepgraph/run/workspace.hpp"

namespace stepgraph::detail {

/// A run reads one slot of each pair and writes the other, and only success swaps them.
class States {
 public:
  States(Workspace& workspace, const RunContext& context)
      : workspace_(workspace), plan_(workspace.plan), context_(context) {
    copies_.resize(plan_.data().states.size());
    for (u32 state = 0; state < size(); ++state) {
      copies_[state].declare(current(state), workspace.pool);
      committed_.push_back(current(state));
    }
  }

  u32 size() const { return count(copies_); }
  ArgumentName name(u32 state) const {
    return {"state", plan_.data().operands[plan_.data().states[state].current].name};
  }
  Slot& current(u32 state) { return workspace_.slots[plan_.state_slot(state)]; }
  Slot& next(u32 state) { return workspace_.slots[plan_.state_slot(state) + 1]; }
  /// A stream points `current()` at another executor's value for a run, and then restores it.
  const Slot& committed(u32 state) const { return committed_[state]; }
  void restore(u32 state) { current(state) = committed_[state]; }

  /// Until then, every state has its initial value, and no memory.
  bool is_set_up() const { return ready_ == size(); }

  /// A failure here, or in `load()`, sets `failed_device` if a device is at fault.
  STEPGRAPH_COLD Status set_up(u32& failed_device) {
    for (; ready_ < size(); ++ready_) {
      failed_device = holder(ready_);
      for (Slot* slot : {&current(ready_), &next(ready_)}) {
        STEPGRAPH_TRY(Workspace::storage_of(*slot).reserve(record(ready_).bytes));
        STEPGRAPH_TRY(make_room(*slot));
      }
      STEPGRAPH_TRY(reset(ready_));
    }
    failed_device = none;
    return {};
  }

  /// Takes the values of the same states in another executor.
  Status load(const States& from, u32& failed_device) {
    for (u32 state = 0; state < size(); ++state) {
      Slot value = from.committed(state);
      if (from.holder(state) != none) {
        Slot& on_host = holder(state) == none ? next(state) : copies_[state].slot;
        STEPGRAPH_TRY(download(from, state, on_host));
        if (&on_host == &next(state)) continue;
        value = on_host;
      }
      failed_device = holder(state);
      STEPGRAPH_TRY(stage(state, value));
      failed_device = none;
    }
    commit();
    return {};
  }

  void commit() {
    for (u32 state = 0; state < size(); ++state) commit(state);
  }

  Status reset(u32 state) {
    if (const Operand initial = Graph(plan_.data()).initial_state(state)) {
      const Shape shape = initial.shape();
      return write(state, buffer_of(initial.values()), &shape);
    }
    Slot& zeros = holder(state) == none ? next(state) : copies_[state].slot;
    STEPGRAPH_TRY(resize(zeros, least_shape(zeros.info->rule)));
    if (zeros.length != 0) std::memset(zeros.data, 0, static_cast<std::size_t>(zeros.length));
    if (&zeros != &next(state)) STEPGRAPH_TRY(stage(state, zeros));
    commit(state);
    return {};
  }

  Status write(u32 state, HostBuffer buffer, const Shape* shape) {
    const OperandInfo& info = *current(state).info;
    const Result<Shape> actual = check_value(name(state), info, buffer, shape);
    if (!actual) return actual.error();
    Slot value{buffer.data, buffer.bytes, buffer.bytes, actual->data(), count(*actual)};
    value.info = &info;
    STEPGRAPH_TRY(stage(state, value));
    commit(state);
    return {};
  }

  /// The value on the host.
  Result<Slot*> read(u32 state) {
    if (holder(state) == none) return &current(state);
    STEPGRAPH_TRY(download(*this, state, copies_[state].slot));
    return &copies_[state].slot;
  }

  // These take the user's names.

  Result<const Slot*> read(Argument which, ElementType element) {
    const Result<u32> state = find(which);
    if (!state) return state.error();
    STEPGRAPH_TRY(check_element(name(*state), current(*state).info->element, element));
    const Result<Slot*> slot = read(*state);
    if (!slot) return slot.error();
    return *slot;
  }
  Result<Shape> shape(Argument which) {
    const Result<u32> state = find(which);
    if (!state) return state.error();
    return current(*state).shape();
  }
  Status set(Argument which, HostBuffer buffer, const Shape* shape) {
    const Result<u32> state = find(which);
    return state ? write(*state, buffer, shape) : state.error();
  }
  Status reset_all() {
    for (u32 state = 0; state < size(); ++state) STEPGRAPH_TRY(reset(state));
    return {};
  }

  Status reserve() {
    for (u32 state = 0; state < size(); ++state) {
      if (holder(state) == none) continue;
      const TensorType& type = plan_.data().operands[record(state).operand].type;
      STEPGRAPH_TRY(copies_[state].storage.reserve(type.max_bytes().value_or(0)));
    }
    return {};
  }

  /// Whatever an unbounded state holds beyond its value.
  void release_memory() {
    for (u32 state = 0; state < size(); ++state) {
      copies_[state].storage.release();
      if (record(state).bytes != 0 || state >= ready_) continue;
      Workspace::storage_of(next(state)).release();
      const Result<Slot*> value = read(state);
      if (!value || !stage(state, **value)) continue;
      swap(state);
      Workspace::storage_of(next(state)).release();
    }
  }

 private:
  const SlotRecord& record(u32 state) const {
    return plan_.records().slots[plan_.state_slot(state)];
  }

  u32 holder(u32 state) const { return plan_.holder_of(record(state)); }

  Result<u32> find(Argument which) const {
    return which.find("state", size(), [&](u32 state) { return name(state).name; });
  }

  /// Brings a state's value to the host, from wherever `owner` keeps it.
  Status download(const States& owner, u32 state, Slot& to) {
    Slot value = owner.committed(state);
    const Status fetched =
        transfer(owner.plan_.device(owner.holder(state)), false, value, to, context_);
    if (fetched) return {};
    return name(state).error(fetched.error().code(),
                             "cannot be copied back from its device: ", fetched.error().cause());
  }

  /// Makes a value on the host the next one.
  Status stage(u32 state, Slot& value) {
    if (holder(state) == none) return copy_on_host(value, next(state));
    return transfer(plan_.device(holder(state)), true, value, next(state), context_);
  }

  void swap(u32 state) {
    std::swap(current(state), next(state));
    committed_[state] = current(state);
  }

  void commit(u32 state) {
    swap(state);
    if (record(state).bytes != 0) return;
    // So that a next value of the same shape needs no allocation. If this fails, that run says so.
    const GrowingStorage& spare = Workspace::storage_of(next(state));
    (void)spare.reserve(spare.stored(current(state)));
  }

  Workspace& workspace_;
  const PlanData& plan_;
  const RunContext& context_;
  Vector<HostCopy> copies_;
  Vector<Slot> committed_;
  u32 ready_ = 0;
};

}  // namespace stepgraph::detail
