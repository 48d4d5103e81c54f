// The commands that execute a plan: `run` and `check`.
#include <algorithm>
#include <filesystem>
#include <map>

#include "console.hpp"
#include "reports.hpp"
#include "values.hpp"

namespace cli {
namespace {

namespace fs = std::filesystem;
using NumberedFiles = std::map<std::uint64_t, std::string>;

/// The entries of `folder` that are named PREFIX, a number, SUFFIX.
NumberedFiles numbered(const std::string& folder, std::string_view prefix,
                       std::string_view suffix) {
  NumberedFiles found;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename().string();
    if (!name.starts_with(prefix) || !name.ends_with(suffix)) continue;
    const std::size_t digits = name.size() - prefix.size() - suffix.size();
    if (const auto number = to_number(name.substr(prefix.size(), digits))) {
      found[*number] = entry.path().string();
    }
  }
  return found;
}

/// The values in the files KIND_K.pb, by K.
std::vector<std::optional<Tensor>> read_folder(const std::string& folder, const std::string& kind,
                                               sg::Views<sg::Operand> operands) {
  std::vector<std::optional<Tensor>> values(operands.size());
  if (folder.empty()) return values;
  for (const auto& [index, path] : numbered(folder, kind + "_", ".pb")) {
    if (index >= values.size()) {
      bad_input(path, " is one too many: the model has ", values.size(), " ", kind, "(s)");
    }
    values[index] = read_value(path, operands[index].type().element_type());
  }
  return values;
}

void check_input(sg::Operand input, const Tensor& value) {
  const sg::TensorType& type = input.type();
  if (type.element_type() == value.element_type() && type.allows(value.shape())) return;
  bad_input("input '", input.name(), "' is ", to_string(type), ", but is given ",
            name_of(value.element_type()), to_string(value.shape()));
}

/// An execution that tells the user of every fallback, once for each cause.
class Runner {
 public:
  Runner(const sg::ExecutionPlan& plan, const DeviceList& devices, std::string subject = {})
      : plan_(plan),
        devices_(devices),
        subject_(std::move(subject)),
        execution_(plan.make_execution()) {
    tell(plan.fallbacks());
  }

  void bind(const std::vector<Tensor>& inputs) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      check_input(plan_.graph().inputs()[i], inputs[i]);
      accepted(execution_.set_input(i, inputs[i].memory(), inputs[i].shape()));
    }
  }

  /// Returns the milliseconds that it took.
  double compute(const sg::RunOptions& options = {}) {
    const Stopwatch watch;
    const sg::Status status = execution_.compute(options);
    const double milliseconds = watch.milliseconds();
    tell(execution_.fallbacks());
    status.value();
    return milliseconds;
  }

  Tensor output(std::size_t i) const {
    return Tensor::copy(plan_.graph().outputs()[i].type().element_type(),
                        execution_.output_shape(i).value(), execution_.output(i).value())
        .value();
  }

  sg::Execution& execution() { return execution_; }
  std::uint64_t fallbacks() const { return plan_.fallbacks().size() + execution_.fallback_count(); }
  const std::vector<std::string>& causes() const { return causes_; }

 private:
  void tell(std::span<const sg::Fallback> fallbacks) {
    for (const sg::Fallback& fallback : fallbacks) {
      const std::string cause = describe(fallback, devices_);
      if (causes_.size() == 16 || std::ranges::count(causes_, cause) != 0) continue;
      note(subject_ + cause);
      causes_.push_back(cause);
    }
  }

  const sg::ExecutionPlan& plan_;
  const DeviceList& devices_;
  std::string subject_;
  sg::Execution execution_;
  std::vector<std::string> causes_;
};

using NamedFiles = std::map<std::string, std::string, std::less<>>;

std::vector<Tensor> read_inputs(sg::Graph graph, const NamedFiles& named,
                                const Settings& settings) {
  auto given = read_folder(settings.input_folder, "input", graph.inputs());
  for (std::size_t i = 0; i < given.size(); ++i) {
    const sg::Operand input = graph.inputs()[i];
    if (const auto file = named.find(input.name()); file != named.end()) {
      given[i] = read_value(file->second, input.type().element_type());
    }
    if (given[i]) check_input(input, *given[i]);
  }
  return complete_inputs(graph, std::move(given), settings.seed);
}

/// Every run starts from the initial states, so that all do the same work.
void time_runs(Runner& runner, int repeat, RunResult& result) {
  const auto run = [&] {
    runner.execution().reset_states().value();
    return runner.compute();
  };
  progress("running for the first time");
  result.first_run_ms = run();
  runner.execution().begin_burst().value();
  const Stopwatch warming;
  for (int i = 0; i < repeat && warming.milliseconds() < 300; ++i) run();
  Stopwatch shown;
  for (int i = 0; i < repeat; ++i) {
    if (i == 0 || shown.milliseconds() > 200) {
      progress(text("run ", i + 1, " of ", repeat));
      shown = {};
    }
    result.times_ms.push_back(run());
  }
  runner.execution().end_burst().value();
  std::ranges::sort(result.times_ms);
}

