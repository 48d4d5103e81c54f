// A model that is ready to run.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "stepgraph/core/config.hpp"
#include "stepgraph/run/execution.hpp"
#include "stepgraph/run/plan_data.hpp"
#include "stepgraph/run/stream.hpp"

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

  /// It starts its threads now, and allocates an input's memory when it first needs it.
  Result<Stream> make_stream(StreamOptions options = {}) const {
    return Stream::make(data_, options);
  }
  /// The most that such a stream allocates, in every memory space, unless a device fails. Nothing
  /// if a size has no bound.
  STEPGRAPH_DECL std::optional<std::uint64_t> stream_bytes(StreamOptions options = {}) const;

  Graph graph() const { return Graph(data_->data()); }
  /// With the caller's pins, and the devices that failed to prepare, as refusals.
  const CostTable& costs() const { return data_->text->costs; }
  const Partition& partition() const { return data_->parts; }
  ScheduleView schedule() const { return data_->text->schedule.view(); }
  const CompileOptions& options() const { return data_->input.options; }
  /// The devices that it was made without.
  std::span<const Fallback> fallbacks() const { return data_->fallbacks; }

  /// What the devices would like of a buffer on the host. They accept any.
  STEPGRAPH_DECL Result<MemoryPreference> input_preference(Argument input) const;
  STEPGRAPH_DECL Result<MemoryPreference> output_preference(Argument output) const;
  STEPGRAPH_DECL Result<std::vector<StepRole>> input_roles(Argument input) const;
  STEPGRAPH_DECL Result<std::vector<StepRole>> output_roles(Argument output) const;

  /// In a device's own memory if every role is served there, so that what one run writes to it
  /// reaches the next without a copy. Otherwise on the host, as the devices prefer it.
  STEPGRAPH_DECL Result<Memory> allocate(const MemoryRoles& wanted) const;

  /// For the library. Valid while the plan lives.
  Needs stored_sizes() const {
    const auto size = [](const void* plan, std::uint32_t device, ElementType element,
                         ShapeView shape) {
      return static_cast<const detail::PlanData*>(plan)->device(device).stored_size(element, shape);
    };
    return {.stored_size = size, .context = data_.get()};
  }

 private:
  std::shared_ptr<const detail::PlanData> data_;
};

}  // namespace stepgraph

#ifndef STEPGRAPH_SEPARATE_COMPILATION
#include "stepgraph/run/impl/execution_plan.hpp"  // NOLINT(misc-header-include-cycle)
#endif
