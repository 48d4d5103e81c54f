// Looking an operand's locations up by its `SourceOperandIndex`.
#include <cstdint>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "stepgraph/device/ask.hpp"
#include "stepgraph/model/excerpt.hpp"
#include "stepgraph/schedule/fit.hpp"
#include "support/catch.hpp"
#include "support/counting.hpp"

namespace locations_test {

namespace sg = stepgraph;
using counting::Adder;
using counting::Builder;
using counting::Code;
using counting::Cpu;
using counting::ints;
using Indexes = std::multiset<std::uint32_t>;
using Spaces = std::multiset<std::optional<std::uint32_t>>;

constexpr std::nullopt_t host = std::nullopt;

constexpr sg::SourceOperandIndex operand(std::uint32_t graph, std::uint32_t index) {
  return {sg::SourceModelIndex(graph), sg::OperandIndex(index)};
}

/// Sums go to device 0 or 1, each with its own memory, and the rest to the host.
class Planned {
 public:
  explicit Planned(const counting::Model& model, std::vector<sg::OperationOnDevice> pinned = {}) {
    sg::CostTable costs = sg::ask(model, sg::DeviceSet{Adder{}, Adder{}, Cpu{}});
    costs.device(0).link = costs.device(1).link = sg::Link{};
    schedule_ = sg::schedule(model.graph(), costs,
                             {.placement = sg::Placement::priority, .pinned = std::move(pinned)})
                    .value();
    for (std::uint32_t index = 0; index < schedule_.view().location_count(); ++index) {
      const sg::Operand owner = model.graph().operand(location(index).operand().value());
      CHECK(locations(owner.source()).count(index) == 1);
    }
  }

  sg::Location location(std::uint32_t index) const { return schedule_.view().location(index); }

  Indexes locations(sg::SourceOperandIndex of) const {
    const auto found = schedule_.view().locations(of);
    return {found.begin(), found.end()};
  }

  Spaces spaces(sg::SourceOperandIndex of) const {
    Spaces found;
    for (const std::uint32_t index : locations(of)) found.insert(location(index).device());
    return found;
  }

 private:
  sg::Schedule schedule_;
};

TEST_CASE("an operand has a location in each space that it is copied to") {
  Builder builder;
  const auto x = builder.input("x", ints(2));
  const auto twice = builder.add({Code::sum}, {x, x}, ints(2));
  const auto thrice = builder.add({Code::sum}, {x, twice}, ints(2));
  builder.output("y", builder.add({Code::offset, 1}, {thrice}, ints(2)));
  const Planned plan(std::move(builder).finish().value(),
                     {{{.operation = sg::OperationIndex(1)}, 1}});
  CHECK(plan.spaces({.operand = x}) == Spaces{host, 0, 1});
  CHECK(plan.spaces({.operand = twice}) == Spaces{host, 0, 1});
  CHECK(plan.spaces({.operand = thrice}) == Spaces{host, 1});
}

TEST_CASE("a branch's operands are where its argument and its result are") {
  const auto branch = [](Code code) {
    Builder inner;
    const auto x = inner.input("x", ints(2));
    inner.output("y", inner.add({code}, {x, x}, ints(2)));
    return std::move(inner).finish().value();
  };
  Builder builder;
  const auto x = builder.input("x", ints(2));
  const auto negative = builder.add({Code::below, 0}, {x}, sg::tensor<bool>({}));
  const auto y = builder.add_if(negative, branch(Code::sum), branch(Code::offset), {x})[0];
  builder.output("y", y);
  const Planned plan(std::move(builder).finish().value());
  REQUIRE(plan.spaces({.operand = x}) == Spaces{host});
  REQUIRE(plan.spaces({.operand = y}) == Spaces{host});
  CHECK(plan.locations(operand(2, 0)) == plan.locations({.operand = x}));
  CHECK(plan.locations(operand(2, 1)) == plan.locations({.operand = y}));
  CHECK(plan.spaces(operand(1, 0)) == Spaces{host, 0});
  CHECK(plan.spaces(operand(1, 1)) == Spaces{host, 0});
  CHECK(plan.locations(operand(1, 0)).contains(*plan.locations({.operand = x}).begin()));
  CHECK(plan.locations(operand(1, 1)).contains(*plan.locations({.operand = y}).begin()));
}

TEST_CASE("a carried value is in both of its buffers") {
  const Planned plan(counting::count_up(10));
  const Indexes buffers = plan.locations(operand(2, 0));
  CHECK(plan.spaces(operand(2, 0)) == Spaces{0, 0});
  // The condition tests it on the host, where the body also stacks the next value.
  for (const sg::SourceOperandIndex sharer : {operand(1, 0), operand(2, 2)}) {
    CHECK(plan.spaces(sharer) == Spaces{host, 0, 0});
    for (const std::uint32_t buffer : buffers) CHECK(plan.locations(sharer).contains(buffer));
  }
}

TEST_CASE("a state is in both of its buffers") {
  const Planned plan(counting::accumulate());
  REQUIRE(plan.spaces(operand(0, 0)) == Spaces{0, 0});
  for (const std::uint32_t index : plan.locations(operand(0, 0))) {
    CHECK(plan.location(index).kind() == sg::LocationKind::state);
  }
}

TEST_CASE("an index that is not in the model has no location") {
  const counting::Model model = counting::chain(4);
  const Planned plan(model);
  CHECK(plan.locations(operand(0, 3)).size() == 1);
  CHECK(plan.locations(operand(0, 4)).empty());
  CHECK(plan.locations(operand(1, 0)).empty());
  CHECK(plan.locations({}).empty());
  CHECK(plan.locations({sg::SourceModelIndex(), sg::OperandIndex(0)}).empty());
  CHECK(sg::Schedule().view().locations(operand(0, 0)).empty());
}

TEST_CASE("an excerpt's operands are found by the names that they had in the whole model") {
  Builder builder;
  const auto a = builder.input("a", ints(2));
  const auto left_out = builder.input("left out", ints(2));
  const auto b = builder.input("b", ints(2));
  const auto sum = builder.add({Code::sum}, {a, b}, ints(2));
  builder.output("y", builder.add({Code::sum}, {sum, left_out}, ints(2)));
  const counting::Model model = std::move(builder).finish().value();
  const std::vector<std::uint32_t> operations{0};
  const std::vector<std::uint32_t> inputs{b.value(), a.value()};
  const std::vector<std::uint32_t> outputs{sum.value()};
  const Planned plan(
      sg::detail::extract(sg::StepModel<counting::Op>(model, operations, inputs, outputs)));
  CHECK(plan.locations({.operand = b}).contains(0));
  CHECK(plan.locations({.operand = a}).contains(1));
  CHECK(plan.locations({.operand = left_out}).empty());
}

}  // namespace locations_test
