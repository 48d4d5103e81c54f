// Both ends of the protocol in one process: random models cross it, and each end is fuzzed.
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <random>
#include <utility>
#include <variant>
#include <vector>

#include "remote/toy.hpp"
#include "stepgraph/remote/client.hpp"
#include "stepgraph/remote/server.hpp"
#include "stepgraph/testing/random_model.hpp"
#include "stepgraph/testing/reference.hpp"
#include "stepgraph/testing/test_device.hpp"
#include "support/catch.hpp"
#include "support/errors.hpp"

template <>
struct stepgraph::detail::rpc::Codec<stepgraph::testing::TestOp> {
  using Op = testing::TestOp;
  static constexpr bool exists = true;

  static void write(Writer& out, Op op) { out.choice(op.kind).number(static_cast<u32>(op.k)); }
  static Result<Op> read(Reader& in) {
    return Op{in.choice(Op::shift), static_cast<std::int32_t>(in.number(none))};
  }
};

namespace protocol_test {

namespace sg = stepgraph;
namespace rpc = sg::detail::rpc;
using sg::testing::TestOp;
using toy::Row;

using Tamper = std::function<void(rpc::Bytes&)>;

struct Tampering {
  Tamper request = [](rpc::Bytes&) {};
  Tamper reply = [](rpc::Bytes&) {};
};

class Loopback final : public rpc::Channel {
 public:
  template <class Op>
  Loopback(const sg::AnyDevice<Op>& device, Tampering tampering)
      : server_(device), tampering_(std::move(tampering)) {}

  sg::Status send(rpc::ByteView bytes, int file, rpc::Patience& /*patience*/) override {
    rpc::Message request{{bytes.begin(), bytes.end()}, sg::detail::FileDescriptor::duplicate(file)};
    tampering_.request(request.bytes);
    const rpc::ByteView reply = server_.answer(request);
    reply_.assign(reply.begin(), reply.end());
    return {};
  }
  sg::Status receive(rpc::Message& message, rpc::Patience& /*patience*/) override {
    tampering_.reply(reply_);
    message.bytes = rpc::Bytes(reply_);  // With no spare capacity to hide a read past the end.
    return {};
  }

