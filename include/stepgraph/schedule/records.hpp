// How a schedule is stored: flat arrays of plain records, in vectors or in a static plan.
#pragma once

#include <cstdint>
#include <span>

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/cost.hpp"
#include "stepgraph/core/index.hpp"
#include "stepgraph/core/memory.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/rounded_product.hpp"
#include "stepgraph/solve/timeline.hpp"

namespace stepgraph {

enum class StepKind : std::uint8_t { execute, copy, if_then_else, while_loop, go_to };

enum class LocationKind : std::uint8_t {
  static_temporary,
  dynamic_temporary,
  model_input,
  model_output,
  state,
  constant,
};

namespace detail {

struct Range {
  u32 begin = 0;
  u32 end = 0;

  constexpr u32 size() const { return end - begin; }
  template <class T>
  constexpr std::span<const T> of(std::span<const T> all) const {
    return all.subspan(begin, size());
  }
  friend constexpr bool operator==(Range, Range) = default;
};

/// One place for a value. Time is counted in calls.
struct SlotRecord {
  LocationKind kind = LocationKind::static_temporary;
  bool swapped = false;  // It trades places with its twin after each trip or run.
  bool shared = false;   // It is the destination of a graph's output.
  bool kept = false;     // In the arena, and the caller reads it after the run.
  u32 operand = none;    // Whose type it has. `none` for scratch.
  SpaceId space = host_space;
  u32 position = none;  // Among the model's inputs, outputs or states.
  u32 twin = none;      // The slot next to it. Of the two, a run reads the first.
  u32 alias = none;     // The slot whose bytes it has, as a view or in place.
  u32 overlaps = none;  // The input's slot, part of whose bytes it may take.
  u32 bank = 0;         // Among those of its space.
  Range life{none, 0};
  u64 offset = 0;
  u64 bytes = 0;  // Padded. 0 if its size has no bound.
  MemoryPreference preference{};

  constexpr bool is_on_host() const { return space == host_space; }
  friend constexpr bool operator==(const SlotRecord&, const SlotRecord&) = default;
};

/// A slot as one operand, which may have a narrower type. Both are `none` if it is left out.
struct Use {
  u32 slot = none;
  u32 operand = none;
  friend constexpr bool operator==(Use, Use) = default;
};

enum class CallKind : u8 {
  operation,  // A device runs one operation.
  step,       // A device runs a prepared step.
  view,       // Nothing runs: the output has the bytes of the slot `target` already.
  copy,       // On the host if `device` is `none`; else to, from or within that device's space.
  append,     // Adds a row to a stack; the first trip of the loop at `target` starts it anew.
  branch,     // Goes to `target` if its input is false.
  loop,       // Likewise, and counts a trip if not. It writes the stacks when there is no trip.
  jump,       // Swaps each slot that it writes with its twin, and goes to `target`.
};

struct CallRecord {
  CallKind kind = CallKind::operation;
  u32 step = none;
  u32 device = none;
  u32 operation = none;  // For `step`, the first of them.
  Range reads{};         // In `uses`.
  Range writes{};
  u32 scratch = none;
  u32 target = none;        // Usually a call; the count of calls is the end.
  bool overwrites = false;  // It may spoil an input, so it cannot be redone alone.

  friend constexpr bool operator==(const CallRecord&, const CallRecord&) = default;
};

struct StepRecord {
  StepKind kind = StepKind::execute;
  bool barrier = false;  // Under overlap, it waits for every step before it.
  u32 device = none;
  u32 graph = 0;
  u32 part = none;       // Of the partition.
  Range operations{};    // In `ids`.
  Range dependencies{};  // In `ids`.
  Range calls{};
  Cost cost{};
  double runs = 1;
  u32 queue = none;  // Named by its first device. `none` is the library's own.
  u64 start = 0;     // Estimated, in picoseconds.

  /// Of all its runs, in picoseconds.
  constexpr u64 duration() const {
    const u64 once = cost.time().picoseconds();
    return runs == 1 ? once : saturate(rounded_product(runs, static_cast<double>(once)));
  }

  friend constexpr bool operator==(const StepRecord&, const StepRecord&) = default;
};

/// A memory space, and its arena.
struct SpaceRecord {
  u32 device = none;  // It allocates here, and makes the copies. `none` for the host.
  u64 members = 0;    // A bit for each device whose own memory it is.
  Range banks{};      // There is at least one.
  u64 bytes = 0;      // Of all its banks.
  u64 lower_bound = 0;
  MemoryPreference preference{};
  u64 capacity = unlimited;
  u64 reserved = 0;  // What a run holds of the capacity outside the arena.
  u64 needed = 0;    // A capacity that is enough, for all the runs in flight.
  bool fits = true;

  friend constexpr bool operator==(const SpaceRecord&, const SpaceRecord&) = default;
};

/// One allocation of an arena.
struct BankRecord {
  u64 bytes = 0;
  u64 capacity = unlimited;  // For one run.
  u32 stated = 0;  // The space's own bank that it lies in, which may need several allocations.

  friend constexpr bool operator==(const BankRecord&, const BankRecord&) = default;
};

struct OperandSlots {
  SourceOperandIndex operand{};
  Range slots{};  // In `ids`.

  friend constexpr bool operator==(const OperandSlots&, const OperandSlots&) = default;
};

template <template <class> class Array>
struct Records {
  Array<StepRecord> steps{};
  Array<CallRecord> calls{};
  // The model's inputs and outputs on the host, a pair for each state, the resident inputs and
  // outputs, the rest.
  Array<SlotRecord> slots{};
  Array<Use> uses{};
  Array<u32> ids{};
  Array<SpaceRecord> spaces{};  // By `SpaceId`.
  Array<BankRecord> banks{};
  bool overlap = false;                 // It was asked for, and there are several queues.
  Array<OperandSlots> operand_slots{};  // For each operand, by ascending `SourceOperandIndex`.
  u32 queues = 0;                       // How many have a step.
  Prices prices{};                      // In picoseconds.
  u32 most_in_flight = none;            // How many runs the capacities hold at once.
};

template <class T>
using Owned = Vector<T>;
template <class T>
using Borrowed = std::span<const T>;

using ScheduleData = Records<Owned>;
using ScheduleSpans = Records<Borrowed>;

}  // namespace detail
}  // namespace stepgraph
