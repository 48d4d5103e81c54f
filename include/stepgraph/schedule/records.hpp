// How a schedule is stored: flat arrays of plain records, in vectors or in a static plan.
#pragma once

#include <cstdint>
#include <span>

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/cost.hpp"
#include "stepgraph/core/index.hpp"
#include "stepgraph/core/memory.hpp"
#include "stepgraph/core/vector.hpp"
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
  u32 operand = none;    // Whose type it has. `none` for scratch.
  u32 device = none;     // Whose own memory it is in. `none` for the host.
  u32 position = none;   // Among the model's inputs, outputs or states.
  u32 twin = none;       // The slot next to it. Of the two, a run reads the first.
  u32 alias = none;      // The slot whose bytes it has, as a view or in place.
  Range life{none, 0};
  u64 offset = 0;
  u64 bytes = 0;  // Padded. 0 if its size has no bound.
  MemoryPreference preference{};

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
  view,       // Nothing runs: the output has the input's bytes already.
  copy,       // On the host if `device` is `none`; else an upload or a download.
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
  u32 target = none;  // A call; the count of calls is the end.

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
    return runs == 1 ? once : saturate(runs * static_cast<double>(once));
  }

  friend constexpr bool operator==(const StepRecord&, const StepRecord&) = default;
};

struct ArenaRecord {
  u32 device = none;
  u64 bytes = 0;
  u64 lower_bound = 0;
  MemoryPreference preference{};

  friend constexpr bool operator==(const ArenaRecord&, const ArenaRecord&) = default;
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
  Array<SlotRecord> slots{};  // The model's inputs, its outputs, a pair for each state, the rest.
  Array<Use> uses{};
  Array<u32> ids{};
  Array<ArenaRecord> arenas{};          // The host's is the first.
  bool overlap = false;                 // It was asked for, and there are several queues.
  Array<OperandSlots> operand_slots{};  // For each operand, by ascending `SourceOperandIndex`.
  u32 queues = 0;                       // How many have a step.
  Prices prices{};                      // In picoseconds.
};

template <class T>
using Owned = Vector<T>;
template <class T>
using Borrowed = std::span<const T>;

using ScheduleData = Records<Owned>;
using ScheduleSpans = Records<Borrowed>;

}  // namespace detail
}  // namespace stepgraph
