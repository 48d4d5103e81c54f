// What the caller has bound to an execution's inputs and outputs.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/device/argument.hpp"
#include "stepgraph/run/workspace.hpp"

namespace stepgraph::detail {

/// Arguments are numbered as their slots are: the inputs, then the outputs.
class Arguments {
 public:
  Arguments(Workspace& workspace, RunContext& context)
      : space_(workspace),
        plan_(workspace.plan),
        context_(context),
        inputs_(plan_.input_count()),
        all_(plan_.state_slot(0)) {
    for (u32 index = 0; index < count(all_); ++index) {
      Bound& bound = all_[index];
      bound.own = space_.own_store(plan_.records().slots[index].preference);
      if (index >= inputs_) bound.spare = space_.own_store(plan_.records().slots[index].preference);
      space_.slots[index].room = &bound.own;
      bound.far = space_.slots[index];
      bound.far.room = &bound.far_room;
      bound.far_room.given = &bound.given;
      if (bound.far.own_sizes != nullptr)
        bound.far.sizes = bound.far.own_sizes = bound.sizes.data();
    }
    for (const Route& route : plan_.routes) {
      const SlotRecord& record = plan_.records().slots[route.slot];
      routed_.push_back(space_.own_store(record.preference, record.device));
      routed_.back().given = &all_[route.argument].given;
    }
  }

  ArgumentName name(u32 index) const {
    const GraphData& data = plan_.data();
    if (index < inputs_) return {"input", data.operands[data.graphs[0].inputs[index]].name};
    return {"output", data.graphs[0].output_names[index - inputs_]};
  }

  Status set_input(u32 index, HostBuffer buffer, const Shape* shape) {
    const Result<Shape> actual = check_value(name(index), *space_.slots[index].info, buffer, shape);
    if (!actual) return actual.error();
    return bind_input(index, {true, buffer.data, buffer.bytes}, *actual);
  }

  Status set_output(u32 index, HostBuffer buffer) {
    STEPGRAPH_TRY(check_buffer(name(index), *space_.slots[index].info, buffer));
    return bind_output(index, {true, buffer.data, buffer.bytes}, none);
  }

  /// `shape` is only for an input, and may be null.
  Status set_memory(u32 index, const Memory& memory, const Shape* shape) {
    const OperandInfo& info = *space_.slots[index].info;
    const Result<u32> device = device_of(index, memory);
    if (!device) return device.error();
    if (*device == none)
      STEPGRAPH_TRY(check_buffer(name(index), info, {memory.data(), memory.size()}));
    const UserBuffer given{true, memory.data(), memory.size(), memory};
    if (index >= inputs_) {
      if (memory.is_writable()) return bind_output(index, given, *device);
      return name(index).error(ErrorCode::invalid_argument, "is given a read-only memory");
    }
    const Result<Shape> actual =
        shape != nullptr ? *shape : infer_shape(name(index), info, memory.size());
    if (!actual) return actual.error();
    STEPGRAPH_TRY(check_shape(name(index), info, *actual));
    STEPGRAPH_TRY(check_room(index, *device, *actual, memory.size(), ErrorCode::invalid_argument));
    return bind_input(index, given, *actual, *device);
  }

  /// The shape has been checked, and `given` has room for it.
  Status bind_input(u32 index, const UserBuffer& given, ShapeView shape, u32 device = none) {
    Bound& bound = all_[index];
    Slot& slot = device == none ? space_.slots[index] : bound.far;
    if (is_bound_to(bound, given) && slot.sized && same_shape(slot.shape(), shape)) return {};
    STEPGRAPH_TRY(set_shape(slot, shape));
    rebind(index, given, device);
    if (!bound.given.memory) adopt_fed_back(bound.given);
    bound.given.place(slot);
    if (bound.given.memory.data() != nullptr) {
      slot.offset +=
          static_cast<u64>(static_cast<std::byte*>(slot.data) - bound.given.memory.data());
    }
    return {};
  }

  /// Binds a copy of a tensor that is in the memory of a device outside this plan.
  Status download_input(u32 index, const ErasedDevice& driver, Slot& from) {
    Slot& slot = space_.slots[index];
    STEPGRAPH_TRY(transfer(driver, false, from, slot, context_));
    rebind(index, {true, slot.data, slot.length}, none);
    return {};
  }

  Status bind_output(u32 index, const UserBuffer& given, u32 device) {
    const OperandInfo& info = *space_.slots[index].info;
    if (given.bound && info.fixed) {
      STEPGRAPH_TRY(
          check_room(index, device, info.rule.sizes, given.capacity, ErrorCode::output_too_small));
    }
    if (!is_bound_to(all_[index], given)) rebind(index, given, device);
    return {};
  }

