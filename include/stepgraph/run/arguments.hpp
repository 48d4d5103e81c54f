// What is bound to an executor's inputs and outputs.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>

#include "stepgraph/core/compiler.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/device/argument.hpp"
#include "stepgraph/run/workspace.hpp"

namespace stepgraph::detail {

/// Arguments are numbered as their slots are: the inputs, then the outputs.
class Arguments {
 public:
  STEPGRAPH_COLD Arguments(Workspace& workspace, RunContext& context)
      : workspace_(workspace),
        plan_(workspace.plan),
        context_(context),
        inputs_(plan_.input_count()),
        all_(plan_.state_slot(0)) {
    for (u32 index = 0; index < count(all_); ++index) {
      Bound& bound = all_[index];
      const SlotRecord& record = plan_.records().slots[index];
      bound.own = workspace.pool.declare(nullptr, record.preference, record.bytes);
      if (index >= inputs_) bound.spare = workspace.pool.declare(nullptr, record.preference, 0);
      workspace_.slots[index].storage = &bound.own;
      bound.on_device = workspace_.slots[index];
      bound.on_device.storage = &bound.device_storage;
      if (bound.on_device.own_sizes != nullptr)
        bound.on_device.sizes = bound.on_device.own_sizes = bound.sizes.data();
    }
    for (const Route& route : plan_.routes) {
      const SlotRecord& record = plan_.records().slots[route.slot];
      routed_.push_back(
          workspace.pool.declare(workspace.holder_of(route.slot), record.preference, 0));
    }
  }

  ArgumentName name(u32 index) const {
    const GraphData& data = plan_.data();
    if (index < inputs_) return {"input", data.operands[data.graphs[0].inputs[index]].name};
    return {"output", data.graphs[0].output_names[index - inputs_]};
  }

  Status set_input(u32 index, HostBuffer buffer, const Shape* shape) {
    const Result<Shape> actual =
        check_value(name(index), *workspace_.slots[index].info, buffer, shape);
    if (!actual) return actual.error();
    return bind_input(index, {true, buffer.data, buffer.bytes}, *actual);
  }

  Status copy_input(u32 index, HostBuffer buffer, const Shape* shape) {
    Slot& slot = workspace_.slots[index];
    const Result<Shape> actual = check_value(name(index), *slot.info, buffer, shape);
    if (!actual) return actual.error();
    Bound& bound = all_[index];
    STEPGRAPH_TRY(bound.own.reserve((std::max)(buffer.bytes, plan_.records().slots[index].bytes)));
    const Memory& memory = bound.own.memory();
    copy_bytes(memory.data(), buffer.data, buffer.bytes);
    return point_input(index, {true, memory.data(), memory.size(), memory}, *actual, none);
  }

  Status set_output(u32 index, HostBuffer buffer) {
    STEPGRAPH_TRY(check_buffer(name(index), *workspace_.slots[index].info, buffer));
    return bind_output(index, {true, buffer.data, buffer.bytes}, none);
  }

  /// `shape` is only for an input, and may be null.
  Status set_memory(u32 index, const Memory& memory, const Shape* shape) {
    const OperandInfo& info = *workspace_.slots[index].info;
    const Result<u32> device = device_of(index, memory);
    if (!device) return device.error();
    if (*device == none)
      STEPGRAPH_TRY(check_buffer(name(index), info, {memory.data(), memory.size()}));
    const UserBuffer buffer{true, memory.data(), memory.size(), memory};
    if (index >= inputs_) {
      if (memory.is_writable()) return bind_output(index, buffer, *device);
      return name(index).error(ErrorCode::invalid_argument, "is given a read-only memory");
    }
    const Result<Shape> actual =
        shape != nullptr ? *shape : infer_shape(name(index), info, memory.size());
    if (!actual) return actual.error();
    STEPGRAPH_TRY(check_shape(name(index), info, *actual));
    STEPGRAPH_TRY(check_room(index, *device, *actual, memory.size(), ErrorCode::invalid_argument));
    return bind_input(index, buffer, *actual, *device);
  }

  /// The shape has been checked, and `buffer` has room for it.
  Status bind_input(u32 index, UserBuffer buffer, ShapeView shape, u32 device = none) {
    if (!adopt_fed_back(buffer)) STEPGRAPH_TRY(check_outside_pool(index, buffer));
    return point_input(index, buffer, shape, device);
  }

