// Making plans, and the command `plan`.
#include "planning.hpp"

#include <algorithm>
#include <chrono>

#include "console.hpp"
#include "files.hpp"
#include "problem.hpp"
#include "reports.hpp"
#include "stepgraph/compile/compile.hpp"
#include "stepgraph/report/missing.hpp"
#include "values.hpp"

#ifdef STEPGRAPH_HAS_TFLITE
#include "stepgraph/tflite/int8_device.hpp"
#include "stepgraph/tflite/load.hpp"
#endif

namespace cli {
namespace {

using Names = std::vector<std::string>;

sg::ScheduleOptions schedule_options(const Settings& settings) {
  sg::ScheduleOptions options{.objective = settings.objective == "energy" ? sg::Objective::energy
                                           : settings.objective == "throughput"
                                               ? sg::Objective::throughput
                                               : sg::Objective::latency,
                              .overlap = settings.overlap,
                              .views = !settings.no_views,
                              .in_place = !settings.no_in_place,
                              .reorder = !settings.no_reorder,
                              .arena_limit = settings.arena_limit.value_or(sg::unlimited)};
  const std::string_view rule = settings.placement;
  const std::string_view random = "random:";
  if (rule == "priority") {
    options.placement = sg::Placement::priority;
  } else if (rule.starts_with(random) && to_number(rule.substr(random.size()))) {
    options.placement = sg::Placement::random;
    options.seed = *to_number(rule.substr(random.size()));
  } else if (rule != "cost") {
    bad_input("--placement takes cost, priority or random:SEED, not '", rule, "'");
  }
  return options;
}

/// By the name that the user gave it, or by its own.
template <class Devices>
std::size_t find_device(const Devices& devices, const Names& names, const std::string& name,
                        std::string_view option) {
  const auto given = std::ranges::find(names, name);
  if (given != names.end()) return static_cast<std::size_t>(given - names.begin());
  std::string known;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (devices[i].name() == name) return i;
    known += (i == 0 ? "" : ", ") + names[i];
  }
  bad_input(option, ": no device in use is named '", name, "'; there are ", known);
}

template <class Op>
bool is_from_file(sg::OperationView<Op> /*op*/) {
  return true;
}

/// An `If` that the importer added has a condition that it added.
bool is_from_file(sg::OperationView<sg::onnx::Op> op) {
  if (op.kind() == sg::OperationKind::ordinary) return !op->definition().is_added;
  const auto condition =
      op.kind() == sg::OperationKind::if_then_else ? op.producer(0) : std::nullopt;
  return !condition || condition->label() != "Cast" || is_from_file(*condition);
}

/// Each rule is `INDEX=DEVICE` or `TYPE=DEVICE`.
template <class Op, class Devices>
std::vector<sg::OperationOnDevice> resolve(const Names& rules, std::string_view option,
                                           const sg::Model<Op>& model, const Devices& devices,
                                           const Names& names) {
  std::vector<sg::OperationOnDevice> resolved;
  for (const std::string& rule : rules) {
    const auto [which, name] = split_pair(rule, option, "OPERATION=DEVICE");
    const std::size_t device = find_device(devices, names, name, option);
    const std::optional<std::uint64_t> index = to_number(which);
    const std::size_t before = resolved.size();
    for (std::uint32_t id = 0; id < model.graph().operation_count(); ++id) {
      const sg::OperationView<Op> operation = model.operation(id);
      if (index ? id != *index : operation.label() != which) continue;
      if (is_from_file(operation)) {
        resolved.push_back({operation.source(), device});
      } else if (index) {
        bad_input(option, ": operation ", id, " is the importer's own ", operation.label(),
                  ", and not the file's");
      }
    }
    if (resolved.size() == before) bad_input(option, ": the model has no operation '", which, "'");
  }
  return resolved;
}

bool is_argument(sg::Graph graph, std::string_view name) {
  for (std::size_t i = 0; i < graph.outputs().size(); ++i) {
    if (graph.output_name(i) == name) return true;
  }
  for (const sg::Operand input : graph.inputs()) {
    if (input.name() == name) return true;
  }
  return false;
}

template <class Op, class Devices>
sg::CompileOptions compile_options(const Settings& settings, const sg::Model<Op>& model,
                                   const Devices& devices, const Names& names) {
  sg::CompileOptions options{.schedule = schedule_options(settings),
                             .fallback = !settings.no_fallback};
  options.schedule.pinned = resolve(settings.pins, "--pin", model, devices, names);
  options.schedule.forbidden = resolve(settings.bans, "--forbid", model, devices, names);
  for (const std::string& rule : settings.residents) {
    const auto [name, device] = split_pair(rule, "--resident", "NAME=DEVICE");
    if (!is_argument(model.graph(), name))
      bad_input("--resident: the model has no input or output '", name, "'");
    options.schedule.resident.push_back({name, find_device(devices, names, device, "--resident")});
  }
  return options;
}

/// A ranking depends on the clock, so JSON has one only on request.
void rank_and_report(const Planned& planned, const Names& names, const Settings& settings) {
  const double usual = settings.json && settings.html.empty() ? 0 : 1;
  const std::chrono::duration<double> limit(settings.rank_seconds.value_or(usual));
  progress("ranking the missing operations");
  const sg::Ranking ranking =
      limit.count() > 0 ? sg::rank_missing(planned.plan, {.time_limit = limit}) : sg::Ranking();
  report_plan(planned, names, ranking, settings);
}

void plan_problem(const Settings& settings) {
  if (!settings.devices.empty() || !settings.dimensions.empty() || !settings.shapes.empty() ||
      !settings.states.empty() || settings.calibrate || !settings.cache.empty()) {
    bad_input(
        "a problem states its own devices, sizes and costs, so it takes none of "
        "--devices, --dim, --shape, --state, --calibrate and --cache");
  }
  refuse_overwriting({settings.html, settings.dot}, {settings.file});
  progress("reading the problem");
  Problem problem = read_problem(settings.file);
  Names names;
  for (const auto& device : problem.devices) names.push_back(device.name());
  const auto options = compile_options(settings, problem.model, problem.devices, names);
  progress("planning");
  rank_and_report({sg::compile(std::move(problem.model), problem.devices, options).value()}, names,
                  settings);
}

bool is_tflite(std::string_view path) {
  return path.ends_with(".tflite") || path.ends_with(".TFLITE");
}

void plan_tflite([[maybe_unused]] const Settings& settings) {
#ifdef STEPGRAPH_HAS_TFLITE
  if (!settings.devices.empty() || !settings.dimensions.empty() || !settings.shapes.empty() ||
      !settings.states.empty() || settings.calibrate || !settings.cache.empty()) {
    bad_input(
        "a .tflite model is planned for the int8 device, with the file's shapes, so it takes none "
        "of --devices, --dim, --shape, --state, --calibrate and --cache");
  }
  refuse_overwriting({settings.html, settings.dot}, {settings.file});
  progress("loading the model");
  auto model = accepted(sg::tflite::load(settings.file), settings.file);
  const sg::Devices<sg::tflite::Op> devices{sg::tflite::Int8Device{}};
  const Names names{std::string(sg::tflite::Int8Device::name())};
  const auto options = compile_options(settings, model, devices, names);
  progress("planning");
  rank_and_report({sg::compile(std::move(model), devices, options).value()}, names, settings);
#else
  bad_input("this program was built without FlatBuffers, and cannot read a .tflite file");
#endif
}

void plan_model(const Settings& settings) {
  if (is_tflite(settings.file)) return plan_tflite(settings);
  const DeviceList devices = open_devices(settings, Use::planning);
  progress("loading the model");
  Loaded loaded = load_model(settings.file, settings, devices);
  refuse_overwriting({settings.html, settings.dot}, loaded.signature.files);
  refuse_overwriting({settings.html, settings.dot}, devices.files);
  progress("planning");
  const Planned planned =
      make_plan(std::move(loaded.model), devices, settings,
                [&](sg::Graph graph) { return complete_inputs(graph, loaded.signature, {}, 0); });
  if (planned.cache_hit) note("the plan is from the cache in " + settings.cache);
  for (const sg::Fallback& each : planned.plan.fallbacks()) note(describe(each, devices));
  for (const sg::Operand input : planned.plan.graph().inputs()) {
    if (input.type().max_bytes() || input.type().element_type() == sg::ElementType::object)
      continue;
    note(text("input '", input.name(), "' is ", to_string(input.type()),
              "; estimates take an unknown dimension as 16, unless --dim or --shape fixes it"));
    break;
  }
  rank_and_report(planned, devices.names, settings);
}

}  // namespace

void check_planning(const Settings& settings) { schedule_options(settings); }

Planned make_plan(Model model, const DeviceList& devices, const Settings& settings,
                  const Samples& samples) {
  const auto options = compile_options(settings, model, devices.devices, devices.names);
  if (settings.calibrate || !settings.cache.empty()) {
    return tuned_plan(std::move(model), devices.devices, options, settings, samples);
  }
  return {sg::compile(std::move(model), devices.devices, options).value()};
}

std::string describe(const sg::Fallback& fallback, const DeviceList& devices) {
  using enum sg::Fallback::Scope;
  const char* const outcome = fallback.scope == preparation ? "the plan was made without it"
                              : fallback.scope == step      ? "the fallback device redid its step"
                                                            : "the fallback device redid the run";
  return text(devices.names[fallback.device], " failed, so ", outcome, ": ",
              fallback.cause.message());
}

int plan_command(const Settings& settings) {
  check_planning(settings);
  is_json(settings.file) ? plan_problem(settings) : plan_model(settings);
  return 0;
}

}  // namespace cli
