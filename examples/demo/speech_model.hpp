// A small vocoder with seeded random weights: a GRU over a spectrogram, then convolutions that
// stretch it into sound.
#pragma once

// The parser has an enumerator with the name of a macro of <sys/mman.h>.
#pragma push_macro("MAP_TYPE")
#undef MAP_TYPE
#include <onnx/defs/parser.h>
#pragma pop_macro("MAP_TYPE")

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

namespace speech {

inline constexpr std::size_t spectrogram_size = 200 * 80;

inline constexpr const char* network = R"(<ir_version: 10, opset_import: ["": 21]>
  vocoder (float[200,1,80] spectrogram) => (float[1,1,6400] sound) <int64[1] one = {1}> {
    hidden = GRU<hidden_size=128>(spectrogram, gates, recurrence)
    frames = Squeeze(hidden, one)
    x0 = Transpose<perm=[1,2,0]>(frames)
    u1 = ConvTranspose<strides=[8], pads=[4,4]>(x0, up1)  x1 = LeakyRelu(u1)
    c2 = Conv<pads=[3,3]>(x1, wide1)                 a2 = Add(c2, x1)  x2 = LeakyRelu(a2)
    c3 = Conv<pads=[9,9], dilations=[3]>(x2, wide2)  a3 = Add(c3, x2)  x3 = LeakyRelu(a3)
    u4 = ConvTranspose<strides=[4], pads=[2,2]>(x3, up2)  x4 = LeakyRelu(u4)
    c5 = Conv<pads=[3,3]>(x4, fine1)                 a5 = Add(c5, x4)  x5 = LeakyRelu(a5)
    c6 = Conv<pads=[9,9], dilations=[3]>(x5, fine2)  a6 = Add(c6, x5)  x6 = LeakyRelu(a6)
    mixed = Conv<pads=[3,3]>(x6, mix)
    sound = Tanh(mixed)
  })";

inline std::vector<float> noise(std::size_t size, float deviation, std::mt19937& random) {
  std::normal_distribution<float> normal(0, deviation);
  std::vector<float> values(size);
  for (float& value : values) value = normal(random);
  return values;
}

/// The bytes of an ONNX file.
inline std::string model_file(std::mt19937& random) {
  onnx::ModelProto model;
  if (const auto parsed = onnx::OnnxParser::Parse(model, network); !parsed.IsOK())
    throw std::invalid_argument(parsed.ErrorMessage());
  const auto add = [&](const std::string& name, const std::vector<std::int64_t>& shape, int terms) {
    onnx::TensorProto& weights = *model.mutable_graph()->add_initializer();
    weights.set_name(name);
    weights.set_data_type(onnx::TensorProto::FLOAT);
    std::size_t size = 1;
    for (const std::int64_t length : shape) {
      weights.add_dims(length);
      size *= static_cast<std::size_t>(length);
    }
    const std::vector<float> values = noise(size, 1 / std::sqrt(static_cast<float>(terms)), random);
    weights.mutable_float_data()->Add(values.begin(), values.end());
  };
  add("gates", {1, 384, 80}, 80);
  add("recurrence", {1, 384, 128}, 128);
  add("up1", {128, 64, 16}, 128 * 2);
  add("up2", {64, 32, 8}, 64 * 2);
  for (const std::string block : {"1", "2"}) {
    add("wide" + block, {64, 64, 7}, 64 * 7);
    add("fine" + block, {32, 32, 7}, 32 * 7);
  }
  add("mix", {1, 32, 7}, 32 * 7);
  return model.SerializeAsString();
}

}  // namespace speech
