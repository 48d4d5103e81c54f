// The Whisper example, on a small model with the same files, inputs and outputs.
#include "../../examples/whisper/transcriber.hpp"

#include <algorithm>
#include <cstdint>
#include <map>
#include <random>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "stepgraph/testing/conformance.hpp"
#include "support/catch.hpp"
#include "support/onnx_files.hpp"
#include "support/plain_runtime.hpp"

namespace transcriber_test {

namespace sg = stepgraph;
using Tokens = std::vector<std::int64_t>;
using Tensor = sg::onnx::TensorValue;

// A width of 32 in 2 heads, 64 frames and 40 tokens.
constexpr std::int64_t most_tokens = 20;
constexpr std::uint64_t matrix_bytes = 32 * 32 * sizeof(float);
constexpr std::uint64_t key_bytes = 64 * 32 * sizeof(float);

std::vector<float> noise(const std::string& seed, std::size_t count) {
  std::seed_seq seeds(seed.begin(), seed.end());
  std::mt19937 random(seeds);
  std::vector<float> values(count);
  for (float& value : values) value = (static_cast<float>(random() % 2001) / 1000) - 1;
  return values;
}

template <class T>
Tensor tensor_of(const std::vector<T>& values, const sg::Shape& shape) {
  return Tensor::copy(sg::element_type_of<T>, shape, std::as_bytes(std::span(values))).value();
}

/// Adds the weights that it reads, and gives the cache's values Optimum's names.
onnx::ModelProto model_of(const std::string& text) {
  const std::map<std::string, sg::Shape> weights{
      {"We", {32, 32}}, {"Wq", {32, 32}},    {"Wk", {32, 32}},     {"Wv", {32, 32}},
      {"Wo", {32, 40}}, {"Words", {40, 32}}, {"Places", {20, 32}}, {"Bias", {32}}};
  const std::map<std::string, std::string> names{
      {"pk", "past_key_values.0.decoder.key"}, {"pv", "past_key_values.0.decoder.value"},
      {"ak", "past_key_values.0.encoder.key"}, {"av", "past_key_values.0.encoder.value"},
      {"k", "present.0.decoder.key"},          {"v", "present.0.decoder.value"},
      {"ek", "present.0.encoder.key"},         {"ev", "present.0.encoder.value"}};
  onnx::ModelProto model = support::onnx_proto(text);
  onnx::GraphProto& graph = *model.mutable_graph();
  for (const auto& [name, shape] : weights) {
    if (text.find(name) == std::string::npos) continue;
    std::vector<float> values = noise(name, shape.elements());
    for (float& value : values) value *= name == "Places" ? 4.F : 1.F;  // So that the tokens vary.
    auto& weight = *graph.add_initializer() = sg::detail::make_tensor_proto(
        sg::ElementType::f32, shape, std::as_bytes(std::span(values)));
    weight.set_name(name);
  }
  const auto rename = [&](std::string& name) {
    if (names.contains(name)) name = names.at(name);
  };
  for (auto& input : *graph.mutable_input()) rename(*input.mutable_name());
  for (auto& output : *graph.mutable_output()) rename(*output.mutable_name());
  for (auto& node : *graph.mutable_node()) {
    std::ranges::for_each(*node.mutable_input(), rename);
    std::ranges::for_each(*node.mutable_output(), rename);
  }
  return model;
}

/// `cache` makes `k` and `v` from the token's own, and `keys` and `values` are the audio's.
std::string decoder(const std::string& signature, const std::string& before,
                    const std::string& cache, const std::string& keys, const std::string& values) {
  return "g " + signature + R"(
      <int64[4] heads = {1,-1,2,16}, int64[4] one_head = {1,2,1,16}, int64[3] flat = {1,1,32},
       int64 two = {2}, float scale = {0.1}> {)" +
         before + R"(
      word = Gather(Words, input_ids)  place = Gather(Places, position)  sum = Add(word, place)
      x = Add(sum, Bias)  xq = MatMul(x, Wq)  q = Reshape(xq, one_head)  own = Reshape(x, one_head)
      )" +
         cache +
         R"(
      kt = Transpose<perm = [0,1,3,2]>(k)  s = MatMul(q, kt)  p = Softmax(s)  seen = MatMul(p, v)
      row = Reshape(seen, flat)  y = Add(row, x)  yq = MatMul(y, Wq)  cq = Reshape(yq, one_head)
      ct = Transpose<perm = [0,1,3,2]>()" +
         keys + R"()  cs = Mul(ct, scale)  c = MatMul(cq, cs)  cp = Softmax(c)
      heard = MatMul(cp, )" +
         values + R"()  heard_row = Reshape(heard, flat)  z = Add(heard_row, y)
      logits = MatMul(z, Wo) })";
}

struct SmallWhisper {
  SmallWhisper() {
    folder.write("spectrogram.onnx", spectrogram.SerializeAsString());
    folder.write("encoder_model.onnx", encoder.SerializeAsString());
    folder.write("decoder_model.onnx", first.SerializeAsString());
    folder.write("decoder_with_past_model.onnx", next.SerializeAsString());
    std::vector<float> biases(2 * 40);
    biases[7] = 1e9;    // The prompt.
    biases[40] = -1e9;  // The text does not end.
    sg::onnx::write_tensor(folder / "biases.npy", tensor_of(biases, {2, 40})).value();
    sg::onnx::write_tensor(folder / "settings.npy",
                           tensor_of(Tokens{1, 0, most_tokens, 1, 64}, {5}))
        .value();
  }

