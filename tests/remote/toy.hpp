// A few operations on rows of integers, and a device that misbehaves when its input says so.
#pragma once

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <thread>
#include <utility>
#include <variant>
#include <vector>

#include "stepgraph/remote/socket_channel.hpp"
#include "stepgraph/stepgraph.hpp"

namespace toy {

namespace sg = stepgraph;
using Row = std::vector<std::uint32_t>;

/// Adds `k`, and the last item of a second input if there is one.
struct Add {
  std::uint8_t k = 0;

  std::vector<std::byte> encode() const { return {std::byte{k}}; }
  static sg::Result<Add> decode(std::span<const std::byte> bytes) {
    if (bytes.size() != 1) return sg::Error(sg::ErrorCode::invalid_argument, "not an Add");
    return Add{std::to_integer<std::uint8_t>(bytes[0])};
  }
};
/// Keeps the odd items.
struct Odds {};
/// Copies its input. On an armed device, the first item is a `Mischief`.
struct Trap {};
/// Copies its input, after three more items: how often this execution has run it, how many bursts
/// have ended, and whether it is in one.
struct Tally {
  static bool has_side_effects() { return true; }
};
using Op = std::variant<Add, Odds, Trap, Tally>;

enum Mischief : std::uint8_t { behave, crash, quit, hang, babble, complain, dawdle, nap };

struct Device {
  struct State {
    std::uint32_t runs = 0;
    std::uint32_t bursts = 0;
    void end_burst() { ++bursts; }
  };

  bool armed = false;
  std::string release = "1";

  static std::string_view name() { return "toy"; }
  std::string_view version() const { return release; }
  static std::uint32_t host_cores() { return 1U << 20U; }
  static State make_state() { return {}; }

  static sg::Support supports(sg::OperationView<Op> op) {
    if (!op.input(0) || !op.output(0) || op.outputs().size() != 1) return sg::unsupported("arity");
    for (const sg::Operand operand : {op.input(0), op.output(0)}) {
      if (operand.type().element_type() != sg::ElementType::u32) return sg::unsupported("only u32");
      if (operand.type().nominal_bytes() > (1U << 24U)) return sg::unsupported("too large");
    }
    return sg::costs(std::chrono::microseconds(7));
  }

  sg::Status run(const Op& op, sg::Request& request, State& state) const {
    const auto input = request.input(0).values<std::uint32_t>();
    Row row(input.begin(), input.end());
    if (const Add* add = std::get_if<Add>(&op)) {
      const auto more = request.input(request.input_count() - 1).values<std::uint32_t>();
      const std::uint32_t last = request.input_count() > 1 && !more.empty() ? more.back() : 0;
      for (std::uint32_t& item : row) item += add->k + last;
    } else if (std::holds_alternative<Odds>(op)) {
      std::erase_if(row, [](std::uint32_t item) { return item % 2 == 0; });
    } else if (std::holds_alternative<Tally>(op)) {
      row.insert(row.begin(), {++state.runs, state.bursts, request.burst() != 0 ? 1U : 0U});
    }
    const sg::Result<sg::Tensor> output = request.resize_output(0, {row.size()});
    if (!output) return output.error();
    if (armed && std::holds_alternative<Trap>(op) && !row.empty()) {
      std::ranges::fill(output->values<std::uint32_t>(), 0xBAD);
      STEPGRAPH_TRY(misbehave(row[0], request, *output));
    }
    std::ranges::copy(row, output->values<std::uint32_t>().begin());
    return {};
  }

 private:
  static sg::Status misbehave(std::uint32_t mischief, const sg::Request& request,
                              sg::Tensor output) {
    if (mischief == crash) std::raise(SIGUSR1);
    if (mischief == quit) ::_exit(3);
    if (mischief == complain) return sg::Error(sg::ErrorCode::device_failed, "out of toner");
    if (mischief == nap) std::this_thread::sleep_for(std::chrono::milliseconds(500));
    if (mischief == babble) {
      const std::array<char, 6> words{0, 'h', 'e', 'l', 'l', 'o'};
      ::send(sg::detail::rpc::driver_socket, words.data(), words.size(), 0);
    }
    // It keeps spoiling its output, which shows if it is still alive when the fallback has run.
    while (mischief == hang || mischief == babble || mischief == dawdle) {
      if (mischief == dawdle) STEPGRAPH_TRY(request.check());
      std::ranges::fill(output.values<std::uint32_t>(), 0xBAD);
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
    return {};
  }
};

inline sg::TensorType row_of(sg::Dimension length) { return sg::tensor<std::uint32_t>({length}); }

/// `x`, of any length, through each operation in turn, to `y`.
inline sg::Model<Op> chain(const std::vector<Op>& ops, sg::Dimension length = sg::dynamic) {
  sg::ModelBuilder<Op> builder;
  sg::OperandIndex value = builder.input("x", row_of(length));
  for (const Op& op : ops) value = builder.add(op, {value}, row_of(length));
  builder.output("y", value);
  return std::move(builder).finish().value();
}

/// The odd items of `x + 1 + 10`, where 10 ends a weight of 32 KiB.
inline sg::Model<Op> weighted() {
  sg::ModelBuilder<Op> builder;
  const auto x = builder.input("x", row_of(sg::dynamic));
  const auto weight = builder.constant(row_of(8192), Row(8192, 10));
  const auto sum = builder.add(Add{1}, {x, weight}, row_of(sg::dynamic));
  builder.output("y", builder.add(Odds{}, {sum}, row_of(sg::dynamic)));
  return std::move(builder).finish().value();
}
inline Row weighted_result(Row row) {
  for (std::uint32_t& item : row) item += 11;
  std::erase_if(row, [](std::uint32_t item) { return item % 2 == 0; });
  return row;
}

/// Everything goes to `first`. Only if `fallback` is a device in this process there to take over.
inline sg::Result<sg::ExecutionPlan> plan(sg::Model<Op> model, const sg::AnyDevice<Op>& first,
                                          bool fallback) {
  sg::Devices<Op> devices{first};
  if (fallback) devices.emplace_back(Device{});
  return sg::compile(std::move(model), devices,
                     {.schedule = {.placement = sg::Placement::priority}, .fallback = fallback});
}

inline sg::Result<Row> run(sg::Execution& execution, const Row& x,
                           const sg::RunOptions& options = {}) {
  STEPGRAPH_TRY(execution.set_input("x", x));
  STEPGRAPH_TRY(execution.compute(options));
  const auto y = execution.output<std::uint32_t>("y").value();
  return Row(y.begin(), y.end());
}

}  // namespace toy
