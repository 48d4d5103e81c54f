// Random models of test operations, with the shapes of graph that break schedulers.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "stepgraph/testing/graph_sketch.hpp"

namespace stepgraph::testing {

struct RandomModelOptions {
  int operations = 12;  ///< About this many at most in the main graph, and fewer in nested ones.
  int nesting = 2;      ///< Of `If` and `While`.
  bool dynamic_shapes = true;
  bool states = true;
  bool side_effects = true;
  /// With dynamic shapes. With nesting too, some device must take control flow whole.
  bool objects = false;
};

struct RandomModel {
  Model<TestOp> model;
  /// What the inputs must fit, for `random_value()`. The model may declare less.
  std::vector<TensorType> input_types;
};

}  // namespace stepgraph::testing

namespace stepgraph::detail {

class ModelSketcher {
  using TestOp = testing::TestOp;
  using Known = SketchedOperand;
  using Knowns = std::vector<Known>;

 public:
  ModelSketcher(testing::Dice& dice, const testing::RandomModelOptions& options)
      : dice_(dice),
        options_(options),
        vagueness_(options.dynamic_shapes ? dice.pick(std::array<std::size_t, 3>{2, 4, 12}) : 0) {}

  testing::RandomModel make() {
    GraphSketch graph = start({});
    std::vector<TensorType> input_types;
    for (int i = dice_.between(0, 3); i > 0; --i) {
      input_types.push_back(graph.input(graph.random_type()).truth);
    }
    Knowns states;
    while (options_.states && states.size() < 3 && dice_.one_in(2)) states.push_back(state(graph));
    grow(graph, dice_.between(0, options_.operations), options_.nesting);
    for (const Known& each : states) {
      graph.builder.update(each.index, graph.fitting(each.truth, each).index);
    }
    Knowns outputs;
    for (int i = dice_.between(1, 3); i > 0; --i) outputs.push_back(graph.pick(true));
    if (!dice_.one_in(4)) outputs.push_back(digest(graph));
    return {finish(graph, outputs), std::move(input_types)};
  }

 private:
  GraphSketch start(const Knowns& arguments) {
    GraphSketch graph(dice_, vagueness_, options_.objects);
    for (const Known& argument : arguments) graph.input(argument.truth);
    return graph;
  }

  static Model<TestOp> finish(GraphSketch& graph, const Knowns& outputs) {
    for (std::size_t i = 0; i < outputs.size(); ++i)
      graph.builder.output(concat("y", i), outputs[i].index);
    return std::move(graph.builder).finish().value();
  }

  /// Depends on about half of the graph, so that few mistakes go unseen.
  Known digest(GraphSketch& graph) {
    Knowns inputs;
    for (const Known& each : graph.operands) {
      if (each.truth.element_type() != ElementType::object && dice_.one_in(2)) {
        inputs.push_back(each);
      }
    }
    return graph.apply({TestOp::sum}, inputs, tensor<std::int32_t>({}));
  }

  /// At first it has 0 for each dimension that is declared unknown, so its truth allows that.
  Known state(GraphSketch& graph) {
    const int length = dice_.between(0, 9);
    const bool grows = graph.is_dynamic() && dice_.one_in(2);
    const TensorType truth(graph.random_element(), {grows ? dynamic.up_to(3 * length) : length});
    return graph.keep(graph.builder.state("", grows ? graph.declared(truth) : truth), truth);
  }

  void grow(GraphSketch& graph, int operations, int nesting) {
    for (int i = 0; i < operations; ++i) {
      if (dice_.one_in(10)) graph.random_constant();
      if (nesting == 0 || !dice_.one_in(5)) {
        graph.add_random_operation(options_.side_effects);
      } else if (dice_.one_in(2)) {
        add_if(graph, nesting - 1);
      } else {
        add_while(graph, nesting - 1);
      }
    }
  }

  void grow_nested(GraphSketch& graph, int nesting) {
    grow(graph, dice_.between(0, 1 + (options_.operations / 3)), nesting);
  }

  Knowns pick_some(GraphSketch& graph, int least, int most) {
    Knowns picked;
    for (int i = dice_.between(least, most); i > 0; --i) picked.push_back(graph.pick());
    return picked;
  }

