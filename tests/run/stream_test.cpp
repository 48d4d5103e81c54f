// Streams: what is in flight together, what waits, and their two ends.
#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <future>
#include <optional>
#include <string_view>
#include <thread>
#include <utility>

#include "support/catch.hpp"
#include "support/counting_plans.hpp"
#include "support/errors.hpp"

namespace stream_test {

namespace sg = stepgraph;
using counting::Code;
using counting::Int;
using counting::Ints;
using counting::values;

/// Runs operations of one code, each after `before`.
struct Stage {
  Code code;
  std::function<sg::Status(sg::Request&)> before{};

  static std::string_view name() { return "stage"; }
  sg::Support supports(sg::OperationView<counting::Op> op) const {
    return op->code == code ? sg::costs(std::chrono::microseconds(10)) : sg::unsupported("no");
  }
  sg::Status run(const counting::Op& op, sg::Request& request) const {
    if (before) STEPGRAPH_TRY(before(request));
    return counting::evaluate(op, request);
  }
};

sg::Status wait_until(const sg::Request& request, const std::function<bool()>& holds) {
  for (; !holds(); std::this_thread::yield()) STEPGRAPH_TRY(request.check());
  return {};
}

/// A stream that does not overlap its inputs fails by this, where it would hang.
constexpr sg::RunOptions patient{.deadline = std::chrono::seconds(60)};

/// The sum into the state is the first stage.
sg::Stream accumulating(const Stage& first, const Stage& second, bool overlap = true) {
  return sg::compile(counting::accumulate(), sg::DeviceSet{first, second},
                     {.schedule = {.overlap = overlap}, .fallback = false})
      ->make_stream({.in_flight = 3})
      .value();
}

Ints popped(sg::Stream& stream) {
  stream.pop().value().value();
  return values(stream.output<Int>("y"));
}

TEST_CASE("later inputs take a state, and their first stage, while an earlier one is held up") {
  for (const bool overlap : {true, false}) {
    std::atomic<int> sums = 0;
    const auto count = [&](sg::Request& /*request*/) { return ++sums, sg::Status(); };
    const auto hold = [&](sg::Request& r) { return wait_until(r, [&] { return sums == 3; }); };
    sg::Stream stream = accumulating({Code::sum, count}, {Code::offset, hold}, overlap);
    for (const Int x : {1, 10, 100}) stream.push({{"x", Ints{x, -x}}}, patient).value();
    CHECK(popped(stream) == Ints{2, 0});
    CHECK(popped(stream) == Ints{12, -10});
    CHECK(popped(stream) == Ints{112, -110});
    CHECK(values(stream.state<Int>("total")) == Ints{111, -111});
  }
}

TEST_CASE("an input that fails leaves no trace in a state that later ones had taken from it") {
  std::atomic<int> sums = 0;
  std::atomic<bool> failed = false;
  const auto count = [&](sg::Request& /*request*/) { return ++sums, sg::Status(); };
  const auto fail_once = [&](sg::Request& request) -> sg::Status {
    STEPGRAPH_TRY(wait_until(request, [&] { return sums >= 3; }));
    return failed.exchange(true) ? sg::Status() : sg::Error(sg::ErrorCode::device_failed, "once");
  };
  sg::Stream stream = accumulating({Code::sum, count}, {Code::offset, fail_once});
  stream.set_state("total", Ints{5000, 0}).value();
  for (const Int x : {1, 10, 100}) stream.push({{"x", Ints{x, x}}}, patient).value();
  CHECK_ERROR(stream.pop().value(), device_failed, "once");
  CHECK_ERROR(stream.output("y"), invalid_argument, "no value");
  CHECK(popped(stream) == Ints{5011, 11});
  CHECK(popped(stream) == Ints{5111, 111});
  stream.reset_states().value();
  CHECK(values(stream.state<Int>("total")) == Ints{0, 0});
}

TEST_CASE("a full stream says so, or makes its producer wait") {
  sg::Stream stream =
      counting::plan_of(counting::chain(sg::dynamic)).make_stream({.in_flight = 2}).value();
  for (const Int x : {0, 1}) stream.try_push({{"x", Ints{x}}}).value();
  CHECK_ERROR(stream.try_push({{"x", Ints{2}}}), busy, "full");
  CHECK_ERROR(stream.reset_states(), busy, "in flight");
  auto producer = std::async(std::launch::async, [&] {
    for (Int x = 2; x < 50; ++x) stream.push({{"x", Ints(x % 5 == 0 ? 9 : 1, x)}}).value();
    stream.close();
  });
  Int x = 0;
  for (; const std::optional<sg::Status> status = stream.pop(); ++x) {
    CHECK(stream.size() <= 2);
    CHECK(values(stream.output<Int>("y")) == Ints(x != 0 && x % 5 == 0 ? 9 : 1, (2 * x) + 12));
  }
  producer.get();
  CHECK(x == 50);
  CHECK_ERROR(stream.push({{"x", Ints{1}}}), invalid_argument, "closed");
}

TEST_CASE("a bad input is refused, and the stream goes on") {
  const sg::ExecutionPlan plan = counting::plan_of(counting::count_up(200));
  CHECK_ERROR(plan.make_stream({.in_flight = 5000}), limit_exceeded, "1024");
  sg::Stream stream = plan.make_stream({.in_flight = 1}).value();
  const Ints one{1};
  stream.push({{"start", one}, {"step", sg::Memory::wrap(std::span(one))}}).value();
  stream.pop().value().value();
  CHECK(stream.output_shape("all").value() == sg::Shape{99, 1});
  CHECK_ERROR(stream.push({{"start", one}}), invalid_argument, "'step' is not given");
  CHECK_ERROR(stream.push({{"start", one}, {0, one}}), invalid_argument, "twice");
  CHECK_ERROR(stream.push({{"start", one}, {"stop", one}}), invalid_argument, "no input is named");
  CHECK_ERROR(stream.push({{"start", one}, {"step", one, {2}}}), invalid_argument, "shape");
  CHECK(stream.size() == 0);
  stream.push({{"start", Ints{90}}, {"step", Ints{7}}}).value();
  stream.pop().value().value();
  CHECK(values(stream.output<Int>("all")) == Ints{97, 104});
}

TEST_CASE("cancelling, a deadline and destroying end what is in flight") {
  std::atomic<bool> held = true;
  const auto hold = [&](sg::Request& r) { return wait_until(r, [&] { return !held; }); };
  sg::Stream stream = accumulating({Code::sum}, {Code::offset, hold});
  const Ints x{1, 1};
  for (int i = 0; i < 3; ++i) stream.push({{"x", x}}).value();
  stream.cancel();
  for (int i = 0; i < 3; ++i) CHECK_ERROR(stream.pop().value(), cancelled, "");
  stream.push({{"x", x}}, {.deadline = std::chrono::milliseconds(2)}).value();
  stream.push({{"x", x}}).value();
  CHECK_ERROR(stream.pop().value(), deadline_missed, "");
  held = false;
  CHECK(popped(stream) == Ints{2, 2});
  held = true;
  for (int i = 0; i < 3; ++i) stream.push({{"x", x}}).value();
}

TEST_CASE("a stream's memory is known when planning") {
  const sg::ExecutionPlan plan = counting::plan_of(counting::chain(sg::dynamic.up_to(1000)));
  sg::Stream stream = plan.make_stream().value();
  for (std::size_t length = 1; length <= 1000; length += 111) {
    stream.push({{"x", Ints(length)}}).value();
    stream.pop().value().value();
  }
  CHECK(stream.allocated_bytes().value() == plan.stream_bytes().value());
  CHECK(!counting::plan_of(counting::chain(sg::dynamic)).stream_bytes());
}

}  // namespace stream_test
