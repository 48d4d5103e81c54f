// A checked, immutable model, and the views of it that a device is given.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "stepgraph/model/graph.hpp"

namespace stepgraph {

template <class Op>
class StepModel;
template <class Op>
class OperationView;

/// Made by `ModelBuilder`. A copy shares the constants. Thread-safe.
template <class Op>
class Model {
 public:
  /// For the library: `data` has been checked.
  constexpr Model(detail::GraphData data, std::vector<Op> ops)
      : data_(std::move(data)), ops_(std::move(ops)) {}

  constexpr Graph graph() const { return Graph(data_); }
  /// By `Operation::id()`.
  constexpr OperationView<Op> operation(std::uint32_t id) const { return {*this, id}; }
  /// One of its graphs, whole.
  constexpr StepModel<Op> source_model(SourceModelIndex index = SourceModelIndex(0)) const {
    const detail::GraphRecord& graph = data_.graphs[index.value()];
    return {*this, graph.order, graph.inputs, graph.outputs};
  }

  // For the library.
  constexpr const detail::GraphData& data() const { return data_; }
  constexpr const std::vector<Op>& ops() const { return ops_; }

 private:
  detail::GraphData data_;
  std::vector<Op> ops_;
};

/// An operation with its `Op`, its operands and its neighbours.
template <class Op>
class OperationView : public Operation {
 public:
  using Owner = Model<Op>;
  constexpr OperationView(const Owner& model, std::uint32_t id)
      : Operation(model.data(), id), model_(&model) {}

  /// Only an `OperationKind::ordinary` has an `Op`. A neighbour may be of another kind.
  constexpr const Op& operator*() const { return model_->ops()[record().op]; }
  constexpr const Op* operator->() const { return &**this; }

  constexpr const Model<Op>& model() const { return *model_; }

  /// The operation that writes an input, if one does.
  constexpr std::optional<OperationView> producer(std::size_t input_position) const {
    const Operand operand = input(input_position);
    const std::uint32_t writer =
        operand ? model_->data().operands[operand.id()].producer : detail::none;
    if (writer == detail::none) return std::nullopt;
    return OperationView(*model_, writer);
  }
  /// The operations that read an output, once for each use. See also `Operand::is_output()`.
  constexpr Views<OperationView> consumers(std::size_t output_position = 0) const {
    const Operand operand = output(output_position);
    if (!operand) return {*model_, {}};
    return {*model_, model_->data().readers[operand.id()]};
  }

  // Of an `If`. Each takes the operation's inputs after the first.
  constexpr StepModel<Op> then_branch() const { return nested(record().first); }
  constexpr StepModel<Op> else_branch() const { return nested(record().second); }
  // Of a `While`. Each takes the carried values, then the invariants.
  constexpr StepModel<Op> condition() const { return nested(record().first); }
  constexpr StepModel<Op> body() const { return nested(record().second); }

 private:
  constexpr StepModel<Op> nested(std::uint32_t graph) const {
    return model_->source_model(SourceModelIndex(graph));
  }

  const Owner* model_;
};

/// An excerpt of one graph. It copies nothing.
///
/// For a step, `inputs()` are what it reads from outside, other than constants, and `outputs()` are
/// what it must write: each once, in the order of the step's `Request`. For a whole graph they are
/// as its builder gave them, so an output may be an input, a constant or a repeat.
template <class Op>
class StepModel {
  using Ids = std::span<const std::uint32_t>;

 public:
  constexpr StepModel(const Model<Op>& model, Ids operations, Ids inputs, Ids outputs)
      : model_(&model), operations_(operations), inputs_(inputs), outputs_(outputs) {}

  constexpr const Model<Op>& model() const { return *model_; }
  /// In a runnable order.
  constexpr Views<OperationView<Op>> operations() const { return {*model_, operations_}; }
  constexpr Views<Operand> inputs() const { return {model_->data(), inputs_}; }
  constexpr Views<Operand> outputs() const { return {model_->data(), outputs_}; }

 private:
  const Model<Op>* model_;
  Ids operations_;
  Ids inputs_;
  Ids outputs_;
};

}  // namespace stepgraph
