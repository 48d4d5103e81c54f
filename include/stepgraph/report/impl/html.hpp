// The definitions for report/html.hpp: the page's data.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "stepgraph/core/compiler.hpp"
#include "stepgraph/report/html.hpp"  // NOLINT(misc-header-include-cycle)
#include "stepgraph/report/html_page.hpp"
#include "stepgraph/report/impl/json.hpp"

namespace stepgraph {
namespace detail::report {

/// Past this, a browser is slow and the picture says nothing more.
inline constexpr std::size_t most_drawn = 20'000;

/// In running order, each as [id, step, label, its first output, the ids of its producers].
STEPGRAPH_COLD inline Json drawn_operations(const PlanView& plan) {
  const GraphData& data = plan.graph().data();
  Json drawn = Json::array();
  for (u32 index = 0; index < plan.schedule().step_count(); ++index) {
    const Step step = plan.schedule().step(index);
    for (const u32 id : step.operations()) {
      if (drawn.size() == most_drawn) return drawn;
      const Operation operation = plan.graph().operation(id);
      Json producers = Json::array();
      for (const Operand input : operation.inputs()) {
        const u32 producer = input ? data.operands[input.id()].producer : none;
        if (producer != none) producers.push_back(producer);
      }
      const Operand output = operation.output(0);
      const std::string result =
          output ? words(operand_name(plan.graph(), output.id()), ": ", output.type()) : "";
      drawn.push_back(Json::array({id, index, printable(operation.label()), result, producers}));
    }
  }
  return drawn;
}

/// Each block is [first tick, end tick, offset, bytes, name, the device that made it].
STEPGRAPH_COLD inline Json drawn_bank(const PlanView& plan, const Usage& usage,
                                      std::optional<u32> device, u32 bank) {
  const ScheduleView schedule = plan.schedule();
  Json blocks = Json::array();
  for (u32 index = 0; index < schedule.location_count() && blocks.size() < most_drawn; ++index) {
    const Location at = schedule.location(index);
    if (at.kind() != LocationKind::static_temporary || at.device() != device || at.bank() != bank ||
        at.alias_of() || at.bytes() == 0 || at.first_tick() >= at.end_tick()) {
      continue;
    }
    const u32 producer = at.operand() ? plan.graph().data().operands[*at.operand()].producer : none;
    blocks.push_back(Json::array(
        {at.first_tick(), at.end_tick(), at.offset(), at.bytes(),
         operand_name(plan.graph(), at.operand()),
         plan.device_name(unless_none(producer == none ? none : usage.device_of[producer]))}));
  }
  return {{"name", plan.device_name(device)},
          {"bank", bank},
          {"banks", schedule.bank_count(device)},
          {"bytes", schedule.bank_bytes(bank, device)},
          {"bound", schedule.arena_lower_bound(device)},
          {"blocks", std::move(blocks)}};
}

/// Each is [step, start, duration], in microseconds. The calls of one run of a step are joined.
STEPGRAPH_COLD inline Json drawn_timings(const PlanView& plan, std::span<const Timing> timings) {
  Json drawn = Json::array();
  std::vector<std::size_t> latest(plan.schedule().step_count(), most_drawn);
  for (const Timing& timing : timings) {
    if (timing.is_kernel || timing.step >= latest.size()) continue;
    const Step step = plan.schedule().step(timing.step);
    const bool continues = timing.operation && step.end_tick() - step.first_tick() > 1 &&
                           *timing.operation != step.operations()[0];
    if (continues && latest[timing.step] < drawn.size()) {
      Json& bar = drawn[latest[timing.step]];
      bar[2] = (timing.start + timing.duration).microseconds() - bar[1].get<double>();
    } else if (drawn.size() < most_drawn) {
      latest[timing.step] = drawn.size();
      drawn.push_back(
          Json::array({timing.step, timing.start.microseconds(), timing.duration.microseconds()}));
    } else {
      break;
    }
  }
  return drawn;
}

/// The longest first, each as [step, operations, name, result, runs, measured, estimated].
STEPGRAPH_COLD inline Json drawn_kernels(const PlanView& plan, std::span<const Timing> timings) {
  Json drawn = Json::array();
  for (const Measured& each : measured_operations(plan, timings)) {
    if (drawn.size() == most_drawn) break;
    drawn.push_back(
        Json::array({each.step, each.operations, each.text, result_words(plan, each.operations),
                     each.runs, each.measured, each.estimated}));
  }
  return drawn;
}

STEPGRAPH_COLD inline Json page_data(const PlanView& plan, const HtmlOptions& options) {
  const Usage usage(plan);
  Json data = plan_json(plan, options.missing);
  data["title"] = options.title;
  data["summary"] = summary_words(plan, usage);
  data["bound"] = bound_words(plan, usage);
  data["overlaps"] = plan.goal() != Goal::sum || plan.schedule().overlaps();
  data["measured"] = drawn_timings(plan, options.timings);
  data["kernels"] = drawn_kernels(plan, options.timings);
  data["operations"] = drawn_operations(plan);
  data["most_drawn"] = most_drawn;
  for (u32 index = 0; Json& entry : data["steps"]) {
    const Step step = plan.schedule().step(index++);
    entry["text"] = step_words(plan, step);
    entry["cost"] = plan.price(step.cost()) * step.expected_runs();
    entry["end_tick"] = step.end_tick();
  }
  const ScheduleView schedule = plan.schedule();
  for (const SpaceRecord& space : schedule.records().spaces) {
    for (u32 bank = 0; bank < space.banks.size() && (space.device == none || space.bytes != 0);
         ++bank)
      data["arenas"].push_back(drawn_bank(plan, usage, unless_none(space.device), bank));
  }
  return data;
}

}  // namespace detail::report

STEPGRAPH_COLD STEPGRAPH_DECL std::string plan_html(const PlanView& plan,
                                                    const HtmlOptions& options) {
  namespace report = detail::report;
  std::string page(report::page_head);
  // With no `<` in it, no name can end the script element that holds the data.
  for (const char c : report::dump(report::page_data(plan, options))) {
    if (c == '<') {
      page += "\\u003c";
    } else {
      page += c;
    }
  }
  return page.append(report::page_tail);
}

}  // namespace stepgraph
