// Runs y = (x + w) * x on the accelerator, checks the result and the banks, and runs the
// conformance kit.
#include <algorithm>
#include <cstddef>
#include <exception>
#include <iostream>
#include <string_view>
#include <utility>
#include <vector>

#include "accelerator.hpp"
#include "stepgraph/testing/conformance.hpp"

namespace {

namespace sg = stepgraph;
using demo::Op;
using Floats = std::vector<float>;

constexpr std::size_t length = 1024;  // The fast bank holds one such tensor.

struct Reference {
  static std::string_view name() { return "reference"; }
  static sg::Support supports(sg::OperationView<Op> /*op*/) { return sg::costs({}); }
  static sg::Status run(const Op& op, sg::Request& request) {
    std::ranges::transform(request.input(0).values<float>(), request.input(1).values<float>(),
                           request.output(0).values<float>().begin(),
                           [op](float a, float b) { return op == Op::add ? a + b : a * b; });
    return {};
  }
};

sg::Model<Op> model() {
  const sg::TensorType type = sg::f32({length});
  sg::ModelBuilder<Op> builder;
  const auto x = builder.input("x", type);
  const auto sum = builder.add(Op::add, {x, builder.constant(type, Floats(length, 10))}, type);
  builder.output("y", builder.add(Op::multiply, {sum, x}, type));
  return std::move(builder).finish().value();
}

}  // namespace

int main() try {
  const demo::Accelerator device;
  const sg::ExecutionPlan plan = sg::compile(model(), sg::DeviceSet{device}).value();
  sg::Execution execution = plan.make_execution();
  const Floats x(length, 3);
  execution.set_input("x", x).value();
  execution.compute().value();
  const bool right = std::ranges::equal(execution.output<float>("y").value(), Floats(length, 39));
  const bool fast_bank_is_full = plan.schedule().bank_bytes(0, 0) == 4096;

  const auto report = sg::testing::check_conformance<Op>(device, Reference{}, {{"y", model()}});
  std::cout << sg::explain(plan) << to_string(report);
  return right && fast_bank_is_full && report.passed() ? 0 : 1;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
