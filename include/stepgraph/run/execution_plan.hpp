// A model that is ready to run.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/run/execution.hpp"

namespace stepgraph {

/// How one step uses a model's input or output.
struct StepRole {
  std::uint32_t step = 0;
  bool writes = false;
  std::uint32_t position = 0;  ///< Among the inputs, or the outputs, of the step's request.
};

/// The arguments that a memory will be bound to.
struct MemoryRoles {
  std::vector<Argument> inputs{};
  std::vector<Argument> outputs{};
  /// The largest shape that it will hold. Needed only if their types have no bound.
  std::optional<Shape> shape{};
};

/// Immutable and thread-safe. Copies share it.
class ExecutionPlan {
 public:
  /// For the library: use `compile()`.
  explicit ExecutionPlan(std::shared_ptr<const detail::PlanData> data) : data_(std::move(data)) {}

  /// It allocates its arenas when it first runs.
  Execution make_execution() const { return Execution(data_); }

  Graph graph() const { return Graph(data_->data()); }
  /// With the caller's pins, and the devices that failed to prepare, as refusals.
  const CostTable& costs() const { return data_->text->costs; }
  const Partition& partition() const { return data_->parts; }
  ScheduleView schedule() const { return data_->text->schedule.view(); }
  const CompileOptions& options() const { return data_->job.options; }
  /// The devices that it was made without.
  std::span<const Fallback> fallbacks() const { return data_->fallbacks; }

  /// What the devices would like of a buffer on the host. They accept any.
  Result<MemoryPreference> input_preference(Argument input) const {
    return preference(detail::find_input(data_->data(), input));
  }
  Result<MemoryPreference> output_preference(Argument output) const {
    return preference(detail::find_output(data_->data(), output));
  }
  Result<std::vector<StepRole>> input_roles(Argument input) const {
    return roles(detail::find_input(data_->data(), input));
  }
  Result<std::vector<StepRole>> output_roles(Argument output) const {
    return roles(detail::find_output(data_->data(), output));
  }

  /// In a device's own memory if every role is served there, so that what one run writes to it
  /// reaches the next without a copy. Otherwise on the host, as the devices prefer it.
  Result<Memory> allocate(const MemoryRoles& wanted) const {
    detail::Vector<detail::u32> slots;
    for (const auto* arguments : {&wanted.inputs, &wanted.outputs}) {
      for (const Argument argument : *arguments) {
        const Result<detail::u32> slot = arguments == &wanted.inputs
                                             ? detail::find_input(data_->data(), argument)
                                             : detail::find_output(data_->data(), argument);
        if (!slot) return slot.error();
        slots.push_back(*slot);
      }
    }
    if (slots.empty()) return Error(ErrorCode::invalid_argument, "a memory needs a role");
    return allocate(slots, wanted.shape);
  }

 private:
  const detail::SlotRecord& slot(detail::u32 index) const { return data_->records().slots[index]; }

  Result<MemoryPreference> preference(const Result<detail::u32>& index) const {
    if (!index) return index.error();
    return slot(*index).preference;
  }

  Result<std::vector<StepRole>> roles(const Result<detail::u32>& index) const {
    if (!index) return index.error();
    std::vector<StepRole> found;
    for (const detail::CallRecord& call : data_->records().calls) {
      for (detail::u32 i = call.reads.begin; i < call.writes.end; ++i) {
        const detail::Use use = data_->records().uses[i];
        if (use.slot != *index && use.operand != slot(*index).operand) continue;
        const bool writes = i >= call.writes.begin;
        found.push_back({call.step, writes, i - (writes ? call.writes : call.reads).begin});
      }
    }
    return found;
  }

  /// The device whose memory serves all of these, and which alone reads those that are inputs.
  const detail::ErasedDevice* common_device(std::span<const detail::u32> slots) const {
    const detail::ErasedDevice* common = nullptr;
    for (const detail::u32 index : slots) {
      const detail::ErasedDevice* driver = nullptr;
      for (const detail::Route& route : data_->routes) {
        if (route.argument == index) driver = &data_->driver(slot(route.slot).device);
      }
      const bool shared = index < data_->input_count() && data_->argument_reads[index] > 1;
      if (driver == nullptr || driver->space() == nullptr || shared) return nullptr;
      if (common != nullptr && common != driver) return nullptr;
      common = driver;
    }
    return common;
  }

  Result<Memory> allocate(std::span<const detail::u32> slots,
                          const std::optional<Shape>& shape) const {
    const detail::ErasedDevice* driver = common_device(slots);
    MemoryPreference strictest;
    std::uint64_t bytes = 1;
    for (const detail::u32 index : slots) {
      const TensorType& type = data_->data().operands[slot(index).operand].type;
      if (shape ? !type.allows(*shape) : !type.max_bytes()) {
        return Error(ErrorCode::invalid_argument, "a memory for ",
                     data_->data().describe_operand(slot(index).operand),
                     " needs a shape that fits ", type);
      }
      const ShapeView largest = shape ? ShapeView(*shape) : type.maxima();
      const std::uint64_t needed =
          driver != nullptr
              ? driver->stored_size(type.element_type(), largest)
              : detail::byte_count(type.element_type(), detail::element_count(largest));
      if (needed > bytes) bytes = needed;
      strictest = strictest | slot(index).preference;
    }
    return detail::SpaceAllocator{driver}.allocate(detail::round_up(bytes, strictest.padding),
                                                   strictest);
  }

  std::shared_ptr<const detail::PlanData> data_;
};

}  // namespace stepgraph
