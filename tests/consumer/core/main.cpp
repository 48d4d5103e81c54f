// A program from outside the project that needs only the core.
#include <algorithm>
#include <array>
#include <chrono>
#include <span>
#include <stepgraph/stepgraph.hpp>
#include <string_view>
#include <utility>

namespace sg = stepgraph;
using namespace std::chrono_literals;

enum class Arithmetic { square, negate };

/// y = -(x * x), over four floats.
sg::Model<Arithmetic> negated_squares() {
  sg::ModelBuilder<Arithmetic> builder;
  const auto x = builder.input("x", sg::f32({4}));
  const auto squares = builder.add(Arithmetic::square, {x}, sg::f32({4}));
  builder.output("y", builder.add(Arithmetic::negate, {squares}, sg::f32({4})));
  return std::move(builder).finish().value();
}

struct Cpu {
  std::string_view name() const { return "cpu"; }
  sg::Support supports(sg::OperationView<Arithmetic>) const { return sg::costs(1us); }
  sg::Status run(const Arithmetic& op, sg::Request& request) const {
    std::ranges::transform(request.input(0).values<float>(),
                           request.output(0).values<float>().begin(),
                           [op](float x) { return op == Arithmetic::square ? x * x : -x; });
    return {};
  }
};

int main() {
  auto execution = sg::compile(negated_squares(), sg::DeviceSet{Cpu{}}).value().make_execution();
  const std::array x{1.0F, 2.0F, 3.0F, 4.0F};
  execution.set_input("x", std::span{x}, {4}).value();
  execution.compute().value();
  const std::array expected{-1.0F, -4.0F, -9.0F, -16.0F};
  return std::ranges::equal(execution.output<float>("y").value(), expected) ? 0 : 1;
}
