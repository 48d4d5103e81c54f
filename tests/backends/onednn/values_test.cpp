// The oneDNN device on values that are not finite, on exact quotients and on long sums.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "backends/onednn/comparison.hpp"

namespace onednn_values_test {

using namespace onednn_support;
using Floats = std::vector<float>;

constexpr float nan = std::numeric_limits<float>::quiet_NaN();
constexpr float inf = std::numeric_limits<float>::infinity();
constexpr float lowest = std::numeric_limits<float>::lowest();

/// Fills the first input with `values`, over and over.
Edit cycle(const Floats& values) {
  return [values](std::size_t input, Floats& x) {
    for (std::size_t i = 0; i < x.size() && input == 0; ++i) x[i] = values[i % values.size()];
  };
}

/// Puts `value` near the middle of one input.
Edit one(float value, std::size_t which = 0) {
  return [=](std::size_t input, Floats& x) {
    if (input == which) x[(x.size() / 2) + 1] = value;
  };
}

/// Each element on its own scale, so that a huge one hides no other.
void check_each(const Floats& actual, const Floats& expected, float tolerance = 2e-5F) {
  REQUIRE(actual.size() == expected.size());
  const auto [got, wanted] = std::ranges::mismatch(actual, expected, [&](float a, float b) {
    if (!std::isfinite(b)) return a == b || (std::isnan(a) && std::isnan(b));
    return std::abs(a - b) <= tolerance * std::max(1.0F, std::abs(b));
  });
  if (got != actual.end())
    UNSCOPED_INFO(*got << " for " << *wanted << " at " << got - actual.begin());
  CHECK((got == actual.end()));
}

/// One execution takes all the runs. Gives how many of them were strict.
std::uint64_t compare_on(const std::string& text, const std::vector<Edit>& runs, int opset = 21) {
  INFO(text);
  const Model model = model_of(text, opset);
  const sg::onednn::Device device({.threads = 1});
  auto execution = plan_on(model, device).make_execution();
  auto reference = on_reference(model);
  for (int number = 0; const Edit& edit : runs) {
    INFO("run " << number++);
    check_each(results_of(model, execution, {}, edit)[1],
               results_of(model, reference, {}, edit)[1]);
  }
  return device.statistics().strict_runs;
}

Floats result_on(const std::string& text, const Edit& edit) {
  const Model model = model_of(text);
  auto execution = plan_on(model, sg::onednn::Device({.threads = 2})).make_execution();
  return results_of(model, execution, {}, edit)[1];
}

std::vector<Edit> special_runs() { return {one(nan), one(inf), one(-inf), Edit()}; }

TEST_CASE("oneDNN's activations take any value, alone and after each kind of primitive") {
  std::vector<Edit> runs = special_runs();
  runs.push_back(cycle({0, -0.0F, 1e-40F, -1e-30F, 7, -20, 44, 88, 89, -89, -200, 3e9F, -3e9F}));
  runs.push_back(cycle({1e19F, -1e19F, 3e38F, -3e38F, 1}));
  for (const std::string call : {"Relu(a)",
                                 "LeakyRelu(a)",
                                 "LeakyRelu<alpha=0.0>(a)",
                                 "Elu(a)",
                                 "Clip(a, zero, six)",
                                 "Clip(a, zero)",
                                 "Sigmoid(a)",
                                 "HardSigmoid(a)",
                                 "HardSwish(a)",
                                 "Gelu(a)",
                                 "Gelu<approximate=\"tanh\">(a)",
                                 "Mish(a)",
                                 "Tanh(a)",
                                 "Exp(a)",
                                 "Log(a)",
                                 "Sqrt(a)",
                                 "Abs(a)",
                                 "Reciprocal(a)",
                                 "Sigmoid(a)  y = Mul(a, f)",
                                 "Neg(a)  y = Reciprocal(f)"}) {
    for (const std::string head : {"Identity(x)", "Conv(x, w)", "MatMul(x, m)", "Add(x, x)",
                                   "BatchNormalization<epsilon=0.0>(x, u, o, o, u)"}) {
      const std::string result = call.find(" y") == std::string::npos ? "  y = " : "  f = ";
      compare_on(graph("float[1,1,37,1] x", "a = " + head + result + call,
                       "float zero = {0}, float six = {6}, float[1,1,1,1] w = {1},"
                       "float[1,1] m = {1}, float[1] u = {1}, float[1] o = {0}"),
                 runs);
    }
  }
}

TEST_CASE("oneDNN spreads a NaN or an infinity as far as ONNX Runtime does") {
  for (const std::string body :
       {R"(a = Conv<pads=[1,1,1,1]>(x, W, B)  b = BatchNormalization(a, B, B, B, P)
           c = Add(b, z)  y = Relu(c))",
        "a = Conv<group=5, strides=[2,2]>(x, D)  y = Relu(a)",
        "a = ConvTranspose<strides=[2,2]>(x, W)  y = Tanh(a)",
        "t = Transpose<perm=[0,1,3,2]>(z)  s = Mul(x, half)  a = MatMul(s, t)  y = Sigmoid(a)",
        "y = Max(x, z)", "y = Min(z, x)", "y = Max(R, x)", "y = Min(x, half)",
        "y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(x)",
        "a = GlobalAveragePool(x)  y = Relu(a)", "y = Softmax(x)", "y = LogSoftmax<axis=1>(x)",
        "a = LayerNormalization(x, R)  y = Relu(a)", "y = Resize<mode=\"linear\">(x, , scales)",
        "a = Resize(x, , scales)  y = Relu(a)",
        "a = Pad(x, pads)  b = Concat<axis=1>(a, a)  y = Relu(b)",
        "a = Slice(x, first, second)  b = Relu(a)  c = Relu(x)  y = Concat<axis=0>(b, c)"}) {
    std::vector<Edit> runs = special_runs();
    runs.push_back(one(nan, 1));
    compare_on(graph("float[2,5,4,7] x, float[2,5,4,7] z, float[5,5,3,3] W, float[5,1,3,3] D,"
                     "float[5] B, float[5] P, float[7] R",
                     body,
                     "float half = {0.5}, float[4] scales = {1, 1, 3, 2}, int64[1] first = {0},"
                     "int64[1] second = {1}, int64[8] pads = {0, 0, 1, 0, 0, 0, 0, 2}"),
               runs);
  }
}

