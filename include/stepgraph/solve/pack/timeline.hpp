// A packing problem with time cut into sections: the moments at which a largest set of buffers is
// alive together. Two buffers conflict exactly when they share a section.
#pragma once

#include <span>

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/packing_problem.hpp"
#include "stepgraph/solve/sorted_indexes.hpp"

namespace stepgraph::detail::packing {

/// A buffer that takes memory, alive over the sections `[first, end)`.
struct Item {
  u32 first = 0;
  u32 end = 0;
  u64 size = 0;       ///< Rounded up to the timeline's grain, since no other item can start sooner.
  u64 padding = 0;    ///< What the rounding added. The arena need not hold it.
  u64 alignment = 1;  ///< 1 where the grain makes it hold anyway.
  u32 buffer = 0;
  u32 pin = none;  ///< Its index in the timeline's pins, if it has one.

  constexpr u64 aligned(u64 offset) const {
    return alignment == 1 ? offset : round_up(offset, alignment);
  }
  /// The bytes that the arena needs if the item is at `offset`.
  constexpr u64 top(u64 offset) const { return offset + size - padding; }
};

struct Timeline {
  Vector<Item> items;  ///< By first section.
  Vector<u32> starts;  ///< For each section and one past them, how many items start before it.
  Vector<u64> load;    ///< For each section, the sum of its items' sizes.
  Vector<u64> pins;    ///< The offsets of the pinned items, which do not overlap.
  u64 least = 0;       ///< The most live bytes without padding, or the top of the highest pin.
  u64 bound = 0;       ///< No packing is smaller. At least `least`.
  u64 step = 0;        ///< Divides the size of every packing that has no needless gap.
  u64 area = 0;        ///< The sum of the items' lengths in sections.
  u64 pairs = 0;       ///< How many pairs of items conflict.

  constexpr u32 sections() const { return count(load); }

  constexpr u64 height(const Vector<u64>& offsets) const {
    u64 highest = 0;
    const u64* offset = offsets.begin();
    for (const Item& item : items) {
      const u64 top = item.top(*offset++);
      if (top > highest) highest = top;
    }
    return highest;
  }
};

constexpr u64 common_divisor(u64 a, u64 b) {
  while (a != 0) {
    const u64 rest = b % a;
    b = a;
    a = rest;
  }
  return b;
}

/// The buffers that take memory, by birth, not yet given their sections.
constexpr Vector<Item> make_items(std::span<const Buffer> buffers) {
  const Buffer* const buffer = buffers.data();
  Vector<u64> births(count(buffers));
  u64 grain = 0;
  u32 length = 0;
  for (u32 i = 0; i < births.size(); ++i) {
    const bool takes_memory = buffer[i].size != 0 && buffer[i].lower != buffer[i].upper;
    births[i] = takes_memory ? buffer[i].lower : unlimited;
    if (!takes_memory) continue;
    ++length;
    grain = common_divisor(grain, buffer[i].alignment);
  }
  const Vector<u32> by_birth = sorted_indexes(births);
  Vector<Item> items(length);
  const u32* next = by_birth.begin();
  for (Item& item : items) {
    item.buffer = *next++;
    const Buffer& source = buffer[item.buffer];
    item.size = round_up(source.size, grain);
    item.padding = item.size - source.size;
    if (source.alignment != grain) item.alignment = source.alignment;
  }
  return items;
}

constexpr void add_pin(Timeline& line, Item& item, u64 offset) {
  item.pin = count(line.pins);
  line.pins.push_back(offset);
  line.step = common_divisor(line.step, offset);
  if (item.top(offset) > line.least) line.least = item.top(offset);
}

/// The sizes and alignments of `buffers`, and the highest pin, must add up to less than 2^63.
constexpr Timeline make_timeline(std::span<const Buffer> buffers) {
  const Buffer* const buffer = buffers.data();
  Timeline line;
  line.items = make_items(buffers);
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
  return line;
}

}  // namespace stepgraph::detail::packing
