// A plan that runs from constant tables: no planner in the program, no heap, and direct calls.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>

#include "stepgraph/device/argument.hpp"
#include "stepgraph/device/check_device.hpp"
#include "stepgraph/static/static_runner.hpp"

namespace stepgraph {

namespace detail {

/// Whether `D` may be the device of that name. Only a `static constexpr` name can be checked.
template <class D>
constexpr bool may_be_named([[maybe_unused]] std::string_view name) {
  if constexpr (requires { std::bool_constant<std::string_view(D::name()).empty()>(); }) {
    return std::string_view(D::name()) == name;
  } else {
    return true;
  }
}

template <class Tables, class... Ds>
constexpr bool was_baked_for() {
  if constexpr (requires { Tables::devices; }) {
    std::size_t at = 0;
    return sizeof...(Ds) == Tables::devices.size() &&
           (may_be_named<Ds>(Tables::devices[at++]) && ...);
  } else {
    return true;
  }
}

}  // namespace detail

/// `Tables` is the type in a header that `bake()` wrote, and `Ds` are the devices that it was
/// given. Each runs single operations in the host's memory. There is no fallback, and no clock.
///
/// An instance holds the arena and the states, so it is both the plan and its one execution.
/// Not thread-safe.
template <class Tables, class... Ds>
class BakedPlan {
  using Op = typename Tables::Op;
  static_assert((check_device<Ds, Op>() && ...));
  static_assert((OperationDevice<Ds, Op> && ...) && !(detail::HasLink<Ds> || ...),
                "stepgraph: a static plan's devices need run(const Op&, Request&), and no link()");
  static_assert(detail::was_baked_for<Tables, Ds...>(),
                "stepgraph: these tables were baked for other devices, or for another order");

  using Plan = detail::Blueprint<Tables>;
  using Runner = detail::StaticRunner<Plan, Ds...>;
  static constexpr std::uint32_t inputs = Plan::inputs;
  static constexpr std::uint32_t outputs = Plan::outputs;
  static constexpr std::uint32_t states = detail::count(Plan::initial);
  static constexpr bool in_arena = Plan::has_arguments_in_arena;

 public:
  /// The temporaries, the devices' scratch, and the inputs and outputs if the options put them
  /// there. `sizeof` gives all the memory that an instance takes, but for the user's banks.
  static constexpr std::uint64_t arena_bytes = Plan::arena_bytes;
  static constexpr std::uint32_t input_count = inputs;
  static constexpr std::uint32_t output_count = outputs;

  /// If the options state `banks`, the user defines one of these for each, in any linker section.
  /// A run needs nothing there from an earlier one.
  template <std::size_t Index>
  using Bank = detail::StaticBank<Plan, Index>;
  /// Made from one of each, or a `SharedBank` for it, in order. They outlive the plan.
  using Banks = detail::UsersBanks<Plan>;

  BakedPlan()
    requires(!Plan::has_banks)
      : BakedPlan(Ds{}...) {}
  explicit BakedPlan(Ds... devices)
    requires(!Plan::has_banks)
      : runner_(std::move(devices)...) {
    reset_states();
  }
  explicit BakedPlan(Banks banks)
    requires(Plan::has_banks)
      : BakedPlan(banks, Ds{}...) {}
  BakedPlan(Banks banks, Ds... devices)
    requires(Plan::has_banks)
      : runner_(std::move(devices)..., banks) {
    reset_states();
  }

  // With the arguments in the arena: where an input is written before a run, and an output is
  // read after it. The tensor is valid as long as the plan.

  Result<Tensor> input_tensor(Argument input)
    requires in_arena
  {
    return tensor<Tensor>("input", input, 0, inputs);
  }
  Result<ConstTensor> output_tensor(Argument output)
    requires in_arena
  {
    return tensor<ConstTensor>("output", output, inputs, outputs);
  }

  // Otherwise these are as in `Execution`, except that every output needs a buffer of the caller's.

  template <detail::BorrowedRange Range>
    requires(!in_arena)
  Status set_input(Argument input, Range&& values, const Shape& shape) {
    return bind_input(input, detail::buffer_of(std::span(values)), &shape);
  }
  template <detail::BorrowedRange Range>
    requires(!in_arena)
  Status set_input(Argument input, Range&& values) {
    return bind_input(input, detail::buffer_of(std::span(values)), nullptr);
  }
  template <detail::BorrowedRange Range>
    requires(!in_arena)
  Status set_output(Argument output, Range&& buffer) {
    static_assert(!std::is_const_v<typename decltype(std::span(buffer))::element_type>,
                  "stepgraph: an output's buffer must be writable");
    return bind_output(output, detail::buffer_of(std::span(buffer)));
  }

  /// Of the loop limits, only the trips hold. After a failure the states are as they were.
  Status compute(const LoopLimits& loop_limits = {}) {
    if constexpr (!in_arena) {
      if (changed_) [[unlikely]]
        STEPGRAPH_TRY(check_bindings());
    }
    runner_.context.loop_limits = loop_limits;
    Status status = detail::guarded(ErrorCode::device_failed, [this] { return runner_.run(); });
    for (std::uint32_t i = 0; i != states && status; ++i) std::swap(current(i), next(i));
    return status;
  }

  /// The step that last returned an error.
  std::optional<std::uint32_t> failed_step() const {
    return runner_.failed_step == detail::none ? std::nullopt : std::optional(runner_.failed_step);
  }

