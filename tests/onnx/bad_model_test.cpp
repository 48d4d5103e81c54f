#include <cstdint>
#include <filesystem>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/onnx_files.hpp"
#include "support/onnx_model.hpp"

namespace bad_model_test {

namespace sg = stepgraph;
using support::load_proto;
using support::onnx_proto;
using support::refused_with;

bool refused(const std::string& nodes, const std::string& words) {
  const auto model =
      load_proto(onnx_proto("g (float[2] x, float[3] z) => (float[] y) {" + nodes + "}"));
  return refused_with(model, words);
}

TEST_CASE("load names what is wrong with a model") {
  CHECK(refused("y = Relu(q)", "nothing makes 'q'"));
  CHECK(refused("a = Relu(y)  y = Relu(a)", "a cycle"));
  CHECK(refused("y = Relu(x)  y = Neg(x)", "'y' is defined twice"));
  CHECK(refused("y = Add(x, z)", "the Add node that makes 'y'"));
  CHECK(refused("y = Relu<colour = 1>(x)", "colour"));
  CHECK(refused("y = Shape(x)", "declared as FLOAT, but is INT64"));
  CHECK(refused("y = other.Relu(x)", "no opset for the domain 'other'"));
  CHECK(refused("s = Constant<value_ints = [1000000000, 1000000000]>()  y = ConstantOfShape(s)",
                "limit"));
  CHECK(
      refused("s = Constant<value_ints = [2,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1]>()  y = Reshape(x, s)",
              "rank 17"));
  CHECK(refused("y = DepthToSpace<blocksize = 4294967296>(x)", "blocksize"));
  CHECK(refused("y, mean = LayerNormalization<axis = -5>(x, x)", "axis -5"));
  CHECK(refused("i = Shape(x)  y = GatherND<batch_dims = -5>(x, i)", "batch_dims"));
  CHECK(refused("n = Constant<value_int = 0>()  y = SplitToSequence(x, n)", "size 0"));
  const support::OnnxFolder folder;
  CHECK(refused_with(sg::onnx::load(folder / "none.onnx"), "none.onnx: No such file"));
  CHECK(refused_with(sg::onnx::load(folder.write("empty.onnx", "")), "not an ONNX model"));
  CHECK(
      refused_with(sg::onnx::load(folder.write("text.onnx", "version 1\n")), "not an ONNX model"));
}

onnx::ModelProto with_weight() {
  return onnx_proto("g (float[2] x) => (float[2] y) <float[2] w = {0, 0}> { y = Add(x, w) }");
}

TEST_CASE("an initializer that claims more than it holds is refused") {
  onnx::ModelProto proto = with_weight();
  proto.mutable_graph()->mutable_initializer(0)->set_dims(0, std::int64_t{1} << 40);
  CHECK(refused_with(load_proto(proto), "initializer 'w'"));
}

TEST_CASE("an initializer that is given twice is refused") {
  onnx::ModelProto proto = with_weight();
  *proto.mutable_graph()->add_initializer() = with_weight().graph().initializer(0);
  CHECK(refused_with(load_proto(proto), "two initializers are named 'w'"));
}

TEST_CASE("functions that call themselves, or that double at each level, are refused at once") {
  std::string text = R"(<ir_version: 10, opset_import: ["": 18, "l": 1]>
                        g (float[2] x) => (float[2] y) { y = l.F0(x) })";
  const auto function = [](int level, int callee) {
    const std::string call = "l.F" + std::to_string(callee);
    return "<domain: \"l\"> F" + std::to_string(level) + " (a) => (c) { b = " + call +
           "(a)  c = " + call + "(b) }";
  };
  CHECK(refused_with(load_proto(onnx_proto(text + function(0, 0))), "calls itself"));
  for (int level = 0; level < 30; ++level) text += function(level, level + 1);
  CHECK(refused_with(load_proto(onnx_proto(text)), "more than 4194304 nodes"));
}

