// Calibration on simulated devices, whose reported times are the only clock.
#include "stepgraph/tune/calibrate.hpp"

#include <chrono>
#include <cmath>
#include <random>

#include "support/catch.hpp"
#include "tune/simulation.hpp"

namespace calibrate_test {

using namespace simulation;

Chip cpu() {
  const Times times{{'a', 1000}, {'b', 1000}, {'!', 10}, {'<', 10}};
  return {.name = "cpu", .claimed = times, .real = times, .launch = 20};
}

Chip npu(Times claimed, Times real, double launch = 50) {
  return {.name = "npu", .claimed = std::move(claimed), .real = std::move(real), .launch = launch};
}

bool is_about(sg::Cost cost, double microseconds) {
  return std::abs(cost.time().microseconds() - microseconds) <= 0.01 * microseconds;
}

TEST_CASE("calibration replaces wrong estimates, and the plan's costs explain its choice") {
  Chip fast = npu({{'a', 5000}, {'b', 1}}, {{'a', 200}, {'b', 3000}});
  Chip host = cpu();
  const sg::Compiler compiler(chain("aaabbbaa"), devices(fast, host));
  CHECK(placement(compiler.compile()->partition()) == "11100011");

  const sg::Calibration found = sg::calibrate(compiler, simulated()).value();
  CHECK(placement(found.partition()) == "00011100");
  CHECK(found.is_complete());
  CHECK(found.notes().empty());
  CHECK(is_about(found.costs().cost(0, 0), 200));
  CHECK(is_about(found.costs().cost(3, 0), 3000));
  CHECK(is_about(found.costs().device(0).launch, 50));
  CHECK(is_about(found.costs().device(1).launch, 20));
  CHECK(compiler.partition(found.costs()).value() == found.partition());
  CHECK(found.trials()[0].name == "cpu alone");
  CHECK(found.trials()[1].name == "npu alone");
  CHECK(std::ranges::count_if(found.trials(), &sg::Trial::chosen) == 1);

  const sg::ExecutionPlan plan = compiler.prepare(found.costs(), found.partition()).value();
  CHECK(is_about(plan.schedule().estimate(), 1000 + 3000 + 100 + 20));
  CHECK(result_of(plan) == 8);
}

TEST_CASE("calibration for throughput balances the stages by what they really take") {
  Chip fast = npu({{'a', 1000}}, {{'a', 330}});
  Chip host = cpu();
  const sg::Compiler compiler(chain("aaaaaaaa"), devices(fast, host),
                              {.schedule = {.objective = sg::Objective::throughput}});
  CHECK(std::ranges::count(placement(compiler.compile()->partition()), '0') == 4);
  const sg::Calibration found = sg::calibrate(compiler, simulated()).value();
  CHECK(std::ranges::count(placement(found.partition()), '0') == 6);
  CHECK(is_about(std::ranges::find(found.trials(), true, &sg::Trial::chosen)->time, 2030));
}

TEST_CASE("calibration for latency takes a slower device for a branch that runs beside another") {
  sg::ModelBuilder<Op> builder;
  const sg::OperandIndex x = builder.input("x", sg::f32({4}));
  for (const char* name : {"y", "z"}) builder.output(name, builder.add(Op{'a'}, {x}, sg::f32({4})));
  Chip slow = npu({{'a', 9000}}, {{'a', 1200}});
  Chip host = cpu();
  const sg::Compiler compiler(std::move(builder).finish().value(), devices(slow, host),
                              {.schedule = {.overlap = true}});
  CHECK(placement(compiler.compile()->partition()) == "11");
  const sg::Calibration found = sg::calibrate(compiler, simulated()).value();
  CHECK(std::ranges::count(placement(found.partition()), '0') == 1);
  CHECK(is_about(std::ranges::find(found.trials(), true, &sg::Trial::chosen)->time, 1250));
}

TEST_CASE("a fusion that sums of single operations hide keeps the model on one device") {
  Chip fast = npu({{'b', 400}}, {{'b', 400}});
  Chip host = cpu();
  host.fused = 0;
  const sg::Compiler compiler(chain("ababab"), devices(fast, host));
  CHECK(placement(compiler.compile()->partition()) == "101010");
  CHECK(placement(sg::calibrate(compiler, simulated())->partition()) == "111111");
}

TEST_CASE("on a noisy machine, calibration takes real gains and no slower plan") {
  std::mt19937 random(1);
  for (int round = 0; round < 10; ++round) {
    const bool gains = round % 2 == 0;
    Chip fast = npu({{'a', 1}}, {{'a', gains ? 600 : 1080}}, 0);
    Chip host = cpu();
    double drift = 1;
    fast.noise = host.noise = [&] {
      drift = std::clamp(drift + ((static_cast<double>(random() % 201) - 100) / 1e4), 1.0, 2.0);
      return drift * (1 + (static_cast<double>(random() % 100) / 500)) *
             (random() % 20 == 0 ? 3 : 1);
    };
    const sg::Compiler compiler(chain("aabb"), devices(fast, host));
    INFO("round " << round);
    CHECK(placement(sg::calibrate(compiler, simulated())->partition()) ==
          (gains ? "0011" : "1111"));
  }
}

TEST_CASE("calibration measures a link") {
  Chip card = npu({{'a', 1}}, {{'a', 10}});
  Chip host = cpu();
  host.real['a'] = 100;
  sg::ModelBuilder<Op> builder;
  for (const int length : {25, 25000}) {
    const std::string name = std::to_string(length);
    const sg::TensorType type = sg::f32({length});
    builder.output("y" + name, builder.add(Op{}, {builder.input("x" + name, type)}, type));
  }
  const sg::Compiler compiler(std::move(builder).finish().value(),
                              sg::Devices<Op>{Card{&card}, Stepper{&host}});
  const sg::Calibration found = sg::calibrate(compiler, simulated()).value();
  const sg::Link link = found.costs().device(0).link.value_or(sg::Link{});
  CHECK(is_about(link.latency, 30));
  CHECK(is_about(link.copy_cost(100'000), 1030));
  CHECK(is_about(found.costs().cost(1, 0), 10));
  CHECK(placement(found.partition()) == "01");
}

TEST_CASE("calibration times a loop's body over the trips that it really makes") {
  Chip fast = npu({{'a', 5000}}, {{'a', 100}});
  Chip host = cpu();
  const sg::Compiler compiler(loop("ab"), devices(fast, host));
  const Values zeros(4);
  sg::CalibrationOptions options = simulated();
  options.samples = {{"x", std::as_bytes(std::span(zeros)), {4}}};
  const sg::Calibration found = sg::calibrate(compiler, options).value();
  CHECK(placement(found.partition()) == "-101");
  const sg::ExecutionPlan plan = compiler.prepare(found.costs(), found.partition()).value();
  CHECK(is_about(plan.schedule().estimate(), (20 * (150 + 1020)) + (21 * 30)));
  CHECK(result_of(plan) == 40);
}

TEST_CASE("calibration never runs a side effect, and measures what is around it") {
  Chip fast = npu({{'a', 5000}, {'!', 20}}, {{'a', 100}, {'!', 20}});
  Chip host = cpu();
  const sg::Compiler compiler(chain("aa!bbaa"), devices(fast, host));
  const sg::Calibration found = sg::calibrate(compiler, simulated()).value();
  CHECK(placement(found.partition()).starts_with("00"));
  CHECK(placement(found.partition()).ends_with("1100"));
  CHECK(sg::calibrate(sg::Compiler(chain("!"), devices(fast, host)), simulated()).has_value());
  CHECK(fast.effects + host.effects == 0);
  CHECK(result_of(compiler.prepare(found.costs(), found.partition()).value()) == 7);
  CHECK(fast.effects + host.effects == 1);
}

TEST_CASE("calibration leaves no trace in a state, and no plan alive") {
  Chip fast = npu({{'a', 1}}, {{'a', 100}});
  Chip host = cpu();
  sg::ModelBuilder<Op> builder;
  builder.input("x", sg::f32({4}));
  const sg::OperandIndex total = builder.state("total", sg::f32({4}));
  const sg::OperandIndex next =
      builder.add(Op{'b'}, {builder.add(Op{'a'}, {total}, sg::f32({4}))}, sg::f32({4}));
  builder.update(total, next);
  builder.output("y", next);
  const sg::Compiler compiler(std::move(builder).finish().value(), devices(fast, host));
  const sg::Calibration found = sg::calibrate(compiler, simulated()).value();
  CHECK(fast.steps.use_count() + host.steps.use_count() == 2);
  CHECK(host.most_steps <= 3);  // The best plan's one, and two pieces.
  CHECK(result_of(compiler.prepare(found.costs(), found.partition()).value()) == 2);
}

TEST_CASE("calibration keeps a device's groups whole, and obeys pins") {
  Chip fast = npu({{'a', 9000}, {'b', 1}}, {{'a', 100}, {'b', 100}});
  fast.groups = true;
  Chip host = cpu();
  const sg::SourceOperationIndex last{sg::SourceModelIndex(0), sg::OperationIndex(4)};
  const sg::Compiler compiler(chain("ababb"), devices(fast, host),
                              {.schedule = {.pinned = {{last, 1}}}, .fallback = false});
  CHECK(placement(sg::calibrate(compiler, simulated()).value().partition()) == "00001");
}

TEST_CASE("calibration times a long model in a few segments") {
  Chip fast = npu({{'a', 1}, {'b', 1}}, {{'a', 5}, {'b', 20}}, 1);
  Chip host = cpu();
  host.real = {{'a', 10}, {'b', 10}};
  const sg::Compiler compiler(chain(std::string(100, 'a') + std::string(100, 'b')),
                              devices(fast, host));
  const std::string placed = placement(sg::calibrate(compiler, simulated())->partition());
  CHECK(placed.starts_with(std::string(90, '0')));
  CHECK(placed.ends_with(std::string(90, '1')));
  CHECK(fast.most_steps <= 25);
}

TEST_CASE("calibration soon gives up on a very slow device") {
  Chip slow = npu({{'a', 1}}, {{'a', 500e3}});
  Chip host = cpu();
  const sg::Calibration found =
      sg::calibrate(sg::Compiler(chain("ab"), devices(slow, host)), simulated()).value();
  CHECK(placement(found.partition()) == "11");
  CHECK(slow.runs <= 3);
  CHECK(mentions(found.notes(), "gave up on npu"));
  CHECK(is_about(found.costs().cost(0, 0), 500e3));
}

TEST_CASE("a device that is slow only at first is still measured") {
  Chip fast = npu({{'a', 5000}}, {{'a', 100}});
  fast.noise = [&] { return fast.runs == 1 ? 20'000 : 1; };
  Chip host = cpu();
  CHECK(placement(sg::calibrate(sg::Compiler(chain("ab"), devices(fast, host)), simulated())
                      ->partition()) == "01");
}

TEST_CASE("a fallback device that is too slow to time loses to one that is not") {
  Chip fast = npu({{'a', 5000}}, {{'a', 100}});
  Chip host = cpu();
  host.real['a'] = 6e6;
  CHECK(placement(sg::calibrate(sg::Compiler(chain("a"), devices(fast, host)), simulated())
                      ->partition()) == "0");
  CHECK(host.runs == 1);
}

TEST_CASE("a device that fails in calibration is left out, or is an error with fallback off") {
  Chip broken = npu({{'a', 1}}, {{'a', 1}});
  broken.fails = true;
  Chip host = cpu();
  const sg::Calibration found =
      sg::calibrate(sg::Compiler(chain("ab"), devices(broken, host)), simulated()).value();
  CHECK(placement(found.partition()) == "11");
  CHECK(found.costs().reason(0, 0) == "failed in calibration: overheated");
  CHECK(mentions(found.notes(), "overheated"));
  CHECK(!found.is_complete());

  const sg::Compiler strict(chain("ab"), devices(broken, host), {.fallback = false});
  CHECK(sg::calibrate(strict, simulated()).error().cause() == "overheated");
}

TEST_CASE("calibration keeps to its budget, and reports progress") {
  Chip fast = npu({{'a', 1}, {'b', 1}}, {{'a', 990}, {'b', 1010}}, 0);
  Chip host = cpu();
  const sg::Compiler compiler(chain("abababab"), devices(fast, host));
  sg::CalibrationOptions options = simulated();
  std::vector<sg::Duration> spent;
  options.progress = [&](const sg::CalibrationProgress& now) { spent.push_back(now.spent); };
  options.budget = std::chrono::seconds(1);
  CHECK(!sg::calibrate(compiler, options)->trials().empty());
  CHECK(spent.size() >= 3);
  CHECK(std::ranges::is_sorted(spent));
  CHECK(spent.back().microseconds() <= 1.25e6);

  options.budget = {};
  host.runs = 0;
  CHECK(mentions(sg::calibrate(compiler, options).value().notes(), "budget"));
  CHECK(host.runs == 0);
}

TEST_CASE("calibration's samples") {
  Chip fast = npu({{'a', 5000}}, {{'a', 100}});
  Chip host = cpu();
  const sg::Compiler compiler(chain("ab", sg::f32({sg::dynamic})), devices(fast, host));
  const Values seven(7);
  sg::CalibrationOptions options = simulated();

  SECTION("give an unknown dimension its size") {
    options.samples = {{"x", std::as_bytes(std::span(seven)), {7}}};
    CHECK(placement(sg::calibrate(compiler, options)->partition()) == "01");
    CHECK(host.longest_input == 7);
  }
  SECTION("are made up where there is a maximum") {
    const sg::Compiler bounded(chain("ab", sg::f32({sg::dynamic.up_to(9)})), devices(fast, host));
    CHECK(placement(sg::calibrate(bounded, options)->partition()) == "01");
    CHECK(host.longest_input == 9);
  }
  SECTION("are otherwise missed, and the estimates stand") {
    const sg::Calibration found = sg::calibrate(compiler, options).value();
    CHECK(mentions(found.notes(), "'x' is f32[?], so it needs a sample"));
    CHECK(placement(found.partition()) == "11");
    CHECK(host.runs == 0);
  }
  SECTION("must fit") {
    options.samples = {{"x", std::as_bytes(std::span(seven)), {8}}};
    CHECK(sg::calibrate(compiler, options).error().code() == sg::ErrorCode::invalid_argument);
    options.samples = {{"z", std::as_bytes(std::span(seven)), {7}}};
    CHECK(sg::calibrate(compiler, options).error().code() == sg::ErrorCode::invalid_argument);
  }
}

TEST_CASE("calibration leaves placement by priority alone") {
  Chip slow = npu({{'a', 5000}}, {{'a', 5000}});
  Chip host = cpu();
  const sg::Compiler compiler(chain("ab"), devices(slow, host),
                              {.schedule = {.placement = sg::Placement::priority}});
  CHECK(placement(sg::calibrate(compiler, simulated())->partition()) == "01");
  CHECK(slow.runs + host.runs == 0);
}

}  // namespace calibrate_test
