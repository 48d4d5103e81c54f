// Refuses pins that no packing could keep.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/compiler.hpp"
#include "stepgraph/core/result.hpp"
#include "stepgraph/solve/packing_problem.hpp"
#include "stepgraph/solve/validate_packing.hpp"

namespace stepgraph::detail::packing {

/// No buffer has a `shape_fault()`. `name(index)` gives what a message calls a buffer.
template <class Name>
STEPGRAPH_NOINLINE constexpr Status check_pins(std::span<const Buffer> buffers, const Name& name) {
  std::vector<u64> pins;
  std::vector<u32> banks;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    const Buffer& buffer = buffers[i];
    if (!buffer.offset) continue;
    const u64 pin = *buffer.offset;
    if (add(pin, buffer.size) >> 62U != 0) {
      return Error(ErrorCode::limit_exceeded, "buffer ", name(i), " is pinned at ", pin,
                   ", where it ends at 2^62 or beyond");
    }
    if (pin % buffer.alignment != 0) {
      return Error(ErrorCode::invalid_argument, "buffer ", name(i), " is pinned at ", pin,
                   ", which is not a multiple of its alignment of ", buffer.alignment);
    }
    pins.resize(buffers.size(), unlimited);
    pins[i] = pin;
    banks.resize(buffers.size());
    banks[i] = buffer.bank ? *buffer.bank : 0;
  }
  if (pins.empty()) return {};
  const std::optional<Clash> clash = ClashFinder(buffers, pins, banks).find();
  if (!clash) return {};
  return Error(ErrorCode::invalid_argument, "buffers ", name(clash->earlier), " and ",
               name(clash->later), " are pinned at ", pins[clash->earlier], " and ",
               pins[clash->later], ", where they overlap at time ", clash->time);
}

}  // namespace stepgraph::detail::packing
