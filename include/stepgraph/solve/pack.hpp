// Gives buffers banks and offsets, so that those alive together do not overlap.
#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "stepgraph/core/compiler.hpp"
#include "stepgraph/core/result.hpp"
#include "stepgraph/solve/pack/banks.hpp"
#include "stepgraph/solve/pack/budget.hpp"
#include "stepgraph/solve/pack/check_buffers.hpp"
#include "stepgraph/solve/pack/make_timeline.hpp"
#include "stepgraph/solve/pack/solver.hpp"
#include "stepgraph/solve/packing_problem.hpp"

namespace stepgraph {

/// The best packing found within the effort. It is valid whatever its outcome, and the same on
/// every platform unless `options.stop` cuts the search short. What does not fit overflows the last
/// bank, or the bank that it is pinned to.
///
/// It fails only if a buffer breaks a rule of `Buffer`, if there are more than 100,000,000 buffers
/// or gaps or 1,024 banks, if the sizes and alignments add up to 2^62 or more, or if pinned buffers
/// overlap, break their alignment, end at 2^62 or beyond, or name no bank.
STEPGRAPH_NOINLINE constexpr Result<Packing> pack(std::span<const Buffer> buffers,
                                                  const PackOptions& options = {}) {
  namespace packing = detail::packing;
  STEPGRAPH_TRY(packing::check_buffers(buffers, options.banks.size() + 1));
  if (!options.banks.empty()) return packing::BankSolver(buffers, options).solve();
  const packing::Timeline line = packing::make_timeline(buffers);
  packing::Budget budget(options);
  packing::Solver solver(line, options.capacity, budget);
  solver.solve();
  std::vector<std::uint64_t> offsets(buffers.size());
  std::uint64_t* const offset = offsets.data();
  if (line.items.size() != buffers.size()) {
    std::uint64_t* pin = offset;
    for (const Buffer& buffer : buffers) *pin++ = buffer.offset ? *buffer.offset : 0;
  }
  const std::uint64_t* found = solver.offsets().begin();
  for (const packing::Item& item : line.items) offset[item.buffer] = *found++;
  return Packing(std::move(offsets), std::vector<std::uint32_t>(buffers.size()), {solver.size()},
                 line.least, solver.outcome());
}

}  // namespace stepgraph
