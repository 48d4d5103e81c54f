// The phases of compiling, for any operation type.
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

inline void refuse_all(CostTable& costs, u32 device, std::string_view reason) {
  for (std::size_t id = 0; id < costs.operation_count(); ++id) costs.refuse(id, device, reason);
}

/// Every device's answers, with the caller's pins.
inline Result<CostTable> ask_all(const CompileInput& job, Vector<Fallback>& fallbacks) {
  if (job.options.fallback_device.value_or(0) >= job.drivers.size()) {
    return Error(ErrorCode::invalid_argument, job.drivers.empty()
                                                  ? "there is no device"
                                                  : "the fallback device is not in the set");
  }
  Vector<DeviceProfile> profiles;
  for (const auto& driver : job.drivers) profiles.push_back(driver->profile());
  CostTable costs(job.data().operations.size(), profiles);
  for (u32 device = 0; device < costs.device_count(); ++device) {
    const Status asked = guarded(ErrorCode::device_failed, [&] {
      job.drivers[device]->ask(*job.source, device, costs);
      return Status();
    });
    if (asked) continue;
    Error error(asked.error().code(), costs.device(device).name,
                " failed when asked what it supports: ", asked.error().cause());
    if (!job.options.fallback || error.code() == ErrorCode::out_of_memory) return error;
    refuse_all(costs, device, error.cause());
    fallbacks.push_back({Fallback::Scope::preparation, device, error});
  }
  STEPGRAPH_TRY(apply_pins(job.data(), job.options.schedule, costs));
  return costs;
}

inline Result<std::shared_ptr<const PlanData>> compile_plan(const CompileInput& job);

/// Prepares one partition.
class PlanBuilder {
 public:
  PlanBuilder(const CompileInput& job, const CostTable& costs, const PrepareOptions& options)
      : options_(options) {
    plan_->job = job;
    plan_->compile_rescue = &compile_plan;
    plan_->text = Shared(new PlanText);
    plan_->text->source = job.source;
    plan_->text->costs = costs;
  }

  Result<std::shared_ptr<PlanData>> build(const Partition& parts) {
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
    watch_for_fork(plan.job.fallback_device());
    Result<Schedule> laid =
        lay_out(plan.data(), costs(), parts, plan.boundaries, needs, plan.job.options.schedule);
    if (!laid) return std::move(laid).error();
    plan.text->schedule = std::move(*laid);
    describe_operands();
    find_routes();
    STEPGRAPH_TRY(check_arenas());
    STEPGRAPH_TRY(upload_weights());
    return plan_;
  }

  /// After a failure: the device whose fault it was, or `none`.
  u32 culprit() const { return culprit_; }

 private:
  const CostTable& costs() const { return plan_->text->costs; }

  static u64 stored_size(const void* plan, u32 device, ElementType element, ShapeView shape) {
    return static_cast<const PlanData*>(plan)->driver(device).stored_size(element, shape);
  }

  template <class... Parts>
  Error blame(u32 device, ErrorCode code, const Parts&... parts) {
    culprit_ = device;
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
    PrepareContext context(plan.job.options.schedule.objective, store != nullptr, cached,
                           plan.parts.size() == 1 && !plan.job.is_excerpt);
    Result<Kernel> kernel = guarded(ErrorCode::device_failed, [&] {
      return plan.driver(device).prepare(*plan.job.source, step, context);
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
        plan.job.options.fallback && device != plan.job.fallback_device();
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
          arena.device == none ? nullptr : plan_->driver(arena.device).space();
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
      const ErasedDevice& driver = plan.driver(slot.device);
      if (driver.space() == nullptr) continue;  // It can be planned for, but not run.
      Result<Memory> weight = driver.space()->resident(Operand(plan.data(), slot.operand),
                                                       [&] { return upload(driver, slot); });
      if (!weight) {
        return blame(slot.device, weight.error().code(), " failed to take ",
                     plan.data().describe_operand(slot.operand), ": ", weight.error().cause());
      }
      plan.weights.resize(slots.size());
      plan.weights[index] = std::move(*weight);
    }
    return {};
  }

  Result<Memory> upload(const ErasedDevice& driver, const SlotRecord& record) const {
    Result<Memory> memory = allocate_on(driver, record.bytes == 0 ? 1 : record.bytes);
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
    FixedStorage room(&driver);
    to.room = &room;
    point(to, *memory, 0, memory->size());
    STEPGRAPH_TRY(transfer(driver, true, from, to, RunContext()));
    return memory;
  }

  const PrepareOptions& options_;
  std::shared_ptr<PlanData> plan_ = std::make_shared<PlanData>();
  u32 culprit_ = none;
};

/// Prepares `parts`. Each time that a device fails to, this plans again without that device.
inline Result<std::shared_ptr<const PlanData>> prepare_plan(const CompileInput& job,
                                                            CostTable costs, Partition parts,
                                                            const PrepareOptions& options,
                                                            Vector<Fallback> fallbacks) {
  for (;;) {
    PlanBuilder builder(job, costs, options);
    Result<std::shared_ptr<PlanData>> plan = builder.build(parts);
    if (plan) {
      (*plan)->fallbacks = std::move(fallbacks);
      return std::move(*plan);
    }
    if (builder.culprit() == none || !job.options.fallback) return std::move(plan).error();
    refuse_all(costs, builder.culprit(), plan.error().cause());
    fallbacks.push_back({Fallback::Scope::preparation, builder.culprit(), plan.error()});
    Result<Partition> without = partition(Graph(job.data()), costs, job.options.schedule);
    if (!without) return std::move(plan).error();
    parts = std::move(*without);
  }
}

inline Result<std::shared_ptr<const PlanData>> compile_plan(const CompileInput& job) {
  return guarded(ErrorCode::device_failed, [&]() -> Result<std::shared_ptr<const PlanData>> {
    Vector<Fallback> fallbacks;
    Result<CostTable> costs = ask_all(job, fallbacks);
    if (!costs) return std::move(costs).error();
    Result<Partition> parts = partition(Graph(job.data()), *costs, job.options.schedule);
    if (!parts) return std::move(parts).error();
    return prepare_plan(job, std::move(*costs), std::move(*parts), {}, std::move(fallbacks));
  });
}

}  // namespace stepgraph::detail
