// The round trip of one small request to an isolated device, in a burst and outside one.
// The program is its own driver. docs/remote.md has the figures.
#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdio>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "stepgraph/remote/isolated.hpp"
#include "stepgraph/remote/serve.hpp"
#include "stepgraph/stepgraph.hpp"

namespace {

namespace sg = stepgraph;
using Clock = std::chrono::steady_clock;

constexpr std::size_t length = 16;

struct Increment {};

struct Cpu {
  static std::string_view name() { return "cpu"; }
  static sg::Support supports(sg::OperationView<Increment> /*op*/) { return sg::costs({}); }
  static sg::Status run(const Increment& /*op*/, sg::Request& request) {
    std::ranges::transform(request.input(0).values<int>(), request.output(0).values<int>().begin(),
                           [](int value) { return value + 1; });
    return {};
  }
};

sg::ExecutionPlan plan_on(const sg::AnyDevice<Increment>& device) {
  sg::ModelBuilder<Increment> builder;
  const sg::TensorType type = sg::tensor<int>({length});
  builder.output("y", builder.add({}, {builder.input("x", type)}, type));
  return sg::compile(std::move(builder).finish().value(), sg::Devices<Increment>{device},
                     {.fallback = false})
      .value();
}

/// Keeps one core busy while it lives.
class BusyCore {
 public:
  ~BusyCore() {
    stop_ = true;
    thread_.join();
  }

 private:
  std::atomic<bool> stop_{false};
  std::thread thread_{[this] {
    while (!stop_.load(std::memory_order_relaxed)) {
    }
  }};
};

struct Setting {
  bool burst = false;
  bool plain_buffer = false;
};

/// Times each `compute()` for a second, with a new input every time. False if a result is wrong.
bool measure(const char* label, const sg::ExecutionPlan& plan, Setting setting = {}) {
  std::array<int, length> plain{};
  const sg::Memory memory = setting.plain_buffer ? sg::Memory::wrap(std::span(plain))
                                                 : plan.allocate({.inputs = {"x"}}).value();
  int* const x = reinterpret_cast<int*>(memory.data());
  std::fill_n(x, length, 0);
  sg::Execution execution = plan.make_execution();
  execution.set_input("x", memory).value();
  if (setting.burst) execution.begin_burst().value();

  std::vector<double> times;
  for (const Clock::time_point end = Clock::now() + std::chrono::seconds(1); Clock::now() < end;) {
    ++x[0];
    const Clock::time_point start = Clock::now();
    execution.compute().value();
    times.push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count());
    if (execution.output<int>(0).value()[0] != x[0] + 1) return false;
  }
  std::ranges::sort(times);
  std::printf("%-44s %9.2f %9.2f %9zu\n", label, times[times.size() / 2],
              times[times.size() * 99 / 100], times.size());
  return true;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc > 1 && std::string_view(argv[1]) == "driver") {
    return sg::remote::serve<Increment>(Cpu{}) ? 0 : 1;
  }
  const sg::ExecutionPlan isolated =
      plan_on(sg::remote::IsolatedDevice<Increment>::spawn({"/proc/self/exe", "driver"}).value());
  std::printf("%-44s %9s %9s %9s\n", "round trip", "median us", "p99 us", "runs");
  bool right = measure("in this process", plan_on(Cpu{}));
  right &= measure("isolated, in a burst", isolated, {.burst = true});
  right &= measure("isolated, in a burst, from a plain buffer", isolated, {true, true});
  right &= measure("isolated, no burst", isolated);
  const BusyCore busy;
  right &= measure("one core busy, in a burst", isolated, {.burst = true});
  right &= measure("one core busy, no burst", isolated);
  if (!right) std::puts("a result was wrong");
  return right ? 0 : 1;
}
