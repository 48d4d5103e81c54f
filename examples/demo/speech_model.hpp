// A small speech recogniser with seeded random weights: separable convolutions over a spectrogram,
// then a GRU and a letter for each frame.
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

inline constexpr std::size_t spectrogram_size = 64 * 400;

inline constexpr const char* network = R"(<ir_version: 10, opset_import: ["": 21]>
  speech (float[1,64,400] spectrogram) => (float[200,1,1,29] letters) {
    a0 = Conv<strides=[2], pads=[5,5]>(spectrogram, stem)  x0 = Relu(a0)
    d1 = Conv<group=256, pads=[16,16]>(x0, time1)  p1 = Conv(d1, mix1)  a1 = Add(p1, x0)  x1 = Relu(a1)
    d2 = Conv<group=256, pads=[16,16]>(x1, time2)  p2 = Conv(d2, mix2)  a2 = Add(p2, x1)  x2 = Relu(a2)
    d3 = Conv<group=256, pads=[16,16]>(x2, time3)  p3 = Conv(d3, mix3)  a3 = Add(p3, x2)  x3 = Relu(a3)
    frames = Transpose<perm=[2,0,1]>(x3)
    hidden = GRU<hidden_size=64>(frames, gates, recurrence)
    scores = MatMul(hidden, alphabet)
    letters = Softmax(scores)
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
  add("stem", {256, 64, 11}, 64 * 11);
  for (const std::string block : {"1", "2", "3"}) {
    add("time" + block, {256, 1, 33}, 33);
    add("mix" + block, {256, 256, 1}, 256);
  }
  add("gates", {1, 192, 256}, 256);
  add("recurrence", {1, 192, 64}, 64);
  add("alphabet", {64, 29}, 64);
  return model.SerializeAsString();
}

}  // namespace speech
