// Short compiler messages for a type that is almost a device.
#pragma once

#include <type_traits>

#include "stepgraph/device/concepts.hpp"

namespace stepgraph {
namespace detail {

// A name is ambiguous in `Probe<T>` exactly when `T` has a member of that name, of any signature.
struct OptionalNames {
  int version, launch_cost, weight_capacity, supports_control_flow, scratch_bytes;
  int memory_preference, make_state, link, stored_size, memory_space, upload, download, prepare;
  int supports_model, in_place, host_cores, arena_capacity, allows_views, allocate_in_bank;
  int copy_within;
};
template <class T>
struct Probe : T, OptionalNames {};

#define STEPGRAPH_DECLARES(T, member) \
  (                                   \
      requires { &T::member; } ||     \
      !requires { &std::conditional_t<std::is_final_v<T>, OptionalNames, Probe<T>>::member; })

template <class T>
constexpr void check_runner() {
  static_assert(HasPreference<T> || !STEPGRAPH_DECLARES(T, memory_preference),
                "stepgraph: it must be `MemoryPreference memory_preference() const`");
  static_assert(HasState<T> || !STEPGRAPH_DECLARES(T, make_state),
                "stepgraph: it must be `State make_state() const`");
}

template <class D, class Op>
constexpr void check_running() {
  if constexpr (requires { typename PreparedOf<D, Op>; }) {
    using Step = PreparedOf<D, Op>;
    static_assert(Runs<Step>,
                  "stepgraph: what prepare() returns needs `Status run(Request&) const`, with a "
                  "last `State&` if it has make_state()");
    static_assert(StepAsksScratch<Step> || !STEPGRAPH_DECLARES(Step, scratch_bytes),
                  "stepgraph: on a step it must be `std::uint64_t scratch_bytes() const`");
    static_assert(OperationDevice<D, Op> || !STEPGRAPH_DECLARES(D, make_state),
                  "stepgraph: make_state() belongs on the step that prepare() returns");
    check_runner<Step>();
  } else if constexpr (STEPGRAPH_DECLARES(D, prepare)) {
    static_assert(
        !STEPGRAPH_DECLARES(D, prepare),
        "stepgraph: it must be `Result<Step> prepare(StepModel<Op>, PrepareContext&) const`");
  } else {
    static_assert(Runs<D, const Op&>,
                  "stepgraph: a device needs `Status run(const Op&, Request&) const`, with a last "
                  "`State&` if it has make_state(); or else prepare()");
    static_assert(!STEPGRAPH_DECLARES(D, supports_control_flow),
                  "stepgraph: a device with supports_control_flow() needs prepare()");
  }
}

template <class D, class Op>
constexpr void check_options() {
  static_assert(HasVersion<D> || !STEPGRAPH_DECLARES(D, version),
                "stepgraph: it must be `std::string_view version() const`");
  static_assert(HasLaunchCost<D> || !STEPGRAPH_DECLARES(D, launch_cost),
                "stepgraph: it must be `Cost launch_cost() const`");
  static_assert(HasCapacity<D> || !STEPGRAPH_DECLARES(D, weight_capacity),
                "stepgraph: it must be `std::uint64_t weight_capacity() const`");
  static_assert(HasHostCores<D> || !STEPGRAPH_DECLARES(D, host_cores),
                "stepgraph: it must be `std::uint32_t host_cores() const`");
  static_assert(AnswersControlFlow<D, Op> || !STEPGRAPH_DECLARES(D, supports_control_flow),
                "stepgraph: it must be `Support supports_control_flow(OperationView<Op>) const`");
  static_assert(AsksScratch<D, Op> || !STEPGRAPH_DECLARES(D, scratch_bytes),
                "stepgraph: it must be `std::uint64_t scratch_bytes(OperationView<Op>) const`");
  static_assert(AnswersInPlace<D, Op> || !STEPGRAPH_DECLARES(D, in_place),
                "stepgraph: it must be `InPlace in_place(OperationView<Op>) const`");
  static_assert(AnswersModel<D, Op> || !STEPGRAPH_DECLARES(D, supports_model),
                "stepgraph: it must be "
                "`Result<std::vector<Support>> supports_model(const Model<Op>&) const`");
  static_assert(HasLink<D> || !STEPGRAPH_DECLARES(D, link),
                "stepgraph: it must be `Link link() const`, or give `std::optional<Link>`");
  static_assert(HasStoredSize<D> || !STEPGRAPH_DECLARES(D, stored_size),
                "stepgraph: it must be `std::uint64_t stored_size(ElementType, ShapeView) const`");
  static_assert(HasArenaCapacity<D> || !STEPGRAPH_DECLARES(D, arena_capacity),
                "stepgraph: it must be `std::uint64_t arena_capacity() const`");
  static_assert(AnswersViews<D> || !STEPGRAPH_DECLARES(D, allows_views),
                "stepgraph: it must be `bool allows_views() const`");
  static_assert(AllocatesInBank<D> || !STEPGRAPH_DECLARES(D, allocate_in_bank),
                "stepgraph: it must be "
                "`Result<Memory> allocate_in_bank(std::uint64_t bytes, std::uint32_t bank) const`");
  static_assert(CopiesWithin<D> || !STEPGRAPH_DECLARES(D, copy_within),
                "stepgraph: it must be `Status copy_within(Request&) const`");
  static_assert(
      HasOwnMemory<D> || !((!HasSpace<D> && STEPGRAPH_DECLARES(D, memory_space)) ||
                           STEPGRAPH_DECLARES(D, upload) || STEPGRAPH_DECLARES(D, download)),
      "stepgraph: a device with its own memory needs link(), memory_space(), "
      "allocate(bytes), upload(Request&) and download(Request&), all const");
}

#undef STEPGRAPH_DECLARES

}  // namespace detail

/// True, or a compile error that names what `D` misses or has with the wrong signature.
template <class D, class Op>
constexpr bool check_device() {
  static_assert(detail::Named<D>, "stepgraph: a device needs `std::string_view name() const`");
  static_assert(detail::Answers<D, Op>,
                "stepgraph: a device needs `Support supports(OperationView<Op>) const`");
  detail::check_running<D, Op>();
  detail::check_runner<D>();
  detail::check_options<D, Op>();
  return true;
}

}  // namespace stepgraph
