#include "stepgraph/backends/onnxruntime/device.hpp"

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <iterator>
#include <map>
#include <string>
#include <vector>

#include "backends/onnxruntime/runs.hpp"
#include "stepgraph/backends/onnxruntime/objects.hpp"
#include "support/catch.hpp"
#include "support/errors.hpp"
#include "support/onnx_conformance.hpp"
#include "support/onnx_files.hpp"
#include "support/onnx_model.hpp"

namespace onnxruntime_device_test {

namespace sg = stepgraph;
using namespace std::chrono_literals;
using namespace onnxruntime_runs;
using support::onnx_model;

TEST_CASE("ONNX Runtime follows shapes that change, even between dimensions of one name") {
  const Model model = onnx_model(R"(
    g (float[n] a, float[n] b) => (float[] y) {
      p = Neg(a)  q = Abs(p)  r = ReduceSum(q)  s = Mul(b, r)  y = Neg(s)
    })");
  for (const std::uint64_t seed : {0U, 1U}) {
    sg::Execution execution = plan_for(model, seed).make_execution();
    for (const auto& [a, b] : {std::pair(32U, 32U), {1, 1}, {0, 0}, {64, 64}, {3, 5}, {2, 2}}) {
      give(execution, 0, Floats(a, 1), {a});
      give(execution, 1, Floats(b, 2), {b});
      execution.compute().value();
      CHECK(floats(execution) == Floats(b, -2.F * static_cast<float>(a)));
    }
  }
}

TEST_CASE("an operator that only ONNX Runtime knows runs, with or without a declared type") {
  const Model model = onnx_model(R"(<ir_version: 10, opset_import: ["": 18, "com.microsoft": 1]>
    g (float[2] x) => (float[2] y) { a = Neg(x)  b = com.microsoft.Gelu(a)  y = Neg(b) })");
  for (const std::uint64_t seed : {0U, 1U, 2U})
    CHECK(run(plan_for(model, seed), {0, -20}, {2}) == Floats{0, -20});
  const Model unknown = onnx_model("g (float[2] x) => (float[2] y) { y = Frobnicate(x) }");
  CHECK(support::refused_with(sg::compile(unknown, sg::DeviceSet{runtime()}), "Frobnicate"));
}

const std::string with_contrib =
    R"(<ir_version: 10, opset_import: ["": 18, "com.microsoft": 1, "local": 1]>)";

TEST_CASE("ONNX Runtime gives the types of its own operators, in branches and functions too") {
  const Model model = onnx_model(with_contrib + R"(
    g (float[n,4] x, float s, float[] any, bool c) => (called, branched, scalar, unranked, unsure) {
      called = local.f(x)
      branched = If(c) <then_branch = t () => (p) { p = com.microsoft.Gelu(x) },
                        else_branch = e () => (q) { q = Relu(x) }>
      scalar = com.microsoft.Gelu(s)
      unranked = com.microsoft.Gelu(any)
      unsure = com.microsoft.Trilu(x)
    }
    <domain: "local", opset_import: ["": 18, "com.microsoft": 1]> f (a) => (b) { b = com.microsoft.Gelu(a) })",
                                 {.fold_on = runtime()});
  std::string types;
  for (const sg::Operand output : model.graph().outputs()) types += to_string(output.type()) + " ";
  CHECK(types == "f32[n, 4] f32[n, 4] f32[] f32[...] f32[...] ");
}

TEST_CASE("names within a graph that stays whole hide none outside it") {
  // Without a device to type `g`, the If is one operation.
  onnx::ModelProto proto = support::onnx_proto(with_contrib + R"(
    g (float[1] x) => (float[] y) <int64 two = {2}, float limit = {0}> {
      a = Neg(x)
      g = com.microsoft.Gelu(x)
      c = Greater(x, limit)
      y = If(c) <else_branch = e () => (float[] q) { q = Add(a, g) }, then_branch = t () => (float[] p) {
        "stepgraph:1" = Abs(g)
        p = Loop(two, "", "stepgraph:1") <body = b (int64 i, bool k, float[1] a) => (bool k, float[] u) { u = Add(a, a) }>
      }>
    })");
  const sg::ExecutionPlan plan = plan_for(support::load_proto(proto).value());
  CHECK(run(plan, {20}, {1}) == Floats{80});
  CHECK(run(plan, {-20}, {1}) == Floats{20});
}

