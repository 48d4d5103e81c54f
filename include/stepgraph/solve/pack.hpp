// Gives buffers offsets in one arena, so that those alive together do not overlap.
#pragma once

#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/result.hpp"
#include "stepgraph/solve/pack/check_pins.hpp"
#include "stepgraph/solve/pack/solver.hpp"
#include "stepgraph/solve/pack/timeline.hpp"
#include "stepgraph/solve/packing_problem.hpp"

namespace stepgraph {
namespace detail::packing {

/// The limits on the total and on pins keep all of the solver's arithmetic within 64 bits.
constexpr Status check_buffers(std::span<const Buffer> buffers) {
  if (buffers.size() > max_buffers) {
    return Error(ErrorCode::limit_exceeded, "there are more than ", max_buffers, " buffers");
  }
  u64 total = 0;
  u64 index = 0;
  for (const Buffer& buffer : buffers) {
    if (buffer.lower > buffer.upper || buffer.alignment == 0) {
      const char* fault =
          buffer.alignment == 0 ? " has an alignment of 0" : " ends before it starts";
      return Error(ErrorCode::invalid_argument, "buffer ", index, fault);
    }
    if (buffer.size != 0 && buffer.lower != buffer.upper) {
      total = add(total, add(buffer.size, buffer.alignment - 1));
    }
    ++index;
  }
  if (total >> 62U == 0) return check_pins(buffers, [](std::size_t i) { return i; });
  return Error(ErrorCode::limit_exceeded,
               "the buffers' sizes and alignments add up to 2^62 or more");
}

}  // namespace detail::packing

/// The best packing found within the effort. It is valid whatever its outcome, and the same on
/// every platform unless `options.stop` cuts the search short.
///
/// It fails only if a buffer ends before it starts or has an alignment of 0, if there are more than
/// `max_buffers`, if their sizes and alignments add up to 2^62 or more, or if pinned buffers
/// overlap, break their alignment or end at 2^62 or beyond.
[[gnu::noinline]] constexpr Result<Packing> pack(std::span<const Buffer> buffers,
                                                 const PackOptions& options = {}) {
  namespace packing = detail::packing;
  STEPGRAPH_TRY(packing::check_buffers(buffers));
  std::vector<std::uint64_t> offsets(buffers.size());
  std::uint64_t* pin = offsets.data();
  for (const Buffer& buffer : buffers) *pin++ = buffer.offset ? *buffer.offset : 0;
  const packing::Timeline line = packing::make_timeline(buffers);
  if (line.items.size() == line.pins.size()) {
    const bool fits = line.least <= options.capacity;
    return Packing(std::move(offsets), line.least, line.least,
                   fits ? PackOutcome::optimal : PackOutcome::cannot_fit);
  }
  packing::Solver solver(line, options);
  solver.solve();
  const std::uint64_t* offset = solver.offsets().begin();
  for (const packing::Item& item : line.items) offsets[item.buffer] = *offset++;
  return Packing(std::move(offsets), solver.size(), line.least, solver.outcome());
}

}  // namespace stepgraph
