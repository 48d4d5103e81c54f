// From a model and devices to a plan, at once or phase by phase.
#pragma once

#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "stepgraph/compile/build_plan.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/run/execution_plan.hpp"

namespace stepgraph {

template <class Op>
using Devices = std::vector<AnyDevice<Op>>;

/// The phases of `compile()`, for those who want to step in between: to correct the costs, or to
/// prepare several partitions. Its plans share the model and the devices. Thread-safe.
class Compiler {
 public:
  template <class Op>
  Compiler(Model<Op> model, const std::type_identity_t<Devices<Op>>& devices,
           CompileOptions options = {})
      : job_{
            std::make_shared<detail::ErasedModelOf<Op>>(std::move(model)), {}, std::move(options)} {
    for (const AnyDevice<Op>& device : devices) job_.drivers.push_back(device.driver());
  }
  template <class Op, class... Held>
  Compiler(Model<Op> model, DeviceSet<Held...> devices, CompileOptions options = {})
      : Compiler(std::move(model), detail::erase<Op>(std::move(devices)), std::move(options)) {}

  /// For the library.
  explicit Compiler(detail::CompileInput job) : job_(std::move(job)) {}
  const detail::CompileInput& job() const { return job_; }

  Graph graph() const { return Graph(job_.data()); }
  const CompileOptions& options() const { return job_.options; }

  /// What the devices say, with the caller's pins as refusals.
  Result<CostTable> ask() const {
    return detail::guarded(ErrorCode::device_failed, [&] {
      detail::Vector<Fallback> refused;
      return detail::ask_all(job_, refused);
    });
  }

  Result<Partition> partition(const CostTable& costs) const {
    return detail::guarded(ErrorCode::device_failed, [&] {
      return stepgraph::partition(graph(), costs, job_.options.schedule);
    });
  }

  /// Checks `parts`, lets the devices prepare them, and lays out the memory. If a device fails and
  /// fallback is on, this partitions again without it.
  Result<ExecutionPlan> prepare(const CostTable& costs, const Partition& parts,
                                const PrepareOptions& options = {}) const {
    if (costs.device_count() != job_.drivers.size()) {
      return Error(ErrorCode::invalid_argument, "the costs are those of other devices");
    }
    return plan_of(detail::guarded(ErrorCode::device_failed, [&] {
      return detail::prepare_plan(job_, costs, parts, options, {});
    }));
  }

  /// All three phases.
  Result<ExecutionPlan> compile() const { return plan_of(detail::compile_plan(job_)); }

 private:
  static Result<ExecutionPlan> plan_of(Result<std::shared_ptr<const detail::PlanData>> data) {
    if (!data) return std::move(data).error();
    return ExecutionPlan(std::move(*data));
  }

  detail::CompileInput job_;
};

template <class Op, class... Held>
Result<ExecutionPlan> compile(Model<Op> model, DeviceSet<Held...> devices,
                              CompileOptions options = {}) {
  return Compiler(std::move(model), std::move(devices), std::move(options)).compile();
}

template <class Op>
Result<ExecutionPlan> compile(Model<Op> model, const std::type_identity_t<Devices<Op>>& devices,
                              CompileOptions options = {}) {
  return Compiler(std::move(model), devices, std::move(options)).compile();
}

}  // namespace stepgraph
