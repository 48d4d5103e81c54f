// The `stepgraph` program: its arguments and its exit status. docs/cli.md is the manual.
#include <CLI/CLI.hpp>
#include <csignal>
#include <exception>
#include <iostream>
#include <new>

#include "console.hpp"
#include "settings.hpp"

namespace cli {
namespace {

/// CLI11 alone would read 010 as octal, and -1 as the largest number.
CLI::Validator whole_number(std::uint64_t least = 0, std::uint64_t most = UINT64_MAX) {
  const auto check = [=](std::string& value) {
    const std::optional<std::uint64_t> number = to_number(value);
    if (!number || *number < least || *number > most) {
      return text("'", value, "' is not a whole number from ", least, " to ", most);
    }
    value = std::to_string(*number);
    return std::string();
  };
  return {check, ""};
}

CLI::Validator not_negative() {
  const auto check = [](const std::string& value) {
    double number = 0;
    const bool good = CLI::detail::lexical_cast(value, number) && number >= 0 && number <= 1e30;
    return good ? std::string() : text("'", value, "' is not a number from 0 to 1e30");
  };
  return {check, ""};
}

/// An option that may be given many times, with one value each time.
CLI::Option* add_list(CLI::App& app, const char* name, std::vector<std::string>& values,
                      const char* form, const char* help) {
  return app.add_option(name, values, help)->type_name(form)->allow_extra_args(false);
}

void add_device_options(CLI::App& app, Settings& s) {
  add_list(app, "--devices", s.devices, "A,B",
           "Most preferred first; the last is the fallback. Each is onnxruntime, onednn, opencl, "
           "ort:PROVIDER, isolated:NAME, mpi:NAME or, for plan, a .json file")
      ->delimiter(',');
  app.add_option("--threads", s.threads, "Threads of each device; 0 is one for each core")
      ->transform(whole_number(0, 1024));
  app.add_option("--ort-library", s.ort_library, "Use this libonnxruntime, not the linked one")
      ->type_name("FILE");
}

void add_planning_options(CLI::App& app, Settings& s) {
  app.option_defaults()->group("Planning");
  add_device_options(app, s);
  app.add_option("--placement", s.placement, "cost (the default), priority or random:SEED");
  app.add_option("--objective", s.objective, "What cost placement minimises")
      ->check(CLI::IsMember({"latency", "energy", "throughput"}));
  add_list(app, "--pin", s.pins, "OP=DEVICE", "Run an operation, by index or type, on a device");
  add_list(app, "--forbid", s.bans, "OP=DEVICE", "Keep an operation off a device");
  add_list(app, "--resident", s.residents, "NAME=DEVICE",
           "An input or output lives in a device's own memory");
  add_list(app, "--dim", s.dimensions, "NAME=N", "Fix a named dimension; NAME=..N bounds it");
  add_list(app, "--shape", s.shapes, "INPUT=N,N", "Fix an input's whole shape");
  add_list(app, "--state", s.states, "IN=OUT", "Feed an output back to an input between runs");
  app.add_flag("--calibrate", s.calibrate, "Measure costs instead of trusting the estimates");
  app.add_option("--calibration-time", s.calibration_seconds, "Seconds that measuring may take")
      ->check(not_negative());
  app.add_option("--cache", s.cache, "Keep plans, measurements and compiled steps in this folder");
  app.add_flag("--no-fallback", s.no_fallback, "A device's failure is an error");
  app.add_flag("--overlap", s.overlap, "Run independent steps on different devices together");
  app.option_defaults()->group("Memory");
  app.add_option("--arena-limit", s.arena_limit, "The capacity of the host's arena, in bytes")
      ->transform(whole_number());
  app.add_flag("--no-views", s.no_views, "Give each view bytes of its own");
  app.add_flag("--no-in-place", s.no_in_place, "Never overwrite an operation's input");
  app.add_flag("--no-reorder", s.no_reorder, "Keep the order of operations");
}

void add_timeout(CLI::App& app, Settings& s) {
  app.add_option("--timeout", s.timeout_seconds, "A run that takes more seconds than this fails")
      ->check(not_negative());
}

void add_plan_options(CLI::App& app, Settings& s) {
  app.add_option("file", s.file, "MODEL.onnx, MODEL.tflite or PROBLEM.json")->required();
  app.add_option("--html", s.html, "Write the plan as one self-contained page");
  app.add_option("--dot", s.dot, "Write the graph for Graphviz");
  app.add_flag("--full", s.full, "List every step and reason");
  app.add_option("--rank-time", s.rank_seconds, "Seconds for ranking missing operations; 0: none")
      ->check(not_negative());
  add_planning_options(app, s);
}

void add_run_options(CLI::App& app, Settings& s) {
  app.add_option("model", s.file, "MODEL.onnx")->required();
  app.add_option("--inputs", s.input_folder, "Read input_K.pb from this folder")
      ->check(CLI::ExistingDirectory);
  add_list(app, "--input", s.inputs, "NAME=FILE", "Read one input from a .npy or .pb file");
  app.add_option("--seed", s.seed, "For the inputs that are left out")->transform(whole_number());
  app.add_option("--outputs", s.output_folder, "Write output_K.pb to this folder");
  app.add_option("--repeat", s.repeat, "Timed runs, after warming up")
      ->transform(whole_number(1, 10'000'000));
  app.add_option("--stream", s.streamed, "Send the input through this often, several in flight")
      ->transform(whole_number(1, 10'000'000));
  app.add_option("--trace", s.trace, "Write a run, with its kernels, in Chrome's trace format");
  app.add_option("--html", s.html, "Write the plan as a page, with measured times");
  add_timeout(app, s);
  add_planning_options(app, s);
}

void add_check_options(CLI::App& app, Settings& s) {
  app.add_option("cases", s.cases, "Folders with model.onnx and test_data_set_K/")->required();
  app.add_option("--rtol", s.tolerance.relative, "Tolerance relative to each value (1e-3)")
      ->check(not_negative());
  app.add_option("--atol", s.tolerance.absolute, "Absolute tolerance (1e-7)")
      ->check(not_negative());
  app.add_option("--peak-tol", s.tolerance.of_peak, "Tolerance relative to the largest value (0)")
      ->check(not_negative());
  app.add_flag("--stream", s.stream, "Send a case's data sets through one stream");
  add_timeout(app, s);
  add_planning_options(app, s);
}

void add_pack_options(CLI::App& app, Settings& s) {
  app.add_option("buffers", s.file, "BUFFERS.csv, with id,lower,upper,size")->required();
  app.add_option("--capacity", s.capacity, "Stop at the first packing within these bytes")
      ->transform(whole_number());
  app.add_option("--bank", s.banks, "Bytes in a faster bank, fastest first; one more follows them")
      ->allow_extra_args(false)
      ->transform(whole_number());
  app.add_option("--time-limit", s.time_limit, "Search for this many seconds at most")
      ->check(not_negative());
  app.add_option("--output", s.output, "Write the offsets here, not to standard output");
}

void add_bake_options(CLI::App& app, Settings& s) {
  app.add_option("model", s.file, "MODEL.tflite")->required();
  app.add_option("--output", s.output, "The header to write")->required();
  app.add_option("--name", s.baked_name, "Of the type that holds the tables (BakedModel)");
  app.add_flag("--overwrite-input", s.overwrite_input,
               "Use an input's bytes again once it is read");
  app.add_option("--bank", s.baked_banks, "A bank's bytes, fastest first; one of any size follows")
      ->transform(whole_number())
      ->allow_extra_args(false);
  app.add_flag("--external-arena", s.external_arena, "The program defines the arena, as one bank");
  app.add_option("--arena-limit", s.arena_limit, "Fail if the arena needs more bytes")
      ->transform(whole_number());
}

int dispatch(int argc, char** argv) {
  Settings settings;
  int (*chosen)(const Settings&) = nullptr;
  CLI::App app("Splits a graph of operations across devices, plans its memory and runs it.",
               "stepgraph");
  app.set_version_flag("--version", STEPGRAPH_VERSION);
  app.require_subcommand(0, 1);
  const auto command = [&](const char* name, const char* help, auto* action) -> CLI::App& {
    CLI::App& added = *app.add_subcommand(name, help);
    added.add_flag("--json", settings.json, "One JSON object on standard output");
    return *added.callback([&chosen, action] { chosen = action; });
  };
  add_device_options(command("devices", "List the devices", devices_command), settings);
  add_plan_options(command("plan", "Show where each operation runs, and why", plan_command),
                   settings);
  add_run_options(command("run", "Run a model and time it", run_command), settings);
  add_check_options(command("check", "Compare results with ONNX test cases", check_command),
                    settings);
  add_pack_options(command("pack", "Give buffers banks and offsets", pack_command), settings);
  add_bake_options(command("bake", "Write a model as a header for firmware", bake_command),
                   settings);
  CLI::App& driver = command("driver", "", driver_command);
  driver.group("")->add_option("arguments", settings.driver_arguments);
  add_device_options(driver, settings);

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    bad_input(error.what(), "\nRun with --help for the usage.");
  }
  if (chosen == nullptr) bad_input("a command is needed\n", app.help());
  std::signal(SIGXFSZ, SIG_IGN);  // A write past `ulimit -f` then fails like any other.
  if (settings.json) reserve_standard_output();
  choose_onnxruntime(settings);
  if (const std::optional<int> status = start_mpi(settings, argv)) return *status;
  if (chosen != driver_command) report_crashes();  // A driver's client reports its end.
  return chosen(settings);
}

}  // namespace
}  // namespace cli

int main(int argc, char** argv) {
  int status = cli::exit_failed;
  try {
    status = cli::dispatch(argc, argv);
  } catch (const cli::Failure& failure) {
    cli::note(failure.what());
    status = failure.status;
  } catch (const std::bad_alloc&) {
    cli::note("out of memory");
  } catch (const std::exception& failure) {
    cli::note(failure.what());
  }
  cli::progress({});
  return status;
}
