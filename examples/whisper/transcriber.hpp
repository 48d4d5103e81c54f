// Whisper as four plans: the spectrogram, the encoder, the decoder for the first token, which also
// makes the keys and values of the audio, and the decoder for each later token.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "npu.hpp"
#include "stepgraph/backends/onnxruntime/device.hpp"
#include "stepgraph/onnx/load.hpp"
#include "stepgraph/onnx/tensor_file.hpp"

namespace whisper {

/// The numbers in `settings.npy`.
struct Settings {
  explicit Settings(const std::filesystem::path& folder) {
    const sg::onnx::TensorValue file = sg::onnx::read_tensor(folder / "settings.npy").value();
    if (file.element_type() != sg::ElementType::i64 || file.shape() != sg::Shape{5})
      throw std::runtime_error("settings.npy must hold five integers");
    const std::span<const std::int64_t> numbers = file.values<std::int64_t>();
    start = numbers[0], end = numbers[1], most_tokens = numbers[2];
    layers = numbers[3], frames = numbers[4];
  }

  std::int64_t start, end;  // The first token and the last.
  std::int64_t most_tokens, layers;
  std::int64_t frames;  // That the encoder gives.
};

/// A table from a file, with a row for each index.
inline sg::onnx::TensorValue read_table(const std::filesystem::path& folder,
                                        const std::string& name, sg::ElementType element) {
  sg::onnx::TensorValue table = sg::onnx::read_tensor(folder / name).value();
  if (table.element_type() != element || table.shape().size() != 2 || table.values().empty())
    throw std::runtime_error(name + " is not the table that export.py writes");
  return table;
}

struct Stage {
  explicit Stage(sg::ExecutionPlan made) : plan(std::move(made)), run(plan.make_execution()) {}

  sg::ExecutionPlan plan;
  sg::Execution run;
};

class Transcriber {
 public:
  /// `folder` is what export.py wrote. With no NPU, ONNX Runtime runs everything.
  Transcriber(const std::filesystem::path& folder, const std::optional<Npu>& npu, int threads = 0)
      : settings_(folder), biases_(read_table(folder, "biases.npy", sg::ElementType::f32)) {
    const sg::onnxruntime::Device runtime({.threads = threads});
    sg::Devices<sg::onnx::Op> devices{runtime};
    if (npu) devices.insert(devices.begin(), *npu);

    sg::onnx::SharedWeights weights;  // The two decoders have the same ones.
    const auto add = [&](const char* file, sg::onnx::LoadOptions options, const char* cache) {
      options.dimensions["batch_size"] = 1;
      options.fold_on = runtime;
      options.shared_weights = &weights;
      sg::ScheduleOptions schedule{.placement = sg::Placement::priority};
      for (const std::string& name : names(cache, "encoder")) {
        if (npu) schedule.resident.push_back({name, 0});
      }
      const auto model = sg::onnx::load(folder / file, options).value();
      stages_.emplace_back(sg::compile(model, devices, {.schedule = schedule}).value());
    };
    add("spectrogram.onnx", {}, nullptr);
    add("encoder_model.onnx", {}, nullptr);
    sg::onnx::LoadOptions options{.dimensions = {{"decoder_sequence_length", 1},
                                                 {"encoder_sequence_length", settings_.frames}}};
    add("decoder_model.onnx", options, present);
    options.dimensions["past_decoder_sequence_length"] = sg::dynamic.up_to(settings_.most_tokens);
    for (const std::string& name : names("", "decoder"))
      options.states.push_back({past + name, present + name});
    add("decoder_with_past_model.onnx", options, past);

    // The audio's keys and values go from one plan to the next in the NPU's memory.
    for (const std::string& name : names("", "encoder")) {
      const std::string output = present + name;
      const sg::Memory memory = stages_[first].plan.allocate({.outputs = {output}}).value();
      stages_[first].run.set_output(output, memory).value();
      stages_[next].run.set_input(past + name, memory).value();
    }
    sg::share_arenas({&stages_[0].run, &stages_[1].run, &stages_[2].run, &stages_[3].run}).value();
  }

  enum Index : std::uint8_t { spectrogram, encoder, first, next };
  const Stage& stage(Index index) const { return stages_[index]; }

  /// Starts on 30 seconds of audio at 16 kHz, and gives the first token.
  std::int64_t start(std::span<const float> samples) {
    std::span<const float> value = samples;
    for (const Index index : {spectrogram, encoder}) {
      stages_[index].run.set_input(0, value).value();
      stages_[index].run.compute().value();
      value = stages_[index].run.output<float>(0).value();
    }
    sg::Execution& run = stages_[first].run;
    run.set_input("encoder_hidden_states", value).value();
    token_ = settings_.start;
    length_ = 0;
    decode(run);
    for (const std::string& name : names("", "decoder"))
      stages_[next].run.set_state(past + name, run.output<float>(present + name).value()).value();
    return token_;
  }

  /// Nothing once the text has ended.
  std::optional<std::int64_t> next_token() {
    if (token_ == settings_.end || length_ + 1 >= settings_.most_tokens) return std::nullopt;
    return decode(stages_[next].run);
  }

 private:
  static constexpr const char* past = "past_key_values";
  static constexpr const char* present = "present";

  /// Optimum's names for the keys and values of each layer. None if there is no prefix.
  std::vector<std::string> names(const char* prefix, const std::string& side) const {
    std::vector<std::string> all;
    for (std::int64_t layer = 0; prefix != nullptr && layer < settings_.layers; ++layer) {
      for (const char* kind : {".key", ".value"})
        all.push_back(prefix + ("." + std::to_string(layer)) + "." + side + kind);
    }
    return all;
  }

  /// Takes the likeliest token. Each position's row of biases rules out what may not come there,
  /// and the last row holds from then on.
  std::int64_t decode(sg::Execution& run) {
    run.set_input("input_ids", std::span(&token_, 1)).value();
    run.compute().value();
    const std::span<const float> logits = run.output<float>("logits").value();
    if (std::ssize(logits) != biases_.shape()[1])
      throw std::runtime_error("biases.npy is for another model");
    const std::int64_t row = std::min(length_++, biases_.shape()[0] - 1);
    const float* bias = biases_.values<float>().data() + (row * biases_.shape()[1]);
    std::size_t best = 0;
    for (std::size_t i = 1; i < logits.size(); ++i) {
      if (logits[i] + bias[i] > logits[best] + bias[best]) best = i;
    }
    return token_ = static_cast<std::int64_t>(best);
  }

  Settings settings_;
  sg::onnx::TensorValue biases_;
  std::vector<Stage> stages_;
  std::int64_t token_ = 0;
  std::int64_t length_ = 0;
};

}  // namespace whisper
