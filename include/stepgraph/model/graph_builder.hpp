// The part of `ModelBuilder` that does not depend on `Op`.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "stepgraph/core/compiler.hpp"
#include "stepgraph/core/list.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/model/checks.hpp"
#include "stepgraph/model/embed.hpp"

namespace stepgraph {

struct WhileOptions {
  /// For estimating costs.
  std::uint64_t expected_trips = 16;
  /// More trips than this are an error. It bounds the stacked outputs, so that they can be static.
  std::uint64_t max_trips = unlimited;
};

namespace detail {

/// No call fails: the first mistake is kept, and `finish()` reports it.
class GraphBuilder {
 public:
  constexpr GraphBuilder() { data_.graphs.emplace_back(); }

  constexpr OperandIndex input(std::string_view name, const TensorType& type) {
    data_.graphs[0].inputs.push_back(count(data_.operands));
    return declare(type, name, OperandRole::input);
  }

  /// An operand that one operation will write.
  constexpr OperandIndex temporary(const TensorType& type, std::string_view name = {}) {
    return declare(type, name, OperandRole::temporary);
  }

  /// Copies `values`: a contiguous range of the element type, or of `std::byte`.
  template <class Range>
    requires requires(const Range& range) { std::span(range); }
  constexpr OperandIndex constant(const TensorType& type, const Range& values,
                                  std::string_view name = {}) {
    const std::span view(values);
    using T = typename decltype(view)::value_type;
    check_element(type, element_type_of<T>);
    if (!std::is_constant_evaluated()) return copy(type, std::as_bytes(view), name);
    ConstantRecord record;
    for (const T& value : view) {
      for (const std::byte byte : std::bit_cast<std::array<std::byte, sizeof(T)>>(value)) {
        record.copied.push_back(byte);
      }
    }
    record.length = view.size_bytes();
    return declare_constant(type, std::move(record), name);
  }
  template <class T>
  constexpr OperandIndex constant(const TensorType& type, std::initializer_list<T> values,
                                  std::string_view name = {}) {
    return constant(type, std::span(values.begin(), values.size()), name);
  }

  /// Shares a region of host memory, which must not change while the model or a plan of it lives.
  OperandIndex constant(const TensorType& type, const Memory& region, std::string_view name = {}) {
    if (!region.is_on_host())
      fail(malformed("a constant must be in memory that the host can read"));
    const bool valid = is_valid(type.element_type());
    const u64 unit = valid ? natural_alignment(type.element_type()) : 1;
    if (region.size() != 0 && reinterpret_cast<std::uintptr_t>(region.data()) % unit != 0) {
      fail(malformed("constant '", name, "' is not aligned to ", unit, " bytes"));
    }
    return declare_constant(type, {region.data(), region, {}, region.size()}, name);
  }

  /// Refers to `values`, which the caller keeps alive and unchanged as long as any plan of the
  /// model.
  template <class Range>
  constexpr OperandIndex reference(const TensorType& type, const Range& values,
                                   std::string_view name = {}) {
    const std::span view(values);
    check_element(type, element_type_of<typename decltype(view)::value_type>);
    return declare_constant(type, {view.data(), {}, {}, view.size_bytes()}, name);
  }

  /// The value that the last run left. At first, and after a reset, it is the constant `initial`;
  /// or without that, zeros, with 0 for each unknown dimension.
  constexpr OperandIndex state(std::string_view name, const TensorType& type,
                               OperandIndex initial = omitted) {
    data_.states.push_back({count(data_.operands), none, optional_id(initial)});
    return declare(type, name, OperandRole::state);
  }

  /// Says what a state holds for the next run.
  constexpr void update(OperandIndex current, OperandIndex next) {
    if (!known(current) || !known(next)) return;
    for (StateRecord& each : data_.states) {
      if (each.current != current.value() || each.next != none) continue;
      each.next = next.value();
      data_.operands[each.next].is_output = true;
      return;
    }
    fail(malformed(data_.describe_operand(current.value()), " is no state, or is updated twice"));
  }

  constexpr void output(std::string_view name, OperandIndex operand) {
    if (!known(operand)) return;
    data_.graphs[0].outputs.push_back(operand.value());
    data_.graphs[0].output_names.emplace_back(name);
    OperandRecord& record = data_.operands[operand.value()];
    record.is_output = true;
    if (record.name.empty() && record.role == OperandRole::temporary) record.name.append(name);
  }

  /// For messages and reports.
  constexpr void set_name(OperandIndex operand, std::string_view name) {
    if (known(operand)) data_.operands[operand.value()].name = Text(name);
  }

  /// `operand` was made by this builder. The reference lasts until the next operand is made.
  constexpr const TensorType& type_of(OperandIndex operand) const {
    return data_.operands[operand.value()].type;
  }

  // For the library's importers, so that a saved schedule outlasts a change in what they make.
  constexpr void set_origin(Origin origin) { data_.origin = origin; }
  constexpr void annotate_last(std::string_view name, bool follows_folded) {
    if (failed()) return;
    data_.operations.back().name = Text(name);
    data_.operations.back().follows_folded = follows_folded;
  }

