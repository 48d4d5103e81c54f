// Inputs that plain ONNX Runtime crashes on, or gets wrong.
#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "backends/onnxruntime/runs.hpp"
#include "support/catch.hpp"
#include "support/errors.hpp"
#include "support/onnx_files.hpp"
#include "support/onnx_model.hpp"

namespace onnxruntime_hazards_test {

namespace sg = stepgraph;
using namespace onnxruntime_runs;
using support::onnx_model;

/// The shape of `y`, or the error, when `x` is declared so and has that shape.
std::string shape_or_error(const std::string& declared, const sg::Shape& shape,
                           const std::string& nodes) {
  const auto proto = support::onnx_proto("g (float[" + declared + R"(] x) => (float[] y)
      <float s = {1}, uint8 z = {0}, int64[1] none = {0}, int64[1] one = {1}, float[2] on = {0, 1},
       float[1,1,1] w1 = {1}, float[1,3,1] w3 = {1,1,1}, float[1,4,1] w4 = {1,1,1,1}> {)" +
                                             nodes + "}",
                                         18);
  sg::Execution execution = plan_for(support::load_proto(proto).value()).make_execution();
  give(execution, 0, Floats(shape.elements()), shape);
  const sg::Status status = execution.compute();
  return status ? to_string(execution.output_shape(0).value()) : status.error().message();
}

TEST_CASE("hazards: a pool whose window is larger than its input gives an empty tensor") {
  for (const std::string pool : {"AveragePool<ceil_mode = 1, ", "MaxPool<"}) {
    const std::string node = pool + "kernel_shape = [3,3], strides = [2,2]>";
    for (const std::string declared : {"1,16,1,5", "1,16,h,w", "n,16,h,5"})
      CHECK(shape_or_error(declared, {1, 16, 1, 5}, "y = " + node + "(x)") == "[1, 16, 0, 2]");
    CHECK(shape_or_error("1,16,5,w", {1, 16, 5, 1},
                         "q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)  p = " + node +
                             "(d)  r = QuantizeLinear(p, s, z)  y = Cast<to = 1>(r)") ==
          "[1, 16, 2, 0]");
  }
  CHECK(shape_or_error("n,16,h,2", {0, 16, 0, 2},
                       "y = MaxPool<kernel_shape = [2,2], strides = [2,2]>(x)") == "[0, 16, 0, 1]");
  CHECK(shape_or_error("n,16,2,w", {0, 16, 2, 0}, "y = GlobalMaxPool(x)") == "[0, 16, 1, 1]");
}

TEST_CASE("hazards: an empty input that would crash a kernel is an error") {
  const auto is_refused = [](const sg::Shape& shape, const std::string& nodes) {
    return shape_or_error("a,b,1", shape, nodes).find("cannot take the empty input") !=
           std::string::npos;
  };
  CHECK(is_refused({0, 2, 1}, "y, i = TopK(x, one)"));
  CHECK(is_refused({2, 0, 1}, "i = Cast<to = 7>(x)  y = OneHot(i, one, on)"));
  CHECK(is_refused({0, 2, 1}, "y = RNN<hidden_size = 1>(x, w1, w1)"));
  CHECK(is_refused({2, 0, 1}, "y = GRU<hidden_size = 1>(x, w3, w3)"));
  CHECK(is_refused({2, 0, 1}, "y = LSTM<hidden_size = 1>(x, w4, w4)"));
  CHECK(is_refused({0, 2, 1}, R"(y = Einsum<equation = "abc,dbc->ad">(x, x))"));
  CHECK(shape_or_error("a,b,1", {3, 2, 1}, R"(y = Einsum<equation = "abc,dbc->ad">(x, x))") ==
        "[3, 3]");
  CHECK(shape_or_error("a,b,1", {0, 2, 1}, "y, i = TopK(x, none)") == "[0, 2, 0]");
  CHECK(shape_or_error("a,b,1", {2, 0, 1}, "y, i = TopK<axis = 0>(x, one)") == "[1, 0, 1]");
}

TEST_CASE("hazards: a Split into a negative size is an error") {
  // The sizes are the length less 5, and 5.
  const std::string nodes =
      "five = Constant<value_ints = [5]>()  n = Shape(x)  rest = Sub(n, five)  "
      "sizes = Concat<axis = 0>(rest, five)  u, y = Split(x, sizes)";
  CHECK(shape_or_error("a", {7}, nodes) == "[5]");
  CHECK(shape_or_error("a", {4}, nodes).find("a negative size") != std::string::npos);
}

TEST_CASE("hazards: the lowest integer divided by -1 is an error, where the two meet") {
  constexpr std::int32_t lowest = std::numeric_limits<std::int32_t>::min();
  for (const std::string type : {"Div", "Mod"}) {
    sg::Execution execution =
        plan_for(onnx_model("g (int32[2,n] a, int32[m] b) => (y) { y = " + type + "(a, b) }"))
            .make_execution();
    const auto divide = [&](const std::vector<std::int32_t>& a,
                            const std::vector<std::int32_t>& b) {
      give(execution, 0, a, {2, a.size() / 2});
      give(execution, 1, b, {b.size()});
      return execution.compute();
    };
    CHECK(divide({1, 2, lowest, 4}, {2, -1}).has_value());
    CHECK(support::refused_with(divide({1, 2, lowest, 4}, {-1, 2}), "overflows"));
    CHECK(support::refused_with(divide({1, lowest}, {2, -1}), "overflows"));
  }
  const Model constants =
      onnx_model("g () => (y) <int64 a = {-9223372036854775808}, int64 b = {-1}> { y = Div(a, b) }",
                 {.fold_on = runtime()});
  CHECK(support::refused_with(plan_for(constants).make_execution().compute(), "overflows"));
}

TEST_CASE("hazards: an empty tensor that a Reshape takes past its bound is an error") {
  const Model model =
      onnx_model(R"(g (float[n,m,8] x) => (float[] y) <int64[2] rows = {-1, 8}> {
      s = Shape(x)  flat = Reshape(x, rows)  y = Reshape(flat, s) })",
                 {.dimensions = {{"n", sg::dynamic.up_to(2)}, {"m", sg::dynamic.up_to(4)}}});
  sg::Execution execution = plan_for(model).make_execution();
  give(execution, 0, Floats(), {0, 0, 8});
  CHECK(support::refused_with(execution.compute(), "[0, 8, 8]"));
}

