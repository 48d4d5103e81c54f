// One run of one operation, step or copy.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>

#include "stepgraph/core/cost.hpp"
#include "stepgraph/device/argument.hpp"
#include "stepgraph/device/slot_calls.hpp"
#include "stepgraph/device/tensor.hpp"

namespace stepgraph {

class Fence;

/// A hint to devices that serve several executions.
enum class Priority : std::uint8_t { low, normal, high };

/// For each time that a loop is entered. Past either, the run fails with `ErrorCode::loop_limit`.
struct LoopLimits {
  std::uint64_t trips = 100'000'000;
  Duration time = Duration::from_microseconds(600e6);  ///< Ten minutes.
};

/// One run of one of a device's kernels, within a step.
struct KernelTime {
  std::string_view name{};  ///< By default, that of its operations.
  /// The `id()` of each operation that it computes: several if they are fused, and none for work
  /// of the device's own, such as a change of layout.
  std::span<const std::uint32_t> operations{};
  Duration start{};  ///< From when the device was called.
  Duration duration{};
};

namespace detail {

/// Takes what a device reports of one call in a timed run.
class CallTimes {
 public:
  Duration on_device{};
  bool is_profiled = false;

  virtual void add(const KernelTime& kernel) = 0;

 protected:
  ~CallTimes() = default;
};

/// A link in the list of those who want to hear that a run must stop.
struct StopListener {
  void (*stop)(StopListener&) = nullptr;
  StopListener* next = nullptr;
};

/// What the requests of one execution share.
class RunContext {
 public:
  LoopLimits loop_limits;
  Priority priority = Priority::normal;
  u64 burst = 0;
  u64 binding = 1;
  // A static plan has no clock and cannot be cancelled, so it leaves these null.
  Status (*check)(const RunContext&) = nullptr;
  Duration (*time_left)(const RunContext&) = nullptr;
  void (*listen)(const RunContext&, StopListener&, bool on) = nullptr;
};

inline Slot& empty_slot() {
  static constinit Slot slot;  // Never written.
  return slot;
}

struct RequestData {
  const Binding* inputs = nullptr;
  const Binding* outputs = nullptr;
  u32 input_count = 0;
  u32 output_count = 0;
  Slot* scratch = nullptr;
  const RunContext* context = nullptr;
  const Fence* after = nullptr;
  bool stable = false;  // Its tensors move only when the caller binds others.
  CallTimes* times = nullptr;
};

}  // namespace detail

/// What `Request::on_stop()` returns. Once it is destroyed, its function is not running.
template <class Function>
class [[nodiscard]] StopCallback : detail::StopListener {
 public:
  StopCallback(const detail::RunContext& context, Function function)
      : context_(context), function_(std::move(function)) {
    stop = [](StopListener& self) { static_cast<StopCallback&>(self).function_(); };
    if (context_.listen != nullptr) context_.listen(context_, *this, true);
  }
  StopCallback(const StopCallback&) = delete;
  StopCallback& operator=(const StopCallback&) = delete;
  ~StopCallback() {
    if (context_.listen != nullptr) context_.listen(context_, *this, false);
  }

 private:
  const detail::RunContext& context_;
  Function function_;
};

/// Inputs and outputs are in the order of the operation, or of the `StepModel`. A copy has one of
/// each. A device writes its outputs and its scratch, and nothing else.
class Request {
 public:
  constexpr explicit Request(const detail::RequestData& data) : data_(data) {}

  constexpr std::size_t input_count() const { return data_.input_count; }
  constexpr std::size_t output_count() const { return data_.output_count; }
  /// `position` is below the count.
  constexpr ConstTensor input(std::size_t position) const {
    return ConstTensor(data_.inputs[position]);
  }
  constexpr Tensor output(std::size_t position) const { return Tensor(data_.outputs[position]); }

  /// Gives an output its shape and the room for it. An output whose type is not fixed needs this,
  /// `report_output()` or `give_output()` in every run. Pass a failure on to the caller.
  Result<Tensor> resize_output(std::size_t position, const Shape& shape) {
    STEPGRAPH_TRY(give_shape(position, shape));
    if (output(position)) STEPGRAPH_TRY(detail::make_room(*data_.outputs[position].slot));
    return output(position);
  }

