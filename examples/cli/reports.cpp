// What each command prints.
#include "reports.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <iomanip>
#include <nlohmann/json.hpp>

#include "console.hpp"
#include "files.hpp"
#include "stepgraph/report/dot.hpp"
#include "stepgraph/report/explain.hpp"
#include "stepgraph/report/html.hpp"

namespace cli {
namespace {

using Json = nlohmann::ordered_json;

void write_html(const sg::PlanView& plan, sg::HtmlOptions options, const Settings& settings) {
  if (settings.html.empty()) return;
  const std::filesystem::path file = settings.file;
  options.title =
      file.stem() == "model" ? file.parent_path().filename() / file.filename() : file.filename();
  write_file(settings.html, sg::plan_html(plan, options));
}

void print_json(const Json& json) {
  print(json.dump(-1, ' ', true, Json::error_handler_t::replace) + "\n");
}

/// JSON names a device as the user did. People see a described device's own name, not its path.
sg::PlanView for_people(const sg::ExecutionPlan& plan, std::vector<std::string> names) {
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (is_json(names[i].substr(0, names[i].rfind('#'))))
      names[i] = plan.costs().device(i).name.view();
  }
  return sg::PlanView(plan).with_device_names(names);
}

Json plan_json(const Planned& planned, const std::vector<std::string>& names,
               const sg::Ranking& ranking = {}) {
  Json json = sg::plan_json(sg::PlanView(planned.plan).with_device_names(names), ranking);
  json["cache_hit"] = planned.cache_hit;
  return json;
}

}  // namespace

void report_devices(const std::vector<ListedDevice>& devices, const Settings& settings) {
  Json list = Json::array();
  std::vector<std::vector<std::string>> rows{{"device", "default", "memory", "launch", "version"}};
  for (const auto& [name, profile, is_default] : devices) {
    Json& entry = list.emplace_back(
        Json{{"name", name}, {"available", profile.has_value()}, {"default", is_default}});
    if (!profile) {
      entry["reason"] = profile.error().message();
      rows.push_back({name, "no", "-", "-", "absent: " + profile.error().message()});
      continue;
    }
    const std::string version(profile->version.view());
    const double launch = profile->launch.time().microseconds();
    entry.update(
        Json{{"version", version}, {"launch_us", launch}, {"own_memory", bool(profile->link)}});
    rows.push_back({name, is_default ? "yes" : "no", profile->link ? "own" : "host",
                    text(launch, " us"), version});
  }
  settings.json ? print_json({{"devices", list}}) : print_table(rows);
}

void report_plan(const Planned& planned, const std::vector<std::string>& names,
                 const sg::Ranking& ranking, const Settings& settings) {
  progress("writing the report");
  const sg::PlanView plan = for_people(planned.plan, names);
  write_html(plan, {.missing = ranking}, settings);
  if (!settings.dot.empty()) write_file(settings.dot, sg::plan_dot(plan));
  if (settings.json) return print_json(plan_json(planned, names, ranking));
  sg::ExplainOptions options{.missing = ranking};
  if (settings.full) options.steps = options.reasons = SIZE_MAX;
  print(sg::explain(plan, options));
}

void write_timings(const Planned& planned, const DeviceList& devices,
                   std::span<const sg::Timing> timings, std::span<const sg::Timing> trace,
                   const Settings& settings) {
  write_html(for_people(planned.plan, devices.names), {.timings = timings}, settings);
  if (settings.trace.empty()) return;
  write_file(settings.trace, sg::chrome_trace(for_people(planned.plan, devices.names), trace));
}

void report_run(const Planned& planned, const DeviceList& devices, const RunResult& result,
                const Settings& settings) {
  const std::vector<double>& times = result.times_ms;
  const double median = (times[times.size() / 2] + times[(times.size() - 1) / 2]) / 2;
  const double startup = result.load_ms + result.compile_ms + result.first_run_ms;
  Json outputs = Json::array();
  std::vector<std::vector<std::string>> rows;
  for (const auto& [name, type] : result.outputs) {
    const std::vector<std::int64_t> shape(type.shape().begin(), type.shape().end());
    outputs.push_back({{"name", name}, {"type", name_of(type.element_type())}, {"shape", shape}});
    rows.push_back({text("output ", rows.size()), text(name, ": ", to_string(type))});
  }
  if (settings.json) {
    Json json = plan_json(planned, devices.names);
    json.update(Json{{"median_ms", median},
                     {"min_ms", times.front()},
                     {"max_ms", times.back()},
                     {"runs", times.size()},
                     {"startup_ms", startup},
                     {"load_ms", result.load_ms},
                     {"compile_ms", result.compile_ms},
                     {"first_run_ms", result.first_run_ms},
                     {"allocated_bytes", result.allocated_bytes},
                     {"fallbacks", result.fallbacks},
                     {"fallback_causes", result.fallback_causes},
                     {"outputs", outputs}});
    if (settings.streamed != 0)
      json.update(Json{{"inputs_per_s", result.inputs_per_s}, {"in_flight", result.in_flight}});
    return print_json(json);
  }
  rows.push_back({"start-up", text(in_ms(startup), ": ", in_ms(result.load_ms), " to load, ",
                                   in_ms(result.compile_ms), " to compile",
                                   planned.cache_hit ? " from the cache, " : ", ",
                                   in_ms(result.first_run_ms), " for the first run")});
  rows.push_back({"fallbacks", text(result.fallbacks)});
  rows.push_back({"median", times.size() == 1
                                ? in_ms(median) + ", of one warm run; --repeat N times more"
                                : text(in_ms(median), ", of ", times.size(), " warm runs from ",
                                       in_ms(times.front()), " to ", in_ms(times.back()))});
  if (settings.streamed != 0) {
    rows.push_back(
        {"stream", text(in_ms(1000 / result.inputs_per_s), " for each of ", settings.streamed,
                        " inputs, with ", result.in_flight, " in flight")});
  }
  print(sg::explain(for_people(planned.plan, devices.names),
                    {.steps = 0, .reasons = 0, .timings = result.timings}) +
        "\n");
  print_table(rows);
}

void report_cases(const std::vector<CaseResult>& cases, const Settings& settings) {
  const auto count = [&](std::string_view status) {
    return std::ranges::count(cases, status, &CaseResult::status);
  };
  if (count("failed") != 0) note(text(count("failed"), " of ", cases.size(), " cases failed"));
  if (!settings.json) {
    return print(text(count("passed"), " passed, ", count("failed"), " failed, ", count("skipped"),
                      " skipped\n"));
  }
  Json list = Json::array();
  for (const CaseResult& each : cases) {
    list.push_back({{"path", each.path},
                    {"status", each.status},
                    {"steps", each.steps},
                    {"fallbacks", each.fallbacks},
                    {"message", each.message}});
  }
  print_json({{"cases", list},
              {"passed", count("passed")},
              {"failed", count("failed")},
              {"skipped", count("skipped")}});
}

}  // namespace cli
