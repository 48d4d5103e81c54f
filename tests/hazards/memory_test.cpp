// Graphs on which planning memory goes wrong.
#include <chrono>

#include "hazards/rig.hpp"

namespace memory_hazards_test {
using namespace rig;

TEST_CASE("an output that is never read has bytes of its own") {
  Builder builder;
  const auto a = builder.add({add, 1}, {builder.input("x", i32({2}))}, i32({2}));
  const auto read = builder.temporary(i32({2}));
  builder.add_operation({pair}, {a}, {read, builder.temporary(i32({2}))});
  Rig rig(finish(builder, {builder.add({sum}, {read}, i32({}))}), {{}});
  CHECK(rig.plan.schedule().arena_bytes() == 3 * 8);
  CHECK(rig.run({row({1, 2})}) == Results{{5}});
}

TEST_CASE("a view outlives the last direct use of its source") {
  Builder builder;
  const auto a = builder.add({add, 1}, {builder.input("x", i32({2}))}, i32({2}));
  const auto view = builder.add({flatten, 1}, {a}, i32({1, 2}));
  const auto b = builder.add({fill, 2}, {view}, i32({2}));
  const auto c = builder.add({fill, 2}, {b}, i32({2}));
  Rig rig(finish(builder, {builder.add({add}, {view, c}, i32({1, 2}))}), {{}});
  CHECK(rig.aliases() == 1);
  CHECK(rig.run({row({1, 2})}) == Results{{14, 21}});
}

TEST_CASE("nothing runs in place on an operand that has a live view") {
  Builder builder;
  const auto a = builder.add({fill, 2}, {builder.input("x", i32({2}))}, i32({2}));
  const auto view = builder.add({flatten}, {a}, i32({2}));
  const auto b = builder.add({add, 100}, {a}, i32({2}));
  const auto c = builder.add({add, 100}, {b}, i32({2}));
  Rig rig(finish(builder, {builder.add({sum}, {view, c}, i32({}))}), {{}},
          {.schedule = {.reorder = false}, .fallback = false});
  CHECK(rig.aliases() == 2);  // The view, and `c` in place of `b`.
  CHECK(rig.run({row({1, 2})}) == Results{{8 + (2 * 408)}});
}

TEST_CASE("nothing runs in place on the caller's input, or on a view of it") {
  Builder builder;
  const auto a = builder.add({add, 1}, {builder.input("x", i32({2}))}, i32({2}));
  const auto view = builder.add({flatten}, {builder.input("y", i32({2}))}, i32({2}));
  const auto b = builder.add({add, 1}, {view}, i32({2}));
  Rig rig(finish(builder, {builder.add({sum}, {a, b}, i32({}))}), {{}});
  CHECK(rig.run({row({1, 2}), row({3, 4})}) == Results{{23}});
}

TEST_CASE("no step takes bytes that a slow device is still reading") {
  Builder builder;
  const auto a = builder.add({fill, 2}, {builder.input("x", i32({2}))}, i32({2}));
  const auto slow = builder.add({sum}, {a}, i32({}));
  const auto b = builder.add({add, 1}, {a}, i32({2}));
  const auto c = builder.add({fill, 2}, {b}, i32({2}));
  const Model model = finish(builder, {slow, builder.add({add}, {c}, i32({2}))});
  const TestDeviceOptions reader{.refuses = {fill, add},
                                 .most_delay = std::chrono::milliseconds(2)};
  for (const bool reorder : {false, true}) {
    Rig rig(model, {reader, {.refuses = {sum}}},
            {.schedule = {.overlap = true, .reorder = reorder}, .fallback = false});
    CHECK(rig.route().size() == 3);
    for (int run = 0; run < 3; ++run) CHECK(rig.run({row({1, 2})}) == Results{{8}, {6, 9}});
  }
}

TEST_CASE("under overlap, nothing runs in place on what another device is reading") {
  Builder builder;
  const auto a = builder.add({fill, 2}, {}, i32({2}));
  const auto slow = builder.add({sum}, {a}, i32({}));
  const auto b = builder.add({add, 1}, {a}, i32({2}));
  const Model model = finish(builder, {builder.add({sum}, {slow, b}, i32({}))});
  const TestDevice reader;
  const TestDevice writer;
  const sg::Compiler compiler(model, {reader.device(), writer.device()},
                              {.schedule = {.overlap = true}, .fallback = false});
  sg::Partition parts;
  for (const std::uint32_t id : {0U, 1U, 2U, 3U}) parts.add(1 - (id % 2), std::span(&id, 1));
  auto execution = support::valid(compiler.prepare(compiler.ask().value(), parts)).make_execution();
  execution.compute().value();
  CHECK(execution.output<std::int32_t>(0).value()[0] == 19);
}

TEST_CASE("a step that fails after spoiling its outputs is redone from intact inputs") {
  Builder builder;
  const auto a = builder.add({sum}, {builder.input("x", i32({2}))}, i32({}));
  const auto b = builder.add({add, 1}, {a}, i32({}));
  const auto c = builder.add({add, 1}, {b}, i32({}));
  const Model model = finish(builder, {builder.add({sum}, {c}, i32({}))});
  for (const auto& devices : device_pairs()) {
    for (const bool throws : {false, true}) {
      Rig rig(model, devices, with_fallback());
      rig.devices[0].fail({.throws = throws});
      CHECK(rig.run({row({1, 2})}) == Results{{5}});
      REQUIRE(rig.execution.fallbacks().size() == 1);
      CHECK(rig.execution.fallbacks()[0].scope == sg::Fallback::Scope::step);
    }
  }
}

TEST_CASE("a step with a side effect is not redone") {
  Builder builder;
  const auto logged = builder.add({TestOp::log}, {builder.input("x", i32({2}))}, i32({}));
  const Model model = finish(builder, {builder.add({sum, 1}, {logged}, i32({}))});
  for (const auto& devices : device_pairs()) {
    Rig rig(model, devices, with_fallback());
    rig.devices[0].fail({});
    const sg::Status status = rig.attempt({row({1, 2})});
    REQUIRE(!status);
    CHECK(status.error().message().find("side effect") != std::string::npos);
    CHECK(rig.witness->take_journal() == Journal{3});
    CHECK(rig.run({row({1, 2})}) == Results{{4}});
  }
}

TEST_CASE("a failed step updates a state once if it is redone, and else not at all") {
  Builder builder;
  const auto total = builder.state("total", i32({2}));
  const auto next = builder.add({add, 1}, {total}, i32({2}));
  builder.update(total, next);
  const Model model = finish(builder, {builder.add({sum}, {next}, i32({}))});
  for (const auto& devices : device_pairs()) {
    Rig redone(model, devices, with_fallback());
    CHECK(redone.run({}) == Results{{2}});
    redone.devices[0].fail({});
    CHECK(redone.run({}) == Results{{4}});
    redone.devices[1].fail({});  // After the state's next value has been written.
    CHECK(redone.run({}) == Results{{6}});
    CHECK(redone.run({}) == Results{{8}});
    CHECK(redone.execution.fallback_count() == 2);

    Rig refused(model, devices);
    CHECK(refused.run({}) == Results{{2}});
    for (const TestDevice& device : refused.devices) {
      device.fail({});
      CHECK(!refused.attempt({}));
    }
    CHECK(refused.run({}) == Results{{4}});
  }
}

TEST_CASE("empty tensors with null pointers, and scalars") {
  Builder builder;
  const auto empty = builder.add({add}, {builder.input("empty", i32({0, 3}))}, i32({0, 3}));
  const auto total = builder.add({sum, 4}, {empty, builder.input("scalar", i32({}))}, i32({}));
  const Model model = finish(builder, {empty, builder.add({add, 1}, {total, empty}, i32({}))});
  for (const auto& devices : device_pairs()) {
    Rig rig(model, devices);
    rig.execution.set_output(0, std::span<std::int32_t>()).value();
    CHECK(rig.run({{.shape = {0, 3}}, scalar(5)}) == Results{{}, {15}});
    CHECK(rig.shape(0) == sg::Shape{0, 3});
    CHECK(rig.shape(1) == sg::Shape());
  }
}

TEST_CASE("elements smaller than a byte") {
  const sg::TensorType nibbles(sg::ElementType::u4, {3});
  Builder builder;
  const auto a = builder.add({add, 1}, {builder.input("x", nibbles)}, nibbles);
  const Model model = finish(builder, {a, builder.add({sum}, {a}, i32({}))});
  for (const auto& devices : device_pairs()) {
    Rig rig(model, devices);
    CHECK(rig.run({{sg::ElementType::u4, {3}, {1, 15, 7}}}) == Results{{2, 0, 8}, {10}});
    CHECK(rig.execution.output(0).value().size() == 2);
  }
}

TEST_CASE("a device's own layout is smaller than the host's") {
  const sg::TensorType wide = sg::tensor<std::int64_t>({sg::dynamic.up_to(16)});
  Builder builder;
  const auto weight =
      builder.constant(sg::tensor<std::int64_t>({16}), std::vector<std::int64_t>(16, 1));
  const Model model =
      finish(builder, {builder.add({add}, {builder.input("x", wide), weight}, wide)});
  for (const auto& devices : device_pairs()) {
    CHECK(Rig(model, devices).run({{sg::ElementType::i64, {16}, Items(16, 1)}}) ==
          Results{Items(16, 3)});
  }
}

TEST_CASE("three operands of 2 GiB are alive together") {
  const sg::TensorType large = i32({1 << 29});
  Builder builder;
  const auto make = [&] { return builder.add({fill, 1 << 29}, {}, large); };
  const auto total = builder.add({sum}, {make(), make(), make()}, i32({}));
  const Rig rig(finish(builder, {total}), {{}});
  CHECK(rig.plan.schedule().arena_bytes() == std::uint64_t{6} << 30U);
  CHECK(rig.execution.allocated_bytes() == 0);
}

}  // namespace memory_hazards_test
