// Refuses a problem that is malformed or past the limits.
#pragma once

#include <cstddef>
#include <span>

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/result.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/pack/check_pins.hpp"
#include "stepgraph/solve/packing_problem.hpp"
#include "stepgraph/solve/validate_packing.hpp"

namespace stepgraph::detail::packing {

/// A buffer from which the overlaps lead back to itself, or `none`.
constexpr u32 find_cycle(std::span<const Buffer> buffers) {
  Vector<u32> reached_from(buffers.size(), none);
  for (u32 start = 0; start < buffers.size(); ++start) {
    u32 at = start;
    for (; reached_from[at] == none && buffers[at].overlap; at = buffers[at].overlap->buffer) {
      reached_from[at] = start;
    }
    if (reached_from[at] == start) return at;
  }
  return none;
}

/// The limits on the total and on pins keep all of the solver's arithmetic within 64 bits.
constexpr Status check_buffers(std::span<const Buffer> buffers, std::size_t banks) {
  if (banks > max_banks) {
    return Error(ErrorCode::limit_exceeded, "there are more than ", max_banks, " banks");
  }
  u64 total = 0;
  u64 gaps = 0;
  u64 index = 0;
  bool overlaps = false;
  for (const Buffer& buffer : buffers) {
    if (const char* fault = shape_fault(buffer, buffers.size())) {
      return Error(ErrorCode::invalid_argument, "buffer ", index, fault);
    }
    if (buffer.bank && *buffer.bank >= banks) {
      return Error(ErrorCode::invalid_argument, "buffer ", index, " is pinned to bank ",
                   *buffer.bank, ", and the last is bank ", banks - 1);
    }
    if (buffer.size != 0 && buffer.lower != buffer.upper) {
      total = add(total, add(buffer.size, buffer.alignment - 1));
    }
    gaps += buffer.gaps.size();
    overlaps = overlaps || buffer.overlap;
    ++index;
  }
  if (index > max_buffers || gaps > max_buffers) {
    return Error(ErrorCode::limit_exceeded, "there are more than ", max_buffers,
                 index > max_buffers ? " buffers" : " gaps");
  }
  if (total >> 62U != 0) {
    return Error(ErrorCode::limit_exceeded,
                 "the buffers' sizes and alignments add up to 2^62 or more");
  }
  if (const u32 cyclic = overlaps ? find_cycle(buffers) : none; cyclic != none) {
    return Error(ErrorCode::invalid_argument, "buffer ", u64{cyclic}, " is in a cycle of overlaps");
  }
  return check_pins(buffers, [](std::size_t i) { return i; });
}

}  // namespace stepgraph::detail::packing