  /// The arena has moved, or memory has been given back.
  void invalidate() { changed_ = true; }

  Status begin_run() {
    if (changed_) [[unlikely]]
      STEPGRAPH_TRY(apply());
    return any_far_ ? fetch_inputs(false) : Status();
  }

  /// After a fallback for the whole model, every result is on the host.
  Status end_run(bool all_on_host) {
    if (!any_far_ && !any_dynamic_given_) return {};
    for (u32 index = inputs_; index < count(all_); ++index) {
      const u32 route = all_on_host ? none : all_[index].route;
      all_[index].result = route == none ? nullptr : &space_.slots[plan_.routes[route].slot];
    }
    for (u32 index = inputs_; index < count(all_); ++index) {
      Bound& bound = all_[index];
      Slot& slot = space_.slots[index];
      if (!bound.given.bound) continue;
      STEPGRAPH_TRY(check_room(index, bound.device, result(index).shape(), bound.given.capacity,
                               ErrorCode::output_too_small));
      if (bound.device != none && bound.result == nullptr) {
        const Status sent = transfer(plan_.driver(bound.device), true, slot, bound.far, context_);
        if (!sent)
          return name(index).error(sent.error().code(), "was not sent: ", sent.error().cause());
      }
    }
    return {};
  }

  /// Brings to the host those inputs in a device's memory that it needs there, or all of them.
  Status fetch_inputs(bool all) {
    for (u32 index = 0; index < inputs_; ++index) {
      Bound& bound = all_[index];
      if (bound.device == none || !(all || bound.needed_on_host)) continue;
      const Status fetched =
          transfer(plan_.driver(bound.device), false, bound.far, space_.slots[index], context_);
      if (fetched) continue;
      return name(index).error(fetched.error().code(),
                               "cannot be copied back from its device: ", fetched.error().cause());
    }
    return {};
  }

  const Slot& result(u32 index) const {
    return all_[index].result != nullptr ? *all_[index].result : space_.slots[index];
  }
  bool is_callers(u32 index) const { return all_[index].given.bound; }
  bool is_on_host(u32 index) const { return all_[index].device == none; }

  /// Makes room for the largest outputs, twice over, so that one can be fed back.
  Status reserve() {
    for (u32 index = inputs_; index < count(all_); ++index) {
      STEPGRAPH_TRY(all_[index].own.reserve(plan_.records().slots[index].bytes));
      STEPGRAPH_TRY(all_[index].spare.reserve(plan_.records().slots[index].bytes));
    }
    return {};
  }

  void release_memory() {
    for (u32 index = 0; index < count(all_); ++index) {
      all_[index].own.release();
      if (index >= inputs_) all_[index].spare.release();
    }
    for (const GrowingStorage& store : routed_) store.release();
    changed_ = true;
  }

 private:
  struct Bound {
    UserBuffer given;
    u32 device = none;   // Whose own memory `given` is in.
    GrowingStorage own;  // The library's output, or an input that was copied to the host.
    GrowingStorage spare;
    // When it is in a device's memory:
    Slot far;
    GrowingStorage far_room;
    std::array<i64, limits::rank> sizes{};
    u32 route = none;
    bool needed_on_host = false;
    const Slot* result = nullptr;
  };

  static bool is_bound_to(const Bound& bound, const UserBuffer& given) {
    const UserBuffer& old = bound.given;
    return old.bound == given.bound && old.data == given.data && old.capacity == given.capacity &&
           (given.memory ? old.memory.pool_id() == given.memory.pool_id() &&
                               old.memory.offset() == given.memory.offset()
                         : !old.memory);
  }

  void rebind(u32 index, const UserBuffer& given, u32 device) {
    Bound& bound = all_[index];
    bound.given = given;
    bound.device = device;
    bound.result = nullptr;
    bound.far_room.driver = space_.driver_of(device);
    bound.own.given = index >= inputs_ && given.bound && device == none ? &bound.given : nullptr;
    changed_ = true;
  }

  Result<u32> device_of(u32 index, const Memory& memory) const {
    if (memory && memory.is_on_host()) return none;
    for (u32 device = 0; device < count(plan_.job.drivers); ++device) {
      const MemorySpace* space = plan_.driver(device).space();
      if (space != nullptr && space->contains(memory)) return device;
    }
    return name(index).error(ErrorCode::invalid_argument,
                             "is given a memory that is empty, or of no device in this plan");
  }

