// What makes a type a device. There is no base class. The smallest one is:
//
//   struct Cpu {
//     std::string_view name() const;
//     Support supports(OperationView<Op>) const;
//     Status run(const Op&, Request&) const;
//   };
//
// A device that takes whole steps has this in place of `run`:
//
//     Result<Step> prepare(StepModel<Op>, PrepareContext&) const;   // or just `Step`
//
// where `Step` is any movable type with `Status run(Request&) const`. The device, the model and the
// `StepModel` outlive it. Many executions may call a device or a step at once.
//
// Optional, on a device:
//
//     std::string_view version() const;       Without it, no compiled step is cached.
//     Cost launch_cost() const;               Paid for each step.
//     std::uint64_t weight_capacity() const;  In bytes.
//     std::uint64_t arena_capacity() const;   In bytes, for all that a run keeps in its memory.
//     std::uint32_t host_cores() const;       How many of the host's cores it keeps busy. Devices
//                                             that compete for them share a queue.
//     Support supports_control_flow(OperationView<Op>) const;   For a whole `If` or `While`, all
//                                                               trips included. Needs `prepare`.
//     std::uint64_t scratch_bytes(OperationView<Op>) const;     Beside `run`.
//     InPlace in_place(OperationView<Op>) const;                Beside `run`. By default, refused.
//     Result<std::vector<Support>> supports_model(const Model<Op>&) const;
//         For every operation at once, by `Operation::id()`, control flow included. The library
//         then calls neither `supports` nor `supports_control_flow`, and the device needs neither.
//         It may take a last `PrepareContext&`, to keep in a cache what is slow to find out.
//
// Optional, on a device or on a prepared step:
//
//     MemoryPreference memory_preference() const;
//     State make_state() const;    Or `Result<State>`. One for each execution, which `run` takes as
//                                  a last argument `State&`. It may have `void end_burst()`.
//     std::uint64_t scratch_bytes() const;    On a prepared step.
//
// A device with its own memory has all of:
//
//     Link link() const;                      Alone, or with the next, it is enough for planning.
//                                             Or `std::optional<Link>`: an instance that gives none
//                                             works on the host, and is asked none of the rest.
//     const MemorySpace& memory_space() const;    Devices that give the same one share it.
//     Result<Memory> allocate(std::uint64_t bytes) const;
//     Status upload(Request&) const;          The output has its shape already.
//     Status download(Request&) const;
//
// and may have:
//
//     std::uint64_t stored_size(ElementType, ShapeView) const;   For a layout of its own.
//     bool allows_views() const;    Whether a tensor's bytes are the same in any shape. By default,
//                                   they are unless it has `stored_size`.
//     Result<Memory> allocate_in_bank(std::uint64_t bytes, std::uint32_t bank) const;
//     Status copy_within(Request&) const;     Without it, such a copy goes through the host.
//
// `run` and the copies may return `Result<Fence>` in place of `Status`: see
// `Request::after()`. Outputs must have their shapes by the time that the fence signals.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "stepgraph/core/support.hpp"
#include "stepgraph/device/prepare_context.hpp"
#include "stepgraph/device/request.hpp"
#include "stepgraph/model/model.hpp"

