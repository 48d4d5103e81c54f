// The command `run`.
#include <algorithm>
#include <filesystem>
#include <iterator>
#include <span>
#include <string>
#include <vector>

#include "data_sets.hpp"
#include "files.hpp"
#include "reports.hpp"
#include "runner.hpp"

namespace cli {
namespace {

namespace fs = std::filesystem;

NamedFiles named_inputs(const Settings& settings) {
  NamedFiles named;
  for (const std::string& given : settings.inputs) {
    const auto [entry, is_new] = named.insert(split_pair(given, "--input", "NAME=FILE"));
    if (!is_new) bad_input("--input gives '", entry->first, "' twice");
  }
  return named;
}

std::string output_path(const Settings& settings, std::size_t position) {
  return settings.output_folder.empty()
             ? fs::path()
             : fs::path(settings.output_folder) / text("output_", position, ".pb");
}

void prepare_outputs(const Settings& settings, const Signature& signature,
                     std::vector<std::string> inputs) {
  std::vector<std::string> outputs{settings.trace, settings.html};
  for (std::size_t i = 0; i < signature.outputs.size(); ++i)
    outputs.push_back(output_path(settings, i));
  inputs.insert(inputs.end(), signature.files.begin(), signature.files.end());
  refuse_overwriting(outputs, inputs);
  const fs::path folder = settings.output_folder;
  if (std::error_code error; !folder.empty() && !fs::create_directories(folder, error) && error) {
    bad_input("cannot make the folder ", folder.string(), ": ", error.message());
  }
}

/// The states that start with no elements, for want of a value and of a shape.
std::vector<sg::Operand> empty_states(sg::Graph graph, const NamedValues& given) {
  std::vector<sg::Operand> states;
  for (std::size_t i = 0; i < graph.state_count(); ++i) {
    const sg::Operand state = graph.state(i);
    if (!state.type().is_fixed() && !graph.initial_state(i) && !given.contains(state.name()))
      states.push_back(state);
  }
  return states;
}

std::string why_empty(sg::Operand state) {
  return text("state '", state.name(), "' is ", to_string(state.type()),
              ", and has no value and no shape, so it starts empty");
}

/// A cache grows from nothing. Any other state that starts so only empties the results.
void refuse_empty_results(Runner& runner, sg::Graph graph, const std::vector<sg::Operand>& states) {
  sg::Execution& execution = runner.execution();
  bool any_empty = false;
  for (std::size_t i = 0; i < graph.outputs().size(); ++i)
    any_empty |= execution.output(i).value().empty();
  for (const sg::Operand state : states) {
    if (!any_empty || execution.state_shape(state.name()).value().elements() != 0) continue;
    bad_input(why_empty(state), " and stays so; give it with --input, --shape or --dim");
  }
}

/// `run()` gives the milliseconds of one run.
template <class Run>
std::vector<double> time_runs(sg::Execution& execution, int repeat, const Run& run) {
  execution.begin_burst().value();
  const Stopwatch warming;
  for (int i = 0; i < repeat && warming.milliseconds() < 300; ++i) run();
  std::vector<double> times;
  Stopwatch shown;
  for (int i = 0; i < repeat; ++i) {
    if (i == 0 || shown.milliseconds() > 200) {
      progress(text("run ", i + 1, " of ", repeat));
      shown = {};
    }
    times.push_back(run());
  }
  execution.end_burst().value();
  std::ranges::sort(times);
  return times;
}

/// States pass from each input to the next.
void time_stream(Runner& runner, const std::vector<Tensor>& inputs, const NamedValues& given,
                 int count, RunResult& result) {
  sg::Stream& stream = runner.open_stream();
  result.in_flight = stream.capacity();
  const auto send = [&](int times) {
    stream.reset_states().value();
    runner.set_states(given);
    const Stopwatch watch;
    for (int i = 0; i < times; ++i) {
      if (stream.size() == stream.capacity()) runner.pop();
      runner.push(inputs);
    }
    while (stream.size() != 0) runner.pop();
    return 1000.0 * times / watch.milliseconds();
  };
  progress(text("streaming ", count, " inputs"));
  send(std::min(count, static_cast<int>(stream.capacity())));
  result.inputs_per_s = send(count);
}

}  // namespace

int run_command(const Settings& settings) {
  check_planning(settings);
  if (is_json(settings.file)) bad_input(settings.file, ": a problem can only be planned");
  NamedFiles files = named_inputs(settings);
  std::vector<std::string> names;
  for (const auto& [name, path] : files) names.push_back(name);

  RunResult result;
  const Stopwatch loading;
  const DeviceList devices = open_devices(settings, Use::running);
  progress("loading the model");
  Loaded loaded = load_model(settings.file, settings, devices, names);
  result.load_ms = loading.milliseconds();
  const Signature& signature = loaded.signature;

  NamedFiles in_folder =
      settings.input_folder.empty() ? NamedFiles() : input_files(settings.input_folder, signature);
  std::vector<std::string> paths;
  for (const NamedFiles* each : {&files, &in_folder}) {
    for (const auto& [name, path] : *each) paths.push_back(path);
  }
  files.merge(in_folder);
  open_inputs(loaded, files, settings, devices);
  prepare_outputs(settings, signature, paths);
  const NamedValues given = read_inputs(loaded.model.graph(), files);
  std::vector<Tensor> inputs =
      complete_inputs(loaded.model.graph(), signature, given, settings.seed);

  progress("planning");
  const Stopwatch compiling;
  const Planned planned =
      make_plan(std::move(loaded.model), devices, settings, [&](sg::Graph) { return inputs; });
  Runner runner(planned.plan, signature, devices, settings);
  result.compile_ms = compiling.milliseconds();

  // Every run starts from the same states, so that all do the same work.
  const auto restart = [&] {
    runner.execution().reset_states().value();
    runner.set_states(given);
  };
  const auto run = [&](const sg::RunOptions& options = {}, double setup_ms = 0) {
    restart();
    return runner.compute(options, setup_ms);
  };
  const std::vector<sg::Operand> empty = empty_states(planned.plan.graph(), given);
  if (!empty.empty())
    note(why_empty(empty[0]) +
         (empty.size() > 1 ? text(", as do ", empty.size() - 1, " more") : ""));
  runner.bind(inputs);
  progress("running for the first time");
  result.first_run_ms = run();
  refuse_empty_results(runner, planned.plan.graph(), empty);
  result.times_ms = time_runs(runner.execution(), settings.repeat, run);
  if (!settings.trace.empty() || !settings.html.empty()) {
    progress("profiling");
    // A profile slows small kernels down, so only they are taken from it, unless it is the trace.
    run({.timing = true});
    const std::span<const sg::Timing> steps = runner.execution().timings();
    result.timings.assign(steps.begin(), steps.end());
    // A profile prepares the steps again, with no cache, which can take longer than any run.
    const double setup_ms = 1000 + (10 * (result.load_ms + result.compile_ms));
    run({.profile = true}, setup_ms);  // The first has the setting up in its times.
    run({.profile = true}, setup_ms);
    const std::span<const sg::Timing> profile = runner.execution().timings();
    std::ranges::copy_if(profile, std::back_inserter(result.timings), &sg::Timing::is_kernel);
    write_timings(planned, devices, result.timings, profile, settings);
  }
  if (settings.streamed != 0) time_stream(runner, inputs, given, settings.streamed, result);

  for (std::size_t i = 0; i < signature.outputs.size(); ++i) {
    const Tensor value = runner.output(i);
    result.outputs.emplace_back(signature.outputs[i],
                                sg::TensorType::of(value.element_type(), value.shape()));
    if (!settings.output_folder.empty())
      write_value(output_path(settings, i), value, signature.outputs[i]);
  }
  result.fallbacks = runner.fallbacks();
  result.fallback_causes = runner.causes();
  result.allocated_bytes = runner.execution().allocated_bytes();
  report_run(planned, devices, result, settings);
  return 0;
}

}  // namespace cli