  /// Gives an output its shape, for a device that cannot ask for room while it runs. This fails
  /// with `ErrorCode::output_too_small` if the room that it has is too little. Report the other
  /// outputs too, and return that error: the library makes room, and runs the step again.
  Status report_output(std::size_t position, const Shape& shape) {
    STEPGRAPH_TRY(give_shape(position, shape));
    if (!output(position) || detail::has_room(*data_.outputs[position].slot)) return {};
    return Error(ErrorCode::output_too_small, "an output needs the shape ", shape);
  }

  /// Gives an output on the host its shape and its value, which is at the start of a memory that
  /// the device has allocated and will not write while anyone holds it. The library keeps that
  /// memory if it can, and otherwise copies from it.
  Status give_output(std::size_t position, const Shape& shape, const Memory& value) {
    STEPGRAPH_TRY(give_shape(position, shape));
    if (!output(position)) return {};
    detail::Slot& slot = *data_.outputs[position].slot;
    if (!value.is_on_host() || value.size() < slot.length) {
      return Error(ErrorCode::invalid_argument, "an output of shape ", shape, " needs ",
                   slot.length, " bytes on the host");
    }
    const bool may_move = slot.own_sizes != nullptr && slot.storage != nullptr;
    if (may_move && !is_in_an_input(value) && slot.storage->adopt(slot, value)) return {};
    STEPGRAPH_TRY(detail::make_room(slot));
    if (slot.length != 0 && slot.data == nullptr)
      return Error(ErrorCode::invalid_argument, "only an output on the host can be given");
    detail::copy_bytes(slot.data, value.data(), slot.length);
    return {};
  }

  /// The bytes that `scratch_bytes()` asked for. They hold nothing from one call to the next.
  Tensor scratch() const {
    static constexpr detail::OperandInfo info{};
    return Tensor({data_.scratch != nullptr ? data_.scratch : &detail::empty_slot(), &info});
  }

  /// An error once the run is cancelled or past its deadline. Long work should ask now and then.
  Status check() const {
    return data_.context->check != nullptr ? data_.context->check(*data_.context) : Status();
  }
  /// For work that cannot ask. While the result lives, `function()` is called once, from any
  /// thread, as soon as `check()` would fail. It must be brief, and not throw. Destroy the result
  /// before the call returns or its fence signals.
  template <class Function>
  StopCallback<Function> on_stop(Function function) const {
    return {*data_.context, std::move(function)};
  }

  /// Until the deadline.
  Duration time_left() const {
    const detail::RunContext& context = *data_.context;
    return context.time_left != nullptr ? context.time_left(context) : Duration::forever();
  }
  /// A device that runs a whole loop keeps to these.
  constexpr LoopLimits loop_limits() const { return data_.context->loop_limits; }
  constexpr Priority priority() const { return data_.context->priority; }

  /// While this stays the same and is not 0, the tensors have the places and shapes that they had
  /// in this execution's last run of this call, so what the device made for them is still good.
  constexpr std::uint64_t binding() const { return data_.stable ? data_.context->binding : 0; }
  /// Not 0 during a burst, and different for each burst of the execution.
  constexpr std::uint64_t burst() const { return data_.context->burst; }

  /// Only for a call that returns a fence. If this is not null, the device touches no tensor until
  /// it signals. If it fails, the device writes nothing, and fails its own fence.
  constexpr const Fence* after() const { return data_.after; }

  /// The time spent on the hardware itself, if the device knows it before it returns or signals.
  constexpr void report_device_time(Duration time) {
    if (data_.times != nullptr) data_.times->on_device = time;
  }
  /// Whether the run has `RunOptions::profile`, and this is a step of more than one operation.
  constexpr bool is_profiled() const { return data_.times != nullptr && data_.times->is_profiled; }
  /// For each kernel of a profiled step, from any thread, before the call returns or signals.
  void report_kernel_time(const KernelTime& kernel) {
    if (is_profiled()) data_.times->add(kernel);
  }

  /// For the library.
  constexpr detail::RequestData& data() { return data_; }

 private:
  Status give_shape(std::size_t position, ShapeView shape) {
    const detail::Binding& binding = data_.outputs[position];
    if (binding.info == nullptr) return {};
    if (!binding.info->rule.allows(shape)) {
      return detail::shape_not_allowed(shape, binding.info->rule);
    }
    return detail::set_shape(*binding.slot, shape);
  }

  bool is_in_an_input(const Memory& value) const {
    for (std::size_t i = 0; i < input_count(); ++i) {
      if (detail::intersect(detail::address_of(value.data()), value.size(),
                            detail::address_of(input(i).data()), input(i).length()))
        return true;
    }
    return false;
  }

  detail::RequestData data_;
};

}  // namespace stepgraph
