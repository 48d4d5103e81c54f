// The host's steady clock, in the library's units.
#pragma once

#include <chrono>
#include <cstdint>

#include "stepgraph/core/cost.hpp"

namespace stepgraph::detail {

using Clock = std::chrono::steady_clock;

/// `Duration::forever()` is 213 days, which no clock overflows on.
class Deadline {
 public:
  explicit Deadline(Duration from_now)
      : time_(Clock::now() +
              std::chrono::nanoseconds(static_cast<std::int64_t>(from_now.picoseconds() / 1000))) {}

  Clock::time_point time() const { return time_; }
  bool passed() const { return Clock::now() >= time_; }
  Duration left() const { return time_ - Clock::now(); }

 private:
  Clock::time_point time_;
};

}  // namespace stepgraph::detail
