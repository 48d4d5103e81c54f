// ONNX Runtime alone, as the peer that models.py and providers.py time. Only the reading of inputs
// and the choice of a library are stepgraph's.
// Needs: cli11 onnxruntime

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <iostream>
#include <latch>
#include <numeric>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <onnxruntime/core/session/onnxruntime_cxx_api.h>
#include <CLI/CLI.hpp>

#include "stepgraph/backends/onnxruntime/library.hpp"
#include "stepgraph/host/mapped_memory.hpp"
#include "stepgraph/onnx/npy.hpp"

namespace models_bench {

namespace sg = stepgraph;

struct Settings {
  std::filesystem::path model;
  std::filesystem::path inputs;
  std::filesystem::path library;
  std::filesystem::path plugin;
  int threads = 2;
  std::size_t repeat = 0;
  std::ptrdiff_t copies = 1;
  std::vector<std::pair<std::string, std::string>> entries;
};

/// From .npy, so that this process loads no second copy of ONNX's own library.
sg::onnx::TensorValue read_input(const std::filesystem::path& folder, std::size_t position) {
  const sg::Memory file = sg::map_file(folder / (std::to_string(position) + ".npy")).value();
  return sg::detail::npy::read({reinterpret_cast<const char*>(file.data()), file.size()}).value();
}

/// The milliseconds of each run after the first few, in order of size. With none, it runs once.
std::vector<double> sorted_times(const Settings& settings, std::latch& loaded) {
  Ort::Env environment(ORT_LOGGING_LEVEL_ERROR);
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(settings.threads).SetGraphOptimizationLevel(ORT_ENABLE_ALL);
  for (const auto& [key, value] : settings.entries) {
    options.AddConfigEntry(key.c_str(), value.c_str());
  }
  if (!settings.plugin.empty()) {
    environment.RegisterExecutionProviderLibrary("plugin",
                                                 std::filesystem::absolute(settings.plugin));
    std::vector<Ort::ConstEpDevice> offered = environment.GetEpDevices();
    std::erase_if(offered,
                  [](auto each) { return each.EpMetadata().GetValue("library_path") == nullptr; });
    options.AppendExecutionProvider_V2(environment, {offered.at(0)}, Ort::KeyValuePairs());
  }
  Ort::Session session(environment, settings.model.c_str(), options);

  const auto host = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  Ort::IoBinding binding(session);
  std::vector<sg::onnx::TensorValue> inputs;
  for (const std::string& name : session.GetInputNames()) {
    const auto type = session.GetInputTypeInfo(inputs.size());
    const auto& input = inputs.emplace_back(read_input(settings.inputs, inputs.size()));
    binding.BindInput(name.c_str(),
                      Ort::Value::CreateTensor(host, input.memory().data(), input.memory().size(),
                                               input.shape().data(), input.shape().size(),
                                               type.GetTensorTypeAndShapeInfo().GetElementType()));
  }
  // The outputs of the first run are kept and reused, since the shapes do not change.
  for (const std::string& name : session.GetOutputNames()) binding.BindOutput(name.c_str(), host);

  loaded.arrive_and_wait();
  const Ort::RunOptions run;
  std::vector<double> times;
  for (std::size_t i = 0; i < (settings.repeat == 0 ? 1 : settings.repeat + 3); ++i) {
    const auto start = std::chrono::steady_clock::now();
    session.Run(run, binding);
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    if (i >= 3 || settings.repeat == 0) times.push_back(time.count());
  }
  std::ranges::sort(times);
  return times;
}

}  // namespace models_bench

int main(int argc, char** argv) {
  models_bench::Settings settings;
  CLI::App app("Times one model on ONNX Runtime alone. `./dev bench models` runs the comparison.");
  app.add_option("model", settings.model)->required();
  app.add_option("--inputs", settings.inputs, "A folder with 0.npy, 1.npy, ...")->required();
  app.add_option("--threads", settings.threads);
  app.add_option("--repeat", settings.repeat);
  app.add_option("--copies", settings.copies, "Sessions that run at once")
      ->check(CLI::Range(1, 64));
  app.add_option("--entry", settings.entries, "A session's configuration key, and its value");
  app.add_option("--ort-library", settings.library, "In place of the linked one");
  app.add_option("--plugin", settings.plugin,
                 "An execution provider, which gets all that it takes");
  CLI11_PARSE(app, argc, argv);
  if (!settings.library.empty()) stepgraph::detail::ort::Library::choose(settings.library).value();
  std::latch loaded(settings.copies);
  std::vector<std::vector<double>> all(static_cast<std::size_t>(settings.copies));
  const auto measure = [&](std::vector<double>& times) {
    try {
      times = models_bench::sorted_times(settings, loaded);
    } catch (const std::exception& failure) {
      std::cerr << failure.what() << '\n';
      std::_Exit(1);
    }
  };
  {
    std::vector<std::jthread> others;
    for (std::size_t i = 1; i < all.size(); ++i) others.emplace_back(measure, std::ref(all[i]));
    measure(all[0]);
  }
  double inputs_per_s = 0;
  for (const std::vector<double>& times : all)
    inputs_per_s +=
        1000 * static_cast<double>(times.size()) / std::reduce(times.begin(), times.end());
  std::cout << R"({"median_ms": )" << all[0][all[0].size() / 2] << R"(, "max_ms": )"
            << all[0].back() << R"(, "inputs_per_s": )" << inputs_per_s << "}\n";
}
