#include <array>
#include <random>
#include <string>

#include "../../examples/cli/problem_reader.hpp"
#include "stepgraph/compile/compile.hpp"
#include "stepgraph/report/explain.hpp"
#include "stepgraph/report/packing_csv.hpp"
#include "stepgraph/solve/pack.hpp"
#include "support/catch.hpp"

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
      {"\"cpu\": 900", "\"gpu\": 900", "names 'gpu', which is no device"},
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
}

std::string mutated(std::string text, std::mt19937& random) {
  constexpr std::array<std::string_view, 14> pieces{
      "", "0", "1", "3", "-", ".5", "e9", "999999999999", "null", "[]", "\"", ",", "\n", "\xFF"};
  for (auto edits = 1 + (random() % 2); edits > 0; --edits) {
    std::size_t at = random() % text.size();
    // Half go to a digit, so that many texts stay well formed.
    if (random() % 2 == 0) at = std::min(text.find_first_of("0123456789", at), text.size() - 1);
    const std::size_t length = random() % 3;
    text.replace(at, length, pieces[random() % pieces.size()]);
  }
  return text;
}

TEST_CASE("readers: damaged text gives a plan or a message") {
  std::mt19937 random(1);
  const auto fuzz = [&](const std::string& clean, const auto& use) {
    int accepted = 0;
    for (int trial = 0; trial < 1500; ++trial) {
      try {
        accepted += use(mutated(clean, random)) ? 1 : 0;
      } catch (const cli::Failure& failure) {
        REQUIRE(failure.status == cli::exit_bad_input);
      }
    }
    CHECK(accepted > 100);
    CHECK(accepted < 1400);
  };
  const auto explains = [](const sg::Result<sg::ExecutionPlan>& plan) {
    return plan && !sg::explain(*plan).empty();
  };
  fuzz(problem, [&](const std::string& text) { return explains(plan_problem(text)); });
  fuzz(device, [&](const auto& text) { return explains(plan_node(text, "Relu", sg::f32({9}))); });
  fuzz("id,lower,upper,size,alignment\n\"a,b\",0,2,64,8\nc,1,3,100,1\n", [](const auto& text) {
    const sg::Result<sg::PackingTable> table = sg::read_packing_csv(text);
    if (!table) return false;
    const sg::Result<sg::Packing> packing = sg::pack(table->buffers, {.effort = 10'000});
    if (!packing) return false;
    const std::string written = sg::write_packing_csv(*table, packing->offsets()).value();
    REQUIRE(sg::read_packing_csv(written).value().ids == table->ids);
    return true;
  });
  const std::string banked =
      "id,start,end,size,bank,uses,gaps,offset\nlong name,0,90,64,1,3,2-3 5-6@8:16,\n"
      "longer name,1,70,100,,7,40-40,\nthe longest name,2,30,10,0,,,20\n";
  fuzz(banked, [](const auto& text) {
    const sg::Result<sg::PackingTable> table = sg::read_packing_csv(text);
    if (!table) return false;
    const std::array<std::uint64_t, 2> banks{110, 64};
    const auto pack = [&](const sg::PackingTable& input) -> sg::Result<std::string> {
      const auto packing = sg::pack(input.buffers, {.effort = 10'000, .banks = banks});
      if (!packing) return packing.error();
      REQUIRE(sg::validate_packing(input.buffers, packing->offsets(), packing->banks()));
      return sg::write_packing_csv(input, packing->offsets(), packing->banks());
    };
    const sg::Result<std::string> written = pack(*table);
    if (written) REQUIRE(pack(sg::read_packing_csv(*written).value()).value() == *written);
    return written.has_value();
  });
}

}  // namespace readers_test
