// The tables that a static plan runs: plain data, from the C++ compiler or from a generated header.
//
// They are the `static constexpr` members of one type. Each is an object of its own, so that a
// program holds only those that it reads while running.
//
//   Op, ops                 The operation type, and an array of them.
//   inputs, outputs         How many the model has.
//   slots, calls, uses      As in `Records`.
//   barriers                The calls that control flow comes to, from 0.
//   banks, alignment        The bytes of each bank of the arena, and what they are aligned to.
//   has_banks               Whether the options stated them, so that the user holds them.
//   operands ... max_trips  As in `Pools`.
#pragma once

#include <cstdint>

#include "stepgraph/core/element_type.hpp"
#include "stepgraph/schedule/records.hpp"

namespace stepgraph::detail {

/// Raised whenever a generated header would mean something else, or lack something.
inline constexpr u32 tables_version = 1;

inline constexpr u32 constant_alignment = 16;

/// An operand's type, as places in the pools below.
struct OperandFacts {
  SourceOperandIndex source{};
  ElementType element = ElementType::opaque;
  bool has_rank = false;
  bool fixed = false;
  u64 length = 0;
  Range sizes{};  // The maxima follow them.
  Range scales{};
  Range zero_points{};
  std::int32_t axis = 0;
  const void* referenced = nullptr;  // A constant is here, or else...
  u32 copied_at = none;              // ...in `constants`.
};

/// All that running needs of a model, besides its operations.
struct Pools {
  Vector<OperandFacts> operands{};
  Vector<i64> numbers{};
  Vector<float> scales{};
  Vector<std::int32_t> zero_points{};
  Vector<std::byte> constants{};
  Vector<char> characters{};
  Vector<Range> names{};    // Of the inputs, the outputs and the states, in `characters`.
  Vector<u32> initial{};    // For each state: an operand, or `none`.
  Vector<u32> op_of{};      // For each operation.
  Vector<u64> max_trips{};  // Likewise.
};

}  // namespace stepgraph::detail
