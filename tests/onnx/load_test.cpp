#include "stepgraph/onnx/load.hpp"

#include <algorithm>
#include <numeric>
#include <string>
#include <vector>

#include "stepgraph/host/pages.hpp"
#include "support/catch.hpp"
#include "support/onnx_files.hpp"
#include "support/onnx_model.hpp"

namespace load_test {

namespace sg = stepgraph;
using Model = sg::Model<sg::onnx::Op>;
using support::load_proto;
using support::onnx_model;
using support::onnx_proto;

std::string labels(const Model& model) {
  std::string text;
  for (const auto op : model.source_model().operations()) {
    text += (text.empty() ? "" : " ") + std::string(op.label());
  }
  return text;
}

std::string output_type(const Model& model, std::size_t position = 0) {
  return to_string(model.graph().outputs()[position].type());
}

const char* const split_heads = R"(
  g (float[batch,length,12] x) => (float[1,2,3] y, float[] z) {
    shape = Shape<end = 2>(x)
    heads = Constant<value_ints = [3, -1]>()
    target = Concat<axis = 0>(shape, heads)
    y = Reshape(x, target)
    z = Relu(y)
  })";

TEST_CASE("load follows named dimensions through shape arithmetic, whatever the file declares") {
  CHECK(output_type(onnx_model(split_heads)) == "f32[batch, length, 3, 4]");
}

TEST_CASE("load fixes and bounds named dimensions") {
  const Model bounded =
      onnx_model(split_heads, {.dimensions = {{"batch", 2}, {"length", sg::dynamic.up_to(8)}}});
  CHECK(output_type(bounded, 1) == "f32[2, length<=8, 3, 4]");
  CHECK(labels(onnx_model(split_heads, {.dimensions = {{"batch", 2}, {"length", 5}}})) ==
        "Reshape Relu");
  CHECK(support::refused_with(load_proto(onnx_proto(split_heads), {.dimensions = {{"bach", 2}}}),
                              "no dimension 'bach'; it has batch, length"));
}

TEST_CASE("load sorts nodes, and drops those that nothing needs") {
  CHECK(labels(onnx_model(
            "g (float[2] x) => (float[2] y) { y = Neg(a)  dead = Exp(a)  a = Relu(x) }")) ==
        "Relu Neg");
}

TEST_CASE("an input with an initializer is a constant unless the caller asks for it") {
  const char* text = "g (float[2] x, float[2] w = {1, 2}) => (float[2] y) { y = Add(x, w) }";
  CHECK(onnx_model(text).operation(0).input(1).values<float>()[1] == 2);
  const Model asked = onnx_model(text, {.inputs = {"w"}});
  CHECK(asked.graph().inputs().size() == 2);
  CHECK(!asked.operation(0).input(1).is_constant());
}

TEST_CASE("load inlines functions, with their attributes and defaults") {
  const Model model = onnx_model(R"(
    <ir_version: 10, opset_import: ["": 18, "local": 1]>
    g (float[2] x) => (float[2] y) { a = local.Leak<slope = 0.5>(x)  y = local.Leak(a) }
    <domain: "local", opset_import: ["": 18]>
    Leak <slope: float = 0.25> (in, low) => (out) {
      t = LeakyRelu<alpha: float = @slope>(in)
      out = Clip(t, low)
    })");
  REQUIRE(labels(model) == "LeakyRelu Clip LeakyRelu Clip");
  CHECK(model.operation(0)->get_float("alpha") == 0.5F);
  CHECK(model.operation(2)->get_float("alpha") == 0.25F);
  CHECK(!model.operation(1).input(1));
}

TEST_CASE("load upgrades an opset with the old broadcasting") {
  const Model model = onnx_model(R"(<ir_version: 3, opset_import: ["": 6]>
    g (float[2,3] x, float[2] b) => (float[2,3] y) { y = Add<broadcast = 1, axis = 0>(x, b) })");
  CHECK(labels(model) == "Unsqueeze Add");
}

