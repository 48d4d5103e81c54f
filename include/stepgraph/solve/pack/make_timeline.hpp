// Cuts a problem's time into sections, and finds its lower bound.
#pragma once

#include <span>

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/pack/add_details.hpp"
#include "stepgraph/solve/pack/timeline.hpp"
#include "stepgraph/solve/packing_problem.hpp"
#include "stepgraph/solve/sorted_indexes.hpp"

namespace stepgraph::detail::packing {

/// Whether a buffer that has bytes and a lifetime holds any of them outside its gaps, or in one.
constexpr bool outlasts_gaps(const Buffer& buffer) {
  u64 time = buffer.upper - buffer.lower;
  for (const Gap& gap : buffer.gaps) time -= gap.from == gap.to ? gap.upper - gap.lower : 0;
  return time != 0;
}

/// Adds the buffers that take memory, by birth, not yet given their sections. Says whether any has
/// gaps or an overlap.
constexpr bool add_items(Timeline& line, std::span<const Buffer> buffers,
                         const Vector<u32>* subset) {
  const Buffer* const buffer = buffers.data();
  Vector<u64> births(subset != nullptr ? subset->size() : buffers.size());
  bool detailed = false;
  u64 grain = 0;
  u32 length = 0;
  for (u32 i = 0; i < births.size(); ++i) {
    const Buffer& source = buffer[subset != nullptr ? (*subset)[i] : i];
    const bool gapless = count(source.gaps) == 0;  // Quicker than empty() at compile time.
    const bool takes_memory =
        source.size != 0 && source.lower != source.upper && (gapless || outlasts_gaps(source));
    births[i] = takes_memory ? source.lower : unlimited;
    if (!takes_memory) continue;
    ++length;
    grain = common_divisor(grain, source.alignment);
    detailed = detailed || !gapless || source.overlap;
  }
  const Vector<u32> by_birth = sorted_indexes(births);
  line.grain = grain;
  line.items.resize(length);
  const u32* next = by_birth.begin();
  for (Item& item : line.items) {
    item.buffer = subset != nullptr ? (*subset)[*next++] : *next++;
    const Buffer& source = buffer[item.buffer];
    item.size = round_up(source.size, grain);
    item.padding = item.size - source.size;
    if (source.alignment != grain) item.alignment = source.alignment;
  }
  return detailed;
}

constexpr void add_pin(Timeline& line, Item& item, u64 offset) {
  item.pin = count(line.pins);
  line.pins.push_back(offset);
  line.step = common_divisor(line.step, offset);
  if (item.top(offset) > line.least) line.least = item.top(offset);
}

/// Of all the buffers, or of those in `subset`. They have passed `check_buffers()`.
constexpr Timeline make_timeline(std::span<const Buffer> buffers,
                                 const Vector<u32>* subset = nullptr) {
  const Buffer* const buffer = buffers.data();
  Timeline line;
  const bool detailed = add_items(line, buffers, subset);
  Item* const item = line.items.begin();
  const u32 length = count(line.items);
  Vector<u64> deaths(length);
  for (u32 i = 0; i < length; ++i) {
    const Buffer& source = buffer[item[i].buffer];
    deaths[i] = source.upper;
    if (source.offset) add_pin(line, item[i], *source.offset);
  }

  u32 born = 0;
  u32 died = 0;
  u64 load = 0;
  u64 padding = 0;
  u64 most_padding = 0;
  u64 most_load = 0;
  line.starts.push_back(0);
  for (const u32 dying : sorted_indexes(deaths)) {
    const u32 born_before = born;
    for (; born < length && buffer[item[born].buffer].lower < deaths[dying]; ++born) {
      item[born].first = line.sections();
      line.pairs += born - died;
      load += item[born].size;
      padding += item[born].padding;
    }
    if (born != born_before) {
      line.starts.push_back(born);
      line.load.push_back(load);
      if (load - padding > line.least) line.least = load - padding;
      if (load > most_load) most_load = load;
    }
    Item& dead = item[dying];
    ++died;
    dead.end = line.sections();
    load -= dead.size;
    padding -= dead.padding;
    if (dead.padding > most_padding) most_padding = dead.padding;
    line.area += dead.end - dead.first;
    line.step = common_divisor(line.step, dead.size - dead.padding);
    line.step = common_divisor(line.step, dead.padding);
    if (dead.alignment != 1) line.step = common_divisor(line.step, dead.alignment);
  }
  line.bound = most_load - most_padding > line.least ? most_load - most_padding : line.least;
  if (detailed) add_details(line, buffers);
  return line;
}

/// What `Packing::lower_bound()` would be with one bank, without packing.
constexpr u64 lower_bound_of(std::span<const Buffer> buffers) {
  return make_timeline(buffers).least;
}

}  // namespace stepgraph::detail::packing
