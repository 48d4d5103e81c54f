// A device that cannot poll hears of a cancellation or a deadline through a callback.
#include <atomic>
#include <chrono>
#include <filesystem>
#include <functional>
#include <iterator>
#include <thread>

#include "support/catch.hpp"
#include "support/counting_plans.hpp"
#include "support/errors.hpp"

namespace stop_test {

namespace sg = stepgraph;
using namespace std::chrono_literals;

struct Script {
  std::function<void()> before_listening = [] {};
  std::function<void()> while_listening = [] {};
  bool waits = true;
  std::atomic<int> stops{0};
};

struct Listening : counting::Cpu {
  Script* script;

  sg::Status run(const counting::Op& op, sg::Request& request) const {
    script->before_listening();
    const auto callback = request.on_stop([&] { ++script->stops; });
    script->while_listening();
    while (script->waits && script->stops == 0) std::this_thread::yield();
    STEPGRAPH_TRY(request.check());
    return evaluate(op, request);
  }
};

struct Rig {
  explicit Rig(const bool* broken = nullptr)
      : execution(
            sg::compile(counting::accumulate(), {counting::Adder{broken}, Listening{{}, &script}})
                .value()
                .make_execution()) {
    execution.set_input("x", x).value();
  }

  Script script;
  counting::Ints x{1, 2};
  sg::Execution execution;
};

auto threads() { return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}); }

TEST_CASE("a stop callback is called once, for a cancellation before or after it is set") {
  for (const bool early : {false, true}) {
    Rig rig;
    (early ? rig.script.before_listening : rig.script.while_listening) = [&] {
      std::thread([&] {
        rig.execution.cancel();
        rig.execution.cancel();
      }).join();
    };
    CHECK_ERROR(rig.execution.compute(), cancelled, "cancelled");
    CHECK(rig.script.stops == 1);
  }
}

TEST_CASE("a deadline calls a stop callback, in a fallback too, and not in the next run") {
  for (const bool broken : {false, true}) {
    Rig rig(&broken);
    // On a busy machine, a short deadline may pass before the device is called.
    for (auto limit = 2ms; rig.script.stops == 0; limit *= 2) {
      CHECK_ERROR(rig.execution.compute({.timeout = limit}), deadline_missed, "deadline");
    }
    rig.script.waits = false;
    rig.execution.cancel();
    CHECK(rig.execution.compute({.timeout = 1h}).has_value());
    CHECK(rig.script.stops == 1);
  }
}

TEST_CASE("only a time limit starts a timer thread") {
#ifndef __linux__
  SKIP("it counts the threads in /proc");
#endif
  Rig rig;
  rig.script.waits = false;
  const auto before = threads();
  rig.execution.compute().value();
  CHECK(threads() <= before);
}

}  // namespace stop_test