TEST_CASE("what would crash a kernel, or make it read out of bounds, is an error") {
  const auto outcome = [](const std::string& nodes, int opset = 19) {
    const auto proto = support::onnx_proto(
        "g (float[n] x) => (float[] y) <int64[2] p = {4, 0}> {" + nodes + "}", opset);
    sg::Execution execution =
        plan_for(support::load_proto(proto, {.fold_on = runtime()}).value()).make_execution();
    give(execution, 0, Floats{1, 0, 2}, {3});
    return execution.compute();
  };
  CHECK(support::refused_with(outcome(R"(y = Pad<mode = "reflect">(x, p))"), "cannot reflect 4"));
  CHECK(support::refused_with(outcome(R"(y = Pad<mode = "reflect", pads = [0, 3]>(x))", 9),
                              "cannot reflect 3"));
  CHECK(support::refused_with(outcome(R"(y = Pad<mode = "wrap">(x, p))"), "cannot wrap 4"));
  for (const std::string quotient : {"Div(i, i)", "Mod(i, i)", "Div(p, p)"}) {
    CHECK(support::refused_with(
        outcome("i = Cast<to = 6>(x)  q = " + quotient + "  y = Cast<to = 1>(q)"),
        "divided by zero"));
  }
}

TEST_CASE("ONNX Runtime declines a ConvTranspose that it would get wrong") {
  const Model model = onnx_model(R"(g (float[1,1,2] x) => (float[] y) <float[1,1,2] w = {1, 2}> {
    y = ConvTranspose<dilations = [2], output_padding = [1]>(x, w) })");
  CHECK_ERROR(sg::compile(model, sg::DeviceSet{runtime()}), unsupported, "output_padding");
}

TEST_CASE("Resize takes an axis that is counted from the end") {
  const Model model = onnx_model(R"(g (float[1,n] x) => (float[] y) <float[1] twice = {2}> {
    y = Resize<axes = [-1]>(x, "", twice) })");
  CHECK(run(plan_for(model), {1, 2}, {1, 2}) == Floats{1, 1, 2, 2});
}

TEST_CASE("a batch of products over an axis of length 0 is all zeros") {
  struct Case {
    std::string inputs, nodes;
    sg::Shape a, b;
  };
  const std::string transposed = "t = Transpose<perm = [0,2,1]>(b) ";
  for (const auto& [inputs, nodes, a, b] : std::vector<Case>{
           {"float[3,2,k] a, float[3,4,k] b",
            transposed + "y = MatMul(a, t)",
            {3, 2, 0},
            {3, 4, 0}},
           {"float[3,2,0] a, float[3,4,0] b",
            transposed + "y = MatMul(a, t)",
            {3, 2, 0},
            {3, 4, 0}},
           {"float[3,2,k] a, float[3,k,4] b", "y = MatMul(a, b)", {3, 2, 0}, {3, 0, 4}},
           {"float[1,2,k] a, float[3,k,4] b", "y = MatMul(a, b)", {1, 2, 0}, {3, 0, 4}},
           {"float[m,2,k] a, float[n,k,4] b", "y = MatMul(a, b)", {1, 2, 0}, {3, 0, 4}},
           {"float[n,2,k] a, float[n,k,4] b", "y = MatMul(a, b)", {1, 2, 0}, {3, 0, 4}},
           {"float[2,k] a, float[3,k,4] b", "y = MatMul(a, b)", {2, 0}, {3, 0, 4}},
           {"float[3,2,k] a, float[3,4,k] b",
            transposed + "two = Constant<value = float {2}>() m = Mul(two, t) y = MatMul(a, m)",
            {3, 2, 0},
            {3, 4, 0}},
           // No input is empty.
           {"float[3,2,k] a, float[3,4,k] b",
            "one = Constant<value_ints = [1]>() end = Constant<value_ints = [99]>() "
            "last = Constant<value_ints = [2]>() c = Slice(a, one, end, last) "
            "d = Slice(b, one, end, last) t = Transpose<perm = [0,2,1]>(d) y = MatMul(c, t)",
            {3, 2, 1},
            {3, 4, 1}}}) {
    CAPTURE(inputs, nodes);
    sg::Execution execution =
        plan_for(onnx_model("g (" + inputs + ") => (float[] y) {" + nodes + "}")).make_execution();
    Floats y(24, 7);
    give(execution, 0, Floats(a.elements(), 1), a);
    give(execution, 1, Floats(b.elements(), 1), b);
    execution.set_output(0, y).value();
    const sg::Status status = execution.compute();
    CHECK((status ? "" : status.error().message()) == std::string());
    CHECK(y == Floats(24, 0));
  }
}

}  // namespace onnxruntime_hazards_test
