// What a list of steps takes when devices work at the same time.
#pragma once

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/vector.hpp"

namespace stepgraph::detail {

/// Which of a plan's prices is minimised.
enum class Goal : u8 { sum, latency, period };

struct Prices {
  u64 latency = 0;  ///< When the last step ends.
  u64 period = 0;   ///< The most work that one queue has.
  u64 sum = 0;      ///< All steps in a row.

  constexpr u64 of(Goal goal) const {
    return goal == Goal::sum ? sum : goal == Goal::latency ? latency : period;
  }

  friend constexpr bool operator==(const Prices&, const Prices&) = default;
};

/// Each queue takes its steps in the order in which they are added. A step starts when its queue is
/// free and its inputs are ready. Times are saturating, in any one unit.
class Timeline {
 public:
  constexpr explicit Timeline(u32 queues) : queues_(queues) {}

  /// Returns when the step starts.
  constexpr u64 add_step(u32 queue, u64 ready, u64 duration) {
    Queue& taker = queues_[queue];
    const u64 start = ready > taker.free ? ready : taker.free;
    taker.free = add(start, duration);
    taker.busy = add(taker.busy, duration);
    return start;
  }

  /// No later step starts before every step so far has ended.
  constexpr void add_barrier() {
    const u64 end = prices().latency;
    for (Queue& queue : queues_) queue.free = end;
  }

  constexpr Prices prices() const {
    Prices result;
    for (const Queue& queue : queues_) {
      if (queue.free > result.latency) result.latency = queue.free;
      if (queue.busy > result.period) result.period = queue.busy;
      result.sum = add(result.sum, queue.busy);
    }
    return result;
  }

 private:
  struct Queue {
    u64 free = 0;
    u64 busy = 0;
  };

  Vector<Queue> queues_;
};

}  // namespace stepgraph::detail