/// All of a data set's inputs, or all of its outputs.
std::vector<Tensor> read_all(const std::string& folder, const std::string& kind,
                             sg::Views<sg::Operand> operands) {
  std::vector<Tensor> values;
  for (std::optional<Tensor>& value : read_folder(folder, kind, operands)) {
    if (!value) bad_input(folder, " has no ", kind, "_", values.size(), ".pb");
    values.push_back(std::move(*value));
  }
  return values;
}

void compare_outputs(const Runner& runner, sg::Graph graph, const std::string& model_path,
                     const fs::path& data_set, Tolerance tolerance) {
  const std::vector<Tensor> expected = read_all(data_set, "output", graph.outputs());
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const Tensor actual = runner.output(i);
    const std::string_view name = graph.output_name(i);
    const std::string found =
        actual.element_type() == sg::ElementType::object
            ? object_difference(model_path, name, actual, expected[i], tolerance)
            : difference(actual, expected[i], tolerance);
    if (found.empty()) continue;
    throw Failure(exit_failed,
                  text(data_set.filename().string(), ", output '", name, "': ", found));
  }
}

/// Throws if the case fails.
void check_case(const DeviceList& devices, const Settings& settings, CaseResult& result) {
  const std::string path = (fs::path(result.path) / "model.onnx").string();
  Model model = load_model(path, settings, devices);
  const NumberedFiles data_sets = numbered(result.path, "test_data_set_", "");
  if (data_sets.empty()) {
    result.status = "skipped";
    result.message = "it has no test_data_set_K folder";
    return;
  }
  const Planned planned = make_plan(std::move(model), devices, settings, [&](sg::Graph graph) {
    return read_all(data_sets.begin()->second, "input", graph.inputs());
  });
  const sg::Graph graph = planned.plan.graph();
  result.steps = planned.plan.schedule().step_count();
  Runner runner(planned.plan, devices, result.path + ": ");
  for (const auto& [number, folder] : data_sets) {
    runner.bind(read_all(folder, "input", graph.inputs()));
    runner.compute();
    result.fallbacks = runner.fallbacks();
    compare_outputs(runner, graph, path, folder, settings.tolerance);
  }
  if (!runner.causes().empty()) result.message = runner.causes().front();
}

}  // namespace

int run_command(const Settings& settings) {
  check_planning(settings);
  if (is_json(settings.file)) bad_input(settings.file, ": a problem can only be planned");
  NamedFiles named;
  std::vector<std::string> names;
  for (const std::string& given : settings.inputs) {
    const auto [entry, is_new] = named.insert(split_pair(given, "--input", "NAME=FILE"));
    if (!is_new) bad_input("--input gives '", entry->first, "' twice");
    names.push_back(entry->first);
  }
  const fs::path folder = settings.output_folder;
  if (std::error_code error; !folder.empty() && !fs::create_directories(folder, error) && error) {
    bad_input("cannot make the folder ", folder.string(), ": ", error.message());
  }

  RunResult result;
  const Stopwatch loading;
  const DeviceList devices = open_devices(settings, Use::running);
  progress("loading the model");
  Model model = load_model(settings.file, settings, devices, names);
  result.load_ms = loading.milliseconds();
  std::vector<Tensor> inputs = read_inputs(model.graph(), named, settings);
  progress("planning");
  const Stopwatch compiling;
  const Planned planned =
      make_plan(std::move(model), devices, settings, [&](sg::Graph) { return inputs; });
  Runner runner(planned.plan, devices);
  result.compile_ms = compiling.milliseconds();
  runner.bind(inputs);
  time_runs(runner, settings.repeat, result);

  const sg::Graph graph = planned.plan.graph();
  for (std::size_t i = 0; i < graph.outputs().size(); ++i) {
    const Tensor value = runner.output(i);
    result.outputs.push_back(sg::TensorType::of(value.element_type(), value.shape()));
    if (folder.empty()) continue;
    write_value(folder / text("output_", i, ".pb"), value, graph.output_name(i));
  }
  if (!settings.trace.empty()) {
    runner.execution().reset_states().value();
    runner.compute({.timing = true});
    write_trace(planned, devices, runner.execution().timings(), settings);
  }
  result.fallbacks = runner.fallbacks();
  result.fallback_causes = runner.causes();
  result.allocated_bytes = runner.execution().allocated_bytes();
  report_run(planned, devices, result, settings);
  return 0;
}

int check_command(const Settings& settings) {
  check_planning(settings);
  const DeviceList devices = open_devices(settings, Use::running);
  std::vector<CaseResult> results;
  int status = 0;
  for (const std::string& path : settings.cases) {
    progress(text("case ", results.size() + 1, " of ", settings.cases.size()));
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
    if (settings.json) continue;
    print(
        text(result.status, "  ", path, result.message.empty() ? "" : ": ", result.message, "\n"));
  }
  report_cases(results, settings);
  return status;
}

}  // namespace cli
