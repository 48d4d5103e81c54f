// Each operation and fusion of the oneDNN device, against ONNX Runtime.
#include <string>

#include "backends/onednn/comparison.hpp"

namespace onednn_operations_test {

using onednn_support::compare;
using onednn_support::graph;

TEST_CASE("oneDNN convolves in one to three dimensions, in groups and depthwise") {
  const std::string image = "float[2,8,11,9] x, float[16] B, ";
  for (const std::string attributes :
       {"group=1", "strides=[2,1], pads=[1,0,2,1]", "dilations=[2,3], pads=[2,2,2,2]",
        "auto_pad=\"SAME_UPPER\", strides=[2,2]", "auto_pad=\"SAME_LOWER\", strides=[2,2]"}) {
    compare(graph(image + "float[16,8,3,2] W", "y = Conv<" + attributes + ">(x, W, B)"));
  }
  compare(graph(image + "float[16,2,3,3] W", "y = Conv<group=4>(x, W, B)"));
  compare(graph(image + "float[16,1,3,3] W", "y = Conv<group=8>(x, W, B)"));
  compare(
      graph("float[1,19,7,7] x, float[19,1,5,5] W", "y = Conv<group=19, pads=[2,2,2,2]>(x, W)"));
  compare(graph("float[2,17,5,5] x, float[2,17,5,5] z, float[17,1,3,3] W",
                "a = Conv<group=17, pads=[1,1,1,1]>(x, W)  y = Add(a, z)"));
  compare(graph("float[2,5,30] x, float[7,5,3] W", "y = Conv<dilations=[3]>(x, W)"));
  compare(graph("float[1,3,5,6,7] x, float[4,3,2,2,2] W", "y = Conv(x, W)"));
  compare(graph("float[1,16,9] x, float[16,8,8] W, float[8] B",
                "y = ConvTranspose<strides=[4], pads=[2,2]>(x, W, B)"));
  compare(graph("float[1,32,5,4] x, float[32,16,3,3] W, float[32] B",
                "y = ConvTranspose<group=2, strides=[2,2], pads=[1,1,1,1], "
                "output_padding=[1,1]>(x, W, B)"));
}

TEST_CASE("oneDNN runs a residual block as its convolutions, between two changes of layout") {
  const auto statistics = compare(graph(
      "float[2,16,6,6] x, float[16,16,3,3] W, float[16,16,1,1] V, float[16,1,3,3] D, float[16] B,"
      "float[16] S, float[16] T, float[16] M, float[16] P, float[16,1,1] C",
      R"(a = Conv<pads=[1,1,1,1]>(x, W, B)  b = BatchNormalization(a, S, T, M, P)  c = Relu(b)
         d = Conv<group=16, pads=[1,1,1,1]>(c, D)  e = Mul(d, C)  f = Sigmoid(e)  h = Mul(e, f)
         i = Conv(h, V, B)  j = Add(c, i)  y = Clip(j, low, high))",
      "float low = {0}, float high = {30}"));
  CHECK(statistics.primitives == 3 + 2);
}

TEST_CASE("oneDNN overwrites nothing that a later operation, a view or the caller still needs") {
  compare(R"(g (float[1,16,4,4] x, float[16,16,1,1] W) => (float[] y, float[] a, float[] z) {
    a = Conv(x, W)  t = Transpose<perm=[0,1,3,2]>(a)  b = Conv(x, W)  c = Add(b, a)
    d = Conv(c, W)  e = Add(d, c)  f = Relu(e)  u = Identity(f)  h = Tanh(f)  i = Add(h, h)
    y = Sub(i, t)  z = Mul(u, x) })");
}

TEST_CASE("oneDNN multiplies matrices") {
  compare(graph("float[5,3] x, float[7,5] W, float[1,7] B",
                "y = Gemm<transA=1, transB=1, alpha=0.5, beta=2.0>(x, W, B)"));
  compare(graph("float[3,5] x, float[5,7] W, float B", "y = Gemm(x, W, B)"));
  CHECK(compare(graph("float[2,3,5] x, float[2,3,7] r, float[5,7] W, float[7] B, float[7] S",
                      "a = MatMul(x, W)  b = Add(B, a)  c = Mul(b, S)  d = Add(c, r)  y = Tanh(d)"))
            .primitives == 1);
  for (const std::string inputs :
       {"float[5] a, float[5] b", "float[5] a, float[2,5,3] b", "float[2,3,5] a, float[5] b",
        "float[2,1,3,5] a, float[4,5,6] b", "float[2,3,2,3,5] a, float[5,4] b",
        "float[3,1] a, float[1,4] b"}) {
    compare(graph(inputs, "y = MatMul(a, b)"));
  }
}