  /// From ONNX Runtime's own sessions, with no plan.
  Tokens plain_tokens(const std::vector<float>& samples) const {
    const auto run = [](const onnx::ModelProto& model, const support::Tensors& inputs) {
      return support::run_plain(model, inputs).value();
    };
    const Tensor audio = run(encoder, run(spectrogram, {tensor_of(samples, {1, 64, 32})}))[0];
    const support::Tensors start = run(first, {tensor_of(Tokens{1}, {1, 1}), audio});
    Tokens tokens{7};
    for (support::Tensors last = start; std::ssize(tokens) + 1 < most_tokens;) {
      last = run(next,
                 {tensor_of(Tokens{tokens.back()}, {1, 1}), last[1], last[2], start[3], start[4]});
      const std::span<const float> logits = last[0].values<float>();
      tokens.push_back(std::max_element(logits.begin() + 1, logits.end()) - logits.begin());
    }
    return tokens;
  }

  support::OnnxFolder folder;
  onnx::ModelProto spectrogram =
      model_of("g (float[batch_size,64,32] x) => (float[] y) { y = Sin(x) }");
  onnx::ModelProto encoder =
      model_of("g (float[batch_size,64,32] x) => (float[] y) { p = MatMul(x, We)  y = Tanh(p) }");
  onnx::ModelProto first = model_of(decoder(
      R"((int64[batch_size,decoder_sequence_length] input_ids,
          float[batch_size,encoder_sequence_length,32] encoder_hidden_states)
         => (float[] logits, float[] k, float[] v, float[] ek, float[] ev))",
      R"(position = Constant<value_int = 0>()
         k1 = MatMul(encoder_hidden_states, Wk)  k2 = Reshape(k1, heads)
         v1 = MatMul(encoder_hidden_states, Wv)  v2 = Reshape(v1, heads)
         ek = Transpose<perm = [0,2,1,3]>(k2)  ev = Transpose<perm = [0,2,1,3]>(v2))",
      "k = Neg(own)  v = Tanh(own)", "ek", "ev"));
  onnx::ModelProto next = model_of(decoder(
      R"((int64[batch_size,decoder_sequence_length] input_ids,
          float[batch_size,2,past_decoder_sequence_length,16] pk,
          float[batch_size,2,past_decoder_sequence_length,16] pv,
          float[batch_size,2,encoder_sequence_length,16] ak,
          float[batch_size,2,encoder_sequence_length,16] av)
         => (float[] logits, float[] k, float[] v))",
      "sizes = Shape(pk)  position = Gather(sizes, two)",
      "nk = Neg(own)  nv = Tanh(own)  k = Concat<axis = 2>(pk, nk)  v = Concat<axis = 2>(pv, nv)",
      "ak", "av"));
};

TEST_CASE("the Whisper example gives ONNX Runtime's tokens, and copies little for each") {
  const SmallWhisper small;
  const whisper::Npu npu;
  whisper::Transcriber transcriber(small.folder / "", npu, 2);
  // We, Wq, Wk and Wv; Wo; Bias, the first place and the scale. Both decoders read most of them.
  CHECK(npu.take_traffic().bytes ==
        (4 * matrix_bytes) + (((32 * 40) + 32 + 32 + 1) * sizeof(float)));

  std::set<Tokens> texts;
  for (const char* seed : {"one window", "another"}) {
    const std::vector<float> samples = noise(seed, 64 * 32);
    Tokens tokens{transcriber.start(samples)};
    npu.take_traffic();
    while (const auto token = transcriber.next_token()) {
      tokens.push_back(*token);
      const whisper::Traffic copied = npu.take_traffic();
      CHECK(copied.copies != 0);
      CHECK(copied.bytes < std::min(matrix_bytes, key_bytes));
    }
    CHECK(tokens == small.plain_tokens(samples));
    CHECK(std::set(tokens.begin(), tokens.end()).size() > 4);
    texts.insert(tokens);
  }
  CHECK(texts.size() == 2);
  for (const auto stage : {transcriber.encoder, transcriber.first, transcriber.next})
    CHECK(transcriber.stage(stage).run.fallback_count() == 0);
}

TEST_CASE("the Whisper example's NPU passes the conformance kit") {
  std::vector<sg::testing::SampleModel<sg::onnx::Op>> samples;
  for (const std::string graph :
       {"batch (float[2,1,3,5] x, float[4,5,2] z) => (float[] y) { y = MatMul(x, z) }",
        "row (float[1,5] x, float[5,1] z) => (float[] y) { p = MatMul(x, z)  y = Add(p, z) }",
        "scale (float[3,1,5] x, float[2,1] z, float c) => (float[] y) { p = Mul(x, z)  y = Add(c, "
        "p) }",
        "turn (float[2,3,4] x) => (float[] y) { t = Transpose<perm = [1,0,2]>(x)  y = Transpose(t) "
        "}"}) {
    samples.push_back({graph.substr(0, graph.find(' ')), support::onnx_model(graph)});
  }
  const sg::onnxruntime::Device reference({.threads = 1});
  CHECK(
      to_string(sg::testing::check_conformance(whisper::Npu(), reference, samples)) ==
      "no sample tests 'empty sizes'\nno sample tests 'unknown sizes'\n");  // It has fixed shapes.
}

}  // namespace transcriber_test
