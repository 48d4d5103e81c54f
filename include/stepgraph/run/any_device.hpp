// A device of any type.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "stepgraph/core/compiler.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/device/ask.hpp"
#include "stepgraph/run/erased_device.hpp"

namespace stepgraph {
namespace detail {

/// Calls a device, and leaves what it returns or throws in the invocation's reply.
template <class Call>
STEPGRAPH_ALWAYS_INLINE inline bool reply_to(Invocation& invocation, const Call& call) {
#ifdef __cpp_exceptions
  try {
#endif
    auto result = call();
    if (!result) [[unlikely]] {
      invocation.reply->status = std::move(result).error();
      return false;
    }
    if constexpr (!std::is_same_v<decltype(result), Status>) {
      invocation.reply->fence = std::move(*result);
    }
    return true;
#ifdef __cpp_exceptions
  } catch (...) {
    invocation.reply->status = current_error(ErrorCode::device_failed);
    return false;
  }
#endif
}

/// A device's `run` takes an `Op` first; a prepared step's takes none.
template <class Runner, class... Op>
struct RunKernel {
  STEPGRAPH_ALWAYS_INLINE static auto run(Invocation& call) {
    const Runner& runner = *static_cast<const Runner*>(call.target);
    if constexpr (HasState<Runner>) {
      return runner.run(*static_cast<const Op*>(call.op)..., call.request,
                        *static_cast<StateOf<Runner>*>(call.state));
    } else {
      return runner.run(*static_cast<const Op*>(call.op)..., call.request);
    }
  }

  static bool invoke(Invocation& call) {
    return reply_to(call, [&call] { return run(call); });
  }

  static Result<std::shared_ptr<void>> make_state(const void* target) {
    using State = StateOf<Runner>;
    const Runner& runner = *static_cast<const Runner*>(target);
    if constexpr (std::is_same_v<decltype(runner.make_state()), State>) {
      return std::shared_ptr<void>(new State(runner.make_state()));  // It need not be movable.
    } else {
      Result<State> state = runner.make_state();
      if (!state) return std::move(state).error();
      return std::make_shared<State>(std::move(*state));
    }
  }

  static Kernel of(const Runner& runner) {
    Kernel kernel{.invoke = &invoke,
                  .target = &runner,
                  .fenced = !std::is_same_v<decltype(run(std::declval<Invocation&>())), Status>};
    if constexpr (HasState<Runner>) {
      kernel.make_state = &make_state;
      if constexpr (requires(StateOf<Runner>& state) { state.end_burst(); }) {
        kernel.end_burst = [](void* state) { static_cast<StateOf<Runner>*>(state)->end_burst(); };
      }
    }
    if constexpr (HasPreference<Runner>) kernel.needs.preference = runner.memory_preference();
    if constexpr (StepAsksScratch<Runner>) kernel.needs.scratch_bytes = runner.scratch_bytes();
    return kernel;
  }
};

template <class Op, class D>
class ErasedDeviceOf final : public ErasedDevice {
 public:
  ErasedDeviceOf(const D& device, std::shared_ptr<const void> owner)
      : device_(device), owner_(std::move(owner)) {}

  DeviceProfile profile() const override { return profile_of<Op>(device_); }

  void ask(const ErasedModel& model, std::size_t index, CostTable& costs,
           PrepareContext& context) const override {
    detail::ask(model_of(model), device_, index, costs, &context);
  }

  Result<Kernel> prepare([[maybe_unused]] const ErasedModel& model, [[maybe_unused]] StepIds ids,
                         [[maybe_unused]] PrepareContext& context) const override {
    if constexpr (StepDevice<D, Op>) {
      using Prepared = PreparedOf<D, Op>;
      StepModel<Op> step(model_of(model), ids.operations, ids.inputs, ids.outputs);
      Result<Prepared> prepared = device_.prepare(step, context);
      if (!prepared) return std::move(prepared).error();
      const auto owned = std::make_shared<Prepared>(std::move(*prepared));
      Kernel kernel = RunKernel<Prepared>::of(*owned);
      kernel.owner = owned;
      return kernel;
    } else if constexpr (OperationDevice<D, Op>) {
      return RunKernel<D, Op>::of(device_);
    } else {
      return Kernel();  // Never compiled: check_device() has said why.
    }
  }

