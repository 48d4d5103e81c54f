// What the importer knows of sizes. size_sweep_test.cpp checks that it claims no more than is so.
#include <map>
#include <string>

#include "support/catch.hpp"
#include "support/onnx_model.hpp"

namespace sizes_test {

namespace sg = stepgraph;
using Dimensions = std::map<std::string, sg::Dimension>;

const Dimensions bounded{{"n", sg::dynamic.up_to(8)}, {"m", sg::dynamic.up_to(5)}};

/// The type of `y`. The nodes may read `x`, `z`, their rows `n` and `m`, and a few constants.
std::string type_of(const std::string& nodes, const Dimensions& dimensions = bounded) {
  const auto model = support::onnx_model(R"(
    g (float[n,4] x, float[m,4] z, int64[1] given) => (y)
      <int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] rest = {-1},
       int64[1] most = {9223372036854775807}, int64[1] far = {1000000000},
       float[6,1] table = {1,2,3,4,5,6}, float[4,1] w = {1,2,3,4}> {
      n = Shape<end = 1>(x)  m = Shape<end = 1>(z)  next = Add(n, one) )" +
                                             nodes + "}",
                                         {.dimensions = dimensions});
  return to_string(model.graph().outputs()[0].type());
}

TEST_CASE("sizes: a difference is fixed though its ends are not") {
  CHECK(type_of("y = Range(n, next, one)", {}) == "i64[1]");
  CHECK(type_of("e = Add(given, two)  y = Range(given, e, one)", {}) == "i64[2]");
  CHECK(type_of("c = Concat<axis = 0>(x, x)  k = Shape<end = 1>(c)  h = Div(k, two) "
                "d = Sub(next, h)  y = ConstantOfShape(d)",
                {}) == "f32[1]");
  CHECK(type_of("e = Add(m, one)  y = Range(n, e, one)", {}) == "i64[?]");
}

TEST_CASE("sizes: a bound reaches what is computed from it") {
  CHECK(type_of("y = Range(zero, next, two)") == "i64[?<=5]");
  CHECK(type_of("y = Concat<axis = 0>(x, z)") == "f32[?<=13, 4]");
  CHECK(type_of("y = Reshape(x, rest)") == "f32[?<=32]");
  CHECK(type_of("y = Add(x, z)") == "f32[?<=8, 4]");
  CHECK(type_of("t = Concat<axis = 0>(m, two)  y = Tile(x, t)") == "f32[?<=40, 8]");
  CHECK(type_of("t = Concat<axis = 0>(m, one)  y = Pad(x, t, \"\", zero)") == "f32[?<=14, 4]");
  CHECK(type_of("y = Slice(x, given, most)") == "f32[?<=8, 4]");
  CHECK(type_of("u = Unsqueeze(x, zero)  t = Transpose<perm = [0,2,1]>(u) "
                "y = MaxPool<kernel_shape = [2], strides = [2]>(t)") == "f32[1, 4, ?<=4]");
  CHECK(type_of("y = Scan<num_scan_inputs = 1, body = b (float[4] r) => (float[4] s) "
                "{ s = Neg(r) }>(x)") == "f32[?<=8, 4]");
  CHECK(type_of("y = NonZero(x)") == "i64[2, ?]");
}

TEST_CASE("sizes: a mask is expanded as PyTorch spells it") {
  CHECK(type_of("t = Concat<axis = 0>(next, rest, rest)  e = Equal(t, rest)  s = Where(e, one, t) "
                "y = Expand(table, s)") == "f32[?<=9, 6, 1]");
}

TEST_CASE("sizes: a slice is clamped to its tensor") {
  const char* const row = "y = Slice(table, n, next)";
  CHECK(type_of(row, {{"n", sg::dynamic.up_to(5)}}) == "f32[1, 1]");
  CHECK(type_of(row, {{"n", sg::dynamic.up_to(6)}}) == "f32[?<=1, 1]");
  CHECK(type_of("y = Slice(x, zero, far)") == "f32[n<=8, 4]");
  CHECK(type_of("y = Slice(x, zero, far)", {}) == "f32[?, 4]");
}

TEST_CASE("sizes: a computed 0 in a Reshape's target copies a dimension") {
  CHECK(type_of("t = Concat<axis = 0>(m, rest)  y = Reshape(table, t)") == "f32[?<=6, ?<=6]");
}

