// The WebGPU execution provider, which ./dev installs. Fallback is off, so that it hides nothing.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <vector>

#include "stepgraph/backends/onnxruntime/device.hpp"
#include "stepgraph/testing/dice.hpp"
#include "support/catch.hpp"
#include "support/errors.hpp"
#include "support/onnx_conformance.hpp"
#include "support/plain_runtime.hpp"
#include "support/valid_plan.hpp"

namespace provider_test {

namespace sg = stepgraph;
using sg::onnxruntime::Device;
using support::onnx_model;

/// The last in `STEPGRAPH_ORT_PLUGINS`.
std::string plugin() {
  // NOLINTBEGIN(concurrency-mt-unsafe)
  const char* const library = std::getenv("STEPGRAPH_ORT_LIBRARY");
  const char* const plugins = std::getenv("STEPGRAPH_ORT_PLUGINS");
  // NOLINTEND(concurrency-mt-unsafe)
  if (library == nullptr || plugins == nullptr)
    SKIP("WebGPU is not set up: run this by ./dev test");
  sg::onnxruntime::use_library(library).value();
  const std::string list = plugins;
  return list.substr(list.rfind(':') + 1);
}

Device webgpu(bool own_memory = true) {
  // It keeps the compiled shaders from one test to the next.
  static const Device first({.threads = 1, .provider = {.plugin = plugin()}});
  Device device({.threads = 1, .provider = {.plugin = plugin(), .own_memory = own_memory}});
  device.status().value();
  return device;
}

sg::ExecutionPlan plan_on(const Device& device, const sg::Model<sg::onnx::Op>& model,
                          const sg::ScheduleOptions& options = {
                              .placement = sg::Placement::priority}) {
  return support::valid(sg::compile(model, sg::DeviceSet{device, Device({.threads = 1})},
                                    {.schedule = options, .fallback = false}));
}

sg::onnx::TensorValue floats(const sg::Shape& shape, sg::testing::Dice& dice) {
  std::vector<float> values(shape.elements());
  for (float& value : values) value = static_cast<float>(dice.between(-1000, 1000)) / 1000;
  return sg::onnx::TensorValue::copy(sg::ElementType::f32, shape, std::as_bytes(std::span(values)))
      .value();
}

/// A model with branches and loops within each other, over tensors of n rows of 4.
class RandomText {
 public:
  explicit RandomText(sg::testing::Dice& dice) : dice_(dice) {}

  std::string model() {
    const std::string body = block({"x"}, "y", 2);
    return "g (float[n, 4] x) => (float[n, 4] y) <float[4, 4] w = {1, 0, -1, 0.5, 0, 1, 0.5, 0, "
           "-1, "
           "0, 0, 1, 0.5, 0.5, -1, 0}, float limit = {0.4}, int64[1] rows = {0}> {" +
           body + "}";
  }

 private:
  using Names = std::vector<std::string>;

  template <class... Parts>
  static std::string join(const Parts&... parts) {
    return std::string(sg::detail::concat(parts...));
  }
  std::string fresh() { return join("v", ++named_); }
  std::string pick(const Names& names) { return names[dice_.below(names.size())]; }

  std::string block(Names values, const std::string& result, int nesting) {
    std::string text;
    for (int left = dice_.between(1, 3); left-- > 0;) {
      const std::string name = left == 0 ? result : fresh();
      text += nesting == 0 || dice_.one_in(2) ? operation(values, name)
              : dice_.one_in(2)               ? branch(values, name, nesting - 1)
                                              : loop(values, name, nesting - 1);
      values.push_back(name);
    }
    return text;
  }

  /// WebGPU declines Softsign.
  std::string operation(const Names& values, const std::string& name) {
    if (dice_.one_in(2))
      return join(" ", name, " = ", pick({"Tanh", "Neg", "Softsign"}), "(", values.back(), ")");
    if (dice_.one_in(4)) return join(" ", name, " = MatMul(", values.back(), ", w)");
    const std::string type = pick({"Add", "Sub"});
    return join(" ", name, " = ", type, "(", values.back(), ", ", pick(values), ")");
  }