TEST_CASE("random operators in different steps draw different numbers, unless they have a seed") {
  for (const std::string noise :
       {"RandomNormalLike", "RandomUniformLike", "Bernoulli", "RandomNormalLike<seed = 1.0>"}) {
    INFO(noise);
    const Model model = onnx_model("g (float[64] x) => (float[] a, float[] b) { a = " + noise +
                                   "(x)  b = " + noise + "(x) }");
    const sg::ScheduleOptions apart{
        .pinned = {{model.operation(0).source(), 0}, {model.operation(1).source(), 1}}};
    sg::Execution execution = sg::compile(model, sg::DeviceSet{runtime(), runtime()},
                                          {.schedule = apart, .fallback = false})
                                  .value()
                                  .make_execution();
    give(execution, 0, Floats(64, 0.5F), {64});
    execution.compute().value();
    CHECK((floats(execution, 0) == floats(execution, 1)) == noise.ends_with('>'));
  }
}

TEST_CASE("a deadline or a cancellation stops ONNX Runtime within a step") {
  std::string text = "g (float[512,512] v0) => (float[] y) {";
  for (int i = 0; i < 1000; ++i)
    text += " v" + std::to_string(i + 1) + " = MatMul(v" + std::to_string(i) + ", v0)";
  sg::Execution execution = plan_for(onnx_model(text + " y = Neg(v1000) }")).make_execution();
  give(execution, 0, Floats(std::size_t{512} * 512), {512, 512});
  CHECK_ERROR(execution.compute({.timeout = 10ms}), deadline_missed, "deadline");
  const sg::Fence done = execution.start().value();
  while (!done.wait_for(10ms)) execution.cancel();
  CHECK_ERROR(done.wait(), cancelled, "cancelled");
}

/// Softmax along axis 1 of [1, 2, 2]. Before opset 13, that takes in the axes after it too.
Model softmax(int opset) {
  return support::load_proto(
             support::onnx_proto("g (float[n,2,2] x) => (float[] y) { y = Softmax<axis = 1>(x) }",
                                 opset))
      .value();
}

TEST_CASE("each operation of a composed model keeps the meaning of its own opset") {
  sg::ModelBuilder<sg::onnx::Op> builder;
  const auto x = builder.input("x", sg::f32({sg::dynamic.named("n"), 2, 2}));
  const auto old = builder.add_model(softmax(11), {x});
  const auto then_new = builder.add_model(softmax(18), old);
  builder.output("old", old[0]);
  builder.output("then new", then_new[0]);
  builder.output("old again", builder.add_model(softmax(11), then_new)[0]);
  const Model composed = std::move(builder).finish().value();
  const auto check = [](const sg::ExecutionPlan& plan) {
    sg::Execution execution = plan.make_execution();
    give(execution, 0, Floats(4, 3), {1, 2, 2});
    execution.compute().value();
    CHECK(floats(execution, 0) == Floats(4, 0.25F));
    CHECK(floats(execution, 1) == Floats(4, 0.5F));
    CHECK(floats(execution, 2) == Floats(4, 0.25F));
  };
  CHECK(plan_for(composed).schedule().step_count() == 1);
  check(plan_for(composed));

  sg::ModelBuilder<sg::onnx::Op> outer;
  const auto given = outer.input("x", sg::f32({1, 2, 2}));
  const auto yes = outer.constant(sg::tensor<bool>({}), {true});
  for (const auto output : outer.add_if(yes, composed, composed, {given})) outer.output("", output);
  check(plan_for(std::move(outer).finish().value()));
}

TEST_CASE("a state grows from run to run") {
  const Model model = onnx_model(
      "g (float[1] x, float[n] past) => (float[] y, float[] present) {"
      "  present = Concat<axis = 0>(past, x)  y = Neg(present) }",
      {.states = {{"past", "present"}}});
  sg::Execution execution = plan_for(model).make_execution();
  for (const float x : {1.F, 2.F, 3.F}) {
    give(execution, 0, Floats{x}, {1});
    execution.compute().value();
  }
  CHECK(floats(execution) == Floats{-1, -2, -3});
}

TEST_CASE("a size on which libonnx and ONNX Runtime differ is left to the device") {
  const auto size = [](const std::string& node, int opset = 18) {
    const auto proto = support::onnx_proto(
        "g (float[1,1,10] x) => (float[] y)"
        "<float[1,1,3] w = {1, 2, 3}, float[2,10,1] m = {1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1}> "
        "{" +
            node + "}",
        opset);
    return run(plan_for(support::load_proto(proto).value()), Floats(10), {1, 1, 10}).size();
  };
  CHECK(size("y = Upsample<scales = [1.0, 1.0, 1.3]>(x)", 7) == 13);
  CHECK(
      size(
          R"(y = ConvTranspose<strides = [2], auto_pad = "SAME_UPPER", output_padding = [1]>(x, w))") ==
      20);
  CHECK(size(R"(y = Einsum<equation = "bij,bjk->bik">(x, m))") == 2);
}

