// The validator refuses corrupted schedules, each for its own reason.
#include "stepgraph/schedule/validate.hpp"

#include <functional>

#include "hazards/rig.hpp"
#include "stepgraph/testing/random_model.hpp"

namespace validate_test {
using namespace rig;
using sg::detail::CallKind;
using sg::detail::none;
using Records = sg::detail::ScheduleData;

struct Sample {
  Model model;
  sg::CostTable costs;
  Records records;

  Sample(const Model& given, const std::vector<TestDeviceOptions>& devices, bool overlap = false)
      : model(given) {
    const Rig rig(model, devices,
                  {.schedule = {.placement = sg::Placement::priority,
                                .overlap = overlap,
                                .reorder = false,
                                .placement_effort = 20'000,
                                .packing_effort = 1000},
                   .fallback = false});
    costs = rig.plan.costs();
    const sg::detail::ScheduleSpans all = rig.plan.schedule().records();
    records = {decltype(records.steps)(all.steps), decltype(records.calls)(all.calls),
               decltype(records.slots)(all.slots), decltype(records.uses)(all.uses),
               decltype(records.ids)(all.ids),     decltype(records.spaces)(all.spaces),
               decltype(records.banks)(all.banks), all.overlap};
  }

  sg::detail::SlotRecord& slot(sg::OperandIndex operand) { return records.slots[index(operand)]; }

  std::uint32_t index(sg::OperandIndex operand) const {
    std::uint32_t found = 0;
    while (records.slots[found].operand != operand.value()) ++found;
    return found;
  }

  sg::detail::CallRecord& last(CallKind kind) {
    std::size_t tick = records.calls.size() - 1;
    while (records.calls[tick].kind != kind) --tick;
    return records.calls[tick];
  }

  /// The validator's message after a change to a copy of this.
  std::string after(const std::function<void(Sample&)>& corrupt) const {
    Sample copy = *this;
    corrupt(copy);
    const sg::Schedule schedule(std::move(copy.records));
    const sg::Status status = sg::validate(copy.model.graph(), copy.costs, schedule.view());
    return status ? "valid" : status.error().message();
  }