TEST_CASE("an old PRelu keeps a slope for each channel") {
  const Model model = onnx_model(R"(<ir_version: 3, opset_import: ["": 6]>
    g (float[1,2,2] x, float[2] slope = {1, 2}) => (float[1,2,2] y) { y = PRelu(x, slope) })");
  CHECK(to_string(model.operation(0).input(1).type()) == "f32[2, 1]");
}

TEST_CASE("a sparse initializer becomes a dense constant") {
  onnx::ModelProto proto = onnx_proto(
      "g (float[2,2] x) => (float[2,2] y) <float[1] w = {7}, int64[1,2] at = {1, 0}> { y = Add(x, "
      "w) }");
  onnx::SparseTensorProto& sparse = *proto.mutable_graph()->add_sparse_initializer();
  *sparse.mutable_values() = proto.graph().initializer(0);
  *sparse.mutable_indices() = proto.graph().initializer(1);
  sparse.add_dims(2);
  sparse.add_dims(2);
  proto.mutable_graph()->clear_initializer();
  CHECK(std::ranges::equal(load_proto(proto).value().operation(0).input(1).values<float>(),
                           std::vector<float>{0, 0, 7, 0}));
  sparse.mutable_indices()->set_int64_data(1, 2);
  CHECK(support::refused_with(load_proto(proto), "outside its sparse tensor"));
}

TEST_CASE("each reader of a dequantised tensor gets its own DequantizeLinear") {
  CHECK(labels(onnx_model(R"(
    g (int8[2] x) => (float[2] a, float[2] b) <float scale = {0.5}> {
      real = DequantizeLinear(x, scale)
      a = Relu(real)
      b = Neg(real)
    })")) == "DequantizeLinear Relu DequantizeLinear Neg");
}

TEST_CASE("a state takes the place of an input and an output") {
  const Model model = onnx_model(
      "g (float[1] x, float[n] past) => (float[] y, float[] present) {"
      "  present = Concat<axis = 0>(past, x)  y = ReduceSum(present) }",
      {.states = {{"past", "present"}}});
  CHECK(model.graph().state_count() == 1);
  CHECK(model.graph().inputs().size() == 1);
  CHECK(model.graph().outputs().size() == 1);
}

TEST_CASE("a state starts from its input's initializer") {
  const Model model =
      onnx_model("g (float[2] x, float[2] h = {3, 4}) => (float[] next) { next = Add(x, h) }",
                 {.states = {{"h", "next"}}});
  CHECK(
      std::ranges::equal(model.graph().initial_state(0).values<float>(), std::vector<float>{3, 4}));
}

TEST_CASE("load fixes an input's whole shape, if its declaration allows that") {
  CHECK(output_type(onnx_model(split_heads, {.shapes = {{"x", {2, 5, 12}}}})) == "f32[2, 5, 3, 4]");
  CHECK(support::refused_with(
      load_proto(onnx_proto(split_heads), {.shapes = {{"x", {2, 5}}}}),
      "input 'x' is f32[batch, length, 12], and cannot have the shape [2, 5]"));
}

TEST_CASE("dimensions of one name share a bound, but do not cancel") {
  const Model model = onnx_model(R"(
    g (float[n,4] a, float[n,4] b) => (float[] sum, float[] other, float[] own) <int64[1] rest = {-1}> {
      sum = Add(a, b)
      rows = Shape<end = 1>(b)
      target = Concat<axis = 0>(rows, rest)
      other = Reshape(a, target)
      own = Reshape(b, target)
    })",
                                 {.dimensions = {{"n", sg::dynamic.up_to(8)}}});
  CHECK(output_type(model, 0) == "f32[n<=8, 4]");
  CHECK(output_type(model, 1) == "f32[n<=8, ?<=32]");
  CHECK(output_type(model, 2) == "f32[n<=8, 4]");
}

TEST_CASE("a reduction that may see no elements keeps its bound") {
  CHECK(output_type(onnx_model(
            "g (float[n,4] x) => (float[] y) <int64[1] last = {-1}> { y = ReduceSum(x, last) }",
            {.dimensions = {{"n", sg::dynamic.up_to(8)}}})) == "f32[n<=8, ?<=4]");
}

TEST_CASE("a Reshape of an old opset has the rank of its target") {
  const auto proto =
      onnx_proto(R"(g (float[n,8] x) => (float[] y) <int64[1] first = {0}, int64[2] rest = {2, 4}> {
    all = Shape(x)  rows = Gather(all, first)  target = Concat<axis = 0>(rows, rest)  y = Reshape(x, target) })",
                 11);
  CHECK(output_type(load_proto(proto).value()) == "f32[n, 2, 4]");
}

