// A plan that the C++ compiler makes: no planner in the program, no heap, and direct calls.
#pragma once

#include "stepgraph/model/model_builder.hpp"
#include "stepgraph/static/baked_plan.hpp"
#include "stepgraph/static/compiled_tables.hpp"

namespace stepgraph {

/// Efforts that a compiler gets through in seconds. Give these to `compile()` for the same
/// schedule.
constexpr ScheduleOptions static_options() {
  ScheduleOptions options;
  options.placement_effort = detail::least_effort;
  options.packing_effort = 100'000;
  return options;
}

/// `MakeModel` is a `constexpr` function that returns a `Model`, or the `Result` of `finish()`, and
/// `MakeOptions` one that returns `ScheduleOptions`. A default-constructed device of each type is
/// asked for support and costs during compilation. Not thread-safe.
template <auto MakeModel, auto MakeOptions, class... Ds>
class BasicStaticPlan
    : public BakedPlan<detail::CompiledTables<MakeModel, MakeOptions, Ds...>, Ds...> {
  using Tables = detail::CompiledTables<MakeModel, MakeOptions, Ds...>;

 public:
  using BakedPlan<Tables, Ds...>::BakedPlan;

  static constexpr ScheduleView schedule() {
    const auto& all = Tables::baked;
    return ScheduleView({all.steps, all.calls, all.slots, all.uses, all.ids, all.spaces, all.banks,
                         false, all.operand_slots, all.queues, all.prices});
  }
};

template <auto MakeModel, class... Ds>
using StaticPlan = BasicStaticPlan<MakeModel, static_options, Ds...>;

}  // namespace stepgraph
