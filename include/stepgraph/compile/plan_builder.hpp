// From a partition to a plan: the devices prepare, and the memory is laid out.
#pragma once

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/run/growing_storage.hpp"
#include "stepgraph/run/plan_data.hpp"
#include "stepgraph/schedule/lay_out.hpp"

namespace stepgraph::detail {

class PlanBuilder {
 public:
  [[gnu::cold]] PlanBuilder(const CompileInput& input, const CostTable& costs,
                            const PrepareOptions& options)
      : options_(options) {
    plan_->input = input;
    plan_->text = Shared(new PlanText);
    plan_->text->graph = input.data();
    plan_->text->graph.constants.clear();
    plan_->text->costs = costs;
  }

  [[gnu::cold]] Result<std::shared_ptr<PlanData>> build(const Partition& parts) {
    PlanData& plan = *plan_;
    plan.parts = parts;
    Result<Boundaries> boundaries = boundaries_of(plan.data(), costs(), parts);
    if (!boundaries) return std::move(boundaries).error();
    plan.boundaries = std::move(*boundaries);
    Needs needs{
        .stored_size = &stored_size, .context = &plan, .known_offsets = options_.known_offsets};
    plan.kernels.resize(parts.size());
    for (u32 part = 0; part < parts.size(); ++part) {
      if (parts.device(part) != interpreted) STEPGRAPH_TRY(prepare(part));
      needs.steps.push_back(plan.kernels[part].needs);
      watch_for_fork(parts.device(part));
    }
    watch_for_fork(plan.input.fallback_device());
    Result<Schedule> laid =
        lay_out(plan.data(), costs(), parts, plan.boundaries, needs, plan.input.options.schedule);
    if (!laid) return std::move(laid).error();
    plan.text->schedule = std::move(*laid);
    describe_operands();
    find_routes();
    STEPGRAPH_TRY(check_arenas());
    STEPGRAPH_TRY(upload_weights());
    return plan_;
  }

  /// After a failure: the device whose fault it was, or `none`.
  u32 failed_device() const { return failed_device_; }

 private:
  const CostTable& costs() const { return plan_->text->costs; }

  static u64 stored_size(const void* plan, u32 device, ElementType element, ShapeView shape) {
    return static_cast<const PlanData*>(plan)->device(device).stored_size(element, shape);
  }

  template <class... Parts>
  Error blame(u32 device, ErrorCode code, const Parts&... parts) {
    failed_device_ = device;
    return Error(code, costs().device(device).name, parts...);
  }

  Status prepare(u32 part) {
    PlanData& plan = *plan_;
    const u32 device = plan.parts.device(part);
    const StepIds step{plan.parts.operations(part), plan.boundaries.inputs[part],
                       plan.boundaries.outputs[part]};
    StepStore* const store = costs().device(device).takes_whole_steps ? options_.store : nullptr;
    std::vector<std::byte> cached;
    if (store != nullptr) cached = store->load(device, step.operations);
    PrepareContext context(plan.input.options.schedule.objective, store != nullptr, cached,
                           plan.parts.size() == 1 && !plan.input.is_excerpt);
    Result<Kernel> kernel = guarded(ErrorCode::device_failed, [&] {
      return plan.device(device).prepare(*plan.input.model, step, context);
    });
    if (!kernel) {
      return blame(device, kernel.error().code(), " failed to prepare the step that starts at ",
                   plan.data().describe_operation(step.operations[0]), ": ",
                   kernel.error().cause());
    }
    if (store != nullptr && !context.saved().empty()) {
      store->save(device, step.operations, context.saved());
    }
    if (store != nullptr && !context.saving()) store->not_saved(context.saving().error());
    plan.kernels[part] = std::move(*kernel);
    plan.kernels[part].needs.may_be_redone =
        plan.input.options.fallback && device != plan.input.fallback_device();
    return {};
  }

