// Graphs on which shapes that are known only when running go wrong.
#include "hazards/rig.hpp"

namespace shapes_test {
using namespace rig;

TEST_CASE("two unknown dimensions with no name, or with one name, differ") {
  for (const sg::Dimension length : {sg::dynamic, sg::dynamic.named("n"), sg::dynamic.up_to(4)}) {
    Builder builder;
    const auto a = builder.add({add, 1}, {builder.input("x", i32({length}))}, i32({length}));
    const auto b = builder.add({add, 1}, {builder.input("y", i32({length}))}, i32({length}));
    const Model model = finish(builder, {builder.add({sum}, {a, b}, i32({})), b});
    for (const auto& devices : device_pairs()) {
      CHECK(Rig(model, devices).run({row({1}), row({1, 2, 3})}) == Results{{20}, {2, 3, 4}});
    }
  }
}

TEST_CASE("an operand's rank is unknown until it is made") {
  const sg::TensorType any(sg::ElementType::i32);
  Builder builder;
  const auto a = builder.add({morph}, {builder.input("x", i32({}))}, any);
  const auto b = builder.temporary(any);
  builder.add_operation({pair, 1}, {a}, {b});
  const Model model = finish(builder, {b});
  for (const auto& devices : device_pairs()) {
    Rig rig(model, devices);
    CHECK(rig.run({scalar(2)}) == Results{{3, 3, 3, 3}});
    CHECK(rig.shape(0) == sg::Shape{2, 2});
    CHECK(rig.run({scalar(3)}) == Results{{4}});
    CHECK(rig.shape(0) == sg::Shape());
    CHECK(rig.run({scalar(4)}) == Results{{5, 5}});
    CHECK(rig.shape(0) == sg::Shape{2});
  }
}

TEST_CASE("one execution runs at length 32, then 1, then 0, then 64") {
  for (const sg::Dimension length : {sg::dynamic, sg::dynamic.up_to(64)}) {
    Builder builder;
    const auto a = builder.add({add, 1}, {builder.input("x", i32({length}))}, i32({length}));
    const auto total = builder.add({sum}, {a}, i32({}));
    const Model model = finish(builder, {builder.add({add}, {a, total}, i32({length}))});
    for (const auto& devices : device_pairs()) {
      Rig rig(model, devices);
      for (const int items : {32, 1, 0, 64}) {
        const auto size = static_cast<std::size_t>(items);
        CHECK(rig.run({row(Items(size, 1))}) == Results{Items(size, 2 + (4 * items))});
      }
      const std::uint64_t reruns = rig.devices[0].reruns();
      CHECK(rig.run({row(Items(64, 0))}) == Results{Items(64, 129)});
      CHECK(rig.devices[0].reruns() == reruns);
    }
  }
}

TEST_CASE("a dynamic output that a later step reads does not fit the caller's buffer") {
  Builder builder;
  const auto kept = builder.add({odds}, {builder.input("x", i32({4}))}, i32({sg::dynamic}));
  const Model model = finish(builder, {kept, builder.add({sum}, {kept}, i32({}))});
  for (const auto& devices : device_pairs()) {
    Rig rig(model, devices, with_fallback());
    Items buffer{0, 0, -7};
    rig.execution.set_output(0, std::span(buffer).first(2)).value();
    const sg::Status status = rig.attempt({row({1, 2, 3, 5})});
    REQUIRE(!status);
    CHECK(status.error().code() == sg::ErrorCode::output_too_small);
    CHECK(rig.shape(0) == sg::Shape{3});
    CHECK(buffer[2] == -7);

    CHECK(rig.run({row({1, 2, 4, 5})}) == Results{{1, 5}, {6}});
    CHECK(buffer == Items{1, 5, -7});
    CHECK(rig.execution.fallback_count() == 0);
  }
}

TEST_CASE("a dynamic output does not fit the caller's memory on a device") {
  Builder builder;
  const auto kept = builder.add({odds}, {builder.input("x", i32({4}))}, i32({sg::dynamic}));
  const Model model = finish(builder, {kept});
  for (const bool reports : {false, true}) {
    Rig rig(model, {{.reports_sizes = reports, .own_memory = true}, {}}, with_fallback());
    const sg::Memory memory = rig.devices[0].store(row({0, 0}));
    rig.execution.set_output(0, memory).value();
    const sg::Status status = rig.attempt({row({1, 2, 3, 5})});
    REQUIRE(!status);
    CHECK(status.error().code() == sg::ErrorCode::output_too_small);
    CHECK(rig.shape(0) == sg::Shape{3});

    rig.attempt({row({1, 2, 4, 5})}).value();
    CHECK(rig.devices[0].load(memory, sg::ElementType::i32, rig.shape(0)) == row({1, 5}));
    CHECK(rig.execution.fallback_count() == 0);
  }
}

}  // namespace shapes_test
