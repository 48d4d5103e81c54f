// The OpenCL device's operations, against ONNX Runtime.
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "backends/opencl/trial.hpp"

namespace opencl_operations_test {

using namespace opencl_support;

/// `body` computes `y`, of this rank. No other device is in the plan.
void compare(const std::string& inputs, std::size_t rank, const std::string& body,
             const std::vector<std::vector<sg::Shape>>& runs = {{}}, int opset = 21) {
  std::string type = "float";
  for (std::size_t axis = 0; axis < rank; ++axis) type += axis == 0 ? "[?" : ",?";
  if (rank != 0) type += "]";
  const std::string text = "g (" + inputs + ") => (" + type + " y) {" + body + "}";
  INFO(text);
  const std::uint64_t before = shared_device().statistics().operations;
  Trial trial(support::load_proto(support::onnx_proto(text, opset)).value());
  for (const auto& shapes : runs) trial.run(shapes);
  CHECK(shared_device().statistics().operations >= before + runs.size());
}

TEST_CASE("opencl: functions of one element") {
  for (const std::string& function :
       std::vector<std::string>{"Abs", "Erf", "Exp", "Gelu", "Gelu<approximate=\"tanh\">",
                                "HardSigmoid<alpha=0.9>", "HardSwish", "LeakyRelu<alpha=0.3>",
                                "Log", "Neg", "Reciprocal", "Relu", "Sigmoid", "Sqrt", "Tanh"}) {
    compare("float[3,67] x", 2, "y = " + function + "(x)");
  }
  compare("float[70] x", 1, "high = Constant<value_float=0.25>() y = Clip(x, , high)");
  compare("float[70] x", 1, "y = Clip<min=-0.5, max=0.1>(x)", {{}}, 10);
}

TEST_CASE("opencl: broadcasting") {
  for (const std::string& function :
       std::vector<std::string>{"Add", "Sub", "Mul", "Div", "Max", "Min"}) {
    compare("float[2,1,4,5] a, float[3,1,5] b", 4, "y = " + function + "(a, b)");
  }
  compare("float[2,3,4] a, float[3,1] b", 3, "y = PRelu(a, b)");
  compare("float a, float b", 0, "y = Sub(a, b)");
  compare("float[?,?] a, float[?,?] b", 2, "c = Sub(a, b) d = Mul(c, c) y = Add(d, a)",
          {{{32, 5}, {1, 5}}, {{1, 1}, {3, 4}}, {{0, 5}, {1, 5}}, {{64, 1}, {64, 9}}});
}

TEST_CASE("opencl: rows") {
  compare("float[2,5,3] x", 3, "y = Softmax<axis=1>(x)");
  compare("float[2,5,3] x", 3, "y = Softmax(x)", {{}}, 11);
  compare("float[2,5,3] x, float[5,3] s, float[5,3] b", 3,
          "y = LayerNormalization<axis=1>(x, s, b)");
  compare("float[?,9] x, float[9] s", 2, "y = LayerNormalization<epsilon=0.1>(x, s)",
          {{{70, 9}, {9}}, {{0, 9}, {9}}});
}

TEST_CASE("opencl: moving elements") {
  compare("float[2,3,4,5] x", 4, "y = Transpose<perm=[2,3,0,1]>(x)");
  compare("float[2,3,4] x", 3, "y = Transpose(x)");
  compare("float[2,?,3] a, float[2,?,3] b", 3, "y = Concat<axis=-2>(a, b, a)",
          {{{2, 4, 3}, {2, 1, 3}}, {{2, 0, 3}, {2, 2, 3}}});
  compare("float[?,?] a, float[?,?] b", 2, "y = Concat<axis=0>(a, b)",
          {{{0, 0}, {2, 3}}, {{2, 3}, {0, 5}}});
  compare("float[?,1,6] x", 2,
          R"(one = Constant<value_ints=[1]>() to = Constant<value_ints=[0,-1,2]>()
             a = Squeeze(x, one) b = Reshape(a, to) c = Transpose(b)
             d = Unsqueeze(c, one) y = Flatten<axis=-1>(d))",
          {{{4, 1, 6}}, {{1, 1, 6}}});
}

