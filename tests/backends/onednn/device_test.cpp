// The oneDNN device as a whole: what it declines, changing shapes, threads, and split models.
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "backends/onednn/comparison.hpp"
#include "support/onnx_conformance.hpp"

namespace onednn_device_test {

using namespace onednn_support;

const char* const block = R"(
  g (float[n,8,h,w] x, float[16,8,3,3] W, float[16] B, float[16,5] V) => (float[] y, float[] s) {
    a = Conv<pads=[1,1,1,1]>(x, W, B)  y = Relu(a)  p = GlobalAveragePool(y)  f = Flatten(p)
    m = MatMul(f, V)  s = Softmax(m) })";

Shapes image(int batch, int side) { return {{batch, 8, side, side}}; }

TEST_CASE("oneDNN says why it declines an operation") {
  const std::vector<std::pair<std::string, std::string_view>> cases{
      {"(float[2] x) => (float[] y) { y = Sin(x) }", "no kernel for Sin"},
      {"(float[2] x) => (float[] y) { y = Erf(x) }", "no kernel for Erf"},
      {"(double[2] x) => (double[] y) { y = Relu(x) }", "only float32"},
      {"(int64 i) => (int64 y) { y = Add(i, i) }", "arithmetic on shapes"},
      {"(float[4] x, int64 i) => (float[] y) { y = Gather(x, i) }", "one constant"},
      {"(float[1,1,4] x, float[1,1,2] w) => (float[] y) { y = Conv(x, w) }", "must be constant"},
      {"(float[1,1,9] x) => (float[] y) { y = MaxPool<kernel_shape=[2], dilations=[2]>(x) }",
       "no vectorised kernel"},
      {"(float[1,1,9,9] x) => (float[] y) {"
       "  y = AveragePool<kernel_shape=[3,1], pads=[1,0,1,0], count_include_pad=1>(x) }",
       "uneven pads"},
      {"(float[1,1] x, float[1,1] W) => (float[] y) { y = Gemm<alpha=1e30>(x, W) }", "alpha"},
      {"(float[1,1,9] x) => (float[] y, int64[] i) { y, i = MaxPool<kernel_shape=[2]>(x) }",
       "one output"}};
  for (const auto& [text, reason] : cases) {
    const Model model = model_of("g " + text);
    const sg::Support answer = sg::onednn::Device().supports(model.source_model().operations()[0]);
    INFO(text << ": " << answer.reason());
    CHECK(answer.reason().find(reason) != std::string_view::npos);
  }
}

TEST_CASE("oneDNN prepares once for each shape, empty ones too, and packs its weights once") {
  const auto once = compare(block, {image(1, 12)});
  const auto often = compare(block, {image(1, 12), image(3, 14), image(1, 12), image(3, 14)});
  CHECK(often.programs == 2);
  CHECK(often.packed_bytes == once.packed_bytes);
  compare(R"(g (float[n,6] x, float[m,6] z, float[6,6] W) => (float[] y) {
            a = MatMul(x, W)  b = Softmax(a)  c = Concat<axis=0>(b, z)  t = Transpose(c)
            y = MatMul(t, c) })",
          {{{32, 6}, {2, 6}}, {{1, 6}, {0, 6}}, {{0, 6}, {0, 6}}, {{0, 6}, {64, 6}}});
}

TEST_CASE("oneDNN keeps the programs of only the most recent shapes") {
  const Model model = model_of(block);
  const sg::onednn::Device device({.threads = 1, .cached_shapes = 2});
  auto execution = plan_on(model, device).make_execution();
  for (const int side : {4, 5, 4, 6, 4}) results_of(model, execution, image(1, side));
  CHECK(device.statistics().programs == 3);
  results_of(model, execution, image(1, 7));
  check_close(results_of(model, execution, image(1, 5)), expected_of(model, image(1, 5)));
  CHECK(device.statistics().programs == 5);
}

TEST_CASE("oneDNN's temporaries lie in the plan's arena, and share it by lifetime") {
  const Model model = model_of(R"(g (float[64,32] x, float[32,32] W) => (float[] y) {
    a = MatMul(x, W)  b = MatMul(a, W)  c = MatMul(b, W)  d = MatMul(c, W)  e = MatMul(d, W)
    f = MatMul(e, W)  h = MatMul(f, W)  y = MatMul(h, W) })");
  constexpr std::uint64_t one = std::uint64_t{64} * 32 * sizeof(float);
  const auto plan = plan_on(model, sg::onednn::Device({.threads = 1}));
  CHECK(plan.schedule().arena_bytes() >= 2 * one);
  CHECK(plan.schedule().arena_bytes() < 7 * one);
}

