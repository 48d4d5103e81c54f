// Graphs on which forming steps goes wrong.
#include "hazards/rig.hpp"

namespace forming_steps_test {
using namespace rig;

TEST_CASE("a shortcut around another device's operation makes no cycle") {
  Builder builder;
  const auto a = builder.add({add, 1}, {builder.input("x", i32({2}))}, i32({2}));
  const auto b = builder.add({sum}, {a}, i32({}));
  const Model model = finish(builder, {builder.add({add}, {a, b}, i32({2}))});
  for (const auto& devices : device_pairs()) {
    Rig rig(model, devices);
    CHECK(rig.route() == Route{0, 1, 0});
    CHECK(rig.run({row({1, 2})}) == Results{{12, 13}});
  }
}

TEST_CASE("two steps of one device share a constant across another device's step") {
  Builder builder;
  const auto weight = builder.constant(i32({2}), {10, 20});
  const auto a = builder.add({add}, {builder.input("x", i32({2})), weight}, i32({2}));
  const auto b = builder.add({sum}, {a}, i32({}));
  const Model model = finish(builder, {builder.add({add}, {weight, b}, i32({2}))});
  for (const auto& devices : device_pairs()) {
    Rig rig(model, devices);
    CHECK(rig.route() == Route{0, 1, 0});
    CHECK(rig.devices[0].calls(Fault::upload) <= 1);
    CHECK(rig.run({row({1, 2})}) == Results{{136, 146}});
  }
}

TEST_CASE("a model's output is also read by later steps") {
  Builder builder;
  const auto a = builder.add({add, 1}, {builder.input("x", i32({2}))}, i32({2}));
  const auto b = builder.add({sum}, {a}, i32({}));
  const Model model = finish(builder, {a, builder.add({add, 1}, {a, b}, i32({2}))});
  for (const auto& devices : device_pairs()) {
    CHECK(Rig(model, devices).run({row({1, 2})}) == Results{{2, 3}, {13, 14}});
  }
}

TEST_CASE("one operand is given as two outputs") {
  Builder builder;
  const auto a =
      builder.add({add, 1}, {builder.input("x", i32({sg::dynamic}))}, i32({sg::dynamic}));
  const Model model = finish(builder, {a, a});
  for (const auto& devices : device_pairs()) {
    Rig rig(model, devices);
    Items second(2);
    rig.execution.set_output(1, second).value();
    CHECK(rig.run({row({1, 2})}) == Results{{2, 3}, {2, 3}});
    CHECK(second == Items{2, 3});
  }
}

TEST_CASE("an input and a constant are given as outputs") {
  Builder builder;
  const auto x = builder.input("x", i32({sg::dynamic}));
  Rig rig(finish(builder, {x, builder.constant(i32({2}), {7, 8})}), {{}});
  CHECK(rig.route().empty());
  CHECK(rig.run({row({1, 2, 3})}) == Results{{1, 2, 3}, {7, 8}});
}

TEST_CASE("one operation uses one operand twice") {
  Builder builder;
  const auto a = builder.add({sum}, {builder.input("x", i32({2}))}, i32({}));
  const auto b = builder.add({add}, {a, a}, i32({}));
  const Model model = finish(builder, {builder.add({add}, {b, b}, i32({}))});
  for (const auto& devices : device_pairs()) {
    Rig rig(model, devices, with_fallback());
    CHECK(rig.run({row({1, 2})}) == Results{{27}});
    CHECK(rig.execution.fallback_count() == 0);
    rig.devices[0].fail({});
    CHECK(rig.run({row({2, 2})}) == Results{{36}});
  }
}

TEST_CASE("an optional input and an optional output are left out") {
  Builder builder;
  const auto x = builder.input("x", i32({2}));
  const auto negative = builder.temporary(i32({2}));
  builder.add_operation({pair}, {x, sg::omitted, x}, {sg::omitted, negative});
  const Model model = finish(builder, {negative});
  for (const bool whole : {false, true}) {
    Rig rig(model, {{.whole_steps = whole, .own_memory = true}, {}}, with_fallback());
    CHECK(rig.run({row({1, 2})}) == Results{{-4, -8}});
    CHECK(rig.execution.fallback_count() == 0);
    rig.devices[0].fail({});
    CHECK(rig.run({row({2, 3})}) == Results{{-8, -12}});
  }
}

TEST_CASE("no cut goes through a group that a device fuses") {
  Builder builder;
  const auto a = builder.add({fill, 2}, {builder.input("x", i32({2}))}, i32({2}));
  const Model model = finish(builder, {builder.add({add, 1}, {a}, i32({2}))});
  const std::vector<TestDeviceOptions> devices{{.whole_steps = true, .fuses = true}, {}};
  CHECK(Rig(model, devices).route() == Route{0});

  sg::CompileOptions options{.fallback = false};
  options.schedule.pinned = {{{.operation = sg::OperationIndex(1)}, 1}};
  for (options.schedule.seed = 0; options.schedule.seed < 9; ++options.schedule.seed) {
    options.schedule.placement = static_cast<sg::Placement>(options.schedule.seed % 3);
    Rig rig(model, devices, options);
    CHECK(rig.route() == Route{1});
    CHECK(rig.run({row({1, 2})}) == Results{{4, 6}});
  }
}

TEST_CASE("one operation that feeds two fused groups joins them") {
  Builder builder;
  const auto shared = builder.add({fill, 2}, {builder.input("x", i32({2}))}, i32({2}));
  const Model model = finish(builder, {builder.add({add, 1}, {shared}, i32({2})),
                                       builder.add({add, 2}, {shared}, i32({2}))});
  std::set<Route> routes;
  for (std::uint64_t seed = 0; seed < 16; ++seed) {
    Rig rig(model, {{.whole_steps = true, .fuses = true}, {}},
            {.schedule = {.placement = sg::Placement::random, .seed = seed}, .fallback = false});
    routes.insert(rig.route());
    CHECK(rig.run({row({1, 2})}) == Results{{4, 6}, {5, 7}});
  }
  CHECK(routes == std::set<Route>{{0}, {1}});
}

TEST_CASE("a step has no inputs") {
  Builder builder;
  const auto a = builder.add({fill, 3}, {}, i32({3}));
  const Model model = finish(builder, {builder.add({sum}, {a}, i32({}))});
  for (const auto& devices : device_pairs()) {
    Rig rig(model, devices);
    CHECK(rig.route() == Route{0, 1});
    CHECK(rig.run({}) == Results{{12}});
  }
}

TEST_CASE("nothing reads an input, and nothing needs an operation") {
  Builder builder;
  builder.input("unread", i32({sg::dynamic}));
  const auto x = builder.input("x", i32({2}));
  builder.add({odds}, {x}, i32({sg::dynamic}));
  const Model model = finish(builder, {builder.add({sum}, {x}, i32({}))});
  for (const auto& devices : device_pairs()) {
    CHECK(Rig(model, devices).run({row({9}), row({1, 2})}) == Results{{3}});
  }
}

}  // namespace forming_steps_test
