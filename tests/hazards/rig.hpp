// What the hazard tests share: short ways to write models, and test devices to run them on.
#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "stepgraph/compile/compile.hpp"
#include "stepgraph/model/model_builder.hpp"
#include "stepgraph/testing/test_device.hpp"
#include "support/catch.hpp"
#include "support/valid_plan.hpp"

namespace rig {

namespace sg = stepgraph;
using namespace stepgraph::testing;
using enum TestOp::Kind;
using Builder = sg::ModelBuilder<TestOp>;
using Model = sg::Model<TestOp>;
using Items = std::vector<std::int32_t>;
using Results = std::vector<Items>;

inline sg::TensorType i32(sg::List<sg::Dimension> dimensions) {
  return sg::tensor<std::int32_t>(dimensions);
}

inline Value row(const Items& items) { return {.shape = {items.size()}, .items = items}; }
inline Value scalar(std::int32_t item) { return {.items = {item}}; }
inline Value truth(bool holds) { return {sg::ElementType::boolean, {}, {holds ? 1 : 0}}; }

inline Model finish(Builder& builder, sg::List<sg::OperandIndex> outputs) {
  for (const sg::OperandIndex output : outputs) builder.output("", output);
  return std::move(builder).finish().value();
}

/// A model, its devices and one execution. By priority, and with no fallback, unless told
/// otherwise.
class Rig {
 public:
  std::shared_ptr<Witness> witness = std::make_shared<Witness>();
  std::vector<TestDevice> devices;
  sg::ExecutionPlan plan;
  sg::Execution execution = plan.make_execution();

  Rig(const Model& model, const std::vector<TestDeviceOptions>& kinds,
      const sg::CompileOptions& options = {.schedule = {.placement = sg::Placement::priority},
                                           .fallback = false})
      : plan(support::valid(sg::compile(model, make_devices(kinds), options))) {
    witness->exempt({}, plan.graph());
  }

  /// Runs on a poisoned arena, and checks that the inputs stay as they were.
  sg::Status attempt(const std::vector<Value>& inputs) {
    inputs_.clear();
    for (const Value& input : inputs) inputs_.push_back(input.bytes());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      execution.set_input(i, inputs_[i], inputs[i].shape).value();
    }
    const sg::Memory arena = sg::Memory::allocate(plan.schedule().arena_bytes(), 256).value();
    std::memset(arena.data(), 0xA5, arena.size());
    execution.set_arena(arena).value();
    sg::Status status = execution.compute();
    CHECK(witness->take_complaints() == std::vector<std::string>());
    for (std::size_t i = 0; i < inputs.size(); ++i) CHECK(inputs_[i] == inputs[i].bytes());
    return status;
  }

  Results run(const std::vector<Value>& inputs) {
    attempt(inputs).value();
    Results results;
    for (const sg::Operand output : plan.graph().outputs()) {
      const std::size_t at = results.size();
      const void* const data = execution.output(at).value().data();
      results.push_back(Value::read(output.type().element_type(), shape(at), data).items);
    }
    return results;
  }

  sg::Shape shape(std::size_t output) const { return execution.output_shape(output).value(); }

  /// The device of each step that executes operations.
  std::vector<std::uint32_t> route() const {
    std::vector<std::uint32_t> found;
    for (std::uint32_t index = 0; index < plan.schedule().step_count(); ++index) {
      const auto step = plan.schedule().step(index).as<sg::ExecutionStep>();
      if (step) found.push_back(*step->device());
    }
    return found;
  }

  std::size_t aliases() const {
    std::size_t found = 0;
    for (std::uint32_t index = 0; index < plan.schedule().location_count(); ++index) {
      if (plan.schedule().location(index).alias_of()) ++found;
    }
    return found;
  }

 private:
  sg::Devices<TestOp> make_devices(const std::vector<TestDeviceOptions>& kinds) {
    sg::Devices<TestOp> set;
    for (const TestDeviceOptions& kind : kinds) {
      set.push_back(devices.emplace_back(kind, witness).device());
    }
    return set;
  }

  std::vector<std::vector<std::byte>> inputs_;
};

using Route = std::vector<std::uint32_t>;

inline const sg::CompileOptions& with_fallback() {
  static const sg::CompileOptions options{.schedule = {.placement = sg::Placement::priority}};
  return options;
}

/// Pairs of devices. The first of each refuses `pair` and `sum`, and is of another kind each time.
inline std::vector<std::vector<TestDeviceOptions>> device_pairs() {
  std::vector<std::vector<TestDeviceOptions>> pairs;
  for (int kind = 0; kind < 4; ++kind) {
    pairs.push_back({{.name = "first",
                      .refuses = {pair, sum},
                      .preference = {32, 16},
                      .whole_steps = kind % 2 == 1,
                      .reports_sizes = kind == 1 || kind == 2,
                      .own_memory = kind >= 2,
                      .fenced = kind == 3},
                     {.name = "last"}});
  }
  return pairs;
}

}  // namespace rig
