// What happens when a device fails.
#include <functional>
#include <stdexcept>
#include <string_view>
#include <utility>

#include "support/catch.hpp"
#include "support/counting_plans.hpp"
#include "support/errors.hpp"

namespace fallback_test {

namespace sg = stepgraph;
using counting::Cpu;
using counting::Int;
using counting::Ints;
using counting::Op;
using counting::values;
using Scope = sg::Fallback::Scope;

/// Takes the sums as whole steps, and does with them what the test says.
struct Scripted {
  struct Step {
    std::function<sg::Status(sg::Request&)> script;
    sg::Status run(sg::Request& request) const { return script(request); }
  };
  std::function<sg::Status(sg::Request&)> script;

  static std::string_view name() { return "scripted"; }
  static sg::Support supports(sg::OperationView<Op> op) { return counting::Adder::supports(op); }
  sg::Result<Step> prepare(sg::StepModel<Op> /*step*/, sg::PrepareContext& /*context*/) const {
    if (!script) return sg::Error(sg::ErrorCode::device_failed, "no compiler");
    return Step{script};
  }
};

const Ints x{1, 2, 3};
const Ints y{14, 16, 18};

sg::Execution execution_with(const sg::Devices<Op>& devices, bool fallback = true) {
  const auto plan = sg::compile(counting::chain(sg::dynamic), devices, {.fallback = fallback});
  sg::Execution execution = counting::validated(plan).make_execution();
  execution.set_input("x", x).value();
  return execution;
}

TEST_CASE("a device that fails to prepare is planned without") {
  const sg::ExecutionPlan plan =
      counting::validated(sg::compile(counting::chain(3), {Scripted{}, Cpu{}}));
  CHECK(plan.schedule().step_count() == 1);
  REQUIRE(plan.fallbacks().size() == 1);
  CHECK(plan.fallbacks()[0].scope == Scope::preparation);
  CHECK_ERROR(sg::compile(counting::chain(3), {Scripted{}, Cpu{}}, {.fallback = false}),
              device_failed,
              "scripted failed to prepare the step that starts at operation 1 (Sum): no compiler");
}

TEST_CASE("a step that throws is redone, counted, and keeps its cause") {
  const Scripted throwing{[](sg::Request&) -> sg::Status { throw std::runtime_error("smoke"); }};
  sg::Execution execution = execution_with({throwing, Cpu{}});
  execution.compute().value();
  execution.compute().value();
  CHECK(values(execution.output<Int>("y")) == y);
  CHECK(execution.fallback_count() == 2);
  REQUIRE(execution.fallbacks().size() == 1);
  CHECK(execution.fallbacks()[0].scope == Scope::step);
  CHECK(execution.fallbacks()[0].cause.message() == "step 1, operation 1 (Sum) on scripted: smoke");
  CHECK_ERROR(execution_with({throwing, Cpu{}}, false).compute(), device_failed, "smoke");
}

TEST_CASE("an error about an output names it, after the plan has gone") {
  const Scripted silent{[](sg::Request&) { return sg::Status(); }};
  const sg::Status status = execution_with({silent, Cpu{}}, false).compute();
  CHECK_ERROR(status, device_failed, "step 1, operation 1 (Sum) on scripted, operand 2: ");
}

/// Fails its first sum.
struct Flaky : Cpu {
  bool* failed;
  sg::Status run(const Op& op, sg::Request& request) const {
    if (op.code != counting::Code::sum || std::exchange(*failed, true))
      return Cpu::run(op, request);
    return sg::Error(sg::ErrorCode::device_failed, "hiccup");
  }
};

TEST_CASE("when the step fails on the fallback device too, the whole model goes there") {
  const bool broken = true;
  bool failed = false;
  sg::Execution execution = execution_with({counting::Adder{&broken}, Flaky{{}, &failed}});
  execution.compute().value();
  CHECK(values(execution.output<Int>("y")) == y);
  REQUIRE(execution.fallbacks().size() == 2);
  CHECK(execution.fallbacks()[1].scope == Scope::model);
}

TEST_CASE("a device that reports its output's shape runs again, once") {
  int runs = 0;
  const Scripted reporting{[&](sg::Request& request) -> sg::Status {
    ++runs;
    STEPGRAPH_TRY(request.report_output(0, request.input(0).shape()));
    CHECK(request.output(0).source().operand == sg::OperandIndex(2));
    return counting::evaluate({counting::Code::sum}, request);
  }};
  sg::Execution execution = execution_with({reporting, Cpu{}}, false);
  execution.compute().value();
  CHECK(runs == 2);
  execution.compute().value();
  CHECK(runs == 3);
  CHECK(values(execution.output<Int>("y")) == y);
}

TEST_CASE("a device that breaks the rules for unknown sizes is an error") {
  const auto outcome = [](const Scripted& device) {
    return execution_with({device, Cpu{}}, false).compute();
  };
  CHECK_ERROR(outcome({[](sg::Request&) { return sg::Status(); }}), device_failed, "no shape");
  CHECK_ERROR(
      outcome({[](sg::Request&) { return sg::Error(sg::ErrorCode::output_too_small, "more"); }}),
      device_failed, "reports nothing that does not fit");
  CHECK_ERROR(outcome({[](sg::Request& request) { return request.report_output(0, {1, 1}); }}),
              invalid_argument, "the shape [1, 1] does not fit [?]");
}

}  // namespace fallback_test
