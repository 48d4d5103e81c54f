// What an `ExecutionPlan` holds.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string_view>
#include <utility>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/device/argument.hpp"
#include "stepgraph/host/fork_watch.hpp"
#include "stepgraph/run/any_device.hpp"
#include "stepgraph/run/options.hpp"
#include "stepgraph/schedule/parts.hpp"
#include "stepgraph/schedule/schedule_view.hpp"

namespace stepgraph::detail {

/// A model and the devices that may run it.
struct CompileInput {
  std::shared_ptr<const ErasedModel> model;
  ErasedDevices devices;
  CompileOptions options;
  bool is_excerpt = false;  // It does work for another plan: as a fallback, or in a driver.

  const GraphData& data() const { return model->data(); }
  /// `none` if fallback is off.
  u32 fallback_device() const {
    if (!options.fallback) return none;
    return static_cast<u32>(options.fallback_device.value_or(devices.size() - 1));
  }
};

/// The part of a plan that an error keeps alive, for its message. It holds no device or weight.
class PlanText final : public SiteNames {
 public:
  CostTable costs;
  Schedule schedule;

  /// Keeps how messages name each operation and operand, which is far smaller than the graph.
  void take_names(const GraphData& graph) {
    operation_count_ = count(graph.operations);
    const auto add = [&](const Text& name) {
      names_.append(name);
      starts_.push_back(names_.view().size());
    };
    for (u32 id = 0; id < operation_count_; ++id) add(graph.describe_operation(id));
    for (u32 id = 0; id < count(graph.operands); ++id) add(graph.describe_operand(id));
  }

  Text describe(u32 tick, u32 operand) const override {
    const ScheduleData& records = schedule.records();
    const CallRecord& call = records.calls[tick];
    const u32 others = records.steps[call.step].operations.size() - 1;
    Text text = concat("step ", call.step, ", ");
    if (call.operation == none) {
      text.append("a copy");
      operand = records.uses[call.writes.begin].operand;
    } else {
      text.append(name(call.operation));
    }
    if (call.kind == CallKind::step && others != 0) text.append(concat(" and ", others, " more"));
    if (call.device != none) text.append(concat(" on ", costs.device(call.device).name));
    if (operand != none) text.append(concat(", ", name(operation_count_ + operand)));
    text.append(": ");
    return text;
  }

 private:
  std::string_view name(u32 index) const {
    return names_.view().substr(starts_[index], starts_[index + 1] - starts_[index]);
  }

  Text names_;  // Of the operations, then of the operands.
  Vector<std::size_t> starts_{0};
  u32 operation_count_ = 0;
};

/// A copy between a model's input or output and a device's own memory, which the user can spare
/// by binding that device's memory. For a resident one, the schedule has no such call.
struct Route {
  u32 argument;  // The slot on the host.
  u32 slot;      // The one on the device.
  u32 tick;      // `none` if it is resident.
};

inline Error inherited_plan() {
  return Error(ErrorCode::invalid_argument,
               "the plan shares its memory with another process's driver; spawn the device and "
               "compile after fork()");
}

struct PlanData {
  CompileInput input;
  Shared<PlanText> text;
  Partition parts;
  Boundaries boundaries;
  Vector<Fallback> fallbacks;
  Vector<OperandInfo> infos;  // For each operand.
  Vector<Route> routes;
  Vector<u32> argument_reads;       // For each input and output: the calls that read its slot.
  Vector<Memory> weights;           // For each slot that is a constant in a device's memory.
  std::optional<ForkWatch> origin;  // Only if it shares memory with a driver process.
  Vector<Kernel> kernels;           // For each part. They refer to what is above.

  /// `compile/` sets this, so that running needs no planner.
  Result<std::shared_ptr<const PlanData>> (*compile_fallback)(const PlanData&, u32 tick) = nullptr;
  mutable Vector<std::shared_ptr<const PlanData>> fallback_plans;
  mutable std::mutex fallback_mutex;

  const GraphData& data() const { return input.data(); }
  const ScheduleData& records() const { return text->schedule.records(); }
  const ErasedDevice& device(u32 index) const { return *input.devices[index]; }
  /// The device that allocates and copies in a slot's space. `none` on the host.
  u32 holder_of(const SlotRecord& slot) const {
    return records().spaces[slot.space.value()].device;
  }
  u32 input_count() const { return count(data().graphs[0].inputs); }
  u32 output_count() const { return count(data().graphs[0].outputs); }
  u32 state_slot(u32 position) const { return input_count() + output_count() + (2 * position); }

  u32 call_count() const { return count(records().calls); }

  /// By default: one for each queue that can be at work at once, and one to spare at each end, so
  /// that no queue waits for the caller; or as many as the capacities hold.
  u32 stream_capacity(u32 asked) const {
    if (asked != 0) return asked;
    const Prices prices = records().prices;
    const u32 wanted =
        prices.sum <= prices.period ? 2 : static_cast<u32>((prices.sum - 1) / prices.period) + 3;
    return wanted < records().most_in_flight ? wanted : records().most_in_flight;
  }

  // These give the argument's slot.
  Result<u32> find_input(Argument which) const {
    const Vector<u32>& inputs = data().graphs[0].inputs;
    return which.find("input", inputs.size(),
                      [&](u32 i) { return data().operands[inputs[i]].name.view(); });
  }
  Result<u32> find_output(Argument which) const {
    const Vector<Text>& names = data().graphs[0].output_names;
    Result<u32> found = which.find("output", names.size(), [&](u32 i) { return names[i].view(); });
    if (found) *found += input_count();
    return found;
  }

  /// The fallback device's plan for one call, or for the whole model if `tick` is `call_count()`.
  /// It is made on first need, and executions share it.
  Result<std::shared_ptr<const PlanData>> fallback_plan(u32 tick) const {
    const std::scoped_lock lock(fallback_mutex);
    fallback_plans.resize(call_count() + 1);
    if (fallback_plans[tick]) return fallback_plans[tick];
    Result<std::shared_ptr<const PlanData>> made = compile_fallback(*this, tick);
    if (made) fallback_plans[tick] = *made;
    return made;
  }

  /// Those of a call's reads or writes that its fallback plan takes or gives: each operand once,
  /// and no constant.
  Vector<Use> fallback_arguments(Range uses) const {
    Vector<Use> result;
    std::set<u32> seen;
    for (const Use use : uses.of<Use>(records().uses)) {
      if (use.slot == none || data().operands[use.operand].constant != none) continue;
      if (seen.insert(use.operand).second) result.push_back(use);
    }
    return result;
  }

  /// What a call to a device runs.
  std::span<const u32> operations_of(const CallRecord& call) const {
    if (call.kind == CallKind::step) return parts.operations(records().steps[call.step].part);
    return {&call.operation, call.kind == CallKind::operation ? 1U : 0U};
  }

  Error located(Error error, u32 tick, u32 operand = none) const {
    error.locate({Shared<const SiteNames>(text.get()), tick, operand});
    return error;
  }
};

}  // namespace stepgraph::detail
