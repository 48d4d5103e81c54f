// On the workstation: plans a model that was built in C++, and prints the header for firmware.cpp.
#include "stepgraph/static/bake.hpp"

#include <cstdint>
#include <exception>
#include <iostream>
#include <string>
#include <utility>

#include "shift.hpp"
#include "stepgraph/model/model_builder.hpp"

int main() try {
  namespace sg = stepgraph;
  const sg::TensorType type = sg::tensor<std::int32_t>({4});
  sg::ModelBuilder<Shift> builder;
  const auto doubled = builder.add({1}, {builder.input("x", type)}, type);
  builder.output("y", builder.add({2}, {doubled}, type));
  const sg::Model<Shift> model = std::move(builder).finish().value();

  const auto spell = [](const Shift& op) { return "Shift{" + std::to_string(op.bits) + "}"; };
  const sg::OperationSyntax<Shift> syntax{
      .type = "Shift", .includes = {"shift.hpp"}, .initializer = spell};
  const sg::BakeOptions options{
      .name = "Filter", .schedule = {.arena_limit = 64, .arguments = sg::ArgumentMemory::arena}};
  std::cout << sg::bake(model, sg::DeviceSet{Shifter{}}, syntax, options).value().text;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
