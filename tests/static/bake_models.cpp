// Prints the header that baked_plan_test.cpp runs.
#include <array>
#include <iostream>
#include <limits>
#include <string>
#include <utility>

#include "stepgraph/static/bake.hpp"
#include "support/counting.hpp"

namespace {

using namespace counting;
using enum sg::ArgumentMemory;

/// If x[0] is negative, x plus a copied constant; otherwise x, then a referenced one.
Model branching() {
  static constexpr std::array<Int, 2> referenced{'"' + ('\\' << 8) + ('0' << 24), -1};
  Builder added;
  const auto a = added.input("x", ints(2));
  added.output("y", added.add({Code::sum}, {a, added.constant(ints(2), {100, 200})}, ints(2)));
  Builder joined;
  const auto b = joined.input("x", ints(2));
  joined.output("y", joined.add({Code::join}, {b, joined.reference(ints(2), referenced)}, ints(4)));
  Builder builder;
  const std::array scales{1e-45F, std::numeric_limits<float>::infinity()};
  const auto x = builder.input("\"};\n#error */ \xC3\xA9\\", ints(2).quantized({.scales = scales}));
  const auto negative = builder.add({Code::below, 0}, {x}, sg::tensor<bool>({}));
  builder.output("y", builder.add_if(negative, std::move(added).finish().value(),
                                     std::move(joined).finish().value(), {x})[0]);
  return std::move(builder).finish().value();
}

void print(const Model& model, const sg::BakeOptions& options) {
  const sg::OperationSyntax<Op> syntax{"counting::Op", {"support/counting.hpp"}, [](const Op& op) {
                                         return "{counting::Code{" + std::to_string(int(op.code)) +
                                                "}, " + std::to_string(op.amount) + "}";
                                       }};
  std::cout << sg::bake(model, sg::DeviceSet{Adder{}, Cpu{}}, syntax, options).value().text;
}

}  // namespace

int main() {
  print(branching(), {"BakedBranch", {.arguments = arena}});
  print(count_up(10), {"BakedLoop", {.arguments = arena_overwriting_inputs}});
  print(accumulate(), {"BakedState", {.arguments = caller}});
  print(chain(16), {"BakedKeeping", {.banks = {64, sg::unlimited}, .arguments = arena}});
  print(chain(24),
        {"BakedInPlace", {.banks = {sg::unlimited}, .arguments = arena_overwriting_inputs}});
}
