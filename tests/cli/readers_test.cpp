#include <array>
#include <string>
#include <vector>

#include "../../examples/cli/problem_reader.hpp"
#include "stepgraph/compile/compile.hpp"
#include "stepgraph/report/explain.hpp"
#include "stepgraph/report/html.hpp"
#include "support/catch.hpp"
#include "support/fuzzing.hpp"
#include "support/valid_plan.hpp"

namespace readers_test {

namespace sg = stepgraph;

const std::string problem = R"({
  "devices": [{"name": "cpu", "launch_us": 0},
              {"name": "npu", "launch_us": 50, "weight_capacity_bytes": 900,
               "link": {"latency_us": 10, "bytes_per_us": 100}}],
  "operand_bytes": [1000, 2000, 0, 500], "inputs": [0], "outputs": [3, 3, 0],
  "operations": [
    {"name": "Conv", "inputs": [0], "outputs": [1, 2], "weight_bytes": 800,
     "cost_us": {"cpu": 900, "npu": 20}},
    {"name": "Gemm", "inputs": [1, 1], "outputs": [3], "weight_bytes": 200,
     "cost_us": {"cpu": 300, "npu": 10}}]})";

const std::string device = R"({"name": "npu", "operations": ["Relu"], "element_types": ["f32"],
  "dynamic_shapes": false, "flops_per_us": 10, "bytes_per_us": 100, "operation_us": 2, "watts": 3,
  "launch_us": 7, "link": {"latency_us": 1, "bytes_per_us": 50, "watts": 2}})";

std::string with(std::string text, std::string_view from, std::string_view to) {
  return text.replace(text.find(from), from.size(), to);
}

sg::Result<sg::ExecutionPlan> plan_problem(const std::string& text) {
  cli::Problem read = cli::parse_problem(text);
  return sg::compile(std::move(read.model), read.devices);
}

sg::Result<sg::ExecutionPlan> plan_node(const std::string& text, const char* op,
                                        const sg::TensorType& type) {
  sg::ModelBuilder<sg::onnx::Op> builder;
  builder.output("y", builder.add({op, 13}, {builder.input("x", type)}, type));
  return sg::compile(std::move(builder).finish().value(),
                     sg::Devices<sg::onnx::Op>{cli::parse_device(text)});
}

template <class Parse>
void expect_refusal(const Parse& parse, const std::string& text, std::string_view part) {
  std::string message = "it was accepted";
  try {
    parse(text);
  } catch (const cli::Failure& failure) {
    message = failure.what();
    CHECK(failure.status == cli::exit_bad_input);
  }
  INFO(message);
  INFO(part);
  CHECK(message.find(part) != message.npos);
}

TEST_CASE("problem JSON: the estimate is operations, launches and copies, however it is saved") {
  for (const std::string& text :
       {problem, "\xEF\xBB\xBF// a comment\r\n" + problem, with(problem, "2000", "2e3"),
        with(problem, R"("npu": 10)", R"("npu": null)")}) {
    CHECK(plan_problem(text).value().schedule().estimate().time().microseconds() ==
          20 + 50 + 20 + 30 + 300);
  }
}

