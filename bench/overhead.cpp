// What one step costs, beside direct calls, Taskflow and ONNX Runtime.
// Needs: json onnxruntime taskflow cli11
#include <onnx/defs/parser.h>
#include <onnxruntime/core/session/onnxruntime_cxx_api.h>

#include <CLI/CLI.hpp>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>
#include <taskflow/taskflow.hpp>
#include <utility>

#include "measure.hpp"
#include "stepgraph/stepgraph.hpp"
#include "support/allocations.hpp"
#include "tiny_kernels.hpp"

namespace {

namespace sg = stepgraph;
using bench::TinyDevice;

constexpr std::size_t length = 200;
using Cell = std::array<float, 1>;

/// The buffers of one contender. Each adds `steps` to 0.
struct Ends {
  Cell x{0};
  Cell y{0};

  void check(const char* contender, std::size_t steps = length) const {
    if (y[0] != static_cast<float>(steps))
      throw std::runtime_error(contender + std::string(" is wrong"));
  }
};

/// The calls that one would write by hand, with two buffers between them.
struct Direct : Ends {
  std::array<float, 2> between{};

  void call(std::size_t i) {
    bench::kernel(i == 0 ? x.data() : &between[(i + 1) % 2],
                  i + 1 == length ? y.data() : &between[i % 2]);
  }
  template <std::size_t... Each>
  [[gnu::flatten]] void call_all(std::index_sequence<Each...> /*each*/) {
    (call(Each), ...);
  }
  void run() { call_all(std::make_index_sequence<length>()); }
};

template <class Runner>
struct Planned : Ends {
  Runner runner;

  template <class... Arguments>
  explicit Planned(Arguments&&... arguments) : runner(std::forward<Arguments>(arguments)...) {
    runner.set_input("x", x).value();
    runner.set_output("y", y).value();
  }
  void run() { runner.compute().value(); }
};

template <std::size_t Length>
sg::Execution execution_of_chain() {
  const auto plan =
      sg::compile(bench::chain<Length>(), sg::DeviceSet{TinyDevice<0>{}, TinyDevice<1>{}});
  if (plan.value().schedule().step_count() != Length) throw std::runtime_error("steps were merged");
  return plan->make_execution();
}

/// One worker, and many repeats inside one submission: its fastest way to run a chain.
struct Tasks : Direct {
  tf::Executor executor{1};
  tf::Taskflow flow;

  Tasks() {
    tf::Task previous;
    for (std::size_t i = 0; i < length; ++i) {
      tf::Task task = flow.emplace([this, i] { call(i); });
      if (i != 0) previous.precede(task);
      previous = task;
    }
  }
};

/// A chain of `Add` nodes on one thread, which the optimiser is not allowed to merge.
struct Nodes : Ends {
  Ort::Session session{nullptr};
  Ort::IoBinding binding{nullptr};
  Ort::RunOptions run_options;

  Nodes(const Ort::Env& environment, std::size_t count) {
    std::string text =
        R"(<ir_version: 8, opset_import: ["" : 17]> g (float[1] v0) => (float[1] v)" +
        std::to_string(count) + ") <float[1] one = {1}> {";
    for (std::size_t i = 0; i < count; ++i) {
      text += " v" + std::to_string(i + 1) + " = Add(v" + std::to_string(i) + ", one)";
    }
    onnx::ModelProto model;
    if (!onnx::OnnxParser::Parse(model, (text + " }").c_str()).IsOK())
      throw std::runtime_error(text);
    const std::string bytes = model.SerializeAsString();
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(1).SetGraphOptimizationLevel(ORT_DISABLE_ALL);
    session = Ort::Session(environment, bytes.data(), bytes.size(), options);
    binding = Ort::IoBinding(session);
    const auto host = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
    const std::int64_t size = 1;
    binding.BindInput("v0", Ort::Value::CreateTensor(host, x.data(), 1, &size, 1));
    binding.BindOutput(("v" + std::to_string(count)).c_str(),
                       Ort::Value::CreateTensor(host, y.data(), 1, &size, 1));
  }
  void run() { session.Run(run_options, binding); }
};

nlohmann::ordered_json measure() {
  constexpr std::size_t repeats = 200;
  const auto repeated = [](auto& contender) {
    return [&contender] {
      for (std::size_t i = 0; i < repeats; ++i) contender.run();
    };
  };
  const Ort::Env environment(ORT_LOGGING_LEVEL_ERROR);
  Direct direct;
  Planned<sg::StaticPlan<bench::chain<length>, TinyDevice<0>, TinyDevice<1>>> fixed;
  Planned<sg::Execution> plan(execution_of_chain<length>());
  Planned<sg::Execution> one_step(execution_of_chain<1>());
  Tasks tasks;
  Nodes nodes(environment, length);
  Nodes one_node(environment, 1);
  const auto seconds = bench::race({repeated(direct), repeated(fixed), repeated(plan),
                                    [&] { tasks.executor.run_n(tasks.flow, repeats).wait(); },
                                    repeated(nodes), repeated(one_step), repeated(one_node)},
                                   101);
  direct.check("direct");
  fixed.check("static_plan");
  plan.check("plan");
  tasks.check("taskflow");
  nodes.check("onnxruntime");
  one_step.check("the one-step plan", 1);
  const auto ns = [&](std::size_t contender, std::size_t steps = length) {
    return seconds[contender] * 1e9 / static_cast<double>(repeats * steps);
  };
  return {{"ns_per_step",
           {{"direct", ns(0)},
            {"static_plan", ns(1)},
            {"plan", ns(2)},
            {"taskflow", ns(3)},
            {"onnxruntime", ns(4)}}},
          {"ns_per_one_step_run", {{"plan", ns(5, 1)}, {"onnxruntime", ns(6, 1)}}},
          {"allocations_per_run", support::allocations_in([&] { plan.run(); })}};
}

}  // namespace

int main(int argc, char** argv) try {
  CLI::App app("What one step costs");
  bool json = false;
  app.add_flag("--json", json, "Print one JSON object");
  CLI11_PARSE(app, argc, argv);
  const nlohmann::ordered_json result = measure();
  if (json) {
    std::puts(result.dump().c_str());
    return 0;
  }
  for (const char* table : {"ns_per_step", "ns_per_one_step_run"}) {
    std::puts(table);
    for (const auto& [name, time] : result[table].items()) {
      std::printf("  %-12s %8.2f\n", name.c_str(), time.get<double>());
    }
  }
  std::printf("allocations in a warm run: %d\n", result["allocations_per_run"].get<int>());
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
