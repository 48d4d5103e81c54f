// Plans from a generated header, and plans with their arguments in the arena.
#include <algorithm>
#include <limits>
#include <string_view>
#include <vector>

#include "baked_models.hpp"
#include "hazards/rig.hpp"
#include "stepgraph/schedule/validate.hpp"
#include "stepgraph/static/bake.hpp"
#include "stepgraph/static/static_plan.hpp"
#include "stepgraph/testing/random_model.hpp"
#include "support/counting_plans.hpp"
#include "support/errors.hpp"

namespace baked_plan_test {

namespace sg = stepgraph;
using counting::Adder;
using counting::Cpu;
using counting::Int;
using counting::Ints;

template <class Tables>
using Plan = sg::BakedPlan<Tables, Adder, Cpu>;

void write(const sg::Result<sg::Tensor>& input, const Ints& values) {
  REQUIRE(input.value().values<Int>().size() == values.size());
  std::ranges::copy(values, input->values<Int>().begin());
}

Ints read(const sg::ConstTensor& tensor) {
  return {tensor.values<Int>().begin(), tensor.values<Int>().end()};
}

TEST_CASE("a baked plan branches, with its constants, names and scales as they were") {
  Plan<BakedBranch> plan;
  const auto x = plan.input_tensor("\"};\n#error */ \xC3\xA9\\");
  CHECK(x.value().quantization().scales[0] == 1e-45F);
  CHECK(x->quantization().scales[1] == std::numeric_limits<float>::infinity());
  write(x, {-1, 2});
  plan.compute().value();
  CHECK(read(plan.output_tensor("y").value()) == Ints{99, 202});
  CHECK(read(*x) == Ints{-1, 2});
  write(x, {1, 2});
  plan.compute().value();
  CHECK(read(plan.output_tensor(0).value()) == Ints{1, 2, 0x30005C22, -1});
  CHECK_ERROR(plan.output_tensor(1), invalid_argument, "there is no output 1");
}

TEST_CASE("a baked plan loops, and keeps state") {
  Plan<BakedLoop> loop;
  write(loop.input_tensor("start"), {0});
  write(loop.input_tensor("step"), {40});
  loop.compute().value();
  CHECK(read(loop.output_tensor("last").value()) == Ints{120});
  CHECK(read(loop.output_tensor("all").value()) == Ints{40, 80, 120});

  Plan<BakedState> counter;
  const Ints x{1, 2};
  Ints y(2);
  counter.set_input("x", x).value();
  counter.set_output("y", y).value();
  counter.compute().value();
  counter.compute().value();
  CHECK(y == Ints{3, 5});
}

TEST_CASE("two baked plans share a bank, and only one overwrites its input") {
  using Keeping = Plan<BakedKeeping>;
  using InPlace = Plan<BakedInPlace>;
  STATIC_REQUIRE(Keeping::arena_bytes == 128);
  STATIC_REQUIRE(InPlace::arena_bytes == 96);
  Keeping::Bank<0> fast;
  sg::SharedBank<Keeping::Bank<1>, InPlace::Bank<0>> shared;
  STATIC_REQUIRE(sizeof shared == 96);
  Keeping keeping({fast, shared});
  InPlace in_place(shared);
  write(in_place.input_tensor(0), Ints(24, 1));
  in_place.compute().value();
  CHECK(read(in_place.output_tensor(0).value()) == Ints(24, 14));
  CHECK(in_place.output_tensor(0)->data() == shared.bytes.data());
  write(keeping.input_tensor(0), Ints(16, 2));
  keeping.compute().value();
  CHECK(read(keeping.output_tensor(0).value()) == Ints(16, 16));
  CHECK(read(keeping.input_tensor(0).value()) == Ints(16, 2));
}

/// Its last operation could run in place on the first output.
constexpr counting::Model two_outputs() {
  counting::Builder builder;
  const auto type = counting::ints(2);
  const auto a = builder.add({counting::Code::offset, 1}, {builder.input("x", type)}, type);
  builder.output("a", a);
  builder.output("b", builder.add({counting::Code::offset, 1}, {a}, type));
  return std::move(builder).finish().value();
}

constexpr sg::ScheduleOptions overwriting() {
  sg::ScheduleOptions options = sg::static_options();
  options.arguments = sg::ArgumentMemory::arena_overwriting_inputs;
  return options;
}

TEST_CASE("an output in the arena lasts to the end, and the validator sees to it") {
  sg::BasicStaticPlan<two_outputs, overwriting, Cpu> plan;
  STATIC_REQUIRE(decltype(plan)::arena_bytes == 16);
  write(plan.input_tensor("x"), {1, 2});
  plan.compute().value();
  CHECK(read(plan.output_tensor("a").value()) == Ints{2, 3});
  CHECK(read(plan.output_tensor("b").value()) == Ints{3, 4});

  const counting::Model model = two_outputs();
  const sg::CostTable costs = sg::ask(model, sg::DeviceSet{Cpu{}});
  const auto after = [&](void (*change)(sg::detail::SlotRecord*)) {
    sg::detail::ScheduleSpans all = plan.schedule().records();
    std::vector<sg::detail::SlotRecord> slots(all.slots.begin(), all.slots.end());
    change(slots.data());
    all.slots = slots;
    return sg::validate(model.graph(), costs, sg::ScheduleView(all));
  };
  CHECK(after([](auto*) {}));
  CHECK_ERROR(after([](auto* s) { s[0].kept = true; }), invalid_argument, "needs operand 'x'");
  CHECK_ERROR(after([](auto* s) { s[2].alias = 0; }), invalid_argument, "needs operand 'a'");
  CHECK_ERROR(after([](auto* s) { s[0].life.begin = 1; }), invalid_argument, "its lifetime");
  CHECK_ERROR(after([](auto* s) { s[2].offset = s[0].offset; }), invalid_argument, "overlap");
}

TEST_CASE("random models have valid plans with their arguments in the arena") {
  int baked = 0;
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    sg::testing::Dice dice(seed);
    const auto model = sg::testing::random_model(dice, {.dynamic_shapes = false}).model;
    const sg::CostTable costs = rig::Rig(model, {{}}).plan.costs();
    sg::BakeOptions options{.schedule = overwriting()};
    if (seed % 2 == 0) options.schedule.arguments = sg::ArgumentMemory::arena;
    const auto header = sg::detail::bake_graph(model.data(), costs, {}, options);  // It validates.
    INFO("seed " << seed);
    if (!header) CHECK_ERROR(header, unsupported, "a maximum");
    baked += header ? 1 : 0;
  }
  CHECK(baked > 50);
}

TEST_CASE("baking refuses what it cannot do") {
  const sg::OperationSyntax<counting::Op> syntax{
      "Op", {}, [](const auto&) { return std::string(); }};
  const auto bake = [&](sg::Dimension length, const sg::BakeOptions& options) {
    return sg::bake(counting::chain(length), sg::DeviceSet{Cpu{}}, syntax, options);
  };
  CHECK_ERROR(bake(2, {.name = "default"}), invalid_argument, "no C++ identifier");
  CHECK_ERROR(bake(2, {.name = "a b"}), invalid_argument, "no C++ identifier");
  CHECK_ERROR(bake(sg::dynamic.up_to(2), {.schedule = overwriting()}), unsupported,
              "an input needs a fixed size");
  CHECK_ERROR(sg::compile(counting::chain(2), sg::DeviceSet{Cpu{}}, {.schedule = overwriting()}),
              unsupported, "only a static plan");
}

}  // namespace baked_plan_test
