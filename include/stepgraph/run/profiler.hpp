// How the times of the kernels within a step reach `Execution::timings()`.
#pragma once

#include <functional>

#include "stepgraph/device/request.hpp"
#include "stepgraph/host/clock.hpp"

namespace stepgraph::detail {

/// A profile is worth less than its run, so a failure to make one is dropped.
template <class Work>
void attempt(const Work& work) {
  [[maybe_unused]] const Status dropped = guarded(ErrorCode::io, [&] {
    work();
    return Status();
  });
}

/// For a backend whose library must be set up to profile, and gives the times only afterwards.
/// Both then happen outside the times of the run. Neither member throws.
class Profiler {
 public:
  virtual ~Profiler() = default;
  /// Before each profiled run after the one in which it was attached.
  virtual void begin() = 0;
  /// After each profiled run. The kernels' starts count from `origin`.
  virtual void end(Clock::time_point origin,
                   const std::function<void(const KernelTime&)>& report) = 0;
};

}  // namespace stepgraph::detail
