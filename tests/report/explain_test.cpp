#include "stepgraph/report/explain.hpp"

#include <algorithm>
#include <array>

#include "report/plans.hpp"
#include "stepgraph/report/dot.hpp"
#include "stepgraph/report/missing.hpp"
#include "support/catch.hpp"

namespace explain_test {

using namespace plans;

void expect(const std::string& text, std::string_view part) {
  INFO(text);
  INFO(part);
  CHECK(has(text, part));
}

/// Sigmoid and Mul stand between the convolutions, and only the cpu runs them.
Plan gated(int blocks) {
  std::vector<Op> ops;
  for (int i = 0; i < blocks; ++i) ops.insert(ops.end(), {{"Conv"}, {"Sigmoid"}, {"Mul"}});
  return {chain(ops), {npu({{"Conv", 10}}), cpu({{"Conv", 100}, {"Sigmoid", 0.1}, {"Mul", 0.1}})}};
}

TEST_CASE("explain: a thousand operations fit a screen, with the device's own reason") {
  Plan plan = gated(334);
  const std::string text = sg::explain(plan.view());
  CHECK(std::ranges::count(text, '\n') < 30);
  expect(text, "1002 operations in 1336 steps, placed by cost");
  expect(text, "npu, 3.34 ms: Conv x334\n    not cpu: slower: 33.4 ms there");
  expect(text, "Mul x334, Sigmoid x334\n    not npu: unsupported: lacks Mul or Sigmoid");
  CHECK(std::ranges::count(sg::explain(plan.view(), {.steps = 2000}), '\n') > 1336);
}

TEST_CASE("explain: the bound, the bottleneck and the reasons follow the objective") {
  Plan plan(chain({{"Conv"}, {"Conv"}, {"Conv"}}), {npu({{"Conv", 40}}), cpu({{"Conv", 100}})});
  expect(sg::explain(plan.view()),
         "The sum is at its lower bound. The bottleneck is npu, with 125 us");
  const std::string text = sg::explain(plan.view({.objective = sg::Objective::throughput}));
  expect(text, "a period of 105 us, a latency of 205 us and a sum of 205 us");
  expect(text, "The period is at most 22.5% above the best, which is at least 85.7 us");
  expect(text,
         "not npu: 40.0 us there, but no shorter period was found that way; its queue has 105 us");

  Plan copied(chain({{"Conv"}}), {npu({{"Conv", 1}}), cpu({{"Conv", 100}})});
  expect(sg::explain(copied.view({.overlap = true})),
         "The bottleneck is the link to npu, with 20.0 us");
}

TEST_CASE("explain: the copies and launches that it names are those that a move would add") {
  Plan plan(chain({{"Read"}, {"Conv"}, {"Conv"}, {"Write"}}),
            {npu({{"Conv", 1}}), cpu({{"Read", 1}, {"Conv", 12}, {"Write", 1}})});
  plan.costs.device(1).launch = us(2);
  const double before = plan.view().schedule().estimate().time().microseconds();
  expect(sg::explain(plan.view()), "would save 22.0 us, but add 27.0 us of copies and launches");
  const sg::PlanView moved = plan.view({.placement = sg::Placement::priority});
  CHECK(moved.schedule().estimate().time().microseconds() == before - 22 + 27);
  expect(sg::explain(moved), "not cpu: lower in priority");
}

TEST_CASE("explain: room, groups, pins, energy and chance") {
  Plan plan(chain({{"Conv", 3000}, {"Gemm", 2048}, {"Relu"}}),
            {npu({{"Conv", 1}, {"Gemm", 1}}), cpu({{"Conv", 900}, {"Gemm", 500}, {"Relu", 1}})});
  SECTION("no room") {
    plan.costs.device(0).weight_capacity = 4096;
    for (const sg::Placement rule : {sg::Placement::cost, sg::Placement::priority}) {
      expect(sg::explain(plan.view({.placement = rule})),
             "Gemm\n    not npu: no room: 2.00 KiB of weights, and it holds 2.93 KiB of its 4.00");
    }
  }
  SECTION("a group") {
    plan.costs.add_group(1, std::array<std::uint32_t, 2>{1, 2});
    expect(sg::explain(plan.view()), "Gemm\n    not npu: in a group with Relu");
  }
  SECTION("pins") {
    const sg::PlanView view = plan.view({.pinned = {{{.operation = sg::OperationIndex(0)}, 1}},
                                         .forbidden = {{{.operation = sg::OperationIndex(1)}, 0}}});
    expect(sg::explain(view), "Conv\n    not npu: pinned to cpu");
    expect(sg::explain(view), "Gemm\n    not npu: forbidden by the caller");
    for (const auto& entry : sg::rank_missing(view).entries) CHECK(entry.labels[0] == "Relu");
  }
  SECTION("energy") {
    plan.costs.set_cost(0, 0, sg::Cost(us(1)).with_microjoules(5000));
    expect(sg::explain(plan.view({.objective = sg::Objective::energy})),
           "cpu, 900 uJ: Conv\n    not npu: takes more energy: 5.00 mJ there");
  }
  SECTION("chance") {
    expect(sg::explain(plan.view({.placement = sg::Placement::random})), "not drawn at random");
  }
}

TEST_CASE("explain: a loop's body counts by its trips") {
  sg::ModelBuilder<Op> test;
  test.output("go", test.add({"Less"}, {test.input("x", sg::f32({250}))}, sg::tensor<bool>({})));
  sg::ModelBuilder<Op> builder;
  const auto results =
      builder.add_while(std::move(test).finish().value(), chain({{"Conv"}}),
                        {builder.input("x", sg::f32({250}))}, {}, {.expected_trips = 10});
  builder.output("y", results[0]);
  Plan plan(std::move(builder).finish().value(), {npu({}), cpu({{"Less", 1}, {"Conv", 100}})});
  const std::string text = sg::explain(plan.view(), {.steps = 20});
  expect(text, "cpu, 1.01 ms: Conv, Less");
  expect(text, "interpreted, 0 us: While");
  expect(sg::plan_dot(plan.view()), "style=dashed");
}

TEST_CASE("explain: devices of one name are told apart, and a model may have no operation") {
  Plan plan(chain({}), {cpu({}), cpu({})});
  expect(sg::explain(plan.view()), "cpu#2");
  CHECK(plan.view().with_device_names(std::vector<std::string>{"left"}).device_name(0) == "left");
  CHECK(sg::rank_missing(plan.view()).entries.empty());
}

TEST_CASE("missing operations: a pair that helps only together is found") {
  Plan plan = gated(10);
  const sg::PlanView view = plan.view();
  const sg::Ranking ranking = sg::rank_missing(view, {.time_limit = sg::Duration::forever()});
  REQUIRE(ranking.entries.size() == 1);
  CHECK(ranking.complete);
  CHECK(ranking.entries[0].operation_count == 20);
  expect(
      sg::explain(view, {.missing = ranking}),
      "If npu also ran Mul and Sigmoid, 40 steps would become 3, and 352 us would become 125 us.");
  const sg::Ranking hurried = sg::rank_missing(view, {.time_limit = sg::Duration()});
  CHECK(hurried.entries.empty());
  expect(sg::explain(view, {.missing = hurried}), "Time ran out");
}

TEST_CASE("missing operations: singles come by their gain, at the device's ratio") {
  Plan plan(
      chain({{"Conv"}, {"Erf"}, {"Conv"}, {"Pool"}, {"Conv"}, {"Tiny"}}),
      {npu({{"Conv", 100}}), cpu({{"Conv", 1000}, {"Erf", 100}, {"Pool", 500}, {"Tiny", 1}})});
  const auto found = sg::rank_missing(plan.view(), {.time_limit = sg::Duration::forever()}).entries;
  REQUIRE(found.size() == 3);
  CHECK(found[0].labels == std::vector<std::string>{"Pool"});
  CHECK(found[1].labels == std::vector<std::string>{"Erf"});
  CHECK(found[2].labels == std::vector<std::string>{"Pool", "Erf"});
  CHECK(found[2].estimate.time() == us(300 + 10 + 50 + 1 + 5 + 20));
}

TEST_CASE("reports: a user's text stays text in a terminal and in DOT") {
  const std::string label = "a\"b\\N&lt;\n\x1b[2J\xc2\x9b";
  Plan plan(chain({{label}}, label), {npu({}), cpu({{label, 1}})});
  const std::string text = sg::explain(plan.view());
  expect(text, "a\"b\\N&lt;??[2J?");
  CHECK(text.find_first_of("\x1b\x9b") == text.npos);
  const std::string dot = sg::plan_dot(plan.view());
  expect(dot, R"(op0 [label="a\"b\\N&amp;lt;??[2J?")");
  expect(dot, R"(in0 -> op0 [label="f32[250]"])");
  expect(dot, "op0 -> out0");
}

TEST_CASE("explain: it names the operation at which a size or a bound was lost") {
  sg::ModelBuilder<Op> builder;
  const auto x = builder.input("x", sg::f32({sg::dynamic.named("n").up_to(8)}));
  const auto past = builder.input("past", sg::f32({sg::dynamic.named("p")}));
  const auto cut = builder.add({"Cut"}, {x}, sg::f32({sg::dynamic.up_to(8)}));
  const auto found = builder.add({"Find"}, {cut}, sg::f32({sg::dynamic}));
  builder.set_name(found, "found");
  const auto twice = builder.add({"Conv"}, {found}, sg::f32({sg::dynamic}));
  const auto kept = builder.add({"Conv"}, {past}, sg::f32({sg::dynamic.named("p")}));
  builder.output("y", builder.add({"Join"}, {twice, kept}, sg::f32({1})));
  Plan plan(std::move(builder).finish().value(),
            {npu({}), cpu({{"Cut", 1}, {"Find", 1}, {"Conv", 1}, {"Join", 1}})});
  plan.costs.refuse(2, 0, "needs fixed shapes");
  plan.costs.refuse(3, 0,
                    sg::detail::concat(plan.model.operation(3).output(0), " has no fixed shape"));
  const std::string text = sg::explain(plan.view());
  expect(text, "Dynamic temporaries: 3\n");
  expect(text, "found and 1 more: the bound was lost at operation 1 (Find -> 'found')");
  expect(text, "operand 5: the bound is left open by input 'past', f32[p]");
  expect(text, "needs fixed shapes; the size of 'found', f32[?], was lost at operation 0 (Cut)");
  expect(text, "operand 5 has no fixed shape; the size is left open by input 'past'");
}

TEST_CASE("explain: a size that each layer loses in the same way is one cause, with a count") {
  sg::ModelBuilder<Op> builder;
  sg::OperandIndex x = builder.input("x", sg::f32({1}));
  for (const char* name : {"a", "b", "c"}) {
    const auto past = builder.input(name, sg::f32({sg::dynamic.named("p")}));
    x = builder.add({"Sum"}, {builder.add({"Join"}, {past, x}, sg::f32({sg::dynamic}))},
                    sg::f32({1}));
  }
  builder.output("y", x);
  Plan plan(std::move(builder).finish().value(), {npu({}), cpu({{"Join", 1}, {"Sum", 1}})});
  for (const std::uint32_t sum : {1U, 3U, 5U}) plan.costs.refuse(sum, 0, "needs fixed shapes");
  const std::string text = sg::explain(plan.view());
  const std::string cause =
      "was lost at operation 0 (Join), which reads 'a', f32[p]; likewise in 2 other places\n";
  expect(text, " and 2 more: the bound " + cause);
  expect(text, "cpu, 3.00 us: Sum x3\n");
  expect(text, "f32[?], " + cause);
  CHECK(!has(text, "'b'"));
}

}  // namespace explain_test