  void refuses(const std::string& reason, const std::function<void(Sample&)>& corrupt) const {
    const std::string message = after(corrupt);
    INFO(message << " should say: " << reason);
    CHECK(message.find(reason) != std::string::npos);
  }
};

TEST_CASE("the validator catches faults in straight code") {
  Builder builder;
  const auto weight = builder.constant(i32({2}), {1, 2});
  const auto a = builder.add({fill, 2}, {builder.input("x", i32({2})), weight}, i32({2}));
  const auto b = builder.add({add}, {a}, i32({2}));
  const auto c = builder.add({fill, 2}, {b}, i32({2}));
  const auto d = builder.add({sum}, {a, c}, i32({}));
  const Sample sample(finish(builder, {d}), {{.refuses = {sum}, .preference = {16, 16}}, {}});
  CHECK(sample.after([](Sample&) {}) == "valid");

  sample.refuses("overlap", [&](Sample& s) { s.slot(b).offset = s.slot(a).offset; });
  sample.refuses("outside its lifetime", [&](Sample& s) { --s.slot(a).life.end; });
  sample.refuses("outside its arena", [](Sample& s) { --s.records.banks[0].bytes; });
  sample.refuses("misaligned", [&](Sample& s) {
    s.slot(a).offset = 1004;
    s.records.spaces[0].bytes = s.records.banks[0].bytes = 2000;
  });
  sample.refuses("lacks padding", [&](Sample& s) { s.slot(a).bytes = 8; });
  sample.refuses("too small", [&](Sample& s) { s.slot(a).bytes = 0; });
  sample.refuses("more alignment", [](Sample& s) { s.costs.device(1).preference.alignment = 64; });
  sample.refuses("does not support", [](Sample& s) { s.costs.refuse(1, 0, "no"); });
  sample.refuses("weights", [](Sample& s) { s.costs.device(0).weight_capacity = 7; });
  sample.refuses("scratch", [](Sample& s) { s.costs.set_scratch_bytes(1, 0, 1); });
  sample.refuses("group", [](Sample& s) { s.costs.add_group(0, std::vector{2U, 3U}); });
  sample.refuses("cannot reach", [](Sample& s) {
    s.costs.device(0).link = sg::Link();
    s.records.spaces.push_back({.device = 0, .banks = {0, 1}});
  });
  sample.refuses("does not hold it", [&](Sample& s) {
    s.records.uses[s.last(CallKind::operation).reads.begin].slot = s.index(b);
  });
  sample.refuses("does not hold it", [&](Sample& s) { s.slot(b).alias = s.index(a); });
  sample.refuses("cannot run in place", [&](Sample& s) { s.slot(c).alias = s.index(b); });
  sample.refuses("read-only", [](Sample& s) {
    s.records.uses[s.last(CallKind::operation).writes.begin].slot = 0;
  });
  sample.refuses("never runs", [](Sample& s) {
    s.records.steps.pop_back();
    s.records.calls.pop_back();
    for (auto& slot : s.records.slots) slot.life = {0, 3};
  });
}

TEST_CASE("the validator catches faults in banks, overlaps and capacities") {
  Builder builder;
  const auto a = builder.add({concat, 100}, {builder.input("x", i32({100}))}, i32({100}));
  const auto b = builder.add({concat, 100}, {a}, i32({100}));
  const auto c = builder.add({fill, 100}, {builder.add({sum}, {b}, i32({}))}, i32({100}));
  const Sample sample(
      finish(builder, {builder.add({sum}, {c}, i32({}))}),
      {{.own_memory = true, .lead = 40, .space = sg::MemorySpace::with_banks({480, 400})}});
  CHECK(sample.after([](Sample&) {}) == "valid");

  const auto consent = [](sg::InPlace given) {
    return [given](Sample& s) { s.costs.set_in_place(1, 0, given); };
  };
  sample.refuses("has an offset", [](Sample& s) { s.costs.device(0).allows_offsets = false; });
  sample.refuses("overlap", consent(sg::InPlace::ahead_by(400)));
  sample.refuses("may not overlap", consent(sg::InPlace::refused()));
  sample.refuses("may not overlap", consent(sg::InPlace::ahead_by(0, 1)));
  sample.refuses("no input of its operation", [&](Sample& s) { s.slot(c).overlaps = s.index(b); });
  sample.refuses("redone alone", [](Sample& s) { s.last(CallKind::operation).overwrites = false; });
  sample.refuses("malformed", [&](Sample& s) { s.slot(a).bank = 2; });
  sample.refuses("outside its arena", [&](Sample& s) { s.slot(a).bank = 1; });
  sample.refuses("bank 0 of space 1", [](Sample& s) { s.costs.device(0).banks[0] = 400; });
  sample.refuses("space 1 is over", [](Sample& s) { s.costs.device(0).arena_capacity = 400; });
}

TEST_CASE("the validator catches faults that show only in one branch, or on a later trip") {
  const auto nested = [](auto make) {
    Builder inner;
    const auto carried = inner.input("", i32({}));
    return finish(inner, make(inner, carried, inner.input("", i32({}))));
  };
  using Outputs = std::vector<sg::OperandIndex>;
  const Model condition = nested([](Builder& inner, auto i, auto) {
    return Outputs{inner.add({below, 3}, {i}, sg::tensor<bool>({}))};
  });
  const Model body = nested([](Builder& inner, auto i, auto step) {
    return Outputs{inner.add({sum}, {i, inner.add({add}, {step}, i32({}))}, i32({})), i};
  });
  Builder builder;
  const auto x = builder.input("x", i32({}));
  const auto step = builder.add({sum}, {x}, i32({}));
  const auto loop = builder.add_while(condition, body, {x}, {step});
  const auto flag = builder.add({sum}, {loop[1]}, sg::tensor<bool>({}));
  const auto chosen = builder.add_if(flag, body, body, {loop[0], x});
  const Sample sample(finish(builder, chosen), {{}});
  CHECK(sample.after([](Sample&) {}) == "valid");

  const auto first_in_body = [](Sample& s) { return &s.last(CallKind::loop) + 1; };
  sample.refuses("outside its lifetime", [&](Sample& s) { --s.slot(step).life.end; });
  sample.refuses("the next trip reads", [&](Sample& s) {
    s.records.slots[s.records.uses[first_in_body(s)->writes.begin].slot].alias = s.index(step);
  });
  sample.refuses("does not carry", [](Sample& s) {
    auto& back = s.records.calls[s.last(CallKind::loop).target - 1];
    back.writes.end = back.writes.begin;
  });
  sample.refuses("does not hold it", [](Sample& s) {
    ++s.records.uses[s.last(CallKind::append).reads.begin].slot;  // The next value's twin.
  });
  sample.refuses("does not hold it", [](Sample& s) {
    --s.records.uses[s.last(CallKind::copy).writes.begin].slot;  // In the else branch.
  });
  sample.refuses("two branches", [](Sample& s) { ++s.last(CallKind::branch).target; });
}

TEST_CASE("the validator catches races") {
  Builder builder;
  const auto a = builder.add({fill, 2}, {}, i32({2}));
  const auto slow = builder.add({sum}, {a}, i32({}));
  const auto b = builder.add({fill, 2}, {slow}, i32({2}));
  const Sample sample(finish(builder, {b}), {{.refuses = {sum}}, {}}, true);
  CHECK(sample.after([](Sample&) {}) == "valid");
  sample.refuses("may be reused", [](Sample& s) { s.records.steps[2].dependencies = {}; });
  sample.refuses("race", [](Sample& s) {
    s.records.steps[1].dependencies = {};
    for (auto& slot : s.records.slots) slot.life.end = 3;
  });
}

TEST_CASE("the validator notices most changes to an index, and survives all") {
  std::size_t changes = 0;
  std::size_t refusals = 0;
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    Dice dice(seed);
    const Sample sample(
        random_model(dice).model,
        {random_device_options(dice, "a", false), random_device_options(dice, "b", true)},
        seed % 2 == 0);
    if (sample.records.uses.empty()) continue;
    for (int i = 0; i < 100; ++i, ++changes) {
      const std::string message = sample.after([&](Sample& s) {
        const auto any = [&](auto& records) -> auto& {
          return records[dice.below(records.size())];
        };
        auto& call = any(s.records.calls);
        auto& slot = any(s.records.slots);
        auto& step = any(s.records.steps);
        auto& use = any(s.records.uses);
        std::uint32_t& field = *dice.pick(
            std::array{&call.step, &call.device, &call.operation, &call.target, &call.scratch,
                       &call.reads.begin, &call.writes.end, &slot.operand, &slot.bank,
                       &slot.overlaps, &slot.twin, &slot.alias, &slot.life.end, &step.device,
                       &step.calls.end, &step.operations.end, &use.slot, &use.operand});
        field += dice.pick(std::array{1U, 2U, 5U, none, none - 1, 1000U});
      });
      if (message != "valid") ++refusals;
    }
  }
  CHECK(refusals * 4 > changes * 3);
}

}  // namespace validate_test