TEST_CASE("problem JSON: a mistake is named by its place") {
  const std::vector<std::array<std::string, 3>> cases{
      {"[1, 1]", "[1, 4]", "operations[1].inputs[1] is 4, but operand_bytes has 4 items"},
      {"[1, 1]", "[3]", "no earlier operation writes"},
      {"[1, 2]", "[1, 0]", "operations[0].outputs[1] writes operand 0 again"},
      {"2000", "-1", "operand_bytes[1] must be a whole number"},
      {"2000", "1.5", "not 1.5"},
      {"2000", "1e999", "not JSON"},
      {"\"cpu\": 900", "\"cpu\": \"900\"", "operations[0].cost_us.cpu must be a number"},
      {"\"cpu\": 900", "\"gpu\": 900", "names 'gpu', which is no device; they are cpu, npu"},
      {"\"cpu\": 900", "\"npu\": 900", "'npu' is given twice"},
      {"\"npu\", ", "\"cpu\", ", "devices[1] repeats a name"},
      {"us\": 100", "us\": 0", "devices[1].link.bytes_per_us must be a number"},
      {"weight_capacity_bytes", "capacity", "devices[1] has the unknown key 'capacity'"},
      {"\"inputs\": [0], \"outputs\": [3,", "\"outputs\": [3,", "the file has no 'inputs'"},
      {"weight_capacity_bytes", "bank_bytes", "devices[1].bank_bytes must be a list"},
      {"\"weight_cap", "\"bank_bytes\": [], \"weight_cap", "bank_bytes is empty"},
      {"\"weight_cap", "\"bank_bytes\": [8, -1], \"weight_cap", "bank_bytes[1] must be a whole"},
      {"\"name\": \"cpu\"", "\"name\": \"cpu\", \"bank_bytes\": [8]", "with its own memory"},
      {"\"weight_cap", "\"arena_capacity_bytes\": \"1M\", \"weight_cap", "must be a whole number"},
      {"500]", "500,]", "line 5"},
      {"500", std::string(100'000, '['), "nests more than 16 deep"},
      {"500", std::string(1, '\0'), "UTF-16"}};
  for (const auto& [from, to, message] : cases) {
    expect_refusal(cli::parse_problem, with(problem, from, to), message);
  }
}

TEST_CASE("device JSON: costs, energy and refusals") {
  const sg::Cost cost = plan_node(device, "Relu", sg::f32({100})).value().schedule().estimate();
  CHECK(cost.time().microseconds() == 7 + 2 + 10 + (2 * 9));
  CHECK(cost.picojoules() == 1'000'000U * (((7 + 2 + 10) * 3) + (2 * 9 * 2)));
  const auto refusal = [](const char* op, const sg::TensorType& type) {
    const sg::Result<sg::ExecutionPlan> plan = plan_node(device, op, type);
    return plan ? "none" : plan.error().message();
  };
  CHECK(refusal("Erf", sg::f32({1})).ends_with("does not run Erf"));
  CHECK(refusal("Relu", sg::tensor<double>({1})).ends_with("has no f64 tensors"));
  CHECK(refusal("Relu", sg::f32({sg::dynamic})).ends_with("needs fixed shapes"));
  CHECK(plan_node(with(device, "[\"Relu\"]", "\"all\""), "Erf", sg::f32({1})).has_value());
  expect_refusal(cli::parse_device, with(device, "f32", "float"), "element_types has 'float'");
  expect_refusal(cli::parse_device, with(device, "launch_us", "launch"), "unknown key 'launch'");
  expect_refusal(cli::parse_device, "[]", "the file must be an object");
  expect_refusal(cli::parse_device, "", "the file is empty");
}

using nlohmann::json;
using sg::testing::Dice;

void collect(json& value, std::vector<json*>& all) {
  all.push_back(&value);
  if (value.is_primitive()) return;
  for (json& each : value) collect(each, all);
}

/// Changes a value, or the members of a list or an object.
void change(json& file, Dice& dice) {
  std::vector<json*> all;
  collect(file, all);
  json& value = *dice.pick(all);
  if (dice.one_in(8)) {
    value = dice.one_in(2) ? json(*dice.pick(all))
                           : dice.pick(json{nullptr, -1, 1e-6, 1e12, "", "all", true});
  } else if (value.is_number()) {
    value = support::edge_number(dice);
  } else if (value.is_structured() && !value.empty()) {
    const auto member =
        std::next(value.begin(), static_cast<std::ptrdiff_t>(dice.below(value.size())));
    if (value.is_array() && dice.one_in(2)) {
      value.push_back(json(*member));
    } else {
      value.erase(member);
    }
  }
}

/// `plan(text, options)` reads a changed file and compiles what it says.
template <class Plan>
void fuzz(const std::string& clean, const Plan& plan) {
  const auto [first, end] = support::chosen_seeds();
  std::uint64_t planned = 0;
  for (std::uint64_t seed = first; seed < end; ++seed) {
    Dice dice(seed);
    json file = json::parse(clean);
    for (int changes = dice.between(1, 3); changes > 0; --changes) change(file, dice);
    const std::string text = dice.one_in(3) ? support::with_typos(file.dump(), dice) : file.dump();
    sg::CompileOptions options;
    options.schedule.placement = dice.one_in(4) ? sg::Placement::priority : sg::Placement::cost;
    options.schedule.objective = dice.pick(
        std::array{sg::Objective::latency, sg::Objective::energy, sg::Objective::throughput});
    options.schedule.overlap = dice.one_in(2);
    options.schedule.placement_effort = options.schedule.packing_effort = 10'000;
    INFO("seed " << seed << "\n" << text);
    try {
      const sg::Result<sg::ExecutionPlan> made = plan(text, options);
      if (!made) continue;
      const sg::ExecutionPlan valid = support::valid(made);
      REQUIRE(!(dice.one_in(4) ? sg::plan_html(valid) : sg::explain(valid)).empty());
      ++planned;
    } catch (const cli::Failure& failure) {
      REQUIRE(failure.status == cli::exit_bad_input);
    }
  }
  CHECK(planned > (end - first) / 10);
  CHECK(planned < (end - first) * 4 / 5);
}

TEST_CASE("fuzzing: a problem file gives a message, or a valid plan") {
  json file = json::parse(problem);
  file["devices"][0]["arena_capacity_bytes"] = 4000;
  file["devices"][1].update({{"arena_capacity_bytes", 3500}, {"bank_bytes", {1024, 2048, 600}}});
  fuzz(file.dump(), [](const std::string& text, const sg::CompileOptions& options) {
    cli::Problem read = cli::parse_problem(text);
    return sg::compile(std::move(read.model), read.devices, options);
  });
}

TEST_CASE("fuzzing: a device file gives a message, or a valid plan") {
  sg::ModelBuilder<sg::onnx::Op> builder;
  const sg::TensorType type = sg::f32({250});
  const auto x = builder.input("x", type);
  const auto erf = builder.add({"Erf", 13}, {builder.add({"Relu", 13}, {x}, type)}, type);
  builder.output("y", builder.add({"Add", 13}, {x, builder.add({"Relu", 13}, {erf}, type)}, type));
  const sg::Model<sg::onnx::Op> model = std::move(builder).finish().value();
  const auto cpu = cli::parse_device(
      R"({"name": "cpu", "operations": "all", "flops_per_us": 1, "bytes_per_us": 10})");
  json file = json::parse(device);
  file.update({{"operations", {"Relu", "Add"}},
               {"arena_capacity_bytes", 3100},
               {"bank_bytes", {1024, 2048}}});
  fuzz(file.dump(), [&](const std::string& text, const sg::CompileOptions& options) {
    return sg::compile(model, sg::Devices<sg::onnx::Op>{cli::parse_device(text), cpu}, options);
  });
}

}  // namespace readers_test