TEST_CASE("oneDNN runs attention with changing shapes, and moves no heads") {
  const std::string text = graph(
      "float[n,l,32] x, float[n,1,1,l] mask, float[32,32] Q, float[32,32] K, float[32,32] V",
      R"(s = Shape(x)  n = Gather(s, zero)  n1 = Unsqueeze(n, first)  l1 = Slice(s, second, third)
         heads = Concat<axis=0>(n1, l1, split)
         q = MatMul(x, Q)  q4 = Reshape<allowzero=1>(q, heads)  qt = Transpose<perm=[0,2,1,3]>(q4)
         k = MatMul(x, K)  k4 = Reshape<allowzero=1>(k, heads)  kt = Transpose<perm=[0,2,3,1]>(k4)
         v = MatMul(x, V)  v4 = Reshape<allowzero=1>(v, heads)  vt = Transpose<perm=[0,2,1,3]>(v4)
         qs = Mul(qt, scale)  a = MatMul(qs, kt)  b = Add(a, mask)  p = Softmax(b)
         o = MatMul(p, vt)  ot = Transpose<perm=[0,2,1,3]>(o)  y = Reshape<allowzero=1>(ot, s))",
      "int64 zero = {0}, int64[1] first = {0}, int64[1] second = {1}, int64[1] third = {2},"
      "int64[2] split = {4, 8}, float scale = {0.05}");
  CHECK(compare(text, {{{1, 9, 32}, {1, 1, 1, 9}}}).primitives == 7);
  compare(text, {{{3, 32, 32}, {3, 1, 1, 32}},
                 {{1, 1, 32}, {1, 1, 1, 1}},
                 {{2, 1, 32}, {2, 1, 1, 1}},
                 {{2, 64, 32}, {2, 1, 1, 64}}});
}

TEST_CASE("oneDNN pools and averages") {
  for (const std::string pool :
       {"MaxPool<strides=[2,2], ceil_mode=1,", "MaxPool<pads=[1,1,1,1],",
        "MaxPool<auto_pad=\"SAME_UPPER\", strides=[2,3],", "AveragePool<pads=[1,0,1,1],",
        "AveragePool<pads=[1,1,1,1], count_include_pad=1,",
        "AveragePool<strides=[2,2], ceil_mode=1,"}) {
    compare(graph("float[2,19,8,10] x", "y = " + pool + " kernel_shape=[3,3]>(x)"));
  }
  compare(graph("float[2,19,8,10] x", "y = GlobalAveragePool(x)"));
  compare(
      graph("float[2,19,8,10] x", "p = MaxPool<kernel_shape=[2,2]>(x) y = GlobalAveragePool(p)"));
  for (const std::string axes : {"[1] a = {-1}", "[1] a = {1}", "[2] a = {0, 2}", "[1] a = {3}"}) {
    compare(graph("float[2,19,8,1,10] x", "y = ReduceMean<keepdims=0>(x, a)", "int64" + axes));
  }
  compare(graph("float[3,7] x", "y = ReduceMean(x)"));
}

TEST_CASE("oneDNN normalises") {
  const std::string statistics = "float[5] S, float[5] B, float[5] M, float[5] P";
  for (const std::string input : {"float[2,5,3,4] x, ", "float[3,5] x, "}) {
    compare(graph(input + statistics,
                  "a = BatchNormalization<epsilon=0.1>(x, S, B, M, P)  y = Relu(a)"));
  }
  compare(graph("float[2,3,20] x, float[20] S, float[20] B", "y = LayerNormalization(x, S, B)"));
  compare(graph("float[2,3,20] x, float[3,20] S", "y = LayerNormalization<axis=1>(x, S)"));
  const std::string spelled_out = graph(
      "float[2,3,20] x, float[20] S, float[20] B",
      R"(m = ReduceMean<axes=[-1]>(x)  c = Sub(x, m)  q = Pow(c, two)  v = ReduceMean<axes=[-1]>(q)
         w = Add(v, epsilon)  d = Sqrt(w)  n = Div(c, d)  s = Mul(n, S)  y = Add(s, B))",
      "float two = {2}, float epsilon = {0.1}");
  CHECK(compare(spelled_out, {{}}, 11).primitives == 1);
  for (const std::string softmax : {"Softmax", "Softmax<axis=0>", "LogSoftmax<axis=1>"}) {
    for (const int opset : {11, 13}) {
      compare(graph("float[2,3,20] x", "y = " + softmax + "(x)"), {{}}, opset);
    }
  }
}

