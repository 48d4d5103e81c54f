// Digests of seeded plans and packings. No call here draws twice among its arguments, since
// compilers evaluate those in different orders.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "random/trial.hpp"
#include "stepgraph/solve/pack.hpp"
#include "stepgraph/tune/cache/hash.hpp"

namespace systems {

namespace sg = stepgraph;
using sg::detail::tune::Hasher;
using sg::testing::Dice;

inline void add_schedule(Hasher& hasher, const sg::ExecutionPlan& plan) {
  const sg::detail::ScheduleSpans all = plan.schedule().records();
  for (const auto& step : all.steps) hasher.add(step.kind, step.device, step.part, step.start);
  for (const auto& call : all.calls) hasher.add(call.kind, call.operation, call.target);
  for (const auto& slot : all.slots) hasher.add(slot.kind, slot.operand, slot.alias, slot.bytes);
  for (const auto& slot : all.slots) hasher.add(slot.space.value(), slot.bank, slot.offset);
  for (const auto& use : all.uses) hasher.add(use.slot);
  hasher.add_all(all.ids).add(all.prices.sum, all.prices.latency, all.prices.period);
  hasher.add(plan.schedule().estimate().time().picoseconds());
  using sg::detail::Goal;
  for (const Goal goal : {Goal::sum, Goal::latency, Goal::period}) {
    hasher.add(sg::detail::lower_bound(plan.graph().data(), plan.costs(), sg::Objective::latency,
                                       goal, all.slots));
  }
}

/// One model on devices with capacities, for each objective, with and without a limit on the host.
inline void add_plans(Hasher& hasher, Dice& dice) {
  const auto model =
      sg::testing::random_model(dice, {.operations = dice.one_in(4) ? 60 : 16}).model;
  sg::Devices<sg::testing::TestOp> devices;
  for (int left = dice.between(2, 4); left > 0; --left) {
    auto options = sg::testing::random_device_options(dice, std::to_string(left), left == 1);
    options.cost = options.cost + sg::Duration::from_picoseconds(dice.below(1'000'000));
    devices.push_back(sg::testing::TestDevice(options).device());
  }
  for (const sg::Objective objective :
       {sg::Objective::latency, sg::Objective::energy, sg::Objective::throughput}) {
    sg::CompileOptions options{.schedule = {.objective = objective,
                                            .overlap = dice.one_in(2),
                                            .placement_effort = 20'000,
                                            .packing_effort = 20'000}};
    if (dice.one_in(3)) options.schedule.banks = {dice.below(200), sg::unlimited};
    const auto add_plan = [&] {
      sg::Result<sg::ExecutionPlan> plan = sg::compile(model, devices, options);
      if (plan) add_schedule(hasher, *plan);
      if (!plan) hasher.add_all(plan.error().message());
      return plan;
    };
    const sg::Result<sg::ExecutionPlan> plan = add_plan();
    if (!plan || !options.schedule.banks.empty() || !dice.one_in(3)) continue;
    options.schedule.arena_limit = plan->schedule().bank_bytes(0) * 7 / 8;
    (void)add_plan();
  }
}

/// Few sizes, so that there are many ties, and in some problems far above 4 GiB.
inline void add_packing(Hasher& hasher, Dice& dice) {
  const std::uint64_t unit = dice.one_in(3) ? std::uint64_t{1} << 31U : 16;
  std::vector<sg::Buffer> buffers;
  for (int left = dice.between(5, 60); left > 0; --left) {
    const std::uint64_t born = dice.below(30);
    buffers.push_back({.lower = born,
                       .upper = born + 1 + dice.below(10),
                       .size = unit * (1 + dice.below(9)),
                       .alignment = dice.one_in(4) ? 48U : 1U,
                       .uses = dice.below(4)});
  }
  const std::vector<std::uint64_t> banks(dice.below(3), 12 * unit);
  const std::uint64_t capacity = dice.one_in(2) ? sg::unlimited : 40 * unit;
  const sg::Packing packing =
      sg::pack(buffers, {.capacity = capacity, .effort = 50'000, .banks = banks}).value();
  hasher.add_all(packing.offsets()).add_all(packing.banks()).add(packing.outcome());
}

inline std::string digests(std::uint64_t seed) {
  Dice dice(seed);
  Hasher plans;
  add_plans(plans, dice);
  Hasher packing;
  add_packing(packing, dice);
  using sg::detail::tune::to_hex;
  return "seed " + std::to_string(seed) + ": plans " + to_hex(plans.digest()) + ", packing " +
         to_hex(packing.digest());
}

}  // namespace systems
