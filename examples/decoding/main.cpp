// A decoding loop whose heavy operation is on one device and whose stop test is on another.
// The number of tokens is known only once the loop ends.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <iostream>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "stepgraph/stepgraph.hpp"

namespace {

namespace sg = stepgraph;
using namespace std::chrono_literals;

constexpr std::size_t vocabulary = 16;
constexpr std::int32_t end_token = 0;

struct Score {};   // A token and the weights give a score for each next token.
struct Pick {};    // The token with the best score.
struct NotEnd {};  // Whether to go on.
using Op = std::variant<Score, Pick, NotEnd>;

struct Npu {
  static std::string_view name() { return "npu"; }
  static sg::Cost launch_cost() { return 20us; }
  static sg::Support supports(sg::OperationView<Op> op) {
    return std::holds_alternative<Score>(*op) ? sg::costs(300us) : sg::unsupported("only scores");
  }
  static sg::Status run(const Op& /*op*/, sg::Request& request) {
    const auto token = static_cast<std::size_t>(request.input(0).values<std::int32_t>()[0]);
    std::ranges::copy(request.input(1).values<float>().subspan(token * vocabulary, vocabulary),
                      request.output(0).values<float>().begin());
    return {};
  }
};

struct Cpu {
  static std::string_view name() { return "cpu"; }
  static sg::Support supports(sg::OperationView<Op> op) {
    return sg::costs(std::holds_alternative<Score>(*op) ? 5000us : 1us);
  }
  static sg::Status run(const Op& op, sg::Request& request) {
    if (std::holds_alternative<Score>(op)) return Npu::run(op, request);
    if (std::holds_alternative<Pick>(op)) {
      const auto scores = request.input(0).values<float>();
      request.output(0).values<std::int32_t>()[0] =
          static_cast<std::int32_t>(std::ranges::max_element(scores) - scores.begin());
    } else {
      request.output(0).values<bool>()[0] = request.input(0).values<std::int32_t>()[0] != end_token;
    }
    return {};
  }
};

/// Weights under which token t is followed by 5t + 3, modulo the vocabulary.
std::vector<float> weights() {
  std::vector<float> table(vocabulary * vocabulary);
  for (std::size_t t = 0; t < vocabulary; ++t)
    table[(t * vocabulary) + (((5 * t) + 3) % vocabulary)] = 1;
  return table;
}

sg::Model<Op> decoder() {
  const sg::TensorType token = sg::tensor<std::int32_t>({});

  sg::ModelBuilder<Op> condition;
  condition.output("more",
                   condition.add(NotEnd{}, {condition.input("last", token)}, sg::tensor<bool>({})));

  sg::ModelBuilder<Op> body;
  const auto last = body.input("last", token);
  const auto table = body.constant(sg::f32({vocabulary, vocabulary}), weights());
  const auto next =
      body.add(Pick{}, {body.add(Score{}, {last, table}, sg::f32({vocabulary}))}, token);
  body.output("carried", next);
  body.output("stacked", next);

  sg::ModelBuilder<Op> main;
  const auto results =
      main.add_while(std::move(condition).finish().value(), std::move(body).finish().value(),
                     {main.input("first", token)});
  main.output("tokens", results[1]);
  return std::move(main).finish().value();
}

}  // namespace

int main() try {
  const sg::ExecutionPlan plan = sg::compile(decoder(), sg::DeviceSet{Npu{}, Cpu{}}).value();
  std::cout << sg::explain(plan);

  const std::array<std::int32_t, 1> first{5};
  sg::Execution execution = plan.make_execution();
  execution.set_input("first", first).value();
  execution.compute({.loop_limits = {.trips = 100}}).value();

  const auto tokens = execution.output<std::int32_t>("tokens").value();
  std::cout << "\nDecoded:";
  for (const std::int32_t token : tokens) std::cout << ' ' << token;
  std::cout << '\n';
  return std::ranges::equal(tokens, std::array{12, 15, 14, 9, 0}) ? 0 : 1;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