TEST_CASE("constants are folded on the caller's device, within the limit") {
  const char* text = R"(
    g (float[2] x) => (float[2] y, float[2] noise) <float[2] w = {1, 4}, int8[2] q = {1, 2}, float s = {0.5}> {
      root = Sqrt(w)
      real = DequantizeLinear(q, s)
      y = Sum(x, root, real)
      noise = RandomUniformLike(w)
    })";
  const Model folded = onnx_model(text, {.fold_on = runtime()});
  CHECK(folded.graph().operation_count() == 3);
  CHECK(run(plan_for(folded), {10, 10}, {2}) == Floats{11.5, 13});
  CHECK(onnx_model(text, {.fold_on = runtime(), .fold_limit = 7}).graph().operation_count() == 4);
}

TEST_CASE("a quantised group is never cut") {
  const Model model = onnx_model(R"(
    g (uint8[1,2] x) => (uint8[1,2] a, uint8[1,2] b) <float s = {1}, uint8 z = {0}, uint8[2,2] w = {1, 2, 3, 4}> {
      real = DequantizeLinear(x, s, z)
      weights = DequantizeLinear(w, s, z)
      product = MatMul(real, weights)
      a = QuantizeLinear(product, s, z)
      sum = Add(real, real)
      b = QuantizeLinear(sum, s, z)
    })");
  for (std::uint64_t seed = 1; seed < 8; ++seed) {
    const sg::ExecutionPlan plan = plan_for(model, seed);
    for (std::uint32_t i = 0; i < plan.schedule().step_count(); ++i) {
      CHECK(plan.schedule().step(i).operations().size() % 4 == 0);
    }
  }
}

/// A 1x1 convolution whose weights the optimiser rewrites, then a product whose weights it keeps.
onnx::ModelProto with_large_weights() {
  onnx::ModelProto proto = support::onnx_proto(R"(
    g (float[1,32,1,1] x) => (float[1,512] y) {
      c = Conv(x, w)  d = Mul(c, k)  f = Flatten(d)  y = MatMul(f, m)
    })");

  for (const auto& [name, shape] : std::map<std::string, sg::Shape>{
           {"w", {32, 32, 1, 1}}, {"k", {32, 1, 1}}, {"m", {32, 512}}}) {
    const Floats values(shape.elements(), 2);
    auto& tensor = *proto.mutable_graph()->add_initializer();
    tensor = sg::detail::make_tensor_proto(sg::ElementType::f32, shape,
                                           std::as_bytes(std::span(values)));
    tensor.set_name(name);
  }
  return proto;
}

struct Store : sg::StepStore {
  std::vector<std::byte> load(std::uint32_t, std::span<const std::uint32_t>) override {
    return kept;
  }
  void save(std::uint32_t, std::span<const std::uint32_t>,
            std::span<const std::byte> bytes) override {
    kept.assign(bytes.begin(), bytes.end());
    ++saves;
  }
  std::vector<std::byte> kept;
  int saves = 0;
};

TEST_CASE("ONNX Runtime's optimised model is saved without the weights that it shares") {
  const sg::Compiler compiler(support::load_proto(with_large_weights()).value(),
                              sg::DeviceSet{runtime()});
  const sg::CostTable costs = compiler.ask().value();
  Store store;
  const auto prepare_and_run = [&] {
    const auto plan =
        compiler.prepare(costs, compiler.partition(costs).value(), {.store = &store}).value();
    return run(plan, Floats(32, 1), {1, 32, 1, 1});
  };
  const Floats expected(512, 32 * 2 * 2 * 32 * 2);
  CHECK(prepare_and_run() == expected);
  CHECK(store.kept.size() < 32 * 512 * sizeof(float));
  CHECK(prepare_and_run() == expected);
  CHECK(store.saves == 1);
  store.kept.resize(store.kept.size() / 2);
  CHECK(prepare_and_run() == expected);
  CHECK(store.saves == 2);
}

TEST_CASE("many steps share one pool of threads") {
  std::string text = "g (float[4] v0) => (float[4] v40) {";
  for (int i = 0; i < 40; ++i)
    text += " v" + std::to_string(i + 1) + " = Neg(v" + std::to_string(i) + ")";
  const auto threads = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
  };
  const auto before = threads();
  const sg::ExecutionPlan plan = plan_for(onnx_model(text + "}"), 1);
  CHECK(plan.schedule().step_count() > 10);
  CHECK(threads() <= before + 1);
}

TEST_CASE("the device works in an application's environment that has no pool") {
  const auto env = std::make_shared<Ort::Env>(ORT_LOGGING_LEVEL_FATAL);
  const auto plan = sg::compile(onnx_model("g (float[1] x) => (float[1] y) { y = Neg(x) }"),
                                sg::DeviceSet{sg::onnxruntime::Device({.threads = 2, .env = env})});
  CHECK(run(plan.value(), {1}, {1}) == Floats{-1});
}

TEST_CASE("ONNX Runtime passes the conformance kit") {
  CHECK(support::conformance_of(sg::onnxruntime::Device({.threads = 2})) == std::string());
}

}  // namespace onnxruntime_device_test
