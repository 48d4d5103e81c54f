// What an `ExecutionPlan` holds.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <utility>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/host/fork_watch.hpp"
#include "stepgraph/run/any_device.hpp"
#include "stepgraph/run/options.hpp"
#include "stepgraph/schedule/parts.hpp"
#include "stepgraph/schedule/schedule_view.hpp"

namespace stepgraph::detail {

/// A model and the devices that may run it.
struct CompileInput {
  std::shared_ptr<const ErasedModel> source;
  ErasedDevices drivers;
  CompileOptions options;
  bool is_excerpt = false;  // It stands for some steps of another plan.

  const GraphData& data() const { return source->data(); }
  /// `none` if fallback is off.
  u32 fallback_device() const {
    if (!options.fallback) return none;
    return static_cast<u32>(options.fallback_device.value_or(drivers.size() - 1));
  }
};

/// The part of a plan that an error keeps alive, for its message. It holds no device.
class PlanText final : public SiteNames {
 public:
  std::shared_ptr<const ErasedModel> source;
  CostTable costs;
  Schedule schedule;

  Text describe(u32 tick, u32 operand) const override {
    const ScheduleData& records = schedule.records();
    const CallRecord& call = records.calls[tick];
    const u32 others = records.steps[call.step].operations.size() - 1;
    Text text = concat("step ", call.step, ", ");
    if (call.operation == none) {
      text.append("a copy");
      operand = records.uses[call.writes.begin].operand;
    } else {
      text.append(source->data().describe_operation(call.operation));
    }
    if (call.kind == CallKind::step && others != 0) text.append(concat(" and ", others, " more"));
    if (call.device != none) text.append(concat(" on ", costs.device(call.device).name));
    if (operand != none) text.append(concat(", ", source->data().describe_operand(operand)));
    text.append(": ");
    return text;
  }
};

/// A copy between a model's input or output and a device's own memory, which the caller can spare
/// by binding that device's memory.
struct Route {
  u32 argument;  // The slot on the host.
  u32 slot;      // The one on the device.
  u32 tick;
};

struct PlanData {
  CompileInput job;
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

  /// Made on first need: one for each call, then one for the whole model.
  mutable Vector<std::shared_ptr<const PlanData>> rescues;
  mutable std::mutex rescue_mutex;
  /// A pointer, so that a file that only runs plans does not compile the planner.
  Result<std::shared_ptr<const PlanData>> (*compile_rescue)(const CompileInput&) = nullptr;

  const GraphData& data() const { return job.data(); }
  const ScheduleData& records() const { return text->schedule.records(); }
  const ErasedDevice& driver(u32 device) const { return *job.drivers[device]; }
  u32 input_count() const { return count(data().graphs[0].inputs); }
  u32 output_count() const { return count(data().graphs[0].outputs); }
  u32 state_slot(u32 position) const { return input_count() + output_count() + (2 * position); }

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
