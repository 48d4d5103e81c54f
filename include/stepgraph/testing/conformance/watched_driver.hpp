// Stands between the library and a device, so that each call is watched.
#pragma once

#include <cstddef>
#include <memory>
#include <utility>

#include "stepgraph/run/any_device.hpp"
#include "stepgraph/testing/conformance/watched_call.hpp"

namespace stepgraph::detail::conformance {

/// To the library it is a device on the host that returns no fence. For one run at a time.
class WatchedDriver final : public ErasedDevice {
 public:
  WatchedDriver(const ErasedDevice& device, Watch& watch) : device_(device), watch_(watch) {}

  DeviceProfile profile() const override {
    DeviceProfile profile = device_.profile();
    profile.link.reset();
    profile.allows_offsets = true;
    profile.arena_capacity = unlimited;
    profile.preference = {};
    return profile;
  }

  void ask(const ErasedModel& source, std::size_t index, CostTable& costs,
           PrepareContext& context) const override {
    device_.ask(source, index, costs, context);
  }

  Result<Kernel> prepare(const ErasedModel& source, StepIds step,
                         PrepareContext& context) const override {
    const Result<Kernel> inner = device_.prepare(source, step, context);
    STEPGRAPH_TRY(inner);
    const auto target = std::make_shared<const Target>(
        Target{this, *inner, device_.profile().preference | inner->needs.preference});
    return Kernel{.invoke = &invoke,
                  .target = target.get(),
                  .make_state = inner->make_state != nullptr ? &make_state : nullptr,
                  .end_burst = inner->end_burst,
                  .owner = target,
                  .needs = {.scratch_bytes = inner->needs.scratch_bytes}};
  }

 private:
  struct Target {
    const WatchedDriver* driver;
    Kernel kernel;
    MemoryPreference preference;
  };

  static bool invoke(Invocation& call) {
    const Target& target = *static_cast<const Target*>(call.target);
    const WatchedDriver& self = *target.driver;
    return reply_to(call, [&] {
      return WatchedCall(self.device_, target.kernel, target.preference, call, self.watch_).run();
    });
  }

  static Result<std::shared_ptr<void>> make_state(const void* target) {
    const Kernel& kernel = static_cast<const Target*>(target)->kernel;
    return kernel.make_state(kernel.target);
  }

  const ErasedDevice& device_;
  Watch& watch_;
};

}  // namespace stepgraph::detail::conformance