TEST_CASE("opencl: matrix products") {
  compare("float[5,7] a, float[7,3] b, float[5,1] c", 2, "y = Gemm<alpha=0.5, beta=2.0>(a, b, c)");
  compare("float[7,5] a, float[3,7] b", 2, "y = Gemm<transA=1, transB=1>(a, b)");
  compare("float[7] a, float[7] b", 0, "y = MatMul(a, b)");
  compare("float[2,3,7] a, float[7] b", 2, "y = MatMul(a, b)");
  compare("float[7] a, float[2,7,3] b", 2, "y = MatMul(a, b)");
  compare("float[?,?,?,?] a, float[?,?,?,?] b", 4, "c = Neg(a) y = MatMul(c, b)",
          {{{2, 3, 4, 5}, {2, 3, 5, 6}},
           {{2, 1, 4, 5}, {1, 3, 5, 6}},
           {{2, 3, 4, 5}, {2, 1, 5, 6}},
           {{2, 3, 4, 0}, {2, 3, 0, 6}},
           {{2, 3, 0, 5}, {2, 3, 5, 6}}});
}

TEST_CASE("opencl: a batch of large matrices that need no padding, at an offset") {
  compare("float[2,1024,768] a, float[2,768,1024] b", 3, "y = MatMul(a, b)");
}

TEST_CASE("opencl: convolution") {
  compare("float[?,3,?,?] x, float[5,3,3,2] w, float[5] b", 4,
          "y = Conv<pads=[1,2,1,2], strides=[2,1], dilations=[1,2]>(x, w, b)",
          {{{2, 3, 9, 8}, {5, 3, 3, 2}, {5}}, {{1, 3, 20, 17}, {5, 3, 3, 2}, {5}}});
  compare("float[2,3,11] x, float[4,3,3] w, float[4] b", 3, "y = Conv<pads=[1,1]>(x, w, b)");
  compare("float[2,4,7,6] x, float[6,2,3,3] w", 4, "y = Conv<group=2, dilations=[2,1]>(x, w)");
  compare("float[1,2,6,6] x, float[3,2,3,3] w", 4,
          "y = Conv<auto_pad=\"SAME_LOWER\", strides=[2,2]>(x, w)");
}

TEST_CASE("opencl: pooling") {
  const std::string window = "<kernel_shape=[3,2], strides=[2,3], pads=[1,0,1,1]";
  for (const std::string& pool :
       {"MaxPool" + window + ", dilations=[2,1]>", "MaxPool" + window + ", ceil_mode=1>",
        "AveragePool" + window + ", ceil_mode=1>",
        "AveragePool" + window + ", count_include_pad=1>", std::string("GlobalAveragePool"),
        std::string("GlobalMaxPool")}) {
    compare("float[2,3,8,7] x", 4, "y = " + pool + "(x)");
  }
  compare("float[1,2,9] x", 3, "y = MaxPool<kernel_shape=[2], auto_pad=\"SAME_UPPER\">(x)");
}

TEST_CASE("opencl: it declines with a reason") {
  const auto reason = [](const std::string& text) {
    const sg::Model<Op> model = support::onnx_model(text);
    return std::string(shared_device().supports(model.operation(0)).reason());
  };
  CHECK(reason("g (float[2] x) => (float[2] y) { y = Sin(x) }") == "has no kernel for Sin");
  CHECK(reason("g (int64[2] x) => (int64[2] y) { y = Neg(x) }") == "takes only f32, not i64[2]");
  CHECK(reason("g (float[2] x, float m) => (float[2] y) { y = Clip(x, m) }") ==
        "takes one constant for each bound");
  CHECK(reason("g (float[2,0] a, float[0,2] b, float c) => (float[2,2] y) {"
               "y = Gemm<beta=2.0>(a, b, c) }") == "takes a beta only with a depth above 0");
  CHECK(reason("g (float[1,1,2,2,2] x) => (float[1,1,1,1,1] y) {"
               "y = MaxPool<kernel_shape=[2,2,2]>(x) }") == "takes one or two spatial axes");
}

TEST_CASE("opencl: shapes that do not go together fail the run, and not the next") {
  const auto model =
      support::onnx_model("g (float[?] a, float[?] b) => (float[?] y) { y = Add(a, b) }");
  sg::Execution execution = plan_for(model, {shared_device()}).make_execution();
  const Floats two{1, 2};
  const Floats three{1, 2, 3};
  execution.set_input("a", two).value();
  execution.set_input("b", three).value();
  const sg::Status status = execution.compute();
  REQUIRE(!status);
  CHECK(status.error().message().find("[2] and [3] do not go together") != std::string::npos);
  execution.set_input("b", two).value();
  execution.compute().value();
  CHECK(output_of(execution) == Floats{2, 4});
}

}  // namespace opencl_operations_test
