// A backend's prepared step with its type erased, so that its vendor's headers stay out of the
// files that only use the device.
#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "stepgraph/device/concepts.hpp"

namespace stepgraph::detail {

/// `Returned` is what the step's `run()` returns. The step has a `make_state()` that cannot fail.
template <class Returned>
class ErasedStep {
 public:
  using State = std::shared_ptr<void>;

  template <class Step>
  static ErasedStep of(Step step) {
    ErasedStep erased;
    if constexpr (HasPreference<Step>) erased.preference_ = step.memory_preference();
    if constexpr (StepAsksScratch<Step>) erased.scratch_bytes_ = step.scratch_bytes();
    erased.step_ = std::make_shared<const Step>(std::move(step));
    erased.make_state_ = [](const void* self) -> State {
      return std::make_shared<StateOf<Step>>(static_cast<const Step*>(self)->make_state());
    };
    erased.run_ = [](const void* self, Request& request, void* state) {
      return static_cast<const Step*>(self)->run(request, *static_cast<StateOf<Step>*>(state));
    };
    return erased;
  }

  MemoryPreference memory_preference() const { return preference_; }
  std::uint64_t scratch_bytes() const { return scratch_bytes_; }
  State make_state() const { return make_state_(step_.get()); }
  Returned run(Request& request, State& state) const {
    return run_(step_.get(), request, state.get());
  }

 private:
  std::shared_ptr<const void> step_;
  State (*make_state_)(const void*) = nullptr;
  Returned (*run_)(const void*, Request&, void*) = nullptr;
  MemoryPreference preference_;
  std::uint64_t scratch_bytes_ = 0;
};

}  // namespace stepgraph::detail
