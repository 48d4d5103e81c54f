// The scheduler's own figures: a loop's trips, overlap, and planning very large graphs.
// With arguments, only those of: loop overlap scale
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <random>
#include <span>
#include <stdexcept>
#include <string_view>
#include <utility>
#include <vector>

#include "measure.hpp"
#include "stepgraph/stepgraph.hpp"
#include "support/counting.hpp"

namespace {

namespace sg = stepgraph;
using counting::Code;
using counting::Int;
using counting::ints;
using std::chrono::microseconds;

void loop() {
  constexpr Int trips = 1'000'000;
  counting::Builder condition;
  const auto tested = condition.input("value", ints(1));
  condition.output("more", condition.add({Code::below, trips}, {tested}, sg::tensor<bool>({})));
  counting::Builder body;
  const auto value = body.input("value", ints(1));
  body.output("next", body.add({Code::sum}, {value, body.constant(ints(1), {1})}, ints(1)));
  counting::Builder main;
  const auto start = main.input("start", ints(1));
  main.output("last", main.add_while(std::move(condition).finish().value(),
                                     std::move(body).finish().value(), {start})[0]);
  sg::Execution execution =
      sg::compile(std::move(main).finish().value(), {counting::Adder{}, counting::Cpu{}})
          .value()
          .make_execution();
  std::array<Int, 1> first{trips - 1};
  execution.set_input("start", first).value();
  execution.compute().value();
  const std::uint64_t bytes_for_one = execution.allocated_bytes();
  first[0] = 0;
  const double seconds = bench::race({[&] { execution.compute().value(); }}, 21)[0];
  if (execution.output<Int>("last").value()[0] != trips) throw std::runtime_error("a wrong count");
  std::printf(
      "loop: %.1f ns a trip over a million trips, on two devices; %ju bytes, and %ju for one "
      "trip\n",
      seconds * 1e9 / trips, std::uintmax_t{execution.allocated_bytes()},
      std::uintmax_t{bytes_for_one});
}

/// Does a fixed amount of arithmetic for each sum that bears its number.
struct Worker {
  Int number;
  std::uint64_t rounds;

  static std::string_view name() { return "worker"; }
  sg::Support supports(sg::OperationView<counting::Op> op) const {
    if (op->code != Code::sum) return sg::costs(microseconds(1));
    return op->amount == number ? sg::costs(microseconds(10'000)) : sg::unsupported("the other's");
  }
  sg::Status run(const counting::Op& op, sg::Request& request) const {
    if (op.code == Code::sum) work(rounds);
    return evaluate(op, request);
  }
  static void work(std::uint64_t rounds) {
    for (std::uint64_t value = 1; rounds > 0; --rounds) {
      value *= value + 3;
      asm volatile("" : "+r"(value));
    }
  }
};

void overlap() {
  const double probe = bench::race({[] { Worker::work(1'000'000); }}, 21)[0];
  const auto rounds = static_cast<std::uint64_t>(1e6 * 0.010 / probe);
  counting::Builder builder;
  const auto root = builder.add({Code::offset, 1}, {builder.input("x", ints(1))}, ints(1));
  const auto left = builder.add({Code::sum, 0}, {root, root}, ints(1));
  const auto right = builder.add({Code::sum, 1}, {root, root}, ints(1));
  builder.output("y", builder.add({Code::join}, {left, right}, ints(2)));
  const counting::Model model = std::move(builder).finish().value();
  const std::array<Int, 1> x{1};
  std::vector<sg::Execution> executions;
  for (const bool overlapped : {false, true}) {
    const sg::CompileOptions options{.schedule = {.overlap = overlapped}};
    executions.push_back(sg::compile(model, {Worker{0, rounds}, Worker{1, rounds}}, options)
                             .value()
                             .make_execution());
    executions.back().set_input("x", x).value();
  }
  const auto seconds = bench::race(
      {[&] { executions[0].compute().value(); }, [&] { executions[1].compute().value(); }}, 41);
  std::printf(
      "overlap: two 10 ms branches take %.1f ms in a row and %.1f ms overlapped: %.2f times\n",
      seconds[0] * 1e3, seconds[1] * 1e3, seconds[0] / seconds[1]);
}

/// The host, or an accelerator with its own memory that lacks every `gap`th kind of operation.
template <bool Accelerated>
struct Described : counting::Cpu {
  Int gap = 0;

  static sg::Cost launch_cost() { return microseconds(Accelerated ? 100 : 0); }
  sg::Support supports(sg::OperationView<counting::Op> op) const {
    if (Accelerated && op->amount % gap == 0) return sg::unsupported("no kernel");
    return sg::costs(
        microseconds(Accelerated ? 5 + (op->amount * gap % 40) : 20 + (3 * op->amount)));
  }
};
struct Accelerator : Described<true> {
  static sg::Link link() { return {.latency = microseconds(20), .bytes_per_microsecond = 4000}; }
};

/// Each operation reads the one before, and every third one also reads one of the last twenty.
counting::Model tangle(std::size_t operations) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same graph every time
  counting::Builder builder;
  std::vector<sg::OperandIndex> made{builder.input("x", ints(1024))};
  while (made.size() <= operations) {
    const counting::Op op{Code::join, static_cast<Int>(random() % 100)};
    const std::array inputs{
        made.back(), made[made.size() - 1 - (random() % std::min<std::size_t>(20, made.size()))]};
    const auto used = std::span(inputs).first(made.size() % 3 == 0 ? 2 : 1);
    made.push_back(builder.add(op, used, ints(1024 * (1 + (random() % 64)))));
  }
  builder.output("y", made.back());
  return std::move(builder).finish().value();
}

void scale() {
  for (const std::size_t operations : {100'000U, 1'000'000U}) {
    const sg::Compiler compiler(tangle(operations),
                                {Accelerator{{{}, 11}}, Accelerator{{{}, 7}}, Described<false>{}});
    std::uint32_t steps = 0;
    const double seconds =
        bench::seconds_of([&] { steps = compiler.compile().value().schedule().step_count(); });
    ::rusage usage{};
    ::getrusage(RUSAGE_SELF, &usage);
    std::printf(
        "scale: %zu operations on three devices become %u steps in %.2f s; peak memory %ld MB\n",
        operations, steps, seconds, usage.ru_maxrss / 1024);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string_view> wanted(argv + 1, argv + argc);
  const auto wants = [&](std::string_view name) {
    return wanted.empty() || std::ranges::count(wanted, name) != 0;
  };
  if (wants("loop")) loop();
  if (wants("overlap")) overlap();
  if (wants("scale")) scale();
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
