// Views of a model's structure, with no `Op` in them. They are valid while the model stays where
// it is; those that a device is given stay valid as long as the plan.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <span>
#include <string_view>

#include "stepgraph/core/compiler.hpp"
#include "stepgraph/model/graph_data.hpp"

namespace stepgraph {

/// A list of views, such as an operation's inputs.
template <class View>
class Views {
  using Owner = typename View::Owner;

 public:
  class Iterator {
   public:
    using value_type = View;
    using reference = View;
    using pointer = void;
    using difference_type = std::ptrdiff_t;
    using iterator_category = std::input_iterator_tag;
    using iterator_concept = std::forward_iterator_tag;

    constexpr Iterator() = default;
    constexpr Iterator(const Owner* owner, const std::uint32_t* at) : owner_(owner), at_(at) {}
    constexpr View operator*() const { return View(*owner_, *at_); }
    constexpr Iterator& operator++() {
      ++at_;
      return *this;
    }
    constexpr Iterator operator++(int) { return {owner_, at_++}; }
    friend constexpr bool operator==(Iterator, Iterator) = default;

   private:
    const Owner* owner_ = nullptr;
    const std::uint32_t* at_ = nullptr;
  };

  constexpr Views(const Owner& owner, std::span<const std::uint32_t> ids)
      : owner_(&owner), ids_(ids) {}

  constexpr std::size_t size() const { return ids_.size(); }
  constexpr bool empty() const { return ids_.empty(); }
  constexpr View operator[](std::size_t position) const { return View(*owner_, ids_[position]); }
  constexpr Iterator begin() const { return {owner_, ids_.data()}; }
  constexpr Iterator end() const { return {owner_, ids_.data() + ids_.size()}; }
  constexpr std::span<const std::uint32_t> ids() const { return ids_; }

 private:
  const Owner* owner_;
  std::span<const std::uint32_t> ids_;
};

/// False when it is an optional operand that was left out; then nothing else may be asked of it,
/// except `is_constant()`.
class Operand {
 public:
  using Owner = detail::GraphData;
  constexpr Operand(const Owner& graph, std::uint32_t id) : graph_(&graph), id_(id) {}

  constexpr explicit operator bool() const { return id_ != detail::none; }
  /// Dense across the whole model, from 0.
  constexpr std::uint32_t id() const { return id_; }
  constexpr SourceOperandIndex source() const { return record().source; }
  constexpr std::string_view name() const { return record().name; }
  constexpr const TensorType& type() const { return record().type; }
  /// With -1 for each unknown dimension.
  STEPGRAPH_NO_DANGLING constexpr ShapeView shape() const { return type().shape(); }
  /// Whether its graph gives it as an output, or as the next value of a state.
  constexpr bool is_output() const { return record().is_output; }
  /// How many inputs of operations it is.
  constexpr std::size_t use_count() const { return graph_->readers[id_].size(); }

  constexpr bool is_constant() const { return *this && record().constant != detail::none; }
  /// A constant's value. Empty for any other operand.
  template <class T = std::byte>
  STEPGRAPH_NO_DANGLING std::span<const T> values() const {
    if (!is_constant()) return {};
    const detail::ConstantRecord& constant = graph_->constants[record().constant];
    return {static_cast<const T*>(constant.data()),
            static_cast<std::size_t>(constant.length / sizeof(T))};
  }
  /// The region that holds a constant. Empty if it was given by `ModelBuilder::reference()`.
  Memory memory() const {
    return is_constant() ? graph_->constants[record().constant].memory : Memory();
  }

  friend constexpr bool operator==(Operand, Operand) = default;

  /// For messages: `operand 'x'`, or its number if it has no name.
  template <class Sink>
  constexpr void write_to(Sink& sink) const {
    sink.append(graph_->describe_operand(id_).view());
  }

 private:
  constexpr const detail::OperandRecord& record() const { return graph_->operands[id_]; }

  const Owner* graph_;
  std::uint32_t id_;
};

class Operation {
 public:
  using Owner = detail::GraphData;
  constexpr Operation(const Owner& graph, std::uint32_t id) : graph_(&graph), id_(id) {}

  /// Dense across the whole model, from 0. In the main graph it equals `index()`.
  constexpr std::uint32_t id() const { return id_; }
  constexpr OperationIndex index() const {
    return OperationIndex(id_ - graph_->graphs[record().graph].first_operation);
  }
  constexpr SourceOperationIndex source() const {
    return {SourceModelIndex(record().graph), index()};
  }
  constexpr OperationKind kind() const { return record().kind; }
  constexpr std::string_view label() const { return record().traits.label; }
  /// Its name in the file that it was imported from. Otherwise empty.
  constexpr std::string_view name() const { return record().name; }

  constexpr Views<Operand> inputs() const { return {*graph_, graph_->reads[id_]}; }
  constexpr Views<Operand> outputs() const { return {*graph_, graph_->writes[id_]}; }
  /// Past the end, these give an operand that is left out.
  constexpr Operand input(std::size_t position) const { return at(inputs(), position); }
  constexpr Operand output(std::size_t position) const { return at(outputs(), position); }

  // Of a `While`.
  constexpr std::size_t carried_count() const { return record().carried; }
  constexpr std::uint64_t expected_trips() const { return record().expected_trips; }
  constexpr std::uint64_t max_trips() const { return record().max_trips; }

  friend constexpr bool operator==(Operation, Operation) = default;

 protected:
  constexpr const detail::OperationRecord& record() const { return graph_->operations[id_]; }

 private:
  constexpr Operand at(Views<Operand> list, std::size_t position) const {
    return position < list.size() ? list[position] : Operand(*graph_, detail::none);
  }

  const Owner* graph_;
  std::uint32_t id_;
};

/// A model's structure.
class Graph {
 public:
  constexpr explicit Graph(const detail::GraphData& data) : data_(&data) {}

  // Across all the model's graphs.
  constexpr std::uint32_t operation_count() const { return detail::count(data_->operations); }
  constexpr std::uint32_t operand_count() const { return detail::count(data_->operands); }
  constexpr Operation operation(std::uint32_t id) const { return {*data_, id}; }
  constexpr Operand operand(std::uint32_t id) const { return {*data_, id}; }

  // Of the main graph.
  constexpr Views<Operand> inputs() const { return {*data_, data_->graphs[0].inputs}; }
  constexpr Views<Operand> outputs() const { return {*data_, data_->graphs[0].outputs}; }
  constexpr std::string_view output_name(std::size_t position) const {
    return data_->graphs[0].output_names[position];
  }
  constexpr std::size_t state_count() const { return data_->states.size(); }
  constexpr Operand state(std::size_t position) const {
    return {*data_, data_->states[position].current};
  }
  /// A constant; or left out, if the state starts as zeros.
  constexpr Operand initial_state(std::size_t position) const {
    return {*data_, data_->states[position].initial};
  }

  /// For the library.
  constexpr const detail::GraphData& data() const { return *data_; }

 private:
  const detail::GraphData* data_;
};

}  // namespace stepgraph