TEST_CASE("a long chain in reverse order overflows no stack") {
  onnx::ModelProto proto = onnx_proto("g (float[2] v0) => (float[2] v50000) {}");
  for (int i = 50'000; i > 0; --i) {
    onnx::NodeProto& node = *proto.mutable_graph()->add_node();
    node.set_op_type("Relu");
    node.add_input("v" + std::to_string(i - 1));
    node.add_output("v" + std::to_string(i));
  }
  CHECK(load_proto(proto).value().graph().operation_count() == 50'000);
}

std::string with_external_weight(const std::string& location, const std::string& offset = "0") {
  onnx::ModelProto proto = with_weight();
  onnx::TensorProto& weight = *proto.mutable_graph()->mutable_initializer(0);
  weight.clear_float_data();
  weight.set_data_location(onnx::TensorProto::EXTERNAL);
  for (const auto& [key, value] : {std::pair("location", location), std::pair("offset", offset)}) {
    auto& entry = *weight.add_external_data();
    entry.set_key(key);
    entry.set_value(value);
  }
  return proto.SerializeAsString();
}

TEST_CASE("external data is mapped, and stays inside the model's folder") {
  const support::OnnxFolder folder;
  const std::string data("\0\0\0\0\0\0\x80\x3f\0\0\0\x40", 12);  // 0, 1, 2
  const auto outside = folder.write("outside.bin", data);
  folder.write("m/sub/w.bin", data);
  folder.write("m/odd.bin", "x" + data);
  const auto load = [&](const std::string& location, const std::string& offset = "0") {
    return sg::onnx::load(folder.write("m/model.onnx", with_external_weight(location, offset)));
  };
  const auto model = load("sub/w.bin", "4").value();
  CHECK(model.operation(0).input(1).values<float>()[1] == 2);
  CHECK(model.operation(0).input(1).memory().file_descriptor() >= 0);
  CHECK(load("odd.bin", "1").value().operation(0).input(1).values<float>()[1] == 1);
  CHECK(refused_with(load("sub/w.bin", "8"), "outside a memory"));
  CHECK(refused_with(load("sub/w.bin", "-4"), "not an offset"));
  CHECK(refused_with(load("missing.bin"), "missing.bin"));
  CHECK(refused_with(load("sub/../../outside.bin"), "inside the model's folder"));
  CHECK(refused_with(load(outside), "inside the model's folder"));
  std::filesystem::create_symlink(outside, folder / "m/link.bin");
  CHECK(refused_with(load("link.bin"), "leads out"));

  const std::string bytes = with_external_weight("sub/w.bin");
  CHECK(refused_with(sg::onnx::load(std::as_bytes(std::span(bytes))), "no folder"));
  CHECK(sg::onnx::load(std::as_bytes(std::span(bytes)), {.folder = folder / "m"}));

  SECTION("a cache made of links loads") {
    std::filesystem::create_directory(folder / "snapshot");
    std::filesystem::create_symlink(folder.write("blobs/1", with_external_weight("w.bin")),
                                    folder / "snapshot/model.onnx");
    std::filesystem::create_symlink(folder.write("blobs/2", data), folder / "snapshot/w.bin");
    CHECK(sg::onnx::load(folder / "snapshot/model.onnx"));
  }
}

TEST_CASE("a damaged model gives a model or an error") {
  const std::string seed = onnx_proto(R"(
    g (float[n,2,4,4] x, int64 trips, bool c) => (float[] y, float[] rows, float[] sums)
      <float[2,2,1,1] w = {1, 2, 3, 4}, int64[1] one = {1}, int64[1] rest = {-1}> {
      conv = Conv<strides = [1, 1], pads = [0, 0, 0, 0], group = 1>(x, w)
      pool = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(conv)
      shape = Shape(pool)
      part = Gather(shape, one)
      target = Concat<axis = 0>(part, rest)
      flat = Reshape(pool, target)
      y, rows = Loop(trips, c, flat) <body = b (int64 i, bool go, float[] v) => (bool go, float[] u, float[] v) {
        u = If(go) <then_branch = t () => (float[] p) { p = Transpose<perm = [1, 0]>(v) },
                    else_branch = e () => (float[] q) { q = Slice(v, one, rest) }>
      }>
      sums = Scan<num_scan_inputs = 1, scan_output_axes = [1], body = s (float[] r) => (float[] o) { o = Relu(r) }>(flat)
    })")
                               .SerializeAsString();
  std::mt19937 random(1);
  const support::OnnxFolder folder;
  int loaded = 0;
  for (int round = 0; round < 5000; ++round) {
    const std::string bytes = support::mutated(seed, random);
    const auto model = round % 8 == 0 ? sg::onnx::load(folder.write("m.onnx", bytes))
                                      : sg::onnx::load(std::as_bytes(std::span(bytes)));
    loaded += model ? 1 : 0;
    REQUIRE((model || !model.error().message().empty()));
  }
  CHECK(loaded > 50);
}

}  // namespace bad_model_test