TEST_CASE("oneDNN reports shapes that do not fit, and runs again afterwards") {
  const Model model = model_of("g (float[n] a, float[m] b) => (float[] y) { y = Add(a, b) }");
  auto execution = plan_on(model, sg::onednn::Device()).make_execution();
  const std::vector<float> values(3);
  execution.set_input("a", values, {3}).value();
  execution.set_input("b", std::span(values).first(2), {2}).value();
  const sg::Status status = execution.compute();
  REQUIRE(!status);
  CHECK(status.error().message().find("cannot broadcast [3] with [2]") != std::string::npos);
  check_close(results_of(model, execution, {{3}, {1}}), expected_of(model, {{3}, {1}}));
}

TEST_CASE("oneDNN reports a branch that does not fit only when it is taken") {
  const Model model = model_of(R"(g (float[2,3] x, float[n] z) => (float[] y)
    <int64[1] seven = {7}, int64 one = {1}> { n = Size(z)  c = Equal(n, one)
    y = If<then_branch = t () => (float[] p) { r = Reshape(x, seven)  p = Relu(r) },
           else_branch = e () => (float[] q) { q = Relu(x) }>(c) })");
  const sg::onednn::Device device({.threads = 1});
  auto execution =
      sg::compile(model, sg::DeviceSet{device, sg::onnxruntime::Device({.threads = 1})},
                  {.schedule = {.placement = sg::Placement::priority}, .fallback = false})
          .value()
          .make_execution();
  CHECK(results_of(model, execution, {{2, 3}, {2}})[0] == std::vector<float>{2, 3});
  CHECK(device.statistics().programs == 1);
  CHECK_THROWS(results_of(model, execution, {{2, 3}, {1}}));
}

TEST_CASE("oneDNN takes what follows an operation whose first output is left out") {
  const Model model = model_of(R"(g (float[3,1,2] x, float[1,8,2] W) => (float[] y) {
    "", h = LSTM<hidden_size=2>(x, W, W)  y = Relu(h) })");
  CHECK(sg::onednn::Device().supports(model.source_model().operations()[1]).reason().empty());
}

TEST_CASE("oneDNN serves executions on several threads from one plan") {
  const Model model = model_of(block);
  const auto plan = plan_on(model, sg::onednn::Device({.threads = 1, .cached_shapes = 2}));
  std::vector<Results> results(4);
  {
    std::vector<std::jthread> threads;
    for (int last = 4; Results& result : results) {
      threads.emplace_back([&, last] {
        auto execution = plan.make_execution();
        for (int side = 1; side <= last; ++side)
          result = results_of(model, execution, image(2, side));
      });
      ++last;
    }
  }
  for (int last = 4; const Results& result : results) {
    check_close(result, expected_of(model, image(2, last++)));
  }
}

TEST_CASE("oneDNN is right when shapes vary, and a few kernels make up each length") {
  const std::string attention = R"(
    g (float[n,s,48] x, float[48,48] Q, float[48,48] K, float[48] B, float[48,40] W) => (float[] y)
      <int64[4] heads = {0, 0, 3, 16}, int64[3] joined = {0, 0, 48}, float scale = {0.01}> {
      a = MatMul(x, Q)  b = Add(a, B)  c = Reshape(b, heads)  q = Transpose<perm=[0,2,1,3]>(c)
      d = MatMul(x, K)  e = Reshape(d, heads)  k = Transpose<perm=[0,2,3,1]>(e)
      f = MatMul(q, k)  h = Mul(f, scale)  p = Softmax(h)  i = MatMul(p, q)
      j = Transpose<perm=[0,2,1,3]>(i)  l = Reshape(j, joined)  m = MatMul(l, K)  o = Add(m, x)
      r = LayerNormalization(o, B, B)  t = MatMul(r, W)  y = Gelu(t) })";
  std::vector<Shapes> runs;
  for (const int length : {16, 24, 1, 9, 17, 23, 0, 65, 130, 7})
    runs.push_back({{1 + (length % 3), length, 48}});
  CHECK(compare(attention, runs).programs == runs.size());

  std::vector<Shapes> products;
  for (const int size : {2, 3, 1, 5, 19, 0}) products.push_back({{2, 1, size, 4}, {3, 4, size}});
  compare("g (float[2,1,n,4] a, float[3,4,m] b) => (float[] y) { y = MatMul(a, b) }", products);
  // ONNX Runtime fuses the transposes, and then gives a sum of no terms only in the first matrix.
  products.pop_back();
  compare(R"(g (float[2,1,n,4] a, float[3,4,m] b) => (float[] y) {
            c = Transpose<perm=[0,1,3,2]>(a)  d = Transpose<perm=[0,2,1]>(b)  y = MatMul(c, d) })",
          products);
  std::vector<Shapes> vectors;
  for (const int size : {2, 3, 1, 19}) vectors.push_back({{size}, {2, size, size}});
  compare("g (float[n] a, float[2,n,n] b) => (float[] y) { y = MatMul(a, b) }", vectors);
  compare("g (float[n] a, float[2,n,n] b) => (float[] y) { y = MatMul(b, a) }", vectors);
}

