// Runs a model of test operations unsplit, in the plainest way. It shares no code with scheduling
// or running.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "stepgraph/model/model.hpp"
#include "stepgraph/testing/test_op.hpp"

namespace stepgraph::detail {

/// Zeros, with 0 for each unknown dimension: a new state, or the stack of a loop with no trips.
inline testing::Value least_value(const TensorType& type) {
  Shape shape = type.has_rank() ? Shape() : Shape{0};
  for (const i64 size : type.shape()) shape.push_back(size < 0 ? 0 : size);
  return {type.element_type(), shape, std::vector<std::int32_t>(to_size(shape.elements()))};
}

class PlainInterpreter {
  using Value = testing::Value;
  using Values = std::vector<Value>;
  using View = OperationView<testing::TestOp>;

 public:
  testing::Journal journal;
  u64 loops_without_trips = 0;

  Value& operator[](Operand operand) {
    Value& value = values_[operand.id()];
    if (operand.is_constant()) {
      value = Value::read(operand.type().element_type(), operand.shape(), operand.values().data());
    }
    return value;
  }

  Values run(const StepModel<testing::TestOp>& graph, const Values& inputs) {
    for (std::size_t i = 0; i < inputs.size(); ++i) (*this)[graph.inputs()[i]] = inputs[i];
    for (const View operation : graph.operations()) {
      if (operation.kind() == OperationKind::ordinary) {
        run_ordinary(operation);
        continue;
      }
      Values results = operation.kind() == OperationKind::if_then_else ? run_if(operation)
                                                                       : run_while(operation);
      for (std::size_t i = 0; i < results.size(); ++i) {
        (*this)[operation.output(i)] = std::move(results[i]);
      }
    }
    return values_of(graph.outputs());
  }

 private:
  Values values_of(Views<Operand> operands) {
    Values result;
    for (const Operand operand : operands) result.push_back((*this)[operand]);
    return result;
  }

  void run_ordinary(View operation) {
    std::vector<const Value*> inputs;
    for (const Operand input : operation.inputs()) {
      inputs.push_back(input ? &(*this)[input] : nullptr);
    }
    if (operation->has_side_effects()) {
      journal.push_back(compute(*operation, inputs, 0, ElementType::i32).items[0]);
    }
    for (std::size_t i = 0; i < operation.outputs().size(); ++i) {
      const Operand output = operation.output(i);
      if (output) (*this)[output] = compute(*operation, inputs, i, output.type().element_type());
    }
  }

  Values run_if(View operation) {
    Values inputs = values_of(operation.inputs());
    const bool holds = inputs[0].items[0] != 0;
    inputs.erase(inputs.begin());
    return run(holds ? operation.then_branch() : operation.else_branch(), inputs);
  }

  Values run_while(View operation) {
    const std::size_t carried = operation.carried_count();
    Values inputs = values_of(operation.inputs());
    Values results;
    for (const Operand output : operation.outputs()) results.push_back(least_value(output.type()));
    i64 trips = 0;
    while (run(operation.condition(), inputs)[0].items[0] != 0) {
      const Values next = run(operation.body(), inputs);
      ++trips;
      for (std::size_t i = 0; i < carried; ++i) inputs[i] = next[i];
      for (std::size_t i = carried; i < next.size(); ++i) {
        results[i].shape = {trips};
        for (const i64 size : next[i].shape) results[i].shape.push_back(size);
        results[i].items.insert(results[i].items.end(), next[i].items.begin(), next[i].items.end());
      }
    }
    if (trips == 0) ++loops_without_trips;
    for (std::size_t i = 0; i < carried; ++i) results[i] = inputs[i];
    return results;
  }

  std::map<u32, Value> values_;
};

}  // namespace stepgraph::detail

namespace stepgraph::testing {

struct Expected {
  std::vector<Value> outputs{};
  std::vector<Value> states{};  ///< For the next run.
  Journal journal{};
  std::uint64_t loops_without_trips = 0;
};

/// What one run should give. With no `states`, it is the first run.
inline Expected evaluate(const Model<TestOp>& model, const std::vector<Value>& inputs,
                         const std::vector<Value>& states = {}) {
  const Graph graph = model.graph();
  detail::PlainInterpreter interpreter;
  for (std::size_t i = 0; i < graph.state_count(); ++i) {
    Value& value = interpreter[graph.state(i)];
    value = states.empty() ? detail::least_value(graph.state(i).type()) : states[i];
    if (states.empty() && graph.initial_state(i)) value = interpreter[graph.initial_state(i)];
  }
  Expected expected{.outputs = interpreter.run(model.source_model(), inputs)};
  for (const detail::StateRecord& state : model.data().states) {
    expected.states.push_back(interpreter[graph.operand(state.next)]);
  }
  expected.journal = std::move(interpreter.journal);
  expected.loops_without_trips = interpreter.loops_without_trips;
  return expected;
}

}  // namespace stepgraph::testing
