// What the caller may ask of compiling and of running, and what comes back.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "stepgraph/core/cost.hpp"
#include "stepgraph/core/error.hpp"
#include "stepgraph/device/request.hpp"
#include "stepgraph/schedule/options.hpp"

namespace stepgraph {

struct CompileOptions {
  ScheduleOptions schedule{};
  /// When off, a device's failure is an error.
  bool fallback = true;
  /// By default, the last of the set.
  std::optional<std::size_t> fallback_device{};
};

/// Keeps what devices save while they prepare. A step is named by its device and operations.
class StepStore {
 public:
  virtual ~StepStore() = default;
  /// Empty if there is none.
  virtual std::vector<std::byte> load(std::uint32_t device,
                                      std::span<const std::uint32_t> operations) = 0;
  virtual void save(std::uint32_t device, std::span<const std::uint32_t> operations,
                    std::span<const std::byte> compiled) = 0;
  /// A device had something to save, and failed to.
  virtual void not_saved(const Error& /*cause*/) {}
};

struct PrepareOptions {
  StepStore* store = nullptr;
  /// See `Needs::known_offsets`.
  std::span<const std::uint64_t> known_offsets{};
  std::span<const std::uint32_t> known_banks{};
};

struct RunOptions {
  /// From the call. The library checks it between calls, and devices may check it within them. For
  /// a device that uses `Request::on_stop()`, the execution then keeps a timer thread.
  Duration deadline = Duration::forever();
  /// Like the deadline, but from when the fences that the run waits for have signalled.
  Duration timeout = Duration::forever();
  Priority priority = Priority::normal;
  LoopLimits loop_limits{};
  /// Records `Execution::timings()`. Each step then ends before the next one is started.
  bool timing = false;
  /// Like `timing`, and also asks devices for the times of the kernels within their steps. That can
  /// slow the run, and the first such run of an execution most.
  bool profile = false;
};

/// One time that a device failed and its work went elsewhere.
struct Fallback {
  enum class Scope : std::uint8_t {
    preparation,  ///< The plan was made without the device.
    step,         ///< The failed step, or operation, went to the fallback device.
    model,        ///< The whole run did.
  };
  Scope scope;
  std::uint32_t device;  ///< The one that failed.
  Error cause;
  /// The device keeps failing, so this run did not try it. `cause` is from the last run that did.
  bool left_out = false;
};

/// One run of one step; on a device that runs operations singly, of one operation; or, with
/// `RunOptions::profile`, of one kernel within a step.
struct Timing {
  std::uint32_t step = 0;
  std::optional<std::uint32_t> operation{};
  Duration start{};  ///< From the start of the run.
  Duration duration{};
  Duration on_device{};  ///< What the device reported; 0 if it did not.
  /// A kernel's time is part of its step's, which comes before it.
  bool is_kernel = false;
  std::string kernel{};                ///< The device's name for it, if it gave one.
  std::vector<std::uint32_t> fused{};  ///< What it computes besides `operation`.
};

}  // namespace stepgraph