 private:
  rpc::Server server_;
  Tampering tampering_;
  rpc::Bytes reply_;
};

template <class Op>
sg::Result<rpc::Client<Op>> looped(const sg::AnyDevice<Op>& device, const Tampering& how = {}) {
  const auto connect = [=]() -> sg::Result<std::unique_ptr<rpc::Channel>> {
    return std::make_unique<Loopback>(device, how);
  };
  const auto session = rpc::Session::open({connect, sg::Duration::forever(), sg::unlimited, true});
  if (!session) return session.error();
  return rpc::Client<Op>(*session, sg::detail::Text("looped"), {});
}

void mutate(rpc::Bytes& bytes, std::mt19937& random) {
  const auto any = [&] { return static_cast<std::byte>(random() % 2 ? random() : random() % 4); };
  const auto at = bytes.begin() + static_cast<std::ptrdiff_t>(random() % (bytes.size() + 1));
  switch (at == bytes.end() ? 0 : random() % 6) {
    case 0:
      bytes.insert(at, any());
      break;
    case 1:
      bytes.erase(at);
      break;
    case 2:
      bytes.erase(at, bytes.end());
      break;
    case 3:  // A huge number.
      bytes.insert(at, 1 + (random() % 10), std::byte{0xFF});
      break;
    default:
      *at = any();
  }
}

/// Spoils about one message in `period`.
Tamper now_and_then(std::mt19937& random, unsigned period) {
  return [&random, period](rpc::Bytes& bytes) {
    if (random() % period == 0) mutate(bytes, random);
  };
}

std::vector<sg::testing::Value> outputs_of(const sg::Execution& execution, sg::Graph graph) {
  std::vector<sg::testing::Value> outputs;
  for (std::size_t i = 0; i < graph.outputs().size(); ++i) {
    outputs.push_back(sg::testing::Value::read(graph.outputs()[i].type().element_type(),
                                               execution.output_shape(i).value(),
                                               execution.output(i).value().data()));
  }
  return outputs;
}

TEST_CASE("a random device behind the protocol answers and computes as it does in front of it") {
  for (std::uint64_t seed = 0; seed < 150; ++seed) {
    INFO("seed " << seed);
    sg::testing::Dice dice(seed);
    const sg::testing::RandomModel made = sg::testing::random_model(dice);
    const auto witness = std::make_shared<sg::testing::Witness>();
    sg::testing::TestDeviceOptions options = random_device_options(dice, "far", false);
    options.fenced = false;
    options.arena_capacity = sg::unlimited;  // The protocol does not carry it: see docs/memory.md.
    const sg::AnyDevice<TestOp> far = sg::testing::TestDevice(options, witness).device();
    const sg::Devices<TestOp> devices{looped(far).value(), far,
                                      sg::testing::TestDevice({}, witness).device()};
    const sg::Compiler compiler(
        made.model, devices,
        {.schedule = {.placement = seed % 3 == 0 ? sg::Placement::random : sg::Placement::priority,
                      .seed = seed,
                      .placement_effort = 10'000,
                      .packing_effort = 10'000},
         .fallback = false});

    const sg::CostTable costs = compiler.ask().value();
    bool same = true;
    for (std::size_t id = 0; id < costs.operation_count(); ++id) {
      same = same && costs.reason(id, 0) == costs.reason(id, 1) &&
             (!costs.supports(id, 0) || costs.cost(id, 0) == costs.cost(id, 1));
    }
    std::array<int, 3> groups{};
    for (std::uint32_t i = 0; i < costs.group_count(); ++i) ++groups[costs.group_device(i)];
    REQUIRE((same && groups[0] == groups[1]));

    sg::Execution execution = compiler.compile().value().make_execution();
    sg::testing::Expected expected;
    for (int run = 0; run < 3; ++run) {
      std::vector<sg::testing::Value> inputs;
      std::vector<rpc::Bytes> buffers;
      for (const sg::TensorType& type : made.input_types) {
        inputs.push_back(sg::testing::random_value(type, dice));
        buffers.push_back(inputs.back().bytes());
        execution.set_input(inputs.size() - 1, buffers.back(), inputs.back().shape).value();
      }
      execution.compute().value();
      expected = sg::testing::evaluate(made.model, inputs, expected.states);
      REQUIRE(outputs_of(execution, made.model.graph()) == expected.outputs);
      REQUIRE(witness->take_journal() == expected.journal);
    }
  }
}

TEST_CASE("a type crosses with its names, bounds and quantisation") {
  const std::vector<float> scales{0.5F, -2};
  const std::vector<std::int32_t> points{-128, 7};
  const sg::TensorType bounded = sg::tensor<std::int8_t>({sg::dynamic.named("n").up_to(8), 2, 0});
  for (const sg::TensorType& type : {bounded.quantized({scales, points, -2}), sg::f32({}),
                                     sg::f32({sg::dynamic}), sg::TensorType(sg::ElementType::u4)}) {
    rpc::Writer out;
    rpc::write_type(out, type);
    rpc::Reader in(out.view());
    CHECK(rpc::read_type(in) == type);
    CHECK(in.finished());
  }
}

/// Saves what it was given, with one more byte.
struct Hoarder {
  struct Step {
    static sg::Status run(sg::Request& /*request*/) { return {}; }
  };
  static std::string_view name() { return "hoarder"; }
  static sg::Support supports(sg::OperationView<toy::Op> /*op*/) { return sg::costs({}); }
  static Step prepare(sg::StepModel<toy::Op> /*step*/, sg::PrepareContext& context) {
    rpc::Bytes saved(context.cached().begin(), context.cached().end());
    saved.push_back(static_cast<std::byte>(context.objective()));
    context.save(saved);
    return {};
  }
};

TEST_CASE("a compiled step crosses to the driver and back") {
  const sg::Model<toy::Op> model = toy::chain({toy::Add{}});
  const rpc::Bytes cached{std::byte{42}};
  sg::PrepareContext context(sg::Objective::energy, true, cached);
  REQUIRE(looped<toy::Op>(Hoarder{}).value().prepare(model.source_model(), context));
  CHECK(context.saved() == rpc::Bytes{std::byte{42}, std::byte{1}});
}

struct Inheriting : toy::Op {
  using variant::variant;
};
struct Aggregate : toy::Op {};
struct Extended : std::variant<toy::Odds, toy::Trap> {
  char more = 0;
};
static_assert(!sg::remote::Encodable<Extended>);

TEST_CASE("a class derived from a variant crosses as its alternative does") {
  const auto crossed = []<sg::remote::Encodable Op>(const Op& op) {
    rpc::Writer out;
    rpc::Codec<Op>::write(out, op);
    rpc::Reader in(out.view());
    return std::get<toy::Add>(rpc::Codec<Op>::read(in).value()).k;
  };
  CHECK(crossed(Inheriting(toy::Add{7})) == 7);
  CHECK(crossed(Aggregate{toy::Add{8}}) == 8);
}

TEST_CASE("a driver refuses a client of another version") {
  const Tamper newer = [](rpc::Bytes& hello) { hello.back() = std::byte{9}; };
  CHECK_ERROR(looped<toy::Op>(toy::Device{}, {.request = newer}), device_failed,
              "the client speaks version 9");
}

TEST_CASE("fuzzed replies give a fallback, and never a wrong result of a fixed shape") {
  std::mt19937 random(1);
  std::uint64_t fallbacks = 0;
  int completed = 0;
  for (int round = 0; round < 400; ++round) {
    INFO("round " << round);
    const auto device = looped<toy::Op>(toy::Device{}, {.reply = now_and_then(random, 5)});
    if (!device) continue;
    // A reply may claim another shape that the type allows. That lie cannot be told from the truth.
    const bool fixed = round % 2 == 0;
    sg::Execution execution =
        toy::plan(fixed ? toy::chain({toy::Add{1}, toy::Add{2}}, 3) : toy::weighted(), *device,
                  true)
            .value()
            .make_execution();
    for (std::uint32_t run = 1; run <= 8; ++run) {
      const Row x(fixed ? 3 : run * run * 20, 2 * run);
      execution.set_input("x", x).value();
      execution.compute().value();
      const auto y = execution.output<std::uint32_t>("y").value();
      if (fixed) REQUIRE(Row(y.begin(), y.end()) == Row(3, (2 * run) + 3));
      ++completed;
    }
    fallbacks += execution.fallback_count();
  }
  CHECK(completed > 2000);
  CHECK(fallbacks > 200);
}

TEST_CASE("fuzzed requests leave a driver able to serve") {
  std::mt19937 random(2);
  bool fuzzing = false;
  int refused = 0;
  const Tamper spoil = [&, sometimes = now_and_then(random, 3)](rpc::Bytes& bytes) {
    if (fuzzing) sometimes(bytes);
  };
  for (int round = 0; round < 300; ++round) {
    INFO("round " << round);
    fuzzing = false;
    const auto device = looped<toy::Op>(toy::Device{}, {.request = spoil}).value();
    fuzzing = true;
    if (const auto plan = toy::plan(toy::weighted(), device, false)) {
      sg::Execution execution = plan->make_execution();
      for (std::size_t run = 0; run < 8; ++run)
        refused += toy::run(execution, Row(run * 90)) ? 0 : 1;
    }
    fuzzing = false;
    sg::Execution execution = toy::plan(toy::weighted(), device, false).value().make_execution();
    REQUIRE(toy::run(execution, {1, 2}).value() == Row{13});
  }
  CHECK(refused > 100);
}

TEST_CASE("a driver checks each place in its own memory") {
  rpc::Server server{sg::AnyDevice<toy::Op>(toy::Device{})};
  const auto accepts = [&server](rpc::Call call, sg::List<std::uint64_t> numbers) {
    rpc::Writer out;
    out.choice(call).number(1);
    if (call == rpc::Call::hello) rpc::write_greeting(out);
    for (const std::uint64_t number : numbers) out.number(number);
    rpc::Message request{std::move(out).take(), {}};
    return server.answer(request)[1] == std::byte{0};
  };
  using enum rpc::Call;
  CHECK(!accepts(allocate, {7, 16}));
  REQUIRE((accepts(hello, {}) && accepts(allocate, {7, 16})));
  CHECK(!accepts(allocate, {8, sg::unlimited}));
  CHECK((accepts(write, {7, 15, 1, 0}) && accepts(read, {7, 0, 16})));
  CHECK(!(accepts(write, {7, 16, 1, 0}) || accepts(write, {7, sg::unlimited, 1, 0})));
  CHECK(!(accepts(read, {7, 1, 16}) || accepts(read, {8, 0, 1}) || accepts(map, {9, 0, 1, 1})));
}

TEST_CASE("a fuzzed model is read as a checked model, or refused") {
  std::mt19937 random(3);
  const rpc::NextWeight zeros = [](std::uint64_t bytes) { return rpc::zero_pages(bytes, false); };
  int refused = 0;
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    sg::testing::Dice dice(seed);
    const sg::Model<TestOp> model = sg::testing::random_model(dice, {.states = false}).model;
    const rpc::Bytes original = rpc::write_model(model).bytes;
    for (int round = 0; round < 40; ++round) {
      rpc::Bytes bytes = original;
      if (round != 0) mutate(bytes, random);
      rpc::Reader in(bytes);
      const sg::Result<sg::Model<TestOp>> read = rpc::GraphReader<TestOp>(in, zeros).read();
      refused += read ? 0 : 1;
      if (round == 0)
        REQUIRE(read.value().graph().operation_count() == model.graph().operation_count());
    }
  }
  CHECK(refused > 1000);

  rpc::Writer endless;  // An If whose first branch starts with an If, and so on.
  for (int depth = 0; depth < 100'000; ++depth) {
    for (const unsigned number : {0U, 1U, 1U, 0U, 0U, 0U, 0U, 0U}) endless.number(number);
  }
  rpc::Reader in(endless.view());
  CHECK_ERROR(rpc::GraphReader<TestOp>(in, zeros).read(), invalid_argument, "malformed");
}

TEST_CASE("a length in shared memory is checked") {
  const auto boxes = std::make_unique<rpc::Mailboxes>();
  rpc::MailboxEnd client(boxes->replies, boxes->requests);
  const auto after = [&](std::size_t length) {
    rpc::Bytes message;
    client.open();
    boxes->replies.state = static_cast<std::uint32_t>(rpc::Mailbox::full + length);
    return client.try_receive(message).value_or(false) && message.size() == length;
  };
  CHECK(after(boxes->replies.bytes.size()));
  CHECK(!after(boxes->replies.bytes.size() + 1));
  CHECK(!after(0xFFFF'FFF0));
}

}  // namespace protocol_test