TEST_CASE("oneDNN convolves an image that is one element wide") {
  compare(graph("float[2,16,30,1] x, float[8,16,5,1] W, float[8] B",
                "y = Conv<pads=[2,0,1,0], strides=[2,1], dilations=[2,1]>(x, W, B)"));
  compare(graph("float[1,16,9,1,1] x, float[16,1,3,1,1] W", "y = Conv<group=16>(x, W)"));
  compare(graph("float[1,8,9,1] x, float[8,4,3,1] W", "y = ConvTranspose<strides=[2,1]>(x, W)"));
}

TEST_CASE("oneDNN's estimates win a product, unless a cache grows beside it") {
  // With AVX2 and with AVX-512, the gain on this one is less than the time of a build.
  const auto is_chosen = [](const std::string& last) {
    const Model model = model_of(
        "g (float[n,32,256] x, float[n,past,256] cache, float[256,256] W)"
        " => (float[] y) { a = MatMul(x, W)  y = " +
        last + " }");
    const auto plan = plan_on(model, sg::onednn::Device(), sg::onnxruntime::Device({.threads = 1}));
    return plan.schedule().step(0).device() == 0U;
  };
  CHECK(is_chosen("Relu(a)"));
  CHECK(!is_chosen("Concat<axis=1>(cache, a)"));
}

TEST_CASE("oneDNN's estimates leave a doubtful gain, and a build for each shape, to the fallback") {
  const auto is_chosen = [](const std::string& inputs, const std::string& body) {
    const Model model = model_of(graph(inputs, body + "  y = Elu(a)"));
    const auto plan = plan_on(model, sg::onednn::Device(), sg::onnxruntime::Device({.threads = 1}));
    return plan.schedule().step_count() > 1 || plan.schedule().step(0).device() == 0U;
  };
  CHECK(is_chosen("float[1,128,2000] x, float[128,128,7] W", "a = Conv(x, W)"));
  CHECK(!is_chosen("float[32,128,n] x, float[128,128,7] W", "a = Conv(x, W)"));
  CHECK(!is_chosen("float[1,64,64,64] x, float[64,3,4,4] W", "a = ConvTranspose(x, W)"));
  CHECK(!is_chosen("float[65536,512] x, float[512,4] W", "a = MatMul(x, W)"));
}

TEST_CASE("oneDNN gives the same results wherever a model is cut") {
  const Model model = model_of(R"(
    g (float[n,8,h,w] x, float[8,8,3,3] W, float[8,4,1,1] V, float[8] B, float[8] S, float[8] P,
       float[32,3] U) => (float[] y)
      <float root = {1.4142135}, float one = {1}, float half = {0.5}, int64[1] rest = {-1}> {
      a = Conv<pads=[1,1,1,1]>(x, W, B)  b = BatchNormalization(a, S, B, S, P)  c = Sigmoid(b)
      d = Mul(b, c)  e = Conv<group=2>(d, V)  f = Add(e, x)  h = Div(f, root)  i = Erf(h)
      j = Add(i, one)  k = Mul(f, j)  l = Mul(k, half)  m = Concat<axis=1>(l, d)  o = Sin(d)
      p = Concat<axis=1>(l, d, o, x)  q = GlobalAveragePool(p)  s = Shape<end=1>(m)
      t = Concat<axis=0>(s, rest)  r = Reshape(q, t)  y = Gemm(r, U) })");
  const sg::onednn::Device device({.threads = 1});
  const sg::onnxruntime::Device other({.threads = 1});
  const std::vector<Shapes> runs{image(2, 5), image(1, 7)};
  const std::vector<Results> expected{expected_of(model, runs[0]), expected_of(model, runs[1])};
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    INFO("seed " << seed);
    const auto placement = seed == 0 ? sg::Placement::priority : sg::Placement::random;
    const sg::CompileOptions options{.schedule = {.placement = placement, .seed = seed},
                                     .fallback = false};
    const std::uint64_t before = device.statistics().primitives;
    auto execution =
        sg::compile(model, sg::DeviceSet{device, other}, options).value().make_execution();
    for (std::size_t run = 0; run < runs.size(); ++run) {
      check_close(results_of(model, execution, runs[run]), expected[run]);
    }
    CHECK(device.statistics().primitives > before);
  }
}

TEST_CASE("oneDNN passes the conformance kit") {
  CHECK(support::conformance_of(sg::onednn::Device({.threads = 2})) == std::string());
}

}  // namespace onednn_device_test
