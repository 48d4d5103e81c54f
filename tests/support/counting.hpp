// A few operations on integers, and devices for them, that also work during constant evaluation.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "stepgraph/device/concepts.hpp"
#include "stepgraph/model/model_builder.hpp"

namespace counting {

namespace sg = stepgraph;
using Int = std::int32_t;
using Ints = std::vector<Int>;

enum class Code : std::uint8_t { offset, sum, below, join };

/// offset: x + amount. sum: x + y. below: x[0] < amount. join: x, then y.
struct Op {
  Code code = Code::offset;
  Int amount = 0;

  constexpr std::string_view label() const {
    return std::array{"Offset", "Sum", "Below", "Join"}[static_cast<std::size_t>(code)];
  }
  constexpr bool runs_in_place() const { return code == Code::offset || code == Code::sum; }
};

using Builder = sg::ModelBuilder<Op>;
using Model = sg::Model<Op>;

constexpr sg::TensorType ints(sg::Dimension length) { return sg::tensor<Int>({length}); }

inline sg::Status evaluate(const Op& op, sg::Request& request) {
  const auto x = request.input(0).values<Int>();
  if (op.code == Code::below) {
    request.output(0).values<bool>()[0] = x[0] < op.amount;
    return {};
  }
  const auto y = request.input(request.input_count() - 1).values<Int>();
  const auto room = request.resize_output(0, {x.size() + (op.code == Code::join ? y.size() : 0)});
  if (!room) return room.error();
  const auto result = room->values<Int>();
  for (std::size_t i = 0; i < result.size(); ++i) {
    if (op.code == Code::join) result[i] = i < x.size() ? x[i] : y[i - x.size()];
    if (op.code != Code::join) result[i] = x[i] + (op.code == Code::sum ? y[i] : op.amount);
  }
  return {};
}

struct Cpu {
  static constexpr std::string_view name() { return "cpu"; }
  static constexpr sg::Support supports(sg::OperationView<Op> /*op*/) {
    return sg::costs(std::chrono::microseconds(10));
  }
  static constexpr sg::InPlace in_place(sg::OperationView<Op> /*op*/) {
    return sg::InPlace::allowed();
  }
  static sg::Status run(const Op& op, sg::Request& request) { return evaluate(op, request); }
};

/// Cheaper than `Cpu`, but only for sums.
struct Adder {
  const bool* broken = nullptr;

  static constexpr std::string_view name() { return "adder"; }
  static constexpr sg::MemoryPreference memory_preference() {
    return {.alignment = 32, .padding = 16};
  }
  static constexpr sg::Support supports(sg::OperationView<Op> op) {
    if (op->code != Code::sum) return sg::unsupported("only sums");
    return sg::costs(std::chrono::microseconds(1));
  }
  static constexpr sg::InPlace in_place(sg::OperationView<Op> /*op*/) {
    return sg::InPlace::allowed();
  }
  sg::Status run(const Op& op, sg::Request& request) const {
    if (broken != nullptr && *broken) return sg::Error(sg::ErrorCode::device_failed, "unplugged");
    return evaluate(op, request);
  }
};

/// y = 2 * (x + 1) + 10, with the sum in the middle.
constexpr Model chain(sg::Dimension length) {
  Builder builder;
  const auto raised =
      builder.add({Code::offset, 1}, {builder.input("x", ints(length))}, ints(length));
  const auto doubled = builder.add({Code::sum}, {raised, raised}, ints(length));
  builder.output("y", builder.add({Code::offset, 10}, {doubled}, ints(length)));
  return std::move(builder).finish().value();
}

/// Adds `step` to `start` while that is below 100, and stacks each new value.
constexpr Model count_up(std::uint64_t max_trips) {
  Builder condition;
  const auto tested = condition.input("value", ints(1));
  condition.input("step", ints(1));
  condition.output("more", condition.add({Code::below, 100}, {tested}, sg::tensor<bool>({})));
  Builder body;
  const auto value = body.input("value", ints(1));
  const auto next = body.add({Code::sum}, {value, body.input("step", ints(1))}, ints(1));
  body.output("next", next);
  body.output("row", next);
  Builder builder;
  const auto start = builder.input("start", ints(1));
  const auto step = builder.input("step", ints(1));
  const auto results =
      builder.add_while(std::move(condition).finish().value(), std::move(body).finish().value(),
                        {start}, {step}, {.max_trips = max_trips});
  builder.output("last", results[0]);
  builder.output("all", results[1]);
  return std::move(builder).finish().value();
}

/// The state `total` gains `x` in each run, and `y` is the new total plus 1.
constexpr Model accumulate() {
  Builder builder;
  const auto total = builder.state("total", ints(2));
  const auto next = builder.add({Code::sum}, {total, builder.input("x", ints(2))}, ints(2));
  builder.update(total, next);
  builder.output("y", builder.add({Code::offset, 1}, {next}, ints(2)));
  return std::move(builder).finish().value();
}

inline Ints values(const sg::Result<std::span<const Int>>& result) {
  return {result.value().begin(), result.value().end()};
}

}  // namespace counting
