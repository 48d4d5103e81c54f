// The definitions for report/explain.hpp.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <vector>

#include "stepgraph/core/compiler.hpp"
#include "stepgraph/report/explain.hpp"  // NOLINT(misc-header-include-cycle)
#include "stepgraph/report/impl/replan.hpp"
#include "stepgraph/report/measured.hpp"
#include "stepgraph/report/reasons.hpp"

namespace stepgraph {
namespace detail::report {

inline std::string arena_words(ScheduleView schedule, std::optional<u32> device) {
  const u64 bytes = schedule.arena_bytes(device);
  const u64 over = bytes - (std::min)(bytes, schedule.arena_lower_bound(device));
  if (bytes == 0) return "empty";
  const u64 capacity = schedule.arena_capacity(device);
  std::string text =
      words(size_words(bytes), capacity == unlimited ? "" : " of " + size_words(capacity), ", ",
            over == 0 ? "at" : size_words(over) + " above", " its lower bound");
  const u32 banks = schedule.bank_count(device);
  if (banks > 8) return words(text, "; in ", banks, " allocations");
  for (u32 bank = 0; bank < banks && banks > 1; ++bank)
    text +=
        words(bank == 0 ? "; in banks of " : ", ", size_words(schedule.bank_bytes(bank, device)));
  return text;
}

STEPGRAPH_COLD inline std::string device_section(const PlanView& plan, const Usage& usage) {
  std::vector<Row> rows{{"device", "operations", "steps", "work", "copies", "copying", "weights"}};
  std::string arenas = words("  Arena on the host: ", arena_words(plan.schedule(), {}), ".\n");
  for (u32 device = 0; const DeviceUsage& used : usage.devices) {
    const std::string name = printable(plan.device_name(device), 60);
    rows.push_back({name, words(used.operations), words(used.steps), price_words(plan, used.work),
                    words(used.copies), price_words(plan, used.copying),
                    size_words(used.weight_bytes)});
    const std::optional<u32> holder = plan.costs().space(plan.costs().space_of(device)).device;
    if (plan.schedule().arena_bytes(device) != 0) {
      arenas += words("  Arena on ", name, ": ",
                      holder == device ? arena_words(plan.schedule(), device)
                                       : "shared with " + printable(plan.device_name(holder), 60),
                      ".\n");
    }
    ++device;
  }
  if (const std::optional<u32> most = plan.schedule().most_in_flight();
      most && plan.goal() == Goal::period)
    arenas += words("  The capacities hold ", counted(*most, "input"), " in flight.\n");
  return table(rows, "lrrrrrr") + "\n" + arenas;
}

STEPGRAPH_COLD inline std::string step_section(const PlanView& plan, std::size_t most) {
  const u32 total = plan.schedule().step_count();
  std::vector<Row> rows;
  for (u32 index = 0; index < total && index < most; ++index) {
    const Step step = plan.schedule().step(index);
    const bool executes = step.kind() == StepKind::execute;
    rows.push_back({words(index),
                    printable(executes ? plan.device_name(step.device()) : kind_name(step.kind())),
                    price_words(plan, plan.price(step.cost())), step_words(plan, step)});
  }
  if (rows.empty()) return {};
  return words("\nSteps\n", table(rows, "rlrl"),
               total > most ? words("  ... and ", total - most, " more\n") : "");
}

STEPGRAPH_COLD inline std::string reason_section(const PlanView& plan, const Usage& usage,
                                                 std::size_t most) {
  if (usage.devices.size() < 2 || usage.operations == 0 || most == 0) return {};
  std::string text = "\nWhy\n";
  Reason rest;
  for (std::size_t shown = 0; const Reason& reason : reasons_of(plan, usage)) {
    if (shown++ >= most) {
      for (const u32 id : reason.operations) rest.operations.push_back(id);
      rest.price += reason.price;
      continue;
    }
    text += words("  ", place_words(plan, reason), ", ", price_words(plan, reason.price), ": ",
                  label_words(plan.graph(), reason.operations), "\n");
    for (u32 device = 0; device < count(usage.devices); ++device) {
      if (device == reason.device) continue;
      text += words("    not ", printable(plan.device_name(device), 60), ": ",
                    verdict_words(plan, usage, reason, device), "\n");
    }
  }
  if (rest.operations.empty()) return text;
  return words(text, "  ... and ", price_words(plan, rest.price),
               " for other reasons: ", label_words(plan.graph(), rest.operations), "\n");
}

inline std::string missing_section(const PlanView& plan, const Ranking& ranking) {
  if (ranking.entries.empty() && ranking.complete) return {};
  std::string text = "\nMissing operations\n";
  for (const MissingOperations& each : ranking.entries) {
    text += words("  ", missing_words(plan, each), "\n");
  }
  return ranking.complete ? text : text + "  Time ran out before every choice was tried.\n";
}

}  // namespace detail::report

STEPGRAPH_DECL std::string explain(const PlanView& plan, const ExplainOptions& options) {
  namespace report = detail::report;
  const report::Usage usage(plan);
  const std::string bound = report::bound_words(plan, usage);
  return report::words(report::summary_words(plan, usage), ".\n", bound,
                       bound.empty() ? "\n" : "\n\n", report::device_section(plan, usage),
                       report::dynamic_section(plan, options.reasons),
                       report::step_section(plan, options.steps),
                       report::reason_section(plan, usage, options.reasons),
                       report::missing_section(plan, options.missing),
                       report::measured_section(plan, options.timings, options.kernels));
}

}  // namespace stepgraph