  std::string branch(const Names& values, const std::string& name, int nesting) {
    std::string text = join(" ", name, "m = ReduceMax<keepdims=0>(", pick(values), ") ", name,
                            "c = Greater(", name, "m, limit) ", name, " = If(", name, "c) <");
    for (const char* side : {"then_branch", ", else_branch"}) {
      const std::string result = fresh();
      text += join(side, " = g () => (float[n, 4] ", result, ") {", block(values, result, nesting),
                   "}");
    }
    return text + ">";
  }

  /// It carries one value, and another that grows, whose greatest row is added to the result.
  std::string loop(Names values, const std::string& name, int nesting) {
    const std::string first = values.back();
    const int trips = dice_.between(0, 3);
    values.push_back(name + "a");
    std::string text = join(
        " @t = Constant<value = int64 {", trips, "}>() @l, @g = Loop(@t, , ", first, ", ", first,
        ") <body = g (int64 @i, bool @c, float[n, 4] @a, float[?, 4] @s) => (bool @d, float[n, 4] "
        "@b, "
        "float[?, 4] @u) { @d = Identity(@c)",
        block(values, name + "b", nesting),
        " @u = Concat<axis=0>(@s, @b) }> @m = ReduceMax(@g, rows) @ = Add(@l, @m)");
    for (std::size_t at = 0; (at = text.find('@')) != std::string::npos;) text.replace(at, 1, name);
    return text;
  }

  sg::testing::Dice& dice_;
  int named_ = 0;
};

TEST_CASE("WebGPU passes the conformance kit, in its own memory and from the host's") {
  for (const bool own_memory : {true, false}) {
    const Device device = webgpu(own_memory);
    CHECK(device.link().has_value() == own_memory);
    // WebGPU's shading language leaves NaN undefined, and its Relu makes 0 of one.
    CHECK(support::conformance_of(device, {.special_values = false}) == std::string());
  }
}

TEST_CASE("nested random models on WebGPU agree with plain ONNX Runtime") {
  const std::vector devices{webgpu(), webgpu(), webgpu(false)};
  std::size_t nested_steps = 0;
  for (std::uint64_t seed = 0; seed < 24; ++seed) {
    sg::testing::Dice dice(seed);
    const std::string text = RandomText(dice).model();
    INFO("seed " << seed << ": " << text);
    const sg::ExecutionPlan plan = plan_on(
        devices[seed % 3],
        onnx_model(text,
                   {.dimensions = {{"n", seed % 4 < 2 ? sg::dynamic : sg::dynamic.up_to(5)}}}),
        {.placement = seed % 2 == 0 ? sg::Placement::priority : sg::Placement::random,
         .seed = seed,
         .overlap = seed % 5 == 0,
         .placement_effort = 1000,
         .packing_effort = 1000});
    for (std::uint32_t index = 0; index < plan.schedule().step_count(); ++index) {
      const sg::Step step = plan.schedule().step(index);
      if (step.as<sg::ExecutionStep>() && step.device() == 0U && step.source_model().value() != 0)
        ++nested_steps;
    }
    sg::Execution execution = plan.make_execution();
    for (const int rows : {2, 5, 2}) {
      const support::Tensors inputs{floats({rows, 4}, dice)};
      CHECK(support::difference(support::run_once(execution, plan.graph(), inputs),
                                support::run_plain(support::onnx_proto(text), inputs).value()) ==
            std::string());
    }
  }
  CHECK(nested_steps > 20);
}

TEST_CASE("a state stays in the provider's memory, from empty") {
  const sg::ExecutionPlan plan = plan_on(webgpu(), onnx_model(R"(
      g (float[1, 2] x, float[n, 2] past) => (float[1, 2] y, float[m, 2] present) {
        present = Concat<axis=0>(past, x)  t = Transpose(present)  s = MatMul(x, t)  y = MatMul(s, present) })",
                                                              {.states = {{"past", "present"}}}));
  CHECK(plan.schedule().step_count() == 3);  // An upload, the step and a download.
  sg::Execution execution = plan.make_execution();
  const std::vector<float> x{1, 2};
  execution.set_input("x", x).value();
  for (const float runs : {1.F, 2.F, 3.F}) {
    execution.compute().value();
    CHECK(
        std::ranges::equal(execution.output<float>("y").value(), std::vector{5 * runs, 10 * runs}));
  }
}

