// The OpenCL device on NaN and infinity, exact quotients and long sums.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <string>
#include <vector>

#include "backends/opencl/trial.hpp"

namespace opencl_numerics_test {

using namespace opencl_support;

constexpr float nan = std::numeric_limits<float>::quiet_NaN();
constexpr float inf = std::numeric_limits<float>::infinity();

Floats specials() { return {nan, inf, -inf, 0.0F, -0.0F, 1.5F, -2, 100, -100, 1e30F, -1e30F}; }

void compare(const std::string& text, const std::vector<Floats>& inputs, float tolerance = 1e-4F) {
  INFO(text);
  Trial(support::onnx_model(text)).run_on(inputs, tolerance);
}

/// For where ONNX Runtime's own answer is off.
void expect(const std::string& text, const std::vector<Floats>& inputs, const Floats& expected) {
  INFO(text);
  sg::Execution execution = plan_for(support::onnx_model(text), {shared_device()}).make_execution();
  for (std::size_t i = 0; i < inputs.size(); ++i) execution.set_input(i, inputs[i]).value();
  execution.compute().value();
  CHECK(mismatches(output_of(execution), expected, 1e-4F) == std::string());
}

/// Rows of four: each pair of special values, and two ordinary ones.
Floats special_rows() {
  Floats rows;
  for (const float a : {nan, inf, -inf, 1.0F}) {
    for (const float b : {nan, inf, -inf, 2.0F}) rows.insert(rows.end(), {a, 0.5F, -3, b});
  }
  rows.insert(rows.end(), 4, -inf);
  rows.insert(rows.end(), 4, nan);
  return rows;
}

TEST_CASE("opencl: special values through functions of one element") {
  for (const std::string& function :
       std::vector<std::string>{"Abs", "Clip", "Exp", "Gelu", "Gelu<approximate=\"tanh\">",
                                "HardSigmoid", "HardSwish", "LeakyRelu", "LeakyRelu<alpha=0.0>",
                                "Log", "Neg", "Reciprocal", "Relu", "Sigmoid", "Sqrt", "Tanh"}) {
    compare("g (float[11] x) => (float[11] y) { y = " + function + "(x) }", {specials()});
  }
  expect("g (float[3] x) => (float[3] y) { y = Erf(x) }", {{nan, inf, -inf}}, {nan, 1, -1});
  for (const std::string& bounds :
       std::vector<std::string>{"low", ", high", "low, high", "high, low"}) {
    compare("g (float[11] x) => (float[11] y) <float low = {0}, float high = {6}> { y = Clip(x, " +
                bounds + ") }",
            {specials()});
  }
}

TEST_CASE("opencl: every pair of special values") {
  Floats left;
  Floats right;
  for (const float a : specials()) {
    for (const float b : specials()) {
      left.push_back(a);
      right.push_back(b);
    }
  }
  for (const std::string& function :
       std::vector<std::string>{"Add", "Sub", "Mul", "Div", "Max", "Min", "PRelu"}) {
    compare("g (float[121] a, float[121] b) => (float[121] y) { y = " + function + "(a, b) }",
            {left, right}, 0);
  }
}

TEST_CASE("opencl: special values in rows and windows") {
  const Floats rows = special_rows();
  compare("g (float[18,4] x) => (float[18,4] y) { y = Softmax(x) }", {rows});
  compare("g (float[18,4] x) => (float[18,4] y) { y = Softmax<axis=0>(x) }", {rows});
  compare("g (float[18,4] x, float[4] s) => (float[18,4] y) { y = LayerNormalization(x, s) }",
          {rows, {1, 2, 0, -1}});
  for (const std::string& pool :
       std::vector<std::string>{"GlobalAveragePool", "AveragePool<kernel_shape=[2,2]>"}) {
    compare("g (float[1,18,2,2] x) => (float[1,18,1,1] y) { y = " + pool + "(x) }", {rows});
  }
  Floats infinities = rows;
  std::ranges::replace_if(infinities, [](float x) { return std::isnan(x); }, -inf);
  for (const std::string& pool :
       std::vector<std::string>{"GlobalMaxPool", "MaxPool<kernel_shape=[2,2]>"}) {
    compare("g (float[1,18,2,2] x) => (float[1,18,1,1] y) { y = " + pool + "(x) }", {infinities});
  }
}

TEST_CASE("opencl: NaN in the window of a maximum") {
  const Floats windows{nan, 4, 3, 2, 4, 3, 2, nan, nan, nan, nan, nan};
  expect("g (float[1,3,1,4] x) => (float[1,3,1,1] y) { y = MaxPool<kernel_shape=[1,4]>(x) }",
         {windows}, {4, nan, nan});
  compare(
      "g (float[1,3,4] x) => (float[1,3,2] y) {"
      "y = MaxPool<kernel_shape=[2], dilations=[2]>(x) }",
      {windows});
  compare("g (float[1,1,3,3] x) => (float[1,1,1,1] y) { y = GlobalMaxPool(x) }", {Floats(9, nan)});
}

TEST_CASE("opencl: special values through products") {
  const Floats rows = special_rows();
  const Floats weights{1, 0, -1, 2, 0.5F, 3, 0, -2};
  compare("g (float[18,4] a, float[4,2] b) => (float[18,2] y) { y = MatMul(a, b) }",
          {rows, weights});
  compare("g (float[18,1,2,2] x, float[2,1,2,2] w) => (float[18,2,1,1] y) { y = Conv(x, w) }",
          {rows, weights});
  compare(
      "g (float[9,2,2,2] x, float[2,1,2,2] w) => (float[9,2,1,1] y) { y = Conv<group=2>(x, w) }",
      {rows, weights});
  compare(
      "g (float[1,2,2,2] x, float[2,1,2,2] w) => (float[1,2,3,3] y) {"
      "y = Conv<group=2, pads=[1,1,1,1]>(x, w) }",
      {weights, {inf, 1, 1, 1, 1, 1, 1, nan}});
}

TEST_CASE("opencl: a product reads neither its old result nor an addend with beta 0") {
  Trial trial(support::onnx_model(
      "g (float[2,2] a, float[2,2] c) => (float[2,2] y) { y = Gemm<beta=0.0>(a, a, c) }"));
  trial.run_on({Floats(4, nan), Floats(4, nan)});
  trial.run_on({{1, 2, 3, 4}, {nan, inf, -inf, 1}});
}

TEST_CASE("opencl: quotients and roots are correctly rounded") {
  Floats multiples;
  for (int i = 0; i < 1000; ++i) multiples.push_back(static_cast<float>(41 * i));
  for (const std::string& call :
       std::vector<std::string>{"Div(x, c)", "Reciprocal(x)", "Sqrt(x)"}) {
    compare("g (float[1000] x) => (float[1000] y) <float c = {41}> { y = " + call + " }",
            {multiples}, 0);
  }
}

TEST_CASE("opencl: long sums do not drift") {
  constexpr std::size_t length = std::size_t{1} << 20U;
  const Floats flat(length, 100.1F);
  const Floats shares(length, 1.0F / length);
  for (const std::string& pool :
       std::vector<std::string>{"GlobalAveragePool", "AveragePool<kernel_shape=[1024,1024]>"}) {
    expect("g (float[1,1,1024,1024] x) => (float[1,1,1,1] y) { y = " + pool + "(x) }", {flat},
           {100.1F});
  }
  expect(
      "g (float[1,1,1024,1024] x, float[1,1,1024,1024] w) => (float[1,1,1,1] y) {"
      "y = Conv(x, w) }",
      {flat, shares}, {100.1F});
  expect("g (float[1048576] a, float[1048576] b) => (float y) { y = MatMul(a, b) }", {flat, shares},
         {100.1F});

  Floats two_levels;
  Floats normalized;
  Floats softened;
  const float low = 2 / (1 + std::exp(2.0F));
  for (std::size_t i = 0; i < length; i += 2) {
    two_levels.insert(two_levels.end(), {0.1F, 2.1F});
    normalized.insert(normalized.end(), {-1, 1});
    softened.insert(softened.end(), {low, 2 - low});
  }
  const std::string row = "g (float[1048576] x) => (float[1048576] y) ";
  expect(row + "<float[1] s = {1}> { y = LayerNormalization(x, s) }", {two_levels}, normalized);
  expect(row + "<float n = {1048576}> { p = Softmax(x) y = Mul(p, n) }", {two_levels}, softened);
}

TEST_CASE("opencl: a deep product is summed in pieces, in every layout") {
  for (const std::string& text : std::vector<std::string>{
           "g (float[3,9000] a, float[9000,2] b) => (float[3,2] y) { y = Gemm<alpha=0.1>(a, b) }",
           "g (float[9000,3] a, float[2,9000] b) => (float[3,2] y) {"
           "y = Gemm<alpha=0.1, transA=1, transB=1>(a, b) }",
           "g (float[2,3,9000] a, float[2,9000,2] b) => (float[2,3,2] y) { y = MatMul(a, b) }"}) {
    INFO(text);
    Trial(support::onnx_model(text)).run();
  }
}

}  // namespace opencl_numerics_test
