// The operation and the device, which both the workstation and the firmware compile.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "stepgraph/static/baked_plan.hpp"

struct Shift {
  int bits;
};

struct Shifter {
  static constexpr std::string_view name() { return "shifter"; }
  static stepgraph::Support supports(stepgraph::OperationView<Shift> /*op*/) {
    return stepgraph::costs(stepgraph::Duration::from_microseconds(1));
  }
  static stepgraph::Status run(const Shift& op, stepgraph::Request& request) {
    std::ranges::transform(request.input(0).values<std::int32_t>(),
                           request.output(0).values<std::int32_t>().begin(),
                           [&](std::int32_t x) { return x << op.bits; });
    return {};
  }
};
