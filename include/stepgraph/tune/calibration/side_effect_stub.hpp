// Keeps operations with side effects from running: a stub device takes them, and writes zeros.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <range/v3/view/chunk_by.hpp>
#include <span>
#include <utility>
#include <vector>

#include "stepgraph/compile/compile.hpp"

namespace stepgraph::detail::tune {

class StubDevice final : public ErasedDevice {
 public:
  DeviceProfile profile() const override {
    return {.name = Text("stub"), .takes_whole_steps = true};
  }
  void ask(const ErasedModel& /*source*/, std::size_t /*index*/, CostTable& /*costs*/,
           PrepareContext& /*context*/) const override {}
  Result<Kernel> prepare(const ErasedModel& source, StepIds step,
                         PrepareContext& /*context*/) const override {
    const auto zeros = std::make_shared<Zeros>();
    for (const u32 id : step.outputs)
      zeros->shapes.push_back(guess(source.data().operands[id].type));
    Kernel kernel = RunKernel<Zeros>::of(*zeros);
    kernel.owner = zeros;
    return kernel;
  }

 private:
  struct Zeros {
    std::vector<Shape> shapes;

    Status run(Request& request) const {
      for (std::size_t position = 0; position < shapes.size(); ++position) {
        const Result<Tensor> output = request.resize_output(position, shapes[position]);
        STEPGRAPH_TRY(output);
        std::ranges::fill(output->values<std::byte>(), std::byte{});
      }
      return {};
    }
  };

  /// The shape that estimates assume: see `TensorType::nominal_elements()`.
  static Shape guess(const TensorType& type) {
    Shape shape = type.has_rank() ? Shape() : Shape{1024};
    for (const i64 most : type.maxima()) shape.push_back(most < 0 ? 16 : most);
    return shape;
  }
};

/// Sets of operations that a device cannot be given in part: its groups, and what objects tie.
/// With `none`, the groups of every device.
inline JaggedArray inseparable(const GraphData& data, const CostTable& costs, u32 device) {
  JaggedArray sets;
  for (u32 group = 0; group < costs.group_count(); ++group) {
    if (device == none || costs.group_device(group) == device) sets.add(costs.group(group));
  }
  for (u32 id = 0; id < count(data.operands); ++id) {
    if (!is_object(data, id) || data.operands[id].producer == none) continue;
    sets.push(data.operands[id].producer);
    sets.add(data.readers[id]);
  }
  return sets;
}

/// Prepares partitions so that they are safe to run any number of times.
class SideEffectStubs {
 public:
  SideEffectStubs(const GraphData& data, const CostTable& costs)
      : stubbed_(data.operations.size()) {
    std::vector<u32> pending;
    const auto stub = [&](u32 id) {
      if (std::exchange(stubbed_[id], u8{1}) == 0) pending.push_back(id);
    };
    for (u32 id = 0; id < count(data.operations); ++id) {
      if (data.operations[id].traits.side_effects) stub(id);
    }
    any_ = !pending.empty();
    if (!any_) return;
    const JaggedArray sets = inseparable(data, costs, none);
    const JaggedArray sets_of = sets.inverted(count(data.operations));
    while (!pending.empty()) {
      const u32 id = pending.back();
      pending.pop_back();
      for (const u32 set : sets_of[id]) std::ranges::for_each(sets[set], stub);
    }
  }

  bool is_stubbed(u32 operation) const { return stubbed_[operation] != 0; }

  /// What the operations that do not run are expected to take, in microseconds.
  double unmeasured(const CostTable& costs, const Partition& parts) const {
    double total = 0;
    for (u32 part = 0; part < parts.size(); ++part) {
      if (parts.device(part) == interpreted) continue;
      for (const u32 id : parts.operations(part)) {
        if (is_stubbed(id)) total += costs.cost(id, parts.device(part)).time().microseconds();
      }
    }
    return total;
  }

  /// The stub comes after the real devices.
  Result<ExecutionPlan> prepare(CompileInput job, const CostTable& costs,
                                const Partition& parts) const {
    if (!any_) return Compiler(std::move(job)).prepare(costs, parts);
    job.devices.push_back(std::make_shared<StubDevice>());
    return Compiler(std::move(job))
        .prepare(widened(costs), with_stubs(parts, costs.device_count()));
  }

 private:
  CostTable widened(const CostTable& costs) const {
    std::vector<DeviceProfile> profiles;
    for (u32 device = 0; device < costs.device_count(); ++device) {
      profiles.push_back(costs.device(device));
    }
    profiles.push_back(StubDevice().profile());
    CostTable wide(costs.operation_count(), profiles);
    for (u32 id = 0; id < count(stubbed_); ++id) {
      wide.set_cost(id, costs.device_count(), Cost());
      for (u32 device = 0; device < costs.device_count(); ++device) {
        if (costs.supports(id, device)) wide.set_cost(id, device, costs.cost(id, device));
        wide.set_scratch_bytes(id, device, costs.scratch_bytes(id, device));
        wide.set_in_place(id, device, costs.in_place(id, device));
      }
    }
    return wide;
  }

  Partition with_stubs(const Partition& parts, u32 stub_device) const {
    const auto alike = [&](u32 a, u32 b) { return is_stubbed(a) == is_stubbed(b); };
    Partition result;
    for (u32 part = 0; part < parts.size(); ++part) {
      const u32 device = parts.device(part);
      const std::span<const u32> operations = parts.operations(part);
      for (const auto run : operations | ranges::views::chunk_by(alike)) {
        result.add(is_stubbed(run[0]) && device != interpreted ? stub_device : device,
                   {run.begin(), run.end()});
      }
    }
    return result;
  }

  std::vector<u8> stubbed_;
  bool any_ = false;
};

}  // namespace stepgraph::detail::tune
