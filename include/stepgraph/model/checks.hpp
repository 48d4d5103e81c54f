// What makes a graph malformed.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "stepgraph/core/limits.hpp"
#include "stepgraph/core/result.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/model/graph_data.hpp"
#include "stepgraph/model/type_relations.hpp"

namespace stepgraph::detail {

template <class... Parts>
constexpr Error malformed(const Parts&... parts) {
  return Error(ErrorCode::invalid_model, parts...);
}

constexpr Status check_operand(const GraphData& data, u32 id) {
  const OperandRecord& operand = data.operands[id];
  const TensorType& type = operand.type;
  const auto name = [&] { return data.describe_operand(id); };
  if (!is_valid(type.element_type())) return malformed(name(), " has no valid element type");
  if (type.rank() > limits::rank) {
    return Error(ErrorCode::limit_exceeded, name(), " has rank ", type.rank(), "; the limit is ",
                 limits::rank);
  }
  if (type.has_negative_dimension()) return malformed(name(), " has a negative dimension");
  if (type.max_bytes().value_or(0) > limits::tensor_bytes) {
    return Error(ErrorCode::limit_exceeded, "the size of ", name(), ", ", type,
                 ", overflows the limit of ", limits::tensor_bytes, " bytes");
  }
  if (operand.constant == none) return {};
  if (!type.is_fixed()) return malformed(name(), " is a constant, but its type is ", type);
  const ConstantRecord& constant = data.constants[operand.constant];
  if (type.max_bytes() != constant.length) {
    return malformed(name(), " is ", type, ", of ", type.nominal_bytes(), " bytes, but was given ",
                     constant.length);
  }
  return {};
}

/// Sets each operand's producer.
constexpr Status check_writers(GraphData& data) {
  for (u32 operation = 0; operation < count(data.operations); ++operation) {
    for (const u32 id : data.writes[operation]) {
      if (id == none) continue;
      OperandRecord& operand = data.operands[id];
      if (operand.role != OperandRole::temporary) {
        return malformed(data.describe_operation(operation), " writes ", data.describe_operand(id),
                         ", which is an input, a constant or a state");
      }
      if (operand.producer != none) {
        return malformed(data.describe_operand(id), " is written twice: by ",
                         data.describe_operation(operand.producer), " and by ",
                         data.describe_operation(operation));
      }
      operand.producer = operation;
    }
  }
  for (u32 id = 0; id < count(data.operands); ++id) {
    if (data.operands[id].role == OperandRole::temporary && data.operands[id].producer == none) {
      return malformed(data.describe_operand(id), " is never written");
    }
  }
  return {};
}

/// Finds a runnable order: the builder's own, if that is one.
constexpr Status check_order(GraphData& data) {
  enum Mark : u8 { unseen, open, done };
  struct Visit {
    u32 operation;
    u32 next_input;
  };
  Vector<u8> marks(data.operations.size(), unseen);
  Vector<Visit> path;
  for (u32 root = 0; root < count(data.operations); ++root) {
    if (marks[root] == unseen) path.push_back({root, 0});
    while (!path.empty()) {
      const auto [operation, position] = path.back();
      marks[operation] = open;
      if (position == data.reads[operation].size()) {
        marks[operation] = done;
        data.graphs[0].order.push_back(operation);
        path.pop_back();
        continue;
      }
      ++path.back().next_input;
      const u32 input = data.reads[operation][position];
      const u32 producer = input == none ? none : data.operands[input].producer;
      if (producer == none || marks[producer] == done) continue;
      if (marks[producer] == open) {
        return malformed("a cycle: ", data.describe_operation(operation), " reads ",
                         data.describe_operand(input), ", which depends on its own result");
      }
      path.push_back({producer, 0});
    }
  }
  return {};
}

constexpr Status check_states(const GraphData& data) {
  for (const StateRecord& state : data.states) {
    const Text name = data.describe_operand(state.current);
    if (state.next == none) return malformed(name, " is a state that is never updated");
    const TensorType& type = data.operands[state.current].type;
    if (type.element_type() == ElementType::object) {
      return malformed(name, " is a state, and so cannot be an object");
    }
    if (!compatible(type, data.operands[state.next].type)) {
      return malformed(name, " is a state of type ", type, ", but is updated with ",
                       data.operands[state.next].type);
    }
    if (state.initial == none) continue;
    const OperandRecord& initial = data.operands[state.initial];
    if (initial.constant == none) return malformed(name, " must start from a constant");
    if (!compatible(type, initial.type)) {
      return malformed(name, " is a state of type ", type, ", but starts as ", initial.type);
    }
  }
  return {};
}

/// For each name, how many equal ones come before it. An empty name equals no other.
constexpr Vector<u32> count_repeats(std::span<const std::string_view> names) {
  Vector<u32> repeats(names.size());
  Vector<u32> table((2 * names.size()) + 1, none);
  for (u32 i = 0; i < count(names); ++i) {
    if (names[i].empty()) continue;
    std::size_t at = 0;
    for (const char c : names[i]) at = (at * 131) + static_cast<u8>(c);
    at %= table.size();
    while (table[at] != none && names[table[at]] != names[i]) at = (at + 1) % table.size();
    if (table[at] != none) repeats[i] = repeats[table[at]] + 1;
    table[at] = i;
  }
  return repeats;
}

constexpr Status check_distinct(std::span<const std::string_view> names, std::string_view what) {
  const Vector<u32> repeats = count_repeats(names);
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (repeats[i] != 0) return malformed("two ", what, " are named '", names[i], "'");
  }
  return {};
}

constexpr Status check_names(const GraphData& data) {
  Vector<std::string_view> names;
  for (const u32 id : data.graphs[0].inputs) names.push_back(data.operands[id].name);
  for (const StateRecord& state : data.states) names.push_back(data.operands[state.current].name);
  STEPGRAPH_TRY(check_distinct(names, "inputs or states"));
  names.clear();
  for (const Text& name : data.graphs[0].output_names) names.push_back(name);
  return check_distinct(names, "outputs");
}

constexpr Status check_condition(const TensorType& type, std::string_view what) {
  bool single = type.element_type() == ElementType::boolean;
  for (const i64 size : type.shape()) single = single && (size < 0 || size == 1);
  if (!single) return malformed("the condition of ", what, " must be one bool, but is ", type);
  return {};
}

/// That `nested` can be called with `arguments`, which are operands of `outer`.
constexpr Status check_call(const GraphData& outer, std::span<const u32> arguments,
                            const GraphData& nested, std::string_view what) {
  const Vector<u32>& inputs = nested.graphs[0].inputs;
  if (!nested.states.empty()) return malformed(what, " has state; only the main graph may");
  if (nested.depth >= limits::nesting) {
    return Error(ErrorCode::limit_exceeded, "control flow is nested more than ", limits::nesting,
                 " deep");
  }
  if (inputs.size() != arguments.size()) {
    return malformed(what, " takes ", inputs.size(), inputs.size() == 1 ? " input" : " inputs",
                     ", but is given ", arguments.size());
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const TensorType& given = outer.operands[arguments[i]].type;
    if (!compatible(nested.operands[inputs[i]].type, given)) {
      return malformed("input ", i, " of ", what, " is ", nested.operands[inputs[i]].type,
                       ", but is given ", given);
    }
  }
  return {};
}

}  // namespace stepgraph::detail
