// A driver in a child process: what it computes, and every way in which it can fail.
#include "stepgraph/remote/isolated.hpp"

#include <sys/wait.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <numeric>
#include <optional>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "remote/toy.hpp"
#include "stepgraph/host/cores.hpp"
#include "stepgraph/remote/serve.hpp"
#include "stepgraph/testing/conformance.hpp"
#include "support/catch.hpp"
#include "support/errors.hpp"

namespace isolated_test {

namespace sg = stepgraph;
using namespace std::chrono_literals;
using Isolated = sg::remote::IsolatedDevice<toy::Op>;
using toy::Row;

static_assert(sg::check_device<Isolated, toy::Op>());

sg::Result<Isolated> spawn(sg::remote::SpawnOptions options = {}, const std::string& kind = "") {
  const char* const program = std::getenv("STEPGRAPH_TEST_DRIVER");
  return Isolated::spawn({program != nullptr ? program : "STEPGRAPH_TEST_DRIVER", kind}, options);
}

sg::Execution execution_of(sg::Model<toy::Op> model, const Isolated& device, bool fallback) {
  return toy::plan(std::move(model), device, fallback).value().make_execution();
}

Row counting(std::size_t length, std::uint32_t first = 0) {
  Row row(length);
  std::iota(row.begin(), row.end(), first);
  return row;
}

std::ptrdiff_t descriptors_of(const std::string& process) {
  return std::distance(std::filesystem::directory_iterator("/proc/" + process + "/fd"), {});
}

int pools_of(const std::string& process) {
  std::ifstream maps("/proc/" + process + "/maps");
  int pools = 0;
  for (std::string line; std::getline(maps, line);) {
    pools += line.find("memfd:stepgraph") != std::string::npos ? 1 : 0;
  }
  return pools;
}

bool is_running(const std::string& process) {
  std::string line;
  return std::getline(std::ifstream("/proc/" + process + "/stat"), line) &&
         line.find(") Z ") == std::string::npos;
}

template <class Condition>
bool eventually(const Condition& condition) {
  for (int tries = 0; tries < 10'000 && !condition(); ++tries) std::this_thread::sleep_for(1ms);
  return condition();
}

TEST_CASE("an isolated device gives its driver's name, costs, reasons and results") {
  const Isolated device = spawn().value();
  CHECK(device.name() == "isolated:toy");
  CHECK(device.version() == "1");
  CHECK(device.host_cores() == toy::Device::host_cores());
  CHECK(device.driver_type() == sg::detail::signature_with<toy::Device>());
  CHECK(device.driver_processor() == sg::detail::describe_processor().view());

  sg::ModelBuilder<toy::Op> builder;
  const auto x = builder.input("x", toy::row_of(2));
  builder.output("y", builder.add(toy::Add{}, {x}, toy::row_of(2)));
  builder.output("z", builder.add(toy::Add{}, {x}, sg::f32({2})));
  const sg::CostTable costs = sg::ask(std::move(builder).finish().value(), sg::DeviceSet{device});
  CHECK(costs.cost(0, 0) == sg::Cost(7us));
  CHECK(costs.reason(1, 0) == "only u32");

  sg::Execution execution = execution_of(toy::weighted(), device, false);
  for (const std::size_t length : {32U, 1U, 0U, 64U, 100'000U, 5U}) {
    CHECK(toy::run(execution, counting(length)).value() == toy::weighted_result(counting(length)));
  }
}

TEST_CASE("an isolated output that outgrows its room repeats no side effect") {
  sg::Execution execution =
      execution_of(toy::chain({toy::Tally{}, toy::Add{}}), spawn().value(), false);
  CHECK(toy::run(execution, counting(1)).value()[0] == 1);
  CHECK(toy::run(execution, counting(50'000)).value()[0] == 2);

  Row buffer(5);
  execution.set_output("y", buffer).value();
  CHECK(toy::run(execution, {8, 9}).value() == Row{3, 0, 0, 8, 9});
  CHECK(buffer[4] == 9);
  CHECK_ERROR(toy::run(execution, {7, 8, 9}), output_too_small, "[6]");
}

TEST_CASE("a burst reaches the isolated device, and maps each pool once") {
  const Isolated device = spawn().value();
  const std::string driver = std::to_string(device.process_id());
  const int idle_pools = pools_of(driver);
  {
    sg::Execution execution = execution_of(toy::chain({toy::Tally{}}), device, false);
    execution.begin_burst().value();
    CHECK(toy::run(execution, {5}).value() == Row{1, 0, 1, 5});
    CHECK(toy::run(execution, {6}).value() == Row{2, 0, 1, 6});
    const int pools = pools_of(driver);
    CHECK(pools > idle_pools);
    std::uint32_t right = 0;
    for (std::uint32_t i = 3; i < 1003; ++i) {
      // Now and then the driver gives up spinning, just as a request comes.
      if (i % 8 == 0) std::this_thread::sleep_for(std::chrono::microseconds(i / 4));
      right += toy::run(execution, {i}).value() == Row{i, 0, 1, i} ? 1U : 0U;
    }
    CHECK(right == 1000);
    CHECK(pools_of(driver) == pools);
    execution.end_burst().value();
    CHECK(toy::run(execution, {}).value() == Row{1003, 1, 0});
  }
  CHECK(eventually([&] { return pools_of(driver) == idle_pools; }));
}

TEST_CASE("a driver reads a caller's shared memory, and a mapped weight, in place") {
  const Isolated device = spawn().value();
  const sg::Memory file = sg::shared_memory(1U << 16U).value();
  auto* const items = reinterpret_cast<std::uint32_t*>(file.data());
  const sg::Memory weight =
      sg::map_file_descriptor(file.file_descriptor(), {.offset = 100, .length = 40'000}).value();
  sg::ModelBuilder<toy::Op> builder;
  const auto x = builder.input("x", toy::row_of(1));
  const auto w = builder.constant(toy::row_of(9000), weight.region(4000, 36'000).value());
  builder.output("y", builder.add(toy::Add{1}, {x, w}, toy::row_of(1)));
  sg::Execution execution = execution_of(std::move(builder).finish().value(), device, false);
  execution.set_input("x", file.region(4, 4).value()).value();
  execution.set_output("y", file.region(8, 4).value()).value();

  // Only a driver with no copy of the weight can see this.
  items[(40'100 / 4) - 1] = 300;
  items[1] = 20;
  execution.compute().value();
  CHECK(items[2] == 321);
}

TEST_CASE("many executions share one driver") {
  const sg::ExecutionPlan plan = toy::plan(toy::weighted(), spawn().value(), false).value();
  std::atomic<int> right{0};
  std::vector<std::thread> threads;
  for (std::uint32_t thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, thread] {
      for (std::uint32_t round = 0; round < 5; ++round) {
        sg::Execution execution = plan.make_execution();
        if (thread % 2 == 0) execution.begin_burst().value();
        for (std::uint32_t i = 0; i < 20; ++i) {
          const Row x = counting(i * 100, thread);
          right += toy::run(execution, x).value_or(Row{0}) == toy::weighted_result(x) ? 1 : 0;
        }
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(right == 400);
}

TEST_CASE("a driver's failure falls back, and the next run is the driver's again") {
  struct Case {
    toy::Mischief mischief;
    std::string words;
  };
  for (const Case& each :
       {Case{toy::crash, "died of signal " + std::to_string(SIGUSR1)},
        Case{toy::quit, "exited with status 3"}, Case{toy::babble, "nonsense"},
        Case{toy::hang, "did not answer within 2000 ms"}, Case{toy::complain, "out of toner"}}) {
    INFO(each.words);
    const Isolated device = spawn({.timeout = each.mischief == toy::hang ? 2s : 60s}).value();
    const int first = device.process_id();
    sg::Execution execution = execution_of(toy::chain({toy::Trap{}}, 2), device, true);
    if (each.mischief == toy::crash) execution.begin_burst().value();
    CHECK(toy::run(execution, {each.mischief, 9}).value() == Row{each.mischief, 9});
    REQUIRE(execution.fallbacks().size() == 1);
    CHECK_ERROR(sg::Status(execution.fallbacks()[0].cause), device_failed, each.words);
    CHECK(is_running(std::to_string(first)) == (each.mischief == toy::complain));

    CHECK(toy::run(execution, {toy::behave, 8}).value() == Row{toy::behave, 8});
    CHECK(execution.fallback_count() == 1);
  }
}

TEST_CASE("a driver is restarted a bounded number of times") {
  const Isolated device = spawn({.restarts = 2}).value();
  sg::Execution execution = execution_of(toy::chain({toy::Trap{}}), device, false);
  for (int life = 0; life < 3; ++life) {
    CHECK_ERROR(toy::run(execution, {toy::quit}), device_failed, "exited with status 3");
  }
  const int last = device.process_id();
  CHECK_ERROR(toy::run(execution, {toy::behave}), device_failed, "gone for good, after 2 restarts");
  CHECK(device.process_id() == last);

  CHECK_ERROR(toy::plan(toy::weighted(), device, false), device_failed, "gone for good");
  CHECK(toy::plan(toy::weighted(), device, true).value().fallbacks().size() == 1);
}

TEST_CASE("a deadline or a cancellation ends a run in a driver") {
  const Isolated device = spawn({.restarts = 0}).value();
  sg::Execution execution = execution_of(toy::chain({toy::Trap{}}), device, true);
  const Row hang{toy::hang};
  execution.set_input("x", hang).value();
  const sg::Fence done = execution.start().value();
  std::this_thread::sleep_for(50ms);
  execution.cancel();
  CHECK_ERROR(done.wait(), cancelled, "");
  // That cost no restart.
  CHECK(toy::run(execution, {toy::behave}).value() == Row{toy::behave});
  CHECK(execution.fallback_count() == 0);

  const std::string driver = std::to_string(device.process_id());
  CHECK_ERROR(toy::run(execution, {toy::dawdle}, {.deadline = 20ms}), deadline_missed, "");
  CHECK(is_running(driver));
  CHECK_ERROR(toy::run(execution, {toy::hang}, {.deadline = 200ms}), deadline_missed, "");
  CHECK(!is_running(driver));
}

TEST_CASE("what is no driver of this version is refused") {
  CHECK_ERROR(spawn({}, "future"), device_failed, "speaks version 4 of the protocol");
  CHECK_ERROR(Isolated::spawn({"/no/such/driver"}), io, "cannot start /no/such/driver");
  CHECK_ERROR(Isolated::spawn({}), invalid_argument, "needs a command");
  CHECK_ERROR(Isolated::spawn({"false"}), device_failed, "exited with status 1");
  CHECK_ERROR(Isolated::spawn({"sleep", "60"}, {.timeout = 30ms}), device_failed, "not answer");
  CHECK_ERROR(sg::remote::serve<toy::Op>(toy::Device{}), invalid_argument, "not by hand");

  sg::Execution execution =
      execution_of(toy::chain({toy::Trap{}}), spawn({}, "numbered").value(), false);
  CHECK(!toy::run(execution, {toy::quit}));
  CHECK_ERROR(toy::run(execution, {toy::behave}), device_failed, "another device or version");
}

TEST_CASE("a driver outlives the thread that spawned it") {
  std::optional<sg::Result<Isolated>> device;
  std::thread([&device] { device = spawn({.restarts = 0}); }).join();
  sg::Execution execution = execution_of(toy::chain({toy::Add{1}}), device->value(), false);
  CHECK(toy::run(execution, {1}).value() == Row{2});
}

TEST_CASE("a driver that hangs dies with a parent that is killed") {
  // The middleman's own driver is in another process group, so we kill the middleman alone.
  const Isolated middleman = spawn({}, "middleman").value();
  const std::string orphan(middleman.version());
  sg::Execution execution = execution_of(toy::chain({toy::Trap{}}, 1), middleman, false);
  const sg::Memory y = sg::shared_memory(4).value();
  execution.set_output("y", y).value();
  CHECK(toy::run(execution, {toy::behave}).value() == Row{toy::behave});

  const Row hang{toy::hang};
  execution.set_input("x", hang).value();
  const sg::Fence done = execution.start().value();
  CHECK(!done.wait_for(100ms));
  REQUIRE(is_running(orphan));
  ::kill(middleman.process_id(), SIGKILL);
  CHECK_ERROR(done.wait(), device_failed, "died of signal 9");
  CHECK(eventually([&] { return !is_running(orphan); }));
}

/// Kills each new driver once: half as they start or prepare, and half once they have run.
void kill_drivers(const Isolated& device, const std::atomic<int>& last_to_run, int times) {
  std::mt19937 random(8);
  for (int victim = 0; times > 0; --times) {
    const bool late = times % 2 == 0;
    while (device.process_id() == victim || (late && last_to_run != device.process_id())) {
      std::this_thread::sleep_for(20us);
    }
    victim = device.process_id();
    std::this_thread::sleep_for(std::chrono::microseconds(random() % (late ? 500 : 4000)));
    ::kill(victim, SIGKILL);
  }
}

TEST_CASE("killing the driver at a random moment, 200 times, gives no wrong result or leak") {
  const std::ptrdiff_t descriptors = descriptors_of("self");
  const int pools = pools_of("self");
  {
    const Isolated device = spawn({.restarts = 200}).value();
    sg::Execution execution = execution_of(toy::weighted(), device, true);
    std::atomic<int> last_to_run{0};
    std::atomic<bool> finished{false};
    std::thread killer([&] {
      kill_drivers(device, last_to_run, 200);
      finished = true;
    });
    int wrong = 0;
    std::mt19937 random(9);
    const auto run_once = [&] {
      if (random() % 8 == 0) (void)execution.release_memory();
      (void)(random() % 2 == 0 ? execution.begin_burst() : execution.end_burst());
      const Row x = counting(random() % 2000, static_cast<std::uint32_t>(random()));
      wrong += toy::run(execution, x).value_or(Row{0}) == toy::weighted_result(x) ? 0 : 1;
      if (execution.fallbacks().empty()) last_to_run = device.process_id();
    };
    while (!finished) run_once();
    killer.join();
    // The last victim may still answer a request or two before the signal lands.
    CHECK(eventually([&] {
      run_once();
      return execution.fallbacks().empty() && last_to_run == device.process_id();
    }));
    CHECK(wrong == 0);
    // A death that a call with no reply runs into costs no fallback.
    CHECK(execution.fallback_count() >= 100);
    CHECK(execution.fallback_count() <= 200);
  }
  CHECK(descriptors_of("self") == descriptors);
  CHECK(pools_of("self") == pools);
  CHECK((::waitpid(-1, nullptr, WNOHANG) == -1 && errno == ECHILD));
}

/// Whether `work()` holds in a forked process.
template <class Work>
bool holds_in_worker(const Work& work) {
  const ::pid_t worker = ::fork();
  if (worker == 0) ::_exit(work() ? 0 : 1);
  int status = 1;
  return ::waitpid(worker, &status, 0) == worker && status == 0;
}

template <class T>
bool blames_fork(const sg::Result<T>& result) {
  return !result && result.error().message().find("fork()") != std::string::npos;
}

TEST_CASE("a forked worker neither reaches nor ends its parent's driver") {
  std::optional<Isolated> device = spawn().value();
  const sg::Model<toy::Op> tally = toy::chain({toy::Tally{}});
  std::optional<sg::Execution> execution = execution_of(tally, *device, false);
  CHECK(toy::run(*execution, {5}).value() == Row{1, 0, 0, 5});

  CHECK(holds_in_worker([&] { return blames_fork(toy::plan(tally, *device, false)); }));
  CHECK(holds_in_worker([&] {
    sg::Execution fallen_back = execution_of(tally, *device, true);
    return toy::run(fallen_back, {6}).value_or(Row()) == Row{1, 0, 0, 6};
  }));
  CHECK(holds_in_worker([&] {
    execution.reset();
    device.reset();
    sg::Execution own = execution_of(tally, spawn().value(), false);
    return toy::run(own, {7}).value_or(Row()) == Row{1, 0, 0, 7};
  }));
  CHECK(toy::run(*execution, {8}).value() == Row{2, 0, 0, 8});
}

TEST_CASE("a forked worker touches none of the memory that its parent shares with a driver") {
  const sg::ExecutionPlan plan =
      toy::plan(toy::chain({toy::Add{1}, toy::Add{2}}, 1), spawn().value(), true).value();
  sg::Execution execution = plan.make_execution();
  CHECK(toy::run(execution, {10}).value() == Row{13});
  CHECK(holds_in_worker([&] {
    sg::Execution fresh = plan.make_execution();
    return blames_fork(execution.output("y")) && blames_fork(execution.compute()) &&
           blames_fork(execution.start()) && blames_fork(toy::run(execution, {20})) &&
           blames_fork(toy::run(fresh, {30}));
  }));
  CHECK(execution.output<std::uint32_t>("y").value()[0] == 13);
  CHECK(toy::run(execution, {40}).value() == Row{43});
  CHECK(execution.fallback_count() == 0);
}

TEST_CASE("an isolated device passes the conformance kit") {
  const sg::testing::ConformanceReport report = sg::testing::check_conformance<toy::Op>(
      spawn().value(), toy::Device{},
      {{"fixed", toy::chain({toy::Add{1}, toy::Add{2}}, 5)}, {"weighted", toy::weighted()}});
  CHECK(to_string(report) == std::string());
}

}  // namespace isolated_test
