// Splits a speech model between oneDNN and ONNX Runtime, and compares that with ONNX Runtime alone.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "speech_model.hpp"
#include "stepgraph/backends/onednn/device.hpp"
#include "stepgraph/backends/onnxruntime/device.hpp"
#include "stepgraph/compile/compile.hpp"
#include "stepgraph/onnx/load.hpp"
#include "stepgraph/report/explain.hpp"

namespace {

namespace sg = stepgraph;

struct Outcome {
  std::vector<float> sound;
  double median_ms;
};

/// The plan ends here, so that its threads leave the cores to the next one.
Outcome measure(const char* title, const sg::Model<sg::onnx::Op>& model,
                const sg::Devices<sg::onnx::Op>& devices, const std::vector<float>& spectrogram) {
  const sg::ExecutionPlan plan = sg::compile(model, devices, {.fallback = false}).value();
  if (devices.size() > 1) {
    std::printf("%s\n%-26s%12s%12s\n", sg::explain(plan).c_str(), "200 runs", "median", "slowest");
  }
  sg::Execution execution = plan.make_execution();
  execution.set_input("spectrogram", spectrogram).value();
  execution.compute().value();
  std::vector<double> times(200);
  for (double& time : times) {
    const auto start = std::chrono::steady_clock::now();
    execution.compute().value();
    time = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() * 1e3;
  }
  std::ranges::sort(times);
  std::printf("%-26s%9.2f ms%9.2f ms\n", title, times[times.size() / 2], times.back());
  const std::span<const float> sound = execution.output<float>("sound").value();
  return {{sound.begin(), sound.end()}, times[times.size() / 2]};
}

}  // namespace

int main() {
  std::mt19937 random(0);
  const std::string file = speech::model_file(random);
  const auto model = sg::onnx::load(std::as_bytes(std::span(file))).value();
  const std::vector<float> spectrogram = speech::noise(speech::spectrogram_size, 1, random);

  std::printf("A speech model with random weights: a GRU, then convolutions.\n\n");
  const sg::onednn::Device fast;
  const sg::onnxruntime::Device complete;
  const Outcome split = measure("oneDNN and ONNX Runtime", model, {fast, complete}, spectrogram);
  const Outcome alone = measure("ONNX Runtime alone", model, {complete}, spectrogram);

  const bool match = std::ranges::equal(split.sound, alone.sound,
                                        [](float a, float b) { return std::abs(a - b) <= 1e-4F; });
  std::printf("\nThe split is %.2f times as fast, and its samples %s within 0.0001.\n",
              alone.median_ms / split.median_ms, match ? "agree" : "DO NOT agree");
  return match ? 0 : 1;
}
