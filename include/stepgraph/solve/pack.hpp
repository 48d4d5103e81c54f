// Gives buffers banks and offsets, so that those alive together do not overlap.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/result.hpp"
#include "stepgraph/solve/pack/check_buffers.hpp"
#include "stepgraph/solve/pack/make_timeline.hpp"
#include "stepgraph/solve/pack/solver.hpp"
#include "stepgraph/solve/packing_problem.hpp"

namespace stepgraph {

[[gnu::noinline]] constexpr Result<Packing> pack(std::span<const Buffer> buffers,
                                                 const PackOptions& options = {}) {
  using namespace detail;
  const u32 last = count(options.banks);
  STEPGRAPH_TRY(packing::check_buffers(buffers, options.banks.size() + 1));
  std::vector<u64> offsets(buffers.size());
  std::vector<u32> banks(buffers.size());
  std::vector<u64> sizes(last + 1);
  for (u32 i = 0; i < buffers.size(); ++i) {
    offsets[i] = buffers[i].offset.value_or(0);
    banks[i] = buffers[i].bank.value_or(0);
  }
  PackOutcome outcome = PackOutcome::fits;
  for (u32 bank = 0; bank <= last; ++bank) {
    Vector<u32> subset;
    for (u32 i = 0; i < buffers.size(); ++i) {
      if (banks[i] == bank) subset.push_back(i);
    }
    const packing::Timeline line = packing::make_timeline(buffers, &subset);
    PackOptions own = options;
    if (bank != last) own.capacity = options.banks[bank];
    if (line.items.size() == line.pins.size()) {
      sizes[bank] = line.least;
      if (last == 0) {
        outcome = line.least <= own.capacity ? PackOutcome::optimal : PackOutcome::cannot_fit;
      }
    } else {
      packing::Solver solver(line, own);
      solver.solve();
      if (last == 0) outcome = solver.outcome();
      const u64* offset = solver.offsets().begin();
      for (const packing::Item& item : line.items) {
        const u64 top = item.top(offsets[item.buffer] = *offset++);
        if (top > own.capacity && bank != last && item.pin == none && !buffers[item.buffer].bank) {
          ++banks[item.buffer];
        } else if (top > sizes[bank]) {
          sizes[bank] = top;
        }
      }
    }
    if (last != 0 && sizes[bank] > own.capacity) outcome = PackOutcome::out_of_effort;
  }
  return Packing(std::move(offsets), std::move(banks), std::move(sizes),
                 packing::lower_bound_of(buffers), outcome);
}

}  // namespace stepgraph
