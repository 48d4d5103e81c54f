// What `finish()` accepts and refuses.
#include <array>
#include <cstdint>
#include <utility>
#include <variant>
#include <vector>

#include "stepgraph/model/excerpt.hpp"
#include "support/catch.hpp"
#include "support/counting.hpp"
#include "support/errors.hpp"

namespace builder_test {

namespace sg = stepgraph;
using counting::Builder;
using counting::Code;
using counting::ints;

sg::Result<counting::Model> finish(Builder& builder) { return std::move(builder).finish(); }

counting::Model pass_through(const sg::TensorType& type) {
  Builder builder;
  builder.output("y", builder.input("x", type));
  return finish(builder).value();
}

TEST_CASE("finish() names what is wrong") {
  Builder builder;
  const auto x = builder.input("x", ints(2));
  SECTION("a cycle") {
    const auto later = builder.temporary(ints(2), "later");
    builder.add_operation({}, {builder.add({Code::sum}, {x, later}, ints(2))}, {later});
    CHECK_ERROR(finish(builder), invalid_model, "a cycle: operation 1 (Offset -> 'later')");
  }
  SECTION("an operand written twice") {
    const auto twice = builder.add({}, {x}, ints(2));
    builder.add_operation({}, {x}, {twice});
    CHECK_ERROR(finish(builder), invalid_model, "operand 1 is written twice");
  }
  SECTION("an operand never written") {
    builder.temporary(ints(2), "lost");
    CHECK_ERROR(finish(builder), invalid_model, "operand 'lost' is never written");
  }
  SECTION("an input written") {
    builder.add_operation({}, {}, {x});
    CHECK_ERROR(finish(builder), invalid_model, "writes operand 'x'");
  }
  SECTION("a size that overflows") {
    builder.input("huge", sg::f32({1LL << 40, 1LL << 40}));
    CHECK_ERROR(finish(builder), limit_exceeded, "operand 'huge'");
  }
  SECTION("a negative dimension") {
    builder.input("odd", sg::f32({-1}));
    CHECK_ERROR(finish(builder), invalid_model, "negative dimension");
  }
  SECTION("too high a rank") {
    builder.input("deep", sg::f32(std::vector<sg::Dimension>(sg::limits::rank + 1, 1)));
    CHECK_ERROR(finish(builder), limit_exceeded, "rank 17");
  }
  SECTION("a constant of the wrong length") {
    builder.constant(ints(3), {1, 2}, "short");
    CHECK_ERROR(finish(builder), invalid_model, "of 12 bytes, but was given 8");
  }
  SECTION("a constant of the wrong type") {
    builder.constant(ints(1), {1.0F});
    CHECK_ERROR(finish(builder), invalid_model, "values of type f32");
  }
  SECTION("another builder's operand") {
    builder.output("y", sg::OperandIndex(9));
    CHECK_ERROR(finish(builder), invalid_model, "operand 9 is not of this builder");
  }
  SECTION("two inputs of one name") {
    builder.input("x", ints(1));
    CHECK_ERROR(finish(builder), invalid_model, "named 'x'");
  }
  SECTION("a state with no update") {
    builder.state("history", ints(1));
    CHECK_ERROR(finish(builder), invalid_model, "never updated");
  }
  SECTION("a condition that is no bool") {
    builder.output("y", builder.add_if(x, pass_through(ints(2)), pass_through(ints(2)), {x})[0]);
    CHECK_ERROR(finish(builder), invalid_model, "must be one bool");
  }
  SECTION("a branch that cannot take its argument") {
    const auto flag = builder.input("flag", sg::tensor<bool>({}));
    builder.add_if(flag, pass_through(ints(2)), pass_through(ints(3)), {x});
    CHECK_ERROR(finish(builder), invalid_model, "input 0 of the else branch is i32[3]");
  }
}

TEST_CASE("control flow nests up to the limit") {
  const sg::TensorType flag = sg::tensor<bool>({});
  sg::Result<counting::Model> model = pass_through(flag);
  std::size_t depth = 0;
  for (; model; ++depth) {
    Builder builder;
    const auto x = builder.input("x", flag);
    builder.output("y", builder.add_if(x, *model, pass_through(flag), {x})[0]);
    model = finish(builder);
  }
  CHECK(depth == sg::limits::nesting + 1);
  CHECK_ERROR(model, limit_exceeded, "nested");
}

TEST_CASE("operations may be added in any order") {
  Builder builder;
  const auto middle = builder.temporary(ints(1));
  builder.output("y", builder.add({}, {middle}, ints(1)));
  builder.add_operation({}, {builder.input("x", ints(1))}, {middle});
  const counting::Model model = finish(builder).value();
  CHECK(model.source_model().operations()[0].id() == 1);
  CHECK(model.operation(0).producer(0) == model.operation(1));
  CHECK(model.operation(1).consumers().size() == 1);
}

TEST_CASE("a constant is copied or referenced, and an excerpt shares it") {
  std::array<counting::Int, 2> weights{1, 2};
  Builder builder;
  const auto copied = builder.constant(ints(2), weights);
  builder.output("y",
                 builder.add({Code::sum}, {copied, builder.reference(ints(2), weights)}, ints(2)));
  const counting::Model model = finish(builder).value();
  weights[0] = 5;
  const auto operation = model.operation(0);
  CHECK(operation.input(0).values<counting::Int>()[0] == 1);
  CHECK(operation.input(1).values<counting::Int>().data() == weights.data());
  CHECK(sg::detail::extract(model.source_model()).operation(0).input(0).values().data() ==
        operation.input(0).values().data());
}

struct Fft {};

TEST_CASE("an operation's label is its type's name, unless it has one") {
  sg::ModelBuilder<std::variant<Fft, counting::Op>> builder;
  builder.add(counting::Op{}, {builder.add(Fft{}, {}, ints(1))}, ints(1));
  const auto model = std::move(builder).finish().value();
  CHECK(model.operation(0).label() == "Fft");
  CHECK(model.operation(1).label() == "Offset");
}

}  // namespace builder_test
