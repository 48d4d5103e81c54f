#include "stepgraph/onnx/op.hpp"

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "stepgraph/onnx/workload.hpp"
#include "support/catch.hpp"
#include "support/onnx_model.hpp"

namespace op_test {

namespace sg = stepgraph;
using sg::onnx::Op;
using Ints = std::vector<std::int64_t>;

Op example(float alpha = 0.5F) {
  return {"Thing",
          13,
          {{"pads", Ints{1, 2}},
           {"alpha", alpha},
           {"axis", std::int64_t{-1}},
           {"mode", std::string("edge")},
           {"scales", std::vector<float>{2}}}};
}

TEST_CASE("an ONNX operation gives its attributes, or the caller's defaults") {
  const Op op = Op::decode(example().encode()).value();
  CHECK(op.is("Thing"));
  CHECK(op.opset() == 13);
  CHECK(op.get_int("axis") == -1);
  CHECK(op.get_float("alpha") == 0.5F);
  CHECK(std::string(op.get_string("mode")) == "edge");
  CHECK(op.get_ints("pads") == Ints{1, 2});
  CHECK(op.get_floats("scales") == std::vector<float>{2});
  CHECK(op.get_ints("strides", {1, 1}) == Ints{1, 1});
  CHECK(op.get_int("alpha", 7) == 7);
  CHECK(!Op("Relu", 1, {}, "com.example").is("Relu"));
}

TEST_CASE("an ONNX operation's bytes cover its meaning, and not the order of its attributes") {
  CHECK(example().encode() != example(0.25F).encode());
  CHECK(Op("Softmax", 11).encode() != Op("Softmax", 13).encode());
  CHECK(Op("A", 1, {{"a", 1.F}, {"b", 2.F}}).encode() ==
        Op("A", 1, {{"b", 2.F}, {"a", 1.F}}).encode());
}

TEST_CASE("an ONNX operation's bytes are refused when cut short or when a length lies") {
  std::vector<std::byte> bytes = example().encode();
  for (std::size_t size = 0; size < bytes.size(); ++size)
    CHECK(!Op::decode(std::span(bytes).first(size)));
  bytes[6] = std::byte{0x7f};
  CHECK(!Op::decode(bytes));
}

TEST_CASE("a workload counts arithmetic and bytes") {
  const auto model = support::onnx_model(R"(
    g (float[1,4,8,8] x, float[6,2,3,3] w, float[36,5] m) => (float[] y) {
      c = Conv<group = 2>(x, w)
      f = Flatten<axis = 2>(c)
      y = MatMul(f, m)
    })");
  CHECK(sg::onnx::workload_of(model.operation(0)).flops == 2 * (6 * 36) * 18);
  CHECK(sg::onnx::workload_of(model.operation(1)).bytes == 0);
  CHECK(sg::onnx::workload_of(model.operation(2)).flops == 2 * 6 * 36 * 5);
  CHECK(sg::onnx::workload_of(model.operation(2)).bytes == 4 * (216 + 180 + 30));
}

}  // namespace op_test
