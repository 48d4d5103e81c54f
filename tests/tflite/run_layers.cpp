// For each MODEL that it is given, runs MODEL.tflite from MODEL.in to MODEL.out on the int8 device.
// It prints a line for each: the bytes of the arena, or why it was refused.
#include <fstream>
#include <iostream>
#include <iterator>
#include <span>
#include <string>
#include <vector>

#include "stepgraph/compile/compile.hpp"
#include "stepgraph/run/execution.hpp"
#include "stepgraph/tflite/int8_device.hpp"
#include "stepgraph/tflite/load.hpp"

namespace {

namespace sg = stepgraph;

std::uint64_t run(const std::string& name) {
  const sg::ExecutionPlan plan =
      sg::compile(sg::tflite::load(name + ".tflite").value(),
                  sg::DeviceSet{sg::tflite::Int8Device{}}, {.fallback = false})
          .value();
  sg::Execution execution = plan.make_execution();
  std::ifstream in(name + ".in", std::ios::binary);
  std::vector<std::vector<char>> inputs;
  for (const sg::Operand operand : plan.graph().inputs()) {
    std::vector<char>& bytes = inputs.emplace_back(operand.type().nominal_bytes());
    in.read(bytes.data(), std::ssize(bytes));
    execution.set_input(inputs.size() - 1, std::as_bytes(std::span(bytes))).value();
  }
  execution.compute().value();
  std::ofstream out(name + ".out", std::ios::binary);
  for (std::size_t i = 0; i < plan.graph().outputs().size(); ++i) {
    const std::span<const std::byte> bytes = execution.output(i).value();
    out.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
  }
  return plan.schedule().arena_bytes();
}

}  // namespace

int main(int argc, char** argv) {
  for (const char* name : std::span(argv, static_cast<std::size_t>(argc)).subspan(1)) {
    try {
      std::cout << run(name) << '\n';
    } catch (const sg::BadResultAccess& refusal) {
      std::string message = refusal.what();
      std::erase(message, '\n');
      std::cout << "refused: " << message << '\n';
    }
  }
}
