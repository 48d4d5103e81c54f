// The conformance kit passes sound devices of every kind, and names the flaw in each broken one.
#include "stepgraph/testing/conformance.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "stepgraph/testing/random_model.hpp"
#include "stepgraph/testing/test_device.hpp"
#include "support/catch.hpp"
#include "support/counting.hpp"

namespace conformance_test {

namespace sg = stepgraph;
using counting::Int;
using counting::Op;
using sg::testing::Check;
using sg::testing::ConformanceReport;
using sg::testing::TestOp;

enum class Flaw : std::uint8_t {
  sound,
  miscounts,
  expects_zeros,
  writes_past_the_end,
  writes_before_the_start,
  writes_its_input,
  assumes_alignment,
  refuses_no_elements,
  keeps_the_first_length,
  keeps_the_first_values,
  is_not_reentrant,
  ignores_the_fence,
  ignores_a_failed_fence,
};

/// Runs `offset` alone.
struct Flawed {
  struct State {
    std::optional<counting::Ints> first;
  };

  Flaw flaw = Flaw::sound;
  std::shared_ptr<std::atomic<int>> inside = std::make_shared<std::atomic<int>>(0);

  static std::string_view name() { return "flawed"; }
  static State make_state() { return {}; }
  static sg::Support supports(sg::OperationView<Op> op) {
    if (op->code != counting::Code::offset) return sg::unsupported("only offsets");
    return sg::costs(std::chrono::microseconds(1));
  }

  sg::Result<sg::Fence> run(const Op& op, sg::Request& request, State& state) const {
    if (request.after() != nullptr && flaw != Flaw::ignores_the_fence) {
      const sg::Status before = request.after()->wait();
      if (!before && flaw != Flaw::ignores_a_failed_fence) return before.error();
    }
    const auto input = request.input(0).values<Int>();
    if (is_upset(input)) return sg::Error(sg::ErrorCode::device_failed, "upset");
    counting::Ints x(input.begin(), input.end());
    if (!state.first) state.first = x;
    if (flaw == Flaw::keeps_the_first_length) x.resize(state.first->size());
    if (flaw == Flaw::keeps_the_first_values) x = *state.first;

    const sg::Result<sg::Tensor> output = request.resize_output(0, {x.size()});
    if (!output) return output.error();
    Int* const y = output->values<Int>().data();
    for (std::size_t i = 0; i < x.size(); ++i) {
      y[i] = x[i] + op.amount + (flaw == Flaw::expects_zeros ? y[i] : 0);
    }
    if (flaw == Flaw::miscounts) ++y[x.size() - 1];
    if (flaw == Flaw::writes_past_the_end) y[x.size()] = 0;
    if (flaw == Flaw::writes_before_the_start) y[-1] = 0;
    if (flaw == Flaw::writes_its_input) ++*const_cast<Int*>(input.data());
    return sg::Fence();
  }

 private:
  bool is_upset(std::span<const Int> input) const {
    if (flaw == Flaw::assumes_alignment) {
      return reinterpret_cast<std::uintptr_t>(input.data()) % 16 != 0;
    }
    if (flaw != Flaw::is_not_reentrant) return flaw == Flaw::refuses_no_elements && input.empty();
    const bool crowded = ++*inside > 1;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    --*inside;
    return crowded;
  }
};

counting::Model offset(sg::Dimension length) {
  counting::Builder builder;
  const auto x = builder.input("x", counting::ints(length));
  builder.output("y", builder.add({counting::Code::offset, 5}, {x}, counting::ints(length)));
  return std::move(builder).finish().value();
}

ConformanceReport examine(Flaw flaw, counting::Model model) {
  return sg::testing::check_conformance<Op>(Flawed{flaw}, counting::Cpu{},
                                            {{"sample", std::move(model)}});
}

TEST_CASE("conformance: each flaw fails the check that is meant for it") {
  struct Row {
    Flaw flaw;
    Check check;
    sg::Dimension length = 4;
  };
  for (const Row& row : std::vector<Row>{
           {Flaw::miscounts, Check::results},
           {Flaw::expects_zeros, Check::results},
           {Flaw::writes_past_the_end, Check::bounds},
           {Flaw::writes_past_the_end, Check::bounds, sg::dynamic},
           {Flaw::writes_before_the_start, Check::bounds},
           {Flaw::writes_its_input, Check::inputs},
           {Flaw::assumes_alignment, Check::alignment},
           {Flaw::refuses_no_elements, Check::empty_sizes, sg::dynamic},
           {Flaw::keeps_the_first_length, Check::unknown_sizes, sg::dynamic},
           {Flaw::keeps_the_first_values, Check::repeated_runs},
           {Flaw::is_not_reentrant, Check::concurrent_runs},
           {Flaw::ignores_the_fence, Check::fences},
           {Flaw::ignores_a_failed_fence, Check::fences},
       }) {
    const ConformanceReport report = examine(row.flaw, offset(row.length));
    INFO("flaw " << static_cast<int>(row.flaw) << ": " << to_string(report));
    REQUIRE(report.findings.size() == 1);
    CHECK(name_of(report.findings[0].check) == name_of(row.check));
    CHECK(to_string(examine(Flaw::sound, offset(row.length))).find("fails") == std::string::npos);
  }
}

/// Runs any operation as one function of its two inputs.
struct Elementwise {
  float (*function)(float, float);