// Scales follow a ConvTranspose, since ONNX Runtime's optimiser folds them into a Conv.
TEST_CASE("oneDNN keeps a NaN or an infinity that arises within a step") {
  for (const std::string body :
       {"a = Sqrt(x)", "a = Log(x)", "b = Sub(x, x)  a = Div(b, b)", "a = Div(x, zero)",
        "b = Mul(x, huge)  c = Mul(b, huge)  a = Sub(c, c)", "a = Pad(x, pads, undefined)",
        "b = Mul(x, large)  c = Exp(b)  a = Mul(c, zero)", "a = Add(x, undefined)",
        "b = ConvTranspose(x, w)  a = Mul(b, infinite)",
        "b = ConvTranspose(x, w)  a = Mul(b, undefined)", "a = Conv<pads=[1,1]>(x, spoilt)",
        "a = Conv(x, w, spoilt_bias)",
        "b = ConvTranspose(x, vast)  c = Mul(b, large)  a = Div(c, large)",
        R"(b = ConvTranspose(x, w)  c = Mul(b, large)  d = Mul(c, large)  e = Mul(d, large)
           f = Mul(e, large)  a = Mul(f, zero))",
        "b = Div(x, zero)  c = Conv(b, w)  a = Mul(c, zero)",
        "b = ConvTranspose(x, w)  c = Add(b, rounder)  a = Sub(c, rounder)",
        "b = Flatten(x)  a = Gemm<beta=0.0, transB=1>(b, W, undefined)"}) {
    compare_on(
        graph(
            "float[2,1,9] x, float[3,9] W", body + "  y = Relu(a)",
            "float zero = {0}, float large = {1e10}, float huge = {1e30}, float undefined = {nan},"
            "float infinite = {inf}, float rounder = {12582912}, float[1,1,2] w = {2, -1},"
            "float[1,1,1] vast = {1e30}, float[1,1,2] spoilt = {nan, 1}, float[1] spoilt_bias = "
            "{nan},"
            "int64[6] pads = {0, 0, 1, 0, 0, 1}"),
        {Edit()});
  }
  std::string deep = "t0 = Identity(x)";
  for (int i = 0; i < 14; ++i) {
    const std::string n = std::to_string(i);
    deep +=
        "  m" + n + " = MatMul(t" + n + ", w)  t" + std::to_string(i + 1) + " = Relu(m" + n + ")";
  }
  const std::string text =
      graph("float[3,2] x", deep + "  y = Identity(t14)", "float[2,2] w = {1024, 0, 0, 1}");
  CHECK(compare_on(text, {cycle({1e-35F, 1})}) == 0);
  CHECK(compare_on(text, {cycle({1})}) == 1);
}