 protected:
  STEPGRAPH_NOINLINE constexpr OperationIndex append(OperationRecord record,
                                                     List<OperandIndex> inputs,
                                                     List<OperandIndex> outputs) {
    for (const OperandIndex in : inputs) data_.reads.push(optional_id(in));
    for (const OperandIndex out : outputs) data_.writes.push(optional_id(out));
    data_.reads.close();
    data_.writes.close();
    data_.operations.push_back(std::move(record));
    return OperationIndex(count(data_.operations) - 1);
  }

  /// Each nested graph's `Op`s start at the given place in the model's list.
  STEPGRAPH_COLD constexpr std::vector<OperandIndex> append_if(OperandIndex condition,
                                                               Nested& then_branch,
                                                               Nested& else_branch,
                                                               List<OperandIndex> inputs) {
    std::vector<OperandIndex> reads(1, condition);
    for (const OperandIndex in : inputs) reads.push_back(in);
    auto types = if_outputs(data_, ids_of(reads), then_branch.data, else_branch.data);
    OperationRecord record{.traits = {.label = Text("If")}, .kind = OperationKind::if_then_else};
    return append_control(std::move(record), types, reads, then_branch, else_branch);
  }

  STEPGRAPH_COLD constexpr std::vector<OperandIndex> append_while(Nested& condition, Nested& body,
                                                                  List<OperandIndex> carried,
                                                                  List<OperandIndex> invariants,
                                                                  WhileOptions options) {
    std::vector<OperandIndex> reads;
    for (const OperandIndex in : carried) reads.push_back(in);
    for (const OperandIndex in : invariants) reads.push_back(in);
    OperationRecord record{.traits = {.label = Text("While")},
                           .kind = OperationKind::while_loop,
                           .carried = count(carried),
                           .expected_trips = options.expected_trips < options.max_trips
                                                 ? options.expected_trips
                                                 : options.max_trips,
                           .max_trips = options.max_trips};
    auto types = while_outputs(data_, ids_of(reads), condition.data, body.data, record);
    return append_control(std::move(record), types, reads, condition, body);
  }

  /// The model's `Op`s start at the given place in this one's list.
  constexpr std::vector<OperandIndex> append_model(Nested& nested, List<OperandIndex> inputs) {
    const GraphData& model = nested.data;
    const GraphRecord& main = model.graphs[0];
    const Vector<u32> arguments = ids_of(inputs);
    if (Status fits = failed() ? status_ : check_inlining(data_, arguments, model); !fits)
      fail(fits.error());
    nested_operations_ += model.operations.size() - main.order.size();
    nested_operands_ += model.operands.size() - main.operand_count;
    if (Status checked = check_totals(); !checked) fail(checked.error());
    std::vector<OperandIndex> outputs;
    if (failed()) {
      for (const u32 id : main.outputs) outputs.push_back(temporary(model.operands[id].type));
      return outputs;
    }

    nested.first_operation = count(data_.operations);
    nested.first_constant = count(data_.constants);
    for (const ConstantRecord& constant : model.constants) data_.constants.push_back(constant);
    Vector<u32> ids(main.operand_count, none);
    for (std::size_t i = 0; i < arguments.size(); ++i) ids[main.inputs[i]] = arguments[i];
    for (u32 id = 0; id < main.operand_count; ++id) {
      const OperandRecord& operand = model.operands[id];
      const u32 value = operand.constant == none ? none : nested.first_constant + operand.constant;
      if (ids[id] == none)
        ids[id] = declare(operand.type, operand.name, operand.role, value).value();
    }
    const auto renamed = [&](u32 id) { return id == none ? none : ids[id]; };
    for (u32 id = 0; id < count(main.order); ++id) {
      for (const u32 input : model.reads[id]) data_.reads.push(renamed(input));
      for (const u32 output : model.writes[id]) data_.writes.push(renamed(output));
      data_.reads.close();
      data_.writes.close();
      data_.operations.push_back(model.operations[id]);
      shift(data_.operations.back().op, nested.first_op);
    }
    for (const StateRecord& state : model.states) {
      data_.states.push_back({ids[state.current], ids[state.next], renamed(state.initial)});
      data_.operands[ids[state.next]].is_output = true;
      inlined_states_.push_back(ids[state.current]);
    }
    for (const u32 id : main.outputs) outputs.emplace_back(ids[id]);
    nested_.push_back(std::move(nested));
    return outputs;
  }

  STEPGRAPH_COLD constexpr Result<GraphData> finish_graph() {
    STEPGRAPH_TRY(status_);
    STEPGRAPH_TRY(check_totals());
    data_.graphs[0].operand_count = count(data_.operands);
    STEPGRAPH_TRY(check_writers(data_));
    STEPGRAPH_TRY(check_order(data_));
    STEPGRAPH_TRY(check_states(data_));
    while (!inlined_states_.empty() && rename_inlined_states()) {
    }
    STEPGRAPH_TRY(check_names(data_));
    for (Nested& each : nested_) embed(data_, each);
    pass_constants_inward(data_);
    data_.readers = data_.reads.inverted(count(data_.operands));
    return std::move(data_);
  }

