// Streams frames through a motion detector on two cores. The planner cuts it into a stage for each,
// and the running background is a state that passes from frame to frame.
#include <chrono>
#include <cmath>
#include <cstddef>
#include <iostream>
#include <optional>
#include <string_view>
#include <thread>
#include <vector>

#include "stepgraph/stepgraph.hpp"

namespace {

namespace sg = stepgraph;
using Frame = std::vector<float>;

constexpr std::size_t pixels = 80 * 60;
constexpr std::size_t frames = 100;

enum class Op { blur, blend, distance };

struct Core {
  std::string_view label;

  std::string_view name() const { return label; }
  static sg::Cost launch_cost() { return std::chrono::microseconds(10); }
  static sg::Support supports(sg::OperationView<Op> /*op*/) {
    return sg::costs(std::chrono::microseconds(100));
  }
  static sg::Status run(const Op& op, sg::Request& request) {
    const auto a = request.input(0).values<float>();
    const auto b = request.input(request.input_count() - 1).values<float>();
    const auto y = request.output(0).values<float>();
    for (std::size_t i = 0; i < pixels; ++i) {
      if (op == Op::blur)
        y[i] = (a[i == 0 ? i : i - 1] + a[i] + a[i + 1 == pixels ? i : i + 1]) / 3;
      if (op == Op::blend) y[i] = (0.9F * a[i]) + (0.1F * b[i]);
      if (op == Op::distance) y[i] = std::abs(a[i] - b[i]);
    }
    return {};
  }
};

sg::Model<Op> motion_detector() {
  const sg::TensorType image = sg::f32({pixels});
  sg::ModelBuilder<Op> builder;
  const auto blurred = [&](sg::OperandIndex x) {
    for (int pass = 0; pass < 3; ++pass) x = builder.add(Op::blur, {x}, image);
    return x;
  };
  const auto frame = blurred(builder.input("frame", image));
  const auto background = builder.state("background", image);
  builder.update(background, builder.add(Op::blend, {background, frame}, image));
  builder.output("motion", blurred(builder.add(Op::distance, {background, frame}, image)));
  return std::move(builder).finish().value();
}

/// A bright spot that moves.
Frame capture(std::size_t number) {
  Frame frame(pixels, 0.2F);
  frame[number * 47] = 1;
  return frame;
}

}  // namespace

int main() {
  const sg::ExecutionPlan plan =
      sg::compile(motion_detector(), sg::Devices<Op>{Core{"first"}, Core{"second"}},
                  {.schedule = {.objective = sg::Objective::throughput}})
          .value();
  std::cout << sg::explain(plan);

  sg::Stream stream = plan.make_stream().value();
  const std::jthread camera([&] {
    for (std::size_t number = 0; number < frames; ++number) {
      stream.push({{"frame", capture(number)}}).value();  // It waits while the stream is full.
    }
    stream.close();
  });
  std::vector<Frame> results;
  while (std::optional<sg::Status> outcome = stream.pop()) {
    outcome->value();
    const auto motion = stream.output<float>("motion").value();
    results.emplace_back(motion.begin(), motion.end());
  }

  sg::Execution execution = plan.make_execution();
  std::size_t equal = 0;
  for (std::size_t number = 0; number < results.size(); ++number) {
    const Frame frame = capture(number);
    execution.set_input("frame", frame).value();
    execution.compute().value();
    const auto motion = execution.output<float>("motion").value();
    if (Frame(motion.begin(), motion.end()) == results[number]) ++equal;
  }
  std::cout << '\n' << equal << " of " << frames << " frames equal those of single runs.\n";
  return equal == frames && plan.schedule().queue_count() > 1 ? 0 : 1;
}
