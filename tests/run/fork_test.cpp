// An execution that has threads, in a forked child that has none of them.
#include <chrono>
#include <optional>

#include "support/catch.hpp"
#include "support/counting_plans.hpp"
#include "support/fork.hpp"

namespace fork_test {

namespace sg = stepgraph;
using namespace std::chrono_literals;

/// Listens for the deadline, which takes a timer thread.
struct Listening : counting::Cpu {
  sg::Status run(const counting::Op& op, sg::Request& request) const {
    const auto callback = request.on_stop([] {});
    return evaluate(op, request);
  }
};

TEST_CASE("a forked child can use and destroy an execution that has threads") {
  if (!support::can_fork) SKIP("this system has no fork()");
  const sg::ScheduleOptions options{.placement = sg::Placement::priority, .overlap = true};
  const sg::ExecutionPlan plan =
      sg::compile(counting::chain(2), {counting::Adder{}, Listening{}}, {.schedule = options})
          .value();
  REQUIRE(plan.schedule().overlaps());
  std::optional execution(plan.make_execution());
  const counting::Ints x{1, 2};
  execution->set_input("x", x).value();
  const auto runs = [&] {
    return execution->start({}, {.timeout = 1h}).value().wait() &&
           counting::values(execution->output<counting::Int>(0)) == counting::Ints{14, 16};
  };
  const auto ends = [&] {
    execution.reset();
    return true;
  };
  REQUIRE(runs());
  CHECK(support::holds_in_child(ends));
  if (support::child_can_start_threads)
    CHECK(support::holds_in_child([&] { return runs() && ends(); }));

  const sg::FenceSource gate;
  const sg::Fence done = execution->start({gate.fence()}).value();
  CHECK(support::holds_in_child(ends));
  gate.signal();
  CHECK(done.wait());
}

}  // namespace fork_test