TEST_CASE("a product over an empty axis is an error, where WebGPU would crash") {
  const sg::ExecutionPlan plan =
      plan_on(webgpu(), onnx_model("g (float[n, 2] x) => (float[2, 2] y) { r = Relu(x) t = "
                                   "Transpose(r) y = MatMul(t, r) }"));
  sg::Execution execution = plan.make_execution();
  const std::vector<float> none;
  execution.set_input("x", none).value();
  CHECK_ERROR(execution.compute(), unsupported, "an axis of length 0");
}

TEST_CASE("what a provider declines is refused, and never runs on the CPU under its name") {
  const Device device = webgpu();
  const auto model = onnx_model("g (float[4] x) => (float[4] y) { a = Relu(x) y = Softsign(a) }");
  const sg::CostTable costs = plan_on(device, model).costs();
  CHECK(costs.supports(0, 0));
  CHECK(costs.reason(1, 0) == "the provider declined it");
  CHECK(costs.group_count() == 0);
  sg::PrepareContext context;
  CHECK_ERROR(device.prepare(model.source_model(), context), unsupported, "leave Softsign");
}

TEST_CASE("a provider gets no convolution whose change of layout would run on the CPU") {
  for (const int opset : {21, 25}) {
    const auto proto = support::onnx_proto(
        "g (float[1,2,3,3] x) => (float[1,2,3,3] y) <float[2,2,1,1] w = {1,2,3,4}> { y = Conv(x, "
        "w) }",
        opset);
    CHECK(plan_on(webgpu(), support::load_proto(proto).value()).costs().supports(0, 0) ==
          (opset == 21));
  }
}

TEST_CASE("a step may read the shape of a tensor whose layout the provider changes") {
  const sg::ExecutionPlan plan = plan_on(webgpu(), onnx_model(R"(
      g (float[1,1,h,w] x) => (float[1,2,h,w] y, int64[4] s) <float[2,1,1,1] k = {1, 2}> {
        y = Conv(x, k)  s = Shape(y) })"));
  CHECK((plan.costs().supports(0, 0) && plan.costs().supports(1, 0)));
  sg::Execution execution = plan.make_execution();
  const std::vector<float> x(12);
  execution.set_input("x", x, {1, 1, 3, 4}).value();
  execution.compute().value();
  CHECK(std::ranges::equal(execution.output<std::int64_t>("s").value(), std::vector{1, 2, 3, 4}));
}

TEST_CASE("a provider is not asked what the cache holds") {
  const Device device = webgpu();
  const auto model = onnx_model("g (float[4] x) => (float[4] y) { a = Relu(x) y = Softsign(a) }");
  sg::PrepareContext cold(sg::Objective::latency, true, {});
  CHECK(device.supports_model(model, cold).value()[0]);
  std::vector<std::byte> reversed(cold.saved().rbegin(), cold.saved().rend());
  sg::PrepareContext warm(sg::Objective::latency, true, reversed);
  CHECK(device.supports_model(model, warm).value()[1]);
}

TEST_CASE("with its tensors on the host, a provider's estimate has its copies") {
  const auto model =
      onnx_model("g (float[65536] x) => (float[65536] y) { a = Relu(x) b = Neg(a) y = Abs(b) }");
  const sg::CostTable own = plan_on(webgpu(), model).costs();
  const sg::CostTable host = plan_on(webgpu(false), model).costs();
  CHECK(host.cost(0, 0).time() > own.cost(0, 0).time());
  CHECK(host.cost(1, 0) == own.cost(1, 0));
  CHECK(host.cost(2, 0).time() > own.cost(2, 0).time());
}

}  // namespace provider_test