  /// What is shared with a driver process stays shared with a forked one.
  void watch_for_fork(u32 device) {
    if (device >= costs().device_count() || plan_->origin) return;
    const DeviceProfile& profile = costs().device(device);
    if (profile.preference.shareable && !profile.driver_processor.empty()) plan_->origin.emplace();
  }

  void describe_operands() {
    plan_->infos.reserve(plan_->data().operands.size());
    for (const OperandRecord& operand : plan_->data().operands) {
      const TensorType& type = operand.type;
      plan_->infos.push_back(
          {operand.source, type.element_type(), type.is_fixed(), type.rule(), type.quantization()});
    }
  }

  void find_routes() {
    PlanData& plan = *plan_;
    const ScheduleData& records = plan.records();
    plan.argument_reads.resize(plan.state_slot(0));
    for (u32 tick = 0; tick < count(records.calls); ++tick) {
      const CallRecord& call = records.calls[tick];
      for (const Use use : call.reads.of<Use>(records.uses)) {
        if (use.slot < plan.state_slot(0)) ++plan.argument_reads[use.slot];
      }
      if (call.kind != CallKind::copy || call.device == none) continue;
      const u32 from = records.uses[call.reads.begin].slot;
      const u32 to = records.uses[call.writes.begin].slot;
      const auto is_plain = [&](u32 slot) { return !records.slots[slot].swapped; };
      if (from < plan.input_count() && is_plain(to)) plan.routes.push_back({from, to, tick});
      if (to < plan.state_slot(0) && is_plain(from) && records.steps[call.step].graph == 0) {
        plan.routes.push_back({to, from, tick});
      }
    }
  }

  Status check_arenas() {
    for (const ArenaRecord& arena : plan_->records().arenas) {
      const MemorySpace* space =
          arena.device == none ? nullptr : plan_->device(arena.device).space();
      if (space == nullptr || arena.bytes <= space->largest_allocation()) continue;
      return blame(arena.device, ErrorCode::limit_exceeded, " would need an arena of ", arena.bytes,
                   " bytes, but allocates at most ", space->largest_allocation());
    }
    return {};
  }

  Status upload_weights() {
    PlanData& plan = *plan_;
    const Vector<SlotRecord>& slots = plan.records().slots;
    for (u32 index = 0; index < count(slots); ++index) {
      const SlotRecord& slot = slots[index];
      if (slot.kind != LocationKind::constant || slot.device == none) continue;
      const ErasedDevice& device = plan.device(slot.device);
      if (device.space() == nullptr) continue;  // It can be planned for, but not run.
      Result<Memory> weight = device.space()->resident(Operand(plan.data(), slot.operand),
                                                       [&] { return upload(device, slot); });
      if (!weight) {
        return blame(slot.device, weight.error().code(), " failed to take ",
                     plan.data().describe_operand(slot.operand), ": ", weight.error().cause());
      }
      plan.weights.resize(slots.size());
      plan.weights[index] = std::move(*weight);
    }
    return {};
  }

  Result<Memory> upload(const ErasedDevice& device, const SlotRecord& record) const {
    Result<Memory> memory = allocate_on(device, record.bytes == 0 ? 1 : record.bytes);
    if (!memory) return memory;
    const OperandInfo& info = plan_->infos[record.operand];
    const GraphData& data = plan_->data();
    const ConstantRecord& constant = data.constants[data.operands[record.operand].constant];
    Slot from{.data = const_cast<void*>(constant.data()),
              .length = constant.length,
              .capacity = constant.length,
              .sizes = info.rule.sizes.data(),
              .rank = count(info.rule.sizes),
              .info = &info};
    Slot to = from;
    FixedStorage storage(&device);
    to.storage = &storage;
    point(to, *memory, 0, memory->size());
    STEPGRAPH_TRY(transfer(device, true, from, to, RunContext()));
    return memory;
  }

  const PrepareOptions& options_;
  std::shared_ptr<PlanData> plan_ = std::make_shared<PlanData>();
  u32 failed_device_ = none;
};

}  // namespace stepgraph::detail
