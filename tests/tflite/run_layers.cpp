// For each MODEL that it is given, runs MODEL.tflite from MODEL.in to MODEL.out on the int8 device.
// It prints a line for each: the bytes of the arena, why the file was refused, or a fault.
#include <algorithm>
#include <fstream>
#include <iostream>
#include <iterator>
#include <span>
#include <string>
#include <vector>

#include "stepgraph/compile/compile.hpp"
#include "stepgraph/run/execution.hpp"
#include "stepgraph/testing/dice.hpp"
#include "stepgraph/tflite/int8_device.hpp"
#include "stepgraph/tflite/load.hpp"
#include "support/valid_plan.hpp"

namespace {

namespace sg = stepgraph;

using Model = sg::Model<sg::tflite::Op>;
constexpr sg::tflite::Int8Device device;

std::string outputs_of(const sg::ExecutionPlan& plan, const std::string& name) {
  sg::Execution execution = plan.make_execution();
  std::ifstream in(name + ".in", std::ios::binary);
  sg::testing::Dice dice(0);
  std::vector<std::vector<char>> inputs;
  for (const sg::Operand operand : plan.graph().inputs()) {
    std::vector<char>& bytes = inputs.emplace_back(operand.type().nominal_bytes());
    std::ranges::generate(
        bytes, [&] { return static_cast<char>(dice.next()); });  // For what the file lacks.
    in.read(bytes.data(), std::ssize(bytes));
    execution.set_input(inputs.size() - 1, std::as_bytes(std::span(bytes))).value();
  }
  execution.compute().value();
  std::string outputs;
  for (std::size_t i = 0; i < plan.graph().outputs().size(); ++i) {
    const std::span<const std::byte> bytes = execution.output(i).value();
    outputs.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }
  return outputs;
}

/// A model that loads must plan and bake, and sharing bytes must not change its result.
std::string run(const Model& model, const std::string& name) {
  const auto plan_for = [&](const sg::ScheduleOptions& options) {
    return support::valid(
        sg::compile(model, sg::DeviceSet{device}, {.schedule = options, .fallback = false}));
  };
  const sg::ExecutionPlan plan = plan_for({});
  sg::bake(model, sg::DeviceSet{device}, sg::tflite::syntax(),
           {.schedule = {.arguments = sg::ArgumentMemory::arena}})
      .value();
  std::uint64_t bytes = plan.schedule().arena_bytes();
  for (const auto ends : {plan.graph().inputs(), plan.graph().outputs()}) {
    for (const sg::Operand operand : ends) bytes += operand.type().nominal_bytes();
  }
  if (bytes > 1'000'000) return "too large to run";
  const std::string outputs = outputs_of(plan, name);
  if (outputs != outputs_of(plan_for({.views = false, .in_place = false}), name))
    return "fault: sharing bytes changes the result";
  std::ofstream(name + ".out", std::ios::binary) << outputs;
  return std::to_string(plan.schedule().arena_bytes());
}

}  // namespace

int main(int argc, char** argv) {
  for (const char* name : std::span(argv, static_cast<std::size_t>(argc)).subspan(1)) {
    std::string line;
    try {
      const sg::Result<Model> model = sg::tflite::load(std::string(name) + ".tflite");
      line = model ? run(*model, name) : "refused: " + model.error().message();
    } catch (const sg::BadResultAccess& failure) {
      line = std::string("fault: ") + failure.what();
    }
    std::erase(line, '\n');
    std::cout << line << '\n';
  }
}
