// Gives a timeline its gaps and overlaps, and the sections, loads and bounds that follow from them.
#pragma once

#include <span>

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/compiler.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/pack/timeline.hpp"
#include "stepgraph/solve/packing_problem.hpp"
#include "stepgraph/solve/sorted_indexes.hpp"

namespace stepgraph::detail::packing {

/// Cuts the sections anew, so that each run is a range of them.
STEPGRAPH_COLD constexpr void add_runs(Timeline& line, std::span<const Buffer> buffers) {
  Vector<u64> births;
  Vector<u64> deaths;
  const auto add_run = [&](u64 lower, u64 upper, u64 from, u64 to) {
    if (lower == upper || from == to) return;
    births.push_back(lower);
    deaths.push_back(upper);
    line.runs.push_back({.from = from, .to = to});
  };
  for (const Item& item : line.items) {
    const Buffer& buffer = buffers[item.buffer];
    const u32 first_run = count(line.runs);
    u64 time = buffer.lower;
    for (const Gap& gap : buffer.gaps) {
      if (gap.lower == gap.upper || gap.to - gap.from == buffer.size) continue;
      add_run(time, gap.lower, 0, item.size);
      add_run(gap.lower, gap.upper, gap.from, gap.to);
      time = gap.upper;
      line.has_gaps = true;
      if (gap.from == gap.to) continue;
      line.has_windows = true;
      line.step = common_divisor(common_divisor(line.step, gap.from), gap.to);
    }
    add_run(time, buffer.upper, 0, item.size);
    line.details.push_back({.first_run = first_run, .end_run = count(line.runs)});
  }

  const Vector<u32> by_birth = sorted_indexes(births);
  const u32* born = by_birth.begin();
  u32 sections = 0;
  for (const u32 dying : sorted_indexes(deaths)) {
    const u32* const born_before = born;
    while (born != by_birth.end() && births[*born] < deaths[dying]) {
      line.runs[*born++].first = sections;
    }
    if (born != born_before) ++sections;
    line.runs[dying].end = sections;
  }

  // A life that starts with a gap is taken to start no later than the next, to keep the order.
  line.load.assign(sections, 0);
  line.starts.assign(sections + 1, 0);
  line.area = 0;
  for (u32 i = count(line.items), next = sections; i-- > 0;) {
    Item& item = line.items[i];
    // A window can end off the grain.
    if (line.has_windows) item.alignment = buffers[item.buffer].alignment;
    const u32 first = line.runs[line.details[i].first_run].first;
    item.first = next = first < next ? first : next;
    item.end = line.runs[line.details[i].end_run - 1].end;
    line.area += item.end - item.first;
    ++line.starts[item.first + 1];
  }
  for (u32 s = 0; s < sections; ++s) line.starts[s + 1] += line.starts[s];
}

/// Leaves out an overlap that could save nothing.
STEPGRAPH_COLD constexpr void add_overlap(Timeline& line, u32 output, u32 input, u64 lead) {
  Detail& detail = line.details[output];
  const u64 size = line.items[output].size;
  if (lead >= size) return;
  detail.first_share = count(line.shares);
  for (u32 own = detail.first_run; own < detail.end_run; ++own) {
    const Run& a = line.runs[own];
    for (u32 other = line.run_from(input, a.first);
         other < line.details[input].end_run && line.runs[other].first < a.end; ++other) {
      const Run& b = line.runs[other];
      line.shares.push_back({.first = a.first > b.first ? a.first : b.first,
                             .end = a.end < b.end ? a.end : b.end,
                             .output_run = own,
                             .input_run = other});
    }
  }
  detail.end_share = count(line.shares);
  if (detail.first_share == detail.end_share) return;
  detail.input = input;
  detail.lead = lead;
  detail.saving = size - lead < line.items[input].size ? size - lead : line.items[input].size;
  detail.next_output = line.details[input].first_output;
  line.details[input].first_output = output;
  line.step = common_divisor(line.step, lead);
}

/// The bytes in use in a section are at least the sum of its items', less what each pair can have
/// in common.
STEPGRAPH_COLD constexpr void add_loads(Timeline& line) {
  // From each section to the next. They wrap around on purpose.
  Vector<u64> padded(line.sections() + 1);
  Vector<u64> held(line.sections() + 1);
  const auto add_bytes = [&](u32 first, u32 end, u64 with_padding, u64 without) {
    padded[first] += with_padding;
    padded[end] -= with_padding;
    held[first] += without;
    held[end] -= without;
  };
  const auto bytes_of = [&](u32 item, u32 run) {
    const u64 bytes = line.runs[run].to - line.runs[run].from;
    return bytes < line.items[item].top(0) ? bytes : line.items[item].top(0);
  };
  u64 most_padding = 0;
  line.least = 0;
  for (u32 i = 0; i < line.items.size(); ++i) {
    const Item& item = line.items[i];
    const Detail& detail = line.details[i];
    for (u32 k = detail.first_run; k < detail.end_run; ++k) {
      add_bytes(line.runs[k].first, line.runs[k].end, item.size, bytes_of(i, k));
    }
    for (u32 k = detail.first_share; k < detail.end_share; ++k) {
      const Share& share = line.shares[k];
      u64 common = item.top(0) - detail.lead;
      if (const u64 most = bytes_of(i, share.output_run); most < common) common = most;
      if (const u64 most = bytes_of(detail.input, share.input_run); most < common) common = most;
      add_bytes(share.first, share.end, 0 - detail.saving, 0 - common);
    }
    if (item.padding > most_padding) most_padding = item.padding;
    const u64 top = item.top(item.pin != none ? line.pins[item.pin] : 0);
    if (top > line.least) line.least = top;
  }
  u64 most_load = 0;
  u64 load = 0;
  u64 bytes = 0;
  for (u32 s = 0; s < line.sections(); ++s) {
    line.load[s] = load += padded[s];
    bytes += held[s];
    if (load > most_load) most_load = load;
    if (bytes > line.least) line.least = bytes;
  }
  const bool padding_counts = !line.has_windows && most_load > line.least + most_padding;
  line.bound = padding_counts ? most_load - most_padding : line.least;
}

STEPGRAPH_COLD constexpr void add_details(Timeline& line, std::span<const Buffer> buffers) {
  add_runs(line, buffers);
  Vector<u32> item_of(buffers.size(), none);
  for (u32 i = 0; i < line.items.size(); ++i) item_of[line.items[i].buffer] = i;
  for (u32 i = 0; i < line.items.size(); ++i) {
    const Buffer& buffer = buffers[line.items[i].buffer];
    if (!buffer.overlap || item_of[buffer.overlap->buffer] == none) continue;
    add_overlap(line, i, item_of[buffer.overlap->buffer],
                round_up(buffer.overlap->lead, line.grain));
  }
  add_loads(line);
}

}  // namespace stepgraph::detail::packing