  /// Binds a copy of a tensor that is in the memory of a device outside this plan.
  Status download_input(u32 index, const ErasedDevice& device, Slot& from) {
    Slot& slot = workspace_.slots[index];
    STEPGRAPH_TRY(transfer(device, false, from, slot, context_));
    rebind(index, {true, slot.data, slot.length}, none);
    return {};
  }

  Status bind_output(u32 index, const UserBuffer& buffer, u32 device) {
    const OperandInfo& info = *workspace_.slots[index].info;
    if (buffer.bound && info.fixed) {
      STEPGRAPH_TRY(
          check_room(index, device, info.rule.sizes, buffer.capacity, ErrorCode::output_too_small));
    }
    STEPGRAPH_TRY(check_outside_pool(index, buffer));
    if (!is_bound_to(all_[index], buffer)) rebind(index, buffer, device);
    return {};
  }

  /// The arena has moved, or memory has been given back.
  void invalidate() { changed_ = true; }

  /// Points the slots at what is bound, and brings each input to where the plan expects it. If a
  /// device cannot take a resident one, this sets `failed_device`.
  Status begin_run(u32& failed_device) {
    if (changed_) [[unlikely]]
      STEPGRAPH_TRY(apply());
    if (!any_far_) return {};
    STEPGRAPH_TRY(fetch_inputs(false));
    return stage_residents(failed_device);
  }
  /// Likewise, but they all go to the host.
  Status begin_fallback() {
    if (changed_) STEPGRAPH_TRY(apply());
    return fetch_inputs(true);
  }

  /// After a fallback for the whole model, every result is on the host.
  Status end_run(bool all_on_host) {
    return any_far_ || any_dynamic_buffer_ ? deliver_outputs(all_on_host) : Status();
  }

  const Slot& result(u32 index) const {
    return all_[index].result != nullptr ? *all_[index].result : workspace_.slots[index];
  }
  bool is_users(u32 index) const { return all_[index].buffer.bound; }
  bool is_on_host(u32 index) const { return all_[index].device == none; }

  /// Makes room for the largest value. With the spare, an output can be fed back.
  Status reserve(u32 index, bool spare) {
    const u64 bytes =
        plan_.data().operands[plan_.records().slots[index].operand].type.max_bytes().value_or(0);
    const u64 padded = (std::max)(bytes, plan_.records().slots[index].bytes);
    STEPGRAPH_TRY(all_[index].own.reserve(padded));
    return spare ? all_[index].spare.reserve(padded) : Status();
  }

  void release_memory() {
    for (u32 index = 0; index < count(all_); ++index) {
      all_[index].own.release();
      if (index >= inputs_) all_[index].spare.release();
    }
    for (const GrowingStorage& storage : routed_) storage.release();
    changed_ = true;
  }

 private:
  struct Bound {
    UserBuffer buffer;
    u32 device = none;   // Whose own memory `buffer` is in.
    GrowingStorage own;  // The library's output, or an input that was copied to the host.
    GrowingStorage spare;
    // When it is in a device's memory:
    Slot on_device;
    FixedStorage device_storage{nullptr};
    std::array<i64, limits::rank> sizes{};
    u32 route = none;
    u32 staged = none;  // The route of a resident one that is bound to other memory, or to none.
    bool needed_on_host = false;
    const Slot* result = nullptr;
  };

  static bool is_bound_to(const Bound& bound, const UserBuffer& buffer) {
    const UserBuffer& old = bound.buffer;
    return old.bound == buffer.bound && old.data == buffer.data &&
           old.capacity == buffer.capacity &&
           (buffer.memory ? old.memory.pool_id() == buffer.memory.pool_id() &&
                                old.memory.offset() == buffer.memory.offset()
                          : !old.memory);
  }

  Status point_input(u32 index, const UserBuffer& buffer, ShapeView shape, u32 device) {
    Bound& bound = all_[index];
    Slot& slot = device == none ? workspace_.slots[index] : bound.on_device;
    if (is_bound_to(bound, buffer) && slot.sized && same_shape(slot.shape(), shape)) return {};
    STEPGRAPH_TRY(set_shape(slot, shape));
    rebind(index, buffer, device);
    bound.buffer.place(slot);
    return {};
  }