  Result<Shape> output_shape(Argument output) const {
    const Result<std::uint32_t> index = find("output", output, inputs, outputs);
    if (!index) return index.error();
    const detail::Slot& slot = runner_.slots[inputs + *index];
    if (slot.sized) return slot.shape();
    return name(inputs + *index).error(ErrorCode::invalid_argument, "has no shape before a run");
  }

  template <class T = std::byte>
  Result<std::span<const T>> state(Argument which) {
    const Result<std::uint32_t> index = find("state", which, inputs + outputs, states);
    if (!index) return index.error();
    const detail::Slot& slot = current(*index);
    STEPGRAPH_TRY(detail::check_element(name(inputs + outputs + *index), slot.info->element,
                                        element_type_of<T>));
    return ConstTensor({&current(*index), slot.info}).template values<T>();
  }
  template <class Range>
  Status set_state(Argument which, const Range& values, const Shape& shape) {
    return write_state(which, detail::buffer_of(std::span(values)), &shape);
  }
  template <class Range>
  Status set_state(Argument which, const Range& values) {
    return write_state(which, detail::buffer_of(std::span(values)), nullptr);
  }
  void reset_states() { reset_each(std::make_integer_sequence<std::uint32_t, states>()); }

 private:
  static detail::ArgumentName name(std::uint32_t argument) {
    const std::string_view kind = argument < inputs ? "input" : "output";
    return {states != 0 && argument >= inputs + outputs ? "state" : kind, Plan::name(argument)};
  }
  static Result<std::uint32_t> find(std::string_view what, Argument argument, std::uint32_t first,
                                    std::uint32_t count) {
    return argument.find(what, count, [first](std::uint32_t i) { return Plan::name(first + i); });
  }

  template <class AnyTensor>
  Result<AnyTensor> tensor(std::string_view what, Argument argument, std::uint32_t first,
                           std::uint32_t count) {
    const Result<std::uint32_t> index = find(what, argument, first, count);
    if (!index) return index.error();
    detail::Slot& slot = runner_.slots[first + *index];
    return AnyTensor({&slot, slot.info});
  }

  detail::Slot& current(std::uint32_t index) {
    return runner_.slots[inputs + outputs + (2 * index)];
  }
  detail::Slot& next(std::uint32_t index) {
    return runner_.slots[inputs + outputs + (2 * index) + 1];
  }

  void bind(std::uint32_t index, detail::HostBuffer buffer) {
    runner_.slots[index].data = buffer.data;
    runner_.slots[index].capacity = buffer.bytes;
    bound_[index] = changed_ = true;
  }

  Status bind_input(Argument input, detail::HostBuffer buffer, const Shape* shape) {
    const Result<std::uint32_t> index = find("input", input, 0, inputs);
    if (!index) return index.error();
    detail::Slot& slot = runner_.slots[*index];
    const Result<Shape> actual = detail::check_value(name(*index), *slot.info, buffer, shape);
    if (!actual) return actual.error();
    bind(*index, buffer);
    return detail::set_shape(slot, *actual);
  }

  Status bind_output(Argument output, detail::HostBuffer buffer) {
    const Result<std::uint32_t> index = find("output", output, inputs, outputs);
    if (!index) return index.error();
    const detail::Slot& slot = runner_.slots[inputs + *index];
    STEPGRAPH_TRY(detail::check_buffer(name(inputs + *index), *slot.info, buffer));
    if (slot.info->fixed && buffer.bytes < slot.length)
      return detail::too_small(slot, buffer.bytes);
    bind(inputs + *index, buffer);
    return {};
  }

  template <std::uint32_t... State>
  void reset_each(std::integer_sequence<std::uint32_t, State...> /*states*/) {
    (reset<Plan::initial[State]>(current(State)), ...);
  }

  /// The state's type allows either shape.
  template <std::uint32_t Initial>
  static void reset(detail::Slot& slot) {
    if constexpr (Initial != detail::none) {
      (void)detail::set_shape(slot, Plan::infos[Initial].rule.sizes);
      detail::copy_bytes(slot.data, Plan::template constant_data<Initial>(), slot.length);
    } else {
      (void)detail::set_shape(slot, detail::least_shape(slot.info->rule));
      if (slot.length != 0) std::memset(slot.data, 0, static_cast<std::size_t>(slot.length));
    }
  }

  Status write_state(Argument which, detail::HostBuffer buffer, const Shape* shape) {
    const Result<std::uint32_t> index = find("state", which, inputs + outputs, states);
    if (!index) return index.error();
    detail::Slot& slot = current(*index);
    const Result<Shape> actual =
        detail::check_value(name(inputs + outputs + *index), *slot.info, buffer, shape);
    if (!actual) return actual.error();
    detail::copy_bytes(slot.data, buffer.data, buffer.bytes);
    return detail::set_shape(slot, *actual);
  }

  Status check_bindings() {
    for (std::uint32_t index = 0; index != inputs + outputs; ++index) {
      if (!bound_[index]) return name(index).error(ErrorCode::invalid_argument, "is not set");
      const detail::Slot& a = runner_.slots[index];
      if (runner_.holds(a.data, a.capacity)) {
        return name(index).error(ErrorCode::invalid_argument, "lies in the plan's own memory");
      }
      for (std::uint32_t other = 0; index >= inputs && other < index; ++other) {
        const detail::Slot& b = runner_.slots[other];
        if (detail::intersect(detail::address_of(a.data), a.capacity, detail::address_of(b.data),
                              b.capacity)) {
          return detail::shares_buffer(name(index), name(other));
        }
      }
    }
    changed_ = false;
    return {};
  }

  Runner runner_;
  std::array<bool, inputs + outputs> bound_{};
  bool changed_ = true;
};

}  // namespace stepgraph
