// From a partition to a plan: the devices prepare, and the memory is laid out.
#pragma once

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "stepgraph/core/compiler.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/run/growing_storage.hpp"
#include "stepgraph/run/plan_data.hpp"
#include "stepgraph/schedule/lay_out.hpp"

namespace stepgraph::detail {

/// What the devices can tell before they prepare. It refers to `input`.
inline Needs declared_needs(const CompileInput& input) {
  const auto stored_size = [](const void* context, u32 device, ElementType element,
                              ShapeView shape) {
    return static_cast<const CompileInput*>(context)->devices[device]->stored_size(element, shape);
  };
  return {.stored_size = stored_size, .context = &input};
}

class PlanBuilder {
 public:
  STEPGRAPH_COLD PlanBuilder(const CompileInput& input, CostTable costs,
                             const PrepareOptions& options)
      : options_(options) {
    plan_->input = input;
    plan_->text = Shared(new PlanText);
    plan_->text->costs = std::move(costs);
  }

  STEPGRAPH_COLD Result<std::shared_ptr<PlanData>> build(const Partition& parts) {
    PlanData& plan = *plan_;
    plan.parts = parts;
    Result<Boundaries> boundaries = boundaries_of(plan.data(), costs(), parts);
    if (!boundaries) return std::move(boundaries).error();
    plan.boundaries = std::move(*boundaries);
    Needs needs = declared_needs(plan.input);
    needs.known_offsets = options_.known_offsets;
    needs.known_banks = options_.known_banks;
    plan.kernels.resize(parts.size());
    for (u32 part = 0; part < parts.size(); ++part) {
      if (parts.device(part) != interpreted) STEPGRAPH_TRY(prepare(part));
      needs.steps.push_back(plan.kernels[part].needs);
      watch_for_fork(parts.device(part));
    }
    watch_for_fork(plan.input.fallback_device());
    STEPGRAPH_TRY(lay_out_within_capacities(
        {plan.data(), costs(), parts, needs, plan.input.options.schedule, &plan.boundaries},
        plan.text->schedule));
    plan.text->take_names(plan.data());
    describe_operands();
    find_routes();
    STEPGRAPH_TRY(check_arenas());
    STEPGRAPH_TRY(upload_weights());
    return plan_;
  }

  /// After a failure: gives back the table, for the next try.
  CostTable take_costs() { return std::move(plan_->text->costs); }
  /// After a failure: the device whose fault it was, or `none`.
  u32 failed_device() const { return failed_device_; }
  /// After a failure: the schedule, if that is over a capacity.
  const ScheduleData* over_capacity() const {
    return fits(plan_->records()) ? nullptr : &plan_->records();
  }

 private:
  const CostTable& costs() const { return plan_->text->costs; }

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
    // The caller's memory cannot stand for a slot that is swapped, or that a view has to find.
    Vector<u8> is_plain;
    for (const SlotRecord& slot : records.slots) {
      const bool is_input = slot.kind == LocationKind::model_input;
      const bool is_argument = is_input || slot.kind == LocationKind::model_output;
      if (is_argument && !slot.is_on_host()) {
        plan.routes.push_back(
            {(is_input ? 0 : plan.input_count()) + slot.position, count(is_plain), none});
      }
      is_plain.push_back(slot.swapped || is_argument ? 0 : 1);
    }
    for (const CallRecord& call : records.calls) {
      if (call.kind == CallKind::view)
        is_plain[call.target] = is_plain[records.uses[call.writes.begin].slot] = 0;
    }
    for (u32 tick = 0; tick < count(records.calls); ++tick) {
      const CallRecord& call = records.calls[tick];
      for (const Use use : call.reads.of<Use>(records.uses)) {
        if (use.slot < plan.state_slot(0)) ++plan.argument_reads[use.slot];
      }
      if (call.kind != CallKind::copy || call.device == none) continue;
      const u32 from = records.uses[call.reads.begin].slot;
      const u32 to = records.uses[call.writes.begin].slot;
      if (from < plan.input_count() && is_plain[to] != 0 && !records.slots[to].shared)
        plan.routes.push_back({from, to, tick});
      if (to < plan.state_slot(0) && is_plain[from] != 0 && records.steps[call.step].graph == 0)
        plan.routes.push_back({to, from, tick});
    }
  }

  /// An arena is split into banks, but a prepared step's operand or scratch cannot be.
  Status check_arenas() {
    const ScheduleData& records = plan_->records();
    for (const SpaceRecord& space : records.spaces) {
      for (const BankRecord& bank : space.banks.of<BankRecord>(records.banks)) {
        const u64 most =
            space.device == none ? unlimited : costs().device(space.device).largest_allocation;
        if (bank.bytes <= most) continue;
        return blame(space.device, ErrorCode::limit_exceeded, " would need a bank of ", bank.bytes,
                     " bytes, but allocates at most ", most);
      }
    }
    return {};
  }

  Status upload_weights() {
    PlanData& plan = *plan_;
    const Vector<SlotRecord>& slots = plan.records().slots;
    for (u32 index = 0; index < count(slots); ++index) {
      const SlotRecord& slot = slots[index];
      if (slot.kind != LocationKind::constant || slot.is_on_host()) continue;
      const ErasedDevice& device = plan.device(plan.holder_of(slot));
      if (device.space() == nullptr) continue;  // It can be planned for, but not run.
      Result<Memory> weight = device.space()->resident(
          Operand(plan.data(), slot.operand), [&] { return upload(device, slot); }, slot.bytes);
      if (!weight) {
        return blame(plan.holder_of(slot), weight.error().code(), " failed to take ",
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
