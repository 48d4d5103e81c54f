// Token-by-token generation. The keys and values of earlier tokens are states: they grow by a row
// in each run, and pass from one run to the next by a swap.
#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <exception>
#include <iostream>
#include <numeric>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "stepgraph/stepgraph.hpp"

namespace {

namespace sg = stepgraph;
using namespace std::chrono_literals;

constexpr std::size_t width = 8;

/// Stands for a learnt projection.
struct Project {
  float seed;
  sg::Status run(sg::Request& request) const {
    const auto x = request.input(0).values<float>();
    const auto y = request.output(0).values<float>();
    for (std::size_t i = 0; i < width; ++i)
      y[i] = std::sin((seed * x[i]) + x[(i + 1) % width] + seed);
    return {};
  }
};

/// A cache with one more row.
struct Append {
  static sg::Status run(sg::Request& request) {
    const sg::ConstTensor cache = request.input(0);
    const auto longer = request.resize_output(0, {cache.shape()[0] + 1, width});
    if (!longer) return longer.error();
    const auto end = std::ranges::copy(cache.values<float>(), longer->values<float>().begin()).out;
    std::ranges::copy(request.input(1).values<float>(), end);
    return {};
  }
};

/// The values, weighted by how well their keys match the query.
struct Attend {
  static sg::Status run(sg::Request& request) {
    const auto query = request.input(0).values<float>();
    const auto keys = request.input(1).values<float>();
    const auto values = request.input(2).values<float>();
    const auto result = request.output(0).values<float>();
    std::ranges::fill(result, 0.0F);
    float total = 0;
    for (std::size_t row = 0; row < keys.size(); row += width) {
      const float weight =
          std::exp(std::inner_product(query.begin(), query.end(), &keys[row], 0.0F));
      for (std::size_t i = 0; i < width; ++i) result[i] += weight * values[row + i];
      total += weight;
    }
    for (float& each : result) each /= total;
    return {};
  }
};

using Op = std::variant<Project, Append, Attend>;

struct Cpu {
  static std::string_view name() { return "cpu"; }
  static sg::Support supports(sg::OperationView<Op> /*op*/) { return sg::costs(10us); }
  static sg::Status run(const Op& op, sg::Request& request) {
    return std::visit([&](const auto& held) { return held.run(request); }, op);
  }
};

struct Npu : Cpu {
  static std::string_view name() { return "npu"; }
  static sg::Support supports(sg::OperationView<Op> op) {
    for (const sg::Operand input : op.inputs()) {
      if (!input.type().is_fixed())
        return sg::unsupported(input, " grows, but it needs fixed shapes");
    }
    return sg::costs(1us);
  }
};

sg::Model<Op> attention() {
  const sg::TensorType row = sg::f32({width});
  const sg::TensorType cache = sg::f32({sg::dynamic.named("past"), width});
  sg::ModelBuilder<Op> builder;
  const auto x = builder.input("x", row);
  const auto remember = [&](std::string_view name, float seed) {
    const auto past = builder.state(name, cache);
    const auto present = builder.add(Append{}, {past, builder.add(Project{seed}, {x}, row)}, cache);
    builder.update(past, present);
    return present;
  };
  const auto keys = remember("keys", 1);
  const auto values = remember("values", 2);
  builder.output("y",
                 builder.add(Attend{}, {builder.add(Project{3}, {x}, row), keys, values}, row));
  return std::move(builder).finish().value();
}

/// Each output is the next input, and its largest element is the token.
std::vector<std::ptrdiff_t> generate(sg::Execution& execution, int count) {
  static constexpr std::array<float, width> prompt{1, 0, 2, 0, 3, 0, 4, 0};
  std::vector<std::ptrdiff_t> tokens;
  execution.set_input("x", prompt).value();
  for (int i = 0; i < count; ++i) {
    execution.compute().value();
    const auto y = execution.output<float>("y").value();
    tokens.push_back(std::ranges::max_element(y) - y.begin());
    execution.set_input("x", y).value();
  }
  return tokens;
}

}  // namespace

int main() try {
  sg::Execution execution =
      sg::compile(attention(), sg::DeviceSet{Npu{}, Cpu{}}).value().make_execution();
  const auto tokens = generate(execution, 12);
  const sg::Shape cached = execution.state_shape("keys").value();
  std::cout << "Generated:";
  for (const std::ptrdiff_t token : tokens) std::cout << ' ' << token;
  std::cout << "\nThe cache of keys is now " << sg::to_string(cached) << ".\n";

  execution.reset_states().value();
  return cached == sg::Shape{12, width} && generate(execution, 12) == tokens ? 0 : 1;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
