// Composes two finished models into one. What passes between them stays in the device's memory.
#include <algorithm>
#include <exception>
#include <iostream>
#include <utility>
#include <vector>

#include "../accelerator/accelerator.hpp"

namespace {

namespace sg = stepgraph;
using demo::Op;
using Floats = std::vector<float>;

sg::Model<Op> with_constant(Op op, const Floats& values) {
  const sg::TensorType type = sg::f32({values.size()});
  sg::ModelBuilder<Op> builder;
  const auto x = builder.input("x", type);
  builder.output("y", builder.add(op, {x, builder.constant(type, values)}, type));
  return std::move(builder).finish().value();
}

}  // namespace

int main() try {
  const sg::Model<Op> centre = with_constant(Op::add, {-1, -1, -1});
  const sg::Model<Op> scale = with_constant(Op::multiply, {10, 20, 30});

  sg::ModelBuilder<Op> builder;
  const auto centred = builder.add_model(centre, {builder.input("raw", sg::f32({3}))});
  builder.output("scaled", builder.add_model(scale, {centred[0]})[0]);
  const sg::ExecutionPlan plan =
      sg::compile(std::move(builder).finish().value(), sg::DeviceSet{demo::Accelerator{}}).value();
  std::cout << sg::explain(plan);

  const Floats raw{2, 3, 4};
  sg::Execution execution = plan.make_execution();
  execution.set_input("raw", raw).value();
  execution.compute().value();
  const auto scaled = execution.output<float>("scaled").value();
  const bool copies_only_the_ends = plan.schedule().step_count() == 3;  // Up, both models, down.
  return std::ranges::equal(scaled, Floats{10, 40, 90}) && copies_only_the_ends ? 0 : 1;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
