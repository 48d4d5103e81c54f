// How a model's structure is stored. Operands and operations are numbered across all its graphs.
#pragma once

#include <cstddef>
#include <cstdint>

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/index.hpp"
#include "stepgraph/core/jagged_array.hpp"
#include "stepgraph/core/memory.hpp"
#include "stepgraph/core/tensor_type.hpp"
#include "stepgraph/core/text.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/model/operation_traits.hpp"

namespace stepgraph {

enum class OperationKind : std::uint8_t {
  ordinary,
  /// Reads a condition, then its branches' inputs.
  if_then_else,
  /// Reads the carried values, then the invariants. Writes the carried values, then the stacks.
  while_loop,
};

namespace detail {

enum class OperandRole : u8 { temporary, input, constant, state };

/// Whether another release is sure to see the same model, and so to number its operations alike.
enum class Origin : u8 {
  built,     // By the user's code.
  imported,  // From a file. Its operations are the same, but more or less may be known of them.
  inferred,  // From a file in which what is known decides which operations there are.
};

struct ConstantRecord {
  const void* referenced = nullptr;
  Memory memory;             // At run time, this owns a copied constant...
  Vector<std::byte> copied;  // ...and during constant evaluation, this.
  u64 length = 0;

  constexpr const void* data() const { return copied.empty() ? referenced : copied.data(); }
};

struct OperandRecord {
  TensorType type;
  Text name;
  OperandRole role = OperandRole::temporary;
  u32 graph = 0;
  u32 producer = none;
  u32 constant = none;  // Also set for an input that its `If` or `While` feeds with a constant.
  bool is_output = false;
  SourceOperandIndex source{};  // In an excerpt, the name that it had in the whole model.
};

struct OperationRecord {
  OperationTraits traits;
  OperationKind kind = OperationKind::ordinary;
  u32 graph = 0;
  u32 op = none;      // Among the model's `Op`s.
  u32 first = none;   // The graph of `then`, or of the condition.
  u32 second = none;  // The graph of `else`, or of the body.
  u32 carried = 0;
  u64 expected_trips = 1;
  u64 max_trips = unlimited;
  bool follows_folded = false;  // An importer left out operations just before it.
  Text name{};                  // In the file that it was imported from.
};

struct GraphRecord {
  u32 first_operand = 0;
  u32 operand_count = 0;
  u32 first_operation = 0;
  u32 parent = none;  // The operation that refers to it. A graph comes after its parent's graph.
  Vector<u32> inputs{};
  Vector<u32> outputs{};
  Vector<Text> output_names{};
  Vector<u32> order{};  // Its operations, in a runnable order.
};

struct StateRecord {
  u32 current = none;
  u32 next = none;
  u32 initial = none;  // A constant operand. Without one, the state starts as zeros.
};

/// Each graph has one parent: a model that two operations refer to is held twice.
struct GraphData {
  Vector<GraphRecord> graphs;
  Vector<OperandRecord> operands;
  Vector<OperationRecord> operations;
  JaggedArray reads;    // For each operation, with `none` where one is left out.
  JaggedArray writes;   // Likewise.
  JaggedArray readers;  // For each operand.
  Vector<ConstantRecord> constants;
  Vector<StateRecord> states;
  u32 depth = 0;
  Origin origin = Origin::built;

  /// Where a nested graph's inputs start among those of its operation.
  constexpr u32 argument_offset(u32 operation) const {
    return operations[operation].kind == OperationKind::if_then_else ? 1 : 0;
  }

  constexpr Text describe_operand(u32 id) const {
    const OperandRecord& operand = operands[id];
    if (!operand.name.empty()) return concat("operand '", operand.name, "'");
    const Text local = concat("operand ", id - graphs[operand.graph].first_operand);
    return operand.graph == 0 ? local : concat(local, " of graph ", operand.graph);
  }

  constexpr Text describe_operation(u32 id) const {
    const OperationRecord& operation = operations[id];
    Text text = concat("operation ", id - graphs[operation.graph].first_operation);
    if (operation.graph != 0) text.append(concat(" of graph ", operation.graph));
    text.append(concat(" (", operation.traits.label));
    const u32 result = writes[id].empty() ? none : writes[id][0];
    if (result < operands.size() && !operands[result].name.empty()) {
      text.append(concat(" -> '", operands[result].name, "'"));
    }
    text.append(")");
    return text;
  }
};

}  // namespace detail
}  // namespace stepgraph