TEST_CASE("sizes: what a node needs holds in its own graph alone") {
  const std::string heads = "t = Concat<axis = 0>(m, rest)  y = Reshape(x, t) ";
  CHECK(type_of(heads) == "f32[?<=8, ?<=32]");
  CHECK(type_of(heads + "p = MatMul(y, w)") == "f32[?<=8, 4]");
  CHECK(type_of(heads + R"(c = Less(given, one)
    p = If(c) <then_branch = t () => (float[] a) { a = MatMul(y, w) },
               else_branch = e () => (float[] b) { b = Neg(y) }>)") == "f32[?<=8, ?<=32]");
}

TEST_CASE("sizes: a bound does not grow from layer to layer") {
  // A mask may widen the batch, and the -1 then takes that in.
  const auto after_layers = [](const std::string& batch) {
    std::string nodes = "f = Shape<start = 1>(x)  k = Concat<axis = 0>(" + batch + R"(, n, f)
      h0 = ConstantOfShape(k)  t = Concat<axis = 0>()" +
                        batch + R"(, rest, f)
      u = Slice(z, given, most)  mask = Unsqueeze(u, one) )";
    for (int layer = 0; layer < 3; ++layer) {
      const std::string at = std::to_string(layer);
      nodes += "a" + at + " = Add(h" + at + ", mask)  r" + at + " = Reshape(a" + at + ", t)  h" +
               std::to_string(layer + 1) + " = Add(r" + at + ", h" + at + ") ";
    }
    return type_of(nodes + "y = Neg(h3)");
  };
  CHECK(after_layers("one") == "f32[1, ?<=8, 4]");
  CHECK(after_layers("m") == "f32[m<=5, ?<=8, 4]");
}

TEST_CASE("sizes: a comparison of opset 12 has a shape") {
  const auto proto =
      support::onnx_proto("g (float[2,1] a, float[3] b) => (y) { y = LessOrEqual(a, b) }", 12);
  CHECK(to_string(support::load_proto(proto).value().graph().outputs()[0].type()) == "bool[2, 3]");
}

TEST_CASE("sizes: nothing is concluded from arithmetic that may overflow") {
  CHECK(type_of("a = Mul(n, most)  b = Div(a, most)  y = ConstantOfShape(b)") == "f32[?]");
  const char* const narrow = "a = Cast<to = 6>(n)  b = Cast<to = 7>(a)  y = ConstantOfShape(b)";
  CHECK(type_of(narrow) == "f32[n<=8]");
  CHECK(type_of(narrow, {}) == "f32[?]");
}

TEST_CASE("sizes: bounds that cannot all be reached are dropped if they are large") {
  CHECK(type_of("t = Concat<axis = 0>(n, n, n)  y = ConstantOfShape(t)",
                {{"n", sg::dynamic.up_to(1 << 20)}}) == "f32[n, n, n]");
  const sg::Dimension large = sg::dynamic.up_to(1 << 12);
  CHECK(type_of("t = Concat<axis = 0>(rest, m)  y = Reshape(x, t)", {{"n", large}, {"m", large}}) ==
        "f32[?, ?]");
}

TEST_CASE("sizes: an input that is named as a sum takes the sum of the bounds") {
  auto proto = support::onnx_proto("g (float[past] x, float[new] z, float[all] y) => (y) {}");
  proto.mutable_graph()
      ->mutable_input(2)
      ->mutable_type()
      ->mutable_tensor_type()
      ->mutable_shape()
      ->mutable_dim(0)
      ->set_dim_param("past + new + 1");
  const auto most = [&](const Dimensions& dimensions) {
    return support::load_proto(proto, {.dimensions = dimensions})
        .value()
        .graph()
        .inputs()[2]
        .type()
        .maxima()[0];
  };
  CHECK(most({{"past", sg::dynamic.up_to(7)}, {"new", 2}}) == 10);
  CHECK(most({{"past", sg::dynamic.up_to(7)}}) == -1);
  CHECK(most({{"past", 7}, {"new", 2}}) == -1);
  CHECK(most({{"past", sg::dynamic.up_to(7)}, {"new", 2}, {"past + new + 1", sg::dynamic}}) == -1);
}

TEST_CASE("an operation keeps its name in the file") {
  const auto model = support::onnx_model(R"(g (float[2] x, bool c) => (y) {
    [first] a = Neg(x)
    [choice] y = If(c) <then_branch = t () => (float[] p) { p = Abs(a) },
                        else_branch = e () => (float[] q) { [inner] q = Neg(a) }> })");
  std::string names;
  for (std::uint32_t id = 0; id < model.graph().operation_count(); ++id)
    names.append(model.operation(id).name()).append(";");
  CHECK(names == "first;choice;;inner;");
}

}  // namespace sizes_test