  void rebind(u32 index, const UserBuffer& buffer, u32 device) {
    Bound& bound = all_[index];
    bound.buffer = buffer;
    bound.device = device;
    bound.result = nullptr;
    bound.device_storage = FixedStorage(workspace_.erased(device));
    bound.buffer.place(bound.on_device);
    bound.own.buffer = index >= inputs_ && buffer.bound && device == none ? &bound.buffer : nullptr;
    changed_ = true;
  }

  Result<u32> device_of(u32 index, const Memory& memory) const {
    if (memory && memory.is_on_host()) return none;
    for (u32 device = 0; device < count(plan_.input.devices); ++device) {
      const MemorySpace* space = plan_.device(device).space();
      if (space == nullptr || !space->contains(memory)) continue;
      if (memory.offset() == 0 || space->allows_offsets()) return device;
      return name(index).error(ErrorCode::invalid_argument,
                               "is given a part of a buffer, in a memory that has no offsets");
    }
    return name(index).error(ErrorCode::invalid_argument,
                             "is given a memory that is empty, or of no device in this plan");
  }

  Status check_room(u32 index, u32 device, ShapeView shape, u64 capacity, ErrorCode code) const {
    const ElementType element = workspace_.slots[index].info->element;
    const u64 needed = device == none ? byte_count(element, element_count(shape))
                                      : plan_.device(device).stored_size(element, shape);
    if (needed <= capacity) return {};
    return name(index).error(code, "needs the shape ", Shape(shape), ", of ", needed,
                             " bytes, but its buffer has ", capacity);
  }

  /// An input that lies in one of the library's outputs holds that block, whatever wraps it.
  bool adopt_fed_back(UserBuffer& input) const {
    for (u32 index = inputs_; index < count(all_); ++index) {
      for (const GrowingStorage* storage : {&all_[index].own, &all_[index].spare}) {
        const Memory& block = storage->memory();
        if (address_of(input.data) - address_of(block.data()) >= block.size()) continue;
        input.memory = block;
        return true;
      }
    }
    return false;
  }

  Status check_outside_pool(u32 index, const UserBuffer& buffer) const {
    if (!workspace_.pool.overlaps(ByteRange::of(buffer, buffer.capacity))) return {};
    return name(index).error(ErrorCode::invalid_argument,
                             "lies in the execution's own memory, which a run writes");
  }

  bool is_read(const GrowingStorage& storage) const {
    for (u32 index = 0; index < inputs_ && storage.memory(); ++index) {
      if (all_[index].buffer.memory.pool_id() == storage.memory().pool_id()) return true;
    }
    return false;
  }

  ByteRange extent(u32 index) const {
    const Bound& bound = all_[index];
    const bool is_value = index < inputs_ && bound.device == none;
    return ByteRange::of(bound.buffer,
                         is_value ? workspace_.slots[index].length : bound.buffer.capacity);
  }

  Status deliver_outputs(bool all_on_host) {
    for (u32 index = inputs_; index < count(all_); ++index) {
      const u32 route = all_on_host ? none : all_[index].route;
      all_[index].result = route == none ? nullptr : &workspace_.slots[plan_.routes[route].slot];
      if (all_on_host || all_[index].staged == none) continue;
      const u32 slot = plan_.routes[all_[index].staged].slot;
      const Status fetched = transfer(*workspace_.holder_of(slot), false, workspace_.slots[slot],
                                      workspace_.slots[index], context_);
      if (!fetched) return not_copied_back(index, fetched.error());
    }
    for (u32 index = inputs_; index < count(all_); ++index) {
      Bound& bound = all_[index];
      Slot& slot = workspace_.slots[index];
      if (!bound.buffer.bound) continue;
      STEPGRAPH_TRY(check_room(index, bound.device, result(index).shape(), bound.buffer.capacity,
                               ErrorCode::output_too_small));
      if (bound.device != none && bound.result == nullptr) {
        const Status sent =
            transfer(plan_.device(bound.device), true, slot, bound.on_device, context_);
        if (!sent)
          return name(index).error(sent.error().code(), "was not sent: ", sent.error().cause());
      }
    }
    return {};
  }

  Status fetch_inputs(bool all) {
    for (u32 index = 0; index < inputs_; ++index) {
      Bound& bound = all_[index];
      if (bound.device == none || !(all || bound.needed_on_host)) continue;
      const Status fetched = transfer(plan_.device(bound.device), false, bound.on_device,
                                      workspace_.slots[index], context_);
      if (!fetched) return not_copied_back(index, fetched.error());
    }
    return {};
  }