  Status check_room(u32 index, u32 device, ShapeView shape, u64 capacity, ErrorCode code) const {
    const ElementType element = space_.slots[index].info->element;
    const u64 needed = device == none ? byte_count(element, element_count(shape))
                                      : plan_.driver(device).stored_size(element, shape);
    if (needed <= capacity) return {};
    return name(index).error(code, "needs the shape ", Shape(shape), ", of ", needed,
                             " bytes, but its buffer has ", capacity);
  }

  /// An input that lies in one of the library's outputs keeps that block alive.
  void adopt_fed_back(UserBuffer& input) const {
    for (u32 index = inputs_; index < count(all_); ++index) {
      for (const GrowingStorage* store : {&all_[index].own, &all_[index].spare}) {
        const Memory& block = store->memory();
        const auto start = reinterpret_cast<std::uintptr_t>(block.data());
        if (reinterpret_cast<std::uintptr_t>(input.data) - start < block.size())
          input.memory = block;
      }
    }
  }

  bool is_read(const GrowingStorage& store) const {
    for (u32 index = 0; index < inputs_ && store.memory(); ++index) {
      if (all_[index].given.memory.pool_id() == store.memory().pool_id()) return true;
    }
    return false;
  }

  static bool overlap(const Bound& a, const Bound& b) {
    if (!a.given.bound || !b.given.bound || (a.device == none) != (b.device == none)) return false;
    if (a.device != none && a.given.memory.pool_id() != b.given.memory.pool_id()) return false;
    const auto start = [](const Bound& bound) -> u64 {
      return bound.device == none ? reinterpret_cast<std::uintptr_t>(bound.given.data)
                                  : bound.given.memory.offset();
    };
    return a.given.capacity != 0 && b.given.capacity != 0 &&
           start(a) < start(b) + b.given.capacity && start(b) < start(a) + a.given.capacity;
  }

  Status apply() {
    any_far_ = any_dynamic_given_ = false;
    for (u32 index = 0; index < count(all_); ++index) {
      Bound& bound = all_[index];
      any_far_ = any_far_ || bound.device != none;
      bound.route = none;
      bound.needed_on_host = plan_.argument_reads[index] != 0;
      if (index >= inputs_) {
        STEPGRAPH_TRY(apply_output(index));
      } else if (!bound.given.bound) {
        return name(index).error(ErrorCode::invalid_argument, "is not set");
      }
    }
    for (u32 route = 0; route < count(plan_.routes); ++route) STEPGRAPH_TRY(apply_route(route));
    ++context_.binding;
    changed_ = false;
    return {};
  }

  Status apply_output(u32 index) {
    Bound& bound = all_[index];
    for (u32 other = 0; other < index && bound.given.bound; ++other) {
      if (!overlap(bound, all_[other])) continue;
      return name(index).error(ErrorCode::invalid_argument, "shares its buffer with ",
                               name(other).what, " '", name(other).name, "'");
    }
    if (is_read(bound.own)) std::swap(bound.own.handle, bound.spare.handle);
    if (is_read(bound.own)) bound.own.release();
    Slot& slot = space_.slots[index];
    any_dynamic_given_ = any_dynamic_given_ || (bound.given.bound && !slot.info->fixed);
    if (!bound.given.bound) STEPGRAPH_TRY(bound.own.reserve(plan_.records().slots[index].bytes));
    return slot.info->fixed ? make_room(slot) : Status();
  }

  /// Lets the device's slot be the caller's memory, if it is in that device's space.
  Status apply_route(u32 index) {
    const Route& route = plan_.routes[index];
    Bound& bound = all_[route.argument];
    const SlotRecord& record = plan_.records().slots[route.slot];
    const MemorySpace* memory = plan_.driver(record.device).space();
    space_.restore(route.slot);
    space_.skipped[route.tick] = 0;
    if (bound.device == none || memory == nullptr || !memory->contains(bound.given.memory) ||
        bound.given.memory.offset() % record.preference.alignment != 0) {
      return {};
    }
    Slot& slot = space_.slots[route.slot];
    slot.room = &routed_[index];
    bound.given.place(slot);
    bound.route = index;
    const bool is_input = route.argument < inputs_;
    bound.needed_on_host = plan_.argument_reads[route.argument] > (is_input ? 1U : 0U);
    space_.skipped[route.tick] = is_input || !bound.needed_on_host ? 1 : 0;
    return is_input ? set_shape(slot, bound.far.shape()) : Status();
  }

  Workspace& space_;
  const PlanData& plan_;
  RunContext& context_;
  u32 inputs_;
  Vector<Bound> all_;
  Vector<GrowingStorage>
      routed_;  // For each route: the caller's memory, or room for what outgrows it.
  bool changed_ = true;
  bool any_far_ = false;
  bool any_dynamic_given_ = false;
};

}  // namespace stepgraph::detail
