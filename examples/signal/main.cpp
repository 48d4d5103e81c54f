// Plans the tone detector across two devices, says why, and runs it.
#include <array>
#include <cstdint>
#include <iostream>

#include "operations.hpp"
#include "stepgraph/stepgraph.hpp"

int main() try {
  namespace sg = stepgraph;
  const sg::ExecutionPlan plan =
      sg::compile(tones::detector().value(), sg::DeviceSet{tones::Dsp{}, tones::Cpu{}}).value();
  std::cout << sg::explain(plan);

  std::array<float, tones::frame> samples{};
  tones::play(samples, 12, 40);
  sg::Execution execution = plan.make_execution();
  execution.set_input("samples", samples).value();
  for (int i = 0; i < 4; ++i) execution.compute().value();

  const auto peaks = execution.output<std::int32_t>("peaks").value();
  std::cout << "\nPlayed tones in bins 12 and 40, and found:";
  for (const std::int32_t bin : peaks) std::cout << ' ' << bin;
  std::cout << '\n';
  return peaks.size() == 2 && peaks[0] == 12 && peaks[1] == 40 ? 0 : 1;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