TEST_CASE("oneDNN applies activations, alone and fused") {
  for (const std::string function :
       {"Relu", "LeakyRelu<alpha=0.3>", "Elu<alpha=2.0>", "Sigmoid", "HardSigmoid", "HardSwish",
        "Gelu", "Gelu<approximate=\"tanh\">", "Mish", "Tanh", "Exp", "Abs", "Neg"}) {
    compare(graph("float[3,7] x, float[7,7] W",
                  "a = " + function + "(x)  b = MatMul(a, W)  y = " + function + "(b)"));
  }
  compare(graph("float[3,7] x", "a = Exp(x)  b = Sqrt(a)  c = Reciprocal(b)  y = Log(c)"));
  compare(graph("float[3,7] x", "a = Softplus(x)  b = Tanh(a)  y = Mul(x, b)"));
  const std::string numbers =
      "float root = {1.4142135}, float one = {1}, float half = {0.5}, float three = {3},"
      "float cubic = {0.044715}, float slope = {0.7978846}";
  for (const std::string curve :
       {"d = Div(x, root)  e = Erf(d)",
        "p = Pow(x, three)  q = Mul(p, cubic)  r = Add(x, q)  d = Mul(r, slope)  e = Tanh(d)"}) {
    for (const std::string product : {"s = Add(e, one)  m = Mul(x, s)  y = Mul(m, half)",
                                      "s = Add(e, one)  m = Mul(half, s)  y = Mul(x, m)",
                                      "s = Add(e, one)  m = Mul(x, half)  y = Mul(m, s)"}) {
      CHECK(compare(graph("float[3,7] x", curve + "  " + product, numbers)).primitives == 1);
    }
  }
}

TEST_CASE("oneDNN broadcasts either operand along any axes") {
  for (const std::string other : {"", "[1,1,1,1,1]", "[5]", "[4,1]", "[3,1,1]", "[2,1,1,5]",
                                  "[2,3,1,1]", "[2,1,4,1]", "[3,1,5]", "[6,1,1,1,5]"}) {
    compare(graph("float[2,3,4,5] x, float" + other + " z, float" + other + " P",
                  "a = Sub(z, x)  b = Div(a, P)  c = Max(z, b)  d = Sub(P, c)  y = Mul(d, z)"));
  }
  compare(graph("float[2,16,4,5] x, float[16,16,1,1] W",
                "a = Conv(x, W)  m = GlobalAveragePool(a)  s = Sigmoid(m)  y = Mul(s, a)"));
}

TEST_CASE("oneDNN pads and enlarges") {
  const std::string inputs = "float[2,5,3,4] x, float[5,5,1,1] W";
  compare(graph(inputs + ", float V", "a = Pad(x, pads)  b = Conv(a, W)  y = Pad(b, pads, V)",
                "int64[8] pads = {0, 0, 1, 0, 1, 0, 2, 3}"));
  for (const std::string mode :
       {R"(coordinate_transformation_mode="asymmetric", nearest_mode="floor")", R"(mode="nearest")",
        R"(mode="linear")"}) {
    compare(graph(inputs,
                  "a = Resize<" + mode + ">(x, , scales)  y = Resize<" + mode + ">(a, , , sizes)",
                  "float[4] scales = {1, 1, 2, 3}, int64[4] sizes = {2, 5, 6, 48}"));
  }
}

TEST_CASE("oneDNN joins, splits and rearranges") {
  for (const std::string axis : {"0", "1", "-1"}) {
    compare(graph("float[2,4,3,3] x, float[4,4,1,1] W",
                  "a = Conv(x, W)  y = Concat<axis=" + axis + ">(a, x, a)"));
  }
  compare(graph("float[2,3] x", R"(a = Tanh(x)  b = Concat<axis=1>(x, a)  c = Relu(b)
                   d = Concat<axis=1>(x, a, c)  e = Exp(d)  y = Concat<axis=1>(x, a, c, e))"));
  compare(graph("float[2,7,6] x",
                R"(a, b = Split<axis=1, num_outputs=2>(x)  c = Slice(a, from, to, axes, steps)
                   d = Gather<axis=1>(b, last)  e = Transpose(c)  f = Flatten<axis=2>(e)
                   h = Unsqueeze(d, one)  i = Expand(h, wide)  j = Reshape(i, pairs)
                   y = Concat<axis=0>(f, j))",
                "int64[2] from = {1, -5}, int64[2] to = {99, 6}, int64[2] axes = {1, 2},"
                "int64[2] steps = {1, 2}, int64 last = {-1}, int64[1] one = {1},"
                "int64[2] wide = {3, 1}, int64[2] pairs = {-1, 2}"));
  compare(graph("float[n,m] x",
                R"(s = Shape<start=-1>(x)  t = Add(s, s)  u = Div(t, three)  c = Cast<to=1>(u)
                   r = Sqrt(c)  y = Div(x, r))",
                "int64 three = {3}"),
          {{{2, 7}}, {{3, 2}}});
}

TEST_CASE("oneDNN joins more parts than one of its primitives takes") {
  std::string parts = "x";
  for (int i = 0; i < 550; ++i) parts += ", z, x";
  compare(graph("float[2,3] x, float[2,5] z", "y = Concat<axis=1>(" + parts + ")"));
}

}  // namespace onednn_operations_test