  constexpr bool failed() const { return !status_; }

 private:
  constexpr void fail(Error error) {
    if (status_) status_ = std::move(error);
  }

  constexpr bool known(OperandIndex operand) {
    if (operand.value() < data_.operands.size()) return true;
    fail(operand == omitted ? malformed("an operand that is required is left out")
                            : malformed("operand ", operand.value(), " is not of this builder"));
    return false;
  }
  constexpr u32 optional_id(OperandIndex operand) {
    return operand != omitted && known(operand) ? operand.value() : none;
  }
  /// Empty once the builder has failed.
  constexpr Vector<u32> ids_of(std::span<const OperandIndex> operands) {
    Vector<u32> ids;
    for (const OperandIndex operand : operands) ids.push_back(known(operand) ? operand.value() : 0);
    if (failed()) ids.clear();
    return ids;
  }

  constexpr void check_element(const TensorType& type, ElementType given) {
    if (given == ElementType::opaque || given == type.element_type()) return;
    if (!is_valid(type.element_type())) return;
    fail(malformed("a constant of type ", type, " is given values of type ", name_of(given)));
  }

  /// A state whose name is taken gets "#2", "#3" and so on. This builder's own keep theirs.
  /// Says whether any did, since its new name may be taken too.
  constexpr bool rename_inlined_states() {
    Vector<u8> is_inlined(data_.operands.size());
    for (const u32 id : inlined_states_) is_inlined[id] = 1;
    Vector<std::string_view> names;
    for (const u32 id : data_.graphs[0].inputs) names.push_back(data_.operands[id].name);
    for (const StateRecord& each : data_.states) {
      if (is_inlined[each.current] == 0) names.push_back(data_.operands[each.current].name);
    }
    std::size_t at = names.size();
    for (const u32 id : inlined_states_) names.push_back(data_.operands[id].name);
    const Vector<u32> repeats = count_repeats(names);
    bool renamed = false;
    for (const u32 id : inlined_states_) {
      const u32 before = repeats[at++];
      if (before != 0) data_.operands[id].name.append(concat("#", before + 1));
      renamed = renamed || before != 0;
    }
    return renamed;
  }

  constexpr Status check_totals() const {
    if (data_.operations.size() + nested_operations_ > limits::operations ||
        data_.operands.size() + nested_operands_ > limits::operands) {
      return Error(ErrorCode::limit_exceeded, "a model has at most ", limits::operations,
                   " operations and ", limits::operands, " operands");
    }
    return {};
  }

  STEPGRAPH_NOINLINE constexpr OperandIndex declare(const TensorType& type, std::string_view name,
                                                    OperandRole role, u32 value = none) {
    const OperandIndex index(count(data_.operands));
    data_.operands.push_back({.type = type,
                              .name = Text(name),
                              .role = role,
                              .constant = value,
                              .source = {.operand = index}});
    if (Status checked = check_operand(data_, index.value()); !checked) fail(checked.error());
    return index;
  }

  constexpr OperandIndex declare_constant(const TensorType& type, ConstantRecord record,
                                          std::string_view name) {
    data_.constants.push_back(std::move(record));
    return declare(type, name, OperandRole::constant, count(data_.constants) - 1);
  }

  OperandIndex copy(const TensorType& type, std::span<const std::byte> bytes,
                    std::string_view name) {
    const Result<Memory> memory = Memory::allocate(bytes.size());
    if (!memory) fail(memory.error());
    if (memory && !bytes.empty()) std::memcpy(memory->data(), bytes.data(), bytes.size());
    return constant(type, memory.value_or(Memory()), name);
  }

  /// A failed call still gives operands, as many as the caller expects.
  STEPGRAPH_COLD constexpr std::vector<OperandIndex> append_control(
      OperationRecord record, const Result<Vector<TensorType>>& types, List<OperandIndex> inputs,
      Nested& first, Nested& second) {
    if (!types) fail(types.error());
    std::vector<OperandIndex> outputs;
    const TensorType unknown(ElementType::opaque);
    const bool is_if = record.kind == OperationKind::if_then_else;
    const std::size_t results = (is_if ? first : second).data.graphs[0].outputs.size();
    for (std::size_t i = 0; i < results || i < record.carried; ++i) {
      outputs.push_back(temporary(types ? (*types)[i] : unknown));
    }
    for (Nested* each : {&first, &second}) {
      each->parent = count(data_.operations);
      nested_operations_ += each->data.operations.size();
      nested_operands_ += each->data.operands.size();
      if (Status checked = check_totals(); !checked) fail(checked.error());
      if (!failed()) nested_.push_back(std::move(*each));
    }
    append(std::move(record), inputs, outputs);
    return outputs;
  }

  GraphData data_;
  Vector<Nested> nested_;
  Vector<u32> inlined_states_;
  u64 nested_operations_ = 0;
  u64 nested_operands_ = 0;
  Status status_;
};

}  // namespace detail
}  // namespace stepgraph