  static std::string_view name() { return "elementwise"; }
  static sg::Support supports(sg::OperationView<Op>) {
    return sg::costs(std::chrono::microseconds(1));
  }
  sg::Status run(const Op&, sg::Request& request) const {
    std::ranges::transform(request.input(0).values<float>(), request.input(1).values<float>(),
                           request.output(0).values<float>().begin(), function);
    return {};
  }
};

TEST_CASE("conformance: a device that is wrong only on special values fails on those") {
  counting::Builder builder;
  const sg::TensorType reals(sg::ElementType::f32, {12});
  const auto a = builder.input("a", reals);
  const auto b = builder.input("b", reals);
  builder.output("y", builder.add({counting::Code::sum}, {a, b}, reals));
  const counting::Model model = std::move(builder).finish().value();
  struct Row {
    std::string cause;
    Elementwise right;
    Elementwise wrong;
  };
  for (const Row& row : std::vector<Row>{
           {"and NaN", {[](float x, float) { return x < 0 ? 0 : x; }}, {[](float x, float) {
              return x > 0 ? x : 0;
            }}},
           {"and infinity", {[](float x, float) { return x; }}, {[](float x, float) {
              return x + (0 * x);
            }}},
           {"and -0", {[](float x, float) { return 1 / x; }}, {[](float x, float) {
              return 1 / (x + 0);
            }}},
           {"a tiny number", {[](float x, float) { return 1 / std::abs(x); }}, {[](float x, float) {
              return 1 / std::sqrt(x * x);
            }}},
           {"a huge number", {[](float x, float) { return std::abs(x); }}, {[](float x, float) {
              return std::sqrt(x * x);
            }}},
           {"multiples",
            {[](float x, float y) { return std::floor(x / y); }},
            {[](float x, float y) { return std::floor(x * (1 / y)); }}},
       }) {
    const auto check = [&](Elementwise device, bool special_values) {
      return sg::testing::check_conformance<Op>(device, row.right, {{"sample", model}},
                                                {.special_values = special_values});
    };
    const ConformanceReport report = check(row.wrong, true);
    INFO(row.cause << ": " << to_string(report));
    REQUIRE(report.findings.size() == 1);
    CHECK(name_of(report.findings[0].check) == "special values");
    CHECK(report.findings[0].message.find(row.cause) != std::string::npos);
    CHECK(check(row.wrong, false).passed());
    CHECK(check(row.right, true).passed());
  }
}

TEST_CASE("conformance: special values keep their meaning in each type of real") {
  namespace kit = sg::detail::conformance;
  using enum sg::ElementType;
  for (const sg::ElementType element : {f16, bf16, f32, f64, c64}) {
    kit::Bytes bytes(16);
    const auto stored = [&](double value) {
      kit::set_real(bytes, element, 1, value);
      return kit::reals_in(bytes, element)[1];
    };
    for (const auto& [name, value] : kit::special_values(element)) {
      CHECK((std::isnan(value) ? std::isnan(stored(value)) : stored(value) == value));
      CHECK(std::signbit(stored(value)) == std::signbit(value));
    }
    CHECK(stored(-123) == -123);
  }
}

/// Clears its output before it reads its input.
struct Clearing : counting::Cpu {
  sg::InPlace consent;

  sg::InPlace in_place(sg::OperationView<Op> /*op*/) const { return consent; }
  static sg::Status run(const Op& op, sg::Request& request) {
    std::ranges::fill(request.output(0).values<Int>(), 0);
    return counting::evaluate(op, request);
  }
};

TEST_CASE("conformance: only what a device consents to is run in place") {
  const auto report_with = [](sg::InPlace consent) {
    return sg::testing::check_conformance<Op>(Clearing{{}, consent}, counting::Cpu{},
                                              {{"chain", counting::chain(4)}});
  };
  CHECK(report_with(sg::InPlace::refused()).passed());
  CHECK(report_with(sg::InPlace::allowed()).findings.at(0).check == Check::in_place);
}

TEST_CASE("conformance: the report says what the samples leave out") {
  CHECK(examine(Flaw::sound, offset(4)).untested ==
        std::vector{Check::empty_sizes, Check::unknown_sizes});
  CHECK(to_string(examine(Flaw::sound, offset(sg::dynamic))).empty());
  CHECK(to_string(examine(Flaw::sound, counting::chain(4))).find("only offsets") !=
        std::string::npos);
  CHECK(!sg::testing::check_conformance<Op>(Flawed{}, counting::Cpu{}, {}).passed());
}

TEST_CASE("conformance: test devices of every kind pass, on random models") {
  const sg::testing::TestDevice reference;
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    sg::testing::Dice dice(seed);
    const sg::testing::TestDevice device(sg::testing::random_device_options(dice, "tried", true));
    auto [model, types] = sg::testing::random_model(dice, {.side_effects = false});
    if (model.graph().operation_count() == 0) continue;
    std::vector<std::vector<sg::testing::SampleInput>> runs(3);
    for (auto& inputs : runs) {
      for (const sg::TensorType& type : types) {
        const sg::testing::Value value = sg::testing::random_value(type, dice);
        inputs.push_back({value.shape, value.bytes()});
      }
    }
    const ConformanceReport report = sg::testing::check_conformance<TestOp>(
        device.device(), reference.device(), {{"random", std::move(model), runs}});
    INFO("seed " << seed << ": " << to_string(report));
    CHECK(report.passed());
  }
}

}  // namespace conformance_test
