// A sample's inputs with the reference's outputs, and one run of a device against them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "stepgraph/run/execution_plan.hpp"
#include "stepgraph/testing/conformance/values.hpp"

namespace stepgraph::detail::conformance {

using Values = std::vector<testing::SampleInput>;

struct Case {
  Values inputs{};
  Values outputs{};
  std::string remark{};  // What is special about the inputs.

  bool has_empty_tensor() const {
    const auto is_empty = [](const testing::SampleInput& value) { return value.bytes.empty(); };
    return std::ranges::any_of(inputs, is_empty) || std::ranges::any_of(outputs, is_empty);
  }

  bool has_shapes_of(const Case& other) const {
    const auto same = [](const auto& a, const auto& b) { return a.shape == b.shape; };
    return std::ranges::equal(inputs, other.inputs, same) &&
           std::ranges::equal(outputs, other.outputs, same);
  }

  /// `error`, with the shapes of the inputs.
  Error explain(const Error& error) const {
    std::string text = error.message();
    for (const testing::SampleInput& input : inputs) {
      text.append(&input == inputs.data() ? "; with inputs " : ", ").append(to_string(input.shape));
    }
    return Error(error.code(), text, remark);
  }
};

inline Status run_reference(const ExecutionPlan& reference, Case& made) {
  const Graph graph = reference.graph();
  if (made.inputs.size() != graph.inputs().size()) {
    return Error(ErrorCode::invalid_argument, "a run has ", made.inputs.size(),
                 " inputs, but the model has ", graph.inputs().size());
  }
  Execution execution = reference.make_execution();
  for (std::size_t i = 0; i < made.inputs.size(); ++i) {
    STEPGRAPH_TRY(execution.set_input(i, made.inputs[i].bytes, made.inputs[i].shape));
  }
  STEPGRAPH_TRY(execution.compute());
  for (std::size_t i = 0; i < graph.outputs().size(); ++i) {
    made.outputs.push_back(
        testing::SampleInput::of(execution.output_shape(i).value(), execution.output(i).value()));
  }
  return {};
}

inline Result<std::vector<Case>> make_cases(const ExecutionPlan& reference,
                                            const std::vector<Values>& given) {
  std::vector<Case> cases;
  for (const Values& inputs : given) {
    Case& made = cases.emplace_back(Case{.inputs = inputs});
    const Status ran = run_reference(reference, made);
    if (!ran) return made.explain(ran.error());
  }
  if (!given.empty()) return cases;
  const Views<Operand> inputs = reference.graph().inputs();
  bool fixed = true;
  for (const Operand input : inputs) fixed = fixed && input.type().is_fixed();
  testing::Dice dice(1);
  for (const i64 size : {3, 3, 1, 7, 0}) {
    Case made;
    for (const Operand input : inputs) {
      Result<testing::SampleInput> value = seeded_input(input.type(), size, dice);
      STEPGRAPH_TRY(value);
      made.inputs.push_back(std::move(*value));
    }
    const Status ran = run_reference(reference, made);
    if (!ran && size == 3) return made.explain(ran.error());
    if (ran) cases.push_back(std::move(made));
    if (fixed && cases.size() == 2) break;
  }
  return cases;
}

/// Variations of `ordinary` in its real inputs, but for those that the reference refuses. Each has
/// one special element, so that no result depends on the order of a sum. The last has multiples of
/// 41 in the first input and 41 in the others: 41 times the float nearest to 1 / 41 is below 1.
inline std::vector<Case> make_special_cases(const ExecutionPlan& reference, const Case& ordinary) {
  std::vector<Case> cases;
  const auto offer = [&](Case made) {
    if (run_reference(reference, made)) cases.push_back(std::move(made));
  };
  testing::Dice dice(2);
  Case multiples{.inputs = ordinary.inputs, .remark = ", of multiples of 41"};
  bool met_reals = false;
  for (std::size_t i = 0; i < ordinary.inputs.size(); ++i) {
    const ElementType element = reference.graph().inputs()[i].type().element_type();
    const std::size_t length = reals_in(ordinary.inputs[i].bytes, element).size();
    if (length == 0) continue;
    for (const auto& [name, value] : special_values(element)) {
      const std::size_t at = dice.below(length);
      Case made{.inputs = ordinary.inputs};
      made.remark.append(", and ").append(name).append(" at ").append(std::to_string(at));
      made.remark.append(" of input ").append(std::to_string(i));
      set_real(made.inputs[i].bytes, element, at, value);
      offer(std::move(made));
    }
    for (std::size_t at = 0; at < length; ++at) {
      const double times = met_reals ? 1 : static_cast<double>((at + 5) % 9) - 4;
      set_real(multiples.inputs[i].bytes, element, at, 41 * times);
    }
    met_reals = true;
  }
  if (met_reals) offer(std::move(multiples));
  return cases;
}

/// A caller's buffers, which stay where they are from one case to the next.
class Buffers {
 public:
  Buffers(Graph graph, std::span<const Case> cases, double tolerance)
      : graph_(graph),
        tolerance_(tolerance),
        inputs_(graph.inputs().size()),
        outputs_(graph.outputs().size()) {
    const auto widen = [](std::vector<Bytes>& buffers, const Values& values) {
      for (std::size_t i = 0; i < buffers.size(); ++i) {
        buffers[i].resize((std::max)(buffers[i].size(), values[i].bytes.size()));
      }
    };
    for (const Case& each : cases) {
      widen(inputs_, each.inputs);
      widen(outputs_, each.outputs);
    }
  }

  /// Leaves the buffers spoilt, so that a device which holds on to them goes wrong.
  Status run(Execution& execution, const Case& wanted) {
    spoil();
    const Status status = run_and_compare(execution, wanted);
    spoil();
    return status ? Status() : wanted.explain(status.error());
  }

 private:
  void spoil() {
    for (Bytes& bytes : inputs_) std::ranges::fill(bytes, std::byte{0xFF});
    for (Bytes& bytes : outputs_) std::ranges::fill(bytes, std::byte{0xFF});
  }

  Status run_and_compare(Execution& execution, const Case& wanted) {
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      const testing::SampleInput& input = wanted.inputs[i];
      std::ranges::copy(input.bytes, inputs_[i].begin());
      STEPGRAPH_TRY(
          execution.set_input(i, std::span(inputs_[i]).first(input.bytes.size()), input.shape));
    }
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      STEPGRAPH_TRY(execution.set_output(i, outputs_[i]));
    }
    if (graph_.state_count() != 0) STEPGRAPH_TRY(execution.reset_states());
    STEPGRAPH_TRY(execution.compute());
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      const testing::SampleInput& output = wanted.outputs[i];
      const Shape shape = execution.output_shape(i).value();
      const Status same = shape == output.shape
                              ? compare(std::span(outputs_[i]).first(output.bytes.size()), output,
                                        graph_.outputs()[i].type().element_type(), tolerance_)
                              : Error(ErrorCode::device_failed, "has the shape ", shape,
                                      ", where the reference has ", output.shape);
      if (!same) return Error(same.error().code(), "output ", i, " ", same.error().cause());
    }
    return {};
  }

  Graph graph_;
  double tolerance_;
  std::vector<Bytes> inputs_;
  std::vector<Bytes> outputs_;
};

}  // namespace stepgraph::detail::conformance