TEST_CASE(
    "oneDNN's softmax takes a mask at full speed, and makes NaN of a row that is all masked") {
  for (const std::string softmax : {"Softmax", "LogSoftmax"}) {
    const std::string text =
        graph("float[3,40] mask, float[3,40] x", "a = Add(x, mask)  y = " + softmax + "(a)");
    CHECK(compare_on(text, {cycle({-inf, 0, 0}), cycle({0, lowest}), cycle({lowest})}) == 0);
    CHECK(compare_on(text, {cycle({-inf}), cycle({inf, 0})}) == 2);
  }
}

// ONNX Runtime's own answer depends on where in the window the NaN is.
TEST_CASE("oneDNN's MaxPool gives NaN for each window that holds one") {
  const std::string text = graph(
      "float[1,1,2,6] x", "y = MaxPool<kernel_shape=[2,2], strides=[1,2], pads=[0,1,0,1]>(x)");
  check_each(result_on(text, cycle({nan, 1, 2, -inf, -inf, 3, 4, 5, 6, -inf, -inf, nan})),
             {nan, 6, -inf, nan});
}

TEST_CASE("oneDNN divides exactly, alone, after a product and before one") {
  const Edit multiples = [](std::size_t input, Floats& x) {
    for (std::size_t i = 0; i < x.size(); ++i) x[i] = input == 0 ? 41 * static_cast<float>(i) : 1;
  };
  Floats quotients(100);
  std::iota(quotients.begin(), quotients.end(), 0.0F);
  for (const std::string body :
       {"y = Div(x, c)", "a = MatMul(x, m)  y = Div(a, c)",
        "a = Conv(x, w)  b = Div(a, c)  y = Relu(b)", "a = Div(x, c)  y = MatMul(a, z)",
        "a = MatMul(x, z)  y = Div(a, c)", "a = Mul(x, z)  y = Div(a, c)",
        "a = Pad(x, pads)  y = ReduceMean(a, last)",
        "a = Pad(x, pads)  y = AveragePool<kernel_shape=[1,41]>(a)"}) {
    INFO(body);
    const std::string text =
        graph("float[1,1,100,1] x, float[1,1] z", body,
              "float c = {41}, float[1,1] m = {1}, float[1,1,1,1] w = {1},"
              "int64[8] pads = {0, 0, 0, 0, 0, 0, 0, 40}, int64[1] last = {3}");
    check_each(result_on(text, multiples), quotients, 0);
  }
}

// ONNX Runtime drifts on these too, by up to 1%, so the answers come from arithmetic.
TEST_CASE("oneDNN's long sums do not drift") {
  for (const auto& [shape, body] : std::vector<std::pair<std::string, std::string>>{
           {"1,2,512,512", "y = GlobalAveragePool(x)"},
           {"1,19,256,128", "a = MaxPool<kernel_shape=[1,1]>(x)  y = GlobalAveragePool(a)"},
           {"1,2,512,512", "y = AveragePool<kernel_shape=[512,256], strides=[1,256]>(x)"},
           {"2,262147", "y = ReduceMean(x)"}}) {
    INFO(body);
    const Floats means = result_on(graph("float[" + shape + "] x", body), cycle({0.7F}));
    check_each(means, Floats(means.size(), 0.7F), 2e-6F);
  }
  constexpr std::size_t length = 1U << 20U;
  const auto alternating = [](float a, float b) {
    Floats values(length);
    cycle({a, b})(0, values);
    return values;
  };
  const std::string row = "float[1,1048576] x";
  const float total = std::log(length * (1 + std::exp(-0.3F)) / 2);
  check_each(result_on(graph(row, "y = LogSoftmax(x)"), cycle({0, -0.3F})),
             alternating(-total, -0.3F - total), 1e-6F);
  const std::string normalise =
      "m = ReduceMean(x, last)  c = Sub(x, m)  q = Pow(c, two)  v = ReduceMean(q, last)"
      "  w = Add(v, epsilon)  d = Sqrt(w)  y = Div(c, d)";
  const std::string constants = "float two = {2}, float epsilon = {1e-12}, int64[1] last = {-1}";
  check_each(result_on(graph(row, normalise, constants), cycle({100.7F, 102.7F})),
             alternating(-1, 1));
  check_each(result_on(graph("float[1,4] x", normalise, constants), cycle({1e5F, 1e5F + 2})),
             {-1, 1, -1, 1});
}

}  // namespace onednn_values_test