  Result<std::vector<TensorType>> infer_output_types(const ErasedModel& model) const override {
    if constexpr (InfersTypes<D, Op>) {
      return device_.infer_output_types(model_of(model).source_model());
    } else {
      return ErasedDevice::infer_output_types(model);
    }
  }

  const MemorySpace* space() const override {
    if constexpr (HasOwnMemory<D>) {
      if (std::optional<Link>(device_.link())) return &device_.memory_space();
    }
    return nullptr;
  }

  Result<Memory> allocate([[maybe_unused]] u64 bytes, [[maybe_unused]] u32 bank) const override {
    if constexpr (AllocatesInBank<D>) {
      if (bank != none) return device_.allocate_in_bank(bytes, bank);
    }
    if constexpr (HasOwnMemory<D>) return device_.allocate(bytes);
    return Memory();
  }

  Kernel copier([[maybe_unused]] Direction direction) const override {
    if constexpr (CopiesWithin<D>) {
      if (direction == Direction::within) return copy_kernel<Direction::within>();
    }
    if constexpr (HasOwnMemory<D>) {
      return direction == Direction::upload ? copy_kernel<Direction::upload>()
                                            : copy_kernel<Direction::download>();
    }
    return {};
  }

  u64 stored_size(ElementType element, ShapeView shape) const override {
    if constexpr (HasStoredSize<D>) return device_.stored_size(element, shape);
    return byte_count(element, element_count(shape));
  }

 private:
  static const Model<Op>& model_of(const ErasedModel& model) {
    return *static_cast<const Model<Op>*>(model.typed());
  }

  template <Direction Way>
  static auto copy(Invocation& call) {
    const D& device = *static_cast<const D*>(call.target);
    if constexpr (Way == Direction::upload) {
      return device.upload(call.request);
    } else if constexpr (Way == Direction::download) {
      return device.download(call.request);
    } else {
      return device.copy_within(call.request);
    }
  }

  template <Direction Way>
  Kernel copy_kernel() const {
    return {
        .invoke =
            [](Invocation& call) { return reply_to(call, [&call] { return copy<Way>(call); }); },
        .target = &device_,
        .fenced = !std::is_same_v<decltype(copy<Way>(std::declval<Invocation&>())), Status>};
  }

  const D& device_;
  std::shared_ptr<const void> owner_;
};

using ErasedDevices = Vector<std::shared_ptr<const ErasedDevice>>;

}  // namespace detail

/// Holds a device, a `std::ref` to one or a `std::shared_ptr` to one, and costs nothing more for
/// each step than the device's own type does. Copies share the device. A `std::vector` of these
/// serves wherever a `DeviceSet` does at run time, and keeps each device's code in its own file.
template <class Op>
class AnyDevice {
 public:
  template <class Held>
    requires(!std::is_same_v<Held, AnyDevice> && detail::Named<detail::DeviceOf<Held>>)
  AnyDevice(Held device) {
    const auto owner = std::make_shared<Held>(std::move(device));
    erased_ = AnyDevice(detail::device_of(*owner), owner).erased_;
  }

  /// Refers to `device`, which `owner` keeps alive.
  template <class D>
  AnyDevice(const D& device, std::shared_ptr<const void> owner)
      : erased_(std::make_shared<detail::ErasedDeviceOf<Op, D>>(device, std::move(owner))) {}

  DeviceProfile profile() const { return erased_->profile(); }
  std::string name() const { return std::string(profile().name); }

  /// For the library.
  const std::shared_ptr<const detail::ErasedDevice>& erased() const { return erased_; }

 private:
  std::shared_ptr<const detail::ErasedDevice> erased_;
};

namespace detail {

template <class Op, class... Held>
std::vector<AnyDevice<Op>> erase(DeviceSet<Held...> devices) {
  const auto owner = std::make_shared<DeviceSet<Held...>>(std::move(devices));
  std::vector<AnyDevice<Op>> erased;
  for (std::size_t index = 0; index < owner->size(); ++index) {
    owner->visit(index, [&]<class D>(const D& device) {
      if constexpr (std::is_same_v<D, AnyDevice<Op>>) {
        erased.push_back(device);
      } else {
        erased.emplace_back(device, owner);
      }
    });
  }
  return erased;
}

}  // namespace detail
}  // namespace stepgraph