  Error not_copied_back(u32 index, const Error& error) const {
    return name(index).error(error.code(),
                             "cannot be copied back from its device: ", error.cause());
  }

  /// Gives the library's memory on their devices to the resident arguments that need it.
  Status stage_residents(u32& failed_device) {
    for (u32 index = 0; index < count(all_); ++index) {
      if (all_[index].staged == none) continue;
      const u32 slot = plan_.routes[all_[index].staged].slot;
      failed_device = plan_.holder_of(plan_.records().slots[slot]);
      STEPGRAPH_TRY(routed_[all_[index].staged].reserve(plan_.records().slots[slot].bytes));
      STEPGRAPH_TRY(index >= inputs_
                        ? make_room(workspace_.slots[slot])
                        : transfer(plan_.device(failed_device), true, workspace_.slots[index],
                                   workspace_.slots[slot], context_));
      failed_device = none;
    }
    return {};
  }

  Status apply() {
    any_far_ = any_dynamic_buffer_ = false;
    for (u32 index = 0; index < count(all_); ++index) {
      Bound& bound = all_[index];
      any_far_ = any_far_ || bound.device != none;
      bound.route = bound.staged = none;
      bound.needed_on_host = plan_.argument_reads[index] != 0;
      if (index < inputs_ && !bound.buffer.bound) {
        return name(index).error(ErrorCode::invalid_argument, "is not set");
      }
      if (workspace_.is_in_users_arena(extent(index))) {
        return name(index).error(ErrorCode::invalid_argument, "shares its buffer with the arena");
      }
      if (index >= inputs_) STEPGRAPH_TRY(apply_output(index));
    }
    for (u32 route = 0; route < count(plan_.routes); ++route) STEPGRAPH_TRY(apply_route(route));
    ++context_.binding;
    changed_ = false;
    return {};
  }

  Status apply_output(u32 index) {
    Bound& bound = all_[index];
    for (u32 other = 0; other < index && bound.buffer.bound; ++other) {
      if (extent(index).overlaps(extent(other))) return shares_buffer(name(index), name(other));
    }
    if (is_read(bound.own)) std::swap(bound.own.handle, bound.spare.handle);
    if (is_read(bound.own)) bound.own.release();
    Slot& slot = workspace_.slots[index];
    any_dynamic_buffer_ = any_dynamic_buffer_ || (bound.buffer.bound && !slot.info->fixed);
    if (!bound.buffer.bound) STEPGRAPH_TRY(bound.own.reserve(plan_.records().slots[index].bytes));
    return slot.info->fixed ? make_room(slot) : Status();
  }

  /// Lets the device's slot be the user's memory, if it is in that device's space.
  Status apply_route(u32 index) {
    const Route& route = plan_.routes[index];
    Bound& bound = all_[route.argument];
    const SlotRecord& record = plan_.records().slots[route.slot];
    const MemorySpace* memory = workspace_.holder_of(route.slot)->space();
    const bool is_resident = route.tick == none;
    const bool is_input = route.argument < inputs_;
    const bool is_direct = bound.device != none && memory != nullptr &&
                           memory->contains(bound.buffer.memory) &&
                           bound.buffer.memory.offset() % record.preference.alignment == 0;
    workspace_.restore(route.slot);
    if (!is_resident) workspace_.skipped[route.tick] = 0;
    if (!is_direct && !is_resident) return {};
    Slot& slot = workspace_.slots[route.slot];
    slot.storage = &routed_[index];
    routed_[index].buffer = is_direct ? &bound.buffer : nullptr;
    if (!is_direct) {
      bound.staged = index;
      bound.needed_on_host = any_far_ = true;
      return {};
    }
    bound.buffer.place(slot);
    bound.route = index;
    bound.needed_on_host = plan_.argument_reads[route.argument] > (is_input ? 1U : 0U);
    if (!is_resident) workspace_.skipped[route.tick] = is_input || !bound.needed_on_host ? 1 : 0;
    return is_input ? set_shape(slot, bound.on_device.shape()) : Status();
  }

  Workspace& workspace_;
  const PlanData& plan_;
  RunContext& context_;
  u32 inputs_;
  Vector<Bound> all_;
  // For each route: the user's memory, or room for what outgrows it.
  Vector<GrowingStorage> routed_;
  bool changed_ = true;
  bool any_far_ = false;
  bool any_dynamic_buffer_ = false;
};

}  // namespace stepgraph::detail