TEST_CASE("the last import of an opset wins, and an old initializer need not be an input") {
  const auto opset = [](const std::string& imports) {
    return onnx_model("<ir_version: 3, opset_import: [" + imports +
                      "]>"
                      "g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { y = Add(x, w) }")
        .operation(0)
        ->opset();
  };
  CHECK(opset(R"("": 11, "": 13)") == 13);
  CHECK(opset(R"("": 13, "ai.onnx": 11)") == 11);
  CHECK(opset(R"("": 1, "": 11)") == 11);
  CHECK(opset(R"("": 11, "": 6)") == 7);
  CHECK(opset(R"("ai.onnx.ml": 1)") == 25);
}

TEST_CASE("a carried value keeps only the dimensions that every trip keeps") {
  const Model model = onnx_model(R"(
    g (int64 n, float[1,4] x) => (float[1,4] grown, float[1,4] same) {
      grown, same = Loop(n, "", x, x) <body = b (int64 i, bool c, float[1,4] g0, float[1,4] s0)
                                             => (bool c, float[1,4] g1, float[1,4] s1) {
        g1 = Concat<axis = 0>(g0, x)
        s1 = Relu(s0)
      }>
    })");
  CHECK(output_type(model, 0) == "f32[?, 4]");
  CHECK(output_type(model, 1) == "f32[1, 4]");
}

TEST_CASE("an If with a constant condition is its branch") {
  CHECK(labels(onnx_model(R"(
    g (float[2] x) => (float[2] y) <bool no = {0}> {
      y = If(no) <then_branch = t () => (float[2] a) { a = Relu(x) },
                  else_branch = e () => (float[2] b) { b = Neg(x) }>
    })")) == "Neg");
}

TEST_CASE("a pooling window that would start in the padding is dropped in every opset") {
  const auto proto = onnx_proto(
      "g (float[1,1,2] x) => (float[] y) {"
      "  y = MaxPool<kernel_shape = [1], strides = [2], ceil_mode = 1>(x) }",
      12);
  CHECK(output_type(load_proto(proto).value()) == "f32[1, 1, 1]");
}

TEST_CASE("a file's large weights are paged, and outlive the file") {
  onnx::ModelProto proto = onnx_proto("g (float[1] x) => (float[] y) { y = Add(x, w) }");
  std::vector<float> weights(300'000);
  std::iota(weights.begin(), weights.end(), 0.F);
  auto& tensor = *proto.mutable_graph()->add_initializer();
  tensor = sg::detail::make_tensor_proto(sg::ElementType::f32, sg::Shape{weights.size()},
                                         std::as_bytes(std::span(weights)));
  tensor.set_name("w");
  const support::OnnxFolder folder;
  const std::string bytes = proto.SerializeAsString();
  for (const bool paged : {true, false}) {
    const Model model =
        sg::onnx::load(folder.write("m.onnx", bytes), {.page_weights = paged}).value();
    CHECK(!sg::onnx::load(folder.write("m.onnx", bytes.substr(0, bytes.size() / 2))));
    const sg::Operand weight = model.operation(0).input(1);
    CHECK((weight.memory().file_descriptor() >= 0) == paged);
    sg::detail::release_pages(weight.memory());
    CHECK(std::ranges::equal(weight.values<float>(), weights));
  }
}

}  // namespace load_test