  void add_if(GraphSketch& outer, int nesting) {
    const Knowns arguments = pick_some(outer, 0, 3);
    GraphSketch first = start(arguments);
    GraphSketch second = start(arguments);
    grow_nested(first, nesting);
    grow_nested(second, nesting);
    const Knowns first_results = pick_some(first, 0, 3);
    Knowns second_results;
    for (const Known& result : first_results) {
      if (outer.is_dynamic() && dice_.one_in(2)) {
        second_results.push_back(second.with_element(result.truth.element_type()));
      } else {
        const Known sample = second.constant(testing::random_value(result.truth, dice_));
        second_results.push_back(second.fitting(result.truth, sample));
      }
    }
    const Model<TestOp> then_branch = finish(first, first_results);
    const Model<TestOp> else_branch = finish(second, second_results);
    for (int uses = dice_.one_in(6) ? 2 : 1; uses > 0; --uses) {
      const std::vector<OperandIndex> results = outer.builder.add_if(
          outer.condition().index, then_branch, else_branch, GraphSketch::indexes_of(arguments));
      for (std::size_t i = 0; i < results.size(); ++i) {
        outer.keep(results[i], either(first_results[i].truth, second_results[i].truth));
      }
    }
  }

  /// The first carried value counts the trips, and the last invariant decides how many there are.
  void add_while(GraphSketch& outer, int nesting) {
    const bool flagged = dice_.one_in(3);  // The second carried value is the condition.
    const TestOp test{TestOp::below, most_trips};
    const Known limit = outer.pick();
    Knowns carried{outer.constant({.items = {0}})};
    if (flagged) carried.push_back(outer.apply(test, {carried[0], limit}, tensor<bool>({})));
    const std::size_t first_free = carried.size();
    for (const Known& each : pick_some(outer, 0, 3)) carried.push_back(widened(outer, each));
    Knowns invariants = pick_some(outer, 0, 2);
    invariants.push_back(limit);
    Knowns arguments = carried;
    arguments.insert(arguments.end(), invariants.begin(), invariants.end());

    GraphSketch condition = start(arguments);
    const Knowns seen = condition.operands;
    if (dice_.one_in(4)) grow_nested(condition, nesting);
    const Known verdict =
        flagged ? seen[1] : condition.apply(test, {seen[0], seen.back()}, tensor<bool>({}));

    GraphSketch body = start(arguments);
    const Knowns given = body.operands;
    grow_nested(body, nesting);
    Knowns next{body.apply({TestOp::add, 1}, {given[0]}, given[0].truth)};
    if (flagged) next.push_back(body.apply(test, {next[0], given.back()}, tensor<bool>({})));
    for (std::size_t i = first_free; i < carried.size(); ++i) {
      next.push_back(body.fitting(given[i].truth, given[i]));
    }
    for (int i = dice_.between(0, 2); i > 0 && outer.is_dynamic(); --i) {
      next.push_back(dice_.one_in(4) ? given[0] : body.with_fixed_shape());
    }

    const std::vector<OperandIndex> results = outer.builder.add_while(
        finish(condition, {verdict}), finish(body, next), GraphSketch::indexes_of(carried),
        GraphSketch::indexes_of(invariants),
        {.expected_trips = dice_.below(20), .max_trips = dice_.one_in(2) ? most_trips : unlimited});
    for (std::size_t i = 0; i < results.size(); ++i) {
      outer.keep(results[i],
                 i < carried.size() ? carried[i].truth : outer.builder.type_of(results[i]));
    }
  }

  /// Sometimes with a truth that lets it grow.
  Known widened(const GraphSketch& graph, Known start) {
    const TensorType& truth = start.truth;
    if (graph.is_dynamic() && truth.rank() == 1 && truth.max_bytes() && dice_.one_in(2)) {
      start.truth = TensorType(truth.element_type(), {dynamic.up_to(truth.maxima()[0] + 20)});
    }
    return start;
  }

  static constexpr int most_trips = 3;

  testing::Dice& dice_;
  const testing::RandomModelOptions& options_;
  std::size_t vagueness_;
};

}  // namespace stepgraph::detail

namespace stepgraph::testing {

/// Its inputs are `x0`, `x1`..., its outputs `y0`, `y1`..., and its states have no names. Every run
/// of it on fitting inputs succeeds.
inline RandomModel random_model(Dice& dice, const RandomModelOptions& options = {}) {
  return detail::ModelSketcher(dice, options).make();
}

}  // namespace stepgraph::testing