namespace stepgraph {

class MemorySpace;

namespace detail {

template <class T>
struct Unwrapped {
  using Type = T;
};
template <class T>
struct Unwrapped<Result<T>> {
  using Type = T;
};

template <class T>
concept Outcome = std::same_as<T, Status> || std::same_as<T, Result<Fence>>;

template <class T>
concept HasState = requires(const T& runner) { runner.make_state(); };

template <HasState T>
using StateOf = typename Unwrapped<decltype(std::declval<const T&>().make_state())>::Type;

/// Whether `runner.run(arguments..., request[, state])` is well formed.
template <class T, class... Arguments>
concept Runs =
    (!HasState<T> && requires(const T& runner, Request& request, Arguments... arguments) {
      { runner.run(arguments..., request) } -> Outcome;
    }) || requires(const T& runner, Request& request, StateOf<T>& state, Arguments... arguments) {
      { runner.run(arguments..., request, state) } -> Outcome;
    };

template <class D, class Op>
using PreparedOf = typename Unwrapped<decltype(std::declval<const D&>().prepare(
    std::declval<StepModel<Op>&>(), std::declval<PrepareContext&>()))>::Type;

template <class D>
concept Named = requires(const D& device) { std::string_view(device.name()); };

template <class D, class Op>
concept AnswersOperation = requires(const D& device, OperationView<Op> operation) {
  { device.supports(operation) } -> std::convertible_to<Support>;
};

template <class D, class Op, class... Context>
concept AnswersModelWith = requires(const D& device, const Model<Op>& model, Context&... context) {
  { device.supports_model(model, context...) } -> std::convertible_to<Result<std::vector<Support>>>;
};

template <class D, class Op>
concept AnswersModel = AnswersModelWith<D, Op> || AnswersModelWith<D, Op, PrepareContext>;

template <class D, class Op>
concept Answers = AnswersOperation<D, Op> || AnswersModel<D, Op>;

template <class D, class Op>
concept AnswersInPlace = requires(const D& device, OperationView<Op> operation) {
  { device.in_place(operation) } -> std::same_as<InPlace>;
};

template <class D, class Op>
concept AnswersControlFlow = requires(const D& device, OperationView<Op> operation) {
  { device.supports_control_flow(operation) } -> std::convertible_to<Support>;
};

template <class D, class Op>
concept AsksScratch = requires(const D& device, OperationView<Op> operation) {
  { device.scratch_bytes(operation) } -> std::convertible_to<std::uint64_t>;
};

/// For the importer: the types of the outputs of an operation that it has no rule for.
template <class D, class Op>
concept InfersTypes = requires(const D& device, StepModel<Op> step) {
  { device.infer_output_types(step) } -> std::same_as<Result<std::vector<TensorType>>>;
};

template <class T>
concept StepAsksScratch = requires(const T& step) {
  { step.scratch_bytes() } -> std::convertible_to<std::uint64_t>;
};

template <class T>
concept HasPreference = requires(const T& runner) {
  { runner.memory_preference() } -> std::convertible_to<MemoryPreference>;
};

template <class D>
concept HasVersion = requires(const D& device) { std::string_view(device.version()); };

template <class D>
concept HasLaunchCost = requires(const D& device) {
  { device.launch_cost() } -> std::convertible_to<Cost>;
};

template <class D>
concept HasCapacity = requires(const D& device) {
  { device.weight_capacity() } -> std::convertible_to<std::uint64_t>;
};

template <class D>
concept HasArenaCapacity = requires(const D& device) {
  { device.arena_capacity() } -> std::convertible_to<std::uint64_t>;
};

template <class D>
concept HasHostCores = requires(const D& device) {
  { device.host_cores() } -> std::convertible_to<std::uint32_t>;
};

template <class D>
concept HasLink = requires(const D& device) {
  { device.link() } -> std::convertible_to<std::optional<Link>>;
};

template <class D>
concept HasStoredSize = requires(const D& device, ElementType element, ShapeView shape) {
  { device.stored_size(element, shape) } -> std::convertible_to<std::uint64_t>;
};

template <class D>
concept AnswersViews = requires(const D& device) {
  { device.allows_views() } -> std::same_as<bool>;
};

template <class D>
concept AllocatesInBank = requires(const D& device) {
  {
    device.allocate_in_bank(std::uint64_t{}, std::uint32_t{})
  } -> std::convertible_to<Result<Memory>>;
};

template <class D>
concept CopiesWithin = requires(const D& device, Request& request) {
  { device.copy_within(request) } -> Outcome;
};

template <class D>
concept HasSpace = HasLink<D> && requires(const D& device) {
  { device.memory_space() } -> std::same_as<const MemorySpace&>;
};

template <class D>
concept HasOwnMemory = HasSpace<D> && requires(const D& device, Request& request) {
  { device.allocate(std::uint64_t{}) } -> std::convertible_to<Result<Memory>>;
  { device.upload(request) } -> Outcome;
  { device.download(request) } -> Outcome;
};

}  // namespace detail

/// The library calls `run` for each operation, and plans the memory between them.
template <class D, class Op>
concept OperationDevice = detail::Named<D> && detail::Answers<D, Op> && detail::Runs<D, const Op&>;

template <class D, class Op>
concept StepDevice =
    detail::Named<D> && detail::Answers<D, Op> && detail::Runs<detail::PreparedOf<D, Op>>;

/// To learn what a type misses, write `static_assert(check_device<D, Op>())`.
template <class D, class Op>
concept Device = OperationDevice<D, Op> || StepDevice<D, Op>;

}  // namespace stepgraph
