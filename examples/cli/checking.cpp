// The command `check`.
#include <algorithm>
#include <filesystem>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "data_sets.hpp"
#include "reports.hpp"
#include "runner.hpp"

namespace cli {
namespace {

namespace fs = std::filesystem;

struct DataSet {
  fs::path folder;
  NamedFiles inputs;
  NumberedFiles outputs;
};

std::vector<Tensor> all_inputs(sg::Graph graph, const NamedValues& given,
                               const std::string& data_set) {
  std::vector<Tensor> values;
  for (const sg::Operand input : graph.inputs()) {
    const auto value = given.find(input.name());
    if (value == given.end()) bad_input(data_set, " has no input_K.pb for '", input.name(), "'");
    values.push_back(value->second);
  }
  return values;
}

/// An output that feeds a state is compared if the data set has it.
void compare_outputs(Runner& runner, const Signature& signature, const DataSet& data_set,
                     Tolerance tolerance) {
  const fs::path& folder = data_set.folder;
  const NumberedFiles& files = data_set.outputs;
  if (files.empty()) bad_input(folder.string(), " has no output_K.pb, so nothing was checked");
  for (std::size_t i = 0; i < signature.outputs.size(); ++i) {
    const std::string& name = signature.outputs[i];
    if (!files.contains(i) && runner.feeds_state(i)) continue;
    if (!files.contains(i))
      bad_input(folder.string(), " has no output_", i, ".pb for '", name, "'");
    const Tensor actual = runner.output(i);
    const Tensor expected = read_value(files.at(i), actual.element_type());
    const std::string found =
        actual.element_type() == sg::ElementType::object
            ? object_difference(signature.files.back(), name, actual, expected, tolerance)
            : difference(actual, expected, tolerance);
    if (found.empty()) continue;
    throw Failure(exit_failed, text(folder.filename().string(), ", output '", name, "': ", found));
  }
}

bool has_state_output(const Runner& runner, const DataSet& data_set) {
  return std::ranges::any_of(data_set.outputs,
                             [&](const auto& file) { return runner.feeds_state(file.first); });
}

/// Of the devices before the fallback.
void note_idle_devices(const sg::ExecutionPlan& plan, const DeviceList& devices,
                       CaseResult& result) {
  std::set<std::uint32_t> used;
  for (std::uint32_t part = 0; part < plan.partition().size(); ++part)
    used.insert(plan.partition().device(part));
  for (std::uint32_t device = 0; device + 1 < devices.names.size(); ++device) {
    if (!used.contains(device))
      note(text(result.path, ": ", devices.names[device],
                " was given no operation, so it was not checked"));
  }
}

/// Throws if the case fails.
void check_case(const DeviceList& devices, const Settings& settings, CaseResult& result) {
  Loaded loaded = load_model(fs::path(result.path) / "model.onnx", settings, devices);
  const Signature& signature = loaded.signature;
  std::vector<DataSet> data_sets;
  NamedFiles given_by_any;
  for (const auto& [number, folder] : numbered(result.path, "test_data_set_", "")) {
    data_sets.push_back({folder, input_files(folder, signature), output_files(folder, signature)});
    given_by_any.insert(data_sets.back().inputs.begin(), data_sets.back().inputs.end());
  }
  if (data_sets.empty()) {
    result.status = "skipped";
    result.message = "it has no test_data_set_K folder";
    return;
  }
  open_inputs(loaded, given_by_any, settings, devices);
  const Planned planned =
      make_plan(std::move(loaded.model), devices, settings, [&](sg::Graph graph) {
        return all_inputs(graph, read_inputs(graph, data_sets[0].inputs), data_sets[0].folder);
      });
  const sg::Graph graph = planned.plan.graph();
  result.steps = planned.plan.schedule().step_count();
  Runner runner(planned.plan, signature, devices, settings, result.path + ": ");
  std::vector<std::size_t> failed_runs(devices.names.size());
  std::size_t checked = 0;
  const auto check_next = [&] {
    if (settings.stream) runner.pop();
    result.fallbacks = runner.fallbacks();
    compare_outputs(runner, signature, data_sets[checked++], settings.tolerance);
    for (const std::uint32_t device : runner.failed_devices()) ++failed_runs[device];
  };
  const std::size_t in_flight = settings.stream ? runner.open_stream().capacity() : 1;
  for (std::size_t begun = 0; const DataSet& data_set : data_sets) {
    const NamedValues given = read_inputs(graph, data_set.inputs);
    // States are given, and read, only with nothing in flight.
    while (checked < begun && given.size() > graph.inputs().size()) check_next();
    runner.set_states(given);
    if (settings.stream) {
      runner.push(all_inputs(graph, given, data_set.folder));
    } else {
      runner.bind(all_inputs(graph, given, data_set.folder));
      runner.compute();
    }
    const bool is_last = ++begun == data_sets.size() || has_state_output(runner, data_set);
    while (begun - checked >= (is_last ? 1 : in_flight)) check_next();
  }
  if (!runner.causes().empty()) result.message = runner.causes().front();
  if (const auto device = std::ranges::find(failed_runs, data_sets.size());
      device != failed_runs.end()) {
    throw Failure(exit_failed,
                  text(devices.names[static_cast<std::size_t>(device - failed_runs.begin())],
                       " fell back in every run, so it was not checked: ", result.message));
  }
  note_idle_devices(planned.plan, devices, result);
}

}  // namespace

int check_command(const Settings& settings) {
  check_planning(settings);
  const DeviceList devices = open_devices(settings, Use::running);
  std::vector<CaseResult> results;
  int status = 0;
  std::size_t skipped = 0;
  for (const std::string& path : settings.cases) {
    progress(text("case ", results.size() + 1, " of ", settings.cases.size(), ", ", path));
    CaseResult& result = results.emplace_back(CaseResult{path});
    try {
      check_case(devices, settings, result);
    } catch (const std::exception& failure) {
      result.status = "failed";
      result.message = failure.what();
      std::ranges::replace(result.message, '\n', ' ');
      std::error_code ignored;
      const bool is_case = fs::exists(fs::path(path) / "model.onnx", ignored);
      status = std::max(status, is_case ? exit_failed : exit_bad_input);
      if (!is_case) note(path + " is not a case folder: it has no model.onnx");
    }
    // A case may be skipped beside others, but not all of them.
    if (result.status == "skipped" && ++skipped == settings.cases.size()) {
      result.status = "failed";
      result.message += ", so nothing was checked";
      note("nothing was checked: no case has a test_data_set_K folder");
      status = exit_failed;
    }
    if (settings.json) continue;
    print(
        text(result.status, "  ", path, result.message.empty() ? "" : ": ", result.message, "\n"));
  }
  report_cases(results, settings);
  return status;
}

}  // namespace cli
