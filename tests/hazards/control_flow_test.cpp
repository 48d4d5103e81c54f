// Graphs on which branches and loops go wrong.
#include <functional>

#include "hazards/rig.hpp"

namespace control_flow_hazards_test {
using namespace rig;
using Operands = std::vector<sg::OperandIndex>;
using Types = std::vector<sg::TensorType>;

/// A graph that takes inputs of these types.
Model graph(const Types& types, const std::function<Operands(Builder&, const Operands&)>& make) {
  Builder builder;
  Operands inputs;
  for (const sg::TensorType& type : types) inputs.push_back(builder.input("", type));
  return finish(builder, make(builder, inputs));
}

/// Adds a loop that makes as many trips as `trips` says, up to 9. `body` is given
/// the counter, the carried values and the invariants; the condition reads only the counter.
Operands repeat(Builder& outer, sg::OperandIndex trips, Operands carried, Operands invariants,
                Types types, const std::function<Operands(Builder&, const Operands&)>& body) {
  carried.insert(carried.begin(), outer.constant(i32({}), {0}));
  invariants.push_back(trips);
  types.insert(types.begin(), i32({}));
  types.push_back(i32({}));
  const Model condition = graph(types, [](Builder& inner, const Operands& in) {
    return Operands{inner.add({below, 9}, {in.front(), in.back()}, sg::tensor<bool>({}))};
  });
  const Model counted = graph(types, [&](Builder& inner, const Operands& in) {
    Operands next = body(inner, in);
    next.insert(next.begin(), inner.add({add, 1}, {in[0]}, i32({})));
    return next;
  });
  const Operands results = outer.add_while(condition, counted, carried, invariants);
  return {results.begin() + 1, results.end()};
}

/// Adds `k` to its input, by way of a temporary.
Model adding(int k) {
  return graph({i32({2})}, [k](Builder& inner, const Operands& in) {
    const auto negative = inner.temporary(i32({2}));
    inner.add_operation({pair, k}, {in[0]}, {sg::omitted, negative});
    const auto positive = inner.temporary(i32({2}));
    inner.add_operation({pair}, {negative}, {sg::omitted, positive});
    return Operands{inner.add({add}, {positive}, i32({2}))};
  });
}

TEST_CASE("a branch in a body reads an operand from two levels up that nothing else keeps alive") {
  Builder builder;
  const auto trips = builder.input("trips", i32({}));
  const auto far = builder.add({fill, 2}, {trips}, i32({2}));
  const auto body = [](Builder& inner, const Operands& in) {
    const auto first_trip = inner.add({below, 1}, {in[0]}, sg::tensor<bool>({}));
    const auto got = inner.add_if(first_trip, adding(100), adding(1), {in[2]})[0];
    const auto later = inner.add({fill, 2}, {got}, i32({2}));
    return Operands{inner.add({sum}, {in[1], later}, i32({}))};
  };
  const Model model =
      finish(builder, repeat(builder, trips, {trips}, {far}, {i32({}), i32({2})}, body));
  for (const auto& devices : device_pairs()) {
    CHECK(Rig(model, devices).run({scalar(3)}) == Results{{3 + (2 * (216 + 18 + 18))}});
  }
}

TEST_CASE("a branch returns its input, or a constant, unchanged") {
  Builder builder;
  const auto flag = builder.input("flag", sg::tensor<bool>({}));
  const auto a = builder.add({add, 1}, {builder.input("x", i32({2}))}, i32({2}));
  const auto weight = builder.constant(i32({1}), {5});
  const Types types{i32({2}), i32({1})};
  const Model inputs =
      graph(types, [](Builder&, const Operands& in) { return Operands{in[0], in[0]}; });
  const Model constants = graph(types, [](Builder& inner, const Operands& in) {
    return Operands{in[1], inner.constant(i32({3}), {7, 8, 9})};
  });
  const Model model = finish(builder, builder.add_if(flag, inputs, constants, {a, weight}));
  for (const auto& devices : device_pairs()) {
    Rig rig(model, devices);
    CHECK(rig.run({truth(true), row({1, 2})}) == Results{{2, 3}, {2, 3}});
    CHECK(rig.run({truth(false), row({1, 2})}) == Results{{5}, {7, 8, 9}});
  }
}

TEST_CASE("a body returns its input, an outer operand or a constant unchanged") {
  Builder builder;
  const auto trips = builder.input("trips", i32({}));
  const auto outer = builder.add({add, 10}, {trips}, i32({}));
  const auto body = [](Builder& inner, const Operands& in) {
    return Operands{in[1], in[4], inner.constant(i32({}), {7})};
  };
  const Model model = finish(
      builder, repeat(builder, trips, {trips, trips, trips}, {outer}, Types(4, i32({})), body));
  for (const auto& devices : device_pairs()) {
    Rig rig(model, devices);
    for (const int count : {1, 2, 3}) {
      CHECK(rig.run({scalar(count)}) == Results{{count}, {count + 10}, {7}});
    }
  }
}

/// Its carried value gains an item on each trip.
sg::Result<Model> growing_loop(const sg::TensorType& taken, const sg::TensorType& given) {
  Builder builder;
  const auto trips = builder.input("trips", i32({}));
  const auto start = builder.constant(i32({1}), {9});
  const auto body = [&](Builder& inner, const Operands& in) {
    return Operands{inner.add({concat, 100}, {in[1], in[0]}, given)};
  };
  builder.output("grown", repeat(builder, trips, {start}, {}, {taken}, body)[0]);
  return std::move(builder).finish();
}

TEST_CASE("a carried value grows") {
  const Model model = growing_loop(i32({sg::dynamic}), i32({sg::dynamic})).value();
  for (const auto& devices : device_pairs()) {
    Rig rig(model, devices);
    CHECK(rig.run({scalar(4)}) == Results{{9, 0, 1, 2, 3}});
    CHECK(rig.run({scalar(1)}) == Results{{9, 0}});
  }
}

// The ONNX importer widens such declarations. The core must never overrun the room that they give.
TEST_CASE("a body that declares a fixed shape for a carried value that grows gets an error") {
  const sg::Result<Model> contradictory = growing_loop(i32({1}), i32({2}));
  REQUIRE(!contradictory);
  CHECK(contradictory.error().message().find("dynamic") != std::string::npos);

  const Model model = growing_loop(i32({1}), i32({sg::dynamic})).value();
  for (const auto& devices : device_pairs()) {
    Rig rig(model, devices, with_fallback());
    const sg::Status status = rig.attempt({scalar(2)});
    REQUIRE(!status);
    CHECK(status.error().message().find("the shape [2] does not fit [1]") != std::string::npos);
    CHECK(rig.run({scalar(0)}) == Results{{9}});
  }
}

TEST_CASE("a body swaps two carried values, of which the condition reads neither") {
  const sg::TensorType any = i32({sg::dynamic});
  Builder builder;
  const auto trips = builder.input("trips", i32({}));
  const Operands carried{builder.input("a", any), builder.input("b", any)};
  const auto body = [](Builder&, const Operands& in) { return Operands{in[2], in[1]}; };
  const Model model = finish(builder, repeat(builder, trips, carried, {}, {any, any}, body));
  for (const auto& devices : device_pairs()) {
    Rig rig(model, devices);
    CHECK(rig.run({scalar(3), row({1}), row({2, 3})}) == Results{{2, 3}, {1}});
    CHECK(rig.run({scalar(2), row({1}), row({2, 3})}) == Results{{1}, {2, 3}});
  }
}

/// Doubles `x` and adds the counter. It stacks the counter, `x` and three nibbles.
Model stacking_loop() {
  Builder builder;
  const auto trips = builder.input("trips", i32({}));
  const auto body = [](Builder& inner, const Operands& in) {
    const auto next = inner.add({add}, {in[0], in[1]}, i32({}));
    return Operands{next, in[0], inner.add({fill, 2}, {next}, i32({2})),
                    inner.add({fill, 3}, {in[0]}, {sg::ElementType::u4, {3}})};
  };
  Operands results = repeat(builder, trips, {builder.input("x", i32({}))}, {}, {i32({})}, body);
  results.push_back(builder.add({add, 1}, {results[0]}, i32({})));
  return finish(builder, results);
}

const Results three_trips{{12}, {0, 1, 2}, {4, 5, 7, 8, 14, 15}, {3, 4, 5, 4, 5, 6, 5, 6, 7}, {13}};

TEST_CASE("a body emits the loop counter") {
  for (const auto& devices : device_pairs()) {
    Rig rig(stacking_loop(), devices);
    CHECK(rig.run({scalar(3), scalar(1)}) == three_trips);
    CHECK(rig.shape(2) == sg::Shape{3, 2});
  }
}

TEST_CASE("zero trips give the carried values back, and stacks of the right rank") {
  for (const auto& devices : device_pairs()) {
    Rig rig(stacking_loop(), devices);
    for (int run = 0; run < 2; ++run) {
      CHECK(rig.run({scalar(0), scalar(5)}) == Results{{5}, {}, {}, {}, {6}});
      CHECK(rig.shape(1) == sg::Shape{0});
      CHECK(rig.shape(2) == sg::Shape{0, 2});
      CHECK(rig.run({scalar(3), scalar(1)}) == three_trips);
    }
  }
}

TEST_CASE("the result of one If is read after a second If, with the same branches, has run") {
  Builder builder;
  const auto p = builder.input("p", sg::tensor<bool>({}));
  const auto q = builder.input("q", sg::tensor<bool>({}));
  const auto x = builder.input("x", i32({2}));
  const Model ten = adding(10);
  const Model hundred = adding(100);
  const auto first = builder.add_if(p, ten, hundred, {x})[0];
  const auto second = builder.add_if(q, ten, hundred, {first})[0];
  const Model model = finish(builder, {builder.add({concat, 4}, {first, second}, i32({4}))});
  for (const auto& devices : device_pairs()) {
    Rig rig(model, devices);
    CHECK(rig.run({truth(true), truth(true), row({1, 2})}) == Results{{11, 12, 21, 22}});
    CHECK(rig.run({truth(false), truth(true), row({1, 2})}) == Results{{101, 102, 111, 112}});
    CHECK(rig.run({truth(true), truth(false), row({1, 2})}) == Results{{11, 12, 111, 112}});
  }
}

TEST_CASE("a device fails on any trip, or in the step after the loop") {
  for (const auto& devices : device_pairs()) {
    Rig rig(stacking_loop(), devices, with_fallback());
    CHECK(rig.run({scalar(3), scalar(1)}) == three_trips);
    const std::uint64_t calls = rig.devices[0].calls(Fault::run);
    REQUIRE(calls >= 8);  // Four tests, three trips, and the step after.
    for (std::uint64_t call = 0; call < calls; ++call) {
      rig.devices[0].fail({.after = call});
      CHECK(rig.run({scalar(3), scalar(1)}) == three_trips);
      REQUIRE(rig.execution.fallbacks().size() == 1);
      CHECK(rig.execution.fallbacks()[0].scope == sg::Fallback::Scope::step);
    }
  }
}

}  // namespace control_flow_hazards_test
