// A tone detector's own operations and two devices. Nothing here knows of ONNX, and the same
// definitions serve `compile()` and `StaticPlan`.
#pragma once

#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numbers>
#include <span>
#include <string_view>
#include <utility>
#include <variant>

#include "stepgraph/device/concepts.hpp"
#include "stepgraph/model/model_builder.hpp"

namespace tones {

namespace sg = stepgraph;
using std::chrono::microseconds;

inline constexpr std::size_t frame = 256;
inline constexpr std::size_t bins = frame / 2;
inline constexpr float turn = 2 * std::numbers::pi_v<float>;

/// Tapers a frame with a Hann window.
struct Window {
  static constexpr bool runs_in_place() { return true; }
  static void run(sg::Request& request) {
    const auto samples = request.input(0).values<float>();
    const auto tapered = request.output(0).values<float>();
    for (std::size_t i = 0; i < frame; ++i) {
      tapered[i] = samples[i] * (0.5F - (0.5F * std::cos(turn * static_cast<float>(i) / frame)));
    }
  }
};

/// The power in each bin, by Goertzel's recurrence.
struct Spectrum {
  static void run(sg::Request& request) {
    const auto power = request.output(0).values<float>();
    for (std::size_t bin = 0; bin < bins; ++bin) {
      const float gain = 2 * std::cos(turn * static_cast<float>(bin) / frame);
      float last = 0;
      float before = 0;
      for (const float sample : request.input(0).values<float>()) {
        before = std::exchange(last, sample + (gain * last) - before);
      }
      power[bin] = (last * last) + (before * before) - (gain * last * before);
    }
  }
};

/// Blends a new spectrum into the running average.
struct Smooth {
  float weight;
  static constexpr bool runs_in_place() { return true; }
  void run(sg::Request& request) const {
    const auto fresh = request.input(0).values<float>();
    const auto average = request.input(1).values<float>();
    const auto blended = request.output(0).values<float>();
    for (std::size_t i = 0; i < bins; ++i)
      blended[i] = average[i] + (weight * (fresh[i] - average[i]));
  }
};

/// The bins that are above both neighbours and a level. How many depends on the signal.
struct Peaks {
  float level;
  sg::Status run(sg::Request& request) const {
    const auto power = request.input(0).values<float>();
    const auto is_peak = [&](std::size_t i) {
      return power[i] > level && power[i] > power[i - 1] && power[i] >= power[i + 1];
    };
    std::size_t count = 0;
    for (std::size_t i = 1; i + 1 < bins; ++i) count += is_peak(i) ? 1U : 0U;
    const sg::Result<sg::Tensor> found = request.resize_output(0, {count});
    if (!found) return found.error();
    auto next = found->values<std::int32_t>().begin();
    for (std::size_t i = 1; i + 1 < bins; ++i) {
      if (is_peak(i)) *next++ = static_cast<std::int32_t>(i);
    }
    return {};
  }
};

using Op = std::variant<Window, Spectrum, Smooth, Peaks>;

/// Stands for a signal processor: quick at its one operation, but each launch costs.
struct Dsp {
  static constexpr std::string_view name() { return "dsp"; }
  static constexpr sg::Cost launch_cost() { return microseconds(5); }
  static constexpr sg::MemoryPreference memory_preference() { return {.alignment = 32}; }
  static constexpr sg::Support supports(sg::OperationView<Op> op) {
    if (!std::holds_alternative<Spectrum>(*op)) return sg::unsupported("only runs Spectrum");
    return sg::costs(microseconds(12));
  }
  static sg::Status run(const Op& /*op*/, sg::Request& request) {
    Spectrum::run(request);
    return {};
  }
};

struct Cpu {
  static constexpr std::string_view name() { return "cpu"; }
  static constexpr sg::Support supports(sg::OperationView<Op> op) {
    return sg::costs(microseconds(std::holds_alternative<Spectrum>(*op) ? 80 : 1));
  }
  static constexpr sg::InPlace in_place(sg::OperationView<Op> /*op*/) {
    return sg::InPlace::allowed();
  }
  static sg::Status run(const Op& op, sg::Request& request) {
    if (const auto* peaks = std::get_if<Peaks>(&op)) return peaks->run(request);
    if (const auto* smooth = std::get_if<Smooth>(&op)) smooth->run(request);
    if (std::holds_alternative<Window>(op)) Window::run(request);
    if (std::holds_alternative<Spectrum>(op)) Spectrum::run(request);
    return {};
  }
};

constexpr sg::Result<sg::Model<Op>> detector() {
  sg::ModelBuilder<Op> builder;
  const auto samples = builder.input("samples", sg::f32({frame}));
  const auto average = builder.state("average", sg::f32({bins}));
  const auto tapered = builder.add(Window{}, {samples}, sg::f32({frame}));
  const auto power = builder.add(Spectrum{}, {tapered}, sg::f32({bins}));
  const auto smoothed = builder.add(Smooth{0.5F}, {power, average}, sg::f32({bins}));
  builder.update(average, smoothed);
  const sg::TensorType some_bins = sg::tensor<std::int32_t>({sg::dynamic.up_to(bins / 2)});
  builder.output("peaks", builder.add(Peaks{100}, {smoothed}, some_bins));
  return std::move(builder).finish();
}

/// Two tones, in these bins.
inline void play(std::span<float, frame> samples, float first, float second) {
  for (std::size_t i = 0; i < frame; ++i) {
    const float phase = turn * static_cast<float>(i) / frame;
    samples[i] = std::sin(first * phase) + (0.5F * std::sin(second * phase));
  }
}

}  // namespace tones
