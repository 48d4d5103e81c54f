// Operations that run in the same place for the same reasons, gathered and put into words.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "stepgraph/core/compiler.hpp"
#include "stepgraph/report/bottleneck.hpp"
#include "stepgraph/report/lost_sizes.hpp"
#include "stepgraph/report/verdicts.hpp"

namespace stepgraph::detail::report {

struct Reason {
  u32 device = none;  // `none` for control flow that the library interprets.
  std::vector<u32> operations{};
  double price = 0;
  // For each device.
  std::vector<Verdict> verdicts{};  // Summed over the operations.
  std::vector<std::vector<u32>>
      unfixed{};  // The operands whose sizes it wants, if it refuses for that.
  std::vector<std::string> size_refusals{};  // Its words about those.
};

/// A refusal without the operation's label at its end, so that "does not run Mul" and "does not run
/// Div" count as one.
inline std::string_view stem_of(const Verdict& verdict, std::string_view label) {
  const bool ends =
      verdict.cause == Cause::unsupported && verdict.detail.ends_with(words(" ", label));
  return verdict.detail.substr(0, verdict.detail.size() - (ends ? label.size() : 0));
}

/// The dearest first.
STEPGRAPH_COLD inline std::vector<Reason> reasons_of(const PlanView& plan, const Usage& usage) {
  const std::vector<std::vector<Verdict>> verdicts = verdicts_of(plan, usage);
  std::vector<Reason> reasons;
  std::map<std::string, std::size_t> known;
  LostSizes lost(plan.graph(), LostSizes::What::size);
  for (u32 id = 0; id < plan.graph().operation_count(); ++id) {
    if (usage.step_of[id] == none) continue;
    std::string key;
    std::vector<u32> unfixed;
    for (const std::vector<Verdict>& of_device : verdicts) {
      const Verdict& verdict = of_device[id];
      const std::string_view stem = stem_of(verdict, plan.graph().operation(id).label());
      // Refusals for want of a size count as one if it was lost in the same way.
      unfixed.push_back(
          verdict.cause == Cause::unsupported ? unfixed_operand(plan.graph(), id, stem) : none);
      const std::string part = unfixed.back() != none
                                   ? "?" + lost.kind_of(unfixed.back())
                                   : words(static_cast<u32>(verdict.cause), ",", stem);
      key += words(part.size(), ",", part);
    }
    const auto [entry, is_new] = known.emplace(key, reasons.size());
    if (is_new) reasons.push_back({.device = usage.device_of[id]});
    Reason& reason = reasons[entry->second];
    reason.operations.push_back(id);
    if (reason.device != none) {
      reason.price += plan.price(plan.costs().cost(id, reason.device)) *
                      plan.schedule().step(usage.step_of[id]).expected_runs();
    }
    reason.verdicts.resize(verdicts.size());
    reason.unfixed.resize(verdicts.size());
    for (std::size_t device = 0; device < verdicts.size(); ++device) {
      const Verdict& one = verdicts[device][id];
      Verdict& sum = reason.verdicts[device];
      sum = {one.cause, one.detail, sum.there + one.there, sum.overhead + one.overhead,
             one.shortage};
      if (unfixed[device] != none) reason.unfixed[device].push_back(unfixed[device]);
    }
  }
  for (Reason& reason : reasons) {
    for (std::size_t device = 0; const std::vector<u32>& operands : reason.unfixed) {
      const std::string_view text = verdicts[device++][reason.operations[0]].detail;
      reason.size_refusals.push_back(operands.empty() ? "" : lost.refusal(text, operands));
    }
  }
  std::ranges::sort(reasons, {},
                    [](const Reason& each) { return std::pair(-each.price, each.operations[0]); });
  return reasons;
}

inline std::string_view cause_name(Cause cause) {
  constexpr std::array<std::string_view, 13> names{
      "chosen",      "unsupported", "pinned", "group",       "no_room", "slower",  "overhead",
      "passed_over", "priority",    "random", "interpreted", "balance", "capacity"};
  return names[static_cast<std::size_t>(cause)];
}

/// The device's own words, with the commonest labels in place of one.
inline std::string refusal_words(Graph graph, const Reason& reason, const Verdict& verdict) {
  const std::string_view stem = stem_of(verdict, graph.operation(reason.operations.back()).label());
  if (stem == verdict.detail) return printable(stem);
  std::vector<std::string> labels;
  for (const auto& [label, count] : count_labels(graph, reason.operations)) {
    labels.emplace_back(labels.size() < 4 ? label : "the others");
    if (labels.size() == 5) break;
  }
  return printable(stem) + list_words(labels, " or ");
}

inline std::string shortage_words(const Shortage& shortage) {
  std::vector<std::string> alive;
  for (const Shortage::Operand& each : shortage.peak) {
    if (alive.size() == 4) break;
    alive.push_back(words(tail_of(each.name), " (", size_words(each.bytes), ")"));
  }
  if (alive.size() < shortage.peak.size())
    alive.push_back(words(shortage.peak.size() - alive.size(), " more"));
  return words("no room in its ", shortage.capacity, " bytes for operands; ", shortage.enough,
               " would be enough. Alive at the peak: ", list_words(alive, " and "));
}

/// Why `device` does not run these operations.
inline std::string verdict_words(const PlanView& plan, const Usage& usage, const Reason& reason,
                                 u32 device) {
  const Verdict& verdict = reason.verdicts[device];
  const bool energy = plan.objective() == Objective::energy;
  const std::string there = price_words(plan, verdict.there);
  const std::string saved = price_words(plan, (std::max)(reason.price - verdict.there, 0.0));
  const std::string overhead = price_words(plan, (std::max)(verdict.overhead, 0.0));
  switch (verdict.cause) {
    case Cause::unsupported:
      if (!reason.size_refusals[device].empty())
        return "unsupported: " + reason.size_refusals[device];
      return "unsupported: " + refusal_words(plan.graph(), reason, verdict);
    case Cause::pinned:
      return printable(verdict.detail);
    case Cause::group:
      return words("in a group with ", printable(verdict.detail, 40), ", which cannot go there");
    case Cause::no_room:
      return words("no room: ", size_words(usage.weights.extra(reason.operations, device)),
                   " of weights, and it holds ", size_words(usage.devices[device].weight_bytes),
                   " of its ", size_words(plan.costs().device(device).weight_capacity));
    case Cause::capacity:
      return shortage_words(*verdict.shortage);
    case Cause::slower:
      if (verdict.there <= reason.price) return words("no better: ", there, " there too");
      return words(energy ? "takes more energy: " : "slower: ", there, " there");
    case Cause::overhead:
      return words("would save ", saved, ", but add ", overhead, " of copies and launches");
    case Cause::passed_over:
      return words("might save ", saved, " for ", overhead,
                   " of copies and launches, but the search or a measurement chose otherwise");
    case Cause::priority:
      return device > reason.device ? "lower in priority" : "given up to fit groups or weights";
    case Cause::random:
      return "not drawn at random";
    case Cause::interpreted:
      return "could take it whole, but its graphs were placed on their own";
    case Cause::balance:
      return words(there, " there, but no shorter ", goal_name(plan),
                   " was found that way; its queue has ",
                   price_words(plan, usage.queue_loads[plan.costs().queue(device)]), " to do");
    default:
      return {};
  }
}

inline std::string place_words(const PlanView& plan, const Reason& reason) {
  return reason.device == none ? "interpreted" : printable(plan.device_name(reason.device), 60);
}

/// As in "If npu also ran Mul and Sigmoid, 41 steps would become 3, and 33 ms would become 9 ms."
inline std::string missing_words(const PlanView& plan, const MissingOperations& missing) {
  const u32 steps = plan.schedule().step_count();
  const std::string fewer =
      steps == missing.step_count
          ? ""
          : words(counted(steps, "step"), " would become ", missing.step_count, ", and ");
  return words("If ", printable(plan.device_name(missing.device), 60), " also ran ",
               list_words(missing.labels, " and "), ", ", fewer,
               price_words(plan, plan.price(plan.estimate())), " would become ",
               price_words(plan, plan.price(missing.estimate)), ".");
}

inline std::string summary_words(const PlanView& plan, const Usage& usage) {
  const bool random = plan.placement() == Placement::random;
  const std::string sum = price_words(plan, plan.price(plan.schedule().estimate()));
  const std::string times = words(
      "a period of ", price_words(plan, plan.schedule().period().microseconds()), ", a latency of ",
      price_words(plan, plan.schedule().latency().microseconds()), " and a sum of ", sum);
  return words(counted(usage.operations, "operation"), " in ",
               counted(plan.schedule().step_count(), "step"), ", placed ", random ? "at " : "by ",
               placement_name(plan.placement()), ", estimated at ",
               plan.goal() == Goal::sum ? sum : times);
}

}  // namespace stepgraph::detail::report
